"""Stores what was read from one or several files as a run: a new one, or a new version of one that is there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from hotlstore.importers.base import Locate, Options, Reading, short_digest
from hotlstore.importers.derive import Part, joined
from hotlstore.importers.file_names import occasion_in_name, stem
from hotlstore.importers.paths import Whereabouts
from hotlstore.importers.placement import Candidate, Placement, StoredImports, content_key, joint_key
from hotlstore.importers.stored import RECIPE_FILE, recipe_of, stored_parts
from hotlstore.redaction import Redactor
from hotlstore.runs.cases import Records
from hotlstore.runs.context import with_ci_job
from hotlstore.runs.origin import StoredRun
from hotlstore.runs.record import RESULTS, KeptFile, put_files
from hotlstore.runs.refs import read_table, seal_run
from hotlstore.runs.row_checks import check_names, check_run_id
from hotlstore.runs.run import RUN
from hotlstore.runs.table import RunTable
from hotlstore.store import Binding, Listing, Transaction, Version, bind
from hotlstore.support.documents import pretty


@dataclass
class Piece:
    """One file's share of a run."""

    shown: str
    """Its path, for messages."""
    whereabouts: Whereabouts
    part: Part
    reading: Reading
    table: RunTable
    files: dict[str, KeptFile]
    """By name: the file and its companions. Empty if only the scores are kept."""
    records: dict[str, Records]
    """By the name of the file whose rows they are behind."""
    keys: dict[str, str]
    secrets: int
    """How many were masked."""
    locate: Callable[[], Locate]
    """Gives the means to find a row's evidence in the file, which a dry run does not store."""


class _Moved(Exception):
    """Another writer has changed what the table is to the store."""


def commit_pieces(
    stored: StoredImports,
    pieces: Sequence[Piece],
    options: Options,
    run_id: str | None,
    redactor: Redactor,
    dry_run: bool,
) -> tuple[Placement, RunTable]:
    """Store the pieces as one run. Return where it went, and its table as it is, or would be, stored."""
    first, keys = pieces[0], pieces[0].keys
    reading = first.reading if len(pieces) == 1 else Reading(rows=[])
    if len(pieces) > 1:
        keys = {"source_key": joint_key([piece.keys["source_key"] for piece in pieces])}
    keys = {**keys, "source": "kept" if first.files else ""}
    table = joined([piece.table for piece in pieces])
    candidate = Candidate(table, reading, first.whereabouts, first.part.folder, options, run_id, keys)
    while True:
        placement = candidate.place(stored)
        check_run_id(placement.run_id, redactor)
        version = _NewVersion(stored, candidate, placement, pieces, redactor)
        if dry_run or placement.action == "skipped":
            return placement, version.table
        try:
            bind(stored.store, RUN, placement.run_id, version.build)
        except _Moved:
            continue
        return placement, version.table


class _NewVersion:
    """The table, files and keys that a placement calls for."""

    def __init__(
        self,
        stored: StoredImports,
        candidate: Candidate,
        placement: Placement,
        pieces: Sequence[Piece],
        redactor: Redactor,
    ) -> None:
        self._stored, self._candidate, self._placement, self._redactor = stored, candidate, placement, redactor
        self._keys = dict(candidate.keys)
        self._listing, self._parts = Listing(), []
        self._files: dict[str, KeptFile] = {}
        self._records: dict[str, Records | str] = {}
        old = stored.named(placement.replaces) if placement.replaces else None
        self._versions = len(old.binding.records) if old and old.run_id == placement.run_id else 0
        before = StoredRun(stored.store, old, read_table(stored.store, old)) if old else None
        tables = []
        if before and placement.joins:
            self._listing, self._parts = stored.store.listing(before.run.binding), stored_parts(before)
            self._records = dict(before.cases.records()) if before.cases else {}
            tables.append(before.table)
        for piece in pieces:
            tables.append(self._add(piece))
        self.table = joined(tables)
        self._identify(pieces[0].whereabouts, before)
        if before and placement.joins:
            both = [keys.get("source_key", "0") for keys in (before.run.keys, self._keys)]
            self._keys |= {"source_key": joint_key(both), "content": content_key(self.table)}

    def build(self, transaction: Transaction, binding: Binding | None) -> Version:
        if (len(binding.records) if binding else 0) != self._versions:
            raise _Moved
        listing = Listing(dict(self._listing.files), dict(self._listing.redacted))
        recipe = {RECIPE_FILE: KeptFile(*self._redactor.redact(pretty(recipe_of(self._parts))))} if self._parts else {}
        put_files(transaction, listing, self._files | recipe, self._redactor)
        return seal_run(transaction, listing, self.table, self._keys, self._records)

    def _add(self, piece: Piece) -> RunTable:
        """Give the piece's files a folder in which their names are free, and return its table."""
        if not piece.files:
            return piece.table.without("source", "locator")
        taken = any(RESULTS + name in self._files or RESULTS + name in self._listing.files for name in piece.files)
        prefix = f"{RESULTS}part-{len(self._parts) + 1}/" if taken else RESULTS
        self._parts.append(replace(piece.part, prefix=prefix))
        self._files |= {prefix + name: file for name, file in piece.files.items()}
        self._records |= {prefix + name: records for name, records in piece.records.items()}
        if not taken or not piece.table.size:
            return piece.table
        return piece.table.changed(source=piece.table.mapped("source", lambda path: prefix + path[len(RESULTS) :]))

    def _identify(self, file: Whereabouts, before: StoredRun | None) -> None:
        """Say which run the table is. A new version keeps what the user does not give again."""
        info = self.table.info = replace(self.table.info, run_id=self._placement.run_id)
        info.place = short_digest(str(file.path))
        info.shard = file.shard if len(self._parts) < 2 else None
        occasion = "/".join(filter(None, [file.occasion, occasion_in_name(stem(file.path.name))]))
        info.occasion, info.folder_name = (self._redactor.redact_text(text) or None for text in (occasion, file.folder))
        context = self._stored.context
        if before:
            old = before.table.info
            if info.facts["time_from"] == "file time":
                info.recorded_at = old.recorded_at
            labels = old.context.labels | context.labels
            round_key, commit = context.round or old.context.round, context.commit or old.context.commit
            gate = context.gate or old.context.gate
            context = replace(context, round=round_key, commit=commit, labels=labels, gate=gate)
            info.supersedes, info.revision = old.supersedes, old.revision
            if old.run_id != info.run_id:
                info.supersedes, info.revision = old.supersedes or old.run_id, old.revision + 1
        else:
            context = with_ci_job(context, info.recorded_at)
        commits = self.table.distinct("repo_revision")
        info.context = replace(context, commit=context.commit or (commits.pop() if len(commits) == 1 else None))
        check_names(info.context.names, "name", self._redactor)
