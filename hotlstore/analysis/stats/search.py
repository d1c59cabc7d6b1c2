"""The search of a history for the change that stands, and the finding that follows from it."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from hotlstore.analysis.stats import budget
from hotlstore.analysis.stats.arrays import Floats, Ints
from hotlstore.analysis.stats.breaks import Breaks
from hotlstore.analysis.stats.distributions import ALPHA, Z_95, normal_quantile
from hotlstore.analysis.stats.finding import Finding, Marks, State
from hotlstore.analysis.stats.levels import Contrast
from hotlstore.analysis.stats.stretches import ROUNDS_TO_HOLD, comparable_rounds, fallen_rounds, recovery

RISE, FALL = 1, -1
_ROUNDS_TO_BE_STEADY = 5
_ROUNDS_TO_REPORT_A_RISE = 7
_MARKED_LOG_ODDS = 3.0
_WORTH_TESTING_Z = 2.3
_OTHERS_ROSE_Z = 2.5
_FEWEST_CASES = 3


class Evidence(Protocol):
    """The tests of some rounds of a history."""

    @property
    def plain(self) -> Contrast: ...
    def twins(self) -> int: ...
    def has_step(self) -> bool:
        """Whether any one case has changed for several rounds."""

    def contrasts(self, direction: int) -> Iterator[tuple[str, Contrast, float]]:
        """Yield each level test's name, contrast and level."""

    @property
    def breaks(self) -> Breaks | None: ...
    def part(self, method: str, split: int) -> float:
        """Return the part of the mean's change that is due to the cases which a test weighs."""


_E = TypeVar("_E", bound=Evidence)


class _Signal(NamedTuple):
    shortfall: float
    """The p-value over its level. The change is proven if this is at most the series' share of the budget."""
    method: str
    split: int
    tail: float
    recovered: int | None = None


def search(measure: Callable[[Ints], _E], rounds: Ints, marked: Marks, share: float) -> tuple[Finding, _E]:
    """Judge the last of `rounds`. `measure` gives the evidence in any of them, and the one used is returned too."""
    evidence = measure(rounds)
    if share < budget.CROWDED and abs(evidence.plain.z).max() < _WORTH_TESTING_Z and not evidence.has_step():
        return _unproven(evidence, rounds, None, share, len(rounds)), evidence

    def fell(some: Ints, share: float) -> bool:
        return _judge(measure, measure(some), some, marked, share)[0].state == "fell"

    # A proven fall is no evidence of noise. Left in, it would widen every variance and hide the next one.
    fallen, back = fallen_rounds(evidence.plain, lambda some: fell(rounds[some], 1.0))
    if not fallen:
        return _judge(measure, evidence, rounds, marked, share)
    if mended := [at for at in fallen if at < back]:
        return search(measure, np.delete(rounds, mended), marked, share)
    if fell(rounds[: fallen[0] + 1], share):  # The alarm has been raised, so to look there again costs nothing.
        marked = {**marked, int(rounds[fallen[0]]): 1}
    found = _judge(measure, evidence, rounds, marked, share)
    if found[0].state == "fell":
        return found
    alone = search(measure, np.delete(rounds, fallen), marked, share)
    return alone if alone[0].state == "fell" else found


