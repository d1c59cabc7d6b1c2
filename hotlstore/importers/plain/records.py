"""JSON records as a sheet: JSON Lines, an array, or an object that holds results in one of the usual ways."""

import io
import json
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, compress, pairwise, repeat
from typing import Any

from hotlstore.importers.plain.base_sheet import Sheet, line_blocks, line_spans, refuse_width
from hotlstore.importers.plain.column_names import TEXTS, meaning
from hotlstore.importers.plain.json_shapes import Record, names_case, records_in
from hotlstore.importers.source import Source, json_line
from hotlstore.runs.table import TAG
from hotlstore.runs.tags import MAX_TAGS, listed_tags
from hotlstore.support.lenient_json import decoder
from hotlstore.support.spool import Spool

_FLATTENED_LEVELS = 3
_MOST_SPARSE = 10
_BATCH_ROWS = 2048


class Records(Sheet):
    """Nested keys become columns such as `scores.f1`."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._listed: list[Record] | None = None
        self.is_one_record = False
        if not source.is_json_lines:
            document = source.load(list[Record]) if source.first_byte == b"[" else source.load(Record)
            records, path = records_in(document)
            self.is_one_record = records[:1] == [document]
            if path is not None:
                self.spans = array("Q", chain.from_iterable(compress(source.json_spans(*path), records)))
            self._listed = list(filter(None, records))
        next(self.batches(), None)

    def batches(self) -> Iterator[list[Sequence[Any]]]:
        listed = self._listed or []
        some = (listed[start : start + _BATCH_ROWS] for start in range(0, len(listed), _BATCH_ROWS))
        self.left_out, done = [], 0
        for records, after in pairwise(chain(filter(None, self._lines() if self._listed is None else some), [[]])):
            first, done = done, done + len(records)
            if not first and len(records) > 2 and _is_remark(records[0], records[1]):
                self.left_out, records = [0], records[1:]
            if not after and len(records) > 2 and _is_remark(records[-1], records[-2]):
                self.left_out, records = [*self.left_out, done - 1], records[:-1]
            columns = flattened(records)
            self.header[:] = dict.fromkeys([*self.header, *columns])
            refuse_width(len(self.header))
            yield [columns.get(name) or ("",) * len(records) for name in self.header]

    def place_of_record(self, number: int) -> str:
        return super().place_of_record(number) if self._listed is None else f"record {number + 1}"

    def cut(self, parts: Sequence[int], count: int) -> list[Spool]:
        if self._listed is None:
            return super().cut(parts, count)
        files = [Spool() for _ in range(count)]
        for part, number in zip(parts, self.record_numbers(len(parts)), strict=True):
            files[part].write(json.dumps(self._listed[number]).encode() + b"\n")
        return files

    def _lines(self) -> Iterator[list[Record]]:
        self.spans, first = array("Q"), 1
        for offset, block in line_blocks(self.source, b"\n"):
            lines = io.BytesIO(block).readlines()
            bare = list(map(bytes.rstrip, lines))
            try:
                records = list(map(decoder(Record).decode, bare))
            except (ValueError, RecursionError):
                records = [json_line(line or b"{}", Record, number) for number, line in enumerate(bare, first)]
            spans = line_spans(offset, lines, bare)
            self.spans.extend(compress(spans, chain.from_iterable(zip(records, records, strict=True))))
            first += len(lines)
            yield list(filter(None, records))


def _is_remark(record: Record, neighbour: Record) -> bool:
    """Whether a first or last record holds the settings or a summary: it names no case, and has other keys."""
    return names_case(neighbour) and not names_case(record) and 2 * len(record.keys() - neighbour.keys()) >= len(record)


def flattened(records: Sequence[Record], levels: int = _FLATTENED_LEVELS) -> dict[str, list[Any]]:
    """Return the records as columns. Inputs, outputs and errors stay whole."""
    columns: dict[str, list[Any]] = {}
    keys = dict.fromkeys(chain.from_iterable(records))
    refuse_width(len(keys))
    for key in keys:
        values = list(map(dict.get, records, repeat(key)))
        kinds = set(map(type, values))
        if list in kinds and any(listed := [listed_tags(key, value) for value in values]):
            common = Counter(chain.from_iterable(listed)).most_common(MAX_TAGS)
            columns |= {TAG + name: [tags.get(name) for tags in listed] for name, _ in common}
            continue
        if levels and kinds & {dict, list} and meaning(key)[0] not in (*TEXTS, "error"):
            inner = list(map(_members, values))
            # An object whose keys differ from record to record, such as scores by document, gives no columns.
            alike = len(set(chain.from_iterable(inner))) <= _MOST_SPARSE * max(map(len, inner))
            if alike and (any(inner) or dict in kinds):
                columns |= {f"{key}.{name}": cells for name, cells in flattened(inner, levels - 1).items()}
                values = [
                    None if members or value == {} else value for value, members in zip(values, inner, strict=True)
                ]
                if values.count(None) == len(values):
                    continue
        columns[key] = values
    return columns


def _members(value: Any) -> Record:
    """Return an object as it is, and a list such as `[{"name": "f1", "score": 1}]` by its names."""
    if type(value) is not list:
        return value if type(value) is dict else {}
    named = {}
    for item in value:
        label = next((key for key in ("name", "metric", "key") if type(item) is dict and key in item), None)
        if label is None or not item.keys() & {"score", "passed", "pass", "success"}:
            return {}
        named[str(item[label])] = {key: part for key, part in item.items() if key != label}
    return named
