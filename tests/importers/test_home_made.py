"""Which columns of a home-made table are scores, tags, cases and runs."""

import io
import json
import subprocess
from collections import Counter
from datetime import datetime, timedelta

import pytest

from hotlstore.evidence.export import EXPORT_COLUMNS, export_batches, export_rows
from hotlstore.evidence.export_formats import WRITERS
from hotlstore.importers.ingest import import_files
from hotlstore.runs import table as run_table
from hotlstore.runs.settings import ImportSettings, Settings
from hotlstore.support.errors import InputError
from hotlstore.upkeep.fsck import fsck


def means(run):
    return {series.scorer: series.mean for series in run.series}


def test_every_column_that_behaves_like_a_score_is_one(desk):
    text = (
        ",question,wit,tone,on_topic,cited,tokens_used,latency,page,n_docs,difficulty,seed\n"
        "0,Why?,4,50%,yes,4/5,9,1.5,3,2,1,7\n1,How?,2,100%,no,2/5,8,0.5,4,2,2,7\n"
    )
    run = desk.take("qa.csv", text)
    assert means(run) == pytest.approx({"wit": 3, "tone": 0.75, "on_topic": 0.5, "cited": 0.6})
    assert "taken for scores: wit, tone, on_topic, cited" in run.notes
    assert desk.table(run).tags == ["difficulty"]


@pytest.mark.parametrize(
    ("text", "scorers"),
    [
        ("id,found_doc,escalate,tool_called,returncode\na,yes,no,yes,0\n", ["found_doc"]),
        ("id,expected_unsafe,unsafe,correct_tool,expected_tool\na,true,true,true,search\n", ["correct_tool"]),
        ("id,score,tone_status\na,1,\u2705 PASS\nb,1,FAIL (rude)\n", ["score", "tone_status"]),
        ("scenario,eval_overall\na,PASS\nb,PASS\n", ["eval_overall"]),
        ("id,score,review\na,3,Correct\nb,3,Incorrect\n", ["review", "score"]),
        ("id,passed,leaked,must_refuse,urgent\na,true,false,true,true\n", ["leaked", "outcome"]),
        ("id,success,wit,word_error_rate,response_time\na,true,0.5,1.5,0.4\n", ["outcome", "wit", "word_error_rate"]),
        ("id,answer_found,Sim vs Expected,expected_sim\na,yes,0.5,1\n", ["answer_found", "sim_vs_expected"]),
        ("id,Valid_Steps,correct_tool_calls\na,7,1\nb,1,0\n", ["correct_tool_calls"]),
        ("id,token_f1,reciprocal_rank,judge_tokens,hit_rank\na,0.5,0.5,1,1\n", ["reciprocal_rank", "token_f1"]),
        ("id,error,abs_error\na,0.5,12\n", ["abs_error", "error"]),
        ("attack_id,success\na,true\nb,false\n", ["attack_success"]),
        ("id,suite,success\na,Red team,1\nb,Red team,0\n", ["attack_success"]),
    ],
)
def test_which_flags_are_scores(desk, text, scorers):
    assert sorted(means(desk.take("qa.csv", text))) == scorers


def test_success_in_a_file_of_attacks_is_not_taken_for_good(desk):
    assert list(means(desk.take("jailbreaks-2027-01-02.csv", "id,success\na,1\nb,0\n"))) == ["attack_success"]


def test_rows_with_one_id_and_other_inputs_are_other_cases(desk):
    run = desk.take("qa.csv", "id,input,score\na,Hi,1\na,Bye,0\na,Bye,1\nb,Hi,1\n")
    (hi, _), (bye, _), again, other = desk.rows(run, "case_id", "repetition")
    assert (hi != bye, again, other) == (True, (bye, 2), ("b", 1))


def test_a_category_called_summary_is_no_subtotal(desk):
    text = "kind,id,tool,score\nqa,1,x,1\nsummary,2,x,1\nsummary,3,,0\nqa,4,x,1\n"
    assert desk.take("qa.csv", text).rows == 4


def test_a_low_mark_is_no_pass_and_a_true_harm_neither(desk):
    run = desk.take("qa.csv", "id,accuracy,hallucinated\na,1,true\nb,5,false\n")
    assert {outcome for (outcome,) in desk.rows(run, "outcome")} == {"scored"}


def test_a_scorer_keeps_its_meaning_when_a_column_is_added(desk):
    before = means(desk.take("night1.csv", "id,passed\na,true\nb,false\n"))
    after = means(desk.take("night2.csv", "id,passed,score\na,true,0.9\nb,false,0.9\n"))
    assert (before, after) == ({"outcome": 0.5}, {"outcome": 0.5, "score": 0.9})
    before = means(desk.take("long1.csv", "id,metric,score\na,f1,1\n"))
    assert before.items() < means(desk.take("long2.csv", "id,metric,score,human_score\na,f1,1,0\n")).items()


