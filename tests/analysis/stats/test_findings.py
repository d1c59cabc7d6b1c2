"""What the test of a history finds, from arrays."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import special, stats

from hotlstore.analysis.stats.breaks import Breaks
from hotlstore.analysis.stats.budget import budget_shares
from hotlstore.analysis.stats.finding import History, Reruns
from hotlstore.analysis.stats.history import judge_history
from hotlstore.analysis.stats.levels import SPREAD_PRIOR, Strata
from hotlstore.analysis.stats.pairs import judge_pair
from hotlstore.analysis.stats.unpaired import Summaries, judge_summaries, summarise
from hotlstore.analysis.stats.usage import usage_ratio

pytestmark = pytest.mark.filterwarnings("error")


def constant(*stretches, cases=50):
    """Each stretch is a number of rounds, and how many of the first cases fail in them."""
    return np.array([np.arange(cases) >= failing for rounds, failing in stretches for _ in range(rounds)], float)


def flaky(*stretches, cases=200, seed=0):
    """Each stretch is a number of rounds, and the drop in them."""
    random = np.random.default_rng(seed)
    rates = random.beta(1.6, 0.35, cases)
    drops = np.array([[drop] for rounds, drop in stretches for _ in range(rounds)])
    return (random.random((len(drops), cases)) < rates * (1 - drops / rates.mean())).astype(float)


def state(values, share=1.0, **options):
    return judge_history(History(values, **options), share).state


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("split", range(5))
def test_the_level_tests_moments_are_those_of_every_reordering(split, gaps):
    values, weights = np.random.default_rng(split).random((6, 3)).round(1), np.array([1, 2.5, 0.7])
    if gaps:
        values[1, 0] = values[4, 1] = np.nan
    totals, observed = np.zeros(1), 0
    for column, weight in zip(values.T, weights, strict=True):
        seen, later = column[~np.isnan(column)], column[split + 1 :][~np.isnan(column[split + 1 :])]
        totals = np.add.outer(totals, [weight * sum(some) for some in combinations(seen, len(later))]).ravel()
        observed += weight * later.sum()
    contrast = Strata(values, 1, False).contrast(weights)
    assert contrast.z[split] == pytest.approx((observed - totals.mean()) / totals.std())
    assert contrast.skews()[0][split] == pytest.approx(stats.skew(totals), abs=1e-9)


def test_beliefs_about_rounds_follow_bayes_rule():
    random = np.random.default_rng(0)
    values = (random.random((12, 300)) < special.expit(1 + random.normal(0, 0.2, (12, 1)))).astype(float)
    contrast, means = Strata(values, 1, False).contrast(np.ones(300)), values.mean(1)
    scatter = (means[:9].var() * 9 + means[9:].var() * 3) / (values.var(0, ddof=1).sum() / 300**2)
    factors, beliefs = contrast.beliefs(8)
    expected = SPREAD_PRIOR * stats.chi2.pdf(scatter, 10, scale=factors)
    assert beliefs == pytest.approx(expected / expected.sum(), rel=1e-5)
    assert contrast.deltas[8] == pytest.approx(means[9:].mean() - means[:9].mean())


@pytest.mark.parametrize("copies", [1, 3, 5])
def test_twins_are_counted(copies):
    assert Strata(flaky((30, 0), cases=60).repeat(copies, 1), 1, False).twins == pytest.approx(copies, rel=0.25)
    assert Strata(constant((10, 0), (10, 20)), 1, False).twins == 1


def test_the_evidence_of_a_break_is_a_likelihood_ratio():
    evidence = np.exp(Breaks(constant((10, 0), (1, 1), cases=2), False, None).log_evidence[-1])
    prior = (2 / 10) / 3
    assert evidence == pytest.approx((0.5 + 0.5 * (0.99 + 0.6) / 2 / (prior / (prior + 11))) * np.exp(-0.5))


@pytest.mark.parametrize(
    ("cases", "broken", "share"),
    [(40, 6, 1), (40, 8, 0.75), (45, 15, 1), (24, 12, 0.2), (12, 12, 0.05), (160, 24, 0.75)],
)
def test_a_plain_drop_after_one_round_falls_and_is_never_absorbed(cases, broken, share):
    for rounds in (1, 2, 3, 10, 90):
        finding = judge_history(History(constant((1, 0), (rounds, broken), cases=cases)), share)
        assert (finding.state, finding.start, len(finding.broke)) == ("fell", 1, broken)
        assert finding.interval[0] <= -broken / cases < finding.interval[1] < 0


def test_a_huge_drop_in_a_small_suite_falls_among_many_series():
    values = constant((1, 0), (1, 17), cases=40)
    values[0, -1] = 0
    assert state(values, 1 / 30) == "fell"


def test_a_suite_that_never_varied():
    assert [state(constant((rounds, 0))) for rounds in (2, 5)] == ["too_short", "steady"]
    assert [state(constant((30, 0), (rounds, 1))) for rounds in (1, 2, 60)] == ["doubt", "fell", "fell"]
    assert state(constant((30, 0), (1, 3))) == "fell"
    assert judge_history(History(constant((30, 0), cases=100))).rules_out(0.05)


def test_a_broken_case_is_named_from_its_first_round_and_stands_though_the_mean_hides_it():
    values = flaky((50, 0), cases=100)
    values[:, 7] = np.arange(50) < 30
    for rounds in range(31, 51):
        finding = judge_history(History(values[:rounds]))
        assert dict(zip(finding.broke, finding.broke_at, strict=True))[7] == 30
        assert rounds < 36 or ((finding.state, finding.start) == ("fell", 30) and finding.interval[1] < 0)


def test_a_fix_clears_its_own_case_only():
    assert state(constant((30, 0), (10, 1), (1, 0))) == "steady"
    assert state(constant((30, 0), (10, 2), (4, 1))) == "fell"


def test_a_case_that_was_fixed_can_break_again():
    values = flaky((64, 0), cases=50)
    values[:, 0] = [0] * 20 + [1] * 38 + [0] * 6
    assert judge_history(History(values)).start == 58


def test_reruns_settle_a_doubt_either_way():
    values = constant((20, 0), (1, 1))
    doubt = judge_history(History(values))
    assert (doubt.state, doubt.recheck.tolist()) == ("doubt", [0])
    counts = (1 - values) * doubt.reruns
    assert state(values, reruns=Reruns(0 * counts, counts)) == "fell"
    cleared = judge_history(History(values, reruns=Reruns(counts, counts)))
    assert (cleared.state != "fell", cleared.delta, len(cleared.broke)) == (True, doubt.delta, 0)


def test_cases_that_trade_places_are_no_fall():
    values = constant((16, 20), cases=140)
    values[14:] = values[14:, ::-1]
    assert state(values) == "doubt"


def test_a_cluster_counts_as_one_case():
    values = constant((6, 0), (1, 20), cases=200)
    assert (state(values), state(values, clusters=np.arange(200) // 20)) == ("fell", "doubt")


def judged_unpaired(history, share=1.0):
    return judge_summaries(summarise(history.values), share)


@pytest.mark.parametrize("judge", [judge_history, judged_unpaired])
@pytest.mark.parametrize(
    ("stretches", "expected", "start"),
    [
        ([(10, 0), (80, 0.2)], "fell", 10),
        ([(10, 0), (5, 0.3), (1, 0)], "steady", 15),
        ([(10, 0), (5, 0.3), (10, 0), (3, 0.2)], "fell", 25),
        ([(10, 0.3), (4, 0)], "rose", 10),
        ([(10, 0.3), (12, 0)], "steady", 21),
        ([(10, 0.3), (10, 0), (2, 0.3)], "fell", 20),
        ([(20, 0), (10, 0.15), (1, 0.8), (1, 0.15)], "fell", 20),
    ],
)
def test_falls_recoveries_and_rises(judge, stretches, expected, start):
    finding = judge(History(flaky(*stretches, cases=400, seed=1)))
    assert (finding.state, finding.start) == (expected, start)


def test_a_large_drop_is_believed_sooner_at_a_marked_round():
    histories = [flaky((6, 0), (1, 0.15), cases=100, seed=seed) for seed in range(40)]
    plain, marked = (sum(state(values, marked=marks) == "fell" for values in histories) for marks in ({}, {6: 1}))
    assert marked >= max(28, plain + 5)


def test_a_large_drop_on_other_cases_falls_at_a_marked_round():
    summaries = summarise(constant((6, 16), (1, 28), cases=80))
    assert [judge_summaries(summaries, marked=marks).state for marks in ({}, {6: 1})] == ["doubt", "fell"]


def test_a_small_share_of_the_budget_still_proves_a_lasting_break():
    values = flaky((60, 0), cases=300)
    values[:, 0] = np.arange(60) < 45
    assert state(values, 1e-4) == "fell"


def test_the_budget_adds_up_and_slices_do_not_starve_the_whole():
    whole, of_slice = budget_shares(2, 57)
    assert (2 * whole, 2 * whole + 57 * of_slice) == pytest.approx((0.75, 1))


def test_fresh_samples_show_a_plain_drop_at_once():
    rates = np.array([0.9] * 8 + [0.62])[:, None]
    samples = [np.random.default_rng(seed).random((9, 100)) < rates for seed in range(20)]
    assert sum(judge_summaries(summarise(1.0 * values), 0.5).state == "fell" for values in samples) >= 17


def test_summaries_need_an_error_or_a_count():
    means, unknown = np.array([0.7, 0.3]), np.full(2, np.nan)
    assert judge_summaries(Summaries(means, np.full(2, 0.02), unknown)).state == "fell"
    assert judge_summaries(Summaries(means, unknown, np.full(2, 500.0))).state == "fell"
    assert judge_summaries(Summaries(means, unknown, np.full(2, 5.0))).state == "too_short"
    assert judge_summaries(Summaries(means, unknown, unknown)) is None


def test_usage_moves_only_beyond_the_noise_of_its_rounds():
    random = np.random.default_rng(0)
    usual = random.lognormal(0, 1, 200)

    def rounds(count, spread):
        return usual * random.lognormal(0, 0.3, (count, 200)) * random.lognormal(0, spread, (count, 1))

    ratios = [usage_ratio(rounds(20, 0.2), rounds(1, 0.2)) for _ in range(200)]
    assert sum(ratio.moved for ratio in ratios) <= 3
    assert np.mean([ratio.interval[0] < 1 < ratio.interval[1] for ratio in ratios]) >= 0.9
    assert usage_ratio(rounds(20, 0.01), 1.3 * rounds(1, 0)).moved
    assert usage_ratio(usual[None], 3 * usual[None]).moved
    assert usage_ratio(0 * usual[None], usual[None]) is None


cells = st.sampled_from([0, 1, 1, 1, 0.5, 0.1, np.nan])
shapes = st.tuples(st.integers(1, 6), st.integers(1, 30))


@settings(max_examples=250, deadline=None)
@given(
    arrays(float, shapes, elements=cells), st.integers(1, 6), st.booleans(), st.booleans(), st.sampled_from([1, 1e-3])
)
def test_any_history_gives_figures_that_agree_with_its_state(stretches, rounds, graded, clustered, share):
    values = stretches.repeat(rounds, 0)
    history = History(values, 1.0, np.arange(values.shape[1]) // 2 if clustered else None, graded, {rounds: 1})
    pair = judge_pair(history._replace(values=values[[0, -1]]), share)
    for finding in filter(None, (judge_history(history, share), judged_unpaired(history, share), pair)):
        (low, high), proven = finding.interval, finding.state in ("fell", "rose")
        assert -1 <= low <= finding.delta + 1e-9 and finding.delta - 1e-9 <= high <= 1 and 0 <= finding.detectable <= 1
        assert finding.p_value <= finding.adjusted_p and (finding.adjusted_p <= 0.05) == proven
        assert (finding.p_value <= 0.05) == (high < 0 or low > 0)
        assert {"fell": high < 0, "rose": low > 0, "doubt": True}.get(finding.state, high >= 0)
    ratio = usage_ratio(values[:1], values)
    assert ratio is None or np.isfinite([ratio.ratio, *(ratio.interval or ())]).all()
