"""Chooses the tests for a series or a slice of it, with the best pairing there is, and runs them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hotlstore.analysis.stats.arrays import Flags, Floats, Ints, mean_present
from hotlstore.analysis.stats.finding import NO_CASES, Finding, History, Reruns
from hotlstore.analysis.stats.history import judge_history
from hotlstore.analysis.stats.pairs import judge_pair
from hotlstore.analysis.stats.unpaired import Summaries, judge_summaries, summarise
from hotlstore.analysis.verdicts.scales import PERCENT
from hotlstore.analysis.verdicts.series import Series

_SUBTASK = "subtask"
_MOSTLY = 0.9
_SHARE_TO_RECOVER = 0.75
"""Of a drop, where no case is left to test whether it has gone."""
_RETIREMENTS_TRIED = 3
_MOST_SLICES_OF_A_TAG = 200
_FEWEST_CASES_IN_A_SLICE = 3


class Scope(NamedTuple):
    """The cases that have one value of a tag."""

    tag: str
    value: str
    columns: Ints


class Assessment(NamedTuple):
    finding: Finding
    before: float
    """The mean quality of the rounds on each side of the finding."""
    after: float
    quality: Floats | None
    """The rounds by cases that were tested. None for an unpaired test."""
    moves: Floats | None
    """How each case's mean quality changed."""
    carried: bool = False
    """Broken cases that have since been removed, skipped or replaced were counted as they last were."""


def slices(series: Series) -> list[Scope]:
    found = []
    for tag, values in series.tags.items() if len(series.rounds) > 1 else ():
        columns: dict[str, list[int]] = {}
        for column, value in enumerate(values):
            if value is not None:
                columns.setdefault(value, []).append(column)
        if len(columns) <= _MOST_SLICES_OF_A_TAG:
            found += [
                Scope(tag, value, np.array(members))
                for value, members in sorted(columns.items())
                if _FEWEST_CASES_IN_A_SLICE <= len(members) < len(values)
            ]
    if series.has_summaries and len(series.rounds) > 1 and len(series.subtasks[-1]) > 1:
        known = {scope.value for scope in found if scope.tag == _SUBTASK}
        found += [Scope(_SUBTASK, name, NO_CASES) for name in sorted(series.subtasks[-1].keys() - known)]
    return found


def assess(series: Series, share: float, one_look: bool, scope: Scope | None = None) -> Assessment | None:
    """Test the newest round, within `share` of the error budget. None if it cannot be compared with any other."""
    if len(series.rounds) < 2:
        return None
    if series.direction is not None:
        return _Tests(series, scope, one_look, flipped=False).worst(share)
    # A rise is soon taken as the new level, and a fall never is. Either could be the bad one.
    found = _Tests(series, scope, one_look, flipped=False).worst(share / 2)
    flipped = _Tests(series, scope, one_look, flipped=True).worst(share / 2)
    if not (flipped and flipped.finding.state == "fell"):
        return found
    finding, (low, high) = flipped.finding, flipped.finding.interval
    finding = finding._replace(state="rose", delta=-finding.delta, interval=(-high, -low))
    quality, moves = flipped.quality, flipped.moves
    arrays = (None, None) if quality is None or moves is None else (1 - quality, -moves)
    return Assessment(finding, 1 - flipped.before, 1 - flipped.after, *arrays)


