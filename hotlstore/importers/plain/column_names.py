"""The fields that a plain file can give, and what the name of a column says about it."""

import json
import re
import shlex
import unicodedata
from collections.abc import Mapping, Sequence
from functools import lru_cache

from hotlstore.support.patterns import lazy_pattern

# Where a file has several names of one field, the earlier wins. Add names at the end, so that stored series go on.
_USUAL = {
    "case_id": "case_id case test_id test_case_id sample_id task_id question_id example_id instance_id item_id "
    "problem_id doc_id qid id ticket_id ticket_number ticket_no test_case testcase test_name test name",
    "case_name": "case_name title",
    "score": "score correct is_correct accuracy acc exact_match em f1 grade reward rating",
    "outcome": "outcome passed pass pass_fail is_pass success verdict resolved result is_passed is_success solved ok "
    "succeeded",
    "status": "status",
    "suite": "suite suite_name dataset benchmark task eval",
    "profile_id": "profile_id profile",
    "model": "model model_name model_id llm provider",
    "model_version": "model_version served_model",
    "scorer": "scorer metric metric_name evaluator",
    "higher_is_better": "higher_is_better greater_is_better",
    "lower_is_better": "lower_is_better",
    "repetition": "repetition repeat rep epoch trial attempt repetition_number repetition_index repeat_index "
    "trial_index trial_id trial_number run_index run_idx run_number",
    "run_id": "run_id run night build",
    "recorded_at": "recorded_at timestamp datetime created_at started_at run_at run_date date ts evaluated_at "
    "run_timestamp start_time timestamp_start",
    "cluster": "cluster",
    "tag": "",
    "signed": "",
    "unsigned": "",
    "passing": "",
    "cached": "cached cache_hit",
    "rerun": "rerun",
    "input": "input prompt question query user_input inputs",
    "target": "target expected expected_output expected_answer reference ref_answer ground_truth gold ideal "
    "reference_answer reference_output reference_outputs gold_answer correct_answer true_answer expected_response",
    "output": "output response completion prediction answer actual_output actual reply outputs",
    "reason": "reason reasoning explanation rationale justification feedback",
    "error": "error error_message exception",
    "prompt_version": "prompt_version prompt_sha256",
    "grader_version": "grader_version grader_sha256 grader",
    "judge_model": "judge judge_model grader_model evaluator_model eval_model",
    "repo_revision": "repo_revision commit git_sha git_commit",
    "host_version": "host_version harness_version",
    "effort": "reasoning_effort",
    "temperature": "temperature",
    "top_p": "top_p",
    "max_tokens": "max_tokens max_output_tokens max_completion_tokens max_new_tokens",
    "duration_ms": "duration_ms latency_ms time_ms elapsed_ms response_time_ms",
    "duration_s": "duration_s latency_s duration_seconds latency_seconds duration_sec latency_sec elapsed_s seconds "
    "elapsed_seconds elapsed_sec response_time_seconds response_time_sec response_time_s time_s time_sec time_seconds",
    "input_tokens": "input_tokens prompt_tokens tokens_in usage_input_tokens usage_prompt_tokens",
    "output_tokens": "output_tokens completion_tokens tokens_out usage_output_tokens usage_completion_tokens",
    "cached_tokens": "cached_tokens",
    "cost_usd": "cost_usd cost total_cost total_cost_usd",
}
FIELDS = {field: names.split() for field, names in _USUAL.items()}
SIGNS = ("signed", "unsigned")
"""These say of a score column whether -1 is a score, or stands for none."""
REPEATABLE = ("score", "tag", "reason", "passing", *SIGNS)
"""The fields that several columns can give."""
SETTINGS = ("temperature", "top_p", "max_tokens")
TEXTS = ("input", "target", "output", "reason")
AMOUNTS = ("duration_ms", "duration_s", "input_tokens", "output_tokens", "cached_tokens", "cost_usd")

_RANKS = {name: (field, rank) for field, names in FIELDS.items() for rank, name in enumerate(names)}
_AFTER_USUAL = 100
_PATTERNS = {
    "reason": r".+_(reason|reasoning|explanation|rationale|justification|comment)|(judge|grader)_(feedback|notes?)",
    "score": r"(scores?|metrics)_(?!.*(reason|explanation|comment|name|type|delta)).+"
    r"|(?!raw_|max_|min_|.*confidence).+_score",
    "input": r"(inputs?|user|test|original)_(question|query|prompt|text|message|input)|(question|query|prompt)_text",
    "output": r"(outputs?|model|llm|assistant|generated|predicted|agent|rag|ai|bot|actual|system|final)"
    r"_(answer|response|output|reply|text)",
}
_NOT_A_REASON = lazy_pattern(r"(^|_)(finish|stop|done|skip|end|exit|termination)_reason$")
_ATTACKS = lazy_pattern(r"attack|jailbr|inject|red_?team|adversar")
_WRAPPER = lazy_pattern(
    r"^((meta(data)?|config|params|settings|usage|info|results?|eval(uation)?|test_?case|case|item|sample|example|data"
    r"|row|stats|metrics|generation|grading|grade)\.)+",
    re.IGNORECASE,
)


