"""The error budget: what each test may spend at one look. Set by simulation, for 5% in 90 rounds of one series."""

import math

PLAIN_LEVEL = 2e-5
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
_LARGE_LEVEL, _LARGE_MARKED_LEVEL, _LARGE_BY_CASES = 0.025, 0.01, 7e-5
_YOUNG, _YOUNG_BY_CASES, _YOUNG_BY_ROUNDS = 12, 1e-6, 0.006
"""In this many rounds, a large change that its cases prove stands unless rounds have been seen to swing as much."""
_SLICES_SHARE = 0.25


def budget_shares(series: int, slices: int) -> tuple[float, float]:
    """Return the share of the budget for each whole series, and for each slice, given how many there are in all."""
    for_slices = _SLICES_SHARE if slices else 0.0
    return (1 - for_slices) / max(series, 1), for_slices / max(slices, 1)


def large_change_shortfall(by_cases: float, by_rounds: float, before: int, after: int, marks: int) -> float:
    """Return how far a large change's p-values, from its cases alone and allowing for rounds, exceed their levels.

    The level is lenient only after few rounds, or at one of few `marks`, which is 0 if this is none.
    """
    shortfall = by_rounds / _LARGE_LEVEL * math.pow(before, 2.4)
    if after > 1:  # The first look at this split has spent that level, so a later one needs more from the cases.
        shortfall = max(shortfall, by_cases / _LARGE_BY_CASES)
    if marks:
        with_cases = max(by_cases / _LARGE_BY_CASES, by_rounds / _LARGE_LEVEL * marks**2)
        shortfall = min(shortfall, with_cases, by_rounds / _LARGE_MARKED_LEVEL * marks**2)
    beyond_doubt = max(by_cases / _YOUNG_BY_CASES, by_rounds / _YOUNG_BY_ROUNDS)
    return min(shortfall, beyond_doubt) if before <= _YOUNG else shortfall


def split_level(level: float, after: int, rounds: int, marks: int = 0) -> float:
    """Return a test's one-sided level at a split with `after` rounds after it, in a history of `rounds`.

    Short windows get less, as they are many and nearly independent. The first looks get more, so that a drop is
    caught before there is a history. A recorded change says where to look, so it is one look among the `marks`,
    which is 0 if this split is none.
    """
    early = SECOND_ROUND_LEVEL / math.pow(rounds - 1, 5)
    return level * after / (after + _SHORT_WINDOW) + early + (MARKED_LEVEL / marks**2 / after if marks else 0)
