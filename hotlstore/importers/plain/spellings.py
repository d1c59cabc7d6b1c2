"""Numbers, dates, outcomes and names as people and spreadsheets spell them. A `ValueError` ends the sentence
that starts with the value."""

import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Literal

from hotlstore.importers.base import DateOrder, raw_score
from hotlstore.runs.row_checks import SCORE_OF
from hotlstore.runs.scorers import Outcome
from hotlstore.support.errors import InputError
from hotlstore.support.patterns import lazy_pattern
from hotlstore.support.times import utc_time

BLANKS = frozenset(("", "nan", "n/a", "na", "#n/a", "<na>", "null", "none", "-", "--", "\u2013", "\u2014"))

_LONGEST_SCORE = 60
_WORDS: dict[Outcome, str] = {
    "pass": "pass passed true yes y t 1 1.0 correct c success succeeded ok resolved \u2713 \u2714 \u2705 wahr vrai",
    "fail": "fail failed failure false no n f 0 0.0 incorrect i wrong unresolved \u2717 \u2718 \u274c falsch faux",
    "error": "error errored err exception timeout timed_out crash crashed",
    "unscored": "unscored ungraded unknown inconclusive",
    "not_run": "not_run notrun skip skipped pending cancelled canceled",
}
_OUTCOMES = {word: outcome for outcome, words in _WORDS.items() for word in words.split()}

# As a status these say that the call ended, and nothing of the answer.
_FINISHED = {"ok", "success", "succeeded", "completed", "complete", "done", "finished", "200", "scored", "graded"}
_BROKEN = lazy_pattern(r"[45][0-9][0-9]|(\w+[ _-])*\w*(error|exception|timeout|limit(ed)?)\b.*")
# These say whether something is so, and not whether that is good.
_TRUTHS = {"true", "yes", "y", "t", "wahr", "vrai", "false", "no", "n", "f", "falsch", "faux"}
_REMARKED = lazy_pattern(r"(?:[\u2705\u2713-\u274c]\ufe0f? ?|\[)?(pass(?:ed)?|fail(?:ed)?|error|skipped)([]:]| [-(]|$)")
_OUT_OF = lazy_pattern(r"([0-9]+(?:\.[0-9]+)?) ?/ ?([1-9][0-9]*)")

Score = tuple[float | None, Outcome | None, str | None]
"""A score cell's number, the outcome if it is a word for one, and its own spelling."""

