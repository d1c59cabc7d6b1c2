"""How often `compare` raises a false alarm, and how soon it sees a drop, on seeded histories.

    python benchmarks/verdict_simulation.py [TABLE...] [--histories N] [--rival NAME=FILE] [--real FOLDER]

Every alarm and every verdict that is counted comes from the whole analysis behind `compare`, on run tables in memory.
To save time, a night on which the statistics prove nothing is not put through the rest, except for one night of each
history, which checks that the two agree. `--every-night` puts them all through.
"""

import argparse
import csv
import os
import runpy
import sys
import zlib
from collections import defaultdict
from datetime import date, timedelta
from functools import partial
from itertools import islice, permutations
from pathlib import Path
from unittest.mock import patch

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
sys.path.insert(0, str(Path(__file__).parent))

import numpy as np
from verdict_shapes import DROPS, MIXES, STEADY, PassFail, swinging, typical

from hotlstore.analysis.stats import budget, levels, search
from hotlstore.analysis.stats.distributions import ALPHA
from hotlstore.analysis.stats.finding import History
from hotlstore.analysis.stats.history import judge_history
from hotlstore.analysis.verdicts.decide import judge_lineups
from hotlstore.analysis.verdicts.in_memory import Judge
from hotlstore.analysis.verdicts.lineup import line_up
from hotlstore.analysis.verdicts.observations import Digester
from hotlstore.analysis.verdicts.rules import Rules
from hotlstore.runs.context import RunContext
from hotlstore.runs.scorers import Scorer
from hotlstore.runs.table import TAG, RunInfo, RunTable

NIGHTS, BEFORE, WATCHED, WEEK = 90, 30, 21, 7
RIVAL_HISTORIES = 100
PUSHES = {0.0: 5, 0.05: 1, 0.1: 1, 0.15: 1}
"""How many pushes with each drop are judged against one history."""
LAYOUTS = ((1, 100, 0), (1, 100, 10), (10, 100, 0), (57, 100, 0), (1, 1140, 57))
"""Series, the cases in each, and its slices."""
CALM = ("steady", "no_worse")
OPTIONS = argparse.Namespace(histories=200, seed=2028, every_night=False, rival=[], real=None)


def histories(name, make, change=None, before=BEFORE, after=WATCHED):
    """Yield each history's scores, and whether they are graded. With no change, it has 90 steady nights."""
    for random in generators(name):
        suite = make(random)
        parts = [(suite, before), (change(suite), after)] if change else [(suite, NIGHTS)]
        yield np.vstack([part.draw(random, nights) for part, nights in parts]), suite.graded


def generators(name):
    return (np.random.default_rng([OPTIONS.seed, zlib.crc32(name.encode()), at]) for at in range(OPTIONS.histories))


def table(night, scores, cases=None, series=1, slices=0, **context):
    """One night's run. Its cases are shared out in order among the series, and among each series' slices."""
    size, graded, rechecks = len(scores) // series, np.any(scores % 1 > 0), context.get("rechecks")
    info = RunInfo(
        run_id=f"{night}-again" if rechecks else str(night),
        origin="simulation",
        derivation=1,
        recorded_at=f"{date(2026, 1, 1) + timedelta(night)}T0{int(bool(rechecks))}:00:00Z",
        context=RunContext(**context),
        scorers={"score": Scorer(higher_is_better=True)},
    )
    rows = np.flatnonzero(~np.isnan(scores)).tolist()
    columns = {
        "suite": [f"s{row // size}" for row in rows] if series > 1 else ["s"],
        "profile_id": ["p"],
        "scorer": ["score"],
        "case_id": cases or [f"c{row}" for row in rows],
        "score": scores[rows].tolist(),
        "outcome": ["scored"] if graded else ["pass" if score else "fail" for score in scores[rows]],
        "repetition": [cases[:row].count(cases[row]) + 1 for row in rows] if cases else [1],
    }
    if slices:
        columns[f"{TAG}topic"] = [f"t{row % size * slices // size}" for row in rows]
    return RunTable(info, len(rows), columns)


def judged(scores, **layout):
    judge = Judge()
    for night, row in enumerate(scores):
        judge.add(table(night, row, **layout))
    return judge


