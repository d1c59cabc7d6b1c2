"""`diff`: which cases broke and which were fixed between two runs, with their answers."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np

from hotlstore.analysis.stats.arrays import quotient
from hotlstore.analysis.verdicts.histories import directions, histories
from hotlstore.analysis.verdicts.observations import Digester, Field
from hotlstore.analysis.verdicts.rivals import as_lineups, run_pairs
from hotlstore.analysis.verdicts.rules import Rules, Selection
from hotlstore.analysis.verdicts.series import Series
from hotlstore.analysis.verdicts.verdict import Changed
from hotlstore.evidence.cases import Answer, RunEvidence
from hotlstore.evidence.words import Edit, cause_key, cause_line, word_diff
from hotlstore.runs.refs import as_store
from hotlstore.runs.selection import find_run
from hotlstore.runs.settings import load_settings
from hotlstore.runs.table import Row
from hotlstore.store import Location, Store
from hotlstore.support.errors import InputError

_PROMPTS_COMPARED = 50


class ScoreChange(msgspec.Struct):
    scorer: str
    before: float | None
    after: float | None


class CaseDiff(msgspec.Struct):
    """One case of one profile, in both runs."""

    suite: str
    profile_id: str
    case_id: str
    case_name: str | None
    scores: list[ScoreChange]
    """The means over its repetitions, by each scorer that moved. The answers are those of the first."""
    before: Answer
    after: Answer
    words: list[Edit]
    """From the earlier output to the later."""


class Group(msgspec.Struct):
    cause: str | None
    """The error or the grader's reason that the cases share."""
    cases: list[CaseDiff]


class RunDiff(msgspec.Struct, kw_only=True):
    """What differs between two runs. It tests nothing: `compare` says whether the change is noise."""

    before_run_id: str
    after_run_id: str
    compared: int
    changes: list[Changed]
    prompt_words: list[Edit]
    """From the earlier prompt to the later, where it changed and the source has its text."""
    broke: list[Group]
    """Cases that some scorer finds worse, the largest groups and then the largest falls first."""
    fixed: list[Group]
    unchanged: list[CaseDiff]
    """Only a case that was asked for by name."""
    added: list[str]
    removed: list[str]
    undeclared_scorers: list[str]
    """Their names suggest harm and nothing states their direction. A rise is listed as worse."""


class _Move(NamedTuple):
    gain: float
    """As a share of the scores' range. Below zero is worse."""
    scores: ScoreChange
    series: Series
    column: int


def diff_runs(
    store: Store | Location,
    before: str,
    after: str,
    *,
    case_id: str | None = None,
    suites: Iterable[str] = (),
    profiles: Iterable[str] = (),
    scorers: Iterable[str] = (),
    branch: str | None = None,
    words: bool = True,
) -> RunDiff:
    """Compare two runs case by case. With `case_id`, which may be a case's name, give that case whatever it did.

    Without `words`, the outputs are not compared word by word, which is most of the time if they are long.
    """
    opened = as_store(store)
    old, new = (RunEvidence.declared(opened, find_run(opened, name, branch)) for name in (before, after))
    chosen = Selection(*([names] if isinstance(names, str) else list(names) for names in (suites, profiles, scorers)))
    series = _series(old, new, Rules(load_settings(), chosen, today=date.max))
    moves = _moves(series)
    if not (compared := len(moves)):
        raise InputError(
            f"runs {old.run_id!r} and {new.run_id!r} have no case in common, by ID or by input"
            f"{' among those chosen' * any(chosen)}: `hotl-store show` lists what each has"
        )
    if case_id is not None and not (moves := [case for case in moves if case_id in _names(case[0])]):
        raise InputError(f"the two runs do not both have a case {case_id!r}: `hotl-store export` lists their cases")

    def cases(some: Iterable[list[_Move]]) -> list[CaseDiff]:
        some = sorted(some, key=lambda case: -abs(case[0].gain))
        rows = [_rows_to_show(old, new, case[0]) for case in some]
        befores, afters = old.answers([row for row, _ in rows]), new.answers([row for _, row in rows])
        return list(map(partial(_case_diff, words), some, (row for _, row in rows), befores, afters))

    return RunDiff(
        before_run_id=old.run_id,
        after_run_id=new.run_id,
        compared=compared,
        changes=list(dict.fromkeys(change for item in series for change in item.changes(0, 1))),
        prompt_words=_prompt_words(old, new, series),
        broke=_grouped(cases(case for case in moves if case[0].gain < 0), "after"),
        fixed=_grouped(cases(case for case in moves if case[0].gain > 0), "before"),
        unchanged=cases(case for case in moves if case_id is not None and not case[0].gain),
        added=_only_in(1, series),
        removed=_only_in(0, series),
        undeclared_scorers=sorted({item.key.scorer for item in series if item.direction is None}),
    )


