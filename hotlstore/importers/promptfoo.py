"""promptfoo's `--output`, as `.json` of any version and as `.jsonl`."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from hotlstore.importers.base import DEFAULT_PROFILE, Locate, Options, Reading, digest, finite, short_digest
from hotlstore.importers.fields import chat_messages, distinct_ids, profile_names, settings_text, tags_of
from hotlstore.importers.file_names import suite_in_name
from hotlstore.importers.source import Source, Span
from hotlstore.runs.scorers import Outcome, Scorer
from hotlstore.runs.table import ReportedMetric, Row
from hotlstore.support.lenient_json import load_json
from hotlstore.support.times import utc_time

NAME = "promptfoo"
DERIVATION = 3

_ERROR = 2
_CONVERSATION = "_conversation"
_JUDGED = re.compile(r"rubric|model-graded|factuality|g-eval|relevance|context-|select-best|similar")
_TOTALS = {"successes": "pass", "failures": "fail", "errors": "error"}
_COLUMN_TOTALS = {"testPassCount": "pass", "testFailCount": "fail", "testErrorCount": "error"}


class Response(Struct, rename="camel"):
    output: Any = None
    error: Any = None
    cached: bool | None = None
    cost: float | None = None
    token_usage: dict[str, Any] | None = None


class Result(Struct, rename="camel"):
    success: bool
    id: str | None = None
    score: float | None = None
    error: Any = None
    failure_reason: int | None = None
    grading_result: dict[str, Any] | None = None
    named_scores: dict[str, float | None] | None = None
    latency_ms: float | None = None
    cost: float | None = None
    prompt: dict[str, Any] = {}
    prompt_idx: int | None = None
    test_idx: int = 0
    repeat_index: int | None = None
    provider: dict[str, Any] | None = None
    response: Response | None = None
    test_case: dict[str, Any] = {}
    vars: dict[str, Any] | None = None

    @property
    def outcome(self) -> Outcome:
        # `error` is also set on an ordinary failed assertion.
        old_error = (self.response and self.response.error) or (self.error and not self.grading_result)
        if self.failure_reason == _ERROR or (not self.failure_reason and not self.success and old_error):
            return "error"
        return "pass" if self.success else "fail"

    @property
    def provider_name(self) -> str:
        return str((self.provider or {}).get("label") or (self.provider or {}).get("id") or DEFAULT_PROFILE).strip()

    @property
    def label(self) -> str:
        return str(self.prompt.get("label") or self.prompt.get("display") or "")

    @property
    def column(self) -> tuple[str, int | str]:
        return self.provider_name, self.label if self.prompt_idx is None else self.prompt_idx

    def inputs(self, answers: set[str]) -> dict[str, Any]:
        """Return the test's variables, without those that hold earlier answers."""
        variables = self.vars or self.test_case.get("vars") or {}
        return {name: value for name, value in variables.items() if name not in answers}


class Summary(Struct):
    results: list[Result] = []
    stats: dict[str, Any] = {}
    timestamp: str | None = None
    prompts: list[dict[str, Any]] = []


class Output(Struct, rename="camel"):
    results: Summary = field(default_factory=Summary)
    eval_id: str | None = None
    config: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None


def detect(source: Source) -> bool:
    if {"testIdx", "promptIdx", "success"} <= source.keys:
        return True
    if "results" not in source.keys or source.is_json_lines:
        return False
    return b'"successes"' in source.data and b'"stats"' in source.data


