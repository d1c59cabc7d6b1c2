"""Reduces a run table to what verdicts need: for each series, a few numbers for each case."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from enum import IntEnum
from functools import cached_property, lru_cache
from hashlib import blake2b
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from hotlstore.analysis.stats.arrays import Floats, Ints, quotient
from hotlstore.analysis.verdicts.drift import DRIFT_COLUMNS, FACT_DRIFT, MEASUREMENT_DRIFT
from hotlstore.analysis.verdicts.rules import Rules, SeriesKey
from hotlstore.runs.outcomes import with_outcomes
from hotlstore.runs.scorers import UNKNOWN, WITH_SCORE, Scorer, higher_is_better
from hotlstore.runs.table import TAG, ReportedMetric, RunInfo, RunTable

VARIANT = TAG + "variant"
_SERIES_COLUMNS = ("suite", "profile_id", "scorer")
_CASE_COLUMNS = ("case_id", "case_name", "input_hash", "cluster", *DRIFT_COLUMNS[MEASUREMENT_DRIFT])
_USAGE_COLUMNS = ("cost_usd", "input_tokens", "output_tokens", "duration_ms")
_OUTCOME_NUMBERS = {name: number for number, name in enumerate((*WITH_SCORE, "error", "not_run", "unscored"))}

Facts = tuple[tuple[str, ...], ...]
"""The values that a series has in each column of `FACT_DRIFT`."""


class Field(IntEnum):
    """The rows of `Observation.values`. The first six count a case's results by outcome."""

    PASS = 0
    FAIL = 1
    SCORED = 2
    ERROR = 3
    NOT_RUN = 4
    UNSCORED = 5
    SCORE = 6
    """The mean of the fresh repetitions or, with none, of the cached ones."""
    REPETITIONS = 7
    """How many results that mean is of."""
    REPLAYED = 8
    """1 if they were all cached."""


class Cases:
    """The cases of one series in one run. Runs that have the same cases share one of these."""

    def __init__(self, columns: dict[str, list[Any]], start: int, stop: int) -> None:
        self._columns, self._part = columns, slice(start, stop)
        self.size = stop - start
        self.column_names = columns.keys()

    def column(self, name: str) -> list[Any]:
        return self._columns[name][self._part] if name in self._columns else [None] * self.size

    @cached_property
    def ids(self) -> list[tuple[str | None, str, int]]:
        """Each case's variant and ID, with a count that tells apart different inputs under one ID."""
        seen: Counter[tuple[str | None, str]] = Counter()
        found = []
        for key in zip(self.column(VARIANT), self.column("case_id"), strict=True):
            found.append((*key, seen[key]))
            seen[key] += 1
        return found

    @cached_property
    def inputs(self) -> list[tuple[str | None, str] | None]:
        """Each case's variant and input. None where the input is unknown, or another case has it too."""
        for name in ("input_hash", "case_revision", "prompt_sha256"):
            keys = list(zip(self.column(VARIANT), self.column(name), strict=True))
            counts = Counter(keys)
            # The other two stand in for the input only where they plainly differ from case to case.
            if any(value for _, value in counts) and (name == "input_hash" or 1 < len(counts) == self.size):
                return [key if key[1] and counts[key] == 1 else None for key in keys]
        return [None] * self.size

    @cached_property
    def short_names(self) -> list[tuple[str | None, str] | None]:
        """Each test's variant and name without its module, by which it is known after a move. None unless unique."""
        keys = [(variant, case_id.rpartition("::")[2]) if "::" in case_id else None for variant, case_id, _ in self.ids]
        counts = Counter(keys)
        return [key if counts[key] == 1 else None for key in keys]

    @cached_property
    def methods(self) -> tuple[frozenset[str | None], ...]:
        """The variants, prompts and graders that its cases have."""
        return tuple(frozenset(self.column(name)) for name in (VARIANT, "prompt_sha256", "grader_sha256"))

    @cached_property
    def _sets(self) -> tuple[frozenset[object], frozenset[object]]:
        return frozenset(self.ids), frozenset(filter(None, self.inputs))

    def shared(self, other: "Cases") -> int:
        """Count the cases that both have: by input if both know all their inputs, and otherwise by ID or input."""
        if other is self:
            return self.size
        (ids, inputs), (other_ids, other_inputs) = self._sets, other._sets
        by_input = len(inputs & other_inputs)
        return by_input if self._knows_inputs(other) else max(by_input, len(ids & other_ids))

    def places_not_in(self, other: "Cases") -> list[int]:
        ids, inputs = frozenset() if self._knows_inputs(other) else other._sets[0], other._sets[1]
        return [
            at
            for at, keys in enumerate(zip(self.ids, self.inputs, strict=True))
            if keys[0] not in ids and keys[1] not in inputs
        ]

    def _knows_inputs(self, other: "Cases") -> bool:
        return len(self._sets[1]) == self.size and len(other._sets[1]) == other.size


