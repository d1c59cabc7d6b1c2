"""What every rule shares: the span it reports, the marker put in its place, and lazy patterns."""

import re
from functools import cache

MARKER = b"[REDACTED]"

# Start, end, rule name, replacement.
Span = tuple[int, int, str, bytes]


@cache
def compiled(pattern: bytes) -> re.Pattern[bytes]:
    """Compile on first use: compiling every rule costs more than scanning a whole run."""
    return re.compile(pattern)


def merged(spans: list[Span]) -> list[Span]:
    """Sort the spans and join those that overlap. The one that starts first names the result."""
    result: list[Span] = []
    for span in sorted(spans, key=lambda span: span[0]):
        if not result or span[0] >= result[-1][1]:
            result.append(span)
        elif span[1] > result[-1][1]:
            start, _, rule, replacement = result[-1]
            result[-1] = (start, span[1], rule, replacement)
    return result
