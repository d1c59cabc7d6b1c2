"""Decides which series are judged, and which rounds each is compared with."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Literal, NamedTuple

from hotlstore.analysis.verdicts.histories import directions, histories
from hotlstore.analysis.verdicts.observations import Digest, Observation
from hotlstore.analysis.verdicts.pushes import Pushed, with_last_push
from hotlstore.analysis.verdicts.renames import Histories, Link, through_renames
from hotlstore.analysis.verdicts.rounds import (
    PLAINLY_CLOSE,
    Round,
    gated_together,
    is_shard,
    readings,
    seconds_between,
)
from hotlstore.analysis.verdicts.rules import Rules, SeriesKey
from hotlstore.analysis.verdicts.verdict import Reason
from hotlstore.runs.baselines import Acceptance
from hotlstore.runs.context import MAIN
from hotlstore.runs.table import RunInfo

Extent = Literal["whole", "subset", "awaiting_shards"]
ALL_SUITES = "all suites"
NEARLY_WHOLE = 0.9
"""A branch that runs this share of the cases is not running a subset."""


class Given(NamedTuple):
    """The runs that are to be judged, where that is not simply the newest of each series."""

    run_ids: Collection[str]
    new: Collection[str] = ()
    """Those that were not in the store before."""
    lone_file: bool = False
    """They are from one named file, which may be a shard whose fellows are still running."""
    round_declared: bool = False
    is_whole: bool = False
    """They stand for all that was run, so a suite that used to be gated with them has been left out."""


class Lineup(NamedTuple):
    """One series, ready to be judged."""

    key: SeriesKey
    readings: list[list[Round]]
    """Its rounds, ending in the one to judge. Where there are several readings, the gate fails if any is worse."""
    direction: bool | None
    """Whether higher is better. None if that must be declared."""
    one_look: bool = False
    """Two runs or two profiles are compared, and not a history."""
    extent: Extent = "whole"
    remarks: Sequence[Reason] = ()
    """For each reading, what to say if only some are worse and it is the one that fails the gate."""
    earlier: Sequence[Round] = ()
    """The rounds before the accepted baseline."""
    accepted: Acceptance | None = None
    seems_to_follow: Round | None = None
    stale: bool = False
    left_out: bool = False
    """It was not given, and is reported only if it fails."""
    needs_history: bool = False
    members: Sequence[SeriesKey] = ()
    """Where it pools several suites, their series. It is reported only if it fell and none of them fails."""


def line_up(
    digests: Sequence[Digest], rules: Rules, accepted: Sequence[Acceptance], branch: str, given: Given | None
) -> list[Lineup]:
    """Line up each series against its history. `digests` are oldest first, with a branch's after main's."""
    order = {digest.info.run_id: place for place, digest in enumerate(digests)}
    series, pushed = histories(digests), Pushed()
    left_out = _left_out(series, given, branch) if given else set()
    accepted_runs = {item.run_id for item in accepted}
    if branch != MAIN:
        series, pushed = with_last_push(series, order, accepted_runs)
    series, seeming = through_renames(series, order, accepted_runs)
    direction, ways = directions(series, rules), {key: readings(items) for key, items in series.items()}
    missed = _missed_rounds(ways, order, branch)
    newest_day: dict[str, str] = {}
    for key, items in sorted(series.items(), key=lambda item: order[item[1][-1].info.run_id]):
        newest_day[key.suite] = items[-1].info.recorded_at[:10]

    found = []
    for key in sorted(series):
        absent = [Round([Observation(item.info, key)]) for item in missed.get(key, ())]
        covering = [item for item in accepted if _covers(item, key, series[key])]
        if not _is_selected(key, series[key], rules) or _was_retired(missed.get(key, ()), covering):
            continue
        asked = None if key in left_out else given
        cut = [_judged_rounds([*rounds, *absent], branch, asked, covering) for rounds in ways[key]]
        if not all(current for _, current, _ in cut):
            continue
        earlier, current, acceptance = cut[0]
        extent = _extent(cut[-1][1], branch, asked)
        if absent and extent == "awaiting_shards":
            continue
        options: list[tuple[list[Round], Reason]] = [(rounds, "rounds_unclear") for _, rounds, _ in cut]
        options += [(rounds, "given_earlier") for rounds in _other_new_rounds(current, asked)]
        options += [([*current[:-1], item], why) for item, why in pushed.get((current[-1].run_id, current[-1].key), ())]
        follows = None
        for former, link, since in (item for item in seeming.get(key, ()) if item.key in ways and not acceptance):
            if link != Link.NAMED_APART and (own := [item for item in current if order[item.run_id] >= since]):
                options.append(([*ways[former][0], *own], "maybe_renamed"))
            if link == Link.NAMED_APART or (link == Link.LIKELY and branch != MAIN):
                follows = ways[former][0][-1]
        found.append(
            Lineup(
                key,
                [rounds for rounds, _ in options],
                direction[key],
                extent=extent,
                remarks=[remark for _, remark in options],
                earlier=earlier,
                accepted=acceptance,
                seems_to_follow=follows,
                left_out=key in left_out,
                stale=key in left_out
                or (not (given or absent) and current[-1].info.recorded_at[:10] < newest_day[key.suite]),
            )
        )
    found += _pools(found)
    if branch == MAIN:
        return found
    # A branch may add a series, but that must not be all it has, nor one of main's under another name.
    has_history = any(len(item.readings[0]) > 1 or item.accepted for item in found)
    return [item._replace(needs_history=not has_history or bool(item.seems_to_follow)) for item in found]


def _pools(lineups: Sequence[Lineup]) -> list[Lineup]:
    """Pool the suites that come in one file, since a drop in all of them can be too small to show in any."""
    fellows = defaultdict(list)
    for item in lineups:
        if len(rounds := _joined_reading(item)) > 1 and rounds[-1].cases.size:
            fellows[*item.key[1:], item.direction, item.extent, rounds[-1].run_id].append(item)
    pools = []
    for members in (members for members in fellows.values() if len(members) > 1):
        by_run: dict[str, list[Round]] = defaultdict(list)
        for own in (own for item in members for own in _joined_reading(item) if own.cases.size):
            by_run[own.run_id].append(own)
        shared = [found for found in by_run.values() if len(found) == len(members)]
        first, rounds = members[0], [Round([part for own in found for part in own.parts]) for found in shared]
        key, keys = first.key._replace(suite=ALL_SUITES), [item.key for item in members]
        pools.append(Lineup(key, [rounds], first.direction, extent=first.extent, members=keys))
    return pools


def _joined_reading(lineup: Lineup) -> list[Round]:
    """Return the series' own rounds, with every run that could be a shard taken for one."""
    return lineup.readings[lineup.remarks.count("rounds_unclear") - 1]


