"""Decides what an imported table is to the store: a new run, a repeat, a longer form, a further part or a correction.

It goes by keys in the log, so that most repeats are known without reading a table:

- `file`: the bytes, names and options of an import. A match spares parsing the file.
- `source_key`: the file's name and bytes, whatever the options.
- `family`: the tool's own ID for the run or, without one, its name, suites, time and options.
- `content`: the rows.
"""

import codecs
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from hashlib import sha256
from itertools import chain, count
from typing import Any, Literal

import msgspec

from hotlstore.importers.base import Options, Reading, short_digest
from hotlstore.importers.file_names import stem
from hotlstore.importers.paths import Whereabouts
from hotlstore.importers.source import Source
from hotlstore.runs.context import MAIN, RunContext
from hotlstore.runs.packed import json_pages
from hotlstore.runs.refs import read_table, require_same_branch
from hotlstore.runs.run import RUN, SUPERSEDES, Run
from hotlstore.runs.selection import superseded
from hotlstore.runs.table import TAG, RunTable
from hotlstore.store import Store
from hotlstore.support.errors import ConflictError, InputError

Action = Literal["recorded", "extended", "revised", "skipped"]

_CASE_COLUMNS = ("suite", "profile_id", "case_id", "scorer", TAG + "variant")
_RESULT_COLUMNS = (*_CASE_COLUMNS, "repetition", "score", "raw_score", "case_revision", "prompt_sha256")
_PLACE_COLUMNS = ("source", "locator")
_LOOKED_UP = ("file", "source_key", "family", "mark", "cut_from", "attempt")
_LAYOUT = b'\r" '


class Placement(msgspec.Struct, frozen=True):
    run_id: str
    action: Action
    note: str | None = None
    replaces: str | None = None
    """The stored run that this one takes the place of, as its new version or under another ID."""
    joins: bool = False
    """The rows are added to those of the stored run."""