def check(finding):
    """Raise if a finding's state, interval and p-values contradict each other."""
    (low, high), proven = finding.interval, finding.state in ("fell", "rose")
    assert low <= finding.delta <= high and finding.p_value <= finding.adjusted_p, finding
    assert (finding.adjusted_p <= ALPHA) == proven and (finding.p_value < ALPHA) == (high < 0 or low > 0), finding
    assert {"fell": high < 0, "rose": low > 0, "doubt": True}.get(finding.state, high >= 0), finding


def first_alarm(scores, graded, quiet=1, findings=None, series=1, slices=0):
    """Return how many nights after the `quiet` ones the gate first fails, and the night on which it says that began."""
    wholes = np.split(scores, series, 1)
    share, slice_share = budget.budget_shares(series, series * slices)
    # Suites of one run are also judged together, which takes a share. So these shares are a little generous.
    parts = [(whole, share) for whole in wholes + [scores] * (series > 1)]
    parts += [(part, slice_share) for whole in wholes if slices for part in np.split(whole, slices, 1)]
    checked = quiet + 1 + int(scores.sum()) % (len(scores) - quiet)
    for nights in range(quiet + 1, len(scores) + 1):
        found = [judge_history(History(part[:nights], graded=graded), own) for part, own in parts]
        for finding in found:
            check(finding)
        if findings is not None:
            findings.append(found[0])
        fell = any(finding.state == "fell" for finding in found)
        if fell or nights == checked or OPTIONS.every_night:
            failed = [v for v in judged(scores[:nights], series=series, slices=slices).verdicts() if v.fails_gate]
            assert fell == bool(failed) or (fell and series > 1), "the statistics and the whole analysis disagree"
            if failed:
                return nights - quiet, int(failed[0].since_run_id)
    return np.inf, np.inf


def delays(name, make, change=None, before=BEFORE, after=WATCHED, **layout):
    found = histories(name, make, change, before, after)
    return np.array([first_alarm(*history, before if change else 1, **layout)[0] for history in found])


def share(flags):
    return f"{np.mean(flags):.1%}"


def alarms(nights):
    return share(np.isfinite(nights))


def median(nights):
    middle = np.quantile(nights, 0.5, method="higher")
    return f"{middle:.0f}" if np.isfinite(middle) else f"over {WATCHED}"


def cusum(scores, graded):
    """A self-starting CUSUM on the run mean, with k = 0.5. Like any rival, it gives each night's evidence."""
    means, total, totals = scores.mean(1), 0.0, np.zeros(len(scores))
    for night in range(3, len(scores)):
        t = (means[:night].mean() - means[night]) / (means[:night].std(ddof=1) * np.sqrt(1 + 1 / night) + 1e-9)
        freedom = night - 1  # Wallace's transformation takes Student's t to a normal.
        z = np.sign(t) * (8 * freedom + 1) / (8 * freedom + 3) * np.sqrt(freedom * np.log1p(t * t / freedom))
        totals[night] = total = max(0.0, total + z - 0.5)
    return totals


def main_tables():
    def for_rivals(*shape):
        return islice(histories(*shape), RIVAL_HISTORIES)

    rivals = {"CUSUM": cusum}
    rivals |= {name: runpy.run_path(path)["evidence"] for name, path in (item.split("=") for item in OPTIONS.rival)}
    ours, looks, peaks = {}, defaultdict(list), defaultdict(dict)
    for name, make in STEADY.items():
        ours[name] = delays(name, make, findings=looks[name])
        for rival, evidence in rivals.items():
            peaks[rival][name] = np.array([evidence(*history).max() for history in for_rivals(name, make)])
    usual = [name for name in STEADY if "0.4" not in name and name != "Twins"]
    rate = np.isfinite([ours[name] for name in usual]).mean()
    limits = {rival: np.quantile([peaks[rival][name] for name in usual], 1 - rate) for rival in rivals}
    yield f"Any false alarm in 90 nights (rivals matched at {rate:.1%})", "hotl-store", *rivals, "Coverage", "Doubts"
    for name, found in looks.items():
        covered = share([finding.interval[0] <= 0 <= finding.interval[1] for finding in found])
        theirs = (share(peaks[rival][name] > limits[rival]) for rival in rivals)
        yield name, alarms(ours[name]), *theirs, covered, share([finding.state == "doubt" for finding in found])

    yield None
    yield "Median nights to fail the gate", "hotl-store", *rivals
    for name, drop in DROPS.items():
        theirs = []
        for rival, evidence in rivals.items():
            over = np.array([evidence(*history)[BEFORE:] > limits[rival] for history in for_rivals(name, *drop)])
            theirs.append(median(np.where(over.any(1), over.argmax(1) + 1, np.inf)))
        yield name, median(delays(name, *drop)), *theirs