def _missed_rounds(
    ways: dict[SeriesKey, list[list[Round]]], order: dict[str, int], branch: str
) -> dict[SeriesKey, list[Round]]:
    """If two series last ran together and a later round has only one, the other is missing from it.

    A branch need not run every profile, nor every scorer on a subset.
    """
    scope = slice(1 if branch == MAIN else 2)
    last_runs = {key: (*key[scope], found[-1][-1].run_id) for key, found in ways.items()}
    wanted = set(last_runs.values())
    later: dict[tuple[str, ...], tuple[list[Round], bool]] = {}
    for key in sorted(last_runs, key=lambda key: order[last_runs[key][-1]]):
        rounds = ways[key][-1]
        for at, item in enumerate(rounds[:-1]):
            for part in item.parts:
                if (run := (*key[scope], part.info.run_id)) in wanted and (
                    branch == MAIN or rounds[-1].size >= NEARLY_WHOLE * item.size
                ):
                    later[run] = rounds[at + 1 :], at == 0
    # As with cases, a series is due if it was there from the start, or has run twice.
    return {
        key: later[run][0]
        for key, run in last_runs.items()
        if run in later and sum(item.parts[-1].answered for item in ways[key][-1]) > (not later[run][1])
    }


def _left_out(series: Histories, given: Given, branch: str) -> set[SeriesKey]:
    """Return the series that used to come with the given ones, in one file or to one gate. Their failures still count.

    On main, one of the same suite is missing, which is judged as such.
    """

    def delivery(info: RunInfo) -> str:
        return (given.is_whole and info.context.gate) or info.run_id

    own = {key: items for key, items in series.items() if items[-1].info.run_id in given.run_ids}
    shared = {delivery(item.info) for items in own.values() for item in items if item.info.context.branch == branch}
    suites = {key.suite for key in own} if branch == MAIN else set()
    return {
        key
        for key, items in series.items()
        if key not in own and key.suite not in suites and delivery(items[-1].info) in shared
    }


