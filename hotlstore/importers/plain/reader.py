"""Home-made results, one a row: CSV with any usual separator, JSON Lines, or a JSON document."""

import re
from collections.abc import Sequence
from itertools import chain
from typing import Any

from msgspec.structs import replace

from hotlstore.importers.base import DEFAULT_PROFILE, Locate, Options, Parts, Reading
from hotlstore.importers.file_names import suite_in_name
from hotlstore.importers.plain import exported, roles, spellings
from hotlstore.importers.plain.base_sheet import Sheet
from hotlstore.importers.plain.cells import Cells
from hotlstore.importers.plain.column_names import (
    AMOUNTS,
    GENERAL_SCORES,
    SIGNS,
    column_in,
    declaration,
    normal,
    recognised,
)
from hotlstore.importers.plain.details import details
from hotlstore.importers.plain.evidence import layout_of, locate_in, record_evidence
from hotlstore.importers.plain.records import Records
from hotlstore.importers.plain.repeats import number_repeats
from hotlstore.importers.plain.run_bounds import row_times, run_of_each_row, start_of_run
from hotlstore.importers.plain.scores import directions_by_row, scorer_columns, stated_direction
from hotlstore.importers.plain.sheets import holds_records, sheet_of
from hotlstore.importers.plain.verdict_words import not_a_verdict
from hotlstore.importers.source import Source
from hotlstore.runs.packed import Packed, each_page, like, pages_of
from hotlstore.runs.scorers import Scorer
from hotlstore.runs.table import MAX_ROWS
from hotlstore.support.errors import InputError
from hotlstore.support.terminal import counted

__all__ = ["DERIVATION", "NAME", "detect", "evidence", "read", "record_evidence"]

NAME = "plain"
DERIVATION = 4

_PLAIN_IDS = re.compile(r"[!-~]+")


def detect(source: Source) -> bool:
    """Claim whatever no other importer does, unless it is plainly something else."""
    if source.first_byte == b"{":
        if source.is_json_lines or source.name.lower().endswith((".jsonl", ".ndjson")):
            return True
        sheet = Records(source)
        fields = recognised(sheet.header, {}).keys()
        return not sheet.is_one_record or bool(fields & {"score", "outcome"} and fields & {"case_id", "input"})
    if source.first_byte == b"[" and source.name.lower().endswith(".json"):
        return holds_records(source)
    return source.first_byte != b"<" and not source.head.startswith(b"PK\x03\x04")


def read(source: Source, options: Options) -> Reading | Parts:
    sheet, mapped = _opened(source, options)
    if exported.is_export(sheet) and not options.columns:
        return exported.read(sheet, options)
    signs = {normal(name): sign for sign in SIGNS for name in mapped.pop(sign, ())}
    cells = Cells(sheet, mapped)
    roles.choose(cells, mapped)
    for index, word, field in cells.doubts:
        cells.refuse(index, word, not_a_verdict(cells.header[index], field))
    profiles = _series_names(cells, "profile_id")
    columns: dict[str, Sequence[Any]] = {
        "suite": _series_names(cells, "suite") or [suite_in_name(source.name)],
        "profile_id": profiles or _series_names(cells, "model") or [DEFAULT_PROFILE],
        "case_id": _case_ids(cells),
        "scorer": _series_names(cells, "scorer") or [""],
    }
    mark = options.decimal_mark or cells.decimal_mark(("score", *AMOUNTS))
    names = cells.field("run_id", _required)
    times, order = row_times(cells, options)
    notes: list[str] = []
    # Before any cut, so that an error names the line of the user's own file.
    stated: dict[str, Scorer] = {}
    results = list(scorer_columns(cells, mark, signs, notes, stated, "score" in mapped))
    described = details(cells, mark)
    if parts := run_of_each_row(cells, names, times, columns):
        sources = [Source(source.name, data) for data in sheet.cut(parts, max(parts) + 1)]
        # One run may show too little to settle these.
        case = {field: [cells.header[at] for at in cells.fields.get(field, ())] for field in ("case_id", "input")}
        preferred = options.preferred_columns | case
        return Parts(sources, replace(options, preferred_columns=preferred, date_order=order, decimal_mark=mark))
    number_repeats(cells, columns, notes)
    if (scorers := columns.pop("scorer")) != [""]:
        for result in results:
            suffix = "" if result["scorer"][0] in ("score", "value") else f".{result['scorer'][0]}"
            known = stated.pop(result["scorer"][0], None)
            result["scorer"] = [scorer + suffix for scorer in scorers]
            stated |= {name: own for name in set(result["scorer"]) if (own := stated_direction(name) or known)}
        stated |= directions_by_row(cells, scorers)
    columns["locator"] = each_page(lambda page: list(map(str, page)), sheet.record_numbers(cells.size))
    used = {field: [cells.header[index] for index in indexes] for field, indexes in cells.fields.items()}
    used |= {"passing": mapped.get("passing", []), "unused": [cells.header[index] for index in roles.unused(cells)]}
    return Reading(
        rows=_stacked(cells, columns | described, results),
        name=names[0] if names else None,
        recorded_at=start_of_run(times),
        inferred_profiles=not profiles,
        scorers=stated,
        guessed_scorers=[] if "score" in mapped else roles.guessed_scorers(cells),
        notes=[*_notes(cells, mapped), *notes],
        columns={field: found for field, found in used.items() if found},
        spans=sheet.spans,
        layout=layout_of(sheet, cells.fields, cells.reworded),
    )


