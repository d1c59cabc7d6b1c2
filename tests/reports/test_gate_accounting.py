"""`gate` judges exactly what it is given, names whatever it did not judge, and raises no false alarm."""

import json
import shlex
import shutil
import time
from datetime import date, timedelta

import pytest

from gating import day, fell, held, moment, reasons
from hotlstore import InputError, record_run, render_comparison, report


def text_of(team):
    return render_comparison(team.store, settings=team.settings).text


def shard(team, night, number, scores, folder="night{}"):
    own = [score if case % 4 == number else None for case, score in enumerate(scores)]
    return team.csv(f"{folder.format(night)}/qa-shard{number}.csv", own, modified=moment(night, number))


def test_exit_codes_tell_a_drop_from_bad_input(cli, team):
    assert "PASS: nothing was judged" in cli("gate", team.store, team.night(0)).stdout
    worse = team.night(1, team.scores(0.3))
    assert json.loads(cli("gate", team.store, worse, "--format", "json", exit=1).stdout)["passed"] is False
    broken = team.write("broken.json", '{"results": [')
    done = cli("gate", team.store, team.night(2, suite="other", id=str), broken, exit=2)
    assert done.stdout.startswith("FAIL") and "broken.json" in done.stderr
    assert "broken.json" in cli("gate", team.store, broken, exit=2).stderr


@pytest.mark.parametrize("content", ["", "id,score\n", "id,score\na,\nb,\n", "<testsuites><testsuite/></testsuites>"])
def test_a_file_with_no_results_never_passes(team, content):
    team.history(2)
    try:
        assert not team.gate(team.write("new.xml" if "<" in content else "new.csv", content)).passed
    except InputError as error:
        assert "new." in str(error)


@pytest.mark.parametrize("content", ["[]", '{"error": "crashed"}'])
def test_a_folder_whose_newest_file_has_no_results_never_passes(team, content):
    rows = json.dumps([{"id": case, "score": 1} for case in range(50)])
    for night, text in enumerate([rows, rows, content, rows]):
        team.write(f"qa-{day(night)}.json", text)
        assert team.gate(team.folder).passed == (text is rows)


def test_two_scorers_that_are_renamed_at_once_keep_their_own_histories(team):
    for night in range(5):
        names = ("score", "f1_score") if night < 4 else ("judge_score", "overlap_score")
        lower = team.scores(0.4)
        comparison = team.gate(team.night(night, lower, scorer=names[1], **{names[0]: team.scores().__getitem__}))
    assert held(comparison) and len(comparison.verdicts) == 2


