"""A round that was a proven fall is no evidence of noise, so it hides no later one."""

import numpy as np
import pytest

from hotlstore.analysis.stats.finding import History
from hotlstore.analysis.stats.history import judge_history
from hotlstore.analysis.stats.unpaired import judge_summaries, summarise

pytestmark = pytest.mark.filterwarnings("error")
KINDS = ("deterministic", "flaky", "typical", "graded")
DEPTHS = (0.25, 0.3, 0.45, 0.7)


def nights(seed, kind, paired):
    """Return a history of good and plainly bad nights, and which are bad. The first is good."""
    random = np.random.default_rng([seed, KINDS.index(kind), paired])
    cases = random.choice([60, 100, 300] if paired and kind != "typical" else [200, 400])
    usual = {
        "deterministic": np.resize([1.0] * 9 + [0], cases),
        "flaky": np.resize([1.0] * 8 + [0.5, 0], cases),
        "typical": random.beta(1.6, 0.35, cases),
        "graded": random.uniform(0.7, 0.95, cases),
    }[kind]
    drops = [0.0] * random.choice([1, 2, 3, 6, 20])
    for _ in range(random.integers(2, 6)):
        drops += [
            *random.choice(DEPTHS, random.choice([1, 1, 2, 5])),
            *[0] * random.choice([1, 1, 2, 4]),
        ]
    order, same_cases, rows = random.permutation(cases), random.random() < 0.5, []
    for drop in drops:
        if kind == "graded":
            rows.append(random.normal(usual - drop, 0.05).clip(0, 1))
            continue
        rows.append((random.random(cases) < usual).astype(float))
        order = order if same_cases else random.permutation(cases)
        rows[-1][order[rows[-1][order] > 0][: round(drop * cases)]] = 0
    return np.array(rows), np.array(drops) > 0


def judge(values, kind, paired):
    return (
        judge_history(History(values, graded=kind == "graded"))
        if paired
        else judge_summaries(summarise(values), may_repeat=True)
    )


@pytest.mark.parametrize("paired", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_each_night_is_judged_as_it_would_be_after_the_good_nights_alone(kind, paired):
    for seed in range(12):
        values, bad = nights(seed, kind, paired)
        for night in range(bad.argmax(), len(bad)):
            alone = judge(values[[*np.flatnonzero(~bad[:night]), night]], kind, paired)
            found = judge(values[: night + 1], kind, paired)
            assert (found.state == "fell") == (alone.state == "fell"), (seed, night)


def test_dips_do_not_hide_how_little_unpaired_rounds_vary():
    values = np.array([np.arange(100) >= (30 if kind == "B" else 15) for kind in "GGGGGGGGBGBGB"], float)
    assert [judge(values[:rounds], "deterministic", False).state for rounds in (9, 11, 13)] == ["fell"] * 3


def test_a_fall_at_the_edge_of_proof_mostly_stays_proven():
    stood = []
    for seed in range(100):
        random = np.random.default_rng(seed)
        values = (random.random((7, 100)) < np.repeat([0.9, 0.75], [1, 6])[:, None]).astype(float)
        if judge(values[:2], "flaky", True).state == "fell":
            stood.append(all(judge(values[:rounds], "flaky", True).state == "fell" for rounds in range(3, 8)))
    assert np.mean(stood) > 0.6


def test_nights_that_truly_swing_widely_seldom_fail():
    random, fell = np.random.default_rng(0), []
    for _ in range(30):
        odds = np.exp(random.normal(1.5, 2, 200) + random.normal(0, 0.7, (60, 1)))
        fell.append(judge((random.random(odds.shape) < odds / (1 + odds)).astype(float), "flaky", True).state == "fell")
    assert sum(fell) <= 3


def test_a_good_night_passes_after_a_dip_of_many_depths():
    drops = [0, 0, 0, 12, 0, 0, 0, 0, 30, 70, 12, 15, 30, 0]
    random = np.random.default_rng(0)
    values = np.array([np.r_[random.permutation(90) >= drop, np.zeros(10)] for drop in drops])
    assert [judge(values[:rounds], "deterministic", True).state for rounds in (13, 14)] == ["fell", "steady"]


def test_the_order_of_cases_does_not_decide_a_round_that_is_just_halfway_back():
    random = np.random.default_rng(0)
    for _ in range(30):
        values = np.array([random.permutation(100) < passes for passes in [94, 80, 87, 80, 87, 93, 80]], float)
        found = [judge(values[:, random.permutation(100)], "flaky", True) for _ in range(6)]
        assert len({(item.state, len(item.before)) for item in found}) == 1