def _series(old: RunEvidence, new: RunEvidence, rules: Rules) -> list[Series]:
    """Pair the runs' series and cases as the verdicts do."""
    digests = [Digester(rules).digest(run.table) for run in (old, new)]
    lineups = as_lineups(run_pairs(digests[0], digests[1:]), directions(histories(digests), rules))
    return [
        Series(item.key, item.readings[0], rules, item.direction) for item in lineups if rules.selection.holds(item.key)
    ]


def _moves(all_series: list[Series]) -> list[list[_Move]]:
    """Return each case's moves by all its scorers, with the worst fall first, or else the largest rise."""
    moves: dict[tuple[object, ...], list[_Move]] = defaultdict(list)
    for series in all_series:
        scores, outcomes = series.paired(series.unpaired_scores), series.values[: Field.SCORE]
        quality = series.quality_of(scores)
        # Where the scores do not differ, or one side has none, a new error or a stated failure still counts.
        sound = quotient(series.passes + outcomes[Field.SCORED], outcomes.sum(0))
        gains = np.nan_to_num(quality[1] - quality[0]).round(9)
        gains = np.where(gains != 0, gains, sound[1] - sound[0]).tolist()
        means = np.where(np.isnan(scores), None, scores).T.tolist()  # type: ignore[call-overload]
        for column in np.flatnonzero((series.cells >= 0).all(0)).tolist():
            move = _Move(gains[column], ScoreChange(series.key.scorer, *means[column]), series, column)
            moves[*series.key[:2], series.rounds[1].cases.ids[column]].append(move)
    return [sorted(case, key=lambda move: (move.gain >= 0, -abs(move.gain))) for case in moves.values()]


def _names(move: _Move) -> tuple[str, str]:
    return move.series.case_ids[move.column], move.series.case_names[move.column]


def _rows(run: RunEvidence, series: Series, side: int, column: int) -> list[Row]:
    """Return the repetitions of a case in the earlier run (side 0) or the later."""
    cell = series.cell(side, column)
    assert cell
    asked = series.rounds[side].cases.inputs[series.cells[side, column]]
    rows = [
        row
        for row in run.rows(cell.case_id)
        if (row.suite, row.profile_id, row.scorer) == cell[1:4] and (row.tags or {}).get("variant") == cell.variant
    ]
    return [row for row in rows if asked and row.input_hash == asked[1]] or rows


def _rows_to_show(old: RunEvidence, new: RunEvidence, move: _Move) -> tuple[Row, Row]:
    """Return the repetitions that differ most: for a case that broke, its best before and its worst after."""
    olds, news = _rows(old, move.series, 0, move.column), _rows(new, move.series, 1, move.column)
    return (old.worst(olds), new.best(news)) if move.gain > 0 else (old.best(olds), new.worst(news))


def _case_diff(with_words: bool, moves: list[_Move], after: Row, was: Answer, now: Answer) -> CaseDiff:
    first, second = was.evidence.output, now.evidence.output
    words = word_diff(first, second) if with_words and first and second else []
    scores = [move.scores for move in moves if move.gain or not moves[0].gain]
    return CaseDiff(after.suite, after.profile_id, after.case_id, after.case_name, scores, was, now, words)


def _grouped(cases: list[CaseDiff], failing_side: str) -> list[Group]:
    """Group cases by the error or reason on their failing side. Those that share none come last, together."""
    by_cause: dict[str, list[CaseDiff]] = defaultdict(list)
    causes: dict[str, str] = {}
    for case in cases:
        evidence = getattr(case, failing_side).evidence
        message = evidence.error or evidence.reason or ""
        by_cause[cause_key(message)].append(case)
        causes.setdefault(cause_key(message), cause_line(message))
    shared = sorted(
        (key for key, found in by_cause.items() if key and len(found) > 1), key=lambda key: -len(by_cause[key])
    )
    grouped = {id(case) for key in shared for case in by_cause[key]}
    rest = [case for case in cases if id(case) not in grouped]
    return [Group(causes[key], by_cause[key]) for key in shared] + [Group(None, rest)] * bool(rest)


def _only_in(side: int, all_series: list[Series]) -> list[str]:
    """Return the IDs of the cases that only the earlier run (side 0) has, or only the later."""
    alone = (
        (series, np.flatnonzero((series.cells[side] >= 0) & (series.cells[1 - side] < 0))) for series in all_series
    )
    return sorted({series.case_ids[column] for series, columns in alone for column in columns.tolist()})


def _prompt_words(old: RunEvidence, new: RunEvidence, all_series: list[Series]) -> list[Edit]:
    """Compare the prompts' texts, in the first case of each of the first few series."""
    for series in all_series[:_PROMPTS_COMPARED]:
        for column in np.flatnonzero((series.cells >= 0).all(0))[:1].tolist():
            was, now = (run.of(_rows(run, series, side, column)[0]).prompt for side, run in enumerate((old, new)))
            if was and now and was != now:
                return word_diff(was, now)
    return []