class StoredImports:
    """The runs that an import may repeat: those of its branch that no other has taken the place of."""

    def __init__(self, store: Store, context: RunContext) -> None:
        self.store = store
        self.context = context
        self._indexed = 0
        self._successors: dict[str, str] = {}
        self._names: dict[str, dict[str, list[str]]] = {key: defaultdict(list) for key in _LOOKED_UP}
        self._revisions: dict[str, Run] = {}
        self._found: dict[tuple[str, str | None], list[Run]] = {}

    def having(self, key: str, value: str | None) -> list[Run]:
        """Return the runs of which some version has this key, oldest first."""
        self._index()
        if (key, value) not in self._found:
            names = set(self._names[key].get(value or "", ())).difference(self._successors)
            runs, wanted = map(self._run, names), (self.context.branch, self.context.rechecks)
            ours = (run for run in runs if (run.branch, run.rechecks) == wanted)
            self._found[key, value] = sorted(ours, key=lambda run: run.number)
        return self._found[key, value]

    def named(self, run_id: str) -> Run | None:
        """Return the run with this ID on any branch, or the one that has taken its place."""
        self._index()
        binding = self.store.find(RUN, self._successors.get(run_id, run_id))
        return Run.of(binding) if binding else None

    def repeated(self, fingerprint: str, file: Whereabouts, folder: str | None) -> Run | None:
        """Return the run that these very bytes and options made, unless other options have corrected it since."""
        for run in reversed(self.having("file", fingerprint)):
            version = next(ref.meta for ref in run.binding.versions if ref.meta.get("file") == fingerprint)
            in_force = all(version[key] == run.keys[key] for key in ("options", "recorded_at"))
            if in_force and self.is_same_occasion(run, file, folder):
                return run
        return None

    def on_another_branch(self, fingerprint: str, file: Whereabouts) -> Run | None:
        """Return the run of another branch that this very file made. Equal results may only have scored alike."""
        self._index()
        for run in map(self._run, self._names["file"].get(fingerprint, ())):
            if run.branch != self.context.branch and (identifies_itself(run) or _is_still_in_place(run, file)):
                return run
        return None

    def is_same_occasion(self, run: Run, file: Whereabouts, folder: str | None) -> bool:
        """Whether a file with this run's results is that run, and not another night or model that scored alike."""
        theirs, ours = run.keys, file.keys
        if "own_id" in theirs or "source_key" not in theirs or "given_id" in theirs:
            return True
        if folder and theirs.get("folder", ours["folder"]) != ours["folder"]:
            return False
        time_from = theirs.get("time_from") or read_table(self.store, run).info.facts["time_from"]
        if time_from not in ("file time", "folder name") or "cut_from" in theirs:
            return True
        if file.occasion and theirs.get("occasion") != ours["occasion"]:
            return "occasion" not in theirs and "modified" not in theirs  # Release 0.1.0 kept neither.
        if time_from == "folder name" or theirs.get("modified") == ours["modified"]:
            return True
        later = (other for other in self.having("family", theirs["family"]) if other.number > run.number)
        is_newest = not any(
            all(other.keys.get(key) == theirs.get(key) for key in ("folder", "occasion")) for other in later
        )
        # A shard that scored as it did last night is still a part of tonight's round.
        return is_newest and (file.is_numbered or not (self.context.gate or file.shard is not None))

    def refuse_another_cut(self, whole: str, parts: Iterable[str]) -> None:
        """A correction takes the place of one run, so the runs that a file was cut into cannot be joined again."""
        stored = [run for run in self.having("cut_from", whole) if run.keys.get("cut_from") == whole]
        if {run.keys["source_key"] for run in stored} - set(parts):
            raise InputError(
                f"it is stored as several runs, such as {stored[0].run_id}, and these options divide it otherwise, "
                "which would count its rows twice: map `run_id` and `recorded_at` as before, or import it into a new "
                "store"
            )

    def once_joined(self, parts: Sequence[Source], keys: Sequence[str]) -> Iterator[tuple[str, str]]:
        """Find the parts of a log that release 0.1.0 took for one run. Yield the first one's key, and that run's."""
        first = None
        for part, key in zip(parts, keys, strict=True):
            if first is None and self.having("source_key", key):
                continue
            if first is None:
                first, whole, text = key, sha256(part.name.encode() + b"\0"), part.data
            else:
                text = part.data if part.first_byte == b"{" else part.data.partition(b"\n")[2]
            whole.update(text.translate(None, _LAYOUT))
            former = whole.hexdigest()[:16]
            if any(run.keys["source_key"] == former for run in self.having("source_key", former)):
                yield first, former
                first = None

    def _index(self) -> None:
        """Take in the records that are new since the last call."""
        if not (records := self.store.state.records[self._indexed : self.store.state.size]):
            return
        self._indexed += len(records)
        refs = [record.ref for record in records if record.ref and record.ref.kind == RUN]
        for key, names in self._names.items():
            for ref in refs:
                if key in ref.meta:
                    names[ref.meta[key]].append(ref.name)
        self._revisions |= {ref.name: self._run(ref.name) for ref in refs if SUPERSEDES in ref.meta}
        self._successors, self._found = superseded(self._revisions.values()), {}

    def _run(self, run_id: str) -> Run:
        return Run.of(self.store.state.bindings[RUN, run_id])