def _is_selected(key: SeriesKey, items: Sequence[Observation], rules: Rules) -> bool:
    return not any(rules.selection) or any(map(rules.selection.holds, {key, *(item.stored for item in items)}))


def _covers(acceptance: Acceptance, key: SeriesKey, items: Sequence[Observation]) -> bool:
    suites, profiles, _ = zip(key, *(item.stored for item in items), strict=True)
    return acceptance.suite in (None, *suites) and acceptance.profile_id in (None, *profiles)


def _was_retired(missed: Sequence[Round], accepted: Sequence[Acceptance]) -> bool:
    return any(item.run_id in other.run_ids for item in accepted for other in missed)


def _judged_rounds(
    rounds: list[Round], branch: str, given: Given | None, accepted: Sequence[Acceptance]
) -> tuple[list[Round], list[Round], Acceptance | None]:
    """Cut a series' rounds after the one to judge, and split them at the last accepted baseline."""
    end = len(rounds)
    while given and end and not any(run_id in given.run_ids for run_id in rounds[end - 1].run_ids):
        end -= 1
    if not end or (not given and rounds[end - 1].info.context.branch != branch):
        return [], [], None
    for acceptance in reversed(accepted):
        for at in range(end):
            # A round with no answers sets no level.
            if acceptance.run_id in rounds[at].run_ids and any(part.answered for part in rounds[at].parts):
                return rounds[:at], rounds[at:end], acceptance
    return [], rounds[:end], None


def _extent(rounds: Sequence[Round], branch: str, given: Given | None) -> Extent:
    newest = rounds[-1]
    if branch != MAIN:
        return "subset" if newest.size and all(part.info.status == "completed" for part in newest.parts) else "whole"
    if not (given and given.lone_file and len(rounds) > 1 and newest.size < rounds[-2].size):
        return "whole"
    # A shard that the last round never got is gone, not late.
    last_was_whole = len(rounds) < 3 or rounds[-2].size >= rounds[-3].size
    comes_in_parts = given.round_declared or rounds[-2].parts[0].info is not rounds[-2].info or is_shard(newest.info)
    return "awaiting_shards" if last_was_whole and comes_in_parts else "whole"


def _other_new_rounds(rounds: list[Round], given: Given | None) -> Iterator[list[Round]]:
    """Yield the history up to each earlier round of the last new one's gate, unless that one is plainly later."""
    new = [at for at, item in enumerate(rounds) if given and item.run_id in given.new]
    last = rounds[new[-1] if new else -1].info
    for at in reversed(range(1, len(rounds) - 1) if last.context.gate else ()):
        info = rounds[at].info
        is_fellow = gated_together(info, last) and (not given or info.run_id in given.run_ids)
        if is_fellow and seconds_between(info, last) <= PLAINLY_CLOSE:
            yield rounds[: at + 1]