_BARE = lazy_pattern(r"-?[0-9]{1,30}(\.[0-9]+)?")
_EITHER_MARK = lazy_pattern(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_WITH_MARK = {
    ".": lazy_pattern(r"[-+]?([0-9]*|[1-9][0-9]{0,2}([, '][0-9]{3})+)(\.[0-9]*)?(e[-+]?[0-9]+)?"),
    ",": lazy_pattern(r"[-+]?([0-9]*|[1-9][0-9]{0,2}([. '][0-9]{3})+)(,[0-9]*)?(e[-+]?[0-9]+)?"),
}

_CLOCK = r"(?:,?[ T]+(?P<h>\d{1,2}):(?P<m>\d\d)(?::(?P<s>\d\d)(?:\.\d+)?)? ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?)?"
_NUMERIC_DATE = lazy_pattern(r"(\d{1,4})([-/.])(\d{1,2})\2(\d{1,4})" + _CLOCK, re.IGNORECASE)
_NAMED_DATE = lazy_pattern(
    r"(?:[a-z]{3,9},? )??(?:(?P<before>\d{1,2})\.?[ -])?(?P<month>[a-z]{3})[a-z]*\.?[ -](?:(?P<after>\d{1,2}),? )?"
    r"(?P<year>\d{4}|\d\d)" + _CLOCK,
    re.IGNORECASE,
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NO_DATE = "is not a date: write it as 2027-01-31 or 2027-01-31T02:00:00Z, or give --recorded-at"


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().casefold()


def is_blank(text: str) -> bool:
    return folded(text) in BLANKS


def name(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip()


def _word(text: str) -> str:
    """`FAIL: wrong city` gives `fail`."""
    word = folded(text)
    return remarked[1] if (remarked := _REMARKED.match(word)) else word


def outcome_word(text: str) -> Outcome | None:
    word = _word(text)
    return "unscored" if word in BLANKS else _OUTCOMES.get(word.rstrip(".\ufe0f").replace(" ", "_").replace("-", "_"))


def is_verdict(text: str) -> bool:
    return _word(text) in ("pass", "passed", "fail", "failed", "correct", "incorrect")


def status_word(text: str) -> Outcome | Literal["finished"] | None:
    word = folded(text)
    return (
        "finished" if word in _FINISHED else outcome_word(text) or ("error" if _BROKEN.fullmatch(word[:60]) else None)
    )


def score(text: str, mark: str | None) -> Score:
    """Read a number, a mark such as `4/5`, or a word such as `pass` or `yes`."""
    try:
        return number(text, mark), None, None
    except ValueError:
        word = _word(text)
        if word in ("p", "partial"):
            return 0.5, None, text.strip()
        if (marks := _OUT_OF.fullmatch(word)) and float(marks[1]) <= float(marks[2]):
            return float(marks[1]) / float(marks[2]), None, raw_score(word)
        if (outcome := outcome_word(text)) is None:
            raise
        return SCORE_OF.get(outcome), None if word in _TRUTHS else outcome, raw_score(word)


@lru_cache(4096)
def rough_number(text: str) -> float | None:
    """Return the cell's score under either decimal mark, or None if it has none."""
    for mark in ".,":
        with suppress(ValueError):
            return score(text, mark)[0]
    return None


def is_text(text: str) -> bool:
    """Whether a cell holds something other than a blank, a number or a word for an outcome."""
    return (len(text) > _LONGEST_SCORE or rough_number(text) is None) and not outcome_word(text[:_LONGEST_SCORE])


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The mark that these numbers use beyond doubt, if they agree."""
    marks = set()
    for text in map(_bare, texts):
        fits = [mark for mark, pattern in _WITH_MARK.items() if pattern.fullmatch(text)]
        if len(fits) == 1:
            marks.add(fits[0])
    return marks.pop() if len(marks) == 1 else None


def number(text: str, mark: str | None) -> float | None:
    """None for a blank. With no known `mark`, a point is a decimal point, and `1,234` is refused."""
    if mark != "," and _BARE.fullmatch(text):
        return float(text)
    if folded(text) in BLANKS:
        return None
    bare = _bare(text)
    if mark is None and "," in bare and _EITHER_MARK.fullmatch(bare):
        raise ValueError("may have a decimal comma or a thousands comma: write it without the comma")
    for decimal in ",." if mark == "," else ".,":
        if _WITH_MARK[decimal].fullmatch(bare) and any(char.isdigit() for char in bare.partition("e")[0]):
            value = float(re.sub(rf"[^-+0-9e{decimal}]", "", bare).replace(",", "."))
            if math.isfinite(value):
                return value / 100 if folded(text).endswith("%") else value
    raise ValueError("is not a finite number: write the bare number, or leave it empty")


def date_order(texts: Iterable[str]) -> DateOrder | None:
    """Whether day or month comes first, if some date shows it."""
    for text in texts:
        if (found := _NUMERIC_DATE.fullmatch(folded(text))) and len(found[1]) <= 2:
            if int(found[1]) > 12:
                return "dmy"
            if int(found[3]) > 12:
                return "mdy"
    return None


def moment(text: str, order: DateOrder | None) -> str | None:
    text = unicodedata.normalize("NFKC", text).strip()
    if text.lower() in BLANKS:
        return None
    if re.fullmatch(r"([0-9]{5}|[0-9]{10}|[0-9]{13})(\.[0-9]+)?", text):
        count = float(text)
        if count < 1e5:  # Days, as a spreadsheet counts them.
            return utc_time(datetime(1899, 12, 30) + timedelta(seconds=round(count * 86400)), "")
        return utc_time(datetime.fromtimestamp(count if count < 1e10 else count / 1000, UTC), "")
    try:
        return utc_time(text, "")
    except InputError:
        pass
    if found := _NUMERIC_DATE.fullmatch(text):
        first, second, third = int(found[1]), int(found[3]), int(found[4])
        if len(found[1]) == 4:
            year, month, day = first, second, third
        elif order is None and found[2] != "." and first != second:
            raise ValueError("may have the day or the month first: give --date-order dmy or mdy, or --recorded-at")
        else:
            year, month, day = (third, first, second) if order == "mdy" else (third, second, first)
    elif (found := _NAMED_DATE.fullmatch(text)) and found["month"].lower() in _MONTHS:
        year, month = int(found["year"]), _MONTHS.index(found["month"].lower()) + 1
        day = int(found["before"] or found["after"] or 0)
    else:
        raise ValueError(_NO_DATE)
    hour, minute, seconds = (int(found[part] or 0) for part in "hms")
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"].lower() == "pm")
    try:
        return utc_time(datetime(year + 2000 * (year < 100), month, day, hour, minute, seconds), "")
    except ValueError:
        raise ValueError(_NO_DATE) from None


def _bare(text: str) -> str:
    return folded(text).replace("\u2212", "-").replace("\u2019", "'").removesuffix("%").strip("$ ")