class Candidate:
    """A table on its way in, with the keys that the log will hold for it."""

    def __init__(
        self,
        table: RunTable,
        reading: Reading,
        file: Whereabouts,
        folder: str | None,
        options: Options,
        run_id: str | None,
        keys: Mapping[str, str],
    ) -> None:
        self.table, self._reading, self._file, self._folder, self._run_id = table, reading, file, folder, run_id
        info, suites = table.info, sorted(table.distinct("suite"))
        time = info.recorded_at if info.facts["time_from"] != "file time" else ""
        # Without the time: one that is not given again is not thereby withdrawn.
        given = short_digest(msgspec.to_builtins(msgspec.structs.replace(options, recorded_at=None)))
        self._dated, self._given_time = bool(time), options.recorded_at
        self._label = _as_id(
            reading.name or (f"{suites[0]}-{time[:10]}" if time and len(suites) == 1 else stem(file.path.name))
        )
        self._own_id = reading.run_id or reading.mark
        stated = {"given_id": run_id, "given_time": None if self._own_id else options.recorded_at}
        self._stated = {key: value for key, value in stated.items() if value}
        found = {
            "family": short_digest(self._own_id or [info.origin, self._label, suites, time, given]),
            "options": given,
            "content": content_key(table),
            "time_from": info.facts["time_from"],
            "own_id": self._own_id and "true",
            "mark": reading.mark and reading.mark[:16],
            "attempt": reading.attempt_key and short_digest(reading.attempt_key),
            "named_by_folder": folder and "true",
        }
        self.keys = {key: value for key, value in {**found, **file.keys, **self._stated, **keys}.items() if value}

    def place(self, stored: StoredImports) -> Placement:
        if self._run_id and (named := stored.named(self._run_id)):
            require_same_branch(named, stored.context)
            return self._under_taken_id(stored, named)
        same = [run for run in self._with_same_source(stored) if not self._stated_apart(run)]
        run = next((run for run in reversed(same) if self._same_options(run.keys)), same[-1] if same else None)
        if self._run_id:
            return self._correction(run, self._run_id) if run else Placement(self._run_id, "recorded")
        if run and not self._same_options(run.keys):
            return self._correction(run)
        if run:  # Under the tool's own ID, other results mean that the log was scored again.
            return self._against(stored, run) or self._correction(run)
        for run in stored.having("attempt", self.keys.get("attempt"))[-1:]:
            if run.recorded_at >= self.table.info.recorded_at and self.table.info.status != "completed":
                return Placement(run.run_id, "skipped", "the store holds the retry of this run")
            if (
                run.recorded_at <= self.table.info.recorded_at
                and read_table(stored.store, run).info.status != "completed"
            ):
                note = f"it is the retry of {run.run_id}, and takes its place"
                return Placement(self._free_id(stored.store), "recorded", note, run.run_id)
        family = stored.having("family", self.keys["family"])
        for run in reversed(family):
            if self._has_content(run) and stored.is_same_occasion(run, self._file, self._folder):
                return self._repeat(run)
        # With no name or time, more rows under the same file name are another night.
        for run in family[-1:] if self._reading.name or self._dated else ():
            is_neighbour = self._folder and run.keys.get("folder") != self.keys["folder"]
            if not (is_neighbour or self._has_content(run)) and (placement := self._against(stored, run)):
                return placement
        return Placement(self._free_id(stored.store), "recorded")

    def _under_taken_id(self, stored: StoredImports, run: Run) -> Placement:
        if "family" in run.keys:
            if not self._same_options(run.keys) and run.run_id in {r.run_id for r in self._with_same_source(stored)}:
                return self._correction(run)
            if placement := self._against(stored, run):
                return placement
            table = read_table(stored.store, run)
            if table.size and self.table.size and _cases(table).isdisjoint(_cases(self.table)):
                return Placement(run.run_id, "extended", f"it had {table.size:,} rows", run.run_id, joins=True)
        raise ConflictError(f"run {self._run_id!r} is already stored, with other results: give another --run-id")

    def _with_same_source(self, stored: StoredImports) -> list[Run]:
        if self._own_id:
            return stored.having("family", self.keys["family"]) or stored.having("mark", self.keys.get("mark"))
        # The first part of a file takes the place of the whole, if that was taken for one run.
        whole = self.keys.get("cut_from")
        runs = stored.having("source_key", self.keys["source_key"])
        runs = runs or [run for run in stored.having("source_key", whole) if run.keys["source_key"] == whole]
        return [run for run in runs if stored.is_same_occasion(run, self._file, self._folder)]

    def _stated_apart(self, run: Run) -> bool:
        """Whether the user has given the two different IDs or times."""
        return any(run.keys.get(key, value) != value for key, value in self._stated.items())

    def _same_options(self, keys: Mapping[str, str]) -> bool:
        return keys.get("options") == self.keys["options"] and self._given_time in (None, keys["recorded_at"])

    def _has_content(self, run: Run) -> bool:
        """Whether some version of the run has these results, or these very bytes, which an older reader read."""
        for keys in (ref.meta for ref in run.binding.versions):
            same = {key for key, value in self.keys.items() if keys.get(key) == value}
            in_another_form = "mark" in same and "family" not in same
            if self._same_options(keys) and (same & {"content", "source_key"} or in_another_form):
                return self._same_options(run.keys)
        return False

    def _against(self, stored: StoredImports, run: Run) -> Placement | None:
        """Place the table as a repeat of the run, or as a longer or shorter form of it. None if the two disagree."""
        if self._has_content(run):
            return self._repeat(run)
        if not self._same_options(run.keys):
            return None
        table = read_table(stored.store, run)
        old, new = _results(table), _results(self.table)
        finished = table.info.status != "completed" == self.table.info.status
        if old < new or (old == new and (finished or self.table.size > table.size)):
            return Placement(run.run_id, "extended", f"it had {table.size:,} rows", run.run_id)
        if not (self._own_id or self._reading.name or self._run_id):
            return None  # It may be another run of the same day.
        if old == new and self.table.size == table.size:
            return self._repeat(run)
        if new <= old and (self.table.info.status != "completed" or not new or self.table.size < table.size):
            return Placement(run.run_id, "skipped", "the store holds these results, and more")
        return None

    def _repeat(self, run: Run) -> Placement:
        if "source" in self.keys and "source" not in run.keys:
            return Placement(run.run_id, "extended", "the source was added to the scores", run.run_id)
        another_form = all(run.keys.get(key) != self.keys.get(key) for key in ("content", "source_key"))
        return Placement(run.run_id, "skipped", "the same results, in another form" if another_form else None)

    def _correction(self, run: Run, new_id: str | None = None) -> Placement:
        note = f"this run was imported before, as {run.run_id}. That version stays in the log, and this one counts"
        return Placement(new_id or run.run_id, "revised", note, run.run_id)

    def _free_id(self, store: Store) -> str:
        name = self._reading.run_id or self._reading.name
        hashed = f"{_as_id(name or self._label)}-{short_digest(self.keys['family'], self.keys['content'])[:8]}"
        wanted = [_as_id(name), hashed] if name else [hashed]
        numbered = (f"{hashed}-{number}" for number in count(2))
        return next(run_id for ids in (wanted, numbered) for run_id in ids if not store.find(RUN, run_id))


