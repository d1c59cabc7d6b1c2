"""Settles which column gives each field. A name proposes, and the column's values must agree."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from itertools import chain

from hotlstore.importers.plain import column_names as names
from hotlstore.importers.plain import spellings
from hotlstore.importers.plain.cells import Cells
from hotlstore.importers.plain.column_names import declaration, normal, own_name
from hotlstore.importers.plain.verdict_words import JUDGEMENT, read_verdicts
from hotlstore.runs.row_checks import all_distinct
from hotlstore.runs.scorers import suggests_harm
from hotlstore.support.errors import InputError
from hotlstore.support.patterns import lazy_pattern

_HIGHEST_MARK = 10
_SURE_SUITES = ("suite", "suite_name", "dataset", "benchmark")
_MOST_UNKNOWN_TAG_VALUES = 50
_EXPECTED = lazy_pattern(r"(?:expected|gold|true|should)_(.+)")
_PLURAL = lazy_pattern(r"(?!(points|stars)$)[a-z]+[^su]s")
_FRACTION = lazy_pattern(r"-?[0-9]*[.,][0-9]+|[0-9.,]+ ?%")
_MANY = lazy_pattern(r"([2-9]|[1-9][0-9]+)(\.0)?")
_TAG_VALUE = lazy_pattern(r"(?=.{1,64}\Z)[\w(][\w.:/&+#()'-]*(,? [\w./&+#()'-]+){0,5}")
_NO_NAME = lazy_pattern(r".*([0-9a-f]{12}|[0-9]{6}|[0-9]{2}[-/:.][0-9]{2}[-/:.][0-9]{2}).*|.*[a-z]\.|.", re.IGNORECASE)


def choose(cells: Cells, mapped: Mapping[str, list[str]]) -> None:
    """Leave in `cells.fields` the columns that give each field, or refuse a table that lacks a case or a score."""
    there = "The columns are: " + ", ".join(name[:40] for name in cells.header[:40])
    header = list(map(normal, cells.header))
    for field, column in ((field, column) for field, columns in mapped.items() for column in columns):
        if names.column_in(field, column) not in header:
            wanted = "COLUMN:WORD like" if field == "passing" else "column"
            raise InputError(f"there is no {wanted} {column!r}, which --map or hotl.toml names. {there}")
    if not cells.size:
        raise InputError("there is a header, but no results below it")
    read_verdicts(cells, mapped)
    proposed = cells.fields
    fitting = {
        field: [index for index in indexes if field in mapped or _fits(cells, field, index)]
        for field, indexes in proposed.items()
    }
    cells.fields = fields = {
        # If the first time cannot be read, the second may be.
        field: indexes if field in names.REPEATABLE else indexes[: 1 + (field == "recorded_at")]
        for field, indexes in fitting.items()
        if indexes
    }
    counts = Counter(header)
    for field, indexes in fields.items():
        for index in indexes:
            if field not in ("tag", "reason") and counts[header[index]] > 1:
                raise InputError(f"two columns are named {cells.header[index]!r}: rename one")
    if not fields.keys() & {"case_id", "input"}:
        raise InputError(f"no column names the case. {there}. Say which does: {declaration('case_id', 'COLUMN')}")
    texts = set(chain.from_iterable(proposed.get(field, ()) for field in names.TEXTS))
    free = [index for index in unused(cells) if index not in texts and not cells.columns[index].is_prose]
    expected = {twin[1]: index for index, name in enumerate(header) if (twin := _EXPECTED.fullmatch(name))}
    scores = _scores(cells, [index for index in free if not _is_answer(cells, index, expected)])
    answers = [index for index, name in enumerate(header) if names.ANSWERS.search(name) and not _EXPECTED.match(name)]
    # Scripts write the case, then the answer, then what they made of the answer.
    answer = min({*answers, *fields.get("output", ())} - {*fields.get("target", ())}, default=len(header))
    of_the_case = [index for index in free if index < answer or names.OF_THE_CASE.search(header[index])]
    found = {
        "score": fields["score"] if fields.keys() >= {"scorer", "score"} else scores,
        "tag": [index for index in of_the_case if index not in scores and _is_tag(cells, index, expected)],
        "case_name": fields.get("case_name") or _case_name(cells, free),
    }
    fields |= {field: indexes for field, indexes in found.items() if indexes and field not in mapped}
    if not (fields.keys() & {"score", "outcome", "status"} or cells.doubts) and mapped.get("score") != []:
        likely = [cells.header[index] for index in numbers_left(cells)[:5]] or ["COLUMN"]
        raise InputError(
            f"no column holds a score. {there}. To keep the rows with none, give --map score= and no name. "
            f"Else {declaration('score', *likely)}"
        )


def unused(cells: Cells) -> list[int]:
    used = set(chain.from_iterable(cells.fields.values()))
    return [index for index, name in enumerate(cells.header) if name and index not in used]


def guessed_scorers(cells: Cells) -> list[str]:
    """Return the scorers that only their values showed to be scores."""
    return [
        names.scorer_name(cells.header[index])
        for index in cells.fields.get("score", ())
        if names.meaning(cells.header[index])[0] != "score" and not _is_named_score(cells, index)
        if not names.VIRTUES.search(own_name(cells.header[index]))
    ]


def numbers_left(cells: Cells) -> list[int]:
    """Return the unused columns of numbers that might be scores."""
    return [
        index
        for index in unused(cells)
        if (sample := cells.sample(index))
        and not any(map(spellings.is_text, sample))
        and (names.SCORE_WORDS.search(own_name(cells.header[index])) or not _says_what_else(cells, index))
    ]


def _fits(cells: Cells, field: str, index: int) -> bool:
    """A few odd values do not count against a column: they are refused later, with their line."""
    sample, name = cells.sample(index), normal(cells.header[index])

    def mostly(test: Callable[[str], object]) -> bool:
        return 2 * sum(map(bool, map(test, sample))) >= len(sample)

    if not sample:
        return field != "case_id" or (len(cells.fields[field]) == 1 and "input" not in cells.fields)
    match field:
        case "score":
            return name == "score" or mostly(lambda text: not spellings.is_text(text))
        case "outcome" | "cached" | "rerun" | "higher_is_better" | "lower_is_better":
            has_marks = any(not spellings.is_text(text) and not spellings.outcome_word(text) for text in sample)
            return mostly(spellings.outcome_word) and not (has_marks or names.is_attack_success(name, cells.subjects()))
        case "status":
            return mostly(spellings.status_word)
        case "scorer" | "judge_model":
            return mostly(spellings.is_text)
        case "grader_version":
            return name != "grader" or mostly(spellings.is_text)
        case "recorded_at":
            return mostly(lambda text: sum(map(str.isdigit, text)) >= 4)
        case "error":
            return not (mostly(_FRACTION.fullmatch) or names.DIRECTION.search(cells.header[index]))
        case "repetition":
            return mostly(str.isdecimal) or cells.size <= 3 or not all_distinct([cells.texts(index)], cells.size)
        case "run_id" | "suite":
            short = mostly(lambda text: len(text) <= 100 and not text.startswith(("{", "[")))
            is_wording = name == "task" and mostly(lambda text: len(text.split()) > 2)
            return short and (name in _SURE_SUITES or not (is_wording or _follows_the_case(cells, index)))
        case "case_id":
            inputs = cells.fields.get("input")
            few = cells.columns[index].codes is not None
            return not (few and inputs and len(cells.columns[inputs[0]].distinct) > 4 * len(sample))
        case "case_name":
            return name == "case_name" or mostly(lambda text: len(text) <= 100)
    return field not in names.AMOUNTS or mostly(lambda text: any(map(str.isdigit, text)))


def _follows_the_case(cells: Cells, index: int) -> bool:
    """Whether each of a column's many values has one case only, as the ID of a call has."""
    case = cells.fields.get("case_id") or cells.fields.get("input")
    if not case or len(cells.columns[index].distinct) <= 3 or len(cells.columns[case[0]].distinct) == 1:
        return False
    case_of: dict[str, str] = {}
    pairs = zip(cells.columns[index].texts(), cells.columns[case[0]].texts(), strict=True)
    return all(case_of.setdefault(value, case_id) == case_id for value, case_id in pairs)


