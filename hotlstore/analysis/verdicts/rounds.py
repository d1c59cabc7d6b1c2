"""Groups a series' runs into rounds: what was run together, such as a night's shards, is one observation."""

import math
import re
from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, pairwise, product

import numpy as np

from hotlstore.analysis.verdicts.observations import Facts, Observation, joined_cases
from hotlstore.analysis.verdicts.verdict import MEASURES
from hotlstore.runs.table import RunInfo
from hotlstore.support.times import DAY_MS, to_ms

LONGEST_ROUND = 6 * 3600
"""In seconds, unless the round is declared."""
PLAINLY_CLOSE = 1800
DAY = DAY_MS // 1000
_SIZE_TOLERANCE = 0.25
_SHARD = re.compile(r"(?<![a-z])(?:shard|part|split|chunk|worker|rank|node)[-_ =]?(\d+)|(\d+)[-_]?of[-_]?\d", re.I)


class Round:
    """The results of one series that were run together. No two of its parts have a case in common."""

    __slots__ = ("_ends", "cases", "facts", "info", "key", "parts", "reruns", "summary", "usage", "values")

    def __init__(self, parts: list[Observation]) -> None:
        self.parts = parts
        self.reruns: list[Observation] = []
        self.info, self.key, self.cases, self.values, self.usage, self.facts, self.summary = parts[-1]
        self._ends: Sequence[int] = ()
        if len(parts) > 1:
            self._ends = list(accumulate(part.cases.size for part in parts))
            self.cases = joined_cases(tuple(part.cases for part in parts))
            self.values = np.hstack([part.values for part in parts])
            self.facts = _joined_facts(tuple(part.facts for part in parts))
            if any(part.usage is not None for part in parts):
                unknown = [np.full((len(MEASURES), part.cases.size), np.nan) for part in parts]
                self.usage = np.hstack([unknown[at] if p.usage is None else p.usage for at, p in enumerate(parts)])

    @property
    def run_id(self) -> str:
        return self.info.run_id

    @property
    def run_ids(self) -> list[str]:
        return list(dict.fromkeys(part.info.run_id for part in (*self.parts, *self.reruns)))

    @property
    def size(self) -> int:
        return (self.summary.cases or 0) if self.summary else self.cases.size

    def part_of(self, cell: int) -> Observation:
        """Return the part that holds the round's case with this number."""
        return self.parts[bisect_right(self._ends, cell)]


def readings(observations: Sequence[Observation]) -> list[list[Round]]:
    """Return the rounds, oldest first: one way or, where runs may be either shards or nights, both ways."""
    reruns = [item for item in observations if item.info.context.rechecks]
    if reruns:
        run_ids = {item.info.run_id for item in observations}
        reruns = [item for item in reruns if item.info.context.rechecks in run_ids]
        observations = [item for item in observations if item.info.context.rechecks not in run_ids]
    groups = _grouped(observations)
    found = [[Round(parts) for parts in groups]]
    if any(len(parts) > 1 for parts in groups):
        apart = [Round(parts) for at in range(len(groups)) for parts in _certain_groups(found[0], at)]
        if len(apart) > len(groups):
            found.insert(0, apart)
    for rerun, rounds in product(reruns, found):
        next(item for item in reversed(rounds) if rerun.info.context.rechecks in item.run_ids).reruns.append(rerun)
    return found


def ran_together(earlier: RunInfo, later: RunInfo, previous: RunInfo | None = None) -> bool | None:
    """Say whether two runs belong to one round, or None if nothing tells.

    `previous` is a run of the round before theirs. A key or folder that it has too is no sign of one round.
    """
    if earlier is later:
        return True
    first, second = earlier.context, later.context
    gap, timed = seconds_between(earlier, later), _is_timed(earlier) and _is_timed(later)
    # One CI job may import many undated nights under its key.
    other_occasion = bool(earlier.occasion and later.occasion and earlier.occasion != later.occasion and not timed)
    if first.branch != second.branch or other_occasion:
        return False
    if first.round and second.round:
        if first.round != second.round or not (previous and previous.context.round == first.round):
            return first.round == second.round
    else:
        other_commit = first.commit and second.commit and first.commit != second.commit
        if gap > LONGEST_ROUND or other_commit or (earlier.place and earlier.place == later.place):
            return False
    own_occasion = previous and previous.occasion != earlier.occasion and earlier.occasion == later.occasion
    close = timed and gap <= PLAINLY_CLOSE and (not previous or gap * 10 < seconds_between(previous, earlier))
    return True if own_occasion or close else None


