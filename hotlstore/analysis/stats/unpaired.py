"""Judging rounds that have no cases in common, or that are known only by their means."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hotlstore.analysis.stats.arrays import Floats, Ints, mean_present
from hotlstore.analysis.stats.budget import GRADED_LEVEL
from hotlstore.analysis.stats.finding import NO_MARKS, Finding, Marks
from hotlstore.analysis.stats.levels import PER_LOGIT, Contrast
from hotlstore.analysis.stats.search import search

_LEAST_ERROR = 0.5
_FEWEST_MOVES = 3


class Summaries(NamedTuple):
    """One entry for each round, oldest first, on a scale from 0 (worst) to 1 (best). NaN where unknown."""

    means: Floats
    errors: Floats
    """Standard errors."""
    counts: Floats


def summarise(values: Floats) -> Summaries:
    """Summarise scores that are laid out as rounds by cases, with NaN where absent."""
    means, counts = mean_present(values, 1), (~np.isnan(values)).sum(1).astype(float)
    variances = mean_present((values - means[:, None]) ** 2, 1)
    return Summaries(means, np.sqrt(variances / np.where(counts > 1, counts - 1, np.nan)), counts)


def as_seen(summaries: Summaries) -> Summaries:
    """Shrink the errors if rounds plainly vary less than fresh samples would, as the same cases under new IDs do."""
    means, errors, _ = summaries
    known = ~np.isnan(means) & (errors > 0)
    moves = np.sort(np.diff(means[known]) ** 2 / (errors[known][1:] ** 2 + errors[known][:-1] ** 2))
    moves = moves[: len(moves) * 7 // 8]  # The largest may be real changes.
    if len(moves) < _FEWEST_MOVES:
        return summaries
    # Chi-squared over its degrees of freedom is below this about once in a hundred times (Wilson-Hilferty).
    spread = 2 / 9 / len(moves)
    lucky = (1 - spread - 2.33 * spread**0.5) ** 3 / 2
    return summaries._replace(errors=errors * np.clip(np.sqrt(moves.mean() / lucky), _LEAST_ERROR, 1))


def judge_summaries(
    summaries: Summaries, share: float = 1.0, marked: Marks = NO_MARKS, may_repeat: bool = False
) -> Finding | None:
    """Judge the newest round. None if it or every earlier round lacks a mean, or both its error and its count.

    With `may_repeat`, the rounds may hold the same cases, so their errors are taken `as_seen`.
    """
    means, errors, counts = summaries
    counts = np.where(counts > 0, counts, np.nan)
    variances = np.where(errors > 0, errors**2, np.maximum(means * (1 - means), 1 / counts) / counts)
    rounds = np.flatnonzero(~np.isnan(means + variances))
    if len(rounds) < 2 or rounds[-1] != len(means) - 1:
        return None

    def measure(some: Ints) -> _Means:
        own = Summaries(means[some], errors[some], counts[some])
        seen = as_seen(own).errors if may_repeat else own.errors
        return _Means(own.means, np.where(seen > 0, seen**2, variances[some]), own.counts)

    return search(measure, rounds, marked, share)[0]


class _Means:
    """The level test alone, on independent means."""

    breaks = None

    def __init__(self, means: Floats, variances: Floats, counts: Floats) -> None:
        rounds, mean = len(means), float(means.mean())
        thirds = np.zeros(rounds)
        if not np.isnan(counts).any():
            # Were nothing changed, all rounds would share one variance of a case, and at worst a pass's skew.
            of_case = float(np.average(variances * counts, weights=counts))
            variances, thirds = of_case / counts, of_case * (1 - 2 * mean) / counts**2
        before = np.arange(1, rounds)

        def of_delta(moments: Floats, power: int) -> Floats:
            earlier = moments.cumsum()[:-1]
            total: Floats = (moments.sum() - earlier) / (rounds - before) ** power + earlier / (-before) ** power
            return total

        self.plain = Contrast(
            means - mean,
            1 / variances,
            of_delta(means, 1),
            of_delta(variances, 2),
            1 / of_delta(np.nan_to_num(1 / counts, nan=1e-9), 2),
            PER_LOGIT**2 / float(variances.mean()),
            lambda: (of_delta(thirds, 3) / of_delta(variances, 2) ** 1.5, 0.0),
        )

    def has_step(self) -> bool:
        return False

    def twins(self) -> int:
        return 1

    def contrasts(self, direction: int) -> Iterator[tuple[str, Contrast, float]]:
        yield "unpaired", self.plain, GRADED_LEVEL

    def part(self, method: str, split: int) -> float:
        return float(self.plain.deltas[split])
