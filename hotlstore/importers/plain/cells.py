"""A sheet's columns, packed in one pass, and their conversion. An error names the line, the column and the value."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from hashlib import sha256
from itertools import chain, filterfalse, islice
from math import isfinite
from operator import indexOf
from typing import Any, NoReturn, TypeVar

import msgspec

from hotlstore.importers.plain import spellings
from hotlstore.importers.plain.base_sheet import Sheet, as_texts
from hotlstore.importers.plain.column_names import TEXTS, candidates
from hotlstore.importers.plain.unnamed import case_columns
from hotlstore.redaction.spans import MARKER
from hotlstore.runs.packed import Packed, each_page, json_pages
from hotlstore.runs.table import MAX_ROWS
from hotlstore.support.errors import InputError

Value = TypeVar("Value")

_decode_floats = msgspec.json.Decoder(list[float | None], strict=False).decode
_FEW = 256
_LONGEST_NAME = 1000
_LONGEST_UNKNOWN = 200


class TextColumn:
    """One column's cells: a byte for each while they have few values, and packed after that."""

    def __init__(self, field: str, blanks: int) -> None:
        self._field = field
        self.is_prose = field in ("output", "reason")
        """Its cells are not kept."""
        self.distinct: dict[str, int] = {"": 0} if blanks else {}
        """Every distinct text while there are few, and after that a sample."""
        self.codes: bytearray | None = bytearray(blanks)
        self.masked: set[str] = set()
        """The hashes of the texts from which a secret was removed."""
        self._packed = Packed()

    def add(self, values: Sequence[Any]) -> None:
        if self.is_prose:
            return
        texts = self._hashed(as_texts(values)) if self._field in TEXTS else as_texts(values)
        if self._add_codes(texts):
            return
        if self._field not in TEXTS:
            texts = self._tidied(texts)
        if self.codes is not None:
            for text in islice(filterfalse(self.distinct.__contains__, dict.fromkeys(texts)), _FEW + 1):
                self.distinct[text] = len(self.distinct)
            if len(self.distinct) <= _FEW and self._add_codes(texts):
                return
            self._packed, self.codes = Packed([self.texts()]), None
        self._packed.extend(texts)

    def texts(self) -> Sequence[str]:
        return self._packed if self.codes is None else list(map(list(self.distinct).__getitem__, self.codes))

    def all_distinct(self) -> Iterable[str]:
        return self.distinct if self.codes is not None else dict.fromkeys(self._packed)

    def _tidied(self, texts: Sequence[str]) -> Sequence[str]:
        """Cut what is too long for a name, and spell out the lone surrogates that cut-off model output holds."""
        whole = "".join(texts)
        if not whole.isascii():
            texts = [text.encode(errors="backslashreplace").decode() for text in texts]
        if max(map(len, texts)) <= (_LONGEST_NAME if self._field else _LONGEST_UNKNOWN):
            return texts
        self.is_prose = not self._field
        return [text if len(text) <= _LONGEST_NAME else text[:_LONGEST_NAME] + _hash(text) for text in texts]

    def _hashed(self, texts: Sequence[str]) -> list[str]:
        whole = "".join(texts)
        if MARKER.decode() in whole:
            self.masked.update(_hash(text) for text in texts if MARKER.decode() in text)
        if not whole.isascii() or "\r" in whole:
            return list(map(_hash, texts))
        return [sha256(data).hexdigest()[:16] if data else "" for data in map(str.encode, map(str.strip, texts))]

    def _add_codes(self, texts: Sequence[str]) -> bool:
        try:
            if self.codes is not None:
                self.codes += bytes(map(self.distinct.__getitem__, texts))
        except KeyError:
            return False
        return self.codes is not None


