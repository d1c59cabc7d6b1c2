"""Reads the evidence of single results, whatever the origin of their run."""

from collections.abc import Mapping
from functools import lru_cache

import msgspec

from hotlstore.evidence.origins import origin_named
from hotlstore.runs.origin import CaseEvidence, StoredRun, Texts, whole_files
from hotlstore.runs.outcomes import with_outcomes
from hotlstore.runs.refs import read_table
from hotlstore.runs.run import Run
from hotlstore.runs.scorers import UNKNOWN, Outcome, higher_is_better
from hotlstore.runs.selection import find_run
from hotlstore.runs.settings import load_settings
from hotlstore.runs.table import Row
from hotlstore.store import Store
from hotlstore.support.errors import PurgedError

_RUNS_HELD = 4


class Answer(msgspec.Struct):
    """One result, with what lies behind it."""

    run_id: str
    case_id: str
    repetition: int
    outcome: Outcome
    score: float | None
    evidence: CaseEvidence


class RunEvidence:
    """One run's rows, and the evidence of each."""

    def __init__(self, stored: StoredRun, texts: Texts | None = None) -> None:
        self.stored = stored
        self.table, self.run_id = stored.table, stored.run.run_id
        self._texts = texts
        self._indexes: dict[str, list[int]] | None = None
        self._lookups = 0

    @classmethod
    def declared(cls, store: Store, run: Run) -> "RunEvidence":
        """Open a run under the scorers that the nearest `hotl.toml` declares."""
        return cls(StoredRun(store, run, with_outcomes(read_table(store, run), load_settings().declared_scorers)))

    def rows(self, case_id: str) -> list[Row]:
        """Return the rows of the case with this ID, in every suite and profile."""
        table = self.table
        self._lookups += 1
        if self._lookups == 1:  # One case is not worth an index.
            return list(map(table.row, table.where("case_id", {case_id})))
        if self._indexes is None:
            self._indexes = {}
            for index, name in enumerate(table.column("case_id")):
                self._indexes.setdefault(name, []).append(index)
        return list(map(table.row, self._indexes.get(case_id, ())))

    def worst(self, rows: list[Row]) -> Row:
        """Return the row that did worst: one with no score, else the one with the worst."""
        return min(rows, key=self._merit)

    def best(self, rows: list[Row]) -> Row:
        return max(rows, key=self._merit)

    def answer(self, row: Row) -> Answer:
        return Answer(self.run_id, row.case_id, row.repetition, row.outcome, row.score, self.of(row))

    def answers(self, rows: list[Row]) -> list[Answer]:
        """Read in the order of the source, of which only a little is in memory at a time."""
        places = [(row.source or "", len(row.locator or ""), row.locator or "") for row in rows]
        found = {at: self.answer(rows[at]) for at in sorted(range(len(rows)), key=places.__getitem__)}
        return [found[at] for at in range(len(rows))]

    def of(self, row: Row) -> CaseEvidence:
        """Return a row's evidence, or else why it has none."""
        try:
            if self._texts is None:
                origin = origin_named(self.stored.run.reader)
                self._texts = origin.evidence(self.stored) if origin else whole_files(self.stored)
            evidence = CaseEvidence.of(self._texts(row), row.scorer)
        except PurgedError as error:
            return CaseEvidence(absent=str(error), purged=True)
        return evidence if evidence != CaseEvidence() else CaseEvidence(absent="the run keeps no text for this result")

    def _merit(self, row: Row) -> tuple[bool, float]:
        higher = higher_is_better(row.scorer, self.table.info.scorers.get(row.scorer, UNKNOWN))
        return row.score is not None, (row.score or 0) * (1 if higher else -1)


class CaseReader:
    """Reads evidence from any of a store's runs, and keeps the last few open. `unstored` are those of a dry run."""

    def __init__(self, store: Store, unstored: Mapping[str, RunEvidence] | None = None) -> None:
        self._store, self._unstored = store, unstored or {}
        self._open = lru_cache(_RUNS_HELD)(self._read)

    def run(self, run_id: str) -> RunEvidence:
        # A later record may be a purge.
        return self._unstored.get(run_id) or self._open(run_id, self._store.state.size)

    def evidence(self, run_id: str, suite: str, profile_id: str, case_id: str, scorer: str) -> CaseEvidence:
        """Return the evidence of the case's worst repetition in that run."""
        run = self.run(run_id)
        rows = [
            row for row in run.rows(case_id) if (row.suite, row.profile_id, row.scorer) == (suite, profile_id, scorer)
        ]
        return run.of(run.worst(rows)) if rows else CaseEvidence(absent="the run has no such result")

    def _read(self, run_id: str, log_size: int) -> RunEvidence:
        return RunEvidence.declared(self._store, find_run(self._store, run_id))
