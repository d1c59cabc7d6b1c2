"""A pull request is judged against main, and never joins it."""

import pytest

from gating import day, fell, held, moment, reasons
from hotlstore import InputError, accept_baseline
from hotlstore.runs.selection import select
from hotlstore.store import Store
from stores import files_in


def push(team, night, scores, name="fix", **columns):
    return team.gate(team.csv("pr/qa.csv", scores, modified=moment(night, 600), **columns), branch=name)


def test_a_better_unmerged_prompt_does_not_raise_mains_level(team):
    team.history(5)
    for night in (4, 5):
        assert held(push(team, night, [1] * 199 + [night % 2]))
    assert held(team.gate(team.night(6))) and held(team.compare())


def test_a_worse_branch_fails_whatever_lands_on_main_meanwhile(team):
    team.history(5)
    assert fell(push(team, 4, team.scores(0.15)))
    assert held(team.gate(team.night(5))) and fell(team.compare(branch="fix"))
    assert held(push(team, 5, team.scores()))
    team.record([team.night(night, [1] * 200) for night in range(6, 12)])
    assert held(team.compare(branch="fix"))


@pytest.mark.parametrize("drop", [0, 0.4])
def test_a_smoke_subset_is_judged_on_its_own_cases(team, drop):
    team.declare('must_pass = ["c198", "c199"]')
    team.history(5)
    comparison = push(team, 5, team.scores(drop)[:50])
    assert (fell if drop else held)(comparison) and comparison.verdicts[0].coverage.expected == 50


def test_deleting_the_cases_that_a_push_broke_clears_nothing(team):
    team.record([team.night(night, [1] * 200) for night in range(4)])
    for night, outcome in enumerate([0, None, None, 1, None], 4):
        assert fell(push(team, night, [outcome] * 40 + [1] * 160)) == (night < 7)


def test_dropping_the_scorer_that_a_push_broke_clears_nothing(team):
    team.record([team.night(night, [1] * 200, accuracy=1) for night in range(4)])
    assert "main that was not run (qa / default / accuracy)" in push(team, 4, [1] * 50, "smoke").headline
    assert "series_missing" in reasons(push(team, 4, [1] * 200, "whole"))
    assert fell(push(team, 4, [1] * 200, accuracy=lambda case: int(case > 40))) and fell(push(team, 5, [1] * 200))


def test_the_same_subset_on_main_is_an_outage(team):
    team.history(5)
    assert team.gate(team.night(5, team.scores()[:50])).verdicts[0].outage


def test_errors_on_a_branch_are_no_subset(team):
    team.history(5)
    assert "outage" in reasons(push(team, 5, ["error"] * 150 + team.scores()[150:]))


def test_a_branch_may_not_drop_a_must_pass_case_from_a_full_run(team):
    team.declare('must_pass = ["c0"]')
    team.record([team.night(night, [1] * 200) for night in range(3)])
    assert push(team, 3, [None] + [1] * 199).verdicts[0].must_pass_failures == ["c0"]


def test_a_branch_with_no_history_does_not_pass(team):
    for _ in range(2):
        assert reasons(push(team, 0, team.scores())) == {"no_history"} and not team.compare(branch="fix").passed
    assert not team.compare(branch="misspelt").passed
    team.history(3)
    assert held(team.compare(branch="fix"))


def test_a_branch_may_add_a_suite_but_not_rename_one(team):
    team.history(4)
    team.record([team.night(night, suite="other", id=lambda case: f"o{case}") for night in range(4)])
    added = team.csv("pr/new.csv", team.scores(), id=lambda case: f"n{case}")
    comparison = team.gate([team.csv("pr/qa.csv", team.scores()), added], branch="adds")
    assert comparison.passed and "Not judged: 1 first run (new" in comparison.headline
    other = team.csv("pr/other.csv", team.scores(), id=lambda case: f"o{case}")
    comparison = team.gate([other, team.csv("pr/support.csv", team.scores(0.2))], branch="renames")
    assert not comparison.passed
    team.declare(*comparison.declarations)
    assert fell(team.compare(branch="renames"))


def test_a_model_that_a_later_push_took_back_no_longer_fails_the_branch(team):
    team.history(4, model="a")
    assert fell(push(team, 4, team.scores(0.2), model="b"))
    assert held(push(team, 5, team.scores(), model="a")) and held(team.compare(branch="fix"))
    assert fell(push(team, 6, team.scores(0.2), model="b"))


def test_accepting_a_branchs_drop_accepts_nothing_on_main(team):
    team.history(4)
    worse = team.scores(0.2)
    accept_baseline(team.store, push(team, 4, worse).verdicts[0].run_id, "worth it")
    assert team.compare(branch="fix").passed and held(push(team, 5, worse))
    assert fell(push(team, 20, worse)) and fell(team.gate(team.night(6, worse)))


