"""Accepted baselines, kept as notes in the log."""

import msgspec

from hotlstore.runs.refs import as_store, read_table
from hotlstore.runs.selection import all_runs, find_run
from hotlstore.store import Location, Note, Record, Store, add_note
from hotlstore.support.errors import InputError

BASELINE = "baseline"
SETUP_MARK = " ["
"""In a verdict, it sets off from a profile's name the setup that it was run with."""
MAX_REASON_LENGTH = 2000


class Acceptance(msgspec.Struct, frozen=True):
    """A person's decision that a run is the level to compare with from now on."""

    run_id: str
    reason: str
    time: str
    record: int
    suite: str | None = None
    profile_id: str | None = None


def accept_baseline(
    store: Store | Location, run_id: str, reason: str, *, suite: str | None = None, profile_id: str | None = None
) -> Acceptance:
    """Make this run the start of its series' history: what came before no longer counts against them.

    It covers the series that the run has, and those that have dropped out of it, unless `suite` or `profile_id`
    narrows that. Secrets are removed from `reason`, which can never be purged.
    """
    from hotlstore.redaction import Redactor

    if not reason.strip() or len(reason) > MAX_REASON_LENGTH:
        raise InputError(f"the reason must be 1 to {MAX_REASON_LENGTH:,} characters: say why this level is acceptable")
    opened = as_store(store)
    run = find_run(opened, run_id)
    run_id, table = run.run_id, read_table(opened, run)
    # A series may have been renamed since the run, or be missing from it.
    every, reported = all_runs(opened), table.info.reported
    suites = {
        *table.distinct("suite"),
        *(item.suite for item in reported),
        *(name for other in every for name in other.suites or ()),
    }
    profiles = {
        *table.distinct("profile_id"),
        *(item.profile_id for item in reported),
        *(name for other in every for name in other.profiles or ()),
    }
    for noun, name, known in (("suite", suite, suites), ("profile", profile_id, profiles)):
        if name is not None and known.isdisjoint((name, name.partition(SETUP_MARK)[0])):
            raise InputError(f"there is no {noun} {name!r}: `hotl-store show` lists what the run has")
    text = Redactor().redact_text(reason.strip()).encode(errors="replace").decode()
    fields = {"version": "1", "run_id": run_id, "reason": text, "suite": suite, "profile_id": profile_id}
    return _acceptance(add_note(opened, Note(BASELINE, {name: value for name, value in fields.items() if value})))


def accepted_baselines(store: Store) -> list[Acceptance]:
    """In the order in which they were accepted."""
    return [_acceptance(record) for record in store.notes(BASELINE)]


def _acceptance(record: Record) -> Acceptance:
    fields = record.note.fields if record.note else {}
    if fields.get("version") != "1" or not {"run_id", "reason"} <= fields.keys():
        raise InputError(f"log record {record.number} accepts a baseline in an unknown form: upgrade hotl-store")
    run_id, reason = fields["run_id"], fields["reason"]
    return Acceptance(run_id, reason, record.time, record.number, fields.get("suite"), fields.get("profile_id"))