def test_variants_keep_their_own_histories_when_an_argument_that_they_share_changes(team):
    for night in range(5):
        by_language = {"en": team.scores(), "de": team.scores(0.4)}
        paths = [
            team.inspect(f"{night}{name}.json", scores, moment(night, at), task_args={"lang": name, "p": night // 4})
            for at, (name, scores) in enumerate(sorted(by_language.items(), reverse=night == 4))
        ]
        assert team.gate(paths).passed


def test_a_model_that_was_tried_once_is_not_missed(team):
    for night in range(5):
        scores = team.scores() + team.scores() * (night == 3)
        columns = {"id": lambda case: case % 200, "model": lambda case: "ab"[case // 200]}
        assert team.gate(team.night(night, scores, **columns)).passed


def test_only_what_is_given_is_judged(team):
    team.record([team.night(night, team.scores(0.2 * (night == 3)), "other", id=str) for night in range(4)])
    paths = [team.night(night, team.scores(0.2 * (night == 3))) for night in range(6)]
    comparison = team.gate(paths)
    assert held(comparison) and "Not judged: 5 earlier runs" in comparison.headline
    assert fell(team.gate(paths[3])) and held(team.gate(paths[5])) and fell(team.compare())


def test_last_nights_file_does_not_pass_for_tonights(team, monkeypatch):
    paths = [team.night(night) for night in range(3)]
    assert all(team.gate(path).passed for path in [*paths, paths[-1]])
    monkeypatch.setattr("hotlstore.reports.gating.now_ms", lambda: (time.time() + 86_400) * 1000)
    for given in (paths[-1], team.folder):
        with pytest.raises(InputError, match="check that the evals ran"):
            team.gate(given)
    assert held(team.gate(paths[1])) and held(team.gate(team.night(3)))


def test_a_new_run_dated_before_all_others_is_no_first_run(team):
    team.history(4)
    assert fell(team.gate(team.night(-300, team.scores(0.2))))


def test_undated_files_given_together_are_each_judged(team):
    team.history(4)
    paths = [team.csv(f"{name}.csv", team.scores(drop)) for name, drop in (("run1", 0.3), ("run2", 0))]
    assert fell(team.gate(paths, suite="qa")) and fell(team.gate(paths, suite="qa")) and fell(team.compare())


def test_a_model_whose_folder_is_added_stays_apart(team):
    for drops in [{"big": 0}] * 3 + [{"big": 0, "small": 0.3}]:
        for model, drop in drops.items():
            team.csv(f"{model}/qa.csv", team.scores(drop))
        assert team.gate(team.folder).passed and team.compare().passed


def test_a_shard_that_is_late_is_not_gone(team):
    for night in range(3):
        team.record([shard(team, night, number, team.scores()) for number in range(4)])
    for number in (2, 0, 1):
        comparison = team.gate(shard(team, 3, number, team.scores()))
        assert held(comparison) and "have not arrived" in comparison.headline
    assert team.compare().verdicts[0].outage and not team.gate(team.folder / "night3").passed
    assert team.gate(shard(team, 4, 0, team.scores())).verdicts[0].outage


def test_shards_that_are_dated_on_either_side_of_midnight_are_one_round(team):
    team.history(3)
    scores = team.scores()
    halves = [[score if case % 2 == at else None for case, score in enumerate(scores)] for at in range(2)]
    paths = [team.csv(f"qa-{day(3 + at)}-shard{at}.csv", half) for at, half in enumerate(halves)]
    assert held(team.gate(paths)) and held(team.compare())


def test_two_jobs_with_other_tests_are_one_first_run(team):
    unit = team.write("unit/junit.xml", team.junit(0, [1] * 300).read_text().replace("test_", "unit_"))
    evals = team.write("evals/junit.xml", team.junit(0, team.scores()).read_text().replace("T02:", "T03:"))
    assert reasons(team.gate([unit, evals])) == {"first_run"}


def test_skipping_tests_that_mostly_failed_is_no_outage(team):
    for night in range(6):
        team.record(team.junit(night, [int(case % 6 == night) for case in range(60)] + [1] * 60))
    assert team.gate(team.junit(6, ["skip"] * 60 + [1] * 60)).passed


def test_a_tag_shows_that_edited_cases_have_swapped_their_ids(team):
    scores, order = team.scores(), team.random.permutation(team.size)
    topic = {"topic": lambda case: f"topic {case % 4}"}
    team.record([team.night(night, scores, input="Question {}?".format, **topic) for night in range(6)])
    comparison = team.gate(team.night(6, scores, id=lambda case: f"c{order[case]}", input="Say {}.".format, **topic))
    assert held(comparison) and comparison.verdicts[0].pairing == "unpaired"


def test_a_shard_that_was_run_again_takes_its_first_attempts_place(team):
    for night in range(4):
        scores = team.scores()
        paths = [shard(team, night, at, ["error"] * 200 if (night, at) == (3, 1) else scores) for at in range(4)]
        assert team.gate(paths, round=f"job-{night}").passed == (night < 3)
    assert held(team.gate(shard(team, 3, 1, team.scores()), round="job-3")) and held(team.compare())


@pytest.mark.parametrize("drop", [0, 0.3])
def test_nights_that_are_stored_within_a_second_stay_nights(team, drop):
    for night in range(6):
        rows = [{"case_id": f"c{case}", "score": score} for case, score in enumerate(team.scores(drop * (night == 5)))]
        fresh = [{**row, "case_id": f"{night}-{row['case_id']}"} for row in rows]
        for suite, own, key in (("same", rows, None), ("fresh", fresh, None), ("keyed", rows, "one-job")):
            record_run(team.store, f"{suite}{night}", own, suite=suite, profile_id="p", round=key)
    for suite in ("same", "fresh", "keyed"):
        assert (fell if drop else held)(team.compare(suites=suite))


@pytest.mark.parametrize("mark", ["xfail", "skip"])
def test_marking_tests_that_were_failing_anyway_is_no_outage(team, mark):
    for night in range(8):
        assert team.gate(team.junit(night, [0 if night < 4 else mark] * 20 + [1] * 60)).passed
    assert team.gate(team.junit(8, [mark] * 45 + [1] * 35)).verdicts[0].outage


def test_marking_tests_that_have_just_broken_clears_nothing(team):
    for night, outcome in enumerate([1, 1, 1, 1, 0, "xfail", "xfail"]):
        assert fell(team.gate(team.junit(night, [outcome] * 20 + [1] * 60))) == (night > 3)


def test_fresh_samples_may_vary_in_number(team):
    for night, count in enumerate([150, 160, 140, 90, 170, 100, 30]):
        path = team.night(night, team.scores()[:count], id=f"{night}-{{}}".format)
        assert team.gate(path).passed == (count > 30)


def test_adding_hard_cases_is_no_drop(team):
    team.history(5)
    comparison = team.gate(team.night(5, team.scores() + [0] * 100))
    assert held(comparison) and len(comparison.verdicts[0].unpaired_cases) == 100


def test_a_model_added_beside_another_stays_apart(team):
    team.record([team.inspect(f"{night}.json", team.scores(), moment(night)) for night in range(4)])
    for night in (4, 5):
        small = team.inspect(f"small{night}.json", team.scores(0.3), moment(night, 5), model="mock/small")
        assert team.gate([team.inspect(f"{night}.json", team.scores(), moment(night)), small]).passed


def test_profiles_that_the_user_named_stay_apart_until_an_alias_joins_them(team):
    team.history(4, profile="old")
    comparison = team.gate(team.night(4, team.scores(0.2), profile="new"))
    assert (
        comparison.passed
        and "nothing was judged" in comparison.headline
        and "not compared with old" in comparison.headline
    )
    team.declare(*comparison.declarations)
    assert fell(team.compare())


def test_a_fresh_scratch_copy_at_a_used_path_is_no_failure(cli, team, tmp_path):
    team.history(4)
    for night in (4, 5):
        shutil.rmtree(tmp_path / "scratch", ignore_errors=True)
        cli("gate", shutil.copytree(team.store, tmp_path / "scratch"), team.night(night))


def test_a_replay_is_named_and_counts_only_if_it_scores_worse(team):
    team.record([team.night(night, [1] * 200, cached=False) for night in range(4)])
    comparison = team.gate(team.night(4, [1] * 200, cached=True))
    assert comparison.passed and "Not judged: 1 replay of a cache" in comparison.headline
    assert fell(team.gate(team.night(5, [0] * 40 + [1] * 160, cached=True)))
    assert fell(team.gate(team.night(6, [1] * 200, cached=True)))


def test_a_merge_that_replays_its_pull_requests_answers_sets_mains_level(team):
    usual, better = team.scores(0.2), team.scores()
    for night in range(6):
        scores, version = (usual, 1) if night < 3 else (better, 2)
        assert team.gate(team.night(night, scores, prompt_version=version, cached=night > 0)).passed
    assert fell(team.gate(team.night(6, usual, prompt_version=1, cached=True), branch="revert"))
    assert fell(team.gate(team.night(6, team.scores(0.2), prompt_version=3, cached=False), branch="reworded"))


def test_one_small_slice_that_only_errors_fails(team):
    for night in range(4):
        scores = ["error" if night == 3 else 1] * 3 + [1] * 197
        comparison = team.gate(team.night(night, scores, language=lambda case: "cy" if case < 3 else "en"))
    assert not comparison.passed and "language=cy lost" in comparison.headline


def test_cost_is_shown_when_it_moves_and_gates_under_a_limit(team):
    def night(number, factor):
        usage = {
            "cost_usd": lambda case: factor * (1 + case % 3) / 100,
            "latency_ms": lambda _: factor * team.random.uniform(500, 900),
        }
        return team.night(number, **usage)

    team.record([night(number, 1) for number in range(6)])
    assert "Cost" not in text_of(team)
    assert team.gate(night(6, 3)).passed and "a call, x3.00" in text_of(team) and "Latency" in text_of(team)
    team.declare("[limits]\ncost = 1.5")
    team.record([night(number, 3) for number in range(7, 20)])
    (verdict,) = team.compare().verdicts
    assert verdict.reasons[1:] == ["over_limit"] and day(6) in verdict.cost.since_run_id
    assert team.gate(night(20, 1)).passed
    assert "limit_unchecked" in reasons(team.gate(team.night(21)))


def test_dollars_as_a_score_are_no_percentages(team):
    for night, price in enumerate([0.01, 0.01, 0.03]):
        path = team.night(night, [price * (1 + case % 3) for case in range(200)], scorer="cost_usd")
        comparison = team.gate(path, columns={"score": "cost_usd"}, lower_is_better="cost_usd")
    assert fell(comparison) and "%" not in comparison.headline and "(0.01995 -> 0.05985)" in comparison.headline


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        (lambda n: {"model_roles": {"grader": {"model": f"judge-{n}"}}}, "judge-0 -> judge-1"),
        (lambda n: {"config": {"token_limit": 100 * (2 - n)}}, "token_limit 200 -> 100"),
        (lambda n: {"model_generate_config": {"temperature": float(n)}}, "temperature 0 -> 1"),
        (lambda n: {"revision": {"type": "git", "origin": "o", "commit": f"abc123{n}"}}, "abc1230 -> abc1231"),
    ],
)
def test_the_first_line_says_what_changed(team, spec, words):
    team.record([team.inspect(f"{night}.json", team.scores(), moment(night), **spec(0)) for night in range(3)])
    headline = team.gate(team.inspect("3.json", team.scores(0.2), moment(3), **spec(1))).headline
    assert headline.startswith("FAIL: helpdesk") and "points worse" in headline and day(3) in headline
    assert headline.count(words) == 1


def test_an_error_that_many_broken_tests_share_is_named(team):
    for night in range(3):
        team.record(team.junit(night, [1] * 80))
    errors = [f"openai.RateLimitError: 429, request {number}" for number in range(20)]
    path = team.junit(3, errors + [1] * 60)
    assert "RateLimitError" in team.gate(path, dry_run=True).headline == team.gate(path).headline


def test_figures_agree_with_each_other_and_a_report_with_the_gate(cli, team):
    for night in range(8):
        scores = [int(night < 5 or case >= 80) for case in range(200)]
        team.record(team.night(night, scores, cluster=lambda case: case // 20))
        (verdict,) = team.compare().verdicts
        assert night == 0 or verdict.p_value <= verdict.adjusted_p_value
        assert (verdict.verdict == "regressed") == (night > 0 and verdict.adjusted_p_value <= 0.05)
        assert verdict.verdict != "regressed" or verdict.interval[1] < 0
    assert verdict.fails_gate and not report(team.store, last=2)["passed"]
    text = text_of(team)
    assert "LATEST" in text and "100.0% in 5 rounds -> 60.0% in 3 rounds" in text
    assert "c79" in cli(*shlex.split(text.split("Diff")[1].splitlines()[0])[1:], "--format", "json").stdout


@pytest.mark.parametrize(("broken", "nights"), [(3, 6), (40, 1)])
def test_with_ten_clusters_a_regression_has_figures_that_show_it(team, broken, nights):
    for night in range(20 + nights):
        scores = [int(night < 20 or case >= broken) for case in range(200)]
        team.record(team.night(night, scores, cluster=lambda case: case // 20))
    (verdict,) = team.compare().verdicts
    assert verdict.verdict == "regressed" and verdict.interval[1] < 0
    assert verdict.p_value <= verdict.adjusted_p_value <= 0.05


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_thousands_of_quiet_series_take_one_line(team):
    for night in range(3):
        scores = {f"s{at}": int(night < 2 or at > 0) for at in range(520)}
        rows = [
            {"suite": suite, "case_id": f"c{case}", "score": scores[suite]} for suite in scores for case in range(30)
        ]
        record_run(team.store, f"n{night}", rows, profile_id="p", recorded_at=day(night))
    text = text_of(team)
    assert text.startswith("FAIL: s0 ") and "519 more series" in text and len(text.splitlines()) < 25
    assert team.compare(jobs=2).verdicts == team.compare().verdicts


def test_broken_cases_are_named_at_once_and_reruns_join_their_round(team):
    team.record([team.night(night, [1] * 45 + team.random.integers(0, 2, 5).tolist()) for night in range(20)])
    (verdict,) = team.gate(team.night(20, [0] + [1] * 47 + [0] * 2)).verdicts
    assert verdict.broke.stable[0].case_id == "c0" and not verdict.fails_gate and "c0" in verdict.recheck.cases
    rows = "".join(f"c0,{attempt + 2},0\n" for attempt in range(verdict.recheck.reruns))
    (again,) = team.gate(
        team.write("reruns.csv", "id,repetition,score\n" + rows), rechecks=verdict.recheck.run_id
    ).verdicts
    assert (again.suite, again.run_id, len(again.run_ids)) == ("qa", verdict.run_id, 2)
    assert again.adjusted_p_value < verdict.adjusted_p_value and not again.outage


def test_repetitions_give_pass_all(team):
    rows = "".join(
        f"c{case},{attempt},{int(case or attempt > 1) and 1}\n" for case in range(4) for attempt in (1, 2, 3)
    )
    found = team.gate(team.write("qa.csv", "id,repetition,passed\n" + rows)).verdicts[0].pass_all
    assert (found.k, found.score) == (3, 0.75)


def test_a_floor_gates_even_a_first_run(team):
    team.declare("[scorers.score]\nfloor = 0.95")
    assert "below_floor" in reasons(team.gate(team.night(0))) and team.gate(team.night(1, [1] * 200)).passed


def test_a_floor_holds_through_a_rename_and_a_change_to_percentages(team):
    team.declare("[scorers.score]\nfloor = 0.95")
    team.history(2)
    comparison = team.gate(team.night(2, [100 * score for score in team.scores()], scorer="accuracy"))
    assert "below_floor" in reasons(comparison)
    team.declare("[scorers.acuracy]\nfloor = 0.95")
    with pytest.raises(InputError, match="did you mean 'accuracy'"):
        team.compare()


def test_a_floor_that_no_scorer_has_is_an_error(team):
    team.declare("[scorers.passed]\nfloor = 0.95")
    with pytest.raises(InputError, match="They have: 'outcome'"):
        team.gate(team.night(0, scorer="passed"))


def test_must_pass_asks_for_a_pass_mark(team):
    comparison = team.gate(team.night(0, [5, 4, 2, 5]), must_pass="*")
    assert not comparison.passed and "pass_mark" in comparison.declarations[0]
    team.declare("[scorers.score]\npass_mark = 3")
    assert team.compare(must_pass="*").verdicts[0].must_pass_failures == ["c2"]


@pytest.mark.parametrize("days_left", [2, -2])
def test_muted_cases_count_again_after_their_date(team, days_left):
    team.record([team.night(night, [1] * 200) for night in range(4)])
    team.declare(
        f'[[muted]]\ncase = "c1*"\nreason = "the fixture is down"\nuntil = {date.today() + timedelta(days_left)}'
    )
    comparison = team.gate(team.night(4, [int(not str(case).startswith("1")) for case in range(200)]))
    if days_left > 0:
        assert held(comparison) and "Not judged: 111 muted cases" in comparison.headline
    else:
        assert fell(comparison) and "counts again" in comparison.warnings[0]


def test_settings_are_found_from_the_working_folder_and_options_win(cli, team):
    team.history(2)
    team.declare('store = "store"\nstrict = true\nmargin = 0.001')
    assert "Settings: margin 0.001, strict" in cli("compare", cwd=team.folder, exit=1).stdout
    cli("compare", "--no-strict", cwd=team.folder)
    team.write("../hotl.toml", "[limits]\ncots = 2")
    assert "cots" in cli("gate", team.store, team.night(2), cwd=team.folder, exit=2).stderr