NO_CASES = Cases({}, 0, 0)
NO_VALUES = np.zeros((len(Field), 0))
NO_FACTS: Facts = ((),) * len(FACT_DRIFT)


@lru_cache(256)
def joined_cases(parts: tuple[Cases, ...]) -> Cases:
    names = {name for part in parts for name in part.column_names}
    columns = {name: [value for part in parts for value in part.column(name)] for name in names}
    return Cases(columns, 0, sum(part.size for part in parts))


@lru_cache(256)
def _remainder(cases: Cases, other: Cases) -> tuple[Cases, list[int]]:
    places = cases.places_not_in(other)
    columns = {name: list(map(cases.column(name).__getitem__, places)) for name in cases.column_names}
    return Cases(columns, 0, len(places)), places


class Observation(NamedTuple):
    """One series in one run."""

    info: RunInfo
    stored: SeriesKey
    """Its names in the run, before any alias."""
    cases: Cases = NO_CASES
    values: Floats = NO_VALUES
    """`Field` by cases."""
    usage: Floats | None = None
    """`MEASURES` by cases."""
    facts: Facts = NO_FACTS
    summary: ReportedMetric | None = None
    """The tool's own mean, where the run has no rows for the series."""

    @property
    def answered(self) -> bool:
        return self.summary is not None or bool(self.values[Field.REPETITIONS].any())

    @property
    def scorer(self) -> Scorer:
        return self.info.scorers.get(self.stored.scorer, UNKNOWN)

    def without(self, other: Cases) -> "Observation":
        cases, places = _remainder(self.cases, other)
        usage = None if self.usage is None else self.usage[:, places]
        return self._replace(cases=cases, values=self.values[:, places], usage=usage)


class Digest(NamedTuple):
    info: RunInfo
    rows: int
    observations: dict[SeriesKey, Observation]
    muted: set[tuple[str, str]]
    """The suite and ID of each case that was left out."""


class _Layout(NamedTuple):
    """A cell is one case of one series. Each series' cells lie together, and muted rows go to a last one."""

    cell_of_row: Ints
    cells: int
    series: list[tuple[SeriesKey, SeriesKey, slice, Cases]]
    muted: set[tuple[str, str]]
    facts: dict[bytes, list[Facts]]