def evidence(source: Source, options: Options) -> Locate:
    return locate_in(*_opened(source, options))


def _opened(source: Source, options: Options) -> tuple[Sheet, dict[str, list[str]]]:
    """Return the sheet, and the columns that the user has named for it."""
    sheet = sheet_of(source, options.preferred_columns | options.columns)
    there = set(map(normal, sheet.header))
    preferred = {
        field: found
        for field, names in options.preferred_columns.items()
        if (found := [name for name in names if column_in(field, name) in there]) or not names
    }
    return sheet, preferred | options.columns


def _notes(cells: Cells, mapped: dict[str, list[str]]) -> list[str]:
    """Say what was taken for a score without being called one, and what was left out."""
    notes = []
    scores = [cells.header[index] for index in cells.fields.get("score", ())]
    if "score" not in mapped and any(normal(name) not in GENERAL_SCORES for name in scores):
        notes.append(f"taken for scores: {', '.join(scores[:20])}")
    if numbers := [cells.header[index] for index in roles.numbers_left(cells)]:
        hint = declaration("score", *scores, *numbers[:5], in_one_line=True)
        notes.append(f"numbers that are not judged: {', '.join(numbers[:20])}. If they are scores, {hint}")
    if left_out := cells.sheet.left_out:
        first = cells.sheet.place_of_record(left_out[0])
        notes.append(
            f"left out as a total, a remark or the header again: {counted(len(left_out), 'row')}, from {first}"
        )
    return notes


def _required(text: str) -> str:
    if name := spellings.name(text):
        return name
    raise ValueError("is empty: fill it in, or remove the row if it is no result")


def _case_ids(cells: Cells) -> Sequence[str]:
    """Return the declared IDs, or else the hashes of the inputs."""
    index = (cells.fields.get("case_id") or cells.fields["input"])[0]
    ids = cells.texts(index)
    if not all(map(_PLAIN_IDS.fullmatch, map("".join, pages_of(ids)))) or "" in ids:
        ids = cells.full(cells.converted(index, _required))
    if all(re.fullmatch(r"[0-9]+\.0", case_id) for case_id in ids):  # Whole numbers that went through a float.
        return like(ids, lambda page: [case_id[:-2] for case_id in page])
    return ids


def _series_names(cells: Cells, field: str) -> Sequence[str] | None:
    """Return a column of names. A slip of the keyboard here would start a series of its own, so it is refused."""
    if field not in cells.fields:
        return None
    index = cells.fields[field][0]
    texts = cells.columns[index].all_distinct()
    named = list(filter(None, map(spellings.name, texts)))
    if not named or (field == "model" and len(named) == 1):  # A call that broke may not name its model.
        return named or None
    first: dict[str, str] = {}
    for text in texts:
        other = first.setdefault(spellings.folded(text).rstrip("."), spellings.name(text))
        if other != spellings.name(text):
            cells.refuse(index, text, f"is nearly the same as {other!r}: spell them alike, or clearly apart")
    return cells.converted(index, _required)


def _stacked(
    cells: Cells, shared: dict[str, Sequence[Any]], results: list[dict[str, Sequence[Any]]]
) -> dict[str, Sequence[Any]]:
    """Return all rows of the first scorer, then all of the next."""
    if len(results) == 1:
        return shared | results[0]
    if cells.size * len(results) > MAX_ROWS:
        raise InputError(f"there are more than {MAX_ROWS:,} scores: split the file")
    varying = {name: [values] * len(results) for name, values in shared.items() if len(values) == cells.size}
    varying |= {name: [cells.full(result[name]) for result in results] for name in results[0]}
    return shared | {name: _one_after_another(parts) for name, parts in varying.items()}


def _one_after_another(parts: list[Sequence[Any]]) -> Sequence[Any]:
    if any(isinstance(part, Packed) for part in parts):
        return Packed(chain.from_iterable(map(pages_of, parts)))
    return list(chain.from_iterable(parts))