def large_suites():
    def column(name, make):
        def lowered(drop):
            return partial(PassFail.lowered, drop=drop)

        nights, starts = np.array([first_alarm(*item, BEFORE) for item in histories(name, make, lowered(0.03))]).T
        large = [scores for scores, _ in histories(name, make, lowered(0.15), before=1)]
        fell = np.array([[judge_history(History(s[:n])).state == "fell" for n in range(2, 23)] for s in large])
        border = partial(PassFail.lowered_at_the_border, drop=0.03)
        return {
            "Any false alarm in 90 nights": alarms(delays(name, make)),
            "The same, nights 0.2": alarms(delays(name, swinging(make, 0.2))),
            "3 points: median nights": median(nights),
            "Its start placed within one night": share(abs(starts - BEFORE) <= 1),
            "The same drop, nights 0.2": median(delays(name, swinging(make, 0.2), lowered(0.03))),
            "The same drop, in borderline cases only": median(delays(name, make, border)),
            "2 points: found within 7 nights": alarms(delays(name, make, lowered(0.02), after=WEEK)),
            "15 points after one night: found at once": share([first_alarm(s[:2], False)[0] == 1 for s in large]),
            "Still failing 20 nights later": share([first_alarm(s, False, WATCHED)[0] == 1 for s in large]),
            "Failing on all 21 nights": share(fell.all(1)),
        }

    columns = [column(*mix) for mix in MIXES.items()]
    yield "500 cases", *MIXES
    for name in columns[0]:
        yield name, *(figures[name] for figures in columns)


def young_histories():
    yield "15 points, found at once (by the next night)", *(f"After {before}" for before in (1, 3, 6, 14))
    for cases in (50, 100, 200):
        found = [delays("young", typical(cases), lambda s: s.lowered(0.15), before, 2) for before in (1, 3, 6, 14)]
        yield f"{cases} cases", *(f"{np.mean(nights == 1):.0%} ({np.mean(nights <= 2):.0%})" for nights in found)


def pull_requests():
    def failed(name, nights):
        """Return, for each drop, the share of pushes that fail after so many nights on main."""
        found, rules = defaultdict(list), Rules()
        for random in generators(name):
            suite, digester = STEADY[name](random), Digester(rules)
            main = [digester.digest(table(*night)) for night in enumerate(suite.draw(random, nights))]
            for drop, pushes in PUSHES.items():
                for scores in (suite.lowered(drop) if drop else suite).draw(random, pushes):
                    push = digester.digest(table(nights, scores, branch="change"))
                    ((verdict, _),) = judge_lineups(line_up([*main, push], rules, (), "change", None), rules)
                    found[drop].append(verdict.fails_gate)
        return [share(flags) for flags in found.values()]

    yield "Pushes that fail after 14 nights (after 1)", "No change", "5 points", "10 points", "15 points"
    for name in STEADY:
        yield name, *(f"{old} ({young})" for old, young in zip(failed(name, 2 * WEEK), failed(name, 1), strict=True))


def many_series():
    def first_of(series, change):
        def changed(suite):
            own, *others = np.split(suite.rates, series)
            return PassFail(np.concatenate([change(PassFail(own)).rates, *others]), suite.swing, suite.topics)

        return changed

    yield "Series, nights 0.2", "Any false alarm", "10 points in one", "3 cases break", "A slice is halved"
    for series, cases, slices in LAYOUTS:
        name = f"{series} of {cases:,} cases" + (f", in {slices} slices" if slices else "")
        make, halved = typical(series * cases, swing=0.2, topics=series), cases // (slices or 10)
        changes = (lambda s: s.lowered(0.1)), (lambda s: s.broken(3)), partial(PassFail.slice_halved, cases=halved)
        found = partial(delays, name, make, series=series, slices=slices)
        yield name, alarms(found()), *(median(found(first_of(series, change))) for change in changes)


