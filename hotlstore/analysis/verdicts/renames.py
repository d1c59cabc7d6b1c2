"""Carries a history through a rename: finds the suites, profiles and scorers that began as another ended."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from enum import IntEnum
from functools import cached_property
from operator import le
from typing import NamedTuple

import numpy as np

from hotlstore.analysis.stats.arrays import mean_present
from hotlstore.analysis.verdicts.comebacks import came_back
from hotlstore.analysis.verdicts.drift import FACT_DRIFT
from hotlstore.analysis.verdicts.observations import Cases, Field, Observation
from hotlstore.analysis.verdicts.rounds import (
    DAY,
    LONGEST_ROUND,
    PLAINLY_CLOSE,
    Round,
    gated_together,
    ran_together,
    readings,
    rhythm_of,
    seconds_between,
)
from hotlstore.analysis.verdicts.rules import SeriesKey
from hotlstore.runs.baselines import SETUP_MARK
from hotlstore.runs.context import MAIN
from hotlstore.runs.scorers import higher_is_better

Histories = dict[SeriesKey, list[Observation]]

_SUITE, _PROFILE, _SCORER = range(3)
_CANDIDATES = 32
_WEEK = 7 * DAY
_REQUESTED_MODEL = list(FACT_DRIFT).index("requested_model")
_AGREEING, _UNRELATED = 0.5, 0.15
"""Correlations between two rounds' scores, case by case."""
_ALIKE = 0.7
_PLAINLY_MORE_ALIKE = 0.15


class Link(IntEnum):
    NAMED_APART = 0
    """The cases are the same, but only the user can join the two."""
    POSSIBLE = 1
    """The new one goes on from another's history, and must also be no worse than this."""
    LIKELY = 2
    """Both go on apart, and the new one must also be no worse than the old."""
    CERTAIN = 3


class Seeming(NamedTuple):
    """A series that another may continue."""

    key: SeriesKey
    link: Link
    since: int
    """The place of the other's first run."""


class _Name:
    """One suite, one profile of a suite, or one scorer of a profile, and when it ran."""

    def __init__(self, name: str, series: Histories, order: Mapping[str, int]) -> None:
        self.name, self.series = name, series
        self.first = min((items[0] for items in series.values()), key=lambda item: order[item.info.run_id])
        self.observations = max(series.values(), key=lambda items: order[items[-1].info.run_id])
        self.last = self.observations[-1]
        self.begin, self.end = order[self.first.info.run_id], order[self.last.info.run_id]

    @cached_property
    def rounds(self) -> list[Round]:
        return readings(self.observations)[0]

    @cached_property
    def opening(self) -> Round:
        """Its first round, with all of its shards."""
        return readings(self.observations)[-1][0]

    @cached_property
    def answered(self) -> bool:
        return any(item.answered for items in self.series.values() for item in items)


class _Succession(NamedTuple):
    old: _Name
    new: _Name
    link: Link
    maybe_beside: bool = False
    """The old one ran only once, and nothing shows that the two were not run side by side."""


def through_renames(
    histories: Histories, order: Mapping[str, int], accepted: Collection[str]
) -> tuple[Histories, dict[SeriesKey, list[Seeming]]]:
    """Join each history to the one that it continues, under the newest name. `order` gives each run's place.

    `accepted` are the runs that are baselines. The second result gives, for each series that only seems to continue
    others, which.
    """
    histories, seeming = dict(histories), defaultdict(list)
    for part in (_SUITE, _PROFILE, _SCORER):
        siblings: dict[tuple[str, ...], dict[str, Histories]] = defaultdict(lambda: defaultdict(dict))
        for key, items in histories.items():
            siblings[key[:part]][key[part]][key] = items
        for named in (named for named in siblings.values() if len(named) > 1):
            found = _successions([_Name(name, series, order) for name, series in named.items()], part, order, accepted)
            for old, new, link, _ in found:
                fellows = [item.new for item in found if item.old is old and item.new is not new and part == _SUITE]
                for key, items in old.series.items():
                    new_key = SeriesKey._make((*key[:part], new.name, *key[part + 1 :]))
                    if link < Link.CERTAIN:
                        seeming[new_key].append(Seeming(key, link, new.begin))
                        continue
                    for fellow in fellows:  # A suite that was split gives each part its own cases.
                        items = [rest for item in items if (rest := item.without(fellow.opening.cases)).cases.size]
                    joined = sorted([*items, *histories.get(new_key, ())], key=lambda item: order[item.info.run_id])
                    histories.pop(key, None)
                    if joined:
                        histories[new_key] = new.series[new_key] = joined
    return histories, seeming