def read(source: Source, options: Options) -> Reading:
    output, spans = _load(source)
    layout = _layout(output.results)
    summary, config, metadata = output.results, output.config or {}, output.metadata or {}
    results = summary.results
    suite = " ".join(str(config.get("description") or "").split())[:200] or suite_in_name(source.name)
    answers = _earlier_answers(results)
    inputs = [result.inputs(answers) for result in results]
    profiles, case_ids = _profiles(results), _case_ids(results, inputs)
    firsts = {result.column: result for result in results}
    templates = {column: _template(json.loads(layout), result) for column, result in firsts.items()}
    versions = {column: digest(template) for column, template in templates.items()}
    # A prompt that quotes earlier answers is rendered anew in each run, so its template stands for it.
    quotes_answers = re.compile(rf"\{{[{{%][^}}]*\b({'|'.join(map(re.escape, answers))})\b")
    varying = {
        column
        for column, template in templates.items()
        if quotes_answers.search(template) or ("{{" not in template and _CONVERSATION in template)
    }
    settings = _provider_settings(config.get("providers"))
    named: dict[str, dict[str, None]] = defaultdict(dict)
    for case_id, result in zip(case_ids, results, strict=True):
        named[case_id].update(dict.fromkeys(result.named_scores or ()))
        if result.outcome == "error":  # It has no scores, so ask its assertions.
            metrics = (str(item.get("metric") or "") for item in result.test_case.get("assert") or ())
            named[case_id].update((name, None) for name in metrics if name and "{{" not in name)
    rows: list[Row] = []
    seen: Counter[tuple[str, str]] = Counter()
    # `testIdx` advances with each repeat, so it gives their order.
    for index, result in sorted(enumerate(results), key=lambda item: item[1].test_idx):
        profile, case_id = profiles[result.column], case_ids[index]
        seen[profile, case_id] += 1
        row = Row(
            suite=suite,
            profile_id=profile,
            case_id=case_id,
            repetition=seen[profile, case_id],
            outcome=result.outcome,
            score=_score(result),
            case_name=str(result.test_case.get("description") or "") or None,
            input_hash=short_digest(inputs[index] or result.test_case.get("description") or case_id),
            prompt_sha256=versions[result.column] if result.column in varying else digest(result.prompt.get("raw")),
            prompt_version=versions[result.column][:8],
            judge_model=_judge(result, config),
            tags=tags_of(result.test_case.get("metadata")),
            grader_sha256=digest(*map(result.test_case.get, ("assert", "threshold", "options"))),
            host="promptfoo",
            host_version=metadata.get("promptfooVersion"),
            toolchain=metadata.get("nodeVersion"),
            os=metadata.get("platform"),
            arch=metadata.get("arch"),
            requested_model=(result.provider or {}).get("id"),
            settings=settings.get(result.provider_name),
            locator=str(index),
            **_telemetry(result),
        )
        rows += [row, *(_named_row(row, result, name) for name in named[case_id])]
    row_ids = sorted(result.id for result in results if result.id)
    return Reading(
        rows=rows,
        run_id=output.eval_id,
        spans={str(index): span for index, span in enumerate(spans)},
        layout=layout,
        mark=digest(row_ids) if row_ids else None,
        recorded_at=summary.timestamp and utc_time(summary.timestamp, "`results.timestamp`"),
        reported=list(_reported(summary, suite, profiles)),
        # promptfoo turns every assertion so that higher is better, `not-` and `moderation` too.
        scorers={row.scorer: Scorer(higher_is_better=True) for row in rows if row.outcome in ("pass", "fail")},
        inferred_profiles=any(
            name != (firsts[column].provider or {}).get("label") for column, name in profiles.items()
        ),
    )


def evidence(source: Source, options: Options) -> Locate:
    output, spans = _load(source)
    layout = _layout(output.results)
    return lambda locator: record_evidence(source.read(*spans[int(locator)]), layout)


def record_evidence(record: bytes, layout: str) -> dict[str, Any]:
    result = load_json(record, Result)
    response = result.response or Response()
    reasons = {
        f"reason ({name})": "\n".join(str(part.get("reason") or "") for part in _assertions(result, name))
        for name in result.named_scores or ()
    }
    return {
        "description": result.test_case.get("description"),
        "vars": result.inputs({_CONVERSATION}),
        "prompt": _template(json.loads(layout or "{}"), result),
        "messages": chat_messages(result.prompt.get("raw")),
        "input": result.prompt.get("raw"),
        "target": result.test_case.get("assert"),
        "output": response.output,
        "error": result.error or response.error if result.outcome == "error" else None,
        "reason": (result.grading_result or {}).get("reason"),
        **reasons,
    }


def _load(source: Source) -> tuple[Output, list[Span]]:
    """Return the output, and where each result lies."""
    if "testIdx" in source.keys:
        _, results, spans = zip(*source.json_lines(Result), strict=True)
        return Output(Summary(list(results))), list(spans)
    output = Output(source.load(Summary)) if "stats" in source.keys else source.load(Output)
    path = ["results"] if "stats" in source.keys else ["results", "results"]
    return output, source.json_spans(*path) if output.results.results else []


def _layout(summary: Summary) -> str:
    """Return the template of each column, as JSON."""
    return json.dumps({index: prompt.get("raw") for index, prompt in enumerate(summary.prompts)})


def _profiles(results: list[Result]) -> dict[tuple[str, int | str], str]:
    labels = {result.column: result.label for result in sorted(results, key=lambda result: result.prompt_idx or 0)}
    return dict(zip(labels, profile_names([(column[0], label) for column, label in labels.items()]), strict=True))


def _template(templates: dict[str, Any], result: Result) -> str:
    """Return the prompt before its variables were filled in. Bare rows have only its label, which is often the same."""
    return str(templates.get(str(result.prompt_idx)) or result.label)


def _earlier_answers(results: list[Result]) -> set[str]:
    """Return the names of the variables that promptfoo fills with the answers to earlier tests."""
    stored = {(result.test_case.get("options") or {}).get("storeOutputAs") for result in results}
    return {_CONVERSATION, *filter(None, stored)}


