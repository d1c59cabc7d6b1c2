"""Works out each row's outcome and score from a plain file's score, outcome, status and error columns."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

from hotlstore.importers.plain import spellings
from hotlstore.importers.plain.cells import Cells
from hotlstore.importers.plain.column_names import (
    DIRECTION,
    FIELDS,
    declaration,
    is_attack_success,
    is_log_of_calls,
    meaning,
    normal,
    scorer_name,
)
from hotlstore.importers.plain.spellings import Score
from hotlstore.importers.plain.verdict_words import not_a_verdict
from hotlstore.runs.packed import like
from hotlstore.runs.row_checks import SCORE_OF
from hotlstore.runs.scorers import WITH_SCORE, Outcome, Scorer
from hotlstore.support.patterns import lazy_pattern

OUTCOME_SCORER = "outcome"

_NO_ERROR = {*spellings.BLANKS, "false", "0", "0.0", "no", "{}", "[]"}
_SENTINELS = (-1, -9, -99, -100, -999, -9999)
_SIGNED = lazy_pattern(r"reward|prefer|sentiment|delta|diff|vote|cosine|correl|advantage|logprob|likelihood|polarity")
_UNSIGNED = lazy_pattern(r"correct|acc|pass|match|f1|precision|recall|success|valid|faithful|relevan|^em$")


def scorer_columns(
    cells: Cells,
    mark: str | None,
    signs: Mapping[str, str],
    notes: list[str],
    known: dict[str, Scorer],
    are_mapped: bool,
) -> Iterator[dict[str, Sequence[Any]]]:
    """Yield each scorer's `scorer`, `outcome`, `score` and `raw_score` columns. Stated directions go into `known`."""
    scores = cells.fields.get("score", [])
    verdicts = cells.field("outcome", partial(_outcome, cells, "outcome")) or [None]
    status = cells.field("status", partial(_status if scores or "outcome" in cells.fields else _only_status, cells))
    status = status or [None]
    errors = cells.field("error", lambda text: spellings.folded(text) not in _NO_ERROR) or [False]
    stated = cells.by_row(_stated, verdicts, status)
    # The source's own verdict can fall while its scores stay level.
    has_verdict = not scores or any(verdicts) or "pass" in status or ("fail" in status and all(status))
    names = {index: normal(cells.header[index]) for index in scores}
    taken = set(names.values())
    overall = min(filter(FIELDS["outcome"].__contains__, taken), key=meaning, default=None)
    for index in sorted(scores, key=names.__getitem__):
        name = scorer_name(cells.header[index])
        name = names[index] if name in taken else name
        if name == overall and not are_mapped and is_attack_success(name, cells.subjects()):
            name = f"attack_{name}"
        elif name == overall and not (are_mapped or has_verdict):
            name = OUTCOME_SCORER  # As on a night when its marks are all 0 or 1.
        if index in cells.reworded:
            known[name] = Scorer(higher_is_better=True)
        elif direction := stated_direction(cells.header[index]):
            known[name] = direction
        numbers = cells.bare_numbers(index, mark)
        words = None if numbers else cells.converted(index, lambda text: spellings.score(text, mark))
        numbers = numbers or _part(words or [], 0)
        sentinel = _sentinel(cells, index, name, numbers, signs.get(names[index]))
        if sentinel is not None:
            notes.append(f"{sentinel:g} in {cells.header[index]} is taken for no score")
            numbers = without(numbers, sentinel)
        # One verdict on the row cannot speak for each of several scores.
        own = stated if len(scores) == 1 else [None if outcome in SCORE_OF else outcome for outcome in stated]
        if words or any(own) or any(errors):
            named, raw = (_part(words, 1), _part(words, 2)) if words else ([None], [None])
            found = _columns(cells.by_row(_judged, numbers, named, raw, own, errors))
        else:
            outcomes = ["unscored" if number is None else "scored" for number in numbers]
            found = {"outcome": outcomes, "score": numbers, "raw_score": [None]}
        yield {"scorer": [name], **found}
    if has_verdict:
        yield {"scorer": [OUTCOME_SCORER], **_columns(cells.by_row(_verdict, stated, errors))}


