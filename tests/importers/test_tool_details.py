"""Names, tags, settings, judges and evidence from Inspect, promptfoo, lm-eval, JUnit and SWE-bench."""

import copy
import json
import subprocess
import sys

import pytest

from hotlstore.evidence.cases import CaseReader
from hotlstore.runs.selection import select
from hotlstore.store import Store


def distinct(desk, run, *fields):
    table = desk.table(run)
    return set(zip(*map(table.column, fields), strict=True))


def test_inspect_tags_settings_and_variant(desk, log):
    log["eval"] |= {
        "task_args": {"level": "hard", "shots": 0},
        "task_args_passed": {"level": "hard"},
        "model_generate_config": {"temperature": 1.0, "max_transient_retries": 3, "stream_idle_timeout": 9},
        "model_roles": {"grader": {"model": "mock/judge"}, "user": {"model": "mock/actor"}},
    }
    log["eval"]["config"] |= {"message_limit": 10, "limit": 3}
    log["plan"]["config"] = {"system_message": "Be brief and kind."}
    for sample in log["samples"]:
        sample["metadata"] = {"asian": sample["id"] == "japan", "story": "long " * 20, "nested": {"a": 1}}
    del log["version"]
    table = desk.table(desk.take("log.json", log))
    settings = json.loads(table.row(0).settings)
    assert settings.pop("system_message").startswith("#")
    assert settings == {"temperature": 1, "message_limit": 10, "user model": "mock/actor"}
    assert (table.row(0).tags, table.row(0).judge_model) == ({"asian": "false", "variant": "level=hard"}, "mock/judge")
    assert len(table.distinct("input_hash")) == 3


def test_inspect_counts_cache_writes_and_not_its_own_grading(desk, log):
    sample = log["samples"][0]
    sample["model_usage"] = {"mock/small": {"input_tokens": 105, "input_tokens_cache_write": 9000, "output_tokens": 12}}
    call = {"event": "model", "model": "mock/small"}
    sample["events"] = [
        call,
        {"event": "span_begin", "type": "scorers", "name": "scorers"},
        {"event": "span_begin", "type": "scorer", "name": "match"},
        call | {"output": {"usage": {"input_tokens": 100, "output_tokens": 10}}},
    ]
    row = desk.table(desk.take("log.json", log)).row(0)
    assert (row.input_tokens, row.output_tokens, row.judge_model) == (9005, 2, "mock/small")


def test_inspect_invalidated_samples_are_not_scored(desk, log):
    log["samples"][0]["invalidation"] = {"author": "script"}
    run = desk.take("log.json", log)
    assert (desk.rows(run, "outcome", "raw_score")[0], run.differences) == (("unscored", "invalidated"), [])


def test_inspect_reducer_with_a_lower_bar_gives_no_warning(desk, log):
    log["samples"][2]["scores"]["match"]["value"] = "P"
    log["results"]["scores"][0] |= {"reducer": "at_least_2", "metrics": {"accuracy": {"value": 2 / 3}}}
    assert not desk.take("log.json", log).differences


def test_an_inspect_retry_takes_the_place_of_the_failed_attempt(desk, log):
    log["eval"]["task_id"] = "task-1"
    failed = log | {"status": "error", "samples": log["samples"][:2], "results": None}
    desk.take("first.json", failed)
    log["eval"] |= {"eval_id": "retry", "created": "2027-01-01T02:10:00+00:00"}
    desk.take("second.json", log)
    assert [run.run_id for run in select(Store(desk.store))] == ["retry"]


def test_inspect_evidence_has_the_chat_and_the_graders_reason(desk, log):
    sample = log["samples"][0]
    sample["scores"]["match"]["explanation"] = "It names the city."
    sample["attachments"] = {"a1": "Paris"}
    sample["messages"] = [
        {"role": "assistant", "content": "", "tool_calls": [{"function": "atlas", "arguments": {"q": "France"}}]},
        {"role": "tool", "content": [{"type": "text", "text": "attachment://a1"}]},
    ]
    run = desk.take("log.json", log)
    evidence = CaseReader(Store(desk.store)).run(run.run_id).of(desk.table(run).row(0))
    (call,), answer = evidence.messages[0].tool_calls, evidence.messages[1]
    assert (call.name, call.arguments, answer.text) == ("atlas", '{"q": "France"}', "Paris")
    assert evidence.reason == "It names the city."