def _judge(
    measure: Callable[[Ints], _E], evidence: _E, all_rounds: Ints, marked: Marks, share: float
) -> tuple[Finding, _E]:
    """Find the fall or the rise that stands, given the evidence in `all_rounds`."""
    rounds, levels = all_rounds[comparable_rounds(evidence.plain)], evidence.plain.levels
    risen: Finding | None = None

    def started(finding: Finding, direction: int) -> Finding:
        """Date a change from its first level, which was set aside if another followed."""
        before, start = np.searchsorted(all_rounds, finding.before), int(np.searchsorted(all_rounds, finding.start))
        while start - 1 > before[-1] and direction * (levels[start - 1] - levels[before].mean()) > 0:
            start -= 1
        return finding._replace(start=int(all_rounds[start]))

    while True:
        if len(rounds) < len(all_rounds):
            evidence = measure(rounds)
        marks = np.array([marked.get(at, 0) for at in rounds[1:].tolist()]) if marked else np.zeros_like(rounds[1:])
        ages = np.searchsorted(all_rounds, rounds) + 1  # Setting rounds aside does not make a history young again.
        falls = sorted([*_signals(evidence, FALL, marks, ages), *_breaks_signal(evidence, marks)])
        standing = next((fall for fall in falls if fall.method == "breaks" and fall.shortfall <= share), None)
        if falls and falls[0].shortfall <= share:
            if falls[0].recovered is None or standing:
                fall = standing if standing and falls[0].recovered else falls[0]
                return started(_proven(evidence, rounds, fall, FALL, share), FALL), evidence
            rounds = np.r_[rounds[: falls[0].split + 1], rounds[falls[0].recovered :]]
        elif (rise := min(_signals(evidence, RISE, marks, ages), default=None)) and rise.shortfall <= share:
            risen = started(_proven(evidence, rounds, rise, RISE, share), RISE)
            if len(risen.after) <= ROUNDS_TO_HOLD:
                return risen, evidence
            rounds = risen.after  # The higher level is now the one to keep.
        else:
            doubt = next((fall for fall in falls if fall.recovered is None), None)
            found = _unproven(evidence, rounds, doubt, share, len(all_rounds))
            return risen if risen and len(risen.after) <= _ROUNDS_TO_REPORT_A_RISE and not doubt else found, evidence


def _signals(evidence: Evidence, direction: int, marks: Ints, ages: Ints) -> Iterator[_Signal]:
    """Yield the strongest split of each level test that is at least a doubt."""
    plain, rounds = evidence.plain, len(ages)
    moved = direction * plain.z
    # Unless the plain mean leans the same way, cases only traded places.
    for method, contrast, level in evidence.contrasts(direction) if moved.max() > 1 else ():
        z = direction * contrast.z
        splits = np.flatnonzero((z > _WORTH_TESTING_Z) & (moved > 1))
        if not len(splits):
            continue
        tails, by_cases = contrast.tails(splits, direction, evidence.twins())
        age = int(ages[-1])
        shortfalls = tails / [budget.split_level(level, rounds - 1 - at, age, marks[at]) for at in splits.tolist()]
        large = (direction * plain.deltas[splits] >= budget.LARGE_CHANGE) | (z[splits] >= budget.LARGE_Z)
        for at, split in zip(np.flatnonzero(large), splits[large].tolist(), strict=True):
            place = int(ages[split]), rounds - 1 - split, int(marks[split])
            shortfalls[at] = min(shortfalls[at], budget.large_change_shortfall(by_cases[at], tails[at], *place))
        shortfalls[tails >= ALPHA / 2] = np.inf
        if shortfalls.min() <= budget.DOUBT:
            best = _likeliest(z[splits] ** 2 / 2, shortfalls, marks[splits])
            split = int(splits[best])
            recovered = recovery(contrast, split) if direction == FALL else None
            yield _Signal(float(shortfalls.min()), method, split, float(tails[best]), recovered)


def _breaks_signal(evidence: Evidence, marks: Ints) -> Iterator[_Signal]:
    """Yield the likeliest split at which stable cases broke, if that is at least a doubt."""
    breaks, plain, least = evidence.breaks, evidence.plain, math.log(budget.BREAKS_EVIDENCE / budget.DOUBT)
    if not breaks or breaks.log_evidence.max() < least or breaks.log_evidence.max() < least * evidence.twins():
        return
    logs = np.clip(breaks.log_evidence / evidence.twins(), 0, 600)
    shortfalls = np.where(logs >= least, budget.BREAKS_EVIDENCE * np.exp(-logs), np.inf)
    split = _likeliest(breaks.log_evidence, shortfalls, marks)
    others = plain.deltas[split] - evidence.part("breaks", split)
    traded = plain.z[split] >= -1 and others > _OTHERS_ROSE_Z * _estimate(plain, split)[1]
    yield _Signal(budget.DOUBT if traded else float(shortfalls.min()), "breaks", split, math.exp(-logs[split]))