def _case_ids(results: list[Result], inputs: list[dict[str, Any]]) -> Sequence[str]:
    """Return a hash of each test's variables. Only tests that share them need more to tell them apart."""
    plain = list(map(short_digest, inputs))
    full = [
        short_digest(given, *map(result.test_case.get, ("description", "assert")))
        for given, result in zip(inputs, results, strict=True)
    ]
    tests = Counter(case_id for case_id, _ in set(zip(plain, full, strict=True)))
    ids = [short if tests[short] == 1 else long for short, long in zip(plain, full, strict=True)]
    return distinct_ids(ids, inputs, [(result.column, result.repeat_index) for result in results])


def _judge(result: Result, config: dict[str, Any]) -> str | None:
    """Return the providers that the test's model-graded assertions name."""
    default = config.get("defaultTest")
    tests = [result.test_case, default if isinstance(default, dict) else {}]
    shared = next(filter(None, ((test.get("options") or {}).get("provider") for test in tests)), None)
    judges = [
        item.get("provider") or shared
        for item in result.test_case.get("assert") or ()
        if _JUDGED.search(str(item.get("type")))
    ]
    names = [judge.get("id") or judge.get("modelName") if isinstance(judge, dict) else judge for judge in judges]
    return ", ".join(sorted({name for name in names if isinstance(name, str)})) or None


def _assertions(result: Result, metric: str) -> list[dict[str, Any]]:
    parts = (result.grading_result or {}).get("componentResults") or ()
    return [part for part in parts if part and (part.get("assertion") or {}).get("metric") == metric]


def _provider_settings(providers: Any) -> dict[str, str]:
    declared = [item for item in providers if isinstance(item, dict)] if isinstance(providers, list) else []
    return {str(item.get("label") or item.get("id")): settings_text(item.get("config") or {}) for item in declared}


def _score(result: Result) -> float | None:
    score = finite(result.score)
    return None if result.outcome == "error" else float(result.success) if score is None else score


def _telemetry(result: Result) -> dict[str, Any]:
    response = result.response or Response()
    usage = response.token_usage or {}
    # Version 1 has no flag: there, a replay counts only cached tokens.
    if response.cached or (usage.get("cached") and not usage.get("prompt") and not usage.get("completion")):
        return {"cached": True}
    return {
        "duration_ms": result.latency_ms,
        "input_tokens": finite(usage.get("prompt")) or None,
        "output_tokens": finite(usage.get("completion")) or None,
        # A result's own cost is 0 where its provider gave none.
        "cost_usd": result.cost or response.cost,
    }


def _named_row(row: Row, result: Result, name: str) -> Row:
    scorer = name if name != row.scorer else f"metric.{name}"
    if row.outcome == "error":
        return replace(row, scorer=scorer)
    score = finite((result.named_scores or {}).get(name))
    passes = [part.get("pass") for part in _assertions(result, name)]
    outcome: Outcome = "unscored" if score is None else "scored" if not passes else "pass" if all(passes) else "fail"
    return replace(row, scorer=scorer, score=score, outcome=outcome)


def _reported(summary: Summary, suite: str, profiles: dict[tuple[str, int | str], str]) -> Iterator[ReportedMetric]:
    def metric(profile: str, name: str, reported: Any, recomputed: float, scorer: str = "score") -> ReportedMetric:
        known = float(recomputed) if summary.results else None
        return ReportedMetric(
            suite=suite, profile_id=profile, scorer=scorer, metric=name, reported=finite(reported), recomputed=known
        )

    def counts(profile: str, results: list[Result], stated: Any, names: dict[str, str]) -> Iterator[ReportedMetric]:
        found: Counter[str] = Counter(result.outcome for result in results)
        if list(names)[-1] not in stated:  # Older releases count an error as a failure.
            found["fail"] += found["error"]
        yield from (metric(profile, name, stated[name], found[names[name]]) for name in names if name in stated)

    yield from counts("", summary.results, summary.stats, _TOTALS)
    for index, prompt in enumerate(summary.prompts):
        results = [result for result in summary.results if result.prompt_idx == index]
        profile = profiles[results[0].column] if results else str(prompt.get("provider") or DEFAULT_PROFILE)
        stated = prompt.get("metrics") or {}
        yield from counts(profile, results, stated, _COLUMN_TOTALS)
        if "score" in stated:
            yield metric(profile, "sum", stated["score"], sum(_score(result) or 0 for result in results))
        for name, total in (stated.get("namedScores") or {}).items():
            if name in (stated.get("namedScoresCount") or {}):  # The others are derived by a formula.
                yield metric(profile, "weighted sum", total, sum(_weighted(result, name) for result in results), name)


def _weighted(result: Result, name: str) -> float:
    weights = (result.grading_result or {}).get("namedScoreWeights") or {}
    return (finite((result.named_scores or {}).get(name)) or 0) * (finite(weights.get(name, 1)) or 0)
