"""The view model of one series: its measures round by round, and each case in each round."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache

import msgspec
import numpy as np
from msgspec.structs import replace

from hotlstore.analysis.stats.arrays import Flags, Floats, Ints, mean_present, quotient
from hotlstore.analysis.stats.distributions import student_95
from hotlstore.analysis.stats.paired import wilson
from hotlstore.analysis.verdicts import patterns
from hotlstore.analysis.verdicts.series import Series
from hotlstore.analysis.verdicts.verdict import MEASURES, BrokenCase, Verdict
from hotlstore.evidence.cases import CaseReader
from hotlstore.reports import phrases, sentences, view
from hotlstore.reports.answers import Answer, AnswerPair, Opener, answer_pair, clipped, read_answer
from hotlstore.reports.judging import Judged
from hotlstore.reports.phrases import Phrase
from hotlstore.runs.context import MAIN

_ROUTINE_CHANGES = ("repo_revision", "commit", "telemetry_provenance")
"""They change nearly every night, and would bury the other markers."""
_FLAGS = "bafek"


class RoundView(msgspec.Struct, omit_defaults=True):
    id: str
    time: str
    label: str | None = None
    """What to call it, where that is not its ID."""
    changes: list[Phrase] = []
    branch: str | None = None
    """Unless it is main."""


class Line(msgspec.Struct):
    """One measure's mean in each round, with its 95% interval. NaN is encoded as null."""

    measure: str
    unit: str
    values: Sequence[float]
    lows: Sequence[float]
    highs: Sequence[float]


class CaseView(msgspec.Struct, omit_defaults=True, gc=False):
    case_id: str
    cells: str
    """A letter for each round: `p`ass, `f`ail, `m`ixed, `s`cored with no pass mark, `e`rror, or `-` for no result."""
    flags: str
    """Any of: `b`roke, keeps f`a`iling, `f`ails now, had an `e`rror, fla`k`y."""
    name: str | None = None
    tags: list[str] | None = None
    scores: list[float] | None = None
    """Unless they are all pass or fail."""
    answers: AnswerPair | None = None


class SeriesView(msgspec.Struct, kw_only=True):
    row: view.Row
    sentence: Phrase
    is_pair: bool
    is_history: bool
    rounds: list[RoundView]
    since: int | None
    lines: list[Line]
    lower_is_better: bool
    best: float
    worst: float
    case_count: int
    cases: list[CaseView] = []
    caveat: Phrase | None = None


