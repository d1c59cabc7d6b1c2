"""A plain file's evidence: the cells of one record, by label."""

import csv
import io
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import Any

import msgspec

from hotlstore.importers.base import Locate
from hotlstore.importers.plain import roles
from hotlstore.importers.plain.base_sheet import Sheet, as_texts
from hotlstore.importers.plain.cells import Cells
from hotlstore.importers.plain.column_names import scorer_name
from hotlstore.importers.plain.delimited import csv_rows
from hotlstore.importers.plain.json_shapes import Record
from hotlstore.importers.plain.records import flattened
from hotlstore.support.errors import InputError
from hotlstore.support.lenient_json import load_json

_SHOWN = ("input", "target", "output", "error")


class _Layout(msgspec.Struct, omit_defaults=True):
    """What is needed to read one record alone."""

    labels: dict[str, str]
    """For each column that gives a field, its label, or "" if the run's table shows it already."""
    separator: str = ""
    header: list[str] = []


def layout_of(sheet: Sheet, fields: Mapping[str, list[int]], reworded: Container[int] = ()) -> str:
    header = sheet.header
    labels = {header[index]: "" for index in chain.from_iterable(fields.values()) if index not in reworded}
    labels |= {header[fields[field][0]]: field for field in _SHOWN if field in fields}
    scorers = [scorer_name(header[index]) for index in fields.get("score", ())]
    for index in fields.get("reason", ()):
        subject = scorer_name(header[index]).rpartition("_")[0]
        scorer = next((name for name in scorers if subject and subject in (name, name.removesuffix("_score"))), None)
        label = f"reason ({scorer})" if scorer else "reason"
        labels[header[index]] = header[index] if label in labels.values() else label
    return msgspec.json.encode(_Layout(labels, sheet.separator, header if sheet.separator else [])).decode()


def record_evidence(record: bytes, layout: str) -> dict[str, Any]:
    known = _decoded(layout)
    if known.separator:
        csv.field_size_limit(max(csv.field_size_limit(), len(record)))
        cells = next(csv_rows(io.StringIO(record.decode(), newline=""), known.separator))
        return _labelled(known, known.header, cells)
    columns = flattened([load_json(record, Record)])
    return _labelled(known, list(columns), [as_texts(values)[0] for values in columns.values()])


def locate_in(sheet: Sheet, mapped: Mapping[str, list[str]]) -> Locate:
    """Return the function that finds a record's evidence in the whole file."""
    cells = Cells(sheet, mapped)
    with suppress(InputError):  # The file was imported, whatever today's rules would say of it.
        roles.choose(cells, mapped)
    layout, spans = layout_of(sheet, cells.fields, cells.reworded), sheet.spans
    if spans:
        return lambda at: record_evidence(sheet.source.read(*spans[2 * int(at) : 2 * int(at) + 2]), layout)
    rows = dict(zip(sheet.record_numbers(cells.size), sheet.rows(), strict=True))
    return lambda at: _labelled(_decoded(layout), sheet.header, rows[int(at)])


def _labelled(layout: _Layout, names: Sequence[str], cells: Sequence[str]) -> dict[str, str]:
    pairs = list(zip(names, cells, strict=False))
    known = {label: cell for name, cell in pairs if (label := layout.labels.get(name))}
    return known | {name: cell for name, cell in pairs if name and name not in layout.labels and name not in known}


@lru_cache(16)
def _decoded(layout: str) -> _Layout:
    return msgspec.json.decode(layout, type=_Layout)