def gated_together(first: RunInfo, second: RunInfo) -> bool:
    return first.context.gate is not None and first.context.gate == second.context.gate


def seconds_between(first: RunInfo, second: RunInfo) -> float:
    return abs(_seconds(first.recorded_at) - _seconds(second.recorded_at))


def rhythm_of(rounds: Sequence[Round]) -> float:
    """Return the usual number of seconds between the latest rounds: infinite if there is only one."""
    gaps = sorted(seconds_between(old.info, new.parts[0].info) for old, new in pairwise(rounds[-8:]))
    return gaps[len(gaps) // 2] if gaps else math.inf


def is_shard(info: RunInfo) -> bool:
    return _shard(info) is not None


def _grouped(observations: Sequence[Observation]) -> list[list[Observation]]:
    """Join every run that could belong to the round before it."""
    if all(new.cases is old.cases for old, new in pairwise(observations)):
        return [[item] for item in observations]
    groups: list[list[int]] = []

    def fits(group: list[int], new: Observation) -> bool:
        return all(_can_join(observations[at], new) for at in group)

    open_groups: dict[str | None, list[int]] = {}
    for at, item in enumerate(observations):
        if not item.info.context.round:
            occasion = None if _is_timed(item.info) else item.info.occasion
            if not (occasion in open_groups and fits(open_groups[occasion], item)):
                open_groups[occasion] = []
                groups.append(open_groups[occasion])
            open_groups[occasion].append(at)
    # Newest first, so that a shard that was run again takes the place of its first attempt.
    declared: dict[str, list[list[int]]] = {}
    for at, item in reversed(list(enumerate(observations))):
        if key := item.info.context.round:
            attempts = declared.setdefault(key, [])
            if not any(fits(group := attempt, item) for attempt in attempts):
                attempts.append(group := [])
            group.insert(0, at)
    groups += [group for attempts in declared.values() for group in attempts]
    return [[observations[at] for at in group] for group in sorted(groups, key=lambda group: group[-1])]


def _can_join(first: Observation, second: Observation) -> bool:
    if not (first.cases.size and second.cases.size):
        return False
    if ran_together(first.info, second.info) is False and not _straddle_midnight(first.info, second.info):
        return False
    if first.info.reader == "campaign" and not first.info.context.round:
        return False  # A campaign runs all of its cases.
    same_shard = first.info is not second.info and is_shard(first.info) and _shard(first.info) == _shard(second.info)
    same_variant = first.cases.ids[0][0] == second.cases.ids[0][0]
    return not ((same_shard and same_variant) or first.cases.shared(second.cases))


def _straddle_midnight(first: RunInfo, second: RunInfo) -> bool:
    """Whether these may be one night's shards, though their names have two dates."""
    are_shards = is_shard(first) and is_shard(second) and _is_timed(first) and _is_timed(second)
    return are_shards and gated_together(first, second) and seconds_between(first, second) == DAY


def _certain_groups(rounds: list[Round], at: int) -> list[list[Observation]]:
    """Split a round wherever neither its runs nor the rounds beside it show that they belong together."""
    whole = rounds[at]
    groups = [whole.parts[:1]]
    beside = rounds[max(0, at - 1) : at] + rounds[at + 1 : at + 2]
    if len(whole.parts) == 1 or any(
        seconds_between(other.info, whole.info) > LONGEST_ROUND and abs(other.size / whole.size - 1) < _SIZE_TOLERANCE
        for other in beside
    ):
        return [whole.parts]
    previous = rounds[at - 1].info if at else None
    for old, new in pairwise(whole.parts):
        together = ran_together(old.info, new.info, previous) or (is_shard(old.info) and is_shard(new.info))
        together = together or (gated_together(old.info, new.info) and old.info.folder_name != new.info.folder_name)
        if not (together or any(old.cases.shared(item.cases) and new.cases.shared(item.cases) for item in beside)):
            groups.append([])
        groups[-1].append(new)
    return groups


def _is_timed(info: RunInfo) -> bool:
    """Whether the results state when they were made. A file's own time may be that of a copy."""
    return info.facts.get("time_from", "file time") != "file time"


@lru_cache(4096)
def _seconds(time: str) -> float:
    return to_ms(time) / 1000


def _shard(info: RunInfo) -> int | None:
    """Return the number of the shard that the run's path or ID names."""
    found = _SHARD.search(info.run_id) if info.shard is None else None
    return int((found[1] or found[2])[:9]) if found else info.shard


@lru_cache(256)
def _joined_facts(parts: tuple[Facts, ...]) -> Facts:
    return tuple(tuple(sorted({value for values in column for value in values})) for column in zip(*parts, strict=True))