def nights_with_recheck(random, plan):
    """Yield each night's verdict before and after its reruns, and their number. Reruns share their night's offset."""
    judge = Judge()
    for night, suite in enumerate(plan):
        offsets = suite.offsets(random, 1)
        judge.add(table(night, suite.answers(random, offsets)[0]))
        (first,) = (last,) = judge.verdicts()
        cases = first.recheck.cases * first.recheck.reruns if first.recheck else []
        if cases:
            answers = suite.answers(random, offsets.repeat(first.recheck.reruns, 0))
            chosen = [int(case[1:]) for case in first.recheck.cases]
            judge.add(table(night, answers[:, chosen].ravel(), cases, rechecks=first.recheck.run_id))
            (last,) = judge.verdicts()
        yield first, last, len(cases)


def rechecks():
    yield "With recheck", "More calls", "Any false alarm", "1 break, first night", "3 breaks", "3 called calm before"
    for name in ("50 cases", "50 cases, nights 0.2", "Topics"):
        calls, false, found = [], [], {1: [], 3: []}
        for random in generators(name):
            suite = STEADY[name](random)
            steady = list(nights_with_recheck(random, [suite] * NIGHTS))
            calls += [count / len(suite.rates) for *_, count in steady]
            false.append(any(first.fails_gate or last.fails_gate for first, last, _ in steady))
            for count, nights in found.items():
                nights.append(list(nights_with_recheck(random, [suite] * BEFORE + [suite.broken(count)]))[-1])
        caught = (share([last.fails_gate for _, last, _ in nights]) for nights in found.values())
        yield name, share(calls), share(false), *caught, share([first.verdict in CALM for first, *_ in found[3]])


def first_nights():
    yield "On a change's first night", "`steady` or `no_worse`", "All broken cases named"
    found = [judged(scores).verdicts()[0] for scores, _ in histories("first", *DROPS["3 of 50 break"], after=1)]
    named = [len(verdict.broke.stable) >= 3 for verdict in found]
    yield "3 of 50 break", share([verdict.verdict in CALM for verdict in found]), share(named)
    yield None
    yield "A drop of the size said to show", "Its median size", "Found at once"
    for name in ("20 cases", "100 cases", "500 cases, nights 0.2", "Judge 1-5", "Judge 0-1"):
        sizes, shown = [], []
        for random in generators(name):
            suite = STEADY[name](random)
            scores = suite.draw(random, BEFORE)
            sizes.append(judge_history(History(scores, graded=suite.graded)).detectable)
            shown.append(
                first_alarm(np.vstack([scores, suite.lowered(sizes[-1]).draw(random, 1)]), suite.graded, BEFORE)
            )
        yield name, f"{np.median(sizes) * 100:.0f} points", alarms(np.array(shown)[:, 0])


def real_histories():
    """Read CSV files with the columns model, run, case and score. An empty score is left out."""
    runs = defaultdict(lambda: defaultdict(dict))
    for path in sorted(OPTIONS.real.glob("*.csv")):
        for row in csv.DictReader(path.read_text().splitlines()):
            runs[row["model"]][row["run"]][row["case"]] = float(row["score"] or "nan")
    models = {}
    for model, own in runs.items():
        cases = sorted({case for run in own.values() for case in run})
        models[model] = cases, np.array([[own[run].get(case, np.nan) for case in cases] for run in sorted(own)])

    def verdicts(scores, after):
        judge = judged(scores[:after])
        for night in range(after, len(scores)):
            judge.add(table(night, scores[night]))
            yield judge.verdicts()[0]

    calm = [verdict.verdict in CALM for _, scores in models.values() for verdict in verdicts(scores, WEEK)]
    shuffled = [
        any(verdict.verdict == "regressed" for verdict in verdicts(random.permutation(scores), 1))
        for model, (_, scores) in models.items()
        for random in generators(model)
    ]
    switches = defaultdict(list)
    for (cases, old), (other_cases, new) in permutations(models.values(), 2):
        old, new = old[-2 * WEEK :], new[-WEEK:]
        if cases == other_cases and (drop := np.nanmean(old) - np.nanmean(new)) > 0.02:
            found = [verdict.verdict == "regressed" for verdict in verdicts(np.vstack([old, new]), len(old))]
            switches["over 5" if drop > 0.05 else "2 to 5"].append((found[0], any(found)))
    yield "Real histories", "Of", "Share"
    yield "Nights after the first week that are `steady` or `no_worse`", len(calm), share(calm)
    yield "Shuffles of one model's runs with any alarm", len(shuffled), share(shuffled)
    for size, found in sorted(switches.items()):
        at_once, ever = map(share, np.transpose(found))
        yield f"Switches to a model {size} points weaker: found at once; in a week", len(found), f"{at_once}; {ever}"


