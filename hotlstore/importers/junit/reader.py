"""JUnit XML, from pytest, promptfoo and any other test runner."""

import json
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

from msgspec.structs import replace

from hotlstore.importers.base import DEFAULT_PROFILE, Locate, Options, Reading, finite, milliseconds, short_digest
from hotlstore.importers.fields import distinct_ids, number_or_text, pass_rate, settings_text, tags_of
from hotlstore.importers.file_names import suite_in_name
from hotlstore.importers.junit.elements import ROOTS, Case, Report, Suite, root_of
from hotlstore.importers.plain.column_names import AMOUNTS, SETTINGS, TEXTS, normal, recognised
from hotlstore.importers.plain.spellings import number
from hotlstore.importers.source import Source
from hotlstore.runs.cases import Spans
from hotlstore.runs.row_checks import SCORE_OF
from hotlstore.runs.scorers import Outcome
from hotlstore.runs.table import ReportedMetric, Row
from hotlstore.support.errors import InputError
from hotlstore.support.times import utc_time

NAME = "junit"
DERIVATION = 4

_WORST_FIRST: tuple[Outcome, ...] = ("fail", "error", "unscored", "not_run", "pass")
_RERUN_TAGS = {"flakyFailure", "flakyError", "rerunFailure", "rerunError"}
_LABELS = {"failure": "reason"}
_COUNTERS = {"failures": "failure", "errors": "error", "skipped": "skipped"}
_AMOUNTS = ("input_tokens", "output_tokens", "cached_tokens", "cost_usd")
_SHARED = ("suite", "model", "model_version", "judge_model", "profile_id", "repo_revision", "prompt_version", *SETTINGS)
_MAPPABLE = {*_SHARED, *TEXTS, *AMOUNTS, "case_id", "case_name", "score", "tag", "cluster"}
_UTF16_STARTS = (b"\xff\xfe<\0", b"\xfe\xff\0<")


def detect(source: Source) -> bool:
    is_xml = source.first_byte == b"<" or source.data.startswith(_UTF16_STARTS)
    return is_xml and root_of(source.body) in ROOTS


def read(source: Source, options: Options) -> Reading:
    mapped = options.preferred_columns | options.columns
    report = Report(source.body)
    found = _mapped_properties(report, options)
    if unread := [field for field, names in found.items() if names and field not in _MAPPABLE]:
        raise InputError(f"`{unread[0]}` cannot be mapped in JUnit XML: leave that --map out")
    suite = _suite_name(report) or suite_in_name(source.name)
    properties = [_properties(case, mapped) for case in report.cases]
    fields = [known for known, _, _ in properties]
    outcomes = _outcomes(report)
    # A repeated name is one result: the attempts of a rerun, or a failure and then an error in teardown.
    elements: dict[tuple[str, str, int], list[int]] = defaultdict(list)
    for index, key in enumerate(_promptfoo_keys(report) if suite == "promptfoo" else _keys(report, fields)):
        elements[key].append(index)
    rows = []
    for (profile, case_id, repetition), indexes in elements.items():
        index = min(reversed(indexes), key=lambda index: _WORST_FIRST.index(outcomes[index][0]))
        case, (known, scores, tags), (outcome, raw) = report.cases[index], properties[index], outcomes[index]
        attempts = sum("error" not in report.cases[index].children for index in indexes)
        row = Row(
            suite=known.get("suite", suite) if "suite" in mapped else suite,
            profile_id=profile,
            case_id=case_id,
            repetition=repetition,
            outcome=outcome,
            score=SCORE_OF.get(outcome),
            raw_score=raw,
            rerun=attempts > 1 or not _RERUN_TAGS.isdisjoint(case.children) or None,
            tags=tags_of(tags),
            locator=str(index),
            **_details(case, known, case_id),
        )
        rows.append(row)
        for name in scores if outcome in SCORE_OF else ():
            score = _number(scores, name, case_id)
            rows.append(
                replace(row, scorer=f"property.{name}", score=score, outcome="unscored" if score is None else "scored")
            )
    stamps = () if options.recorded_at else filter(None, (item.attributes.get("timestamp") for item in report.suites))
    return Reading(
        rows=rows,
        status="incomplete" if report.was_interrupted else "completed",
        recorded_at=min((utc_time(stamp, "`timestamp`") for stamp in stamps), default=None),
        reported=list(_reported(report, suite, len(elements))),
        inferred_profiles=any("model" in known and "profile_id" not in known for known in fields),
        notes=["promptfoo's JSON output holds the scores, prompts and case identities that this lacks"]
        * (suite == "promptfoo"),
        columns=found,
        spans=_spans(source, report),
        layout=json.dumps(mapped),
    )