class History:
    """A verdict and its series, with the rounds from before an accepted baseline too."""

    def __init__(self, judged: Judged, verdict: Verdict, series: Series) -> None:
        self.judged, self.verdict, self.series = judged, verdict, series.earlier_rounds()
        rounds = self.series.rounds
        of_profiles = verdict.baseline_profile_id not in (None, verdict.profile_id)
        self.round_ids = [item.key.profile_id if of_profiles else item.run_id for item in rounds]

    def view(self, row: view.Row | None = None) -> SeriesView:
        """Return the view without its cases. `row` is the overview's, if that is at hand."""
        series, comparison = self.series, self.judged.comparison
        worst, best = series.scale.range[:: 1 if series.higher_is_better else -1]
        row = row or view.row(comparison, self.verdict)
        explanation = row.explanation or view.explanation(comparison, self.verdict, self.judged.location)
        return SeriesView(
            row=replace(row, explanation=explanation),
            sentence=sentences.sentence(self.verdict),
            is_pair=comparison.kind != "history" or comparison.branch != MAIN,
            is_history=comparison.kind == "history",
            rounds=self._rounds(),
            since=self.round_of(self.verdict.since_run_id),
            lines=_lines(series),
            lower_is_better=series.direction is False,
            best=best,
            worst=worst,
            case_count=len(series.case_ids),
        )

    def round_of(self, run_id: str | None) -> int | None:
        """Return the last round that holds this run."""
        rounds = self.series.rounds if run_id else ()
        return next((at for at in reversed(range(len(rounds))) if run_id in rounds[at].run_ids), None)

    def column_of(self, case_id: str, name: str | None) -> int | None:
        """Return a case's column. Its name tells the variants of one case apart."""
        columns = [column for column, other in enumerate(self.series.case_ids) if other == case_id]
        return min(columns, key=lambda column: self._names[column] != name, default=None)

    def urgent_first(self) -> Ints:
        """Return the columns by `_FLAGS` and then by score. Of the broken cases, the flaky ones come last."""
        *others, flaky = self._flags
        return np.lexsort([self.series.quality[-1, : len(flaky)], flaky == others[0], *~np.array(others[::-1])])

    def cases(self, columns: Ints, *, flagged: bool = True) -> list[CaseView]:
        """Finding the flags takes a look at every case, so one case alone is quicker without them."""
        series = self.series
        passed, scores = series.passed[:, columns], series.scores[:, columns]
        kinds = [passed == 1, passed == 0, passed > 0, ~np.isnan(scores), series.answered[:, columns] == 0]
        letters = np.select(kinds, list(b"pfmse"), ord("-")).astype(np.uint8)
        flags = self._flags[:, columns].T.tolist() if flagged else [[]] * len(columns)
        return [
            CaseView(
                series.case_ids[column],
                cells.tobytes().decode(),
                "".join(itertools.compress(_FLAGS, raised)),
                name if (name := self._names[column]) != series.case_ids[column] else None,
                [f"{tag}={values[column]}" for tag, values in series.tags.items() if values[column]] or None,
                None if series.pass_fail and b"s" not in cells.tobytes() else _short(own),
            )
            for column, cells, raised, own in zip(columns.tolist(), letters.T, flags, scores.T, strict=True)
        ]

    def telling_rounds(self, column: int) -> tuple[int | None, int]:
        """Return the rounds that best show a case before and after: as it broke, or else as it is and at its best."""
        series = self.series
        present = np.flatnonzero(series.cells[:, column] >= 0).tolist()
        broken = self._broken.get((series.case_ids[column], series.case_names[column]))
        after = self.round_of(broken.run_id) if broken else None
        after = present[-1] if after is None else after
        quality = np.nan_to_num(series.quality[:, column], nan=-1)
        return max((at for at in present if at < after), key=lambda at: (quality[at], at), default=None), after

    def answer(self, opener: Opener | None, at: int, column: int) -> Answer:
        return read_answer(opener, self.series, at, column, self.round_ids[at], self.judged.location)

    @cached_property
    def _names(self) -> list[str]:
        """The cases' names, numbered where several inputs share an ID and a name."""
        ids, names = self.series.case_ids, self.series.case_names
        if len(set(ids)) == len(ids):
            return names
        counters: dict[tuple[str, str], Iterator[int]] = defaultdict(lambda: itertools.count(1))
        return [
            case[1] if (n := next(counters[case])) == 1 else f"{case[1]} #{n}" for case in zip(ids, names, strict=True)
        ]

    @cached_property
    def _broken(self) -> dict[tuple[str, str], BrokenCase]:
        return {(case.case_id, case.name or case.case_id): case for case in view.broken_cases(self.verdict)}

    @cached_property
    def _flags(self) -> Flags:
        """`_FLAGS` by columns."""
        series, count = self.series, len(self.series.case_ids)
        standing = {case.case_id for case in patterns.standing_failures(series)}
        flaky = {case.case_id for case in patterns.flaky_cases(series, self.verdict)}
        return np.array(
            [
                [case in self._broken for case in zip(series.case_ids, series.case_names, strict=True)],
                [case in standing for case in series.case_ids],
                (series.passed[-1, :count] < 1) & patterns.has_failures(series),
                (series.answered[:, :count] < 1).any(0),
                [case in flaky for case in series.case_ids],
            ],
            bool,
        )

    def _rounds(self) -> list[RoundView]:
        drift = patterns.series_drift(self.series) if self.judged.comparison.kind == "history" else {}
        accepted = self.round_of(self.verdict.accepted.run_id if self.verdict.accepted else None)
        rounds = []
        for at, (name, item) in enumerate(zip(self.round_ids, self.series.rounds, strict=True)):
            changes = [phrases.changed(one) for one in drift.get(at, ()) if one.field not in _ROUTINE_CHANGES]
            label = f"{name} and {len(item.parts) - 1} more" if len(item.parts) > 1 and name == item.run_id else None
            changes += [["accepted as the baseline"]] if at == accepted else []
            branch = item.info.context.branch
            rounds.append(RoundView(name, item.info.recorded_at, label, changes, None if branch == MAIN else branch))
        return rounds


