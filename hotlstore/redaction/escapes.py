"""A plain view of text whose encoder escaped more than it had to, or that is broken up by colour codes."""

import re

from hotlstore.redaction.spans import Edited, compiled

# Both branches start with a literal byte, which lets `re` skip ahead quickly.
_NOISE = (
    rb"\\(?<!\\\\)\\*+(?:u00([2-7][0-9a-fA-F]|0[9aAdD])|(/)|(?:u001[bB]|x1[bB]|033)\[[0-9;]{0,32}[mK])"
    rb"|\x1b\[[0-9;]{0,32}[mK]"
)
_SHORT_ESCAPES = {b"\n": b"n", b"\r": b"r", b"\t": b"t"}


class PlainView(Edited):
    r"""`data` is the source without colour codes, and with \/ and \u0041 read as / and A at any depth of nesting.

    Quotes, backslashes and line breaks stay escaped, in their short form, because they give the text its structure.
    """

    def __init__(self, source: bytes) -> None:
        super().__init__(source, map(_plain, compiled(_NOISE).finditer(source)))


def _plain(noise: re.Match[bytes]) -> tuple[int, int, bytes]:
    backslashes = len(noise[0]) - len(noise[0].lstrip(b"\\"))
    # Each level of nesting doubles an escape's backslash. Any others are escaped backslashes before it.
    own = backslashes if noise[2] else backslashes & -backslashes
    plain = bytes([int(noise[1], 16)]) if noise[1] else noise[2] or b""
    if plain in (b'"', b"\\"):
        plain = b"\\" * (2 * own - 1) + plain
    elif plain in _SHORT_ESCAPES:
        plain = b"\\" * own + _SHORT_ESCAPES[plain]
    return noise.start() + backslashes - own, noise.end(), plain