def evidence(source: Source, options: Options) -> Locate:
    cases = Report(source.body).cases
    return lambda locator: _texts(cases[int(locator)], options.preferred_columns | options.columns)


def record_evidence(record: bytes, layout: str) -> dict[str, Any]:
    return _texts(Report(b"<testsuite>%b</testsuite>" % record).cases[0], json.loads(layout))


def _texts(case: Case, mapped: dict[str, list[str]]) -> dict[str, Any]:
    shown = {
        _LABELS.get(tag, tag): "".join(child.text).strip() or child.attributes.get("message")
        for tag, child in case.children.items()
    }
    fields = _properties(case, mapped)[0]
    return {**{name: fields.get(name) for name in TEXTS}, **shown}


def _spans(source: Source, report: Report) -> Spans:
    """Return none if an element cannot be read alone: in another encoding, or with a test inside it."""
    mark = source.size - len(source.body)
    offsets = [mark + offset for case in report.cases for offset in (case.start, case.end)]
    return array("Q", offsets) if report.is_utf8 and offsets == sorted(offsets) else {}


def _suite_name(report: Report) -> str | None:
    name = report.suites[0].attributes.get("name")
    if not name and len(report.suites) == 2:
        name = report.suites[1].attributes.get("name")
    return "pytest" if name == "pytest tests" else name


def _properties(case: Case, mapped: dict[str, list[str]]) -> tuple[dict[str, str], dict[str, str], dict[str, str]]:
    """Sort a test's properties into fields, scores and tags, by the same names as the columns of a table."""
    fields: dict[str, str] = {}
    scores: dict[str, str] = {}
    tags = dict(case.properties)
    for holder in (case.suite, case):
        names = [name for name, value in holder.properties.items() if value.strip()]
        for field, indexes in recognised(names, mapped).items() if names else ():
            found = {names[index]: holder.properties[names[index]].strip() for index in indexes}
            if holder is case or field in _SHARED:
                fields[field] = next(iter(found.values()))
            if holder is case and field not in ("tag", "suite"):
                tags = {name: value for name, value in tags.items() if name not in found}
                scores |= {normal(name): value for name, value in found.items() if field == "score"}
    return fields, scores, tags


def _details(case: Case, known: dict[str, str], case_id: str) -> dict[str, Any]:
    duration = _number(known, "duration_ms", case_id)
    seconds = _number(known, "duration_s", case_id) if "duration_s" in known else finite(case.attributes.get("time"))
    settings = {name: number_or_text(known[name]) for name in SETTINGS if name in known}
    return {
        **{name: _number(known, name, case_id) for name in _AMOUNTS},
        **{
            name: known.get(name) for name in ("case_name", "judge_model", "repo_revision", "prompt_version", "cluster")
        },
        "requested_model": known.get("model"),
        "model": known.get("model_version"),
        "duration_ms": milliseconds(seconds) if duration is None else duration,
        "input_hash": short_digest(known["input"]) if "input" in known else None,
        "settings": settings_text(settings) if settings else None,
    }


def _mapped_properties(report: Report, options: Options) -> dict[str, list[str]]:
    holders: list[Case | Suite] = [*report.cases, *report.suites] if options.columns else []
    there = {normal(name) for holder in holders for name in holder.properties}
    return {field: [name for name in names if normal(name) in there] for field, names in options.columns.items()}


def _number(fields: dict[str, str], name: str, case_id: str) -> float | None:
    try:
        return number(fields.get(name, ""), None)
    except ValueError as error:
        raise InputError(f"test {case_id}, property for `{name}`: {fields[name][:40]!r} {error}") from None


def _outcomes(report: Report) -> list[tuple[Outcome, str | None]]:
    """Return each test's outcome, and the word for it if the outcome alone does not say."""
    outcomes = list(map(_outcome, report.cases))
    # jest-junit writes a `todo` as a pass that took no time, and leaves it out of its suite's count.
    instant = defaultdict(list)
    for index, case in enumerate(report.cases):
        counted = finite(case.suite.attributes.get("tests"))
        uncounted = 0 if counted is None else case.suite.size - counted
        if uncounted > 0 and not case.children and case.attributes.get("time") == "0":
            instant[id(case.suite), uncounted].append(index)
    for (_, uncounted), indexes in instant.items():
        for index in indexes:
            outcomes[index] = ("not_run", "todo") if len(indexes) <= uncounted else ("unscored", "pass or todo")
    return outcomes


