"""The error budget: what each test may spend at one look. Set by simulation, for 5% in 90 rounds of one series."""

import math

PLAIN_LEVEL = 2.8e-5
STABLE_LEVEL = 4e-5
GRADED_LEVEL = 2.5e-4
"""Graded scores have only the plain test, which gets the others' part."""
BREAKS_EVIDENCE = 1800
DOUBT = 300
"""Evidence that comes within this factor of proof is a doubt."""
CROWDED = 0.01
"""With a smaller share than this, little short of a plain move can be proven, so the search may stop early."""
_SHORT_WINDOW = 4
SECOND_ROUND_LEVEL = 0.01
MARKED_LEVEL = 0.003
LARGE_CHANGE, LARGE_Z = 0.11, 9
"""A change is large by its size, or by its standard errors in a suite of thousands."""
_HUGE_CHANGE, _HUGE_BY_CASES = 0.3, 0.01
"""A change of this size needs less from its cases alone, since small suites cannot give much."""
_LARGE_BY_CASES, _MARKED_BY_CASES, _LARGE_BY_ROUNDS = 7e-5, 2e-3, 0.02
_YOUNG, _YOUNG_BY_CASES, _YOUNG_BY_ROUNDS = 12, 1e-6, 0.006
"""In this many rounds, a large change that its cases prove stands unless rounds have been seen to swing as much."""
_SLICES_SHARE = 0.25


def budget_shares(series: int, slices: int) -> tuple[float, float]:
    """Return the share of the budget for each whole series, and for each slice, given how many there are in all."""
    for_slices = _SLICES_SHARE if slices else 0.0
    return (1 - for_slices) / max(series, 1), for_slices / max(slices, 1)


def large_change_shortfall(by_cases: float, by_rounds: float, before: int, marks: int, size: float) -> float:
    """Return how far a large change's p-values, from its cases alone and allowing for rounds, exceed their levels.

    The level for rounds is lenient only after few rounds, or at one of few `marks`, which is 0 if this is none.
    """
    for_cases = max(_LARGE_BY_CASES * (1 + 2 / before**2), _MARKED_BY_CASES / marks**3 if marks else 0)
    for_rounds = _LARGE_BY_ROUNDS / math.pow(min(before, marks or before), 2.3)
    shortfall = max(by_cases / (for_cases if size < _HUGE_CHANGE else _HUGE_BY_CASES), by_rounds / for_rounds)
    beyond_doubt = max(by_cases / _YOUNG_BY_CASES, by_rounds / _YOUNG_BY_ROUNDS)
    return min(shortfall, beyond_doubt) if before <= _YOUNG else shortfall


def split_level(level: float, after: int, rounds: int, marks: int = 0) -> float:
    """Return a test's one-sided level at a split with `after` rounds after it, in a history of `rounds`.

    Short windows get less, as they are many and nearly independent. The first looks get more, so that a drop is
    caught before there is a history. The first split keeps more of that, so that such a drop stays proven.
    A recorded change says where to look, so it is one look among the `marks`, which is 0 if this split is none.
    """
    early = SECOND_ROUND_LEVEL / math.pow(rounds - 1, 2.5 if after == rounds - 1 else 5)
    return level * after / (after + _SHORT_WINDOW) + early + (MARKED_LEVEL / marks**2 / after if marks else 0)
