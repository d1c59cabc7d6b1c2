"""The view model of a case's evidence: one answer, or two with their differences."""

from collections.abc import Callable
from typing import Any

import msgspec

from hotlstore.analysis.verdicts.series import Series
from hotlstore.evidence.cases import RunEvidence
from hotlstore.evidence.words import Edit, word_diff
from hotlstore.reports import commands
from hotlstore.runs.origin import CaseEvidence
from hotlstore.support.errors import HotlError

Opener = Callable[[str, str], RunEvidence]
"""Given a run's ID and a case's, opens enough of the run to read that case."""

_COMPARED = ("prompt", "input", "target", "output")
_MESSAGES = 40


class Answer(msgspec.Struct):
    round: str
    evidence: CaseEvidence
    command: str | None = None
    """It prints all of the evidence, and every repetition."""


class AnswerPair(msgspec.Struct):
    before: Answer | None
    after: Answer
    marks: dict[str, list[Edit]]
    """For each text that differs, its pieces: `same`, `removed` or `added`."""


def read_answer(opener: Opener | None, series: Series, at: int, column: int, round_id: str, store: str) -> Answer:
    """Return the evidence behind one cell, from its worst repetition, or else why there is none."""
    cell = series.cell(at, column)
    if cell is None or opener is None:
        why = "a dry run stores no answers" if cell else "this run does not have the case"
        return Answer(round_id, CaseEvidence(absent=why))
    command = commands.show_command(store, cell.run_id, cell.case_id, cell.profile_id)
    input_hash = series.rounds[at].cases.column("input_hash")[series.cells[at, column]]
    try:
        run = opener(cell.run_id, cell.case_id)
        rows = [
            row
            for row in run.rows(cell.case_id)
            if (row.suite, row.profile_id, row.scorer) == (cell.suite, cell.profile_id, cell.scorer)
            and (row.tags or {}).get("variant") == cell.variant
        ]
        same_input = [row for row in rows if row.input_hash == input_hash]
        return Answer(round_id, run.of(run.worst(same_input or rows)), command)
    except HotlError as error:
        return Answer(round_id, CaseEvidence(absent=str(error)), command)


def answer_pair(before: Answer | None, after: Answer) -> AnswerPair:
    texts = {name: (before and getattr(before.evidence, name), getattr(after.evidence, name)) for name in _COMPARED}
    marks = {name: word_diff(old, new) for name, (old, new) in texts.items() if old and new and old != new}
    return AnswerPair(before, after, marks)


def clipped(answer: Answer, characters: int) -> Answer:
    """Return the answer with each text cut to this length, and the middle of a long conversation left out."""

    def clip(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: clip(item) for name, item in value.items()}
        if isinstance(value, list):
            gap = [{"role": "…", "text": f"[{len(value) - _MESSAGES} messages left out]"}]
            is_long = len(value) > _MESSAGES and "role" in value[0]
            return [clip(item) for item in (value[:2] + gap + value[2 - _MESSAGES :] if is_long else value)]
        return f"{value[:characters]}\n[cut short]" if isinstance(value, str) and len(value) > characters else value

    evidence = msgspec.convert(clip(msgspec.to_builtins(answer.evidence)), CaseEvidence)
    return Answer(answer.round, evidence, answer.command)