def test_a_branch_that_takes_back_what_was_just_merged_is_worse(team):
    team.record([team.night(night, team.scores(0.3 * (night < 6)), prompt_version=night // 6) for night in range(7)])
    assert fell(push(team, 7, team.scores(0.3), prompt_version=0))


def test_a_branch_is_not_blamed_for_mains_drop(team):
    team.record([team.night(night, [int(night < 5)] * 40 + [1] * 160) for night in range(9)])
    comparison = push(team, 9, [0] * 40 + [1] * 160)
    assert fell(comparison) and "on main" in comparison.headline and day(5) in comparison.headline
    (verdict,) = push(team, 10, [0] * 40 + [1] * 130 + [0] * 30, "other").verdicts
    assert (verdict.since_run_id, verdict.delta) == (verdict.run_id, pytest.approx(-0.15))
    assert held(push(team, 11, [1] * 200))


@pytest.mark.parametrize("branch", ["main", "fix"])
def test_a_dry_run_gives_the_same_verdict_and_writes_nothing(team, branch):
    first = team.gate(team.night(0), dry_run=True, branch=branch)
    assert first.passed == (branch == "main") and not team.store.exists()
    team.history(5)
    before, path = files_in(team.store), team.night(5, team.scores(0.15))
    trial = team.gate(path, dry_run=True, branch=branch)
    assert fell(trial) and files_in(team.store) == before
    assert (
        trial.verdicts
        == team.gate(path, branch=branch).verdicts
        == team.gate(path, dry_run=True, branch=branch).verdicts
    )


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_folder_of_logs_that_branches_share_keeps_their_runs_apart(team, dry_run):
    def run(number, scores, **options):
        team.inspect(f"logs/{number}.json", scores, moment(number))
        return team.gate(team.folder / "logs", **options)

    assert all(run(night, team.scores(0.1)).passed for night in range(4))
    assert all(held(run(night, [1] * 200, branch="better")) for night in (4, 5, 6))
    assert held(run(7, team.scores(0.1), dry_run=dry_run))
    comparison = run(8, team.scores(0.1)[:50], branch="smoke", dry_run=dry_run)
    assert held(comparison) and (dry_run or comparison.verdicts[0].coverage.expected == 50)
    assert not {run.run_id for run in select(Store(team.store))} & set(
        team.compare(branch="better").verdicts[0].run_ids
    )


def test_a_merged_log_joins_main_when_its_folder_has_nothing_newer(team):
    for night in range(5):
        team.inspect(f"logs/{night}.json", team.scores(0.3 * (night == 4)), moment(night))
        assert team.gate(team.folder / "logs", branch="worse" if night == 4 else "main").passed == (night < 4)
    assert all(fell(team.gate(team.folder / "logs", dry_run=dry_run)) for dry_run in (True, False, True))


def test_each_file_of_a_push_is_judged(team):
    team.history(4)
    paths = [team.csv(f"pr/{name}.csv", team.scores(drop)) for name, drop in (("a", 0.3), ("b", 0))]
    assert fell(team.gate(paths, suite="qa", branch="two")) and fell(team.compare(branch="two"))


def test_mains_own_file_is_no_result_of_a_branch(team):
    for night in range(3):
        team.gate(path := team.junit(night, team.scores()))
    with pytest.raises(InputError, match="check that its evals ran"):
        team.gate(path, branch="crashed")
    assert "stored before" in team.gate(path).warnings[-1]


def test_a_branchs_file_can_be_recorded_on_main_after_the_merge(team):
    team.record([team.inspect(f"{night}.json", team.scores(), moment(night)) for night in range(3)])
    path = team.inspect("pr.json", team.scores(0.3), moment(3))
    assert fell(team.gate(path, branch="worse")) and held(team.compare())
    assert fell(team.gate(path)) and fell(team.compare())


def test_a_branch_is_one_look_however_often_main_has_changed(team):
    def judged(drop=0.0):
        return (team.random.normal(0.75 - drop, 0.05, team.size) + team.random.normal(0, 0.01)).round(3).tolist()

    team.record([team.night(night, judged(), prompt_version=night // 3) for night in range(15)])
    assert held(push(team, 15, judged(), "harmless")) and fell(push(team, 15, judged(0.04)))


@pytest.mark.parametrize("branch", ["main", "other"])
def test_a_file_that_a_branch_has_is_judged_beside_another_suites_new_one(team, branch):
    def math(night):
        return team.csv("out/math.csv", team.scores(), id="m{}".format, modified=moment(night))

    for night in range(3):
        team.gate([team.csv("out/qa.csv", team.scores(), modified=moment(night)), math(night)])
    worse = team.csv("out/qa.csv", team.scores(0.3), modified=moment(3))
    assert fell(team.gate(worse, branch="worse")) and fell(team.gate([worse, math(4)], branch=branch))


def test_a_branch_that_scores_as_an_old_night_of_main_did_is_judged(team):
    for night in range(7):
        team.csv(f"n{night}/qa.csv", [int(night != 2)] * 60 + [1] * 140)
        team.csv(f"n{night}/math.csv", team.scores(), id="m{}".format)
        team.gate(team.folder / f"n{night}")
    team.csv("pr-7/qa.csv", [0] * 60 + [1] * 140)
    team.csv("pr-7/math.csv", team.scores(), id="m{}".format)
    assert fell(team.gate(team.folder / "pr-7", branch="old-bug"))


def test_a_run_that_stopped_at_its_first_failures_is_no_smoke_test(team):
    team.record([team.night(night, [0] * 3 + [1] * 77) for night in range(4)])
    assert "looks_worse" in reasons(push(team, 4, [0] * 3, "stopped"))
    assert push(team, 4, [None] * 3 + [1] * 3, "tiny").passed and held(push(team, 4, [0] * 3 + [1] * 7, "smoke"))