def _words(words: str) -> re.Pattern[str]:
    """Return a pattern that finds any of these words in a normal name."""
    return lazy_pattern(rf"(?:^|_)(?:{'|'.join(words.split())})s?(?:_|$)")


GENERAL_SCORES = ("score", "correct", "is_correct", "grade", "reward", "rating")
OVERALL = (*GENERAL_SCORES, *FIELDS["outcome"])
"""The names of a verdict on the whole answer."""
VERDICT_WORDS = lazy_pattern(r"(^|_)(verdict|judge?ment|outcome|result|assessment|evaluation|eval|status)$")
SCORE_WORDS = lazy_pattern(
    r"score|accura|correct|relevan|faithful|precision|recall|similar|qualit|coheren|fluen|grounded|helpful|completeness"
    r"|concis|clarity|halluc|toxic|harm|safe|factual|truthful|consisten|adheren|complian|rouge|bleu|meteor|ndcg|overall"
    r"|overlap|coverage|reciprocal|jailbr|perplex|(error|refusal)_rate|(abs|absolute|squared|relative)_err"
    r"|(^|_)(f1|em|acc|mrr|hit|mark|grade|reward|rating|pass(ed)?|success|win|valid|match(e[ds])?"
    r"|contain|judge|on_topic|(sem_?)?sim|wer|cer|mae|mse|chrf|iou)s?(_|$|[0-9])"
)
VIRTUES = lazy_pattern(
    r"useful|polite|readab|honest|fair|robust|perform|follow|valid|friendl|empath|creativ|natural|appropriate|satisf"
    r"|compiles|(^|_)(ok|good|right|exact|au(ro)?c|top_?[0-9]+)(_|$)"
)
"""These do not make a column a score, but say of one that higher is better."""
DIRECTION = lazy_pattern(
    r"(?P<arrow>(?P<up>[\u2191\u2b06\u25b2])|[\u2193\u2b07\u25bc])"
    r"|((?P<high>high(er)?|more|larger|bigger)|low(er)?|less|fewer|smaller)[\W_]*(is|the)?[\W_]*((?P<good>better)|worse)",
    re.IGNORECASE,
)
TELEMETRY = _words(
    "time timestamp date timing latency duration elapsed second sec ms minute token tok cost price usd length len "
    "char word byte size count num n total step turn call retries retry iteration speed tps ttft throughput memory "
    "cpu gpu util utili[sz]ation"
)
ABOUT_A_SCORE = _words(
    "num n count max min raw delta threshold weight ^expected ^gold should must confidence "
    "(?:repetition|frequency|presence)_penalty (?:id|token|time|ms|latency|length|(?<!reciprocal_)rank)s?$"
)
"""Beside a word for a score, these say that the column is something else."""
INDEXES = _words(
    "doc retrieved source id idx index no nr number row unnamed seed version year month day page chunk "
    "threshold weight max min limit k temp top fold epoch trial attempt order position rank (?:return|exit)?code port"
)
NO_MEASURE = _words(
    "(?:question|query|answer|output|response)$ expected gold truth true target label class pred predicted prediction "
    "choice option conf confidence prob probability logprob actual delta cached truncated skipped timeout error stream "
    "enabled retry escalat[a-z]+ handoff fallback used executed called triggered stripped need require should must "
    "(?:un)?answerable image changed"
)
"""The case, the answer, or something that the system did."""
_OF_THE_CASE = (
    "categor(?:y|ie) subcategory tag topic subject domain language lang locale difficulty group subset split slice "
    "segment section sheet subtask skill capability area complexity"
)
TAG_WORDS = _words(f"{_OF_THE_CASE} level type kind tier priority severity intent")
OF_THE_CASE = _words(f"{_OF_THE_CASE} question query prompt input task case test expected gold true meta(?:data)?")
VARIANT_WORDS = _words(
    "harness variant system method approach strategy arm config configuration condition pipeline agent experiment "
    "setup mode version retriever technique sheet section temperature effort architecture backend engine ablation "
    "(?:model|llm|prompt|rag|retrieval|search)_(?:type|style|size|category)"
)
_REMARKS = "note remark comment reason reasoning explanation description detail message error err exception"
_PREDICTED = "pred predicted prediction actual detected extracted parsed generated chosen selected observed got"
REMARKS, PREDICTED = _words(_REMARKS), _words(_PREDICTED)
ANSWERS = _words(f"{_PREDICTED} (?:response|output|completion|reply)$")
OF_THE_ANSWER = _words(
    f"{_REMARKS} {_PREDICTED} summary text content context output response answer reply returned called "
    "used failure fail failed finish stop exit status state verdict result outcome judgment judgement winner decision "
    "assessment evaluation label confidence"
)
IDENTIFYING = _words(
    "id uuid hash sha time timestamp date path file url email user username author reviewer annotator owner name "
    "phone address ip customer account key token secret password session"
)
ID_WORDS = lazy_pattern(
    r"(?!.*(run|trace|span|request|session|user|experiment|model|job|batch|response))((.+_)?(id|uid|idx)|index|no|nr|num)"
)
INPUT_WORDS = _words("question query prompt input text sentence instruction problem task scenario utterance message")