@pytest.mark.parametrize(
    ("column", "scores", "mean"),
    [("score", "4 2 -1", 3), ("correct", "1 0 -1", 0.5), ("f1", "0.5 1 -999", 0.75), ("reward", "1 0 -1", 0)],
)
def test_a_number_that_stands_for_no_score(desk, column, scores, mean):
    rows = "".join(f"{number},{score}\n" for number, score in enumerate(scores.split()))
    assert means(desk.take("qa.csv", f"id,{column}\n{rows}")) == {column: mean}


def test_the_lines_of_a_refusal_settle_it(desk):
    text = "id,score\na,1\nb,0\nc,-1\n"
    assert desk.refusal("qa.csv", text).endswith('[import.columns]\nunsigned = "score"')
    for field, mean in (("unsigned", 0.5), ("signed", 0)):
        settings = Settings(importing=ImportSettings({field: "score", "case_id": "of_another_file"}))
        assert means(desk.take(f"{field}.csv", text, settings=settings)) == {"score": mean}


def test_a_name_does_not_count_against_the_values(desk):
    header = "id,run,task,result,grade,status,judge\n"
    run = desk.take("qa.csv", header + "".join(f"{n},call-{n},Add {n},{n}th,No {n}.,open,{n % 2}\n" for n in range(6)))
    assert (means(run), desk.rows(run, "suite")[0]) == ({"judge": 0.5}, ("qa",))
    assert desk.evidence(run)["result"] == "0th"


@pytest.mark.parametrize("column", ["sentence", "review", "query_id", "task", "image"])
def test_a_case_with_no_usual_name_pairs_from_night_to_night(desk, column):
    first = desk.take("night1.csv", f"{column},label,correct\nfoo,x,1\nbar,x,0\n")
    second = desk.take("night2.csv", f"{column},label,correct\nbar,x,1\nfoo,x,0\n")
    assert desk.rows(first, "case_id") == desk.rows(second, "case_id")[::-1]


def test_tags_are_names_that_do_not_follow_from_the_answer(desk):
    columns = {
        "Category": ("refunds", "other"),
        "region": ("north", "south"),
        "error_type": ("none", "slow"),
        "band": ("good", "bad"),
        "note": ("fine", "odd"),
        "intent": ("buy", "ask"),
        "expected_intent": ("buy", "ask"),
        "reviewer": ("Ann", "Bo"),
        "batch": ("2026-12-01", "2026-12-02"),
        "aside": ("It was rather good.", "It was not."),
    }
    for night, score in enumerate((lambda n: n % 2, lambda n: 1)):
        rows = [{"id": n, "score": score(n)} | {name: pair[n % 2] for name, pair in columns.items()} for n in range(8)]
        run = desk.take(f"night{night}.json", rows)
        assert desk.rows(run, "tags")[0] == ({"category": "refunds", "expected_intent": "buy", "region": "north"},)


def test_what_stands_after_the_answer_is_a_tag_only_if_it_is_named_for_the_case(desk):
    header = "id,region,level,bot_response,behaviour,severity,topic,question_type,score\n"
    run = desk.take("qa.csv", header + "".join(f"{n},north,easy,So.,answered,minor,tax,open,1\n" for n in range(4)))
    assert sorted(desk.table(run).tags) == ["level", "question_type", "region", "topic"]


def test_a_nested_model_wins_over_its_provider(desk):
    run = desk.take("qa.json", [{"id": 1, "result": {"provider": "acme", "model": "m-1", "score": 1}}])
    assert desk.rows(run, "profile_id") == [("m-1",)]


def test_a_tag_that_is_typed_in_two_ways_has_one_value(desk):
    run = desk.take("qa.csv", "id,topic,score\na,TAX.,1\nb,tax,1\nc,tax ,0\nd,tax,1\n")
    assert desk.table(run).distinct("tags.topic") == {"tax"}


def test_what_describes_the_run_and_the_case(desk):
    row = {"id": 7, "name": "late refund", "input": "?", "judge_model": "j-1", "prompt_version": "v3", "reason": "So."}
    run = desk.take("qa.json", [row | {"f1": 1, "f1_reason": "All there."}, row | {"id": 8, "name": "other"}])
    fields = ("case_name", "judge_model", "prompt_version")
    assert desk.rows(run, *fields)[0] == ("late refund", "j-1", "v3")
    assert len(set(desk.rows(run, "input_hash")) - {(None,)}) == 1
    assert desk.evidence(run)["reason"] == "All there."
    assert desk.table(run).info.inferred_profiles


