"""Judging the newest round of a history of the same cases."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from hotlstore.analysis.stats import budget
from hotlstore.analysis.stats.arrays import Floats, Ints, mean_present, quotient
from hotlstore.analysis.stats.breaks import Breaks, broken_cases
from hotlstore.analysis.stats.finding import Finding, History, Reruns
from hotlstore.analysis.stats.levels import Contrast, Strata
from hotlstore.analysis.stats.search import FALL, search

_STABLE_EMPHASIS = 0.02
_SMOOTH = 0.25
"""Graded scores are tested as passes and failures unless this share of them lies between the two."""
_ROUNDS_FOR_A_STEP = 2.5


def judge_history(history: History, share: float = 1.0) -> Finding | None:
    """Judge the newest round. None if it has no case in common with an earlier one."""
    present = ~np.isnan(history.values)
    rounds, columns = np.arange(len(present)), np.arange(present.shape[1])
    if not present.all():
        columns = np.flatnonzero(present.sum(0) >= 2)
        rounds = np.flatnonzero(present[:, columns].any(1))
    if len(rounds) < 2 or not len(columns) or rounds[-1] != len(present) - 1:
        return None
    finding, tests = search(lambda some: _Tests(history, some, columns), rounds, history.marked, share)
    return tests.with_broken_cases(finding, share) if tests.plain.cases[-1] > 1e-9 else None


class _Tests:
    """The three tests, on some rounds and cases of a history."""

    def __init__(self, history: History, rounds: Ints, columns: Ints) -> None:
        self._history, self._rounds, self._columns = history, rounds, columns
        self._values = self._of(history.values)
        units, self._sizes = self._values, np.ones(len(columns))
        if history.clusters is not None:
            units, self._sizes = _cluster_means(units, history.clusters[columns])
        self._smooth = history.graded and bool(np.mean((self._values > 0) & (self._values < 1)) > _SMOOTH)
        repetitions = history.repetitions
        if isinstance(repetitions, np.ndarray):
            repetitions = float(np.nansum(repetitions)) / max(1, int((repetitions > 0).sum()))
        self._strata = Strata(units, repetitions, self._smooth)
        self.plain = self._strata.contrast(self._sizes)

    def has_step(self) -> bool:
        return len(self._rounds) > 4 * _ROUNDS_FOR_A_STEP and self._strata.largest_step() > _ROUNDS_FOR_A_STEP

    def twins(self) -> int:
        return self._strata.twins

    def contrasts(self, direction: int) -> Iterator[tuple[str, Contrast, float]]:
        yield "stratified", self.plain, budget.GRADED_LEVEL if self._smooth else budget.PLAIN_LEVEL
        if direction == FALL and not self._smooth:
            yield "stable_cases", self._strata.contrast(self._sizes * self._emphasis()), budget.STABLE_LEVEL

    @cached_property
    def breaks(self) -> Breaks:
        graded, clusters, reruns = self._history.graded, self._history.clusters, self._history.reruns
        own = Reruns(*map(self._of, reruns)) if reruns and clusters is None else None
        return Breaks(self._strata.values, graded, own)

    def part(self, method: str, split: int) -> float:
        moves = mean_present(self._strata.values[split + 1 :]) - mean_present(self._strata.values[: split + 1])
        parts = np.nan_to_num(moves) * self._sizes / max(1, self._sizes[~np.isnan(moves)].sum())
        if method == "breaks":
            return float(parts[self.breaks.suspects(split)].sum())
        return float(parts @ self._emphasis() if method == "stable_cases" else parts.sum())

    def with_broken_cases(self, finding: Finding, share: float) -> Finding:
        """Name the stable cases that are failing, and those worth a rerun."""
        fell, history = finding.state == "fell", self._history
        cases, since = broken_cases(self._values, history.graded, len(finding.before) if fell else None)
        if history.reruns:
            totals, counts = (cells[-1, self._columns[cases]] for cells in history.reruns)
            cases, since = cases[totals <= counts / 2], since[totals <= counts / 2]
        if not len(cases):
            return finding
        finding = finding._replace(broke=self._columns[cases], broke_at=self._rounds[since])
        if fell or history.clusters is not None or share < budget.CROWDED:
            return finding
        recheck, reruns = self.breaks.recheck(cases, since, budget.BREAKS_EVIDENCE / share)
        return finding._replace(recheck=self._columns[recheck], reruns=reruns)

    def _emphasis(self) -> Floats:
        """A case that nearly always passes says more by failing than one that often does."""
        weights: Floats = _STABLE_EMPHASIS / (1 + _STABLE_EMPHASIS - self._strata.means)
        return weights

    def _of(self, cells: Floats) -> Floats:
        whole = cells.shape == (len(self._rounds), len(self._columns))
        return cells if whole else cells[self._rounds][:, self._columns]


def _cluster_means(values: Floats, clusters: Ints) -> tuple[Floats, Floats]:
    """Return each cluster's scores and size. A case's absence does not move its cluster."""
    order = np.argsort(clusters, kind="stable")
    _, firsts, sizes = np.unique(clusters[order], return_index=True, return_counts=True)
    usual = np.nan_to_num(mean_present(values))[order]
    moves = values[:, order] - usual
    totals, counts = (np.add.reduceat(part, firsts, 1) for part in (np.nan_to_num(moves), 1.0 - np.isnan(moves)))
    return (quotient(totals, counts) + np.add.reduceat(usual, firsts) / sizes).clip(0, 1), sizes.astype(float)
