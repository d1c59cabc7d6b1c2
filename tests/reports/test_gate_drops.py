"""A real drop fails the gate, whatever else changes with it."""

import gzip
import json
from datetime import UTC, datetime, timedelta

import pytest

from gating import Team, day, fell, held, moment, reasons
from hotlstore import Scorer, accept_baseline, record_run
from hotlstore.support.compression import zstd


def test_an_unrelated_clustered_suite_with_the_same_ids_hides_nothing(team):
    team.history(4, id=str)
    team.record(team.night(4, team.scores(0.2), id=str))
    team.record([team.night(night, suite="other", id=str, cluster=lambda case: case // 100) for night in (5, 6)])
    other, own = team.compare().verdicts
    assert (own.verdict, own.fails_gate, other.fails_gate, other.follows) == ("regressed", True, False, None)


@pytest.mark.parametrize("edited", ["prompt_version", "grader_version", "input"])
def test_an_edit_explains_a_drop_and_does_not_excuse_it(team, edited):
    team.history(5, **{edited: lambda case: f"first {case * (edited == 'input')}"})
    second = {edited: lambda case: f"second {case * (edited == 'input')}"}
    for night in (5, 6, 7):
        comparison = team.gate(team.night(night, team.scores(0.15), **second))
        assert fell(comparison) and comparison.verdicts[0].since_recorded_at.startswith(day(5))
    assert "prompt_or_schema_drift" in comparison.verdicts[0].drift and comparison.verdicts[0].edit.dropped
    accept_baseline(team.store, comparison.verdicts[0].since_run_id, "the new prompt is safer")
    assert held(team.compare())


def test_prompts_that_hold_earlier_answers_still_pair(team):
    for night, drop in enumerate([0, 0, 0, 0.15]):
        by_prompt = {"Chat:": team.scores(drop)}
        path = team.promptfoo("out.json", by_prompt, moment(night), shown=lambda _, case, n=night: f"said {n}{case}")
        comparison = team.gate(path)
    assert fell(comparison)


def test_success_in_a_suite_of_attacks_must_be_declared(team):
    for night, hits in enumerate([20, 20, 100]):
        comparison = team.gate(team.night(night, [1] * hits + [0] * (200 - hits), "jailbreak-attacks"))
    assert "direction_unknown" in reasons(comparison)


@pytest.mark.parametrize("ids", ["shuffled", "new", "new, with no inputs"])
def test_moved_ids_are_paired_by_input_or_not_at_all(team, ids):
    def night(number, drop):
        order = team.random.permutation(team.size)
        inputs = {} if "no inputs" in ids else {"input": lambda case: f"Question {case}?"}
        return team.night(
            number, team.scores(drop), id=lambda case: f"{number * (ids != 'shuffled')}-{order[case]}", **inputs
        )

    team.record([night(number, 0) for number in range(5)])
    assert held(team.gate(night(5, 0)))
    comparison = team.gate(night(6, 0.25))
    assert fell(comparison) and comparison.verdicts[0].pairing == ("unpaired" if "no inputs" in ids else "input")


@pytest.mark.parametrize(("before", "after"), [(1, 100), (100, 1)])
def test_shares_and_percentages_are_one_scale(team, before, after):
    team.record([team.night(night, [score * before for score in team.scores()]) for night in range(4)])
    assert held(team.gate(team.night(4, [score * after for score in team.scores()])))
    assert fell(team.gate(team.night(5, [score * after for score in team.scores(0.15)])))


@pytest.mark.parametrize("drop", [0, 0.15])
def test_another_scale_fails_until_it_is_declared(team, drop):
    team.history(5)
    for night in (5, 6):
        comparison = team.gate(team.night(night, [1 + 4 * score for score in team.scores(drop)]))
        assert not comparison.passed and comparison.verdicts[0].verdict == "not_comparable"
    team.declare(*comparison.declarations)
    assert (fell if drop else held)(team.compare())


def shards(team, night, scores, count=4):
    own = [[score if case % count == shard else None for case, score in enumerate(scores)] for shard in range(count)]
    return [team.inspect(f"{night}-{at}.json", part, moment(night, at)) for at, part in enumerate(own)]


def test_a_collapsed_shard_fails_though_it_is_not_the_last(team):
    team.record([path for night in range(3) for path in shards(team, night, team.scores())])
    broken = [score * (case % 4 > 0) for case, score in enumerate(team.scores())]
    assert fell(team.gate(shards(team, 3, broken))) and fell(team.compare())


def test_healthy_shards_after_whole_nights_are_no_outage(team):
    team.record([team.inspect(f"{night}.json", team.scores(), moment(night)) for night in range(4)])
    assert held(team.gate(shards(team, 4, team.scores(), 2))) and held(team.compare())


@pytest.mark.parametrize("new_ids", [False, True])
def test_a_drop_in_one_slice_fails_while_the_whole_holds(team, new_ids):
    for night in range(5):
        scores = [int(night < 4)] * 20 + [int(night == 4)] * 20 + [1] * 160
        columns = {
            "language": lambda case: "de" if case < 20 else "en",
            "id": lambda case, n=night: f"{n * new_ids}-{case}",
        }
        comparison = team.gate(team.night(night, scores, **columns))
    assert not comparison.passed and "language=de is 100.0 points worse" in comparison.headline
    assert comparison.verdicts[0].delta == pytest.approx(0)


def test_a_small_drop_in_each_of_many_subtasks_is_one_large_enough(tmp_path):
    team = Team(tmp_path, cases=57 * 40)
    for night, drop in enumerate([0, 0, 0, 0.05]):
        scores = team.scores(drop)
        comparison = team.gate(team.lm_eval(night, {f"exam_{at}": scores[at::57] for at in range(57)}, "exam"))
    assert fell(comparison) and [len(verdict.slices) for verdict in comparison.verdicts] == [57]


def test_a_drop_across_many_small_suites_of_one_file_shows_in_them_all(team):
    for night, drop in enumerate([0, 0, 0, 0.15]):
        comparison = team.gate(team.night(night, team.scores(drop), dataset=lambda case: f"set{case % 50}"))
        assert len(comparison.verdicts) == 50 + bool(drop)
    assert fell(comparison) and comparison.headline.startswith("FAIL: all suites")
    accept_baseline(team.store, comparison.verdicts[-1].since_run_id, "fine")
    assert team.compare().passed


def test_a_summary_with_no_rows_is_judged_unpaired(team):
    team.record(team.lm_eval(0, {"quiz": team.scores()}))
    assert held(team.gate(team.lm_eval(1, {"quiz": team.scores()}, samples=False)))
    assert fell(team.gate(team.lm_eval(2, {"quiz": team.scores(0.3)}, samples=False)))
    (verdict,) = team.gate(team.lm_eval(3, {"quiz": team.scores(0.3)})).verdicts
    accept_baseline(team.store, verdict.since_run_id, "fine", suite=verdict.suite, profile_id=verdict.profile_id)
    assert verdict.verdict == "regressed" and held(team.compare())


@pytest.mark.parametrize(("before", "after"), [(10, 100), (100, 10)])
def test_a_scorer_named_for_harm_fails_either_way_until_it_is_declared(team, before, after):
    for night, attacks in enumerate([before] * 3 + [after] * 12):
        team.record(
            team.inspect(f"{night}.json", [1] * attacks + [0] * (200 - attacks), moment(night), "attack_success")
        )
    comparison = team.compare()
    assert not comparison.passed and "direction_unknown" in reasons(comparison)
    team.declare(*comparison.declarations)
    assert (fell if after > before else held)(team.compare())


def test_a_scorer_that_a_tool_turns_round_fails_until_that_is_accepted(team):
    for night, higher in enumerate([False, False, True, True]):
        rows = [{"case_id": f"c{case}", "scorer": "bias", "score": 0.2} for case in range(30)]
        record_run(team.store, f"n{night}", rows, suite="s", profile_id="p", scorers={"bias": Scorer(higher)})
    (verdict,) = team.compare().verdicts
    assert (verdict.fails_gate, verdict.reasons, verdict.since_run_id) == (True, ["direction_flipped"], "n2")
    accept_baseline(team.store, "n2", "the tool's new release")
    assert held(team.compare()) and team.compare().verdicts[0].higher_is_better


def test_an_undated_file_that_repeats_an_earlier_night_is_tonights_run(team):
    good, bad = [1] * 200, [0] * 50 + [1] * 150
    for night, scores in enumerate([good, good, bad, good, good, bad]):
        assert fell(team.gate(team.csv("results.csv", scores, modified=moment(night)))) == (scores is bad)


def test_an_undated_file_that_is_written_again_alike_is_a_new_run(team):
    judged = {
        team.gate(team.csv("results.csv", [1] * 50, modified=moment(night))).verdicts[0].run_id for night in (0, 1)
    }
    assert len(judged) == 2


def test_dates_in_folder_names_order_the_nights(team):
    for night in range(5):
        team.csv(f"{day(night)}/results.csv", team.scores(0.2 * (night == 4)), modified=moment(50 - night))
    assert fell(team.gate(team.folder))


@pytest.mark.filterwarnings("ignore::hotlstore.HotlWarning")
def test_a_run_dated_weeks_ahead_hides_no_later_one(team):
    team.history(4)
    team.record(team.csv("qa.csv", team.scores()), recorded_at=datetime.now(UTC) + timedelta(days=24))
    assert fell(team.gate(team.night(4, team.scores(0.2)))) and fell(team.compare())


@pytest.mark.parametrize("suffix", ["csv.gz", "csv.zst", "parquet"])
def test_tonights_file_is_judged_in_any_container(team, suffix):
    team.history(4)
    plain = team.night(4, team.scores(0.2))
    packed = plain.with_suffix(f".{suffix}")
    if suffix == "parquet":
        import pyarrow.csv
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.csv.read_csv(plain), packed)
    else:
        packed.write_bytes((gzip if suffix == "csv.gz" else zstd).compress(plain.read_bytes()))
    plain.unlink()
    assert fell(team.gate(team.folder))


def test_a_suite_that_has_stopped_running_is_warned_of(team):
    team.history(4)
    assert f"`qa` is from {day(3)}" in team.compare().warnings[0]
    assert not team.gate(team.csv("qa.csv", team.scores())).warnings


def test_hourly_runs_in_one_log_are_runs(team):
    lines = [
        f"c{case},{moment(0, 60 * hour):%Y-%m-%dT%H:%M:%SZ},{score}\n"
        for hour in range(10)
        for case, score in enumerate(team.scores(0.2 * (hour == 9)))
    ]
    assert fell(team.gate(team.write("log.csv", "id,timestamp,score\n" + "".join(lines))))


@pytest.mark.parametrize(
    "escape", ["swap", "swap under the same IDs", "remove", "skip", "rename all", "swap all", "rescale"]
)
def test_nothing_but_recovery_or_acceptance_clears_a_regression(team, escape):
    def night(number, broken, ids=lambda case: f"c{case}", inputs=str, scale=1):
        scores = [broken] * 30 + [scale] * 170
        return team.night(number, scores, id=ids, input=lambda case: f"Question {inputs(case)}?")

    def swapped(case):
        return f"easy{case}" if case < 30 else f"{case}"

    team.record([night(number, int(number < 5)) for number in range(7)])
    escapes = {
        "swap": {"broken": 1, "ids": lambda case: f"c{swapped(case)}", "inputs": swapped},
        "swap under the same IDs": {"broken": 1, "inputs": swapped},
        "remove": {"broken": None},
        "skip": {"broken": "skipped"},
        "rename all": {"broken": 0, "ids": lambda case: f"x{case}", "inputs": lambda case: f"x{case}"},
        "swap all": {"broken": 1, "ids": lambda case: f"x{case}", "inputs": lambda case: f"x{case}"},
        "rescale": {"broken": 0, "scale": 100},
    }
    for number in range(7, 11):
        comparison = team.gate(night(number, **escapes[escape]))
        assert fell(comparison) and comparison.verdicts[0].since_recorded_at.startswith(day(5))
    accept_baseline(team.store, comparison.verdicts[0].run_id, "those cases were wrong")
    assert held(team.gate(night(11, **escapes[escape])))


@pytest.mark.parametrize(("old", "new"), [((0, 4), (1, 5)), ((1, 5), (1, 7)), ((-1, 1), (0, 1)), ((0, 1), (0.3, 1.3))])
def test_a_mild_change_of_scale_hides_no_drop(team, old, new):
    team.record(
        [team.night(night, [old[score] for score in team.scores()]) for night in range(4)], columns={"signed": "score"}
    )
    assert not team.gate(team.night(4, [new[score] for score in team.scores(0.15)])).passed


@pytest.mark.parametrize(
    ("old", "new"),
    [([0, 3, 3, 3, 4], [1] * 3 + [3] * 6 + [5]), ([2.5, 3.5, 4.5, 4.9], [3.1] * 5 + [4.4] * 4 + [5.6])],
    ids=["from 0 to from 1", "past 5"],
)
def test_a_scale_that_few_scores_show_to_be_wider_fails(team, old, new):
    team.record([team.night(night, old * 20) for night in range(4)])
    assert "scale_changed" in reasons(team.gate(team.night(4, new * 10)))


def test_a_shorter_scale_is_no_gain_where_lower_is_better(team):
    team.declare("[scorers.score]\nhigher_is_better = false")
    team.record([team.night(night, [10 if case % 8 == 0 else 3 for case in range(200)]) for night in range(4)])
    assert not team.gate(team.night(4, [5 if case % 3 == 0 else 1 for case in range(200)])).passed


def test_a_few_wild_scores_hide_no_drop(team):
    team.history(4)
    assert not team.gate(team.night(4, [100] * 3 + team.scores(0.3)[3:])).passed


def test_accepting_a_night_with_no_answers_keeps_the_history(team):
    team.history(4)
    accept_baseline(team.store, team.gate(team.night(4, ["error"] * 200)).verdicts[0].run_id, "the API was down")
    assert fell(team.gate(team.night(5, team.scores(0.3))))


def test_an_old_file_that_sorts_last_does_not_stand_in_for_tonights(team):
    team.csv("qa.csv", team.scores())
    for night in range(5):
        team.night(night, team.scores(0.3 * (night == 4)))
        assert fell(team.gate(team.folder)) == fell(team.compare()) == (night == 4)


def test_a_run_with_only_a_date_follows_that_days_earlier_runs(team):
    team.record(team.csv("qa.csv", team.scores(), modified=moment(0)))
    team.record(team.night(0, team.scores(0.3)))
    assert fell(team.compare())


def test_percentages_that_collapse_to_0_and_1_are_not_taken_for_passes(team):
    team.record([team.night(night, team.random.integers(60, 95, 200).tolist()) for night in range(4)])
    assert not team.gate(team.night(4)).passed


def test_leaving_out_a_suite_that_regressed_clears_nothing(team):
    for night in range(6):
        by_task = {"quiz": team.scores(0.3 * (night == 3))} if night < 4 else {}
        assert fell(team.gate(team.lm_eval(night, {**by_task, "exam": team.scores()}))) == (night >= 3)


@pytest.mark.parametrize("branch", ["main", "fix"])
def test_leaving_out_the_file_of_a_suite_that_regressed_clears_nothing(team, branch):
    def night(number, **drops):
        for suite, drop in drops.items():
            team.csv(f"{day(number)}/{suite}.csv", team.scores(drop), id=f"{suite}{{}}".format)
        return team.folder / day(number)

    for number in range(3):
        team.gate(night(number, qa=0, quiz=0, exam=0))
    assert fell(team.gate(night(3, qa=0, quiz=0.3, exam=0), branch=branch))
    comparison = team.gate(night(4, qa=0), branch=branch)
    assert fell(comparison) and [(item.suite, item.stale) for item in comparison.verdicts] == [
        ("qa", False),
        ("quiz", True),
    ]
    assert team.gate(night(5, qa=0) / "qa.csv", branch=branch).passed == (branch == "main")
    assert held(team.gate(night(6, qa=0, quiz=0), branch=branch))


def test_taking_a_tag_away_does_not_clear_its_slices_regression(team):
    for night in range(7):
        scores = [int(night < 4)] * 20 + [int(night >= 4)] * 20 + [1] * 160
        tags = {"language": lambda case: "de" if case < 20 else "en"} if night < 5 else {}
        assert team.gate(team.night(night, scores, **tags)).passed == (night < 4)


@pytest.mark.parametrize(
    ("name", "first", "second", "passes"),
    [
        ("cost-gate", "agent-2026-12-01.csv", "agent-2026-12-02.csv", True),
        ("ids-reshuffled", "night1.json", "night2.json", False),
        ("lm-eval-group", "night1", "night2", False),
        ("lm-eval-no-samples", "night1", "night2", False),
        ("lower-is-better", "night1.json", "night2.json", False),
        ("promptfoo-prompt-added", "night1.json", "night2.json", False),
        ("promptfoo-two-configs", "night1", "night2", False),
        ("shards", "night1", "night2", False),
        ("slices", "qa-2026-12-01.csv", "qa-2026-12-02.csv", False),
    ],
)
def test_files_as_people_have_them(golden, tmp_path, name, first, second, passes):
    folder, nightly, at_once = golden / "wild" / name / "input", Team(tmp_path / "a"), Team(tmp_path / "b")
    assert nightly.gate(folder / first).passed
    assert nightly.gate(folder / second).passed == nightly.compare().passed == at_once.gate(folder).passed == passes


def test_cases_that_get_new_ids_every_night_are_held_to_how_little_they_vary(team):
    for night, failing in enumerate([15] * 6 + [30, 16]):
        comparison = team.gate(team.night(night, [0] * failing + [1] * (100 - failing), id=f"{night}-{{}}".format))
        assert fell(comparison) == (failing == 30)


@pytest.mark.parametrize("name", ["E2_UFR", "tone"])
def test_a_column_that_only_its_values_show_to_be_a_score_needs_a_direction(team, name):
    for night, hits in enumerate([20, 20, 100]):
        comparison = team.gate(team.night(night, [1] * hits + [0] * (200 - hits), scorer=name))
        assert comparison.passed == (night < 2)
    assert "direction_unknown" in reasons(comparison)
    team.declare(*comparison.declarations)
    assert fell(team.compare())


@pytest.mark.parametrize("tool", ["table", "inspect"])
def test_each_name_in_a_list_of_tags_is_a_slice(team, tool):
    for night in range(5):
        scores = [int(night < 4)] * 20 + [int(night == 4)] * 20 + [1] * 160
        tags = [{"tags": ["de" if case < 20 else "en", "smoke"]} for case in range(200)]
        if tool == "table":
            rows = [{"id": case, "score": score, **tags[case]} for case, score in enumerate(scores)]
            path = team.write(f"qa-{day(night)}.json", json.dumps(rows))
        else:
            log = json.loads(team.inspect(f"{night}.json", scores, moment(night)).read_text())
            log["samples"] = [{**sample, "metadata": own} for sample, own in zip(log["samples"], tags, strict=True)]
            path = team.write(f"{night}.json", json.dumps(log))
        comparison = team.gate(path)
    assert not comparison.passed and "de=tagged is 100.0 points worse" in comparison.headline
