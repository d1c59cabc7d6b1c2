"""A plain view of text whose encoder escaped more than it had to, or that is broken up by colour codes."""

from bisect import bisect_left, bisect_right

from hotlstore.redaction.spans import compiled

# Every branch starts with a literal byte, which lets `re` skip ahead quickly.
_NOISE = (
    rb"\\(?<!\\\\)\\*+(?:u00([2-7][0-9a-fA-F])|(/)|(?:u001[bB]|x1[bB]|033)\[[0-9;]{0,32}[mK])"
    rb"|\x1b\[[0-9;]{0,32}[mK]"
)


class PlainView:
    r"""`data` is the source without colour codes, and with \/ and \u0041 read as / and A at any depth of nesting.

    Quotes and backslashes stay escaped, in their short form, because they give the text its structure.
    """

    def __init__(self, source: bytes) -> None:
        self._view_ends = [0]
        self._source_ends = [0]
        self.colour_changes: set[int] = set()
        parts = []
        for match in compiled(_NOISE).finditer(source):
            start, end = match.span()
            backslashes = len(match[0]) - len(match[0].lstrip(b"\\"))
            # Each level of nesting doubles an escape's backslash. Any others are escaped backslashes before it.
            own = backslashes if match[2] else backslashes & -backslashes
            start += backslashes - own
            plain = bytes([int(match[1], 16)]) if match[1] else match[2] or b""
            if plain in (b'"', b"\\"):
                plain = b"\\" * (2 * own - 1) + plain
            kept = source[self._source_ends[-1] : start]
            parts += (kept, plain)
            view_start = self._view_ends[-1] + len(kept)
            self._view_ends += (view_start, view_start + len(plain))
            self._source_ends += (start, end)
            if not plain:
                self.colour_changes.add(view_start)
        self.data = b"".join([*parts, source[self._source_ends[-1] :]]) if parts else source

    def source_range(self, start: int, end: int) -> tuple[int, int]:
        """Where a range of the view lies in the source. Colour codes at its edges stay outside it."""
        first = bisect_right(self._view_ends, start) - 1
        last = bisect_left(self._view_ends, end) - 1
        # Odd pieces are escapes, which are never cut in two.
        source_start = self._source_ends[first] + (0 if first % 2 else start - self._view_ends[first])
        source_end = self._source_ends[last + 1] if last % 2 else self._source_ends[last] + end - self._view_ends[last]
        return source_start, source_end
