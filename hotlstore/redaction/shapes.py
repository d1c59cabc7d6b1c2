"""Applies the rules for secrets that are known by their shape."""

from collections.abc import Iterator

from hotlstore.redaction.escapes import PlainView
from hotlstore.redaction.rules import KEY_GATE, WORD_START, Shape
from hotlstore.redaction.spans import MARKER, Span, compiled

_BLOB_CONTEXT = 48
_AWS_SECRET = rb"(?:(?<![A-Za-z0-9+/\\])|(?<=\\[nrt]))(?!(?<=\\)[nrt])[A-Za-z0-9+/]{40}(?![A-Za-z0-9+/=])"
_AWS_SECRET_DISTANCE = 200

_PEM_GAP = rb"(?:\s|\\++[nrt]|&\#(?:1[03]|x[aAdD]);)"
_PEM_BLOCK = (
    rb"(?:" + _PEM_GAP + rb"*+(?:Proc-Type: 4,[A-Z]+|DEK-Info: [\w-]+,\w+|(?:Version|Comment): [\w .()]+))*+"
    rb"(?:" + _PEM_GAP + rb"*+[A-Za-z0-9+/=]++)++" + _PEM_GAP + rb"*+-----END[A-Z0-9 ]{1,50}-----"
)
_PEM_PIECE = rb"\\++(?:u[0-9a-fA-F]{4}|.)|(-----(?:END|BEGIN))|([A-Za-z0-9+/]{4,}+={0,2})"
_PEM_LINE_DISTANCE = 400


def find_shape(shape: Shape, view: PlainView, start: int, floor: int) -> list[Span]:
    """The spans of a secret whose trigger is at `start`. Text before `floor` is already being removed."""
    data = view.data
    if shape.gate is KEY_GATE and start != floor and not view.has_deletion_at(start):
        in_word = not compiled(WORD_START).match(data, start)
        if in_word or _is_blob(data[max(floor, start - _BLOB_CONTEXT) : start]):
            return []
    match = compiled(shape.pattern).match(data, start)
    if not match:
        return []
    if shape.name == "private-key":
        return [(*extent, shape.name, MARKER) for extent in _pem_extents(data, *match.span())]
    spans = [(*match.span(match.lastindex or 0), shape.name, MARKER)]
    if shape.name == "aws-key-id":
        # The secret has no prefix, so without a field name only the ID beside it gives it away.
        nearby = compiled(_AWS_SECRET).finditer(
            data, max(0, start - _AWS_SECRET_DISTANCE), start + _AWS_SECRET_DISTANCE
        )
        spans += [(*found.span(), "aws-secret", MARKER) for found in nearby if _is_random(found[0], 6)]
    return spans


def _is_blob(before: bytes) -> bool:
    """Whether this is the middle of base64url data, where a short prefix turns up by chance."""
    return len(before) == _BLOB_CONTEXT and bool(compiled(rb"[\w-]+").fullmatch(before)) and _is_random(before, 9)


def _is_random(text: bytes, least: int) -> bool:
    """Whether both letter cases occur at least `least` times, unlike in words, paths and hex digests."""
    return all(len(compiled(letters).findall(text)) >= least for letters in (rb"[A-Z]", rb"[a-z]"))


def _pem_extents(data: bytes, start: int, body: int) -> Iterator[tuple[int, int]]:
    block = compiled(_PEM_BLOCK).match(data, body)
    if block:
        yield start, block.end()
        return
    # The key is cut short, or its lines are numbered, quoted or logged one by one. What lies between them stays.
    position = last_line = body
    while piece := compiled(_PEM_PIECE).search(data, position, last_line + 16 * _PEM_LINE_DISTANCE):
        if piece[1] or piece.start() > last_line + _PEM_LINE_DISTANCE:
            return
        position = piece.end()
        line = piece[2] or b""
        is_last = last_line > body and len(line) % 4 == 0 and (line.endswith(b"=") or _is_random(line, 2))
        if is_last or (len(line) >= 20 and _is_random(line, 3)):
            yield piece.span()
            last_line = position