def ablations():
    def false_alarms(name):
        return f"False alarms: {name}", lambda: alarms(delays(name, STEADY[name]))

    def nights(name, *drop):
        return f"Median nights: {name}", lambda: median(delays(name, *(drop or DROPS[name])))

    def at_once(name, make, drop):
        return f"Found at once: {name}", lambda: alarms(delays(name, make, lambda s: s.lowered(drop), 1, 1))

    def fails(name, *plan):
        def figure():
            suites = ((typical(100)(random), random) for random in generators(name))
            made = (np.vstack([s.lowered(drop).draw(random, count) for count, drop in plan]) for s, random in suites)
            return share([judged(scores).verdicts()[0].fails_gate for scores in made])

        return f"Gate fails: {name}", figure

    border = typical(500), partial(PassFail.lowered_at_the_border, drop=0.03)
    early = at_once("200 stable cases, 8 points after 1", lambda _: PassFail(np.ones(200)), 0.08)
    after_dip = fails("10 points for 2 nights, after an old dip", (10, 0), (10, 0.1), (10, 0), (2, 0.1))
    relapse = fails("25 points, for the third time in a week", (3, 0), *[(1, 0), (1, 0.25)] * 3)
    repaired = fails("4 good nights after 15 at 8 points down", (30, 0), (15, 0.08), (4, 0))
    steady_nights = {"SPREAD_PRIOR": np.where(levels.SPREADS, 1e-300, 1)}
    yield "Part", "Figure", "With", "Without"
    for part, owner, without, (figure, measure) in (
        ("The plain test", budget, {"PLAIN_LEVEL": 0}, nights("500 cases, 3 points in borderline cases", *border)),
        ("The weighted test", budget, {"STABLE_LEVEL": 0}, nights("100 cases, 5 points")),
        ("The breaks test", budget, {"BREAKS_EVIDENCE": 1e300}, nights("1 of 50 breaks")),
        (
            "The large-change rule",
            budget,
            {"LARGE_CHANGE": 2, "LARGE_Z": 99},
            at_once("100 cases, 15 points after 1", typical(100), 0.15),
        ),
        ("More for the first looks", budget, {"SECOND_ROUND_LEVEL": 0}, early),
        ("Learning how nights vary", levels, steady_nights, false_alarms("Judge 0-1")),
        ("Counting twins once", levels.Strata, {"twins": 1}, false_alarms("Twins")),
        ("Setting dips aside", search, {"comparable_rounds": lambda plain: slice(None)}, after_dip),
        ("Leaving out proven falls", search, {"fallen_rounds": lambda *_: ([], 0)}, relapse),
        ("Recovery", search, {"recovery": lambda *_: None}, repaired),
    ):
        whole = measure()
        with patch.multiple(owner, **without):
            yield part, figure, whole, measure()


TABLES = {
    "main": main_tables,
    "large": large_suites,
    "young": young_histories,
    "pulls": pull_requests,
    "series": many_series,
    "recheck": rechecks,
    "first": first_nights,
    "real": real_histories,
    "ablations": ablations,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="*", help=f"any of: {', '.join(TABLES)} (default: all)")
    parser.add_argument("--histories", type=int, help="for each figure (default: 200)")
    parser.add_argument("--seed", type=int, help="default: 2028, which was not used in tuning")
    parser.add_argument("--every-night", action="store_true", help="put every night through the whole analysis")
    parser.add_argument("--rival", action="append", help="NAME=FILE, where FILE defines evidence(scores, graded)")
    parser.add_argument("--real", type=Path, help="a folder of CSV files with the columns model, run, case and score")
    parser.parse_args(namespace=OPTIONS)
    for name in OPTIONS.tables or [name for name in TABLES if name != "real" or OPTIONS.real]:
        heading = True
        for row in TABLES[name]():
            rule = f"\n|---|{'--:|' * (len(row) - 1)}" if row and heading else ""
            print(f"| {' | '.join(map(str, row))} |{rule}" if row else "", flush=True)
            heading = row is None
        print()


if __name__ == "__main__":
    main()
