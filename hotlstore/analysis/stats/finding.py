"""What the test of a history takes, and what it gives."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from hotlstore.analysis.stats.arrays import Floats, Ints
from hotlstore.analysis.stats.distributions import Interval

State = Literal["fell", "rose", "steady", "doubt", "too_short"]
NO_CASES: Ints = np.zeros(0, np.intp)
Marks = Mapping[int, int]
"""Rounds at which the model, prompt or branch changed, each with the number of them that share one allowance."""
NO_MARKS: Marks = {}
BROKEN_BY = 0.6
"""A case has failed if it scores this much less than it can."""


class Reruns(NamedTuple):
    """Answers that were asked for because the round's own answer had failed. Both are rounds by cases."""

    totals: Floats
    counts: Floats


class History(NamedTuple):
    """One series or slice, oldest round first. The last round is the one judged."""

    values: Floats
    """Rounds by cases, from 0 (worst) to 1 (best): the mean of a case's repetitions, without reruns. NaN if absent."""
    repetitions: Floats | float = 1.0
    """The number of answers behind each value."""
    clusters: Ints | None = None
    """For each case, the number of its cluster."""
    graded: bool = False
    """False if each answer is a pass or a failure."""
    marked: Marks = NO_MARKS
    reruns: Reruns | None = None


class Finding(NamedTuple):
    """Rounds and cases are the history's rows and columns. Amounts are on its scale from 0 to 1."""

    state: State
    before: Ints
    after: Ints
    """The rounds since the level fell or rose. Otherwise, the newest alone."""
    start: int
    """The round at which the change, or the doubt, began."""
    delta: float
    interval: Interval
    """95%. It lies below zero after a fall, above zero after a rise, and reaches zero if the state is steady."""
    p_value: float
    """Of this comparison alone. Never above `adjusted_p`."""
    adjusted_p: float
    """Allows for all looks, series and slices. It is at most ALPHA if, and only if, the level fell or rose."""
    method: str
    detectable: float
    """The drop in one round that would have shown four times in five."""
    broke: Ints = NO_CASES
    """Stable cases that are failing in the newest round, whether or not that proves anything yet."""
    broke_at: Ints = NO_CASES
    """For each of `broke`, the round since which it has failed."""
    recheck: Ints = NO_CASES
    """Cases whose reruns would settle a doubt."""
    reruns: int = 0
    """How often to rerun each of them."""

    def rules_out(self, margin: float) -> bool:
        """Whether a drop of `margin` is ruled out, with no evidence of a fall building."""
        return self.state not in ("fell", "doubt") and self.interval[0] > -margin
