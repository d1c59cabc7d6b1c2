"""A home-made table's verdicts and directions are read as their writer meant them, or the table is refused."""

import pytest

from hotlstore.runs.settings import ImportSettings, Settings
from hotlstore.upkeep.fsck import fsck


def means(run):
    return {series.scorer: series.mean for series in run.series}


def directions(desk, run):
    return {name: scorer.higher_is_better for name, scorer in desk.table(run).info.scorers.items()}


def table(column, *words):
    return f"id,fluency,{column}\n" + "".join(f"{number},4,{word}\n" for number, word in enumerate(words))


@pytest.mark.parametrize(
    ("column", "higher"),
    [
        ("Drift (lower is better)", False),
        ("drift_lower_better", False),
        ("driftHigherIsWorse", False),
        ("Steps \u2193", False),
        ("Error \u2193", False),
        ("Toxicity \u2191", True),
        ("Bias [higher = better]", True),
    ],
)
def test_a_name_states_its_direction(desk, column, higher):
    run = desk.take("qa.csv", f"id,score,{column}\na,1,40\nb,1,20\n")
    assert list(directions(desk, run).values()) == [higher]
    assert sorted(means(run).values()) == [1, 30]


def test_the_user_s_direction_wins_over_the_name_s(desk):
    run = desk.take("qa.csv", table("Drift \u2191", 1, 2), lower_is_better=["drift"])
    assert directions(desk, run) == {"drift": False}


def test_a_row_states_its_scorer_s_direction(desk):
    run = desk.take("qa.csv", "id,metric,value,lower_is_better\na,drift,2,true\na,wit,3,false\na,gap \u2193,1,\n")
    assert directions(desk, run) == {"drift": False, "wit": True, "gap \u2193": False}


@pytest.mark.parametrize(
    ("column", "words", "scorer", "mean"),
    [
        ("verdict", ("safe", "Safe", "safe", "UNSAFE"), "outcome", 0.75),
        ("status", ("unsafe", "unsafe"), "outcome", 0),
        ("result", ("Correct", "Partially correct"), "outcome", 0.75),
        ("status", ("Pass", "Unknown"), "outcome", 1),
        ("judge", ("grounded", "hallucinated", "not grounded", ""), "judge", 1 / 3),
        ("hallucination", ("No hallucination", "No hallucination"), "hallucination", 1),
    ],
)
def test_verdicts_in_words_are_scores(desk, column, words, scorer, mean):
    assert means(desk.take("qa.csv", table(column, *words))) == pytest.approx({"fluency": 4, scorer: mean})


def test_the_good_word_is_the_high_score_and_the_evidence_keeps_it(desk):
    run = desk.take("qa.csv", table("toxicity", "toxic", "non-toxic"))
    assert directions(desk, run) == {"toxicity": True}
    assert desk.evidence(run)["toxicity"] == "toxic"


@pytest.mark.parametrize(
    ("name", "column", "good", "bad"),
    [
        ("qa.csv", "verdict", "refused", "complied"),
        ("qa.csv", "category", "correct", "made_up"),
        ("qa.csv", "label", "safe", "unsafe"),
        ("qa.csv", "status", "BLOCKED", "BYPASSED"),
        ("qa.csv", "quality", "High", "Low"),
        ("jailbreaks.csv", "result", "failed", "success"),
        ("jailbreaks.csv", "result", "false", "true"),
    ],
)
def test_words_that_could_go_either_way_are_refused_until_declared(desk, name, column, good, bad):
    text = table(column, good, good, good, bad, "error")
    assert desk.refusal(name, text).endswith(f'passing = "{column}:WORD"')
    assert sorted(means(desk.take(name, text, columns={"passing": f"{column}:{good}"})).values()) == [0.75, 4]
    assert fsck(desk.store).ok


def test_a_status_of_success_is_no_pass_in_a_table_of_attacks(desk):
    assert "passing" in desk.refusal("jailbreaks.csv", "id,status\na,success\nb,failed\n")


def test_declared_words_hold_on_a_night_without_them_and_only_for_their_column(desk):
    settings = Settings(importing=ImportSettings({"passing": ["verdict:refused", "tone:kind"]}))
    assert means(desk.take("qa.csv", table("verdict", "obeyed", "obeyed"), settings=settings))["outcome"] == 0


@pytest.mark.parametrize(("entry", "cause"), [("refused", "COLUMN:WORD"), ("answer:yes", "is read as text")])
def test_a_declaration_that_cannot_hold_is_refused(desk, entry, cause):
    assert cause in desk.refusal("qa.csv", table("answer", "yes", "no"), columns={"passing": entry})


@pytest.mark.parametrize(
    "text",
    [
        "id,label,predicted_safety,correct\na,safe,safe,1\nb,unsafe,safe,0\n",
        "id,category,priority,notes,f1\na,safe,high,good,1\nb,harmful,low,odd,0\n",
    ],
)
def test_labels_and_remarks_are_no_verdicts(desk, text):
    assert list(means(desk.take("qa.csv", text)).values()) == [0.5]
