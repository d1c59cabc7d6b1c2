"""Runs as refs in the store: how one is bound, and how their tables are read back."""

from collections.abc import Iterable, Set

import msgspec

from hotlstore.errors import DamageError, InputError
from hotlstore.records.table import RunTable
from hotlstore.store import Binding, Finding, Head, Listing, Location, Store, Transaction, Version, finding, in_parallel

RUN = "run"
TABLE_FILE = "table.json"
ENTRIES_ORIGIN = "entries"
_MAX_NAMES_IN_LOG = 16


class History(msgspec.Struct):
    """Run tables in the order in which the runs happened, and what kept others from being read."""

    head: Head
    tables: list[RunTable]
    damage: list[Finding]


def as_store(store: Store | Location, *, create: bool = False) -> Store:
    """Let the public functions take an open store or its location."""
    return store if isinstance(store, Store) else Store(store, create=create)


def seal_run(transaction: Transaction, listing: Listing, table: RunTable) -> Version:
    """Add the table and the trees to a transaction that holds the run's files, as the last step of a `bind`."""
    listing.files[TABLE_FILE] = transaction.put_direct(table.encode())
    return Version(transaction.put_listing(listing), run_meta(table, listing.files[TABLE_FILE]))


def run_meta(table: RunTable, table_id: str) -> dict[str, str]:
    """What the log says of a run, so that runs can be ordered and chosen without reading their tables."""
    meta = {"table": table_id, "origin": table.info.origin, "recorded_at": table.info.recorded_at}
    for key, column in (("suites", "suite"), ("profiles", "profile_id")):
        names = "\n".join(sorted(table.distinct(column)))
        if names.count("\n") < _MAX_NAMES_IN_LOG and len(names) < 1000:
            meta[key] = names
    return meta


def list_runs(store: Store, *, last: int | None = None, since: str | None = None) -> list[Binding]:
    """Runs in the order in which they happened, or else were committed. `since` is a UTC timestamp."""
    runs = sorted(store.bindings(RUN), key=lambda run: run.ref.meta["recorded_at"])
    if since is not None:
        runs = [run for run in runs if run.ref.meta["recorded_at"] >= since]
    return runs if last is None else runs[max(0, len(runs) - last) :]


def find_run(store: Store, run_id: str) -> Binding:
    if run := store.find(RUN, run_id):
        return run
    store.require_sound_log()  # It may be in the record that cannot be read.
    from difflib import get_close_matches

    near = get_close_matches(run_id, [run.ref.name for run in store.bindings(RUN)[-2000:]], n=3)
    hint = f"did you mean {' or '.join(near)}?" if near else "`hotl-store log` lists the runs"
    raise InputError(f"no run {run_id!r} in {store.location}: {hint}")


def read_table(store: Store, run: Binding) -> RunTable:
    return RunTable.decode(store.read(run.ref.meta["table"], run))


def read_history(store: Store, runs: Iterable[Binding] | None = None) -> History:
    """Read the tables of `runs`, by default of all. A damaged run is left out and named."""

    def read(run: Binding) -> RunTable | Finding:
        try:
            return read_table(store, run)
        except DamageError as error:
            return finding(error.code, str(error), [run.label])

    head = store.head
    found = in_parallel(read, list_runs(store) if runs is None else list(runs), store.backend.concurrency)
    tables = [item for item in found if isinstance(item, RunTable)]
    return History(head, tables, [*store.findings, *(item for item in found if isinstance(item, Finding))])


def runs_by_entry(store: Store, entry_ids: Set[str], runs: Iterable[Binding]) -> dict[str, tuple[Binding, str]]:
    """Find which of `runs` hold these history entries, and at which path each has its result."""
    found = {}
    for run in runs:
        # A campaign run's entries all start with its ID, which spares reading most tables.
        if run.ref.meta["origin"] == ENTRIES_ORIGIN or any(name.startswith(f"{run.ref.name}/") for name in entry_ids):
            table = read_table(store, run)
            pairs = zip(table.column("entry_id"), table.column("source"), strict=True)
            found.update({entry_id: (run, source) for entry_id, source in pairs if entry_id and entry_id in entry_ids})
    return found
