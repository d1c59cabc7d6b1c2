"""A history goes on through a rename, and what runs side by side stays apart."""

import pytest

from gating import day, fell, held, moment, reasons
from hotlstore import accept_baseline, render_report


@pytest.mark.parametrize("hours_later", [3, 24])
def test_a_renamed_model_is_judged_against_the_old_one(team, hours_later):
    team.record([team.inspect(f"{night}.json", team.scores(), moment(night)) for night in range(5)])
    for night in range(6):
        time = moment(4 + night, hours_later * 60)
        comparison = team.gate(team.inspect(f"new{night}.json", team.scores(0.15), time, model="mock/beta"))
        assert fell(comparison) and "mock/alpha -> mock/beta" in comparison.headline
    assert fell(team.compare(strict=True)) and len(team.compare().verdicts) == 1


@pytest.mark.parametrize("round_key", [None, "one-job"])
def test_a_second_run_with_another_model_is_judged_unless_it_is_of_the_same_round(team, round_key):
    team.gate(team.inspect("a.json", team.scores(), moment(0)), round=round_key)
    second = team.inspect("b.json", team.scores(0.3), moment(0, 10), model="mock/beta")
    assert team.gate(second, round=round_key).passed == team.compare().passed == bool(round_key)


def test_a_good_replacement_ends_the_old_models_regression(team):
    team.record([team.night(night, team.scores(0.2 * (night > 4)), model="old") for night in range(7)])
    assert fell(team.compare())
    assert held(team.gate(team.night(7, model="new"))) and held(team.compare())


@pytest.mark.parametrize("drop", [0, 0.3])
def test_each_variant_of_a_task_is_judged_against_itself(team, drop):
    for night in range(4):
        by_level = {"easy": team.scores(drop * (night == 3)), "hard": team.scores(0.4)}
        comparison = team.gate(
            [
                team.inspect(f"{night}-{level}.json", scores, moment(night, at), task_args={"level": level})
                for at, (level, scores) in enumerate(by_level.items())
            ]
        )
        assert comparison.passed == (night < 3 or not drop)
    assert "easy" in comparison.headline if drop else held(comparison)


@pytest.mark.parametrize("minutes_apart", [1, 24 * 60])
def test_a_lone_variant_that_changes_explains_a_drop(team, minutes_apart):
    for at, prompt in enumerate("aaaabbb"):
        scores, time = team.scores(0.2 * (prompt == "b")), moment(0, at * minutes_apart)
        assert fell(team.gate(team.inspect(f"{at}.json", scores, time, task_args={"prompt": prompt}))) == (
            prompt == "b"
        )


def test_two_promptfoo_configs_with_no_description_are_both_judged(team):
    for night in range(3):
        for at, topic in enumerate(("billing", "search")):
            scores = team.scores(0.3 * (night == 2 and topic == "billing"))
            team.promptfoo(f"night{night}/{topic}/results.json", {"Answer:": scores}, moment(night, at), topic)
        comparison = team.gate(team.folder / f"night{night}")
    assert fell(comparison) and comparison.headline.startswith("FAIL: billing")


@pytest.mark.parametrize("others", [[], ["Short:"]])
def test_a_prompt_added_in_front_moves_no_history(team, others):
    for night in range(3):
        team.record(team.promptfoo("out.json", {name: team.scores() for name in [*others, "Long:"]}, moment(night)))
    by_prompt = {**{name: team.scores() for name in ["New:", *others]}, "Long:": team.scores(0.3)}
    comparison = team.gate(team.promptfoo("out.json", by_prompt, moment(3)))
    assert fell(comparison) and "Long:" in comparison.headline.split("worse")[0]


def test_models_in_folder_names_stay_apart(team):
    for night in range(4):
        team.csv(f"big/{day(night)}.csv", team.scores(0.2 * (night == 3)))
        team.csv(f"small/{day(night)}.csv", team.scores(0.2))
    comparison = team.gate(team.folder)
    assert {item.profile_id: item.fails_gate for item in comparison.verdicts} == {"big": True, "small": False}


@pytest.mark.parametrize("renamed", [{"suite": "support"}, {"scorer": "accuracy"}, {"suite": "support", "model": "b"}])
def test_a_renamed_suite_or_scorer_keeps_its_history(team, renamed):
    columns = {"input": lambda case: f"Question {case}?", "model": "a"}
    team.history(4, **columns)
    comparison = team.gate(team.night(4, team.scores(0.15), **columns | renamed))
    assert fell(comparison) and len(team.compare().verdicts) == 1


def test_a_suite_with_only_numbers_for_ids_may_be_a_renamed_one(team):
    team.history(4, id=str)
    unrelated = team.night(4, team.scores(0.3)[::-1], "other", id=str)
    assert team.gate(unrelated, dry_run=True).passed
    comparison = team.gate(team.night(4, team.scores(0.3), "support", id=str))
    assert fell(comparison) and "maybe_renamed" in reasons(comparison) and len(team.compare().verdicts) == 2
    accept_baseline(team.store, comparison.verdicts[0].run_id, "it is a new suite")
    assert team.compare().passed