def _outcome(case: Case) -> tuple[Outcome, str | None]:
    if "failure" in case.children:
        return "fail", None
    if "error" in case.children:
        return "error", None
    if "skipped" in case.children and case.children["skipped"].attributes.get("type") == "pytest.xfail":
        return "unscored", "xfail"
    if case.children.keys() & {"skipped", "todo"} or case.attributes.get("status") in ("notrun", "disabled", "skipped"):
        return "not_run", "skipped"
    return "pass", None


def _keys(report: Report, fields: list[dict[str, str]]) -> Iterator[tuple[str, str, int]]:
    profiles = [known.get("profile_id") or known.get("model") for known in fields]
    models = sorted(set(filter(None, profiles)), key=lambda model: (-len(model), model))
    names = ["::".join(filter(None, map(case.attributes.get, ("classname", "name")))) for case in report.cases]
    homes = [case.suite.attributes.get("name", "") for case in report.cases]
    names = list(distinct_ids(names, names, list(zip(profiles, homes, strict=True))))
    suites_of = Counter((name, profile) for name, profile, _ in set(zip(names, profiles, homes, strict=True)))
    for name, home, profile, known in zip(names, homes, profiles, fields, strict=True):
        if suites_of[name, profile] > 1:
            name = f"{home}::{name}"
        # A test that broke in its setup has recorded no property, but its name still holds the model.
        for model in [profile] if profile else models:
            if (shorter := _without_parameter(name, model)) != name:
                name, profile = shorter, model
                break
        yield profile or DEFAULT_PROFILE, known.get("case_id") or name, 1


def _without_parameter(name: str, model: str) -> str:
    """`test[alpha-sum]` must pair with `test[beta-sum]`."""
    test, bracket, parameters = name.partition("[")
    padded = f"-{parameters[:-1]}-"
    if not bracket or not name.endswith("]") or f"-{model}-" not in padded:
        return name
    rest = padded.replace(f"-{model}-", "-", 1)[1:-1]
    return f"{test}[{rest}]" if rest else test


def _promptfoo_keys(report: Report) -> Iterator[tuple[str, str, int]]:
    """The class is the provider and prompt. The name is a position, and then the description if there is one."""
    seen: Counter[tuple[str, str]] = Counter()
    for case in report.cases:
        profile = re.sub(r"^\[(.*)\] ", r"\1 / ", case.attributes.get("classname") or DEFAULT_PROFILE)
        name = re.sub(r"^test [0-9]+: ", "", case.attributes.get("name", ""))
        seen[profile, name] += 1
        yield profile, name, seen[profile, name]


def _reported(report: Report, suite: str, tests: int) -> Iterator[ReportedMetric]:
    innermost = [item for item in report.suites if not item.has_suites]
    found = {
        name: sum(case.children[tag].count for case in report.cases if tag in case.children)
        for name, tag in _COUNTERS.items()
    }
    counters = {name: [finite(item.attributes.get(name)) for item in innermost] for name in ("tests", *found)}
    stated = {name: sum(filter(None, counts)) for name, counts in counters.items() if None not in counts}
    # pytest may count a rerun, or an error in teardown, as one more test. It also counts each subtest.
    most = len(report.cases) + found["errors"]
    has_subtests = stated.get("tests", 0) > most and report.suites[0].attributes.get("name") == "pytest tests"
    counter = partial(ReportedMetric, suite=suite, profile_id="", scorer="score")
    for name, total in stated.items():
        count = found.get(name, tests)
        unchecked = not tests or (name == "tests" and (has_subtests or tests < total <= most))
        yield counter(metric=name, reported=total, recomputed=None if unchecked else count)
    if has_subtests and (ran := int(stated["tests"] - found["errors"] - found["skipped"])) > 0:
        # Subtests have no names in the file, and those that pass have no element, so only their share can be judged.
        yield pass_rate(suite, DEFAULT_PROFILE, "subtests", max(ran - found["failures"], 0), ran)
