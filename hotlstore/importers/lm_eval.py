"""lm-evaluation-harness: a `results_*.json` with the `samples_*.jsonl` files beside it."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from hotlstore.importers.base import (
    DEFAULT_PROFILE,
    Locate,
    Options,
    Reading,
    RunFiles,
    digest,
    finite,
    raw_score,
    short_digest,
)
from hotlstore.importers.fields import chat_messages, number_or_text, settings_text
from hotlstore.importers.source import Source, Span
from hotlstore.runs.scorers import Scorer
from hotlstore.runs.table import ReportedMetric, Row
from hotlstore.support.errors import InputError
from hotlstore.support.lenient_json import load_json
from hotlstore.support.times import utc_time

NAME = "lm-eval"
DERIVATION = 3

_STAMP = r"_([0-9]{4}-[0-9]{2}-[0-9]{2}T[-0-9.]*[0-9])"
_PACKED = r"(?:\.gz|\.zstd?)?"
_RESULTS_FILE = re.compile(rf".*{_STAMP}\.json{_PACKED}", re.IGNORECASE)
_SAMPLES_FILE = re.compile(rf"samples_(.+){_STAMP}\.jsonl{_PACKED}", re.IGNORECASE)
_GRADING = ("metric_list", "filter_list", "process_results")
_NO_MEANS = ("perplexity", "bits_per_byte")
_RANDOM_NAME = re.compile(r"[a-z0-9]{8}")


class Results(Struct):
    results: dict[str, dict[str, Any]]
    configs: dict[str, dict[str, Any]] = {}
    config: dict[str, Any] = {}
    group_subtasks: dict[str, list[str]] = {}
    versions: dict[str, Any] = {}
    higher_is_better: dict[str, dict[str, bool | None]] = {}
    sizes: dict[str, dict[str, int]] = field(default_factory=dict, name="n-samples")
    model_name: str | None = None
    date: float | None = None
    git_hash: str | None = None
    lm_eval_version: str | None = None
    transformers_version: str | None = None
    system_instruction: str | None = None

    @property
    def profile(self) -> str:
        """Where its arguments name no model, the harness makes up a name for each run."""
        name = self.model_name or ""
        made_up = _RANDOM_NAME.fullmatch(name) and name not in str(self.config.get("model_args", name))
        return name if name and not made_up else str(self.config.get("model") or DEFAULT_PROFILE)

    def lineage(self, task: str) -> list[str]:
        """Return the task, and then each group around it. The last is its suite."""
        parents = {member: group for group, members in self.group_subtasks.items() for member in members}
        names = [task]
        while (group := parents.get(names[-1])) and group not in names:
            names.append(group)
        return names


def run_files(path: Path) -> RunFiles | None:
    """A results file and its samples files share the time in their names."""
    found = _RESULTS_FILE.fullmatch(path.name) or _SAMPLES_FILE.fullmatch(path.name)
    beside = sorted(path.parent.glob(f"*_{found.groups()[-1]}.*")) if found else []
    results = [other for other in beside if _RESULTS_FILE.fullmatch(other.name)]
    samples = [other for other in beside if _SAMPLES_FILE.fullmatch(other.name)]
    main = path if path in results else min(results, default=None)
    return RunFiles({file.name: file for file in (main, *samples)}) if main and samples else None


def detect(source: Source) -> bool:
    return {"results", "configs", "n-shot"} <= source.keys or {"doc_id", "filtered_resps"} <= source.keys


def read(source: Source, options: Options) -> Reading:
    if "doc_id" in source.keys:
        raise InputError(
            "these lm-eval samples name neither task nor model: put their `results_<time>.json` beside them, "
            "under the names that the harness gave"
        )
    run = source.load(Results)
    spans: dict[str, Span] = {}
    reading, rows = Reading(rows=[], inferred_profiles=True, spans=spans, layout=run.system_instruction or ""), []
    values: dict[tuple[str, str], list[Any]] = defaultdict(list)
    cases: dict[str, set[str]] = defaultdict(set)
    for name in source.companions:
        task = found[1] if (found := _SAMPLES_FILE.fullmatch(name)) else name
        shared = replace(_shared_fields(run, task), source=name)
        for line, sample, span in _samples(source, name):
            spans[f"{name}:{line}"] = span
            case = replace(
                shared,
                case_id=str(sample["doc_id"]) if task == shared.suite else f"{task}/{sample['doc_id']}",
                input_hash=short_digest(sample["doc"]) if "doc" in sample else None,
                case_revision=short_digest(sample.get("doc"), sample.get("target")),
                prompt_sha256=digest(_prompts(sample)),
                locator=f"{name}:{line}",
            )
            cases[task].add(case.case_id)
            for scorer, metric in _scorers(run, task, sample):
                value = sample[metric]
                values[task, scorer].append(value)
                score = finite(value)
                outcome = "unscored" if score is None else "scored"
                rows.append(replace(case, scorer=scorer, score=score, outcome=outcome, raw_score=raw_score(value)))
    for task, figures in run.results.items():
        for scorer in figures:
            metric, comma, _ = scorer.partition(",")
            higher = run.higher_is_better.get(task, {}).get(metric)
            if comma and higher is not None and not run.group_subtasks.get(task):
                # A perplexity row holds a log-likelihood, which is better when higher.
                reading.scorers[scorer] = Scorer(higher or _aggregation(run, task, metric) == "perplexity")
    short = [task for task, size in run.sizes.items() if len(cases[task]) < size.get("effective", 0)]
    if rows and short:
        held, planned = (sum(len(cases[task]) for task in short), sum(run.sizes[task]["effective"] for task in short))
        reading.status = "incomplete"
        reading.notes.append(
            f"the samples files hold {held:,} of {planned:,} documents of {', '.join(short[:3])}"
            + ", ..." * (len(short) > 3)
        )
    if not rows:
        reading.notes.append("no samples files lie beside it: run the harness with --log_samples")
    if run.date is not None:
        reading.recorded_at = utc_time(datetime.fromtimestamp(run.date, UTC), "`date`")
        reading.run_id = f"lm-eval-{reading.recorded_at[:10]}-{digest(run.date, run.model_name or run.profile)[:8]}"
    # A suite with no rows is judged on its first mean that has a count, and its subtasks' means are its slices.
    reading.rows, reading.reported = rows, [*_group_means(run), *_reported(run, values)]
    return reading


def evidence(source: Source, options: Options) -> Locate:
    layout = source.load(Results).system_instruction or ""

    @cache
    def spans(name: str) -> dict[int, Span]:
        return {line: span for line, _, span in _samples(source, name)}

    def texts(locator: str) -> dict[str, Any]:
        name, _, line = locator.rpartition(":")
        return record_evidence(source.companion(name).read(*spans(name)[int(line)]), layout)

    return texts


def record_evidence(record: bytes, layout: str) -> dict[str, Any]:
    sample = load_json(record, dict[str, Any])
    prompts = _prompts(sample)
    return {
        "input": prompts[0][0] if prompts else sample.get("doc"),
        "prompt": layout,
        "messages": chat_messages(_unwrapped(prompts[0][0])) if prompts else None,
        "choices": [prompt[1] for prompt in prompts if len(prompt) > 1],
        "target": sample.get("target"),
        "output": _unwrapped(sample.get("resps")),
        "filtered output": _unwrapped(sample.get("filtered_resps")),
    }


def _samples(source: Source, name: str) -> Iterator[tuple[int, dict[str, Any], Span]]:
    try:
        for line, sample, span in source.companion(name).json_lines(dict[str, Any]):
            if "doc_id" not in sample:
                raise InputError(f"line {line} has no `doc_id`")
            yield line, sample, span
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _prompts(sample: dict[str, Any]) -> list[list[str]]:
    """The texts of each request, without its generation settings."""
    requests = sample.get("arguments") or {}
    parts = [request.values() for request in requests.values()] if isinstance(requests, dict) else requests
    return [texts for request in parts if (texts := [p for p in request if not isinstance(p, dict)])]


def _unwrapped(value: Any) -> Any:
    while isinstance(value, list) and len(value) == 1:
        value = value[0]
    return value


def _shared_fields(run: Results, task: str) -> Row:
    config, lineage = run.configs.get(task, {}), run.lineage(task)
    arguments = run.config.get("model_args") or {}
    if isinstance(arguments, str):
        arguments = {key: value for key, _, value in (pair.partition("=") for pair in arguments.split(","))}
    # Releases differ in whether they write the arguments as text.
    settings: dict[str, Any] = {key: number_or_text(value) for key, value in arguments.items() if key}
    settings |= {"num_fewshot": config.get("num_fewshot"), "gen_kwargs": run.config.get("gen_kwargs") or None}
    # A function that the harness could not print is written with its address, which changes every time.
    grading = re.sub(r" at 0x[0-9a-f]+", "", repr([config.get(key) for key in _GRADING]))
    return Row(
        suite=lineage[-1],
        profile_id=run.profile,
        case_id="",
        outcome="unscored",
        grader_sha256=digest(grading),
        protocol_revision=str(run.versions[task]) if task in run.versions else None,
        repo_revision=run.git_hash,
        toolchain=None if run.transformers_version in (None, "N/A") else f"transformers {run.transformers_version}",
        host="lm-eval",
        host_version=run.lm_eval_version,
        requested_model=run.profile,
        settings=settings_text(settings | (config.get("generation_kwargs") or {})),
        tags=dict(zip(("subtask", "subgroup"), lineage[:-1], strict=False)) or None,
    )


def _scorers(run: Results, task: str, sample: dict[str, Any]) -> list[tuple[str, str]]:
    """A document appears once for each filter. Early releases name neither the filter nor the metrics."""
    stated = [key.partition(",") for key in run.results.get(task, {}) if "," in key]
    metrics = sample.get("metrics") or dict.fromkeys(metric for metric, _, _ in stated)
    filters = {name for _, _, name in stated}
    if "filter" not in sample and len(filters) > 1:
        raise InputError(f"the samples of {task} do not say which filter each belongs to: run a newer lm-eval")
    name = sample.get("filter") or min(filters, default="none")
    return [(f"{metric},{name}", metric) for metric in metrics if metric in sample]


def _aggregation(run: Results, task: str, metric: str) -> str:
    listed = [item for item in run.configs.get(task, {}).get("metric_list") or () if item.get("metric") == metric]
    default = "weighted_perplexity" if metric.endswith("_perplexity") else metric if metric in _NO_MEANS else "mean"
    return str((listed and listed[0].get("aggregation")) or default)


def _reported(run: Results, values: dict[tuple[str, str], list[Any]]) -> Iterator[ReportedMetric]:
    for task, figures in run.results.items():
        suite = run.lineage(task)[-1]
        for key, figure in figures.items():
            metric, comma, name = key.partition(",")
            if comma:
                base = metric.removesuffix("_stderr")
                aggregation, scorer = _aggregation(run, task, base), f"{base},{name}"
                label = "stderr" if base != metric else aggregation if aggregation.isidentifier() else "aggregate"
                size = run.sizes.get(task, {}).get("effective") if label == "mean" else None
                yield ReportedMetric(
                    suite=suite,
                    profile_id=run.profile,
                    scorer=scorer,
                    metric=label if task == suite else f"{label} of {task}",
                    reported=finite(figure),
                    recomputed=_recomputed(aggregation, base != metric, values.get((task, scorer), [])),
                    cases=size,
                    standard_error=finite(figures.get(f"{base}_stderr,{name}")) if size else None,
                )


def _group_means(run: Results) -> Iterator[ReportedMetric]:
    """Yield each group's mean over all its documents. The harness's own figure may be unweighted, or missing."""
    parts: dict[tuple[str, str], list[tuple[int, float, float | None]]] = defaultdict(list)
    for task, sizes in run.sizes.items():
        group, figures, size = run.lineage(task)[-1], run.results.get(task, {}), sizes.get("effective")
        for scorer, figure in figures.items() if size and group != task else ():
            metric, comma, name = scorer.partition(",")
            is_mean = comma and not metric.endswith("_stderr") and _aggregation(run, task, metric) == "mean"
            if size and is_mean and (mean := finite(figure)) is not None:
                parts[group, scorer].append((size, mean, finite(figures.get(f"{metric}_stderr,{name}"))))
    for (group, scorer), tasks in parts.items():
        total = sum(size for size, _, _ in tasks)
        errors = [size * error for size, _, error in tasks if error is not None]
        yield ReportedMetric(
            suite=group,
            profile_id=run.profile,
            scorer=scorer,
            metric="pooled mean",
            reported=sum(size * mean for size, mean, _ in tasks) / total,
            cases=total,
            standard_error=math.hypot(*errors) / total if len(errors) == len(tasks) else None,
        )


def _recomputed(aggregation: str, stderr: bool, values: list[Any]) -> float | None:
    """None for a figure that the harness bootstraps, or computes over the whole corpus."""
    try:
        if aggregation in ("weighted_perplexity", "bits_per_byte") and not stderr:
            loss = -sum(float(value[0]) for value in values) / sum(float(value[1]) for value in values)
            return finite(loss / math.log(2) if aggregation == "bits_per_byte" else math.exp(loss))
        numbers = [float(value) for value in values]
        mean = math.fsum(numbers) / len(numbers)
        if aggregation == "mean":
            squares = math.fsum((number - mean) ** 2 for number in numbers)
            return finite(math.sqrt(squares / (len(numbers) - 1) / len(numbers)) if stderr else mean)
        return finite(math.exp(-mean)) if aggregation == "perplexity" and not stderr else None
    except (TypeError, ValueError, ArithmeticError):
        return None