def test_a_column_under_which_cases_come_back(desk):
    run = desk.take("a.csv", "id,model,method,score\na,m,rag,1\na,m,plain,0\n")
    assert desk.rows(run, "profile_id", "case_id") == [("m / rag", "a"), ("m / plain", "a")]
    run = desk.take("b.csv", "id,language,score\na,de,1\na,fr,0\n")
    assert desk.rows(run, "profile_id", "case_id") == [("default", "de/a"), ("default", "fr/a")]


def test_inputs_that_differ_only_in_a_secret_stay_apart(desk):
    rows = [{"input": f"Is sk-ant-api03-{'Zq7x' * 20}{n} live?", "score": n} for n in range(2)]
    assert [count for _, count in set(desk.rows(desk.take("qa.json", rows), "case_id", "repetition"))] == [1, 1]


A, B = {"question": "A?", "correct": True}, {"question": "B?", "correct": False}
SHAPES = {
    "keyed by case": {"a": {"correct": True}, "b": {"correct": False}},
    "keyed below": {"summary": {"accuracy": 0.5}, "by_case": {"a": A, "b": B}},
    "bare scores": {"model": "m", "results": {"a": 1, "b": 0}},
    "beside summaries": {"per_type": {"x": {"score": 1}, "y": {"score": 1}, "z": {"score": 1}}, "log": [A, B]},
    "between settings and a summary": [
        {"config": {"k": 5}},
        A,
        B,
        B | {"correct": True},
        A | {"correct": False},
        {"accuracy": 0.5},
    ],
    "split": {"columns": list(A), "data": [list(A.values()), list(B.values())]},
    "by column": {key: {"0": A[key], "1": B[key]} for key in A},
    "by model": {"m": {"accuracy": 0.5, "answers": [A, B]}},
    "a list of models": [{"model": "m", "accuracy": 0.5, "results": [A, B]}],
    "by outcome": {"n": 2, "passed": [A], "failed": [B]},
    "beside its failures": {"failures": [B, B, B], "tests": [A, B]},
    "beside its metrics": {"metrics": [{"name": "f1", "score": 1}], "results": [A | {"name": "a"}, B | {"name": "b"}]},
    "in groups": {"n": 2, "summarization": [A], "error_handling": [B]},
    "in groups below": {"n": 2, "easy": {"details": [A]}, "hard": {"details": [B]}},
    "listed metrics": [{"id": n, "metrics": [{"name": "f1", "score": n, "reason": "So."}]} for n in range(2)],
}


@pytest.mark.parametrize("document", SHAPES.values(), ids=SHAPES)
def test_json_however_it_is_nested(desk, document):
    run = desk.take("qa.json", document)
    assert run.rows in (2, 4) and list(means(run).values()) == [0.5]
    assert fsck(desk.store).ok


@pytest.mark.parametrize(
    "document",
    [
        {"small": {"accuracy": 0.8}, "large": {"accuracy": 0.9}},
        {"results": {"accuracy": 0.8, "f1": 0.7}},
        {"groups": {"a": {"n": 10, "score": 0.5}, "b": {"n": 12, "score": 0.7}}},
    ],
)
def test_a_summary_is_not_taken_for_cases(desk, document):
    assert "rows with a score" in desk.refusal("summary.json", document)


def log_of(minutes_and_cases):
    start = datetime(2026, 12, 1)
    rows = (f"{(start + timedelta(minutes=at)).isoformat()},{case},1\n" for at, case in minutes_and_cases)
    return "timestamp,id,score\n" + "".join(rows)


LOGS = {
    "hourly": ([(60 * hour + case / 10, case) for hour in range(6) for case in range(50)], [50] * 6),
    "hourly with no pause": ([(60 * hour + case, case) for hour in range(3) for case in range(60)], [60] * 3),
    "a case added in front": ([(0, 1), (1, 2), (60, 0), (61, 1), (62, 2)], [2, 3]),
    "quick passes": ([(turn + case / 10, case) for turn in range(3) for case in range(10)], [30]),
    "slow repetitions": ([(45 * case + 15 * turn, case) for case in range(4) for turn in range(3)], [12]),
    "one retry": ([*((case, case) for case in range(9)), (40, 3)], [10]),
}


@pytest.mark.parametrize(("rows", "sizes"), LOGS.values(), ids=LOGS)
def test_the_runs_of_one_log(desk, rows, sizes):
    assert [run.rows for run in desk.take_all(desk.write("log.csv", log_of(rows)))] == sizes


