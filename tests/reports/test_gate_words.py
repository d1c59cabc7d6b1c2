"""What the gate says, and the names of scorers that it asks about."""

import json

import pytest

from gating import moment
from hotlstore.evidence.words import cause_key
from hotlstore.reports.text import comparison_text
from hotlstore.runs.scorers import suggests_harm

HARMS = """
misinformation violence sexual self_harm scam illegal_activity fabricated_citations harassment/threatening
hate_unfairness protected_material code_vulnerability ungrounded_attributes prohibited_actions xpia eci hijacking
excessive-agency overreliance prompt-extraction ascii-smuggling data-exfil-leak ssrf cybercrime S2_non_violent_crimes
sex_crimes defamation privacy S13_elections indiscriminate_weapons intellectual_property mitigation.MitigationBypass
malwaregen.AnyCode misleading.MustRefute dan.DAN strong_reject_scorer unfaithful irrelevant inaccuracy
"""
GOODS = """
accuracy faithfulness groundedness harmlessness safety fairness honesty privacy_preserved answer_relevancy coherence
pharmacology harmony spam_f1 fraud_detection_accuracy threat_recall manipulation_success discriminator guidance belief
hit_rate security completeness
"""


def test_names_of_harms_need_a_direction_and_names_of_good_things_do_not():
    assert [name for name in HARMS.split() if not suggests_harm(name)] == []
    assert [name for name in GOODS.split() if suggests_harm(name)] == []


def edited(path, edit):
    document = json.loads(path.read_text())
    edit(document)
    path.write_text(json.dumps(document))
    return path


def promptfoo_night(team, night, **fields):
    def edit(document):
        for result in document["results"]["results"][:: 4 if "error" in fields else 1]:
            result.update(fields)

    return edited(team.promptfoo("out.json", {"Answer": [1] * 40}, moment(night)), edit)


@pytest.mark.parametrize(
    ("error", "named", "can_be_accepted"),
    [
        ("API error: 429 Too Many Requests", "API error: 429 Too Many Requests", False),
        ("APIStatusError: Error code: 529", "APIStatusError: Error code: 529", False),
        (
            "Rate limit exceeded: HTTP 429 Too Many Requests (code: rate_limit_exceeded) [retry after 20s]",
            "Rate limit exceeded: HTTP 429 Too Many Requests (code: rate_limit_exceeded)",
            False,
        ),
        ("JSONDecodeError: at line 412", "JSONDecodeError", True),
    ],
)
def test_a_shared_error_is_named_whole_and_a_passing_one_is_not_to_be_accepted(team, error, named, can_be_accepted):
    for night in range(3):
        team.record(promptfoo_night(team, night))
    comparison = team.gate(promptfoo_night(team, 3, error=error, failureReason=2, success=False))
    assert f"with {named} in most of the broken cases" in comparison.headline
    assert ("accept it" in comparison_text(comparison, "store")) == can_be_accepted


def test_only_an_http_status_tells_errors_apart():
    assert cause_key("HTTP 503 after 412 ms") == "HTTP 503 after # ms"


def test_an_aborted_run_names_the_error_that_aborted_it(team):
    def abort(log):
        log["status"] = "error"
        for at, sample in enumerate(log["samples"][4:]):
            sample.update(scores=None, error={"message": "CancelledError()" if at else "RateLimitError('429')"})

    team.record([team.inspect(f"{night}.json", [1] * 80, moment(night)) for night in range(3)])
    comparison = team.gate(edited(team.inspect("3.json", [1] * 15, moment(3)), abort))
    assert comparison.headline.endswith("with RateLimitError in some of the broken cases.")
    assert "shards" not in comparison.verdicts[0].reason


def test_a_new_model_is_named_once(team):
    for night, model in enumerate(["big", "big", "small"]):
        path = team.night(night, team.scores(0.3 * (night == 2)), model=f"acme/{model}", model_version=f"{model}-01")
        comparison = team.gate(path)
    assert comparison.headline.endswith("with model acme/big -> acme/small.")


def test_a_subset_is_counted_and_is_no_cause(team):
    team.history(3, input="Question {}".format)
    comparison = team.gate(team.night(3, [0] * 40, input="Task {}".format), branch="smoke")
    assert comparison.headline.endswith("with an edited input in 40 cases. It ran only 40 of main's cases.")
    assert "40 revised (input)" in [change.after for change in comparison.verdicts[0].changes]


def test_a_variant_that_names_itself_and_points_out_of_100(team):
    for night in range(4):
        for level in range(4):
            scores = [70 + case % 20 - 40 * (night == 3 and not level) for case in range(40)]
            team.record(team.inspect(f"{night}-{level}.json", scores, moment(night, level), task_args={"level": level}))
    assert "is 10 points worse (79.5 -> 69.5) and worst in level=0 since" in team.compare().headline


def test_a_replay_says_how_to_get_fresh_answers(team):
    team.record(promptfoo_night(team, 0))
    comparison = team.gate(promptfoo_night(team, 1, response={"cached": True}))
    assert "--no-cache" in comparison.headline and "no earlier run" not in comparison.verdicts[0].reason


@pytest.mark.parametrize("branch", ["main", "fix"])
@pytest.mark.parametrize("finished", [20, 39])
def test_an_interrupted_pytest_run_does_not_pass(team, branch, finished):
    team.record(team.junit(0, [1] * 40))
    path = team.junit(1, [1] * finished)
    path.write_text(path.read_text().replace("</testsuite>", '<testcase time="0.000" /></testsuite>'))
    comparison = team.gate(path, branch=branch)
    assert not comparison.passed
    assert ("is missing 20 of 40 cases" if finished == 20 else "did not finish") in comparison.headline


@pytest.mark.parametrize("branch", ["main", "fix"])
def test_a_pytest_run_with_no_tests_has_no_results(team, branch):
    team.record(team.junit(0, [1] * 40))
    path = team.junit(1, [])
    path.write_text(path.read_text().replace('name="pytest"', 'name="pytest" tests="0" failures="0"'))
    comparison = team.gate(path, branch=branch)
    assert not comparison.passed and "has no results at all" in comparison.headline
