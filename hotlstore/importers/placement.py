"""Decides what an imported table is to the store: a new run, one seen before, a longer one, or a revision."""

import re
from hashlib import sha256
from typing import Any, Literal

import msgspec

from hotlstore.errors import ConflictError
from hotlstore.history.row_checks import KEY_COLUMNS
from hotlstore.history.runs import RUN, read_table
from hotlstore.importers.base import Options, Reading, short_digest
from hotlstore.importers.file_names import stem
from hotlstore.records.table import COLUMNS, RunTable
from hotlstore.store import Binding, Store

Action = Literal["recorded", "extended", "revised", "skipped"]

_RESULT_COLUMNS = (*KEY_COLUMNS, "outcome", "score", "raw_score", "case_revision", "prompt_sha256", "grader_sha256")
_PLACE_COLUMNS = ("source", "locator")


class Placement(msgspec.Struct, frozen=True):
    run_id: str
    action: Action
    note: str | None = None
    facts: dict[str, str] = {}


class Candidate:
    """A table on its way in. `meta` goes into the log, so that most repeats are known without reading a table.

    Its `family` is shared by whatever may be the same run: those with the tool's own ID, or else those with the
    same name, time and options.
    """

    def __init__(self, table: RunTable, reading: Reading, file_name: str, options: Options, run_id: str | None) -> None:
        self.table, self.reading, self.run_id = table, reading, run_id
        time, suites = table.info.recorded_at, sorted(table.distinct("suite"))
        given = short_digest(msgspec.to_builtins(options))
        label = f"{suites[0]}-{time[:10]}" if time and len(suites) == 1 else stem(file_name)
        self._dated = bool(time)
        self._label = _as_id(reading.name or label)
        family = reading.run_id or reading.mark or [table.info.origin, self._label, suites, time, given]
        self.meta = {"family": short_digest(family), "options": given, "content": _content_digest(table)}
        if reading.mark:
            self.meta["mark"] = reading.mark[:16]

    def place(self, store: Store) -> Placement:
        if self.run_id:
            stored = store.find(RUN, self.run_id)
            placement = self._against(store, stored) if stored else Placement(self.run_id, "recorded")
            if placement is None:
                raise ConflictError(f"run {self.run_id!r} is already stored, with other results: give another --run-id")
            return placement
        family = [run for run in store.bindings(RUN) if self._is_related(run)]
        if same := next((run for run in family if self._equals(run)), None):
            return self._repeat(same)
        own_id = self.reading.run_id or self.reading.mark
        # With no ID, name or time, more rows under the same file name are another night.
        if own_id or self.reading.name or self._dated:
            for run in reversed(family if own_id else family[-1:]):
                if placement := self._against(store, run):
                    return placement
        if own_id and family:
            first, revision = family[0].ref.name, len(family) + 1
            note = f"{first} has other results or options. It stays stored, and verdicts use this revision instead"
            facts = {"revises": first, "revision": str(revision)}
            return Placement(self._free(store, f"{first}.rev{revision}"), "revised", note, facts)
        name = self.reading.run_id or self.reading.name
        return Placement(self._free(store, _as_id(name) if name else None), "recorded")

    def _free(self, store: Store, wanted: str | None) -> str:
        if wanted and not store.find(RUN, wanted):
            return wanted
        return f"{wanted or self._label}-{short_digest(self.meta['family'], self.meta['content'])[:8]}"

    def _is_related(self, run: Binding) -> bool:
        return any(key in self.meta and run.ref.meta.get(key) == self.meta[key] for key in ("family", "mark"))

    def _equals(self, run: Binding) -> bool:
        same = {key for key, value in self.meta.items() if run.ref.meta.get(key) == value}
        in_another_form = "mark" in same and "family" not in same
        return "options" in same and ("content" in same or in_another_form)

    def _repeat(self, run: Binding) -> Placement:
        if "source" in self.meta and "source" not in run.ref.meta:
            return Placement(run.ref.name, "extended", "the source was added to the scores")
        another_form = run.ref.meta.get("content") != self.meta["content"]
        return Placement(run.ref.name, "skipped", "the same results, in another form" if another_form else None)

    def _against(self, store: Store, run: Binding) -> Placement | None:
        """None if the two disagree."""
        if self._equals(run):
            return self._repeat(run)
        if run.ref.meta.get("options") != self.meta["options"] or run.ref.meta["origin"] != self.table.info.origin:
            return None
        stored = read_table(store, run)
        old, new = _results(stored), _results(self.table)
        finished = stored.info.status != "completed" == self.table.info.status
        if old < new or (old == new and (finished or self.table.size > stored.size)):
            kept: dict[str, str] = {
                key: stored.info.facts[key] for key in ("revises", "revision") if key in stored.info.facts
            }
            return Placement(run.ref.name, "extended", f"it had {stored.size:,} rows", kept)
        if not (self.reading.run_id or self.reading.mark or self.reading.name or self.run_id):
            return None  # It may be another run of the same day.
        if old == new and self.table.size == stored.size:
            return self._repeat(run)
        if new <= old and (self.table.info.status != "completed" or not new or self.table.size < stored.size):
            return Placement(run.ref.name, "skipped", "the store holds a later state of this run")
        return None


def _results(table: RunTable) -> set[tuple[Any, ...]]:
    """What a longer form of the run must still hold. A row that is yet to be run or scored may change."""
    rows = zip(*map(table.column, _RESULT_COLUMNS), strict=True) if table.size else iter(())
    outcome, raw = _RESULT_COLUMNS.index("outcome"), _RESULT_COLUMNS.index("raw_score")
    return {row for row in rows if row[outcome] != "not_run" and (row[outcome] != "unscored" or row[raw])}


def _content_digest(table: RunTable) -> str:
    whole = sha256(msgspec.json.encode([table.info.status, table.info.reported]))
    for name in COLUMNS:
        values = table.coded(name)[0]
        if name not in _PLACE_COLUMNS and values and values != [None]:
            whole.update(msgspec.json.encode([name, values]))
    return whole.hexdigest()[:16]


def _as_id(text: str) -> str:
    """A name that can be typed in a shell without quotes."""
    return re.sub(r"[^\w.:@+-]+", "-", text).strip("-.")[:120] or "run"