class Digester:
    """Makes digests. Nightly runs mostly repeat their columns of names, so it works each such set out once."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._declared = rules.settings.declared_scorers
        self._layouts: dict[bytes, _Layout] = {}
        self._cases: dict[bytes, list[Cases]] = {}

    def digest(self, table: RunTable) -> Digest:
        table = self._with_outcomes(table)
        observations, muted = self._observations(table) if table.size else ({}, set())
        # A format 1 table does not mark which figure is the mean. Tools give it first.
        for metric in sorted(table.info.reported, key=lambda metric: metric.cases is None):
            stored = SeriesKey(metric.suite, metric.profile_id, metric.scorer)
            is_mean = metric.cases is not None or (metric.profile_id and not table.size)
            if is_mean and metric.reported is not None and (key := self._rules.aliased(stored)) not in observations:
                observations[key] = Observation(table.info, stored, summary=metric)
        return Digest(table.info, table.size, observations, muted)

    def _with_outcomes(self, table: RunTable) -> RunTable:
        declared, stated = self._declared, table.info.scorers
        if table.version == 1:  # It holds outcomes that release 0.1.0 guessed.
            guessed = {name: higher_is_better(name, stated.get(name, UNKNOWN)) for name in table.info.unstated_outcomes}
            declared = {name: Scorer(higher) for name, higher in guessed.items()} | declared
        if not (declared and declared.keys() & table.distinct("scorer")):
            return table
        # A declared range is that of today's scores, so it must not pass for what an earlier run stated.
        table = with_outcomes(table, declared)
        return table.changed(msgspec.structs.replace(table.info, scorers=stated))

    def _observations(self, table: RunTable) -> tuple[dict[SeriesKey, Observation], set[tuple[str, str]]]:
        names = [*_CASE_COLUMNS, *(TAG + tag for tag in table.tags)]
        if (shape := _fingerprint(table, [*_SERIES_COLUMNS, *names])) not in self._layouts:
            self._layouts[shape] = self._layout(table, names)
        layout = self._layouts[shape]
        if (described := _fingerprint(table, list(FACT_DRIFT))) not in layout.facts:
            layout.facts[described] = _facts(table, layout)
        values, usage = _values(table, layout)
        observations = {
            key: Observation(
                table.info, stored, cases, values[:, part], None if usage is None else usage[:, part], facts
            )
            for (key, stored, part, cases), facts in zip(layout.series, layout.facts[described], strict=True)
        }
        return observations, layout.muted

    def _layout(self, table: RunTable, names: list[str]) -> _Layout:
        columns = {name: table.column(name) for name in names if table.distinct(name) != {None}}
        nothing = [None] * table.size
        revisions = columns.get("input_hash") or columns.get("case_revision", nothing)
        identities = list(zip(columns["case_id"], columns.get(VARIANT, nothing), revisions, strict=True))
        rows_of: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for row, stored in enumerate(zip(*map(table.column, _SERIES_COLUMNS), strict=True)):
            rows_of[stored].append(row)

        series: dict[SeriesKey, tuple[SeriesKey, slice]] = {}
        first_rows: list[int] = []
        cell_of_row, muted = [-1] * table.size, set()
        for stored, rows in rows_of.items():
            key, start, cells = self._rules.aliased(SeriesKey(*stored)), len(first_rows), {}
            if key in series or (key != stored and key in rows_of):
                key = SeriesKey(*stored)  # The two names ran side by side, so neither continues the other.
            is_muted = self._rules.muting(key.suite)
            for row in sorted(rows, key=columns["case_id"].__getitem__):
                if is_muted and is_muted(identities[row][0], columns.get("case_name", nothing)[row]):
                    muted.add((key.suite, identities[row][0]))
                    continue
                if (identity := identities[row]) not in cells:
                    cells[identity] = len(first_rows)
                    first_rows.append(row)
                cell_of_row[row] = cells[identity]
            if cells:
                series[key] = SeriesKey(*stored), slice(start, len(first_rows))
        by_cell = {name: [column[row] for row in first_rows] for name, column in columns.items()}
        # Rows come in any order where calls run at once. Sorted, the same cases are known to be the same.
        bounds = [(part.start, part.stop) for _, part in series.values()]
        content = blake2b(msgspec.json.encode([bounds, by_cell])).digest()
        cases = self._cases.setdefault(content, [Cases(by_cell, *ends) for ends in bounds])
        parts = [(key, stored, part, own) for (key, (stored, part)), own in zip(series.items(), cases, strict=True)]
        return _Layout(np.array(cell_of_row) % (len(first_rows) + 1), len(first_rows) + 1, parts, muted, {})


def _fingerprint(table: RunTable, names: Sequence[str]) -> bytes:
    return blake2b(msgspec.json.encode([table.size, names, *map(table.undecoded, names)])).digest()


def _facts(table: RunTable, layout: _Layout) -> list[Facts]:
    count = len(layout.series)
    series_of_row = np.searchsorted([part.stop for _, _, part, _ in layout.series], layout.cell_of_row, "right")
    columns = []
    for name in FACT_DRIFT:
        if len(values := table.coded(name)[0]) == 1:
            columns.append([tuple(filter(None, values))] * count)
            continue
        seen: list[set[str]] = [set() for _ in range(count + 1)]
        for number, value in set(zip(series_of_row.tolist(), table.column(name), strict=True)):
            seen[number].add(value)
        columns.append([tuple(sorted(filter(None, found))) for found in seen[:count]])
    return list(zip(*columns, strict=True))


def _values(table: RunTable, layout: _Layout) -> tuple[Floats, Floats | None]:
    cells, count, kinds = layout.cell_of_row, layout.cells, len(_OUTCOME_NUMBERS)
    outcomes = _array(table, "outcome", np.intp, _OUTCOME_NUMBERS)
    values = np.zeros((len(Field), count))
    values[:kinds] = np.bincount(outcomes * count + cells, minlength=kinds * count).reshape(kinds, count)
    counted = fresh = outcomes <= Field.SCORED
    if True in table.distinct("cached"):
        fresh = counted & ~_array(table, "cached", bool)
        values[Field.REPLAYED] = (np.bincount(cells, fresh, count) == 0) & (np.bincount(cells, counted, count) > 0)
        counted = fresh | (counted & (values[Field.REPLAYED, cells] > 0))

    def means(column: Floats, rows: NDArray[np.bool_]) -> Floats:
        if not np.count_nonzero(known := rows & ~np.isnan(column)):
            return np.full(count, np.nan)
        return quotient(np.bincount(cells[known], column[known], count), np.bincount(cells, known, count))

    values[Field.REPETITIONS] = np.bincount(cells, counted, count)
    values[Field.SCORE] = means(_array(table, "score", float), counted)
    if all(table.coded(name)[0] == [None] for name in _USAGE_COLUMNS):
        return values, None
    cost, read, written, latency = (_array(table, name, float) for name in _USAGE_COLUMNS)
    tokens = np.where(np.isnan(read + written), np.fmax(read, written), read + written)
    tokens += np.nan_to_num(_array(table, "cached_tokens", float))
    return values, np.array([means(column, fresh) for column in (cost, tokens, latency)])


def _array(table: RunTable, name: str, kind: type, numbers: dict[Any, int] | None = None) -> NDArray[Any]:
    values, codes = table.coded(name)
    array: NDArray[Any] = np.array([numbers[value] for value in values] if numbers else values, kind)
    if codes is not None:
        # Codes that fit in bytes convert several times faster that way.
        return array[np.frombuffer(bytes(codes), np.uint8) if len(values) <= 256 else np.array(codes)]
    return array if len(array) == table.size else array.repeat(table.size)