def identifies_itself(run: Run) -> bool:
    """Whether its results hold the tool's own ID or a time of day, so that no other run can give the same file."""
    return "own_id" in run.keys or (run.keys.get("time_from") == "content" and "T00:00:00" not in run.recorded_at)


def _is_still_in_place(run: Run, file: Whereabouts) -> bool:
    """Whether the file lies where the run's did, and no later run can have written it there."""
    same = {key for key, value in file.keys.items() if run.keys.get(key, "") == value}
    is_mains_night = run.branch == MAIN and file.is_numbered
    return same >= {"folder", "occasion"} and ("modified" in same or is_mains_night or "cut_from" in run.keys)


def source_key(source: Source, secret: str) -> str:
    """Hash the name and the bytes, apart from the line ends, quotes and spaces that cutting a file changes."""
    whole = sha256(secret.encode() + source.name.encode() + b"\0")
    for number, chunk in enumerate(source.chunks()):
        text = chunk if number else chunk.removeprefix(codecs.BOM_UTF8)
        # Only release 0.1.0, whose stores have no secret, changed more than line ends. Leaving out more is slow.
        whole.update(text.replace(b"\r", b"") if secret else text.translate(None, _LAYOUT))
    for name in sorted(source.companions):
        for chunk in source.companion(name).chunks():
            whole.update(chunk)
    return whole.hexdigest()[:16]


def joint_key(keys: Sequence[str]) -> str:
    """Return the `source_key` of several files together, in whatever order and however many imports they came."""
    return f"{sum(int(key, 16) for key in keys) % 2**64:016x}"


def content_key(table: RunTable) -> str:
    whole = sha256(msgspec.json.encode([table.info.status, table.info.reported]))
    for name in table.names:
        values, codes = table.held(name)
        if name not in _PLACE_COLUMNS and values and values != [None]:
            for page in chain([name.encode()], json_pages(values), json_pages(codes or [])):
                whole.update(page)
    return whole.hexdigest()[:16]


def _cases(table: RunTable) -> set[tuple[Any, ...]]:
    return set(zip(*map(table.column, _CASE_COLUMNS), strict=True))


def _results(table: RunTable) -> set[tuple[Any, ...]]:
    """Return what a longer form of the run must still hold. A row that is yet to be run or scored may change."""
    rows = zip(*map(table.column, ("outcome", "raw_score", "grader_sha256", *_RESULT_COLUMNS)), strict=True)
    return {row for row in rows if row[0] != "not_run" and (row[0] != "unscored" or row[1])}


def _as_id(text: str) -> str:
    """Return a name that can be typed in a shell without quotes."""
    return re.sub(r"[^\w.:@+-]+", "-", text).strip("-.")[:120] or "run"