def test_tests_that_moved_to_another_module_and_suite_are_still_paired(team):
    for night in range(4):
        team.record(team.junit(night, team.scores()))
    path = team.junit(4, team.scores(0.2))
    path.write_text(path.read_text().replace("tests.evals", "checks.new").replace('"pytest"', '"checks"'))
    assert fell(team.gate(path))


@pytest.mark.parametrize("drop", [0, 0.3])
@pytest.mark.parametrize("way", ["split", "merged"])
def test_suites_that_are_split_or_merged_keep_their_histories(team, way, drop):
    for night in range(5):
        scores = team.scores()[:100] + team.scores(drop * (night == 4))[100:]
        halves = {"billing": scores[:100], "login": [None] * 100 + scores[100:]}
        suites = halves if (night == 4) == (way == "split") else {"qa": scores}
        comparison = team.gate(
            [team.night(night, own, name, input="Question {}?".format) for name, own in suites.items()]
        )
    assert (fell if drop else held)(comparison)


@pytest.mark.parametrize("drop", [0, 0.2])
@pytest.mark.parametrize("routed_from", [0, 3, 5])
def test_models_that_share_out_a_runs_cases_are_one_series(team, routed_from, drop):
    for night in range(6):
        models = team.random.choice(["large", "mini"] if night >= routed_from else ["large"], team.size)
        scores = team.scores(drop * (night == 5))
        comparison = team.gate(team.night(night, scores, model=models.item, input="Question {}?".format))
        assert comparison.passed == (night < 5 or not drop)
    assert (fell if drop else held)(comparison) and comparison.verdicts[0].coverage.scored == team.size


@pytest.mark.parametrize("name", ["model", "suite", "scorer"])
def test_going_back_to_an_older_name_is_judged_against_the_one_before_it(team, name):
    for night, value in enumerate(["accuracy"] * 3 + ["correct"] * 4 + ["accuracy"]):
        scores = team.scores(0.2 * (value == "accuracy"))
        comparison = team.gate(team.night(night, scores, input="Question {}?".format, **{name: value}))
    assert fell(comparison)


@pytest.mark.parametrize("branch", ["main", "again"])
@pytest.mark.parametrize("first_try", [[5], [3, 4], [7]])
def test_a_weak_model_that_was_rolled_back_fails_when_it_comes_again(team, first_try, branch):
    for night in range(9):
        is_weak = night in first_try
        assert team.gate(team.night(night, team.scores(0.3 * is_weak), model="ab"[is_weak])).passed != is_weak
    assert fell(team.gate(team.night(9, team.scores(0.3), model="b"), branch=branch))
    assert fell(team.compare(branch=branch))


def test_a_weaker_model_that_was_accepted_for_its_own_nights_stays_apart(team):
    for night, model in enumerate("aaabaaabaaab"):
        comparison = team.gate(team.night(night, team.scores(0.3 * (model == "b")), model=model))
        assert comparison.passed == (night != 3)
        if not comparison.passed:
            accept_baseline(team.store, comparison.verdicts[0].run_id, "it runs every fourth night")
    assert fell(team.gate(team.night(12, team.scores(0.3), model="a")))


SETUPS = {
    "settings": lambda team, name, scores, time: team.inspect(
        f"{time:%j}/{team.random.bytes(6).hex()}.json", scores, time, model_generate_config={"reasoning_effort": name}
    ),
    "prompts": lambda team, name, scores, time: team.promptfoo("out.json", {name: scores}, time),
    "folders": lambda team, name, scores, time: team.csv(
        f"{time:%Y-%m-%d}/{name}/qa.csv", scores, model="m", task="qa"
    ),
}


@pytest.mark.parametrize("setup", SETUPS)
def test_setups_that_run_side_by_side_each_have_their_history(team, setup):
    def night(number, drop=0.0):
        low = team.gate(SETUPS[setup](team, "low", team.scores(0.3 + drop), moment(number)))
        return low, team.gate(SETUPS[setup](team, "high", team.scores(), moment(number, 40)))

    night(0), night(1)
    assert all(map(held, [*night(2), *night(3), team.compare()]))
    low, high = night(4, 0.2)
    assert fell(low) and held(high) and fell(team.compare())
    (verdict,) = low.verdicts
    accept_baseline(team.store, verdict.run_id, "fine", suite=verdict.suite, profile_id=verdict.profile_id)
    assert team.compare().passed


def test_variants_that_take_turns_each_have_their_history(team):
    for night in range(9):
        scores = team.scores(0.3 * (night % 2 or night == 8))
        path = team.inspect(f"{night}.json", scores, moment(night), task_args={"lang": ["en", "de"][night % 2]})
        comparison = team.gate(path)
        assert night < 5 or comparison.passed == (night < 8)
    assert "lang=en" in comparison.headline