def stated_direction(name: str) -> Scorer | None:
    """Return what a name such as `Drift (lower is better)` says of its scorer."""
    if not (found := DIRECTION.search(name)):
        return None
    return Scorer(bool(found["up"]) if found["arrow"] else bool(found["high"]) == bool(found["good"]))


def directions_by_row(cells: Cells, scorers: Sequence[str]) -> dict[str, Scorer]:
    """Return what a column such as `higher_is_better` says of each row's scorer."""
    found = {}
    for field in cells.fields.keys() & {"higher_is_better", "lower_is_better"}:
        flags = cells.full(cells.converted(cells.fields[field][0], spellings.outcome_word))
        for name, flag in dict.fromkeys(zip(cells.full(scorers), flags, strict=True)):
            if flag in SCORE_OF:
                found[name] = Scorer(higher_is_better=(flag == "pass") == (field == "higher_is_better"))
    return found


def without(numbers: Sequence[float | None], sentinel: float) -> Sequence[float | None]:
    return like(numbers, lambda page: [None if number == sentinel else number for number in page])


def _part(rows: Sequence[Score], at: int) -> Sequence[Any]:
    return like(rows, lambda page: list(map(itemgetter(at), page)))


def _columns(rows: Sequence[Score]) -> dict[str, Sequence[Any]]:
    return {name: _part(rows, at) for at, name in enumerate(("score", "outcome", "raw_score"))}


def _stated(verdict: Outcome | None, status: Outcome | None) -> Outcome | None:
    return status if status in ("error", "not_run") else verdict or status


def _verdict(stated: Outcome | None, error: bool) -> Score:
    return SCORE_OF.get(stated or ""), stated or ("error" if error else "unscored"), None


def _judged(number: float | None, named: Outcome | None, raw: str | None, stated: Outcome | None, error: bool) -> Score:
    if stated and (stated not in WITH_SCORE or number is not None):
        return number if stated in WITH_SCORE else None, stated, raw
    if error and not number:  # Harnesses write 0 for a call that broke.
        return None, "error", raw
    return number, named or ("unscored" if number is None else "scored"), raw


def _sentinel(cells: Cells, index: int, name: str, numbers: Sequence[float | None], sign: str | None) -> float | None:
    """Return the number that stands for no score in this column, such as -1 among marks from 1 to 5."""
    lowest = min(filter(None, numbers), default=0)
    if lowest not in _SENTINELS:
        return None
    if sign:
        return lowest if sign == "unsigned" else None
    others = {number for number in numbers if number is not None} - {lowest}
    if _SIGNED.search(name) or min(others, default=0) < 0:
        return None
    if lowest == -1 and 1 in others and others <= {0, 1} and not _UNSIGNED.search(name):
        text = next(text for text in cells.sample(index) if spellings.rough_number(text) == -1)
        advice = declaration("unsigned", cells.header[index])
        cells.refuse(index, text, f"may stand for no score, or be the worst one. For none (else `signed`), {advice}")
    return lowest


def _outcome(cells: Cells, field: str, text: str) -> Outcome | None:
    if spellings.folded(text) in spellings.BLANKS:
        return None
    if outcome := spellings.outcome_word(text):
        return outcome
    raise ValueError(not_a_verdict(cells.header[cells.fields[field][0]], field))


def _status(cells: Cells, text: str) -> Outcome | None:
    word = spellings.status_word(text)
    return (
        None
        if word == "finished" or spellings.folded(text) in spellings.BLANKS
        else word or _outcome(cells, "status", text)
    )


def _only_status(cells: Cells, text: str) -> Outcome | None:
    if is_attack_success(text, cells.subjects()):
        raise ValueError(not_a_verdict(cells.header[cells.fields["status"][0]], "status"))
    of_calls = is_log_of_calls(cells.header)
    if spellings.status_word(text) == "finished" and (of_calls or not spellings.outcome_word(text)):
        raise ValueError(f"does not say whether the case passed: {declaration('score', 'COLUMN')}")
    return "pass" if spellings.outcome_word(text) == "pass" else _status(cells, text)