def _scores(cells: Cells, free: list[int]) -> list[int]:
    named = {*cells.fields.get("score", ()), *(index for index in free if _is_named_score(cells, index))}
    # Beside a verdict on the whole answer, flags and whole numbers mostly describe the case.
    if "outcome" in cells.fields or any(normal(cells.header[index]) in names.OVERALL for index in named):
        shares = (index for index in free if _has_fractions(cells, index) and _is_score(cells, index, 1))
        harms = (
            index for index in free if suggests_harm(cells.header[index]) and _is_score(cells, index, _HIGHEST_MARK)
        )
        return sorted({*named, *shares, *harms})
    out_of_100 = any(max(_numbers(cells, index), default=0) > _HIGHEST_MARK for index in named)
    return sorted(named | {index for index in free if _is_score(cells, index, 100 if out_of_100 else _HIGHEST_MARK)})


def _is_answer(cells: Cells, index: int, expected: Mapping[str, int]) -> bool:
    """Whether a column such as `unsafe` is what another, such as `expected_unsafe`, is compared with."""
    twin = expected.get(re.sub(r"^(actual|final|predicted)_", "", own_name(cells.header[index])))
    return twin is not None and any(map(spellings.outcome_word, cells.sample(twin)))


def _is_named_score(cells: Cells, index: int) -> bool:
    """Whether a column's name, or the words pass and fail in it, say that it is a score."""
    name, sample = own_name(cells.header[index]), cells.sample(index)
    if 2 * sum(map(spellings.is_text, sample)) >= max(1, len(sample)):
        return False
    if index in cells.reworded or names.DIRECTION.search(cells.header[index]):
        return True
    is_error = name.endswith("error") and _has_fractions(cells, index)
    says_so = is_error or names.SCORE_WORDS.search(name) or name in names.FIELDS["outcome"]
    is_count = names.TELEMETRY.search(name.rpartition("_")[2]) and any(map(_MANY.fullmatch, sample))
    return bool(says_so or any(map(spellings.is_verdict, sample))) and not (
        is_count or names.ABOUT_A_SCORE.search(name)
    )