class _Tests:
    def __init__(self, series: Series, scope: Scope | None, one_look: bool, flipped: bool) -> None:
        self._series, self._scope, self._flipped = series, scope, flipped
        self._judge = judge_pair if one_look else judge_history
        self._columns = columns = scope.columns if scope else slice(None)
        quality = series.quality[:, columns]
        self._history = History(
            1 - quality if flipped else quality,
            series.repetitions[:, columns],
            None if series.clusters is None else series.clusters[columns],
            not series.pass_fail,
            series.marked,
            None if flipped or not series.reruns else Reruns(*(side[:, columns] for side in series.reruns)),
        )
        if series.is_replay:
            self._history = _until(self._history, int(np.flatnonzero(~np.isnan(series.quality).all(1))[-1]))

    def worst(self, share: float) -> Assessment | None:
        """Return a test that shows a fall or, with none, the one that covers the newest round best."""
        loose = self._unpaired_cases()
        paired = self._paired(self._history, share if loose is None else share / 2)
        unpaired = None if loose is None else self._unpaired(loose, share / 2 if paired else share)
        if falls := [found for found in (paired, unpaired) if found and found.finding.state == "fell"]:
            return min(falls, key=lambda found: found.finding.start)
        if not (self._series.is_complete and self._series.is_uniform) and (standing := self._standing(share)):
            return standing
        if not (paired and unpaired):
            return paired or unpaired
        seen = ~np.isnan(self._history.values)
        well_paired = seen[:-1, seen[-1]].any(0).mean() >= _MOSTLY if seen[-1].any() else True
        return paired if well_paired else min(paired, unpaired, key=lambda found: found.finding.interval[0])

    def _paired(self, history: History, share: float) -> Assessment | None:
        if len(history.values) < 2 or not (finding := self._judge(history, share)):
            return None
        old, new = mean_present(history.values[finding.before]), mean_present(history.values[finding.after])
        moves = new - old
        if not self._series.is_complete:
            old, new = old[~np.isnan(moves)], new[~np.isnan(moves)]
        if not (count := len(old)):
            return None
        return Assessment(finding, float(old.sum()) / count, float(new.sum()) / count, history.values, moves)

    def _unpaired_cases(self) -> Flags | None:
        """Mark, like an unpaired array, the cases that came or went, if enough were replaced to need a test."""
        series = self._series
        if series.has_summaries:
            return None if self._scope and self._scope.tag != _SUBTASK else np.ones(series.numbers.shape, bool)
        if series.is_uniform:
            return None
        (first, last), count = series.lifetimes, len(series.rounds)
        in_scope = self._in_scope()
        cases = np.zeros(len(first) + 1, bool)
        cases[series.numbers[in_scope]] = True
        current = cases[:-1] & (last == count - 1)
        gone_before = np.cumsum(np.bincount(last[cases[:-1]], minlength=count))[:-1]
        new_since = np.cumsum(np.bincount(first[current], minlength=count)[::-1])[::-1][1:]
        if np.minimum(gone_before, new_since).max() < max(1, (1 - _MOSTLY) * current.sum()):
            return None
        came_or_went: Flags = np.append((first > 0) | (last < count - 1), False)[series.numbers]
        return in_scope & came_or_went

    def _in_scope(self) -> Flags:
        present: Flags = self._series.numbers >= 0
        return present & (self._series.unpaired_tag(self._scope.tag) == self._scope.value) if self._scope else present

    def _unpaired(self, loose: Flags, share: float) -> Assessment | None:
        series = self._series
        scores, reported = series.unpaired_scores, [item.summary for item in series.rounds]
        if self._scope and series.has_summaries:
            reported = [own.get(self._scope.value) for own in series.subtasks]
            stated = series.scale.convert(np.array([metric and metric.reported for metric in reported], float))
            scores = np.where(self._in_scope(), scores, np.nan)
            scores[:, 0] = np.fmax(scores[:, 0], stated)
        quality = series.quality_of(scores)[: len(self._history.values)]
        quality, loose = 1 - quality if self._flipped else quality, loose[: len(quality)]
        means, errors, counts = summarise(np.where(loose, quality, np.nan))
        for at, metric in enumerate(reported[: len(quality)]):
            if metric:
                errors[at] = (metric.standard_error or np.nan) / series.scale.span_of(at)
                # Only a share's error follows from its mean and its count.
                counts[at] = (metric.cases or np.nan) if series.is_share or series.scale.range == PERCENT else np.nan
        # Rounds that are known to share cases say nothing of how much other cases would differ.
        may_repeat = series.has_summaries or np.array_equal(*series.lifetimes)
        if not (finding := judge_summaries(Summaries(means, errors, counts), share, self._history.marked, may_repeat)):
            return None
        whole = quality if series.has_summaries else np.where(self._in_scope()[: len(quality)], quality, np.nan)
        scored = ~np.isnan(whole[-1])
        weight = float(loose[-1, scored].mean())
        low, high = finding.interval
        finding = finding._replace(delta=finding.delta * weight, interval=(low * weight, high * weight))
        after = float(mean_present(whole[finding.after].ravel()))
        return Assessment(finding, after - finding.delta, after, None, None)

    def _standing(self, share: float) -> Assessment | None:
        """Find a regression that stood when some of its broken cases were removed, skipped or replaced."""
        history, values = self._history, self._history.values
        retirements = sorted(self._retirements(), key=lambda item: -item[0])
        if not retirements:
            return None
        usual = mean_present(values)
        losses = {at: float(np.nansum(usual[columns] - values[at, columns])) for at, columns in retirements}
        for at in sorted(losses, key=lambda at: -losses[at])[:_RETIREMENTS_TRIED]:
            stood = self._paired(_until(history, at), share) if losses[at] > 0 else None
            if not (stood and stood.finding.state == "fell"):
                continue
            seen = ~np.isnan(values)
            if seen[-1].any() and not seen[: at + 1, seen[-1]].any():  # Every case is new, so only means can tell.
                goal = stood.after + _SHARE_TO_RECOVER * (stood.before - stood.after)
                since = mean_present(values[at + 1 :], 1)
                back = since[~np.isnan(since)] >= goal
                if back.any() and not back[0]:  # Cases that were high from their first round may just be easier.
                    continue
            filled, tries = values.copy(), np.array(history.repetitions)
            for last, columns in retirements:
                if last >= stood.finding.start:
                    filled[last + 1 :, columns], tries[last + 1 :, columns] = (
                        values[last, columns],
                        tries[last, columns],
                    )
            found = self._paired(history._replace(values=filled, repetitions=tries), share)
            if found and found.finding.state == "fell":
                return found._replace(carried=True)
        return None

    def _retirements(self) -> Iterator[tuple[int, Ints]]:
        """Yield each round after which some cases were never scored again, or were given other inputs, with them."""
        series, seen = self._series, ~np.isnan(self._history.values)
        last = np.where(seen.any(0), len(seen) - 1 - seen[::-1].argmax(0), len(seen) - 1)
        replaced = series.replaced_inputs[: len(seen), self._columns]
        for at in range(len(seen) - 1):
            if len(columns := np.flatnonzero((last == at) | (replaced[at + 1] & seen[at]))):
                yield at, columns


def _until(history: History, last: int) -> History:
    rounds = slice(last + 1)
    return history._replace(
        values=history.values[rounds],
        repetitions=np.asarray(history.repetitions)[rounds],
        reruns=history.reruns and Reruns(*(side[rounds] for side in history.reruns)),
    )
