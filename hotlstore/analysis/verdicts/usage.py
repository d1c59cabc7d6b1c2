"""Compares a series' cost, tokens and latency with their earlier level."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from hotlstore.analysis.stats.arrays import Floats, mean_present, quotient
from hotlstore.analysis.stats.usage import UsageRatio, usage_ratio
from hotlstore.analysis.verdicts.series import Series
from hotlstore.analysis.verdicts.verdict import MEASURES, Ratio

_NEWS_FOR_ROUNDS = 7
_ROUNDS_OF_A_LEVEL = 5
"""A level is the median of so many rounds in a row, so it has held for three."""
_NOTHING = 1e-9
_SMALLEST_STEP = np.log(1.1)


def usage_ratios(series: Series, start: int | None, share: float) -> dict[str, Ratio]:
    """Return the ratio of each measure that is known. `start` is the round at which the scores changed, if they did."""
    if series.unpaired_telemetry is None or len(series.rounds) < 2:
        return {}
    found = {}
    for measure, values, unpaired in zip(MEASURES, series.telemetry, series.unpaired_telemetry, strict=True):
        known = ~np.isnan(values[-1])
        shared, measured = ~np.isnan(values[:-1, known]).all(1), ~np.isnan(unpaired).all(1)
        if not (measured[-1] and measured[:-1].any()):
            continue
        # New cases do not excuse a rise. A subset, though, may be dearer than the whole.
        is_paired = shared.any() if series.subset else shared[measured[:-1]].all()
        usage = _Usage(values[:, known] if is_paired else mean_present(unpaired, 1)[:, None], share)
        limit = getattr(series.rules.settings.limits, measure)
        if change := usage.under(limit, start) if limit else usage.news(start):
            found[measure] = Ratio(*change.ratio, limit, series.rounds[change.since].run_id)
    return found


def has_unchecked_limit(series: Series, ratios: Collection[str]) -> bool:
    """Whether a measure with a limit has no ratio, since it is no longer recorded or has risen from nothing."""
    if series.unpaired_telemetry is None or len(series.rounds) < 2 or series.is_replay or np.isnan(series.means[-1]):
        return False
    return any(
        getattr(series.rules.settings.limits, measure)
        and measure not in ratios
        and not np.isnan(values[:-1]).all()
        and (values > 0).any()
        for measure, values in zip(MEASURES, series.unpaired_telemetry, strict=True)
    )


def _median(values: list[float]) -> float:
    """Of two in the middle, the higher."""
    return sorted(values)[len(values) // 2]


class _Change(NamedTuple):
    since: int
    ratio: UsageRatio


class _Usage:
    """One measure, as rounds by cases. A round far from the level compared with, such as a spike, is left out."""

    def __init__(self, values: Floats, share: float) -> None:
        self._rounds = np.flatnonzero(~np.isnan(values).all(1))
        self._values, self._share = values[self._rounds], share
        usual = np.where(np.isnan(self._values), 0, mean_present(self._values)).sum(1)
        self._levels = np.log(np.fmax(quotient(np.nansum(self._values, 1), usual), _NOTHING))
        levels, moves = self._levels.tolist(), np.diff(self._levels[:-1]).tolist() or [0.0]
        self._held = [_median(levels[max(0, end - _ROUNDS_OF_A_LEVEL) : end]) for end in range(1, len(levels))]
        """For each earlier round, the level that it and those just before it had."""
        # The median size of a move is about one standard deviation of a round. A steady creep is no noise.
        creep = _median(moves)
        sizes = sorted(abs(move - creep) for move in moves)
        self._noise = max(_SMALLEST_STEP, 3 * sizes[(len(sizes) - 1) // 2])

    def under(self, limit: float, start: int | None) -> _Change | None:
        """Hold the newest round to the lowest level that has held. A rise stands until it is undone or accepted."""
        was_free_once = self._held[0] <= np.log(_NOTHING) < min(self._held[1:], default=-np.inf)
        best, newest = min(self._held[int(was_free_once) :]), len(self._rounds) - 1
        change = self._change(newest, best)
        if change and change.ratio.ratio > limit:
            began = np.flatnonzero(self._levels[:-1] <= best + np.log(limit))[-1] + 1
            return change._replace(since=int(self._rounds[began]))
        news = change and self.news(start)
        return news if news and news.ratio.ratio <= limit else change

    def news(self, start: int | None) -> _Change | None:
        """Return the largest recent change beyond noise or, with none, the change since `start`."""
        newest = len(self._rounds) - 1
        usual = max(1, int(np.searchsorted(self._rounds, start))) if start else newest
        elsewhere = np.flatnonzero(np.abs(self._levels - self._levels[-1]) > self._noise)
        step = int(elsewhere[-1]) + 1 if len(elsewhere) else 0
        starts = dict.fromkeys([usual, step if step > max(0, newest - _NEWS_FOR_ROUNDS) else newest, newest])
        changes = filter(None, (self._change(at, self._held[at - 1]) for at in starts))
        return max(changes, key=lambda item: item.ratio.moved * abs(np.log(max(item.ratio.ratio, 1e-9))), default=None)

    def _change(self, start: int, level: float) -> _Change | None:
        """Compare the rounds from `start` on with the earlier ones that were at this level."""
        before = self._values[:start][np.abs(self._levels[:start] - level) <= self._noise]
        ratio = usage_ratio(before, self._values[start:], self._share)
        return ratio and _Change(int(self._rounds[start]), ratio)
