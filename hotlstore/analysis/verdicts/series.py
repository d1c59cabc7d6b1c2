"""One suite, profile and scorer over several rounds, as tables of rounds by cases."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hotlstore.analysis.stats.arrays import Flags, Floats, Ints, mean_present, quotient
from hotlstore.analysis.stats.finding import Marks, Reruns
from hotlstore.analysis.verdicts.causes import changes_between, turning_points
from hotlstore.analysis.verdicts.observations import VARIANT, Field
from hotlstore.analysis.verdicts.pairing import case_numbers
from hotlstore.analysis.verdicts.rounds import Round
from hotlstore.analysis.verdicts.rules import Rules, SeriesKey
from hotlstore.analysis.verdicts.scales import PERCENT, Range, find_scale
from hotlstore.analysis.verdicts.verdict import MEASURES, Changed
from hotlstore.runs.table import TAG, ReportedMetric

_MOST_COLUMNS = 4
"""Times the size of the largest round. Cases that are replaced every night must not make the tables grow."""
_MOST_INPUTS_REPLACED = 0.9
"""Where more change at once, it is their common template that was edited."""


class Cell(NamedTuple):
    """A result, by the names under which it is stored."""

    run_id: str
    suite: str
    profile_id: str
    scorer: str
    case_id: str
    variant: str | None


class Series:
    """The columns are the newest round's cases and then, unless it is a `subset`, the latest that it lacks.

    An array called `unpaired_...` has each round's cases in that round's own order, and leaves none out.
    """

    def __init__(
        self,
        key: SeriesKey,
        rounds: Sequence[Round],
        rules: Rules,
        direction: bool | None,
        *,
        subset: bool = False,
        earlier: Sequence[Round] = (),
        clipped: bool = False,
    ) -> None:
        self.key, self.rounds, self.rules, self.subset, self._earlier = key, rounds, rules, subset, earlier
        self.direction = direction
        self.declared = rules.declared(key.scorer, (item.key.scorer for item in reversed(rounds)))
        self._unpaired_tags: dict[str, NDArray[np.object_]] = {}
        self.higher_is_better = bool(direction)
        self.is_uniform = all(item.cases is rounds[0].cases for item in rounds)
        self.has_summaries = any(item.summary for item in rounds)
        self._width = max(1, *(item.cases.size for item in rounds))
        self.unpaired_values = self._stacked([item.values for item in rounds])
        self.values = self.paired(self.unpaired_values)
        """`Field` by rounds by columns."""

        scores = self.unpaired_values[Field.SCORE]
        for at, item in enumerate(rounds) if self.has_summaries else ():
            scores[at, 0] = item.summary.reported if item.summary else scores[at, 0]
        stated = [self._stated_range(item) for item in rounds]
        self.scale = find_scale(key.scorer, scores, stated, self.declared.range, self.higher_is_better)
        self.scale = self.scale.clipped() if clipped else self.scale
        self.is_share, self.span = self.scale.is_share, self.scale.range[1] - self.scale.range[0]
        self.unpaired_scores = self.scale.convert(scores)
        self.scores = self.paired(self.unpaired_scores)
        self.quality = self.quality_of(self.scores)
        self.repetitions = np.fmax(self.values[Field.REPETITIONS], 1)
        self.is_replay = bool(np.count_nonzero(self.values[Field.REPLAYED] > 0)) and self._drop_replays()
        """The newest round only repeats answers from a cache."""
        self.is_complete = not np.count_nonzero(np.isnan(self.quality))
        """Every round has a score for every case."""

    def quality_of(self, scores: Floats) -> Floats:
        """Return scores on the scale from 0, the worst, to 1."""
        low, high = self.scale.range
        quality = (scores - low if self.higher_is_better else high - scores) / self.span
        return np.clip(quality, 0, 1) if self.scale.clips else quality

    def clipped(self) -> "Series":
        """Return the series on the scale of all but its few wild scores."""
        return Series(
            self.key, self.rounds, self.rules, self.direction, subset=self.subset, earlier=self._earlier, clipped=True
        )

    @cached_property
    def subtasks(self) -> list[dict[str, ReportedMetric]]:
        """For each round that is only a group's summary, the means of its subtasks."""
        return [
            {
                metric.metric.removeprefix("mean of "): metric
                for metric in (item.info.reported if item.summary else ())
                if metric.cases and metric.metric.startswith("mean of ")
                if (metric.suite, metric.profile_id, metric.scorer) == item.key
            }
            for item in self.rounds
        ]

    @cached_property
    def flipped_at(self) -> int | None:
        """The round since which the runs state the opposite direction, as after a tool's upgrade."""
        if self.declared.higher_is_better is not None:
            return None
        said = [
            (at, item.parts[-1].scorer.higher_is_better) for at, item in enumerate(self.rounds) if item.info.scorers
        ]
        return next((at + 1 for at, higher in reversed(said[:-1]) if {higher, said[-1][1]} == {True, False}), None)

    def earlier_rounds(self) -> "Series":
        """Return the series with its rounds from before the accepted baseline too."""
        rounds = [*self._earlier, *self.rounds]
        return Series(self.key, rounds, self.rules, self.direction, subset=self.subset) if self._earlier else self

    @cached_property
    def numbers(self) -> Ints:
        """Like an unpaired array: the number that each case has in every round. -1 past a round's end."""
        table = np.full((len(self.rounds), self._width), -1)
        if self.is_uniform:
            table[:, : self.rounds[0].cases.size] = np.arange(self.rounds[0].cases.size)
            return table
        for at, numbers in enumerate(case_numbers([item.cases for item in self.rounds], self.rules.pair_by_id)):
            table[at, : len(numbers)] = numbers
        return table

    @cached_property
    def lifetimes(self) -> tuple[Ints, Ints]:
        """For each case number, the first and the last round that has it."""
        rounds, cells = np.nonzero(self.numbers >= 0)
        numbers = self.numbers[rounds, cells]
        first, last = np.zeros((2, self.numbers.max() + 1), np.intp)
        first[numbers[::-1]], last[numbers] = rounds[::-1], rounds
        return first, last

    @property
    def ids_moved(self) -> bool:
        """Whether some case was found by its input, under another ID than it has now."""
        if self.is_uniform:
            return False
        pairs = {
            (number, key[1])
            for at in {item.cases: at for at, item in enumerate(self.rounds)}.values()
            for number, key in zip(self.numbers[at].tolist(), self.rounds[at].cases.ids, strict=False)
        }
        return len(pairs) > len(self.lifetimes[0])

    @cached_property
    def cells(self) -> Ints:
        """Rounds by columns: the place of the column's case among the round's cases, or -1."""
        if self.is_uniform:
            return self.numbers
        first, last = self.lifetimes
        kept = self.numbers[-1, : self.rounds[-1].cases.size]
        if not self.subset:
            newest = len(self.rounds) - 1
            lacked = np.flatnonzero((last < newest) & ((first < last) | (last == newest - 1)))
            kept = np.r_[kept, lacked[np.argsort(-last[lacked], kind="stable")]][: _MOST_COLUMNS * self._width]
        column_of = np.full(len(first) + 1, -1)
        column_of[kept] = np.arange(len(kept))
        rounds, places = np.nonzero(column_of[self.numbers] >= 0)
        table = np.full((len(self.rounds), max(1, len(kept))), -1)
        table[rounds, column_of[self.numbers[rounds, places]]] = places
        return table

    def paired(self, unpaired: Floats) -> Floats:
        """Arrange an unpaired array, or several, by columns."""
        if self.is_uniform and not self.has_summaries:
            return unpaired
        return np.where(self.cells >= 0, unpaired[..., np.arange(len(self.rounds))[:, None], self.cells], np.nan)

    def cell(self, at: int, column: int) -> Cell | None:
        if (place := int(self.cells[at, column])) < 0:
            return None
        part, (variant, case_id, _) = self.rounds[at].part_of(place), self.rounds[at].cases.ids[place]
        return Cell(part.info.run_id, *part.stored, case_id, variant)

    def run_of(self, at: int, column: int) -> str:
        """Return the ID of the run that holds this case in this round."""
        found = self.rounds[at]
        return found.part_of(self.cells[at, column]).info.run_id if len(found.parts) > 1 else found.run_id

    def latest(self, name: str) -> list[Any]:
        """Return each column's value in a column of the run table, as the last round with the two has it."""
        if self.is_uniform:
            return self.rounds[-1].cases.column(name)
        has_column = np.array([[name in item.cases.column_names] for item in self.rounds])
        rounds = len(self.rounds) - 1 - ((self.cells >= 0) * (1 + has_column))[::-1].argmax(0)
        places = self.cells[rounds, np.arange(len(rounds))]
        values = {at: self.rounds[at].cases.column(name) for at in set(rounds.tolist())}
        return [values[at][place] for at, place in zip(rounds.tolist(), places.tolist(), strict=True) if place >= 0]

    @cached_property
    def case_ids(self) -> list[str]:
        return self.latest("case_id")

    @cached_property
    def case_names(self) -> list[str]:
        names = [name or case_id for name, case_id in zip(self.latest("case_name"), self.case_ids, strict=True)]
        if len(set(variants := self.latest(VARIANT))) < 2:
            return names
        return [f"{name} ({variant})" if variant else name for name, variant in zip(names, variants, strict=True)]

    @cached_property
    def tags(self) -> dict[str, list[str | None]]:
        """Taking a tag away must not clear a slice's regression, so those of earlier rounds count too."""
        every = {item.cases for item in self.rounds}
        names = {name for cases in every for name in cases.column_names if name.startswith(TAG)}
        return {name.removeprefix(TAG): self.latest(name) for name in sorted(names)}

    def unpaired_tag(self, tag: str) -> NDArray[np.object_]:
        if tag not in self._unpaired_tags:
            self._unpaired_tags[tag] = table = np.full(self.numbers.shape, None, object)
            for at, item in enumerate(self.rounds):
                table[at, : item.cases.size] = item.cases.column(TAG + tag)
        return self._unpaired_tags[tag]

    @cached_property
    def replaced_inputs(self) -> Flags:
        """Rounds by columns: the case has another input than in the round before, though most others do not."""
        table = np.zeros(self.cells.shape, bool)
        for at, (old, new) in enumerate(pairwise(item.cases for item in self.rounds), 1):
            if old is not new and any(old.inputs) and any(new.inputs) and not self.rules.pair_by_id:
                both = np.flatnonzero((self.cells[at - 1 : at + 1] >= 0).all(0))
                inputs = [
                    (old.inputs[was], new.inputs[now]) for was, now in self.cells[at - 1 : at + 1, both].T.tolist()
                ]
                table[at, both] = [bool(was and now and was[1] != now[1]) for was, now in inputs]
                table[at] &= table[at].sum() <= _MOST_INPUTS_REPLACED * len(both)
        return table

    @cached_property
    def clusters(self) -> Ints | None:
        """Each column's cluster, numbered from 0. None if no two share one."""
        if not any("cluster" in item.cases.column_names for item in self.rounds[-2:]):
            return None
        numbers: dict[object, int] = {}
        names = (name or column for column, name in enumerate(self.latest("cluster")))
        clusters = np.array([numbers.setdefault(name, len(numbers)) for name in names], np.intp)
        return clusters if len(numbers) < len(clusters) else None

    @cached_property
    def unpaired_answered(self) -> Floats:
        """The share of each case's repetitions that got a score."""
        return quotient(self.unpaired_values[: Field.ERROR].sum(0), self.unpaired_values[: Field.SCORE].sum(0))

    @cached_property
    def answered(self) -> Floats:
        return self.paired(self.unpaired_answered)

    @cached_property
    def passes(self) -> Floats:
        """How many repetitions passed. A run that took the scorer's direction the other way has them as failures."""
        passes: Floats = self.values[Field.PASS].copy()
        for at, item in enumerate(self.rounds):
            guessed = item.key.scorer in item.info.unstated_outcomes and item.parts[-1].scorer.higher_is_better is None
            if guessed and self.direction is False and self.declared.higher_is_better is None:
                passes[at] = self.values[Field.FAIL, at]
        return passes

    @cached_property
    def passed(self) -> Floats:
        """The share of the repetitions with a score that passed. NaN where none passed or failed."""
        decided = (self.values[: Field.SCORED].sum(0) > 0) & ~np.isnan(self.scores)
        return quotient(self.passes, np.where(decided, self.values[: Field.ERROR].sum(0), 0))

    @cached_property
    def pass_fail(self) -> bool:
        """Every answer has the best score or the worst."""
        if not (self.is_share or self.scale.others or self.scale.range == PERCENT):
            return False
        wins = self.quality * self.repetitions
        return not np.count_nonzero(np.abs(wins - np.rint(wins)) > 1e-9)

    @cached_property
    def unpaired_telemetry(self) -> Floats | None:
        if all(item.usage is None for item in self.rounds):
            return None
        unknown = np.zeros((len(MEASURES), 0))
        return self._stacked([unknown if item.usage is None else item.usage for item in self.rounds])

    @cached_property
    def telemetry(self) -> Floats:
        """`MEASURES` by rounds by columns."""
        if self.unpaired_telemetry is None:
            return np.full((len(MEASURES), *self.scores.shape), np.nan)
        return self.paired(self.unpaired_telemetry)

    @cached_property
    def means(self) -> Floats:
        """Each round's plain mean score."""
        return mean_present(self.unpaired_scores, 1)

    @cached_property
    def marked(self) -> Marks:
        return turning_points(self.rounds)

    @cached_property
    def reruns(self) -> Reruns | None:
        if not any(item.reruns for item in self.rounds):
            return None
        totals, counts = np.zeros((2, *self.unpaired_scores.shape))
        for at, item in enumerate(self.rounds):
            places = {key: place for place, key in enumerate(item.cases.ids)} if item.reruns else {}
            for rerun in item.reruns:
                for key, (score, count, replayed) in zip(rerun.cases.ids, rerun.values[Field.SCORE :].T, strict=True):
                    if key in places and count and not replayed:
                        totals[at, places[key]] += score * count
                        counts[at, places[key]] += count
        quality = self.quality_of(self.scale.convert(quotient(totals, counts))).clip(0, 1)
        return Reruns(*np.nan_to_num(self.paired(np.array([quality * counts, counts]))))

    def changes(self, earlier: int, later: int) -> list[Changed]:
        old, new = self.rounds[earlier], self.rounds[later]
        was, now = ((item.key, item.facts, item.info.context.commit, item.info.context.labels) for item in (old, new))
        if old.cases is new.cases and was == now:
            return []
        return changes_between(old, new, self.numbers[earlier], self.numbers[later])

    def _stated_range(self, item: Round) -> Range | None:
        """An earlier declaration counts only if it is still in force, since it may have been corrected."""
        then = item.info.context.ranges.get(item.key.scorer)
        return item.parts[-1].scorer.range or (then if then == self.declared.range else None)

    def _stacked(self, arrays: list[Floats]) -> Floats:
        if all(array.shape[1] == self._width for array in arrays):
            return np.array(arrays).swapaxes(0, 1)
        table = np.full((len(arrays[0]), len(arrays), self._width), np.nan)
        for at, array in enumerate(arrays):
            table[:, at, : array.shape[1]] = array
        return table

    def _drop_replays(self) -> bool:
        """Blank cached answers, unless they are the first of their cases or of an edit, or now score worse."""
        self.scores, last = self.scores.copy(), np.full(self.scores.shape[1], np.nan)
        repeats: Flags
        for at, quality in enumerate(self.quality):
            repeats = (self.values[Field.REPLAYED, at] > 0) & ~np.isnan(quality - last)
            moves = (quality - last)[repeats]
            # A merge replays what its pull request asked, and a revert what was asked before. Each sets a level.
            if moves.sum() > -1e-9 and not (at in self.marked and moves.any()):
                quality[repeats] = self.scores[at, repeats] = np.nan
            last = np.where(np.isnan(quality), last, quality)
        return bool(repeats.any() and np.isnan(self.quality[-1]).all())
