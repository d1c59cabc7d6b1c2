"""Cost and latency: the level that a limit holds them to, and what is shown without one."""

import json

import pytest

from gating import day, moment, reasons
from hotlstore.support.errors import InputError


def night(team, number, level, **columns):
    cost = (level / 100 * team.random.lognormal(0, 0.1, 40)).round(6)
    return team.night(number, [1] * 40, cost_usd=cost.__getitem__, **columns)


def gate_last(team, levels, **options):
    team.record([night(team, number, level) for number, level in enumerate(levels[:-1])])
    return team.gate(night(team, len(levels) - 1, levels[-1]), **options)


RISES = {
    "a saving undone": [3] * 12 + [1] * 4 + [3],
    "an old spike": [1, 1, 1, 10, 1, 1, 1, 1, 2],
    "a spike last night": [1, 1, 1, 1, 10, 2],
    "a cold first night": [10, 1, 1, 1, 1, 2.5],
}


@pytest.mark.parametrize("branch", ["main", "dearer"])
@pytest.mark.parametrize(
    "levels", [*RISES.values(), [1] + [2] * 12, [3, 3, 1, 1, 1] + [3] * 12, [1.1**at for at in range(12)]], ids=str
)
def test_a_limit_holds_to_the_lowest_level_that_has_held(team, levels, branch):
    team.declare("[limits]\ncost = 1.5")
    assert "over_limit" in reasons(gate_last(team, levels, branch=branch))


@pytest.mark.parametrize(
    "levels", [[1, 1, 1, 0.2, 1, 1, 1], [1, 1, 1, 3, 3, 3, 1.3], [1, 1.2, 0.8, 0.8, 0.8, 1.2, 1, 0.9, 1.25]], ids=str
)
def test_a_cheap_night_an_undone_rise_and_noise_pass(team, levels):
    team.declare("[limits]\ncost = 1.5")
    assert gate_last(team, levels).passed


@pytest.mark.parametrize("name", list(RISES)[:2] + list(RISES)[3:])
def test_a_rise_is_shown_without_a_limit(team, name):
    comparison = gate_last(team, RISES[name])
    cost = comparison.verdicts[0].cost
    assert comparison.passed and cost.moved and cost.ratio == pytest.approx(RISES[name][-1], 0.1)


def test_new_cases_do_not_clear_a_rise(team):
    team.declare("[limits]\ncost = 1.5")
    team.record([night(team, number, 1) for number in range(3)])
    for number in range(3, 6):
        assert "over_limit" in reasons(team.gate(night(team, number, 3, id="new{}".format)))


def test_the_first_line_says_since_when_a_limit_is_passed_and_why(team):
    team.declare("[limits]\ncost = 1.5")
    team.record([night(team, number, 1 + 2 * (number > 3), model="ab"[number > 3]) for number in range(7)])
    assert f"({day(4)}), with model a -> b." in team.compare().headline


def test_promptfoos_cost_is_read_from_the_result(team):
    team.declare("[limits]\ncost = 1.5")
    for number, cost in enumerate([0.001, 0.001, 0.003]):
        path = team.promptfoo("out.json", {"Answer": team.scores()}, moment(number))
        path.write_text(path.read_text().replace('"success":', f'"cost": {json.dumps(cost)}, "success":'))
        assert ("over_limit" in reasons(team.gate(path))) == (number == 2)


def test_a_limit_on_what_is_not_recorded_does_not_pass_silently(team):
    team.declare("[limits]\ncost = 1.5")
    with pytest.raises(InputError, match="limit on cost, which no run records"):
        team.gate(team.junit(0, team.scores()))
    team.record(night(team, 0, 1))
    comparison = team.gate(team.junit(1, team.scores()))
    assert comparison.passed and "1 limit with nothing to measure (cost)" in comparison.headline


def test_output_tokens_alone_are_held_to_the_limit_on_tokens(team):
    team.declare("[limits]\ntokens = 1.5")
    for night, count in enumerate([100, 110, 100, 300]):
        assert team.gate(team.night(night, output_tokens=count)).passed == (count < 300)


def test_one_free_first_night_is_no_level_to_keep(team):
    team.declare("[limits]\ncost = 1.5")
    team.record([team.night(night, cost_usd=0.01 * bool(night)) for night in range(6)])
    assert team.compare().passed and not team.gate(team.night(6, cost_usd=0.03)).passed
