"""Compares two texts word by word, and finds what many error messages have in common."""

import re
from difflib import SequenceMatcher
from typing import Literal

Edit = tuple[Literal["same", "removed", "added"], str]

_TOKEN = re.compile(
    r"\s+|[\u3040-\u30ff\u3400-\u9fff\u0e00-\u0e7f]|[^\W\u3040-\u30ff\u3400-\u9fff\u0e00-\u0e7f]+|.", re.DOTALL
)
"""A word, or one character of a script that puts no spaces between its words."""
_MOST_PAIRS = 4_000_000
_STATUS = r"(?i:http|status|code|error)\W{0,3}[45]\d\d\b|\b[45]\d\d(?= [A-Z][a-z])"
_PARTICULARS = re.compile(rf"(?P<status>{_STATUS})|\b(?=[\w-]*\d)[\w-]{{8,}}|\d+(\.\d+)?")
_CAUSE_LENGTH = 160


def word_diff(before: str, after: str) -> list[Edit]:
    """Return the pieces of both texts in order. Where they differ over thousands of words, that is one piece."""
    old, new = _TOKEN.findall(before), _TOKEN.findall(after)
    start = _common_length(old, new)
    end = _common_length(old[start:][::-1], new[start:][::-1])
    first, second = old[start : len(old) - end], new[start : len(new) - end]
    blocks = [("replace", 0, len(first), 0, len(second))]
    if len(first) * len(second) <= _MOST_PAIRS:
        blocks = list(SequenceMatcher(str.isspace, first, second, autojunk=False).get_opcodes())
    edits: list[Edit] = [("same", "".join(old[:start]))]
    for action, old_start, old_end, new_start, new_end in blocks:
        gone, come = "".join(first[old_start:old_end]), "".join(second[new_start:new_end])
        edits += [("same", gone)] if action == "equal" else [("removed", gone), ("added", come)]
    edits.append(("same", "".join(old[len(old) - end :])))
    return [edit for edit in edits if edit[1]]


def cause_line(message: str) -> str:
    """Return the line that names a message's cause: the last of a traceback, else the first."""
    lines = [line.strip() for line in message.strip().splitlines() if line.strip()] or [""]
    return (lines[-1] if lines[0].startswith("Traceback") else lines[0])[:_CAUSE_LENGTH]


def cause_key(message: str) -> str:
    """Return what messages of one cause share: that line with IDs and numbers masked, but for HTTP statuses."""
    return _PARTICULARS.sub(lambda found: found["status"] or "#", cause_line(message))


def shortened(line: str, most: int) -> str:
    """Cut a line between words, and before any bracket that would stay open."""
    if len(line) <= most:
        return line
    kept, opened = line[:most].rpartition(" ")[0] or line[:most], list[int]()
    for at, character in enumerate(kept):
        opened = [*opened, at] if character in "([{" else opened[:-1] if character in ")]}" else opened
    return kept[: opened[0] if opened else None].rstrip(" ,:;-") or kept


def _common_length(first: list[str], second: list[str]) -> int:
    differing = (at for at, (one, other) in enumerate(zip(first, second, strict=False)) if one != other)
    return next(differing, min(len(first), len(second)))