def test_a_renamed_scorer_keeps_its_direction(team):
    team.declare("[scorers.toxicity]\nhigher_is_better = false")
    team.record([team.night(night, [1] * 20 + [0] * 180, scorer="toxicity") for night in range(3)])
    assert fell(team.gate(team.night(3, [1] * 80 + [0] * 120, scorer="score")))


def test_of_two_new_scorers_the_better_is_not_simply_taken_for_the_old(team):
    team.history(4)
    assert fell(team.gate(team.night(4, team.scores(0.5), scorer="accuracy", format_score=1)))


def matrix(team, night, jobs, at_once=False, **options):
    """Run a CI matrix. A job is a model, a temperature and a drop. Return whether each gate passed."""
    paths = [
        team.inspect(
            f"{team.random.bytes(6).hex()}.json",
            team.scores(drop),
            moment(night, at),
            model=f"mock/{model}",
            model_generate_config={"temperature": temperature},
        )
        for at, (model, temperature, drop) in enumerate(jobs)
    ]
    return [team.gate(given, round=f"job-{night}", **options).passed for given in ([paths] if at_once else paths)]


@pytest.mark.parametrize("branch", ["main", "swap"])
@pytest.mark.parametrize("drop", [0, 0.3])
@pytest.mark.parametrize(
    ("strong", "weak", "new_strong", "new_weak"),
    [
        (("gpt", 0), ("llama", 0), ("claude", 0), ("llama", 0)),
        (("acme", 0), ("acme", 1), ("acme", 0.5), ("acme", 1)),
        (("acme-1", 0), ("acme-1", 1), ("acme-2", 0), ("acme-2", 1)),
    ],
    ids=["a model is swapped", "a setup is edited", "both setups get a new model"],
)
def test_a_new_name_is_not_simply_taken_for_the_weaker_of_two(team, strong, weak, new_strong, new_weak, drop, branch):
    for night in range(4):
        matrix(team, night, [(*strong, 0), (*weak, 0.3)])
    assert matrix(team, 4, [(*new_strong, drop), (*new_weak, 0.3)], branch=branch) == [not drop, True]
    assert team.compare(branch=branch).passed == (not drop)


def test_setups_can_be_compared_and_reported_by_the_names_that_the_gate_gives(team):
    for night in range(3):
        matrix(team, night, [("acme", 0, 0), ("acme", 1, 0.3)])
    cool, warm = (verdict.profile_id for verdict in team.compare().verdicts)
    assert fell(team.compare(baseline_profile=cool, candidate_profile=warm))
    assert "mock/acme [temperature 1]" in render_report(team.store, "html").text


def test_a_setup_that_failed_two_days_running_is_still_an_edit(team):
    for night in range(6):
        assert matrix(team, night, [("acme", 0, 0)]) == [True]
        assert night < 4 or matrix(team, night + 0.01, [("acme", 1, 0.3)]) == [False]


def test_a_model_that_once_ran_beside_another_is_judged_when_it_takes_its_place(team):
    for night in range(10):
        assert all(matrix(team, night, [("big", 0, 0)] + [("small", 0, 0.3)] * (night == 3)))
    assert matrix(team, 10, [("small", 0, 0.3)]) == [False]


def test_a_weaker_model_that_runs_every_third_night_stays_apart(team):
    for night in range(10):
        assert matrix(team, night, [("small", 0, 0.3)] * (night % 3 == 0) + [("big", 0, 0)], at_once=night < 6)[0]


def test_setups_that_each_come_in_shards_are_told_apart(team):
    for night in range(5):
        by_temperature = [team.scores(0.3 * (night == 4)), team.scores(0.3)]
        paths = [
            team.inspect(
                f"{night}-{shard}-{at}.json",
                [score if case % 2 == shard else None for case, score in enumerate(scores)],
                moment(night, 2 * shard + at),
                model_generate_config={"temperature": at},
            )
            for shard in range(2)
            for at, scores in enumerate(by_temperature)
        ]
        assert team.gate(paths).passed == (night < 4) or night == 0


@pytest.mark.parametrize("branch", ["main", "fix"])
def test_a_model_that_was_added_last_night_may_end_its_job_first(team, branch):
    for night in range(4):
        assert all(matrix(team, night, [("big", 0, 0)] + [("small", 0, 0.3)] * (night == 3)))
    assert all(matrix(team, 4, [("small", 0, 0.3), ("big", 0, 0)], branch=branch))


def test_a_weak_model_fails_its_second_try_in_a_young_history(team):
    for night, model in enumerate("abab"):
        assert team.gate(team.night(night, team.scores(0.3 * (model == "b")), model=model)).passed == (model == "a")


def test_reruns_of_a_replaced_model_do_not_bring_it_back(team):
    runs = [team.gate(team.night(night, model=model)).verdicts[0].run_id for night, model in enumerate("aabb")]
    team.gate(team.csv("reruns.csv", [1] * 5, model="a"), rechecks=runs[1])
    assert team.compare().passed