def _successions(
    names: list[_Name], part: int, order: Mapping[str, int], accepted: Collection[str]
) -> list[_Succession]:
    """Return each old name with the new one that took its place, oldest first."""
    names.sort(key=lambda name: name.end)
    ends, offers = [name.end for name in names], []
    for new in names:
        if ended := names[: bisect_left(ends, new.begin)][-_CANDIDATES:]:
            ended = _not_retired(ended, names, new.begin, order) if part == _PROFILE else ended
            possible = [item for old in ended if (item := _succession(old, new, part))]
            crowded = part == _SCORER and sum(other.begin == new.begin for other in names) > len(possible)
            # The names of one round have the same candidates, and share them out by likeness.
            generation = max((item.old.end for item in possible), default=0)
            offers += [
                ((item.maybe_beside, generation, -item.link, *_unlikeness(item, part, crowded)), item)
                for item in possible
            ]

    successors: dict[_Name, list[_Succession]] = defaultdict(list)
    predecessors: dict[_Name, list[_Name]] = defaultdict(list)
    for _, item in sorted(offers, key=lambda offer: offer[0]):
        rivals = [(other.new.opening, item.new.opening) for other in successors[item.old]]
        rivals += [(other.rounds[-1], item.old.rounds[-1]) for other in predecessors[item.new]]
        # Only suites can be split or merged, into parts that share no case.
        is_free = all(part == _SUITE and not one.cases.shared(other.cases) for one, other in rivals)
        if is_free and (not item.maybe_beside or predecessors[item.old]):
            successors[item.old].append(item)
            predecessors[item.new].append(item.old)
    for name in names:
        for other in () if successors[name] else names[bisect_right(ends, name.end) :][-_CANDIDATES:]:
            # A suite that runs some of another's cases, and runs more often, is its smoke test.
            may_return = other.begin < name.end and (part != _SUITE or other.last.cases.size == name.last.cases.size)
            is_back = may_return and came_back(name.rounds, other.rounds, order, accepted)
            if is_back and _link(name, other, part) == Link.CERTAIN:
                successors[name].append(_Succession(name, other, Link.CERTAIN))
                break
    found = [item for old in names for item in successors[old]]
    chosen = {item.new: item for item in found if part == _PROFILE and item.link == Link.CERTAIN}
    unclaimed = (item for _, item in offers if item.new in chosen and not successors[item.old])
    return found + [item._replace(link=Link.POSSIBLE) for item in unclaimed if _is_in_doubt(chosen[item.new], item)]


def _not_retired(ended: list[_Name], names: list[_Name], place: int, order: Mapping[str, int]) -> list[_Name]:
    """Leave out the names that stopped while others ran on for long, since nothing replaced them."""
    earlier = (item.info for name in names for item in name.observations if order[item.info.run_id] < place)
    latest = max(earlier, key=lambda info: order[info.run_id])
    return [old for old in ended if seconds_between(old.last.info, latest) <= max(_WEEK, 3 * rhythm_of(old.rounds))]


def _succession(old: _Name, new: _Name, part: int) -> _Succession | None:
    if not (old.answered and new.answered):
        return None
    previous = old.rounds[-2].info if len(old.rounds) > 1 else None
    # If the new name was only just added beside the old, the old one's job may still be running tonight.
    on_main = [item.info for item in new.rounds if item.info.context.branch == MAIN]
    just_added = len(new.rounds) > 1 and on_main and len(on_main) <= 1 + bool(on_main[-1].context.round)
    if just_added and ran_together(old.last.info, on_main[0], previous):
        return None
    signs = {ran_together(item.info, new.last.info, previous) for item in old.rounds[-1].parts}
    at_once = gated_together(old.last.info, new.last.info)
    # Even a file's own time tells, where these two are minutes apart and the round before is plainly older.
    gated_before = at_once and previous and not gated_together(previous, old.last.info)
    if gated_before or (previous and seconds_between(previous, old.last.info) > LONGEST_ROUND):
        signs.add(seconds_between(old.last.info, new.last.info) <= PLAINLY_CLOSE or None)
    beside = True in signs and False not in signs
    # After a single run, a model that is gated on its own is as likely a replacement as a fellow.
    plainly_beside = beside and (new.last.info.context.round or not seconds_between(old.last.info, new.last.info))
    unsure = new.last.info.context.gate and not (at_once or previous or False in signs or plainly_beside)
    if (beside and not unsure) or (link := _link(old, new, part)) is None:
        return None
    return _Succession(old, new, link, not (previous or unsure or False in signs))


