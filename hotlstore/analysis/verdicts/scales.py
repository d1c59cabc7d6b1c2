"""Puts the scores of a series' rounds on one scale."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hotlstore.analysis.stats.arrays import Floats

Range = tuple[float, float]

UNIT: Range = (0.0, 1.0)
PERCENT: Range = (0.0, 100.0)
_AMOUNT = re.compile(r"cost|usd|dollar|price|latency|duration|second|tokens|loss|perplex|count(?!r|er)|steps|_ms\b")
_WIDER = 1.5
_MUCH_WIDER = 4
_MANY = 0.1
_SEVERAL = 5


class Scale(NamedTuple):
    range: Range
    """Of the newest round. Where nothing states it, and it is not 0 to 1, it is that of the scores seen."""
    others: dict[int, Range | None]
    """The rounds on another scale, each with its range. None if that cannot be known."""
    is_share: bool

    @property
    def is_broken(self) -> bool:
        """Whether the history began on a scale that the newest round cannot be compared with."""
        return 0 in self.others and self.others[0] is None

    def span_of(self, at: int) -> float:
        low, high = self.others.get(at) or self.range
        return high - low

    def convert(self, scores: Floats) -> Floats:
        """Return scores, as rounds by cases, in the units of the newest round."""
        scores, (low, high) = scores.copy() if self.others else scores, self.range
        for at, own in self.others.items():
            scores[at] = low + (scores[at] - own[0]) * (high - low) / (own[1] - own[0]) if own else np.nan
        return scores


def find_scale(
    name: str, scores: Floats, stated: Sequence[Range | None], declared: Range | None, higher_is_better: bool
) -> Scale:
    """Work out the scale of scores, given as rounds by cases. `stated` is what each round says of its own."""
    low, high = (
        float(np.fmin.reduce(scores, None, initial=np.inf)),
        float(np.fmax.reduce(scores, None, initial=-np.inf)),
    )
    amount, ranges = is_amount(name), {*filter(None, stated), *filter(None, [declared])}
    if low >= 0 and high <= 1 and ranges <= {UNIT} and not amount:
        return Scale(UNIT, {}, True)
    rounds = [row[~np.isnan(row)] for row in scores]
    stated = [own if own and _fits(values, own) else None for own, values in zip(stated, rounds, strict=True)]
    groups = [list(range(len(rounds)))] if amount else _groups(rounds, stated, higher_is_better)
    *earlier, newest = groups
    if not earlier:
        return Scale(found := _range(np.concatenate(rounds), declared or next(iter(ranges), None)), {}, found == UNIT)

    def known_range(group: list[int]) -> Range | None:
        values = np.concatenate([rounds[at] for at in group])
        own = declared if group is newest and declared else next((stated[at] for at in group if stated[at]), None)
        if own and _fits(values, own):
            return own
        usual = conventional_range(values)
        is_percent = usual == PERCENT and np.mean(values[values != 0] > 1) >= 0.5
        return usual if declared or usual == UNIT or is_percent else None

    own = known_range(newest)
    others = {at: found for group in earlier for found in [own and known_range(group)] for at in group}
    # Graded scores that all fall to 0 or 1 out of 100 must not be taken for passes and failures.
    if (
        not declared
        and 0 in others
        and np.isin(rounds[newest[-1]], UNIT).all()
        and np.isin(rounds[0], PERCENT).mean() < 0.5
    ):
        others[0] = None
    return Scale(own or _range(np.concatenate([rounds[at] for at in newest]), None), others, own == UNIT)


def conventional_range(values: Floats) -> Range | None:
    """Return the narrowest of the ranges that scorers commonly have which holds these scores."""
    ranges = (UNIT, (1.0, 5.0), (0.0, 5.0), (1.0, 10.0), (0.0, 10.0), PERCENT, (-1.0, 1.0))
    return next((found for found in ranges if _fits(values, found)), None)


def _fits(values: Floats, limits: Range) -> bool:
    return bool(((limits[0] <= values) & (values <= limits[1])).all())


def _groups(rounds: list[Floats], stated: Sequence[Range | None], higher_is_better: bool) -> list[list[int]]:
    """Group the rounds by scale, with the newest one's group last."""
    groups: list[list[int]] = []
    for at, values in enumerate(rounds):
        if not len(values):
            continue
        for group in reversed(groups):
            widest = max(group, key=lambda member: rounds[member].max())
            said, says = next((stated[member] for member in group if stated[member]), None), stated[at]
            if said == says if said and says else not _is_rescaled(rounds[widest], values, higher_is_better):
                groups.remove(group)
                break
        else:
            group = []
        groups.append([*group, at])
    return groups or [[]]


def _is_rescaled(old: Floats, new: Floats, higher_is_better: bool) -> bool:
    """Whether two rounds' scores are too far apart in their extremes to be on one scale."""
    grew = old.max() <= new.max()
    narrow, wide = (old, new) if grew else (new, old)
    if old.min() >= -1 and new.min() >= 0 and wide.max() <= 1:
        return bool(np.mean(old <= -0.5) >= _MANY)
    ceiling = max(1.0, narrow.max())
    # Scores that all fall to the worst mark, such as 1 out of 5, have not changed their scale.
    if narrow.max() <= 0 or wide.max() <= ceiling or (not grew and new.min() == new.max() and old.max() <= 10):
        return False
    beyond, ratio = np.mean(wide[wide != 0] > ceiling), wide.max() / ceiling
    # A top mark that many cases have is a ceiling. Losing it is simply a drop, where higher is better.
    are_marks = not (old % 1).any() and not (new % 1).any()
    has_ceiling = are_marks and np.sum(narrow == ceiling) >= max(_SEVERAL, _MANY * len(narrow))
    if not grew:
        lost_its_top = beyond >= 0.25 or np.sum(wide > ceiling) >= max(_SEVERAL, _MANY * len(wide))
        return bool((beyond >= 0.5 and ratio >= _MUCH_WIDER) or (lost_its_top and has_ceiling and not higher_is_better))
    usual_top = (conventional_range(old) or (0, np.inf))[1]
    return bool(
        np.sum(new > usual_top) >= _SEVERAL
        or (beyond >= 0.25 and (has_ceiling or ceiling == 1 or ratio >= _WIDER))
        or (has_ceiling and old.min() == 0 < 1 <= new.min())  # Counted from 1, where it was from 0.
        or (ceiling == 1 and ratio >= 10)
    )


def _range(values: Floats, given: Range | None) -> Range:
    ends = [*(given or ()), *([float(values.min()), float(values.max())] if len(values) else [])] or [*UNIT]
    low, high = min(ends), max(ends)
    return (low, high) if low < high else (min(low, 0.0), max(high, 0.0)) if low else UNIT


@lru_cache(4096)
def is_amount(name: str) -> bool:
    """Whether a scorer counts something with a unit of its own, so that 0.5 is not 50%."""
    return bool(_AMOUNT.search(name.lower()))
