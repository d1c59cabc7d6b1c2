"""A file to import, and the one way in which its text and JSON are read."""

import codecs
import io
import json
import re
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from typing import Any, TypeVar, cast

import msgspec

from hotlstore.errors import InputError

Document = TypeVar("Document")

NOT_UTF8 = "not UTF-8 text: save it as UTF-8 (in a spreadsheet, as `CSV UTF-8`)"
_TOO_DEEP = "JSON is nested too deeply (the limit is about 1,000 levels)"
_FIRST_LINE = re.compile(rb"\s*+([^\n]*+)\n\s*+(?=\{)")
_FIRST_BYTE = re.compile(rb"\s*+(.?)")


class Source:
    """`name` is the file's name without its folder. `companions` are other files of the same run, by name."""

    def __init__(self, name: str, data: bytes, companions: Mapping[str, bytes] | None = None) -> None:
        self.name = name
        self.data = data
        self.companions = companions or {}
        self._lenient: Any = None

    @cached_property
    def body(self) -> bytes:
        return self.data.removeprefix(codecs.BOM_UTF8)

    @cached_property
    def first_byte(self) -> bytes:
        found = _FIRST_BYTE.match(self.body)
        return found[1] if found else b""

    @cached_property
    def is_json_lines(self) -> bool:
        first = _FIRST_LINE.match(self.body) if self.first_byte == b"{" else None
        return bool(first and first[1].rstrip().endswith(b"}"))

    @cached_property
    def keys(self) -> frozenset[str]:
        """The keys of the JSON object, or of the first one in JSON Lines. Other content has none."""
        if self.first_byte != b"{":
            return frozenset()
        if self.is_json_lines:
            return frozenset(next(json_lines(self.data, dict[str, Any]))[1])
        try:
            return frozenset(_decoder(dict[str, msgspec.Raw]).decode(self.body))
        except (ValueError, RecursionError):
            self._lenient = _load_leniently(self.body)
            return frozenset(self._lenient)

    def load(self, kind: type[Document]) -> Document:
        """The whole file as one JSON document."""
        return load_json(self.body, kind) if self._lenient is None else _convert(self._lenient, kind)


def load_json(data: bytes, kind: type[Document], first_line: int = 1) -> Document:
    """Decode JSON in which, as Python writes it, `NaN`, `Infinity` and lone surrogates may occur."""
    try:
        document: Document = _decoder(cast(Any, kind)).decode(data)
    except (ValueError, RecursionError):
        return _convert(_load_leniently(data, first_line), kind)
    return document


def json_lines(data: bytes, kind: type[Document]) -> Iterator[tuple[int, Document]]:
    """Each record with its line number. Only a line feed ends a line: records hold U+2028."""
    for number, line in enumerate(io.BytesIO(data.removeprefix(codecs.BOM_UTF8)), 1):
        if not line.isspace():
            try:
                yield number, load_json(line.rstrip(), kind, number)
            except _Misfit as error:
                raise InputError(f"line {number}: {error}") from None


class _Misfit(InputError):
    """Sound JSON of the wrong shape."""


def _load_leniently(data: bytes, first_line: int = 1) -> Any:
    try:
        return json.loads(data.decode())
    except UnicodeDecodeError:
        raise InputError(NOT_UTF8) from None
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    except json.JSONDecodeError as error:
        before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :].strip()
        cause = error.msg.removesuffix(" starting at").removesuffix(" at")
        if not after or error.msg.startswith("Unterminated"):
            cause = "it ends too soon. Was the file cut short, or is it still being written?"
        elif before.endswith(",") and after[0] in "]}":
            cause = "remove the comma after the last item"
        elif error.msg == "Extra data":
            cause = "more follows the first value. JSON Lines needs one record a line, each ended by a line feed"
        place = f"line {first_line + error.lineno - 1}, column {error.colno}"
        raise InputError(f"not valid JSON at {place}: {cause}") from None
    except ValueError:
        raise InputError("a JSON number has too many digits") from None


def _convert(value: Any, kind: type[Document]) -> Document:
    try:
        return msgspec.convert(value, kind)
    except (ValueError, OverflowError) as error:
        raise _Misfit(str(error)) from None


@cache
def _decoder(kind: Any) -> "msgspec.json.Decoder[Any]":
    return msgspec.json.Decoder(kind)
