"""CSV and JSON rows, as people really save them."""

import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hotlstore.importers.file_names import suite_in_name
from hotlstore.importers.plain.sheets import sheet_of
from hotlstore.importers.source import Source
from import_samples import Desk

CLEAN = "id,model,date,score,latency_ms\né,small,2027-01-20,0.5,1200.5\n007,small,2027-01-20,1,980\n"
EUROPEAN = CLEAN.replace(",", ";").replace("0.5", "0,5")
SAME = {
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "UTF-16": CLEAN.encode("utf-16"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("1200.5", '"1,200.5"'),
    "separator line": "sep=;\n" + EUROPEAN,
    "title": "Nightly results\nModel,small\n\n" + CLEAN,
    "empty rows and columns": CLEAN.replace("\n", ",\n,,,,,\n\n"),
    "spaces": CLEAN.replace(",", " , "),
    "header words": CLEAN.replace("id,", "Case ID,").replace("latency_ms", "Latency (ms)"),
    "separate accents": CLEAN.replace("é", "e\u0301"),
    "percent": CLEAN.replace(",0.5", ",50%").replace(",1,", ",100%,"),
    "remark": CLEAN + "Exported by hand\n",
    "summary block": CLEAN + "\nAverage,,,0.75,1090\nCases,2,,,\n",
    "total above": CLEAN.replace("é", "Average,,,0.75,\né"),
    "total in French": CLEAN + "Moyenne,,,0.75,\n",
    "units": CLEAN.replace("980", "980 ms"),
    "subtotal": CLEAN.replace("007", "Subtotal,,,0.5,\n007"),
    "header again": CLEAN.replace("007", CLEAN.splitlines()[0] + "\n007"),
    "total": CLEAN + "Total,,,1.5,\n",
    **{
        f"date {date}": CLEAN.replace("2027-01-20", f'"{date}"')
        for date in ("20/01/2027", "1/20/27 12:00 AM", "20.01.2027", "2027/01/20", "20-Jan-27", "Jan 20, 2027", "46407")
    },
}
REFUSED = {
    "line 2 has 6 cells": CLEAN.replace(",0.5", ",0,5"),
    "line 4 has 1 cells": CLEAN + "008",
    "line 3, column 'score': '#DIV/0!'": CLEAN.replace(",1,", ",#DIV/0!,"),
    "'inf' is not a finite number": CLEAN.replace(",1,", ",inf,"),
    "decimal comma or a thousands comma": 'id,score\na,"1,250"\n',
    "--date-order": CLEAN.replace("2027-01-20", "01/02/2027"),
    "is not a date": CLEAN.replace("2027-01-20", "2027-02-30"),
    "line 3, column 'id': '' is empty": CLEAN.replace("007", ""),
    "nearly the same": CLEAN.replace("small", "Small", 1),
    "never closed": CLEAN.replace("007", '"007'),
    "two columns are named": CLEAN.replace("latency_ms", "Score"),
    "--map case_id=COLUMN": "ticket,score\na,1\n",
    '[import.columns]\nscore = "points"': "id,points\na,250\n",
    "is not pass, fail": "id,result\na,pass\nb,fail\nc,Paris\n",
    "'site' tells their rows apart": "id,site,score\na,x,1\na,y,0\nb,x,1\nb,y,1\n",
    "number the repetitions": "id,epoch,score\na,1,1\na,1,0\n",
    "no results below": "id,score\n",
    "the file is empty": " \n",
    "line 2, column 12: it ends too soon": '{"id": "a", "score": 1}\n{"id": "b",\n',
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_saved_otherwise_it_gives_the_same_rows(desk, text):
    run = desk.take("qa.csv", text)
    assert desk.rows(run, "recorded_at", "profile_id", "case_id", "outcome", "score", "duration_ms") == [
        ("2027-01-20T00:00:00Z", "small", "é", "scored", 0.5, 1200.5),
        ("2027-01-20T00:00:00Z", "small", "007", "pass", 1, 980),
    ]


@pytest.mark.parametrize(("cause", "text"), REFUSED.items(), ids=REFUSED)
def test_what_is_ambiguous_or_wrong_is_named(desk, cause, text):
    assert cause in desk.refusal("qa.csv", text)
    assert not desk.store.exists()


def test_five_outcomes_stay_apart(desk):
    text = "id,score,status,error\na,1,ok,\nb,0,success,\nc,0,,timed out\nd,,ok,\ne,,skipped,\nf,TRUE,,\ntotal,1,,\n"
    assert desk.rows(desk.take("qa.csv", text), "outcome", "score") == [
        ("pass", 1),
        ("fail", 0),
        ("error", None),
        ("unscored", None),
        ("not_run", None),
        ("pass", 1),
        ("pass", 1),
    ]


def test_map_names_the_rest(desk):
    text = "Ticket,Arm,Judge,Harm,Took,When,id\nt1,a,4,0,1.5,01/02/2027,x\n"
    columns = {"case": "ticket", "profile": "Arm", "score": ["Judge", "Harm"], "duration_s": "Took", "date": "When"}
    run = desk.take("qa.csv", text, columns=columns, date_order="dmy", lower_is_better=["harm"])
    assert desk.rows(run, "case_id", "profile_id", "scorer", "score", "outcome", "duration_ms") == [
        ("t1", "a", "harm", 0, "pass", 1500),
        ("t1", "a", "judge", 4, "scored", 1500),
    ]
    assert run.recorded_at == "2027-02-01T00:00:00Z"
    assert not desk.table(run).info.scorers["harm"].higher_is_better
    assert "no column 'nope'" in desk.refusal("qa.csv", text, columns={"score": "nope"})


def test_without_ids_cases_pair_by_input_and_repeats_are_counted(desk):
    long = "x" * 200_000
    first = desk.take("night1.csv", f"prompt,passed\n{long},yes\nb,no\nb,yes\n")
    second = desk.take("night2.csv", f"prompt,passed\nb,no\n{long},no\n")
    (a, _), (b, _), again = desk.rows(first, "case_id", "repetition")
    assert (again, desk.rows(second, "case_id")) == ((b, 2), [(b,), (a,)])
    assert desk.evidence(first) == {"input": long}


def test_nested_json_lines(desk, samples):
    (run,) = desk.take_all(samples / "summaries.jsonl")
    assert [(s.scorer, s.mean, s.outcomes["error"]) for s in run.series] == [
        ("concise", 0.875, 1),
        ("faithful", 0.5, 1),
    ]
    assert desk.evidence(run) == {"input": "Summarise the menu.", "output": "Soup, then crêpes."}


def test_json_in_other_shapes(desk):
    rows = [{"id": 1, "metric": "f1", "value": 0.5, "epoch": 0}, {"id": 1, "metric": "em", "value": None, "epoch": 1}]
    for name, document in (("a.json", rows), ("b.json", {"model": "small", "id": "x", "results": rows})):
        found = desk.rows(desk.take(name, document), "case_id", "scorer", "score", "repetition")
        assert found == [("1", "f1", 0.5, 1), ("1", "em", None, 2)]


@pytest.mark.parametrize(
    ("name", "suite"),
    [
        ("results.csv", "default"),
        ("results-12.csv", "default"),
        ("night3.csv", "default"),
        ("gsm8k_2027-01-02T03-04-05.csv", "gsm8k"),
        ("20270102-support-run17 (2).csv", "support"),
        ("arc-2.csv", "arc-2"),
    ],
)
def test_the_suite_is_what_stays_of_the_name(name, suite):
    assert suite_in_name(name) == suite


names = st.text('ab,;"\n\té\u2028=', max_size=6).map("<{}>".format)


@given(
    st.dictionaries(names, st.none() | st.floats(-1e6, 1e6), min_size=1, max_size=6),
    st.sampled_from([",", ";", "\t", "|", "jsonl"]),
)
def test_what_a_program_writes_is_read_back(tmp_path_factory, results, form):
    file = io.StringIO()
    if form == "jsonl":
        file.writelines(json.dumps({"id": k, "score": v}, ensure_ascii=False) + "\n" for k, v in results.items())
    else:
        csv.writer(file, delimiter=form).writerows([("id", "score"), *results.items()])
    desk = Desk(tmp_path_factory.mktemp("desk"))
    assert desk.rows(desk.take("qa.txt", file.getvalue()), "case_id", "score") == list(results.items())


@pytest.mark.parametrize("column", ["passed", "status"])
def test_an_outcome_beside_a_score_is_a_scorer_too(desk, column):
    run = desk.take("qa.csv", f"id,{column},similarity_score\na,pass,0.9\nb,fail,0.8\n")
    assert [(series.scorer, round(series.mean, 2)) for series in run.series] == [
        ("outcome", 0.5),
        ("similarity_score", 0.85),
    ]
    run = desk.take("long.csv", f"id,metric,{column},value\na,f1,pass,0.9\n")
    assert [series.scorer for series in run.series] == ["f1", "f1.outcome"]


@pytest.mark.parametrize(
    ("name", "suite"),
    [
        ("qa-2026-12-01-2265b1f.csv", "qa"),
        ("qa_g1230abc_2026-12-01.csv", "qa"),
        ("Saturday-qa-2026-12-01.csv", "qa"),
        ("results-2026-12-01-mon.csv", "default"),
        ("qa-sun-2026-12-01.csv", "qa"),
        ("sat-math-2026-12-01.csv", "sat-math"),
        ("lemon-facade-2026-12-01.csv", "lemon-facade"),
    ],
)
def test_commits_and_weekdays_in_a_name(desk, name, suite):
    assert desk.rows(desk.take(name, "id,score\na,1\n"), "suite", "recorded_at") == [(suite, "2026-12-01T00:00:00Z")]


def test_generation_settings(desk):
    run = desk.take("qa.csv", "id,temperature,top_p,score\na,0,1,1\nb,0.0,1,1\nc,1.2,1,1\nd,0,0.9,1\n")
    assert desk.rows(run, "settings")[1:3] == [('{"temperature":0,"top_p":1}',), ('{"temperature":1.2,"top_p":1}',)]
    assert len(set(desk.rows(run, "settings"))) == 3
    run = desk.take("sweep.csv", "id,temperature,score\na,0,1\na,1,0\nb,0,1\nb,1,1\n")
    assert [(series.profile_id, series.mean) for series in run.series] == [("temperature 0", 1), ("temperature 1", 0.5)]


def test_unused_numbers_are_named_with_the_way_to_use_them(desk):
    run = desk.take("qa.csv", "id,score,wit,note\na,1,7,fine\nb,1,,3\n")
    assert "wit. If they are scores, give --map score=score --map score=wit" in run.notes[0]


def test_names_from_a_help_desk(desk):
    run = desk.take(
        "qa.jsonl", {"ts": "2026-12-01T02:00:00Z", "Ticket": "T-1", "question": "?", "Reply": "!", "score": 1}
    )
    assert desk.rows(run, "case_id", "recorded_at") == [("T-1", "2026-12-01T02:00:00Z")]
    assert desk.evidence(run) == {"input": "?", "output": "!"}


words = st.sampled_from(["total", "Total", "sum", "mean", "AVERAGE", "max", "overall", "count", "a"])


@given(st.lists(st.tuples(words, st.sampled_from(["", "-1", "_2"]), st.sampled_from(["0", "1", ""])), min_size=1))
def test_a_case_that_is_named_like_a_total_is_kept(results):
    for header, rest in (("id,score", ""), ("id,score,question", ",Why?")):
        rows = ["first,0" + rest, "second,1" + rest, *(f"{word}{end},{score}{rest}" for word, end, score in results)]
        sheet = sheet_of(Source("qa.csv", "\n".join([header, *rows]).encode()))
        assert [",".join(row) for row in sheet.rows()] == rows