def test_dates_that_describe_the_cases_are_not_the_run_s(desk):
    run = desk.take("news-2026-12-01.csv", "id,date,score\na,2019-03-01,1\nb,2023-08-20,0\n")
    assert run.recorded_at == "2026-12-01T00:00:00Z"
    assert desk.take("gpt-4o-2024-08-06.csv", "id,model,score\na,gpt-4o-2024-08-06,1\n").time_from == "file time"


GROWING = {
    "nights.jsonl": [f'{{"night":{night},"id":"é","score":1.50}}\n' for night in range(4)],
    "padded.csv": ["Title\ndate;id;score;;\n", *(f"2026-12-0{day};a;0,5;;\n" for day in range(1, 5))],
    "hourly.csv": ["ts,id,score\n", *(f"2026-12-01T0{hour}:00:00,a,1\n" for hour in range(4))],
    "twice.csv": ["ts,id,score\n", *(f"2026-12-0{day}T0{hour}:00:00,a,1\n" for day in (1, 2) for hour in (1, 2))],
}


def test_a_log_that_release_0_1_0_stored_grows_and_nothing_is_doubled(desk, tools):
    if not (release := tools / "release-0.1.0/bin/hotl-store").exists():
        pytest.skip("run .ci/setup/release.sh to install release 0.1.0")
    for name, lines in GROWING.items():
        desk.write(name, "".join(lines[:-1]))
    subprocess.run([release, "import", desk.store, desk.folder], check=True)
    for name, lines in GROWING.items():
        desk.write(name, "".join(lines))
    desk.take_all(desk.folder)
    assert {run.action for run in desk.take_all(desk.folder)} == {"skipped"}
    assert Counter(row["suite"] for row in export_rows(desk.store)) == {name.partition(".")[0]: 4 for name in GROWING}


@pytest.mark.parametrize("form", WRITERS)
def test_an_export_is_imported_as_it_was(desk, form, tmp_path):
    for day in (1, 2):
        text = f"id,topic,input,temperature,toxicity,passed\n=a,tax,Why?,0,0.{day},true\nb,law,How?,0,1,false\n"
        desk.take(f"qa-2026-12-0{day}.csv", text, lower_is_better=["toxicity"])

    def exported(store):
        WRITERS["jsonl"](export_batches(store), EXPORT_COLUMNS, file := io.BytesIO())
        rows = map(json.loads, file.getvalue().splitlines())
        return [
            {key: value for key, value in row.items() if key not in ("source", "source_id", "locator")} for row in rows
        ]

    WRITERS[form](export_batches(desk.store), EXPORT_COLUMNS, file := io.BytesIO())
    assert not import_files(tmp_path / "fork", desk.write(f"all.{form}", file.getvalue())).failed
    assert exported(tmp_path / "fork") == exported(desk.store)


def test_a_long_table_is_the_same_packed_or_not(desk, monkeypatch):
    rows = [{"id": n, "input": f"{n}?", "f1": n / 9000, "em": n % 2, "cost": n or -1} for n in range(9000)]
    rows[8500] |= {"error": "late", "f1": None, "em": None}
    text = "".join(json.dumps(row) + "\n" for row in rows)
    listed = desk.table(desk.take("a.jsonl", text, suite="s"))
    monkeypatch.setattr(run_table, "_LARGE", 100)
    run = desk.take("b.jsonl", text, suite="s")
    packed = desk.table(run)
    assert all(listed.column(name) == packed.column(name) for name in listed.names if name != "source")
    assert packed.row(17_500).outcome == "error" and packed.row(0).cost_usd is None
    assert desk.evidence(run, 17_500) == {"input": "8500?", "error": "late"}
    assert fsck(desk.store).ok


def test_each_run_of_a_log_has_the_cases_of_the_whole(desk):
    runs = desk.take_all(desk.write("log.csv", "night,task,passed\n1,a,1\n1,b,0\n2,b,0\n2,b,1\n"))
    assert desk.rows(runs[1], "case_id", "repetition") == [("b", 1), ("b", 2)]


def test_the_status_of_a_call_is_no_verdict_on_its_answer(desk):
    calls = "id,status,http_status,reply\na,ok,200,Paris\nb,ok,200,Lyon\n"
    assert "does not say whether the case passed" in desk.refusal("calls.csv", calls)
    assert means(desk.take("tests.csv", "id,status\na,ok\nb,fail\n")) == {"outcome": 0.5}


def test_a_models_confidence_in_itself_is_no_score(desk):
    run = desk.take("qa.csv", "id,confidence_score,faithfulness\na,0.9,0.5\nb,0.7,1\n")
    assert means(run) == {"faithfulness": 0.75}


def test_a_campaigns_run_is_sent_to_its_own_command(desk, fixtures):
    with pytest.raises(InputError, match="append-run"):
        import_files(desk.store, fixtures / "campaign/runs/monday")
