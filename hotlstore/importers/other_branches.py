"""Decides which of the files that are already another branch's runs are meant for this branch too."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from hotlstore.importers.files import Found
from hotlstore.importers.placement import identifies_itself
from hotlstore.runs.context import MAIN, RunContext
from hotlstore.runs.run import Run
from hotlstore.support.errors import InputError


class Foreign(NamedTuple):
    run: Run
    file: Found
    is_log: bool
    """It lies in a folder under a name that no other run takes, so it may be left over from long ago."""


class Own(NamedTuple):
    """One of this branch's runs among the same files."""

    recorded_at: str
    suites: Collection[str]
    is_new: bool


def claimed(foreign: Sequence[Foreign], own: Sequence[Own], context: RunContext) -> list[Foreign]:
    """Return those that no later run of their suite has outdated. Among logs, only a merge with nothing new counts."""
    stale = [item.run.run_id for item in foreign if item.run.branch == MAIN and identifies_itself(item.run)]
    if not own:
        if stale and context.gate:
            raise InputError(
                f"these results are main's run {stale[-1]}, and none is of the branch {context.branch!r}: "
                "check that its evals ran, and wrote their file"
            )
        return list(foreign)
    is_merge = context.gate and context.branch == MAIN and not any(run.is_new for run in own)
    merged = max((item.run for item in foreign), key=lambda run: run.recorded_at).branch if is_merge else None
    return [
        item
        for item in foreign
        if item.run.run_id not in stale and not _is_outdated(item.run, own)
        if not item.is_log or item.run.branch == merged
    ]


def _is_outdated(run: Run, own: Sequence[Own]) -> bool:
    later = (other for other in own if other.recorded_at >= run.recorded_at)
    return any(not (run.suites and other.suites) or not set(run.suites).isdisjoint(other.suites) for other in later)