def with_prompts(output, *labels):
    rows = output["results"]["results"]
    columns = [
        [row | {"id": None, "promptIdx": index, "prompt": {"raw": label[:4], "label": label}} for row in rows]
        for index, label in enumerate(labels)
    ]
    return {"results": {"results": [row for column in columns for row in column], "stats": {"successes": None}}}


def test_promptfoo_profiles_follow_their_prompts(desk, promptfoo):
    labels = ("One {{q}}", "prompts/two.txt: Two\n{{q}}", "Three " * 40)
    before = distinct(desk, desk.take("a.json", with_prompts(promptfoo, *labels)), "profile_id", "prompt_version")
    run = desk.take("b.json", with_prompts(promptfoo, "New {{q}}", *labels))
    assert before < distinct(desk, run, "profile_id", "prompt_version")
    assert "small / prompts/two.txt" in dict(before)
    assert desk.table(run).info.inferred_profiles


@pytest.mark.parametrize("variable", ["_conversation", "draft"])
def test_promptfoo_earlier_answers_are_no_edit(desk, promptfoo, variable):
    def night(answer):
        output = with_prompts(copy.deepcopy(promptfoo), f"{{% for turn in {variable} %}}")
        for row in output["results"]["results"]:
            row |= {"vars": row["vars"] | {variable: answer}, "prompt": row["prompt"] | {"raw": answer}}
            row["testCase"]["options"] = {"storeOutputAs": "draft"}
        return distinct(desk, desk.take(f"{answer}.json", output), "case_id", "input_hash", "prompt_sha256")

    assert night("first") == night("second")


def test_promptfoo_names_tags_judge_and_settings(desk, promptfoo):
    promptfoo["config"]["defaultTest"] = {"options": {"provider": "mock:judge"}}
    test = promptfoo["results"]["results"][0]["testCase"]
    test |= {"description": "refund policy", "metadata": {"topic": "billing"}, "assert": [{"type": "llm-rubric"}]}
    row = desk.table(desk.take("out.json", promptfoo)).row(0)
    assert (row.case_name, row.tags, row.judge_model) == ("refund policy", {"topic": "billing"}, "mock:judge")
    assert json.loads(row.settings) == {"temperature": 0}


def lm_eval_results(**more):
    figures = {"a": {"acc,none": 1.0, "acc_stderr,none": 0.0}, "b": {"acc,none": 0.5, "acc_stderr,none": 0.3}}
    sizes = {"a": {"effective": 2}, "b": {"effective": 4}}
    return {"results": figures, "configs": {}, "n-shot": {}, "n-samples": sizes} | more


def test_an_lm_eval_group_is_one_suite(desk):
    for task, scores in {"a": [1, 1], "b": [1, 0, 1, 0]}.items():
        rows = [json.dumps({"doc_id": number, "acc": score}) for number, score in enumerate(scores)]
        desk.write(f"samples_{task}_2027-01-01T00-00.jsonl", "\n".join(rows))
    results = lm_eval_results(group_subtasks={"exam": ["arts", "b"], "arts": ["a"]})
    table = desk.table(desk.take("results_2027-01-01T00-00.json", results))
    assert (table.distinct("suite"), len(table.distinct("case_id"))) == ({"exam"}, 6)
    assert (table.row(0).case_id, table.row(0).tags) == ("a/0", {"subtask": "a", "subgroup": "arts"})
    mean, *subtasks = [metric for metric in table.info.reported if metric.cases]
    assert [(metric.metric, metric.cases) for metric in subtasks] == [("mean of a", 2), ("mean of b", 4)]
    assert (mean.suite, mean.cases, mean.reported, mean.standard_error) == ("exam", 6, 4 / 6, pytest.approx(0.2))


