"""Which rounds of a history to compare: past dips and freak rounds would pass for noise, and hide the next drop."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from hotlstore.analysis.stats.arrays import Floats, Ints
from hotlstore.analysis.stats.levels import Contrast

ROUNDS_TO_HOLD = 2
_STEP_Z = 5.0
_SAME_LEVEL_Z = 3.0
_LOW_Z, _LOW_Z_WHEN_YOUNG, _YOUNG = 3.3, 2.6, 3
"""A round that is less low than this is seldom a proven fall."""
_USUAL_SPREAD, _WIDEST_SPREAD = 0.2, 0.45
_RECOVERY_LOG_ODDS = 5.0
_ROUNDS_FOR_A_LEVEL = 8
_ROUNDING = 1e-9


def fallen_rounds(plain: Contrast, fell: Callable[[list[int]], bool]) -> tuple[list[int], int]:
    """Return the earlier rounds that were plain falls, and the latest round that was clearly back from one.

    `fell` says whether the last of some rounds is a proven fall. Each is judged without the falls before it.
    """
    levels, variances = plain.levels.tolist(), _usual_variances(plain).tolist()
    kept, fallen, back = [0], [], 0
    usual, squares, depth = levels[0], 0.0, 0.0
    for at in range(1, len(levels)):
        loss, variance = usual - levels[at], variances[at]
        if at < len(levels) - 1 and loss > 0:
            # Judging is slow, so it is spared for a round that is not plainly low, or that continues a dip.
            continues = 0 < depth < 2 * loss - _ROUNDING
            noise = max(variance, squares / (len(kept) + _YOUNG)) ** 0.5
            is_low = loss > noise * (_LOW_Z if len(kept) > _YOUNG else _LOW_Z_WHEN_YOUNG)
            if continues or (is_low and fell([*kept, at])):
                fallen.append(at)
                depth = depth if continues else loss
                continue
        dip = depth and max(depth, usual - levels[fallen[-1]])
        if dip * (dip / 2 - loss) > _RECOVERY_LOG_ODDS * variance and loss < variance**0.5:
            back, depth = at, 0.0
        kept.append(at)
        squares += loss**2
        usual -= loss / min(len(kept), _ROUNDS_FOR_A_LEVEL)
    return fallen, back


def comparable_rounds(plain: Contrast) -> Ints:
    """Return the rounds at the best level that has held, and those at the present level."""
    levels, rounds = plain.levels, np.arange(len(plain.levels))
    variances = _usual_variances(plain)
    if len(levels) < 3 or (levels**2 / variances).sum() <= _STEP_Z**2:
        return rounds
    if len(levels) > 5:  # The median move between unit normals is 0.954.
        seen = (np.sort(np.abs(np.diff(levels)))[len(levels) // 2 - 1] / 0.954) ** 2
        variances = np.maximum(variances, np.minimum(seen, (1 + plain.swing * _WIDEST_SPREAD**2) / plain.precisions))
    precisions = 1 / variances

    def gain(stretch: Ints, other: Ints) -> float:
        means = [np.average(levels[side], weights=precisions[side]) for side in (stretch, other)]
        return float((means[0] - means[1]) / np.sqrt(1 / precisions[stretch].sum() + 1 / precisions[other].sum()))

    best, *others = np.split(rounds, _steps(levels, precisions))
    if not others:
        return rounds
    present = others.pop()
    for stretch in others:
        if abs(z := gain(stretch, best)) < _SAME_LEVEL_Z:
            best = np.r_[best, stretch]
        elif z > 0 and len(stretch) >= ROUNDS_TO_HOLD:
            best = stretch
    for stretch in reversed(others):
        if stretch[0] <= best[-1] or (z := gain(stretch, present)) >= _SAME_LEVEL_Z:
            break
        if z > -_SAME_LEVEL_Z:
            present = np.r_[stretch, present]
    return np.concatenate([best, present])


def recovery(contrast: Contrast, split: int) -> int | None:
    """Return the round from which scores are clearly more like those before a fall than like those during it."""
    first = split + 1
    precisions = contrast.precisions[first:]
    losses = np.average(contrast.levels[:first], weights=contrast.precisions[:first]) - contrast.levels[first:]
    mass, moment = precisions.cumsum(), (precisions * losses).cumsum()
    depth = np.maximum(moment[:-1] / mass[:-1], 0)
    # The cases' variances include the fall itself, so rounds may scatter less than they imply.
    inflation = min(contrast.inflation(split), float(contrast.scatter(split) + 3) / len(contrast.levels))
    log_odds = depth * (depth * (mass[-1] - mass[:-1]) / 2 - (moment[-1] - moment[:-1])) / inflation
    return first + 1 + int(log_odds.argmax()) if log_odds.max(initial=0) > _RECOVERY_LOG_ODDS else None


def _usual_variances(plain: Contrast) -> Floats:
    # One case's slip is no step, even in a suite that never varied.
    return (1 + plain.swing * _USUAL_SPREAD**2) / plain.precisions + (0.3 / max(1.0, float(plain.cases[-1]))) ** 2


def _steps(levels: Floats, precisions: Floats) -> list[int]:
    """Circular binary segmentation: cut out the stretch that differs most from the rest, and repeat in each part."""
    steps: list[int] = []
    pending = [(0, len(levels))]
    while pending:
        low, high = pending.pop()
        weights = precisions[low:high]
        mass = np.concatenate([[0], weights.cumsum()])
        moment = np.concatenate([[0], (weights * (levels[low:high] - weights @ levels[low:high] / mass[-1])).cumsum()])
        inside = mass - mass[:, None]
        information = inside * (mass[-1] - inside) / mass[-1]
        fit = (moment - moment[:, None]) ** 2 / np.where(information > 0, information, np.inf)
        if fit.max() > _STEP_Z**2:
            cuts = sorted({low + int(cut) for cut in np.unravel_index(fit.argmax(), fit.shape)} - {low, high})
            steps += cuts
            pending += pairwise([low, *cuts, high])
    return sorted(steps)
