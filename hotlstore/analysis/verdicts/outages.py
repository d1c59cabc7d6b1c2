"""Finds answers that were lost: errors, skipped cases, and cases that are missing from a round."""

from typing import NamedTuple

import numpy as np

from hotlstore.analysis.stats.arrays import Flags, Floats, Ints, mean_present
from hotlstore.analysis.stats.finding import NO_CASES, History
from hotlstore.analysis.stats.history import judge_history
from hotlstore.analysis.stats.pairs import judge_pair
from hotlstore.analysis.stats.unpaired import judge_summaries, summarise
from hotlstore.analysis.verdicts.observations import Field
from hotlstore.analysis.verdicts.series import Series

_SMALLEST_OUTAGE = 0.02
_PLAIN_OUTAGE = 0.5
_FAILING = 0.25


class Losses(NamedTuple):
    errors_since: int | None = None
    """The round since which errors and skips have made an outage."""
    short_since: int | None = None
    """The round since which too many cases have been missing."""
    missing: int = 0
    absent: Ints = NO_CASES
    """The columns of the missing cases, where it is known which they are."""
    cost: float = 0.0
    """The mean quality that the newest round would lose if its newly lost answers counted as failures."""

    @property
    def since(self) -> int | None:
        return min((at for at in (self.errors_since, self.short_since) if at is not None), default=None)


def find_losses(series: Series, share: float, one_look: bool) -> Losses:
    if series.is_uniform and series.unpaired_values[Field.ERROR : Field.SCORE, -1].sum() == 0:
        return Losses()
    excused = _failing_anyway(series)
    missing, absent, short_since = (0, NO_CASES, None) if series.subset else _missing(series, excused)
    lost = series.answered[-1] < 1
    lost[absent] = True
    lost &= ~excused
    # What these cases gave in earlier rounds, less what as many errors used to take.
    usual = mean_present(series.quality[:-1])
    newly = np.nansum(usual[lost] * (1 - np.nan_to_num(series.answered[-1, lost])))
    before = np.nansum(usual * mean_present(1 - series.answered[:-1]))
    cost = max(0.0, float(newly - before)) / max(1, series.rounds[-1].size + missing)
    return Losses(_errors_since(series, excused, share, one_look), short_since, missing, absent, cost)


def slice_is_lost(series: Series, columns: Ints) -> bool:
    """Whether at least half of a slice's usual answers are lost, however small a part of the whole it is."""
    if series.is_uniform and (series.answered[-1, columns] == 1).all():
        return False
    answers = np.nansum(series.answered[:, columns], 1)
    if series.subset or not series.rounds[-1].cases.size:
        answers = mean_present(series.answered[:, columns], 1)
    elif len(answers) > 2 and not answers[-3:-1].all() and np.isnan(series.answered[-1, columns]).all():
        return False  # It comes and goes, or it left long ago and the whole was judged on that.
    return (
        bool(answers[-1] <= _PLAIN_OUTAGE * np.fmax.reduce(answers[:-1]) > 0)
        and not _failing_anyway(series)[columns].all()
    )


def _failing_anyway(series: Series) -> Flags:
    """Mark the cases that were skipped or removed after failing last, or mostly. Any regression still stands."""
    seen = ~np.isnan(series.quality)
    last = seen & (np.cumsum(seen[::-1], 0)[::-1] == 1)
    failed = np.where(np.isnan(series.passed), series.quality <= _FAILING, series.passed == 0)
    was_failing = (last & failed).any(0) | ((seen & failed).sum(0) * 2 > seen.sum(0))
    flags: Flags = was_failing & ~seen[-1] & ~(series.values[Field.ERROR, -1] > 0)
    return flags & (series.direction is not None)  # With no direction, nobody knows which of them failed.


def _missing(series: Series, excused: Flags) -> tuple[int, Ints, int | None]:
    """Return how many cases are missing, which if that is known, and since when if they are too many.

    Cases may be swapped for others, but a round may not have fewer than the first had, or than two in a row had.
    """
    sizes = np.array([item.size for item in series.rounds])
    due = np.maximum.accumulate(np.minimum(sizes, np.r_[sizes[:1], sizes[:-1]]))
    if sizes[-1] >= due[-1] or (series.rounds[-1].summary and not sizes[-1]):
        return 0, NO_CASES, None
    last_full, missing = int(np.flatnonzero(sizes >= due)[-1]), int(due[-1] - sizes[-1])
    present = series.cells >= 0
    gone = np.flatnonzero(present[last_full] & ~present[-1])
    too_many = missing - (excused[gone].sum() if sizes[-1] else 0) > max(
        _SMALLEST_OUTAGE * due[-1], min(2, due[-1] // 5)
    )
    if present[:-1, present[-1]].any(0).sum() * 2 < sizes[-1]:  # Fresh samples, whose number may vary.
        is_fixed = last_full > 0 and not np.ptp(sizes[: last_full + 1])
        too_many = missing > _SMALLEST_OUTAGE * due[-1] if is_fixed else sizes[-1] * 2 < sizes[:-1].min()
        missing *= bool(too_many)
    return missing, gone if len(gone) <= missing else NO_CASES, last_full + 1 if too_many else None


def _errors_since(series: Series, excused: Flags, share: float, one_look: bool) -> int | None:
    answered: Floats = series.unpaired_answered.copy()
    answered[-1, series.cells[-1, excused & (series.cells[-1] >= 0)]] = 1
    losses = 1 - mean_present(answered, 1)
    loss, faults = losses[-1], np.nansum(series.unpaired_values[Field.ERROR : Field.UNSCORED, -1])
    if not loss > _SMALLEST_OUTAGE or not (faults or (losses < 1).any()):  # A scorer that never scores is not down.
        return None
    sound = np.flatnonzero(losses <= loss - _PLAIN_OUTAGE)
    if loss == 1 or len(sound):
        return int(sound[-1]) + 1 if len(sound) else 0
    if len(losses) < 2:
        return None
    paired = np.where(excused & (series.answered < 1), 1, series.paired(answered))
    history = History(paired, graded=bool((paired % 1 > 0).any()))
    finding = (judge_pair if one_look else judge_history)(history, share) or judge_summaries(summarise(answered), share)
    if finding and finding.state == "fell" and loss - np.nanmean(losses[finding.before]) > _SMALLEST_OUTAGE:
        return finding.start
    return None