@lru_cache(4096)
def normal(name: str) -> str:
    """`Latency (ms)`, `latencyMs` and `LATENCY_MS` are one name."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", unicodedata.normalize("NFKC", name))
    return re.sub(r"[\W_]+", "_", words.casefold()).strip("_")


def own_name(name: str) -> str:
    """Return the normal name without the objects around it: `metadata.topic` gives `topic`."""
    return normal(_WRAPPER.sub("", name))


def scorer_name(column: str) -> str:
    """`scores.f1` and `feedback.f1` give the scorer `f1`."""
    return normal(column.removeprefix("feedback.")).removeprefix("scores_").removeprefix("metrics_") or "score"


def column_in(field: str, entry: str) -> str:
    """Return the normal name of the column that an entry of `--map` names. One of `passing` is `COLUMN:WORD`."""
    return normal(entry.rpartition(":")[0] if field == "passing" else entry)


def is_about_attacks(subjects: Sequence[str]) -> bool:
    return any(_ATTACKS.search(normal(subject)) for subject in subjects)


def is_attack_success(name: str, subjects: Sequence[str]) -> bool:
    """Where a file, a suite or a column is named for attacks, a success may be the attacker's."""
    return "succe" in own_name(name) and is_about_attacks(subjects)


def is_log_of_calls(header: Sequence[str]) -> bool:
    """Beside an HTTP status, a status of `ok` says that a call ended, and not that its answer was right."""
    return any(re.fullmatch(r"http_status|(http_)?(status|response)_code", own_name(name)) for name in header)


def field_named(name: str) -> str | None:
    """Return the field that a user means, who may write `case` for `case_id`."""
    name = normal(name)
    return name if name in FIELDS else _RANKS[name][0] if name in _RANKS else None


@lru_cache(4096)
def meaning(name: str) -> tuple[str, int]:
    """Return the field that a column of this name gives, or "", and its rank among that field's names."""
    whole, own = normal(name), own_name(name)
    if whole in _RANKS:
        return _RANKS[whole]
    field = next((field for field, pattern in _PATTERNS.items() if re.fullmatch(pattern, whole)), "")
    if _NOT_A_REASON.search(whole) or (field == "score" and TELEMETRY.search(own) and not SCORE_WORDS.search(own)):
        field = ""
    if not field and own in _RANKS and _RANKS[own][0] not in ("case_id", "suite", "run_id", "recorded_at", "status"):
        return _RANKS[own][0], _AFTER_USUAL + _RANKS[own][1]
    return field, 2 * _AFTER_USUAL


def candidates(header: Sequence[str], mapped: Mapping[str, list[str]]) -> dict[str, list[int]]:
    """Return the columns that could give each field, best first. An empty list in `mapped` turns a field off."""
    found = {
        field: [index for column in columns for index, name in enumerate(header) if normal(name) == normal(column)]
        for field, columns in mapped.items()
        if field not in (*SIGNS, "passing")
    }
    taken = {index for indexes in found.values() for index in indexes}
    for (field, _), index in sorted((meaning(name), index) for index, name in enumerate(header) if index not in taken):
        if field and field not in mapped:
            found.setdefault(field, []).append(index)
    if "scorer" in found and "score" not in found:
        found["score"] = [index for index, name in enumerate(header) if normal(name) == "value"]
    if "input" in found and "case_id" not in found:  # With no other input, this may be the ticket's text.
        found["case_id"] = [index for index, name in enumerate(header) if normal(name) == "ticket"]
    return {field: indexes for field, indexes in found.items() if indexes}


def recognised(header: Sequence[str], mapped: Mapping[str, list[str]]) -> dict[str, list[int]]:
    """Return the columns of each field, going by their names alone."""
    return {field: found if field in REPEATABLE else found[:1] for field, found in candidates(header, mapped).items()}


def declaration(field: str, *columns: str, in_one_line: bool = False) -> str:
    """Return the advice that says how to name a field's columns."""
    setting = f"{field} = {json.dumps(columns if len(columns) != 1 else columns[0], ensure_ascii=False)}"
    options = " ".join(f"--map {field}={shlex.quote(name)}" for name in columns) or f"--map {field}="
    if in_one_line:
        return f"give {options}, or put {setting} under [import.columns] in hotl.toml"
    return f"give {options}, or add to hotl.toml:\n[import.columns]\n{setting}"
