"""Imports files and folders: each file becomes a run, or is named with the reason why not."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, date, datetime
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import msgspec
from msgspec.structs import replace

from hotlstore.importers.base import DateOrder, Importer, Options, Parts, Reading, short_digest
from hotlstore.importers.committing import Piece, commit_pieces
from hotlstore.importers.derive import Part, derive_table, reading_as
from hotlstore.importers.files import Found, find_files, remove_copies
from hotlstore.importers.formats import UnknownFormat, importer_for
from hotlstore.importers.imported import Imported, ImportedRegistry, ImportedRun, Unread, describe
from hotlstore.importers.intake import raw_ids, redacted_files
from hotlstore.importers.option_names import OptionNames
from hotlstore.importers.other_branches import Foreign, Own, claimed
from hotlstore.importers.paths import Neighbours, Whereabouts
from hotlstore.importers.placement import StoredImports, source_key
from hotlstore.importers.plain.column_names import FIELDS, REPEATABLE, field_named
from hotlstore.importers.plain.sheets import rewritten
from hotlstore.importers.records import records_of, without_purged
from hotlstore.importers.source import Source
from hotlstore.redaction import Redactor
from hotlstore.runs.cases import PURGED
from hotlstore.runs.context import ContextOptions, ci_job_key
from hotlstore.runs.origin import Texts
from hotlstore.runs.record import RESULTS, KeptFile
from hotlstore.runs.refs import as_store, checked_context
from hotlstore.runs.row_checks import check_not_future, check_run_id, checked_table
from hotlstore.runs.run import Run
from hotlstore.runs.selection import all_runs
from hotlstore.runs.settings import Settings, load_settings
from hotlstore.runs.table import Row, RunTable
from hotlstore.store import Location, Store
from hotlstore.store.commit import require_intact
from hotlstore.support.errors import DamageError, HotlWarning, InputError, StorageError
from hotlstore.support.progress import Progress
from hotlstore.support.times import utc_time

PathLike = str | os.PathLike[str]
Names = str | Mapping[str, str] | None

_STEPS_PER_FILE = 3
_SAME_COPY_SECONDS = 2
_WORTH_NO_SECOND_PASS = 32 << 20
"""A larger file is known by its exact bytes alone, and not also with other line ends or quotes."""
_FINGERPRINT_SALT = {"inspect": 1, "lm-eval": 1, "promptfoo": 1, "swe-bench": 1, "junit": 2, "plain": 2}
"""Part of the fingerprints in format 1 stores, which must still match. Never change it."""


def import_files(
    store: Store | Location,
    paths: PathLike | Iterable[PathLike],
    *,
    suite: Names = None,
    profile: Names = None,
    run_id: str | None = None,
    recorded_at: str | date | None = None,
    columns: Mapping[str, str | Sequence[str]] | None = None,
    lower_is_better: Iterable[str] = (),
    date_order: DateOrder | None = None,
    scores_only: bool = False,
    dry_run: bool = False,
    root: PathLike | None = None,
    redactor: Redactor | None = None,
    gated: bool = False,
    settings: Settings | None = None,
    on_table: Callable[[RunTable, Texts], None] | None = None,
    progress: Progress | None = None,
    **context: Unpack[ContextOptions],
) -> Imported:
    """Import results from files and folders, one commit for each run. A file that cannot be read does not raise:
    it is listed in the result's `failed`, and the others go in.

    `suite` and `profile` are a name, or a mapping from old names to new. `columns` maps fields to a plain file's
    columns. `scores_only` leaves the source out. `root` is where a HOTL registry's result paths start.
    Under a `run_id`, all the files make one run. `settings` are by default those of the nearest `hotl.toml`.
    `gated` records the runs as `gate` does: an undated file that was written again is then a new run, though its rows
    are the same. `on_table` is given each table that is stored or, in a dry run, would be, and its evidence.
    """
    settings = settings or load_settings()
    options = Options(
        suites=_renames(suite),
        profiles=_renames(profile),
        recorded_at=None if recorded_at is None else utc_time(recorded_at, "--recorded-at"),
        columns=_mapped(columns or {}),
        lower_is_better=sorted({lower_is_better} if isinstance(lower_is_better, str) else set(lower_is_better)),
        preferred_columns=_mapped(settings.importing.columns),
        date_order=date_order or settings.importing.date_order,
    )
    if options.recorded_at:
        check_not_future(options.recorded_at, "--recorded-at")
    redactor = redactor or settings.redactor()
    given = [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))
    found = find_files(given)
    if run_id is not None:
        check_run_id(run_id, redactor)
    opened = as_store(store, create=True)
    belonging = checked_context(opened, context, redactor)
    if gated:
        ranges = {name: scorer.range for name, scorer in settings.scorers.items() if scorer.range}
        belonging = replace(belonging, gate=os.urandom(6).hex(), ranges=ranges)
    stored = StoredImports(opened, belonging)
    request = _Request(found, options, run_id, scores_only, root, redactor, context, on_table)

    def read_ahead() -> Iterator[None]:
        trial = _Import(request._replace(on_table=None), stored, True, names.see)
        for item in found:
            with warnings.catch_warnings(action="ignore", category=HotlWarning):
                list(trial.take(item))
            yield

    names = OptionNames(options, read_ahead)
    job = _Import(request, stored, dry_run, names.check)
    with job.naming_stored_runs():
        for number, item in enumerate(found):
            for step, _ in enumerate(job.take(item), 1):
                if progress:
                    progress(number * _STEPS_PER_FILE + min(step, _STEPS_PER_FILE), len(found) * _STEPS_PER_FILE)
        result = job.finish()
    remove_copies(found)
    if not dry_run and {run.action for run in result.runs} == {"skipped"}:
        opened.make_durable()  # Before answering "already stored". A commit would have done so.
    if not (result.runs or result.registries or result.failed):
        causes = "".join(f"\n  {file.path}: {file.cause}" for file in result.ignored[:10])
        raise InputError(f"found no results in {', '.join(map(str, given))}{causes}")
    return result


class _Request(NamedTuple):
    found: list[Found]
    options: Options
    run_id: str | None
    scores_only: bool
    root: PathLike | None
    redactor: Redactor
    context: ContextOptions
    on_table: Callable[[RunTable, Texts], None] | None


class _Import:
    def __init__(
        self, request: _Request, stored: StoredImports, dry_run: bool, check: Callable[[RunTable, Reading], None]
    ) -> None:
        self._request, self._stored, self._dry_run, self._check = request, stored, dry_run, check
        self._store, self._options, self._redactor = stored.store, request.options, request.redactor
        self._result = Imported(dry_run)
        self._whereabouts = {
            item.path: Whereabouts.of(item.shown, item.path) for item in request.found if os.path.exists(item.path)
        }
        round_key = stored.context.round or ci_job_key()
        self._neighbours = Neighbours(self._whereabouts.values(), all_runs(self._store), round_key)
        self._held: list[Piece] = []
        """Under a `--run-id`, what has been read waits here for the other files."""
        self._last_modified, self._last_time = -1e9, 0
        self._may_leave_files = not request.run_id and all(item.path.is_file() for item in request.found)
        self._foreign: list[Foreign] = []
        self._claimed: set[str] = set()

    def take(self, item: Found) -> Iterator[None]:
        """Import one file, and yield after each step of the work."""
        shown = self._shown(item)
        try:
            if item.cause:
                raise (UnknownFormat if item.kind == "unlikely" else InputError)(item.cause)
            if item.kind == "registry":
                self._registry(item.path, shown)
            else:
                yield from self._file(item, shown)
        except (InputError, DamageError) as error:
            foreign = isinstance(error, UnknownFormat) and item.kind != "named"
            (self._result.ignored if foreign else self._result.failed).append(self._unread(shown, error))

    def finish(self) -> Imported:
        """Store the files of a `--run-id` as one run, unless one of them could not be read."""
        if self._foreign and not self._result.failed:
            self._take_from_other_branches()
        if self._held and not self._result.failed:
            try:
                self._commit(self._held)
            except (InputError, DamageError) as error:
                self._result.failed.append(self._unread(self._held[0].shown, error))
        elif self._held:
            self._result.failed += [Unread(p.shown, "not stored, since its run would lack a file") for p in self._held]
        return self._result

    def _take_from_other_branches(self) -> None:
        def own(run: ImportedRun) -> Own:
            stored = self._stored.named(run.run_id)
            suites = {series.suite for series in run.series} or (stored and stored.suites) or ()
            return Own(run.recorded_at, suites, run.action != "skipped")

        runs = self._result.runs
        wanted = claimed(self._foreign, [own(run) for run in runs if not run.other_branch], self._stored.context)
        self._claimed = {item.run.run_id for item in wanted}
        for file in dict.fromkeys(item.file for item in wanted):
            shown = self._shown(file)
            runs[:] = [run for run in runs if run.path != shown]
            list(self.take(file))

    def _shown(self, item: Found) -> str:
        return self._redactor.redact_text(os.fsencode(item.shown).decode(errors="replace"))

    @contextmanager
    def naming_stored_runs(self) -> Iterator[None]:
        """If the storage fails part of the way through, add to the error which runs were stored before."""
        try:
            yield
        except (OSError, StorageError) as error:
            stored = [run.run_id for run in self._result.runs if run.action != "skipped" and not self._dry_run]
            if not stored:
                raise
            raise StorageError(
                f"{error}. Stored before that: {', '.join(stored)}. Repeat the command to import the rest"
            ) from error

    def _unread(self, shown: str, error: Exception) -> Unread:
        return Unread(shown, self._redactor.redact_text(str(error)))

    def _registry(self, folder: Path, shown: str) -> None:
        from hotlstore.hotl.registry import import_registry, read_registry

        request, options = self._request, self._options
        if request.run_id or request.scores_only or options.suites or options.profiles or options.recorded_at:
            raise InputError("a HOTL registry is imported as it is: leave out the options that rename or trim runs")
        if self._dry_run:
            self._result.registries.append(ImportedRegistry(shown, len(read_registry(folder, root=request.root)), 0))
        else:
            done = import_registry(self._store, folder, root=request.root, **request.context)
            self._result.registries.append(ImportedRegistry(shown, done.appended, done.skipped))

    def _file(self, item: Found, shown: str) -> Iterator[None]:
        with _as_input_error():
            where = self._whereabouts.get(item.path) or Whereabouts.of(item.shown, item.path)
            folder, time = self._neighbours.telling_folder(where), self._undated_time(where.modified_ns / 1e9)
            # Most files hold no secret, so a repeat is known without redacting it. A pipe can be read only once.
            may_repeat = self._store.state.size and item.path.is_file() and not self._dry_run
            if may_repeat and self._skip(self._fingerprint(raw_ids(item.path, self._redactor)), item, where, folder):
                return
        try:
            with _as_input_error():
                files, notes = redacted_files(item.path, self._redactor, self._options.columns)
            fingerprint = self._fingerprint({name: file.identifier for name, file in files.items()})
            if self._skip(fingerprint, item, where, folder):
                return
            yield
            name, *companions = files
            source = Source(name, files[name].content, {other: files[other].content for other in companions})
            importer = importer_for(source)
        except InputError as error:
            raise UnknownFormat(str(error)) if item.kind == "unlikely" else error from None
        with reading_as(importer.NAME):
            read = importer.read(source, self._options)
        yield
        is_dated = self._options.recorded_at or not isinstance(read, Reading) or read.recorded_at
        name_time, folder_time = (None, where.time) if is_dated else where.spelt_times(self._options.date_order)
        part = Part(
            format=importer.NAME,
            file=name,
            companions=sorted(source.companions),
            options=self._options,
            folder=folder and self._redactor.redact_text(folder),
            name_time=name_time,
            folder_time=folder_time,
        )

        def take(
            source: Source, reading: Reading, part: Part, files: dict[str, KeptFile], time: int, keys: dict[str, str]
        ) -> None:
            table = self._table(importer, reading, part, time)
            reading.notes += notes
            secrets = sum(sum(file.counts.values()) for file in files.values())
            files, records = {} if self._request.scores_only else files, {}
            if files and not self._dry_run:
                records = records_of(importer, source, part, reading, table, self._redactor)
            if files and (banned := self._store.purged_ids(None)):
                files, records = without_purged(files, records, banned)
                if any(file.identifier in banned for file in files.values()):
                    reading.notes.append(
                        "its source was purged from this store, and is not stored again: only the scores are"
                    )
                elif any(PURGED in file.counts for file in files.values()):
                    reading.notes.append("what was purged from this store is left out of its source")
            locate = cache(lambda: importer.evidence(source, part.options))
            piece = Piece(shown, where, part, reading, table, files, records, keys, secrets, locate)
            if self._request.run_id:
                self._held.append(piece)
            else:
                self._commit([piece])

        whole = self._source_key(source, files)
        if isinstance(read, Reading):
            self._stored.refuse_another_cut(whole, [])
            take(source, read, part, files, time, {"file": fingerprint, "source_key": whole})
        elif self._request.run_id or self._options.recorded_at:
            raise InputError(f"--run-id and --recorded-at describe one run, and this file holds {len(read.sources)}")
        else:
            keys = [self._source_key(cut) for cut in read.sources]
            joined = dict(self._stored.once_joined(read.sources, keys)) if self._began_in_format_1() else {}
            self._stored.refuse_another_cut(whole, [*keys, *joined.values()])
            for number, (cut, key) in enumerate(zip(read.sources, keys, strict=True), 1 - len(keys)):
                kept = {name: KeptFile(cut.content, files[name].counts)}
                of_the_part = self._fingerprint({name: kept[name].identifier})
                if self._skip(of_the_part, item, where, folder):
                    continue
                with reading_as(importer.NAME):
                    reading = importer.read(cut, read.options)
                if isinstance(reading, Parts):
                    raise InputError("its runs cannot be told apart: add a `run_id` column")
                cut_keys = {"file": of_the_part, "source_key": key, "cut_from": joined.get(key, whole)}
                take(cut, reading, replace(part, options=read.options), kept, time + number, cut_keys)
        yield

    def _began_in_format_1(self) -> bool:
        return any(record.version == 1 for record in self._store.state.records[:1])

    def _source_key(self, source: Source, whole: Mapping[str, KeptFile] | None = None) -> str:
        """Return the `source_key` of a file or, without `whole`, of one run cut from it.

        Release 0.1.0 mixed no secret in, and wrote the parts anew. Its key stays that of what it stored.
        """
        if self._began_in_format_1():
            for former in (source_key(each, "") for each in ([source] if whole else [source, rewritten(source)])):
                if self._stored.having("source_key", former) or self._stored.having("cut_from", former):
                    return former
        if whole and source.size > _WORTH_NO_SECOND_PASS:
            return short_digest(self._store.secret, [(name, file.identifier) for name, file in whole.items()])
        return source_key(source, self._store.secret)

    def _table(self, importer: Importer, reading: Reading, part: Part, undated_time: int) -> RunTable:
        with reading_as(importer.NAME):
            table = checked_table(derive_table(importer, reading, part), self._redactor)
        reading.rows = []
        self._check(table, reading)
        info = table.info
        info.recorded_at = info.recorded_at or utc_time(datetime.fromtimestamp(max(undated_time, 0), UTC), "its time")
        check_not_future(info.recorded_at, f"the time of {part.file}")
        return table

    def _commit(self, pieces: list[Piece]) -> None:
        placement, table = commit_pieces(
            self._stored, pieces, self._options, self._request.run_id, self._redactor, self._dry_run
        )
        shown, info = ", ".join(piece.shown for piece in pieces), table.info
        run = ImportedRun(shown, info.origin, placement.run_id, placement.action, info.recorded_at)
        run.notes = list(filter(None, [placement.note]))
        if placement.action != "skipped" or self._dry_run:
            run.notes[:0] = dict.fromkeys(note for piece in pieces for note in piece.reading.notes)
            run.redacted, run.columns = sum(piece.secrets for piece in pieces), pieces[0].reading.columns
            describe(run, table)
        elif stored := self._stored.named(placement.run_id):
            self._require_intact(stored)
            run.recorded_at = stored.recorded_at
        if self._request.on_table and placement.action != "skipped":
            self._request.on_table(table, _evidence_in(pieces))
        self._result.runs.append(run)

    def _fingerprint(self, identifiers: Mapping[str, str]) -> str:
        """Hash the files and the options. A nightly import meets every earlier night again, and must not parse it."""
        settings = [msgspec.to_builtins(self._options), self._request.run_id, self._request.scores_only]
        former = short_digest(list(identifiers.items()), settings, _FINGERPRINT_SALT)
        return former if self._stored.having("file", former) else short_digest(former, self._store.secret)

    def _skip(self, fingerprint: str, item: Found, where: Whereabouts, folder: str | None) -> bool:
        if run := self._stored.repeated(fingerprint, where, folder):
            if not self._dry_run:
                self._require_intact(run)
                self._result.runs.append(self._skipped(item, run))
            return not self._dry_run
        # A tool's folder of logs holds those of every branch that was run there.
        run = self._stored.on_another_branch(fingerprint, where) if self._may_leave_files else None
        if not run or run.run_id in self._claimed:
            return False
        self._foreign.append(Foreign(run, item, item.kind != "named" and where.is_numbered))
        notes = [f"on the branch {run.branch}"]
        self._result.runs.append(replace(self._skipped(item, run), other_branch=run.branch, notes=notes))
        return True

    def _skipped(self, item: Found, run: Run) -> ImportedRun:
        return ImportedRun(self._shown(item), run.origin, run.run_id, "skipped", run.recorded_at)

    def _require_intact(self, run: Run) -> None:
        """After a skip, the user may delete the only good copy. In a bucket, this would fetch every night again."""
        if self._store.backend.concurrency == 1:
            require_intact(self._store, run.binding)

    def _undated_time(self, modified: float) -> int:
        """Give files that were copied or checked out together one time, so that they keep the order of their names."""
        together = abs(modified - self._last_modified) <= _SAME_COPY_SECONDS
        self._last_modified, self._last_time = modified, self._last_time if together else int(modified)
        return self._last_time


def _evidence_in(pieces: Sequence[Piece]) -> Texts:
    """Return the function that finds the evidence of a run's rows in the files that it came from."""
    finders = {RESULTS + name: (piece.part.format, piece.locate) for piece in pieces[::-1] for name in piece.files}

    def texts(row: Row) -> Mapping[str, Any]:
        if row.source not in finders or row.locator is None:
            return {}
        name, locate = finders[row.source]
        with reading_as(name):
            return locate()(row.locator)

    return texts


@contextmanager
def _as_input_error() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(error.strerror or str(error)) from None


def _renames(names: Names) -> dict[str, str]:
    renames = {"": names} if isinstance(names, str) else dict(names or {})
    if not all(new.strip() for new in renames.values()):
        raise InputError("a suite or profile cannot be given an empty name")
    return renames


def _mapped(columns: Mapping[str, str | Sequence[str]]) -> dict[str, list[str]]:
    mapped: dict[str, list[str]] = {}
    for name, given in columns.items():
        field = field_named(name)
        if field is None:
            raise InputError(f"--map takes FIELD=COLUMN, and {name!r} is no field. The fields: {', '.join(FIELDS)}")
        mapped.setdefault(field, []).extend(filter(None, [given] if isinstance(given, str) else given))
        if field not in REPEATABLE and len(mapped[field]) > 1:
            raise InputError(f"--map names several columns for `{field}`, which takes one")
    return mapped
