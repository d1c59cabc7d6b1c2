"""Scores that are out of range, huge, or on a scale that could be read two ways."""

import json

import numpy as np
import pytest

from gating import fell, held, reasons


def graded(team, drop=0.0):
    """Scores of about 0.55 to 0.95."""
    return (0.55 + 0.4 * (np.arange(100) * 37 % 100) / 100 - drop + team.random.normal(0, 0.04, 100)).clip(0, 1)


def gate_last(team, nights):
    paths = [team.night(night, np.round(scores, 4).tolist()) for night, scores in enumerate(nights)]
    team.record(paths[:-1], columns={"signed": "score"})
    return team.gate(paths[-1], columns={"signed": "score"})


@pytest.mark.parametrize("drop", [0, 0.15])
@pytest.mark.parametrize("night", [0, 4, 8])
@pytest.mark.parametrize(
    ("top", "strays"), [(1, [9]), (1, [6, 6, 6]), (1, [85]), (1, [-99]), (5, [45]), (5, [9] * 4), (100, [9999])]
)
def test_a_few_wild_scores_in_any_night_hide_no_drop(team, top, strays, night, drop):
    nights = [top * graded(team, drop * (at == 8)) for at in range(9)]
    nights[night][: len(strays)] = strays
    assert (fell if drop else held)(gate_last(team, nights))


@pytest.mark.parametrize(("small", "huge"), [(1, 1), (2, 1), (1, 10)])
def test_a_heavy_tail_hides_no_rise_of_the_rest_and_its_own_rise_counts(team, small, huge):
    team.declare("[scorers.score]\nhigher_is_better = false")
    usual = np.r_[[200] * 8, 1 + np.arange(92) % 5]
    nights = [usual * team.random.lognormal(0, 0.1, 100) for _ in range(7)]
    nights[-1] *= np.where(usual > 5, huge, small)
    assert (held if small == huge else fell)(gate_last(team, nights))


def test_one_case_that_is_always_huge_hides_no_drop(team):
    usual = np.r_[2000, 1 + np.arange(99) % 5]
    nights = [usual * team.random.lognormal(0, 0.1, 100) for _ in range(6)]
    nights[-1][1:] /= 2
    assert fell(gate_last(team, nights))


@pytest.mark.parametrize("drop", [0, 0.15])
def test_a_score_above_the_declared_range_does_not_help(team, drop):
    team.declare("[scorers.score]\nrange = [0, 1]")
    nights = [graded(team, drop * (at == 6)) for at in range(7)]
    nights[-1][0] = 8
    comparison = gate_last(team, nights)
    assert (fell if drop else held)(comparison)
    assert comparison.verdicts[0].range == (0, 1)
    assert comparison.verdicts[0].latest_score == pytest.approx(nights[-1][1:].mean(), abs=1e-3)


def test_a_score_past_the_worst_end_of_the_declared_range_counts_in_full_for_a_floor(team):
    team.declare("[scorers.score]\nhigher_is_better = false\nrange = [0, 1]\nfloor = 0.5")
    assert "below_floor" in reasons(gate_last(team, [1 - graded(team), np.r_[50, 1 - graded(team)[1:]]]))


def test_many_scores_outside_the_declared_range_fail_until_it_is_corrected(team):
    team.declare("[scorers.score]\nhigher_is_better = false\nrange = [0, 1]")
    nights = [*(1 - graded(team) for _ in range(4)), np.r_[[3] * 20, 1 - graded(team, 0.2)[20:]]]
    comparison = gate_last(team, nights)
    assert "scale_changed" in reasons(comparison) and "range = [0, 5]" in comparison.declarations[0]


@pytest.mark.parametrize(
    ("top", "before", "after", "passes"),
    [(100, 9, 15, True), (100, 9, 4, False), (100, 1, 100, True), (100, 1, 40, False), (10, 5, 7, False)],
)
def test_earlier_scores_that_fit_the_declared_range_are_converted_only_if_that_is_likelier(
    team, top, before, after, passes
):
    team.declare(f"[scorers.score]\nrange = [0, {top}]")
    assert gate_last(team, [*(before * graded(team) for _ in range(6)), after * graded(team)]).passed == passes


@pytest.mark.parametrize(
    ("higher", "before", "after", "passes"),
    [("true", 40, 0.9, False), ("true", 90, 0.9, True), ("false", 0.9, 40, False), ("false", 0.9, 90, True)],
)
def test_a_collapse_is_not_taken_for_a_switch_between_shares_and_percentages(team, higher, before, after, passes):
    team.declare(f"[scorers.score]\nhigher_is_better = {higher}")
    assert gate_last(team, [*(before * graded(team) for _ in range(3)), after * graded(team)]).passed == passes


@pytest.mark.parametrize(("last", "passes"), [(0.7, False), (0.322, True), (32.1, True)])
def test_a_summarys_bleu_that_collapses_has_not_become_a_share(team, last, passes):
    for night, bleu in enumerate([32.3, 32.1, 32.2, last]):
        (path,) = team.lm_eval(night, {"wmt": team.scores()}, samples=False).iterdir()
        results = {"wmt": {"bleu,none": bleu, "bleu_stderr,none": bleu / 80}}
        path.write_text(json.dumps(json.loads(path.read_text()) | {"results": results}))
        comparison = team.gate(path)
    assert comparison.passed == passes


@pytest.mark.parametrize("broken", [False, True])
@pytest.mark.parametrize("sampled", [(), (0, 1, 2), (3, 4), (1, 3)], ids=str)
def test_each_subtask_of_a_summary_is_a_slice(team, sampled, broken):
    for night in range(5):
        by_task = {f"exam_{task}": [int(case % 4 > 0) for case in range(40)] for task in range(20)}
        by_task["exam_3"] = [0] * 40 if broken and night >= 3 else by_task["exam_3"]
        comparison = team.gate(team.lm_eval(night, by_task, "exam", samples=night in sampled))
        failed = [(item.value, item.cases) for item in comparison.verdicts[0].failed_slices]
        assert failed == [("exam_3", 40)] * (broken and night >= 3) and comparison.passed != bool(failed)


@pytest.mark.parametrize(
    ("old", "new"),
    [([2, 3, 4, 4], [3, 4, 5, 5]), ([5, 7, 8, 8], [7, 9, 9, 10]), ([5, 6, 7], [6, 7, 8]), ([60, 85], [70, 95])],
)
def test_a_judge_that_gives_its_first_top_marks_has_not_changed_its_scale(team, old, new):
    team.record([team.night(night, old * 30) for night in range(4)])
    assert team.gate(team.night(4, new * 30)).verdicts[0].verdict == "improved"


def test_low_marks_that_were_gated_under_a_range_are_on_it(team):
    team.declare("[scorers.score]\nrange = [1, 10]")
    for night in range(4):
        team.gate(team.night(night, [3, 4, 5] * 20))
    assert team.gate(team.night(4, [6, 7, 8] * 20)).verdicts[0].verdict == "improved"
