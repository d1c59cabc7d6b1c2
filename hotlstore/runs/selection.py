"""Which runs count, in which order, and which run a name means. Every command chooses its runs here."""

from collections.abc import Iterable
from itertools import groupby

from hotlstore.runs.context import current_branch
from hotlstore.runs.run import RUN, Run
from hotlstore.store import Store
from hotlstore.support.errors import InputError
from hotlstore.support.times import DAY_MS, to_ms, to_text, utc_time

LATEST = "latest"


def all_runs(store: Store, origin: str | None = None) -> list[Run]:
    """Return the runs of every branch, superseded ones too, in the order in which they were first stored."""
    return [Run.of(binding) for binding in store.bindings(RUN) if origin in (None, binding.ref.meta["origin"])]


def select(
    store: Store,
    *,
    branch: str | None = None,
    all_branches: bool = False,
    since: str | None = None,
    last: int | None = None,
    with_superseded: bool = False,
) -> list[Run]:
    """Return a branch's runs, oldest first. The branch is by default the `current_branch`."""
    runs = all_runs(store)
    if not with_superseded:
        replaced = superseded(runs)
        runs = [run for run in runs if run.run_id not in replaced]
    if not all_branches:
        branch = current_branch(branch)
        runs = [run for run in runs if run.branch == branch]
    runs = in_order(runs)
    if since is not None:
        since = utc_time(since, "--since")
        runs = [run for run in runs if run.recorded_at >= since]
    return runs if last is None else runs[max(0, len(runs) - last) :]


def superseded(runs: Iterable[Run]) -> dict[str, str]:
    """Map the ID of each run that another has taken the place of to the ID of that one."""
    revisions = sorted((run for run in runs if run.supersedes), key=lambda run: run.revision)
    last = {run.supersedes: run.run_id for run in revisions}
    found = {name: last[run.supersedes] for run in revisions for name in (run.run_id, run.supersedes) if name}
    return {name: newest for name, newest in found.items() if name != newest}


def in_order(runs: Iterable[Run]) -> list[Run]:
    """Sort runs by when they happened. Where times cannot tell, a suite's runs keep the order of their storing."""
    runs = sorted(runs, key=lambda run: run.number)
    times = _possible_times(runs)
    # An undated file may be a fresh copy of an old one, so it hides nothing that `gate` was given later.
    gated: dict[tuple[str, ...] | None, str] = {}
    keys: dict[Run, tuple[str, int, str]] = {}
    for gate, group in groupby(reversed(runs), lambda run: run.gate):
        together = list(group)
        for run in together:
            time = times[run]
            is_late = run.is_undated and gated.get(run.suites, time) < time
            keys[run] = (gated[run.suites], 0, time) if is_late else (time, 1, "")
        for run in together if gate else ():
            gated[run.suites] = min(times[run], gated.get(run.suites, times[run]))
    return sorted(runs, key=keys.__getitem__)


def _possible_times(runs: Iterable[Run]) -> dict[Run, str]:
    """Return the time of each run, given in the order of their storing.

    A run cannot have happened after it was stored. One that is dated so follows the runs of its suites that were
    stored before it, and hides none that come later. Within a day, its date may only be in another time zone.
    A run with only a date follows that day's earlier runs.
    """
    newest: dict[tuple[str, ...] | None, str] = {}
    times = {}
    for run in runs:
        time, latest = run.recorded_at, newest.get(run.suites, "")
        if time > run.stored_at:
            is_close = to_ms(time) - to_ms(run.stored_at) <= DAY_MS
            time = latest or max(newest.values(), default="")
            time = max(time, to_text(to_ms(run.stored_at) - DAY_MS)) if is_close else time
        elif time == f"{latest[:10]}T00:00:00Z":
            time = latest
        times[run], newest[run.suites] = time, max(time, latest)
    return times


def find_run(store: Store, name: str, branch: str | None = None) -> Run:
    """Return the run with this ID, or the only one whose ID starts so. `latest` is the newest on the branch."""
    if binding := store.find(RUN, name):
        return Run.of(binding)
    store.require_sound_log()  # It may be in the record that cannot be read.
    if name == LATEST:
        for run in select(store, branch=branch, last=1):
            return run
        raise InputError(f"there is no run on the branch {current_branch(branch)!r} in {store.location}")
    bindings = store.bindings(RUN)
    starting = [binding for binding in bindings if name and binding.ref.name.startswith(name)]
    if len(starting) == 1:
        return Run.of(starting[0])
    if starting:
        some = ", ".join(binding.ref.name for binding in starting[-5:])
        raise InputError(f"{len(starting):,} runs start with {name!r}, such as {some}: give more of the ID")
    from difflib import get_close_matches

    near = get_close_matches(name, [binding.ref.name for binding in bindings[-2000:]], n=3)
    hint = f"did you mean {' or '.join(near)}?" if near else "`hotl-store log` lists the runs"
    raise InputError(f"no run {name!r} in {store.location}: {hint}")
