"""Puts the scores of a series' rounds on one scale."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hotlstore.analysis.stats.arrays import Flags, Floats

Range = tuple[float, float]

UNIT: Range = (0.0, 1.0)
PERCENT: Range = (0.0, 100.0)
_AMOUNT = re.compile(r"cost|usd|dollar|price|latency|duration|second|tokens|loss|perplex|count(?!r|er)|steps|_ms\b")
_WIDER = 1.5
_MUCH_WIDER = 4
_MANY = 0.1
_SEVERAL = 5
_NEAR_THE_TOP = 0.8
_FEWEST_WITH_A_BULK = 8
_NEAR, _FAR = 0.5, 2
"""Widths of the bulk of scores. Past the first, a score may hide a drop. Past the second, it shows no scale."""
_FEW_OUTSIDE = 0.05
"""The share of a round's scores that may lie outside the declared range."""
_ROUNDING = 0.01
_PLAIN_GAIN = 0.05


class Scale(NamedTuple):
    range: Range
    """Of the newest round. Where nothing states it, and it is not 0 to 1, it is that of the scores seen."""
    others: dict[int, Range | None]
    """The rounds on another scale, each with its range. None if that cannot be known."""
    is_share: bool
    units: Range = UNIT
    """The range into which those rounds are converted."""
    usual: Range | None = None
    """The range without a few wild scores, if there are any. Beside them, a drop in all the others looks small."""
    clips: bool = False
    """Some scores lie outside the range. Tests count them as its nearest end."""
    valid: Range | None = None
    """Scores outside it are better than the declared range allows. They are no scores, so that they cannot help."""

    @property
    def is_broken(self) -> bool:
        """Whether the history began on a scale that the newest round cannot be compared with."""
        return 0 in self.others and self.others[0] is None

    def span_of(self, at: int) -> float:
        """Return the width of the range in a round's own units."""
        own = self.others.get(at) or self.units
        return _span(self.range) * _span(own) / _span(self.units)

    def convert(self, scores: Floats) -> Floats:
        """Return scores, as rounds by cases, in the units of the newest round."""
        scores = scores.copy() if self.others else scores
        for at, own in self.others.items():
            scores[at] = _moved(scores[at], own, self.units) if own else np.nan
        return np.where(_within(scores, self.valid), scores, np.nan) if self.valid else scores

    def clipped(self) -> "Scale":
        """Return the scale of all but the wild scores."""
        return self._replace(range=self.usual or self.range, is_share=self.usual == UNIT, usual=None, clips=True)


def find_scale(
    name: str, scores: Floats, stated: Sequence[Range | None], declared: Range | None, higher_is_better: bool
) -> Scale:
    """Work out the scale of scores, given as rounds by cases. `stated` is what each round says of its own."""
    low, high = (
        float(np.fmin.reduce(scores, None, initial=np.inf)),
        float(np.fmax.reduce(scores, None, initial=-np.inf)),
    )
    ranges = {*filter(None, stated), *filter(None, [declared])}
    if low >= 0 and high <= 1 and ranges <= {UNIT} and not is_amount(name):
        return Scale(UNIT, {}, True)
    rounds = _present(scores)
    last = max((at for at, values in enumerate(rounds) if len(values)), default=0)
    if declared == UNIT and _is_percent(rounds[last]) and not is_amount(name):
        declared = PERCENT
    if declared and not _mostly_fits(rounds[last], declared):
        sound = [at for at in range(last) if len(rounds[at]) and _mostly_fits(rounds[at], declared)]
        earlier = range(max(sound, default=0) + 1 if last else 0)
        return Scale(_range(rounds[last], None), dict.fromkeys(earlier), False)

    units, others = (None, {}) if is_amount(name) else _conversions(rounds, stated, declared, higher_is_better)
    scale = Scale(UNIT, others, False, units or UNIT)
    rounds = _present(scale.convert(scores)) if others else rounds
    values = np.concatenate(rounds)
    if declared:
        scale = scale._replace(range=declared, is_share=declared == UNIT, clips=not _fits(values, declared))
        low, high = _padded(declared)
        return scale._replace(valid=(-np.inf, high) if higher_is_better else (low, np.inf)) if scale.clips else scale
    given = units if others else next(iter(ranges), None)
    found, tame = _range(values, given), values[_within(values, _fences(rounds, _NEAR))]
    scale = scale._replace(range=found, is_share=found == UNIT)
    if not len(tame) or tame.min() == tame.max():
        return scale
    usual = _range(tame, given or (UNIT if _fits(tame, UNIT) and not is_amount(name) else None))
    return scale._replace(usual=usual) if _span(found) >= _WIDER * _span(usual) else scale


