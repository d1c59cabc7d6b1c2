"""Tells a name that has come back in another's place, as after a rollback, from one that runs beside it."""

from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise

from hotlstore.analysis.verdicts.rounds import (
    DAY,
    LONGEST_ROUND,
    PLAINLY_CLOSE,
    Round,
    gated_together,
    ran_together,
    rhythm_of,
    seconds_between,
)
from hotlstore.runs.context import MAIN

_DUE, _MISSED = 0.75, 1.75
"""Times the usual gap between a name's rounds: by then its next is due, and by then it has missed one."""


def came_back(old: Sequence[Round], new: Sequence[Round], order: Mapping[str, int], accepted: Collection[str]) -> bool:
    """Whether `new`, which ran before `old` last did and has run since, has taken its place."""
    rounds = sorted([*old, *new], key=lambda item: order[item.run_id])
    olds, end = set(old), rounds.index(old[-1])
    earlier = [item for item in rounds[:end] if item not in olds]
    in_a_row = [(one, other) for one, other in pairwise(rounds) if (one in olds) == (other in olds)]
    was_accepted = any(order[item.run_id] > order[old[0].run_id] and item.run_id in accepted for item in earlier)
    if not 0 < len(earlier) < len(new) or was_accepted:
        return False
    if not in_a_row:  # They have only taken turns. Twice, on a night each, may still be a second try.
        gaps = [seconds_between(one.info, other.info) for one, other in pairwise(rounds)]
        return len(rounds) == 4 and min(gaps) >= _DUE * DAY
    gaps = [seconds_between(one.info, other.parts[0].info) for one, other in in_a_row if one in olds]
    rhythm = sorted(gaps)[len(gaps) // 2] if gaps else rhythm_of(new)
    beside = {
        item for one, other in pairwise(rounds) if _are_fellows(one, other, olds, rhythm) for item in (one, other)
    }
    if old[-1] in beside:
        return False
    if rounds[end - 1] not in olds:
        if came_back(earlier, old, order, accepted) and len(earlier) > 1:
            return True  # It undoes the other's return.
        if ran_together(rounds[end - 1].info, old[-1].info) is not False:
            return False
    waited, on_branch = seconds_between(old[-1].info, new[-1].info), new[-1].info.context.branch != MAIN
    pause = seconds_between(earlier[-1].info, rounds[end + 1].info)
    is_regular = len(beside.intersection(earlier)) > 1 and pause <= _MISSED * rhythm_of(earlier)
    if on_branch:
        return bool(gaps) and not is_regular
    return bool(gaps) and waited >= (_MISSED if is_regular else _DUE) * rhythm


def _are_fellows(one: Round, other: Round, olds: Collection[Round], rhythm: float) -> bool:
    first, second = one.info, other.parts[0].info
    if (one in olds) == (other in olds) or first.context.branch != second.context.branch:
        return False
    if first is second or (first.context.round and second.context.round):
        return first.context.round == second.context.round
    gap = seconds_between(first, second)
    return gap <= LONGEST_ROUND if gated_together(first, second) else gap <= PLAINLY_CLOSE and rhythm > LONGEST_ROUND