def _likeliest(fits: Floats, shortfalls: Floats, marks: Ints) -> int:
    return int(np.where(np.isfinite(shortfalls), fits + _MARKED_LOG_ODDS * (marks > 0), -np.inf).argmax())


def _proven(evidence: Evidence, rounds: Ints, signal: _Signal, direction: int, share: float) -> Finding:
    split, adjusted = signal.split, ALPHA * signal.shortfall / share
    delta, _, half = _estimate(evidence.plain, split)
    near, far = direction * delta - half, direction * delta + half
    p_value = min(2 * signal.tail, adjusted, 0.98 * ALPHA)
    if near <= 0:
        # The mean is too noisy to show it. The test bounds the change, given that other cases did not move against it.
        part = max(direction * evidence.part(signal.method, split), 1e-9)
        near, far = part * (1 - Z_95 / normal_quantile(p_value / 2)), max(far, part + half)
        delta = direction * max(direction * delta, part)
    low, high = sorted((direction * near, direction * min(far, 1.0)))
    before, after = rounds[: split + 1], rounds[split + 1 :]
    state: State = "fell" if direction == FALL else "rose"
    interval, detectable = (low, high), _detectable(evidence, share)
    return Finding(state, before, after, int(after[0]), delta, interval, p_value, adjusted, signal.method, detectable)


def _unproven(evidence: Evidence, rounds: Ints, doubt: _Signal | None, share: float, seen: int) -> Finding:
    """Describe the newest round against the earlier ones. An interval at the suspected split would be biased."""
    delta, error, half = _estimate(evidence.plain, len(rounds) - 2)
    state: State = "doubt" if doubt or delta + half < 0 else "steady" if seen >= _ROUNDS_TO_BE_STEADY else "too_short"
    p_value = math.erfc(abs(delta) / half * Z_95 / math.sqrt(2))
    adjusted = max(p_value, min(1.0, ALPHA * doubt.shortfall / share)) if doubt else 1.0
    start = int(rounds[doubt.split + 1 if doubt else -1])
    interval = (max(-1.0, delta - half), min(1.0, delta + half))
    method, detectable = next(evidence.contrasts(RISE))[0], _detectable(evidence, share, error)
    return Finding(state, rounds[:-1], rounds[-1:], start, delta, interval, p_value, adjusted, method, detectable)


def _estimate(plain: Contrast, split: int) -> tuple[float, float, float]:
    """Return the change at a split, its standard error, and half its interval."""
    error = math.sqrt(plain.variances[split] * plain.inflation(split))
    # Cases that never varied do not prove that they never will: as in the rule of three.
    floor = 1 - (ALPHA / 2) ** (1 / float(plain.cases[split]))
    return float(plain.deltas[split]), error, max(Z_95 * error, floor)


def _detectable(evidence: Evidence, share: float, error: float | None = None) -> float:
    """Return the drop in one round that the plain test would prove four times in five."""
    plain, rounds = evidence.plain, len(evidence.plain.levels)
    error = _estimate(plain, rounds - 2)[1] if error is None else error
    level = budget.split_level(next(evidence.contrasts(RISE))[2], 1, rounds)
    z, cases = normal_quantile(level * share), max(float(plain.cases[-1]), 1e-9)
    # A drop adds to the noise that hides it: d = z * sqrt(error ** 2 + d / rounds / cases).
    own = z * z / rounds / cases / 2
    proven = max(own + math.sqrt(own**2 + (z * error) ** 2), _FEWEST_CASES / cases)
    return min(1.0, proven + 0.84 * math.sqrt(error**2 + proven / cases))