def test_an_lm_eval_summary_has_its_size_and_no_made_up_model(desk):
    results = lm_eval_results(model_name="x7k2m9qa", config={"model": "gguf", "model_args": "base_url=local"})
    reported = desk.table(desk.take("results.json", results)).info.reported
    means = {(m.suite, m.profile_id, m.cases, m.standard_error) for m in reported if m.cases}
    assert means == {("a", "gguf", 2, 0), ("b", "gguf", 4, 0.3)}


def junit(**properties):
    listed = "".join(f'<property name="{name}" value="{value}"/>' for name, value in properties.items())
    return f'<testsuite name="s"><testcase name="a" time="1"><properties>{listed}</properties></testcase></testsuite>'


def test_a_junit_score_property_leaves_the_outcome_its_name(desk):
    assert desk.rows(desk.take("a.xml", junit()), "scorer", "score") == [("score", 1)]
    run = desk.take("b.xml", junit(score=0.5, topic="tax", temperature="0.0"))
    assert desk.rows(run, "scorer", "score") == [("score", 1), ("property.score", 0.5)]
    assert (desk.table(run).row(0).tags, desk.table(run).row(0).settings) == ({"topic": "tax"}, '{"temperature":0}')


def test_a_junit_map_is_followed_or_refused(desk):
    run = desk.take("a.xml", junit(took=40, area="tax"), columns={"duration_ms": "took", "suite": "area"})
    assert desk.rows(run, "suite", "duration_ms") == [("tax", 40)]
    assert "`run_id` cannot be mapped" in desk.refusal("b.xml", junit(night=1), columns={"run_id": "night"})


def test_junit_tests_that_did_not_run_are_told_apart(desk):
    cases = {"skip": "<skipped/>", "xfail": '<skipped type="pytest.xfail"/>', "broken": "<error/>", "todo": ""}
    elements = "".join(f'<testcase name="{name}" time="0">{child}</testcase>' for name, child in cases.items())
    run = desk.take("r.xml", f'<testsuite tests="4">{elements}<testcase name="ok" time="0.1"/></testsuite>')
    assert desk.rows(run, "outcome", "raw_score") == [
        ("not_run", "skipped"),
        ("unscored", "xfail"),
        ("error", None),
        ("not_run", "todo"),
        ("pass", None),
    ]


def test_junit_names_that_differ_only_in_a_secret_stay_apart(desk):
    elements = "".join(f'<testcase name="test[password=Hunter{n}xyz]"/>' for n in range(3))
    assert len(set(desk.rows(desk.take("r.xml", f"<testsuite>{elements}</testsuite>"), "case_id"))) == 3


def test_pytest_subtests_are_counted(desk):
    source = "def test_all(subtests):\n for n in range(49):\n  with subtests.test(n=n):\n   assert n >= 24\n"
    command = [sys.executable, "-m", "pytest", desk.write("test_many.py", source), "--junitxml=r.xml", "--tb=no"]
    subprocess.run(
        command, cwd=desk.folder, capture_output=True, check=False, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    )
    (run,) = desk.take_all(desk.folder / "r.xml")
    (share,) = [metric for metric in desk.table(run).info.reported if metric.scorer == "subtests"]
    assert (share.cases, share.reported, run.differences) == (50, 0.5, [])


def test_swe_bench_tells_its_own_faults_from_the_models(desk):
    ids = {"resolved": ["a__b-1"], "unresolved": ["a__b-2", "a__b-3"], "error": ["a__b-4", "a__b-5"], "submitted": []}
    report = {f"{kind}_ids": listed for kind, listed in (ids | {"infra_failure": ["a__b-3", "a__b-5"]}).items()}
    run = desk.take("us.vendor.agent-v1.20270104.json", report | {"unresolved_instances": 2})
    assert [outcome for (outcome,) in desk.rows(run, "outcome")] == ["pass", "fail", "error", "fail", "error"]
    assert distinct(desk, run, "profile_id", "tags.repository") == {("us.vendor.agent-v1", "a/b")}
    assert not run.differences
