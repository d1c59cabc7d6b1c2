"""Decides which series are judged, and which rounds each is compared with."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Literal, NamedTuple

from hotlstore.analysis.verdicts.observations import Digest, Observation
from hotlstore.analysis.verdicts.renames import Histories, Link, through_renames
from hotlstore.analysis.verdicts.rounds import (
    LONGEST_ROUND,
    PLAINLY_CLOSE,
    Round,
    gated_together,
    is_shard,
    ran_together,
    readings,
    seconds_between,
)
from hotlstore.analysis.verdicts.routing import with_routed_models
from hotlstore.analysis.verdicts.rules import Rules, SeriesKey
from hotlstore.analysis.verdicts.setups import split_by_setup
from hotlstore.analysis.verdicts.verdict import Reason
from hotlstore.runs.baselines import Acceptance
from hotlstore.runs.context import MAIN
from hotlstore.runs.scorers import UNKNOWN, higher_is_better
from hotlstore.runs.table import RunInfo

Extent = Literal["whole", "subset", "awaiting_shards"]
ALL_SUITES = "all suites"
NEARLY_WHOLE = 0.9
"""A branch that runs this share of the cases is not running a subset."""
_BRANCH_BASELINE_LASTS = 7 * 86_400
"""Seconds. The name of a branch may be used again by another pull request."""
_HARMS = re.compile(r"attack|jailbr|inject|red.?team|exploit|toxic|halluc|harmful", re.IGNORECASE)
Pushed = dict[tuple[str, SeriesKey], list[tuple[Round, Reason]]]
"""By the run and names of a branch's newest round, other rounds that must also be no worse than main, and why."""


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


def histories(digests: Sequence[Digest]) -> Histories:
    """Return each series' observations, oldest first."""
    found: Histories = defaultdict(list)
    newest_of_profile: dict[tuple[str, str], str] = {}
    by_id = {digest.info.run_id: digest for digest in digests}
    for digest in digests:
        checked = by_id.get(digest.info.context.rechecks or "")
        for key, item in digest.observations.items():
            if checked:
                key = _rechecked(key, item, checked)
            found[key].append(item)
            newest_of_profile[key[:2]] = digest.info.run_id
    # A run that failed outright may name no real scorer. Its profile's next run puts that to rest.
    found = {
        key: items
        for key, items in found.items()
        if items[-1].info.run_id == newest_of_profile[key[:2]] or any(item.answered for item in items)
    }
    return split_by_setup(with_routed_models(found, {run_id: place for place, run_id in enumerate(by_id)}))


def _rechecked(key: SeriesKey, rerun: Observation, checked: Digest) -> SeriesKey:
    """Return the series that reruns belong to. A file of reruns often has another name, and so another suite."""
    sharing = [other for other, item in checked.observations.items() if rerun.cases.shared(item.cases)]
    return max(sharing, key=lambda other: [a == b for a, b in zip(key[::-1], other[::-1], strict=True)], default=key)


def directions(series: Histories, rules: Rules) -> dict[SeriesKey, bool | None]:
    """Return whether higher is better: as declared, else as the last of the suite's runs that said so states."""
    stated = {
        (key.suite, key.scorer): item.scorer
        for key, items in series.items()
        for item in items
        if item.info.scorers and item.scorer.higher_is_better is not None
    }
    found = {}
    for key, items in series.items():
        declared = rules.declared(key.scorer, (item.stored.scorer for item in reversed(items))).higher_is_better
        said = stated.get((key.suite, key.scorer), UNKNOWN)
        # A neutral new name does not settle what the old one left open.
        by_name = {higher_is_better(name, said) for name in (key.scorer, items[0].stored.scorer)}
        may_count_harm = key.scorer in ("score", "success") and _HARMS.search(key.suite)
        if said.higher_is_better is None and (may_count_harm or key.scorer in items[-1].info.guessed_scorers):
            by_name.add(None)
        found[key] = declared if declared is not None else None if None in by_name else by_name.pop()
    return found


def line_up(
    digests: Sequence[Digest], rules: Rules, accepted: Sequence[Acceptance], branch: str, given: Given | None
) -> list[Lineup]:
    """Line up each series against its history. `digests` are oldest first, with a branch's after main's."""
    order = {digest.info.run_id: place for place, digest in enumerate(digests)}
    series, pushed = histories(digests), Pushed()
    left_out = _left_out(series, given, branch) if given else set()
    accepted_runs = {item.run_id for item in accepted}
    if branch != MAIN:
        series, pushed = _with_last_push(series, order, accepted_runs)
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
            if link != Link.NAMED_APART:
                own = [item for item in current if order[item.run_id] >= since]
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
        if len(rounds := item.readings[-1]) > 1 and rounds[-1].cases.size:
            fellows[*item.key[1:], item.direction, item.extent, rounds[-1].run_id].append(item)
    pools = []
    for members in (members for members in fellows.values() if len(members) > 1):
        by_run: dict[str, list[Round]] = defaultdict(list)
        for own in (own for item in members for own in item.readings[-1] if own.cases.size):
            by_run[own.run_id].append(own)
        shared = [found for found in by_run.values() if len(found) == len(members)]
        first, rounds = members[0], [Round([part for own in found for part in own.parts]) for found in shared]
        key, keys = first.key._replace(suite=ALL_SUITES), [item.key for item in members]
        pools.append(Lineup(key, [rounds], first.direction, extent=first.extent, members=keys))
    return pools


def _with_last_push(series: Histories, order: dict[str, int], accepted: Collection[str]) -> tuple[Histories, Pushed]:
    """Keep, of a branch's runs, each series' newest round and any accepted one.

    Also return the rounds that were gated with it, and it together with the cases that only an earlier push had.
    """
    by_end = sorted(series.items(), key=lambda item: order[item[1][-1].info.run_id])
    newest = {key.suite: items[-1].info for key, items in by_end}
    kept, pushed = {}, Pushed()
    for key, items in series.items():
        on_main = [item for item in items if item.info.context.branch == MAIN]
        pushes = readings([item for item in items if item.info.context.branch != MAIN])[-1]
        recent = [item for item in pushes if seconds_between(item.info, pushes[-1].info) <= _BRANCH_BASELINE_LASTS]
        rounds = [item for item in recent if item is pushes[-1] or not set(item.run_ids).isdisjoint(accepted)]
        last, suites_last = items[-1].info, newest[key.suite]
        # A model that only an earlier push tried is no longer part of the branch.
        if on_main or ran_together(last, suites_last) is not False:
            kept[key] = on_main + [part for item in rounds for part in (*item.parts, *item.reruns)]
        if len(rounds) == 1 and rounds[0].run_id not in accepted:
            pushed[rounds[0].run_id, rounds[0].key] = list(_other_pushes(pushes[:-1], rounds[0]))
    return kept, pushed


def _other_pushes(earlier: Sequence[Round], newest: Round) -> Iterator[tuple[Round, Reason]]:
    for push in earlier:
        if gated_together(push.info, newest.info) and seconds_between(push.info, newest.info) <= LONGEST_ROUND:
            yield push, "given_earlier"
    for push in reversed(earlier):
        if 0 < push.cases.shared(newest.cases) < push.size:
            yield Round([*(part.without(newest.cases) for part in push.parts), *newest.parts]), "broken_cases_gone"
            return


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