def _link(old: _Name, new: _Name, part: int) -> Link | None:
    if part == _SCORER:
        directions = {higher_is_better(item.stored.scorer, item.scorer) for item in (old.last, new.first)}
        return Link.CERTAIN if directions != {True, False} else None
    is_inferred = old.last.info.inferred_profiles or new.first.info.inferred_profiles
    if part == _PROFILE and (is_inferred or old.last.stored.profile_id == new.first.stored.profile_id):
        return Link.CERTAIN
    was, now = old.rounds[-1].cases, new.opening.cases
    moved = len({*filter(None, was.short_names)}.intersection(now.short_names))
    same_cases = max(was.shared(now), moved) * 2 >= max(1, min(was.size, now.size))
    if part == _PROFILE:
        return Link.NAMED_APART if same_cases else None
    if same_cases and all(any(cases.inputs) or _are_more_than_numbers(cases) for cases in (was, now)):
        return Link.CERTAIN
    same_ids = len(set(was.ids).intersection(now.ids)) * 2 >= max(1, was.size, now.size)
    if same_ids and _are_more_than_numbers(now):
        return Link.CERTAIN
    same_path = old.last.info.place and old.last.info.place == new.first.info.place
    return Link.LIKELY if (same_cases or same_path) and _could_be_one_suite(old, new) else None


def _are_more_than_numbers(cases: Cases) -> bool:
    return len(set(map(_letters, cases.column("case_id")))) * 2 > max(4, cases.size)


def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, text))


def _could_be_one_suite(old: _Name, new: _Name) -> bool:
    """Unrelated suites often number their cases alike. They differ in size or columns, or in which cases fail."""
    last, first = old.rounds[-1], new.opening
    one_name = _letters(old.name) == _letters(new.name)
    if (last.size != first.size and not one_name) or last.cases.column_names != first.cases.column_names:
        return False
    return not (
        len(old.rounds) > 1 and _agreement(old.rounds[-2], last) > _AGREEING and _agreement(last, first) < _UNRELATED
    )


def _agreement(first: Round, second: Round) -> float:
    """Return the correlation of two rounds' scores over the IDs that both have. NaN if either does not vary."""
    known = dict(zip(first.cases.ids, first.values[Field.SCORE].tolist(), strict=True))
    pairs = np.array([[known.get(key, math.nan) for key in second.cases.ids], second.values[Field.SCORE]])
    pairs = pairs[:, ~np.isnan(pairs).any(0)]
    return float(np.corrcoef(pairs)[0, 1]) if pairs.size and np.ptp(pairs, 1).all() else math.nan


def _is_in_doubt(chosen: _Succession, other: _Succession) -> bool:
    """Whether a new profile may as well replace a fellow of the one chosen, whose own job may not have ended yet."""
    if other.maybe_beside or seconds_between(chosen.old.last.info, other.old.last.info) > LONGEST_ROUND:
        return False
    facts, rival = _differences(chosen), _differences(other)
    if facts != rival and all(map(le, facts, rival)):
        return False
    return _likeness(chosen) < max(_ALIKE, _likeness(other) + _PLAINLY_MORE_ALIKE)


def _unlikeness(item: _Succession, part: int, crowded: bool) -> tuple[float, ...]:
    """Return a key that sorts the likeliest succession first.

    Scorers that nothing tells apart keep their order. If they are `crowded`, more than before, the lowest go first.
    """
    old, new, likeness = item.old, item.new, _likeness(item)
    if part != _SCORER:
        return *_differences(item), -likeness, -old.end
    agreement = _agreement(old.rounds[-1], new.opening)
    level = float(np.nan_to_num(mean_present(new.opening.values[Field.SCORE]))) if crowded else 0
    return -agreement if agreement > _AGREEING else 0, -likeness if likeness > _ALIKE else 0, level, -old.end


def _likeness(item: _Succession) -> float:
    from difflib import SequenceMatcher

    return SequenceMatcher(None, item.old.name[:200], item.new.name[:200]).ratio()


def _differences(item: _Succession) -> list[bool]:
    """Say for each recorded fact, the most telling first, whether the two differ in it."""

    def facts(name: str, run: Observation) -> list[Iterable[object]]:
        setup = name.partition(SETUP_MARK)[2]
        return [[setup], run.facts[_REQUESTED_MODEL], run.cases.methods[1], [run.info.place]]

    pairs = zip(facts(item.old.name, item.old.last), facts(item.new.name, item.new.first), strict=True)
    return [set(filter(None, was)).isdisjoint(now) for was, now in pairs]
