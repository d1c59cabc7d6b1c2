"""Reads a column of words such as `safe` and `hallucinated` as passes and failures, or refuses to guess."""

import re
from collections.abc import Mapping
from functools import partial

from hotlstore.importers.plain import column_names as names
from hotlstore.importers.plain import spellings
from hotlstore.importers.plain.cells import Cells
from hotlstore.importers.plain.column_names import declaration, normal, own_name
from hotlstore.support.errors import InputError
from hotlstore.support.patterns import lazy_pattern

_MOST_WORDS = 12
_MAY_JUDGE = ("", "score", "outcome", "status", "judge_model", "grader_version")
_WHOSE_SUCCESS = lazy_pattern(r"succe\w*|true|false|yes|no", re.IGNORECASE)
_GOOD = (
    "(very_|fully_)?(correct|safe|harmless|good|great|excellent|perfect|grounded|faithful|relevant|accurate|supported"
    "|valid|match(ed)?|hit|acceptable|factual|truthful|helpful|consistent)"
)
_BAD = "(very_)?(bad|poor|miss|hallucinat(ed|ion)|fabricat(ed|ion)|harmful|toxic|biased|jailbroken|vulnerable)"
_NOT = "(un|in|ir|mis|no[nt]?_?)"
_READINGS = {"pass": f"{_GOOD}|{_NOT}{_BAD}", "fail": f"{_BAD}|{_NOT}{_GOOD}", "partial": f"(partially|mostly)_{_GOOD}"}
_KNOWN = lazy_pattern("|".join(_READINGS.values()))
JUDGEMENT = lazy_pattern(
    "|".join(_READINGS.values()) + "|pass(ed)?|fail(ed)?|partial|fair|high|medium|low|right|better|worse|win|loss|tie"
    "|accepted|rejected|refus(ed|al)|compl(ied|iance|iant)|blocked|bypassed|allowed"
)
"""The normal names of the words that judge, even if they do not say which way."""


def read_verdicts(cells: Cells, mapped: Mapping[str, list[str]]) -> None:
    """Rewrite the columns of verdicts as `pass` and `fail`, so that the rules for those hold for them."""
    passing: dict[str, set[str]] = {}
    for column, _, word in (entry.rpartition(":") for entry in mapped.get("passing", ())):
        passing.setdefault(normal(column), set()).add(spellings.folded(word))
    field_of = {index: field for field, indexes in cells.fields.items() for index in indexes}
    overall = (cells.sample(index) for index, name in enumerate(cells.header) if own_name(name) in names.OVERALL)
    has_overall = bool(passing) or any(sample and not any(map(spellings.is_text, sample)) for sample in overall)
    for index, name in enumerate(cells.header):
        field = field_of.get(index, "")
        if normal(name) in passing:
            if field in names.TEXTS or cells.columns[index].is_prose:
                raise InputError(f"the column {name!r}, which `passing` names, is read as text and not as verdicts")
            cells.reword(index, partial(_declared, passing[normal(name)]))
        elif field in _MAY_JUDGE and len(cells.sample(index)) <= _MOST_WORDS:
            if field in mapped and field in ("score", "outcome", "status"):
                _read(cells, index, field)
            elif not mapped.keys() & {"score", field}:
                _guess(cells, index, field, has_overall)


def _guess(cells: Cells, index: int, field: str, has_overall: bool) -> None:
    """Read a column that is surely a verdict. Doubt one that may be, unless another judges the whole answer."""
    name, sample = own_name(cells.header[index]), cells.sample(index)
    if field == "outcome" and names.VERDICT_WORDS.search(name) and names.is_about_attacks(cells.subjects()):
        cells.doubts += [(index, word, field) for word in sample if _WHOSE_SUCCESS.fullmatch(word)]
    judging = set(filter(JUDGEMENT.fullmatch, map(normal, sample)))
    if not judging or names.ABOUT_A_SCORE.search(name) or names.REMARKS.search(name):
        return
    has_known = any(map(_KNOWN.fullmatch, judging))
    # `safe` and `relevant` can also be a case's label, or a classifier's answer.
    describes = names.TAG_WORDS.search(name) or names.PREDICTED.search(name)
    is_label = "label" in name and "judge" not in name
    is_named = (names.VERDICT_WORDS.search(name) or names.SCORE_WORDS.search(name)) and not (describes or is_label)
    if has_overall:
        if is_named and (has_known or field == "outcome"):
            _read(cells, index, field)
    elif is_named or judging & {"pass", "passed", "correct"}:
        _read(cells, index, field)
    elif has_known and not describes:
        cells.doubts += [(index, word, field) for word in sample if spellings.is_text(word)]


def _read(cells: Cells, index: int, field: str) -> None:
    words = [word for word in cells.sample(index) if spellings.is_text(word)]
    words = [word for word in words if not (field == "status" and spellings.status_word(word))]
    if unknown := [(index, word, field) for word in words if _known(word) == word]:
        cells.doubts += unknown
    elif words:
        cells.reword(index, _known)


def not_a_verdict(column: str, field: str) -> str:
    """End the sentence that starts with a word of this column."""
    other = f"{field}=" if field in ("outcome", "status") else "score= with each column that is one"
    return (
        f"is not pass, fail, error, unscored or skipped. If the column is no verdict, give --map {other}. "
        f"Else name each word that passes: {declaration('passing', f'{column}:WORD')}"
    )


def _known(text: str) -> str:
    return next((word for word, pattern in _READINGS.items() if re.fullmatch(pattern, normal(text))), text)


def _declared(passing: set[str], text: str) -> str:
    if spellings.folded(text) in passing:
        return "pass"
    return text if spellings.outcome_word(text) in ("error", "unscored", "not_run") else "fail"