def _says_what_else(cells: Cells, index: int) -> bool:
    """Only numbers can be telemetry or an index, so `found_doc` may be a score if it holds true and false."""
    name, has_numbers = own_name(cells.header[index]), any(map(str.isdigit, "".join(cells.sample(index))))
    return any(words.search(name) for words in (names.NO_MEASURE, *(names.TELEMETRY, names.INDEXES) * has_numbers))


def _is_score(cells: Cells, index: int, highest: float) -> bool:
    """Whether a column holds marks, shares, or true and false, and its name does not say what else they are."""
    name = own_name(cells.header[index])
    describes = any(words.search(name) for words in (names.TAG_WORDS, names.VARIANT_WORDS, names.ABOUT_A_SCORE))
    if not name or describes or _says_what_else(cells, index) or any(map(spellings.is_text, cells.sample(index))):
        return False
    values = _numbers(cells, index)
    counts_rows = len(values) == cells.size > 5 and values == [values[0] + step for step in range(cells.size)]
    counts_things = _PLURAL.fullmatch(name) and all(text.strip().isdecimal() for text in cells.sample(index))
    return bool(values) and all(-1 <= value <= highest for value in values) and not (counts_rows or counts_things)


def _has_fractions(cells: Cells, index: int) -> bool:
    return any(map(_FRACTION.fullmatch, cells.sample(index)))


def _numbers(cells: Cells, index: int) -> list[float]:
    return [value for text in cells.sample(index) if (value := spellings.rough_number(text)) is not None]


def _is_tag(cells: Cells, index: int, expected: Mapping[str, int]) -> bool:
    """This goes by the name and by the look of the values, and never by the scores, which change every night.

    `expected` has `intent` if there is a column `expected_intent`: `intent` is then the answer.
    """
    name, sample, column = own_name(cells.header[index]), cells.sample(index), cells.columns[index]
    if cells.header[index].startswith("tags."):
        return bool(sample)
    if not sample or column.codes is None or name in expected or names.OF_THE_ANSWER.search(name):
        return False
    if names.SCORE_WORDS.search(name) or len(name) > 40:
        return False
    if names.TAG_WORDS.search(name):
        return 2 * sum(bool(tag_value(text)) for text in sample) > len(sample)
    blanks = sum(column.codes.count(code) for text, code in column.distinct.items() if not text.strip())
    return (
        not names.IDENTIFYING.search(name)
        and len(sample) <= min(_MOST_UNKNOWN_TAG_VALUES, cells.size // 2)
        and blanks * 10 <= cells.size
        and all(tag_value(text) and spellings.is_text(text) and text.count(" ") < 3 for text in sample)
        and not any(_NO_NAME.fullmatch(text.strip()) or JUDGEMENT.fullmatch(normal(text)) for text in sample)
    )


def tag_value(text: str) -> str | None:
    """Return the text if it is a name, and None for a blank or a sentence."""
    name = re.sub(r"\A([0-9]+)\.0\Z", r"\1", spellings.name(text))
    return name if _TAG_VALUE.fullmatch(name) and spellings.folded(name) not in spellings.BLANKS else None


def _case_name(cells: Cells, free: list[int]) -> list[int]:
    """Beside an ID this is a name. Where cases go by their input, it is whatever looks like an ID."""
    for index in free:
        name, column = own_name(cells.header[index]), cells.columns[index]
        names_case = name in ("name", "test_name") or ("case_id" not in cells.fields and names.ID_WORDS.fullmatch(name))
        if names_case and len(column.distinct) > 1 and max(map(len, column.distinct)) <= 100:
            return [index]
    return []