class Cells:
    """Holds only what a run table needs: inputs and targets are hashed as they pass, and outputs are left behind."""

    def __init__(self, sheet: Sheet, mapped: Mapping[str, list[str]]) -> None:
        self.sheet = sheet
        self.size = 0
        self.columns: list[TextColumn] = []
        self.fields: dict[str, list[int]] = {}
        """The columns that could give each field, until `roles.choose` settles which do."""
        self.reworded: set[int] = set()
        """The columns whose own words were replaced by `pass` and `fail`."""
        self.doubts: list[tuple[int, str, str]] = []
        """The column, text and field of each word that may be a verdict. The table holds results, but is refused."""
        guessed: dict[str, list[int]] = {}
        for batch in sheet.batches():
            if len(batch) > len(self.columns):
                named = candidates(sheet.header, mapped)
                if not self.size and not named.keys() & {"case_id", "input"}:
                    guessed = case_columns(sheet.header, batch, named, mapped)
                taken = set(chain.from_iterable(guessed.values()))
                left = {field: [index for index in indexes if index not in taken] for field, indexes in named.items()}
                self.fields = {field: indexes for field, indexes in (left | guessed).items() if indexes}
                field_of = {index: field for field, indexes in self.fields.items() for index in indexes}
                self.columns += [
                    TextColumn(field_of.get(at, ""), self.size) for at in range(len(self.columns), len(batch))
                ]
            for column, values in zip(self.columns, batch, strict=True):
                column.add(values)
            self.size += len(batch[0]) if batch else 0
            if self.size > MAX_ROWS:
                raise InputError(f"there are more than {MAX_ROWS:,} rows: split the file")
        self.header = [name.strip() for name in sheet.header]

    def texts(self, index: int) -> Sequence[str]:
        return self.columns[index].texts()

    def sample(self, index: int) -> list[str]:
        """Return the column's distinct texts that are not blank: all of them, unless there are hundreds."""
        return [text for text in self.columns[index].distinct if not spellings.is_blank(text)]

    def reword(self, index: int, convert: Callable[[str], str]) -> None:
        texts = self.full(self.converted(index, convert))
        self.columns[index] = TextColumn("score", 0)
        self.columns[index].add(texts)
        self.reworded.add(index)

    def subjects(self) -> list[str]:
        """Return the names that say what the table is about: its file's, its columns' and its suites'."""
        suites = (text for index in self.fields.get("suite", ()) for text in self.sample(index))
        return [self.sheet.source.name, *self.header, *suites]

    def converted(self, index: int, convert: Callable[[str], Value]) -> Sequence[Value]:
        """Convert each distinct text once. A column that holds one text throughout gives one value."""

        def values_of(texts: Iterable[str]) -> dict[str, Value]:
            values = {}
            for text in dict.fromkeys(texts):
                try:
                    values[text] = convert(text)
                except ValueError as error:
                    self.refuse(index, text, str(error))
            return values

        column = self.columns[index]
        if column.codes is None:
            return each_page(lambda page: list(map(values_of(page).__getitem__, page)), column.texts())
        values = list(values_of(column.distinct).values())
        return values if len(values) == 1 else list(map(values.__getitem__, column.codes))

    def field(self, name: str, convert: Callable[[str], Value]) -> Sequence[Value] | None:
        return self.converted(self.fields[name][0], convert) if name in self.fields else None

    def bare_numbers(self, index: int, mark: str | None) -> Sequence[float | None] | None:
        """The quick way, for a column of many values that a program wrote. None for any other."""
        if mark == "," or self.columns[index].codes is not None:
            return None
        try:
            return Packed(map(_floats, json_pages(self.texts(index))))
        except ValueError:
            return None

    def decimal_mark(self, fields: Iterable[str]) -> str | None:
        columns = [self.columns[index] for field in fields for index in self.fields.get(field, ())]
        if not any("," in "".join(column.distinct) for column in columns):
            return None
        return spellings.decimal_mark(chain.from_iterable(column.all_distinct() for column in columns))

    def by_row(self, work_out: Callable[..., Value], *columns: Sequence[Any]) -> Sequence[Value]:
        """Apply a function to each distinct row of these columns, once a page."""
        if all(len(column) == 1 for column in columns):
            return [work_out(*(column[0] for column in columns))]

        def page_of(*pages: Sequence[Any]) -> list[Value]:
            rows = list(zip(*pages, strict=True))
            return list(map({row: work_out(*row) for row in set(rows)}.__getitem__, rows))

        if any(isinstance(column, Packed) for column in columns):
            return each_page(page_of, *map(self.full, columns))
        return page_of(*map(self.full, columns))

    def full(self, values: Sequence[Value]) -> Sequence[Value]:
        return values if len(values) == self.size else list(values) * self.size

    def refuse(self, index: int, text: str, cause: str) -> NoReturn:
        place = self.sheet.place(indexOf(self.texts(index), text))
        raise InputError(f"{place}, column {self.header[index]!r}: {text[:60]!r} {cause}")


def _floats(page: bytes) -> list[float | None]:
    values = _decode_floats(page.replace(b'""', b"null"))
    if not isfinite(sum(filter(None, values))):
        raise ValueError
    return values


def _hash(text: str) -> str:
    """Blind to what saving the file elsewhere changes: line ends, stray spaces and the form of accents."""
    text = spellings.name(text).replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ")
    return text and sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]