def histories(judged: Judged) -> Iterator[History]:
    """Yield each verdict's history, in the order of the overview's rows."""
    series_of = dict(zip(map(id, judged.comparison.verdicts), judged.series, strict=True))
    return (History(judged, item, series_of[id(item)]) for item in phrases.by_urgency(judged.comparison.verdicts))


def excerpts(judged: Judged, cases: Sequence[tuple[History, int]], characters: int = 4000) -> list[AnswerPair]:
    """Return the start of each case's answers from before and after. A case is a history and a column."""
    reader = CaseReader(judged.store)
    opener: Opener | None = None if judged.comparison.dry_run else lambda run_id, _: reader.run(run_id)
    rounds = [history.telling_rounds(column) for history, column in cases]
    wanted = [
        (history, at, column)
        for (history, column), both in zip(cases, rounds, strict=True)
        for at in both
        if at is not None
    ]
    wanted.sort(key=lambda item: (item[0].series.cell(*item[1:]) or ("",))[0])  # So that each run is opened once.
    answers = {
        (history, at, column): clipped(history.answer(opener, at, column), characters) for history, at, column in wanted
    }
    return [
        answer_pair(None if before is None else answers[history, before, column], answers[history, after, column])
        for (history, column), (before, after) in zip(cases, rounds, strict=True)
    ]


def _lines(series: Series) -> list[Line]:
    """Return the score's line, and one for each measure that was recorded. Tokens stand in where there is no cost."""
    lines = [_line("score", "share" if series.is_share else "score", series.unpaired_scores, series.pass_fail)]
    if series.unpaired_telemetry is not None:
        measures = zip(MEASURES, series.unpaired_telemetry, strict=True)
        recorded = {name: values for name, values in measures if not np.isnan(values).all()}
        lines += [
            _line(name, name, values) for name, values in recorded.items() if name != "tokens" or "cost" not in recorded
        ]
    return lines


def _line(measure: str, unit: str, values: Floats, pass_fail: bool = False) -> Line:
    means, counts = mean_present(values, 1), (~np.isnan(values)).sum(1)
    if unit == "share" and pass_fail:
        return Line(measure, unit, *zip(*map(_pass_rate, means.tolist(), counts.tolist()), strict=True))
    errors = np.sqrt(quotient(mean_present((values - means[:, None]) ** 2, 1), counts - 1))
    reach = errors * [student_95(max(1, count - 1)) for count in counts.tolist()]
    lowest, highest = {"share": (0, 1), "score": (-np.inf, np.inf)}.get(unit, (0, np.inf))
    return Line(measure, unit, *map(_short, (means, (means - reach).clip(lowest), (means + reach).clip(max=highest))))


@lru_cache(4096)
def _pass_rate(mean: float, count: int) -> list[float]:
    """Return it with its interval. Thousands of small series have only a few rates between them."""
    return _short(np.array([mean, *(wilson(mean * count, count) if count > 1 else (np.nan, np.nan))]))


def _short(values: Floats) -> list[float]:
    """Round to what a page can show, so that the digits do not fill it."""
    return [float(f"{value:.5g}") for value in values.tolist()]