def _conversions(
    rounds: list[Floats], stated: Sequence[Range | None], declared: Range | None, higher_is_better: bool
) -> tuple[Range | None, dict[int, Range | None]]:
    """Return the newest round's range, and the rounds that are on another scale with theirs."""
    stated = [own if own and _fits(values, own) else None for own, values in zip(stated, rounds, strict=True)]
    tame = [values[_within(values, _fences([values], _FAR))] for values in rounds]
    *earlier, newest = _groups(rounds, tame, stated, higher_is_better)
    if not earlier:
        return None, {}

    def known_range(group: list[int]) -> Range | None:
        values = np.concatenate([tame[at] for at in group])
        if (own := next((stated[at] for at in group if stated[at]), None)) and _fits(values, own):
            return own
        usual = conventional_range(values)
        if declared and usual and _fits(values, declared):
            # They may be low scores on the declared scale. They are, if today's top is plainly nearer to them so.
            top, today = values.max(), max(tame[at].max() for at in newest)
            if min(top, today) > 0 and (today / top) ** 2 < _moved(top, usual, declared) / today:
                return declared
        return usual if declared or usual == UNIT or _is_percent(values) else None

    units = declared or known_range(newest)
    others = {at: own for group in earlier for own in [units and known_range(group)] for at in group}
    if units and others.get(0) and not declared and not (stated[0] or stated[newest[0]]):
        before = max(at for at in others if at < newest[0] and others[at] == others[0])
        if _may_have_collapsed(tame[before], tame[newest[0]], others[0] or units, units, higher_is_better):
            others[0] = None
    return units, others


def _may_have_collapsed(old: Floats, new: Floats, was: Range, now: Range, higher_is_better: bool) -> bool:
    """Whether what looks like a switch between shares and percentages could be scores that got far worse."""
    if was == now or (now == UNIT) != higher_is_better:
        return False
    if np.isin(new, now).all():  # Graded scores that all fall to 0 or 1 out of 100 are no passes and failures.
        return bool(np.isin(old, was).mean() < 0.5)
    # A BLEU of 32 that becomes 0.7 has not risen to 70%: a change of units alone would leave the level as it was.
    old, new = old / was[1], new / now[1]
    gain, error = new.mean() - old.mean(), np.sqrt(old.var() / len(old) + new.var() / len(new))
    return bool((gain if higher_is_better else -gain) > max(_PLAIN_GAIN, 3 * error))


def conventional_range(values: Floats) -> Range | None:
    """Return the narrowest of the ranges that scorers commonly have which holds these scores."""
    ranges = (UNIT, (1.0, 5.0), (0.0, 5.0), (1.0, 10.0), (0.0, 10.0), PERCENT, (-1.0, 1.0))
    return next((found for found in ranges if _fits(values, found)), None)


def _is_percent(values: Floats) -> bool:
    return bool(conventional_range(values) == PERCENT and np.mean(values[values != 0] > 1) >= 0.5)


def _present(scores: Floats) -> list[Floats]:
    return [row[~np.isnan(row)] for row in scores]


def _span(limits: Range) -> float:
    return limits[1] - limits[0]


def _moved(scores: Floats, old: Range, new: Range) -> Floats:
    return new[0] + (scores - old[0]) * _span(new) / _span(old)


def _within(values: Floats, limits: Range) -> Flags:
    return (limits[0] <= values) & (values <= limits[1])


def _fits(values: Floats, limits: Range) -> bool:
    return bool(_within(values, limits).all())


def _padded(limits: Range) -> Range:
    """A similarity of 1.0001 is within 0 to 1."""
    return limits[0] - _ROUNDING * _span(limits), limits[1] + _ROUNDING * _span(limits)


def _mostly_fits(values: Floats, limits: Range) -> bool:
    outside = np.count_nonzero(~_within(values, _padded(limits)))
    return bool(outside <= max(len(values) >= _FEWEST_WITH_A_BULK, _FEW_OUTSIDE * len(values)))


def _fences(rounds: Sequence[Floats], reach: float) -> Range:
    """Return the limits past which a score is wild: away from the middle four fifths of every round."""
    low, high = np.inf, -np.inf
    for values in filter(len, rounds):
        ordered, cut = np.sort(values), max(int(len(values) >= _FEWEST_WITH_A_BULK), int(_MANY * len(values)))
        low, high = min(low, ordered[cut]), max(high, ordered[-1 - cut])
    if low > high:
        return UNIT
    # A rare worst mark is not wild, nor is a rare top mark on a short scale.
    common = conventional_range(np.array([low, high])) or (low, high)
    top, reach = high if common == PERCENT else common[1], reach * (high - low or abs(high))
    return min(low - reach, common[0]), max(high + reach, top)


def _groups(
    rounds: list[Floats], tame: list[Floats], stated: Sequence[Range | None], higher_is_better: bool
) -> list[list[int]]:
    """Group the rounds by scale, with the newest one's group last. `tame` has them without their wild scores."""
    wild = [len(values) - len(kept) for values, kept in zip(rounds, tame, strict=True)]
    widths = {at: (not wild[at], values.max()) for at, values in enumerate(rounds) if len(values)}

    def belongs(at: int, group: list[int]) -> bool:
        if stated[at] and (said := next((stated[member] for member in group if stated[member]), None)):
            return said == stated[at]
        widest = max(group, key=widths.__getitem__)
        ways = (rounds, tame) if max(wild[widest], wild[at]) < _SEVERAL else (rounds,)
        return not all(_is_rescaled(way[widest], way[at], higher_is_better) for way in ways)

    groups: list[list[int]] = []
    for at in widths:
        group = next((group for group in reversed(groups) if belongs(at, group)), [])
        groups = [*(other for other in groups if other is not group), [*group, at]]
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
    # A judge may have given no 5 or no 10 yet, or only marks from the middle of its scale.
    was_below_top = _NEAR_THE_TOP * usual_top <= ceiling < usual_top or old.min() > 1
    return bool(
        np.sum(new > usual_top) >= _SEVERAL
        or (beyond >= 0.25 and ((has_ceiling and not was_below_top) or ceiling == 1 or ratio >= _WIDER))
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
