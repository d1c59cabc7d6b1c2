"""Makes verdicts: gathers the reasons that hold for a series, and fills in its figures."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hotlstore.analysis.stats.arrays import mean_present
from hotlstore.analysis.stats.budget import budget_shares
from hotlstore.analysis.verdicts import by_case
from hotlstore.analysis.verdicts.assessment import Assessment, Scope, assess, slices
from hotlstore.analysis.verdicts.drift import DRIFT_COLUMNS, MEASUREMENT_DRIFT
from hotlstore.analysis.verdicts.lineup import Lineup
from hotlstore.analysis.verdicts.observations import Field
from hotlstore.analysis.verdicts.outages import Losses, find_losses, slice_is_lost
from hotlstore.analysis.verdicts.rounds import Round
from hotlstore.analysis.verdicts.rules import Rules
from hotlstore.analysis.verdicts.scales import PERCENT, UNIT
from hotlstore.analysis.verdicts.series import Series
from hotlstore.analysis.verdicts.usage import has_unchecked_limit, usage_ratios
from hotlstore.analysis.verdicts.verdict import (
    FAILING,
    Broken,
    Edit,
    Name,
    Predecessor,
    Reason,
    Recheck,
    Slice,
    Verdict,
)
from hotlstore.runs.context import MAIN
from hotlstore.support.errors import InputError
from hotlstore.support.forking import forked_map

DEFAULT_MARGIN = 0.05
"""Of the scores' range."""
_PLAIN_RISE = 0.1
"""In a history, one such round could be a freak. To a branch, it is what was just merged."""
_SMALLEST_SUBSET = 6
"""Fewer cases can prove no drop. A run that stops at its first failures has so few."""
_SERIES_WORTH_FORKING = 500
_NAMES: dict[Reason, Name] = {
    "fell": "regressed",
    "rose": "improved",
    "drop_ruled_out": "no_worse",
    "accepted": "no_worse",
    "usual": "steady",
    "doubt": "inconclusive",
    "too_short": "inconclusive",
    "rests_on_errors": "inconclusive",
}
"""Any other reason makes a series `not_comparable`."""


class Judgement(NamedTuple):
    verdict: Verdict
    series: Series


class _Findings(NamedTuple):
    """What the tests found in one reading of a series' rounds."""

    series: Series
    whole: Assessment | None
    slices: list[Slice]
    losses: Losses

    @classmethod
    def of(cls, series: Series, scopes: Sequence[Scope], shares: tuple[float, float], one_look: bool) -> "_Findings":
        """Wild scores can hide a drop in all the others, and can be the drop. Such a series is tested both ways."""
        if not series.scale.usual:
            return cls._once(series, scopes, shares, one_look)
        halves = shares[0] / 2, shares[1] / 2
        found = [cls._once(way, scopes, halves, one_look) for way in (series, series.clipped())]
        return max(found, key=lambda item: (item.dropped_at is not None, item._concern))

    @classmethod
    def _once(cls, series: Series, scopes: Sequence[Scope], shares: tuple[float, float], one_look: bool) -> "_Findings":
        sliced = [_slice(series, scope, shares[1], one_look) for scope in scopes]
        return cls(series, assess(series, shares[0], one_look), sliced, find_losses(series, shares[0], one_look))

    @property
    def dropped_at(self) -> int | None:
        """The first round of a drop in the whole or in a slice."""
        if self.whole and _score_reason(self.series, self.whole, 0, 0) in FAILING:
            return self.whole.finding.start
        return _first_round(self.series, [item for item in self.slices if not item.outage])

    @property
    def _concern(self) -> int:
        reason = self.whole and _score_reason(self.series, self.whole, _margin(self.series), 0)
        return {"rose": 0, "drop_ruled_out": 1, "doubt": 3}.get(reason or "", 2)

    @property
    def is_worse(self) -> bool:
        return self.dropped_at is not None or self.losses.errors_since is not None


def judge_lineups(lineups: Sequence[Lineup], rules: Rules) -> list[Judgement]:
    """Return a verdict for each series, under one error rate for them all and their slices."""
    readings = [[_series(item, rounds, rules) for rounds in item.readings] for item in lineups]
    scopes = [
        [[] if item.members else slices(series) for series in ways]
        for item, ways in zip(lineups, readings, strict=True)
    ]
    tested = sum(any(len(series.rounds) > 1 for series in ways) for ways in readings)
    shares = budget_shares(tested, sum(max(map(len, ways)) for ways in scopes))

    def judge(at: int) -> Judgement:
        return _judge(lineups[at], readings[at], scopes[at], shares)

    def plain_verdict(at: int) -> Verdict | None:
        verdict, series = judge(at)
        return verdict if series is readings[at][0] else None  # A worker cannot hand back another series.

    forking = rules.jobs > 1 and len(lineups) >= _SERIES_WORTH_FORKING
    verdicts = forked_map(plain_verdict, len(lineups), rules.jobs) if forking else [None] * len(lineups)
    found = [Judgement(verdict, readings[at][0]) if verdict else judge(at) for at, verdict in enumerate(verdicts)]
    failing = {series.key for verdict, series in found if verdict.fails_gate}
    return [
        item
        for item, lineup in zip(found, lineups, strict=True)
        if not lineup.members or (item.verdict.verdict == "regressed" and failing.isdisjoint(lineup.members))
        if not lineup.left_out or item.verdict.fails_gate
    ]


def _judge(lineup: Lineup, ways: list[Series], scopes: list[list[Scope]], budget: tuple[float, float]) -> Judgement:
    shares = budget[0] / len(ways), budget[1] / len(ways)
    found = [_Findings.of(*way, shares, lineup.one_look) for way in zip(ways, scopes, strict=True)]
    worst, remarks = found[0], list[Reason]()
    if len(found) > 1:
        # A wrong reading can make cases seem to be missing, so that alone does not make it the one to go by.
        chosen = max(range(len(found)), key=lambda at: (found[at].is_worse, found[at].losses.short_since is None))
        worst = found[chosen]
        if worst.is_worse and not all(item.is_worse for item in found):
            remarks.append(lineup.remarks[chosen])
    if worst.series.rounds[-1].info.context.branch != MAIN:
        worst, remark = _against_main_as_it_stands(lineup, worst, shares)
        remarks += [remark] if remark else []
    return Judgement(_verdict(lineup, worst, remarks, budget[0]), worst.series)


def _against_main_as_it_stands(
    lineup: Lineup, found: _Findings, shares: tuple[float, float]
) -> tuple[_Findings, Reason | None]:
    """Judge a branch against main's present level, if main has dropped or has only just risen."""
    rounds, dropped_at = found.series.rounds, found.dropped_at
    levels = mean_present(found.series.quality[:-1], 1)
    fresh = np.flatnonzero(~np.isnan(levels))
    just_rose = len(fresh) > 1 and levels[fresh[-1]] - levels[fresh[-2]] >= _PLAIN_RISE
    at = dropped_at or (int(fresh[-1]) if just_rose else None)
    if not at or rounds[at].info.context.branch != MAIN:
        return found, None
    series = _series(lineup._replace(earlier=[*lineup.earlier, *rounds[:at]]), rounds[at:], found.series.rules)
    own = _Findings.of(series, [] if lineup.members else slices(series), shares, one_look=False)
    if own.dropped_at == len(series.rounds) - 1:
        return own, "beyond_main" if dropped_at else None
    return found, "from_main" if dropped_at else None


def _series(lineup: Lineup, rounds: Sequence[Round], rules: Rules) -> Series:
    return Series(lineup.key, rounds, rules, lineup.direction, subset=lineup.extent != "whole", earlier=lineup.earlier)


def _verdict(lineup: Lineup, findings: _Findings, remarks: Sequence[Reason], share: float) -> Verdict:
    """The one place where a verdict is made. Its name, and whether it fails the gate, follow from its reasons."""
    series, whole, sliced, losses = findings
    rounds, floor, newest = series.rounds, _floor(series), series.rounds[-1]
    margin, latest = _margin(series), _number(series.means[-1])
    was_cut_short = lineup.extent == "subset" and len(rounds) > 1 and newest.size < _SMALLEST_SUBSET <= rounds[-2].size
    is_untestable = was_cut_short and _untested_reason(lineup, series, margin) == "looks_worse"
    if series.scale.is_broken or series.flipped_at or (is_untestable and findings.dropped_at is None):
        whole, sliced = None, []
    first = _score_reason(series, whole, margin, losses.cost) if whole else _untested_reason(lineup, series, margin)
    changed = whole.finding.start if whole and whole.finding.state in ("fell", "rose") else None
    usage = usage_ratios(series, changed, share)
    not_passed, undecided = by_case.must_pass(series, losses)
    holds: dict[Reason, object] = {
        first: True,
        "slice_failed": any(item.fails_gate for item in sliced) and newest.size,
        "outage": losses.since is not None,
        "series_missing": not (newest.size or newest.summary),
        "must_pass_failed": not_passed,
        "no_pass_mark": undecided,
        "below_floor": latest is not None and floor is not None and _is_below(series, latest, floor),
        "over_limit": any(ratio.over_limit for ratio in usage.values()),
        "limit_unchecked": has_unchecked_limit(series, usage),
        "unproven": series.rules.settings.strict and _NAMES.get(first) not in ("no_worse", "improved", "regressed"),
        "broken_cases_gone": whole and whole.carried,
        "branch_baseline": lineup.accepted and len(rounds) > 1 and rounds[0].info.context.branch != MAIN,
        "pooled": lineup.members,
        "clipped": series.scale.clips,
        "converted": first == "fell" and series.declared.range and series.scale.others,
        "replayed": series.is_replay,
        "subset": lineup.extent == "subset" and len(rounds) > 1 and newest.size < rounds[-2].size,
        "two_runs": lineup.one_look and whole and rounds[0].run_id != newest.run_id,
        "awaiting_shards": lineup.extent == "awaiting_shards",
    }
    reasons = [reason for reason, value in (holds | dict.fromkeys(remarks, True)).items() if value]
    since = _since(series, changed, losses, sliced)
    rises = {ratio.since_run_id for ratio in usage.values() if ratio.over_limit}
    if rises and (since is None or first == "rose"):
        since = next(at for at, item in enumerate(rounds) if item.run_id in rises)
    start = since if since is not None else whole.finding.start if whole and first == "doubt" else len(rounds) - 1
    last_before = _last_scored(series, start)
    changes = series.changes(last_before, start) if start else []
    drift, broke = {item.drift for item in changes}, by_case.broken_cases(series, whole)
    edited = any(
        item.field == "cases" and (item.drift == MEASUREMENT_DRIFT or not whole or whole.quality is None)
        for item in changes
    )
    return Verdict(
        **series.key._asdict(),
        verdict="inconclusive" if losses.since is not None and first != "fell" else _NAMES.get(first, "not_comparable"),
        reasons=reasons,
        fails_gate=not FAILING.isdisjoint(reasons),
        outage=losses.since is not None,
        suspected=first == "doubt" and losses.since is None,
        stale=lineup.stale,
        run_id=newest.run_id,
        run_ids=newest.run_ids,
        recorded_at=newest.info.recorded_at,
        baseline_run_id=rounds[whole.finding.before[-1] if whole else last_before].run_id if len(rounds) > 1 else None,
        baseline_profile_id=rounds[0].key.profile_id if lineup.one_look and rounds[0].key[1] != newest.key[1] else None,
        since_run_id=None if since is None else rounds[since].run_id,
        since_recorded_at=None if since is None else rounds[since].info.recorded_at,
        latest_score=latest,
        higher_is_better=series.higher_is_better,
        is_share=series.is_share,
        range=series.scale.range,
        margin=margin,
        floor=floor,
        coverage=by_case.coverage(series, whole, losses),
        slices=sliced,
        drift=[kind for kind in DRIFT_COLUMNS if kind in drift],
        changes=changes,
        absent_cases=sorted(series.case_ids[column] for column in losses.absent.tolist()),
        edit=_edit(series, last_before, start, first == "fell") if edited else None,
        follows=_predecessor(lineup, series),
        must_pass_failures=sorted({*not_passed, *undecided}),
        pass_all=by_case.pass_every_time(series, whole),
        accepted=lineup.accepted,
        errored_cases=by_case.errored_cases(series),
        unpaired_cases=by_case.unpaired_cases(series),
        broke=broke,
        fixed=by_case.fixed_count(whole),
        diff_runs=_diff_runs(series, broke, last_before, start),
        cost=usage.get("cost"),
        tokens=usage.get("tokens"),
        latency=usage.get("latency"),
        **(_figures(series, whole, first, margin) if whole else {"score": latest}),
    )


def _score_reason(series: Series, found: Assessment, margin: float, lost: float) -> Reason:
    """`lost` is what the round's new errors and missing cases would cost as failures. They must never help."""
    finding = found.finding
    if finding.state in ("fell", "rose") and series.direction is None:
        return "direction_unknown"
    if finding.state == "fell" or finding.state == "doubt":
        return finding.state
    if finding.state == "rose":
        return "rose" if finding.interval[0] > lost or not lost else "rests_on_errors"
    if finding.rules_out(margin / series.span - lost) and series.direction is not None:
        return "drop_ruled_out"
    return "usual" if finding.state == "steady" else "too_short"


def _untested_reason(lineup: Lineup, series: Series, margin: float) -> Reason:
    latest, earlier = series.means[-1], mean_present(series.means[:-1])
    if series.scale.is_broken:
        return "scale_changed"
    if series.flipped_at:
        return "direction_flipped"
    if np.isnan(latest):
        return "no_scores"
    if lineup.accepted and lineup.accepted.run_id in series.rounds[-1].run_ids:
        return "accepted"
    if np.isnan(earlier) or series.is_replay:
        return "no_history" if lineup.needs_history and np.isnan(earlier) else "first_run"
    move = float(series.quality_of(latest) - series.quality_of(earlier)) * series.span
    return "looks_worse" if (abs(move) if series.direction is None else -move) > margin else "untestable"


def _margin(series: Series) -> float:
    own, general = series.declared.margin, series.rules.settings.margin
    margin = own if own is not None else general if general is not None else DEFAULT_MARGIN * series.span
    if margin >= 1 and series.is_share and not np.isnan(series.means[-1]):
        raise InputError(
            f"a margin of {margin:g} would excuse any drop in scores that run from 0 to 1. "
            f"For {margin:g} points give {margin / 100:g}, or choose other scores with --scorer"
        )
    return margin


def _floor(series: Series) -> float | None:
    """A floor that was set for shares still holds when the scores become percentages."""
    floor, scale = series.declared.floor, series.scale
    return floor * 100 if floor and floor <= 1 and scale.range == PERCENT and UNIT in scale.others.values() else floor


def _is_below(series: Series, score: float, floor: float) -> bool:
    return bool((score - floor if series.direction is not False else floor - score) < -1e-12)


def _since(series: Series, changed: int | None, losses: Losses, sliced: Sequence[Slice]) -> int | None:
    """Return the round at which what the verdict reports began."""
    if series.scale.is_broken:
        return max(series.scale.others) + 1
    return next(
        (at for at in (series.flipped_at, changed, losses.since, _first_round(series, sliced)) if at is not None), None
    )


def _first_round(series: Series, sliced: Sequence[Slice]) -> int | None:
    """Return the first round since which one of these slices has failed."""
    began = {item.since_run_id for item in sliced if item.fails_gate}
    return next(at for at, item in enumerate(series.rounds) if item.run_id in began) if began else None


def _diff_runs(series: Series, broke: Broken, before: int, start: int) -> tuple[str, str] | None:
    """Return two runs between which the answers show the change. Among shards, those with the worst case."""
    if cases := broke.stable or broke.flaky:
        return cases[0].before_run_id, cases[0].run_id
    old, new = series.rounds[before], series.rounds[start]
    return (old.run_id, new.run_id) if start and old.cases.size and new.cases.size else None


def _last_scored(series: Series, start: int) -> int:
    return next((at for at in range(start - 1, -1, -1) if not math.isnan(series.means[at])), max(0, start - 1))


def _in_units(series: Series, found: Assessment) -> dict[str, Any]:
    """Return a test's figures in the units of the scores."""
    scale = series.span if series.higher_is_better else -series.span
    worst = series.scale.range[not series.higher_is_better]
    return {
        "baseline_score": worst + found.before * scale,
        "score": worst + found.after * scale,
        "delta": round(found.finding.delta * scale, 14) + 0.0,
        "interval": tuple(sorted(float(end) * scale + 0.0 for end in found.finding.interval)),
        "adjusted_p_value": float(found.finding.adjusted_p),
    }


def _figures(series: Series, found: Assessment, reason: Reason, margin: float) -> dict[str, Any]:
    finding = found.finding
    figures = {
        **_in_units(series, found),
        "p_value": float(finding.p_value),
        "method": finding.method,
        "pairing": "unpaired" if found.quality is None else "input" if series.ids_moved else "id",
        "baseline_runs": len(finding.before),
        "candidate_runs": len(finding.after),
    }
    if reason in ("usual", "doubt", "too_short"):
        figures["detectable_drop"] = detectable = min(1.0, float(finding.detectable)) * series.span
        if 0 < margin < detectable:
            # Where no case ever varied, the bound shrinks with the number of cases, not with its root.
            varied = found.moves is None or bool(np.count_nonzero(found.moves))
            figures["cases_needed"] = math.ceil(series.rounds[-1].size * min(1e6, detectable / margin) ** (1 + varied))
    if len(finding.recheck) and found.quality is not None:
        cells = list(filter(None, (series.cell(-1, column) for column in finding.recheck.tolist())))
        figures["recheck"] = Recheck(series.rounds[-1].run_id, [cell.case_id for cell in cells], finding.reruns)
    return figures


def _slice(series: Series, scope: Scope, share: float, one_look: bool) -> Slice:
    found, lost = assess(series, share, one_look, scope), slice_is_lost(series, scope.columns)
    reason = _score_reason(series, found, _margin(series), 0) if found else "untestable"
    began = series.rounds[found.finding.start] if found and found.finding.state in ("fell", "rose") else None
    began = began or (series.rounds[-1] if lost else None)
    summary = series.subtasks[-1].get(scope.value) if series.has_summaries else None
    return Slice(
        tag=scope.tag,
        value=scope.value,
        verdict="inconclusive" if lost and reason != "fell" else _NAMES.get(reason, "not_comparable"),
        fails_gate=lost or reason in FAILING,
        outage=lost,
        cases=(summary and summary.cases) or int(np.count_nonzero(series.cells[-1, scope.columns] >= 0)),
        since_run_id=began.run_id if began else None,
        since_recorded_at=began.info.recorded_at if began else None,
        **(_in_units(series, found) if found else {"score": _number(mean_present(series.scores[-1, scope.columns]))}),
    )


def _edit(series: Series, before: int, start: int, dropped: bool) -> Edit | None:
    old, new = _number(series.means[before]), _number(series.means[start])
    same_ids = not set(series.rounds[before].cases.ids).isdisjoint(series.rounds[start].cases.ids)
    info = series.rounds[start].info
    return None if old is None or new is None else Edit(info.run_id, info.recorded_at, same_ids, old, new, dropped)


def _predecessor(lineup: Lineup, series: Series) -> Predecessor | None:
    renamed = (item for item in reversed(series.rounds) if item.key != series.rounds[-1].key)
    last: Round | None = None if lineup.one_look else lineup.seems_to_follow or next(renamed, None)
    if last is None:
        return None
    score = last.summary.reported if last.summary else _number(mean_present(last.values[Field.SCORE]))
    return Predecessor(*last.key, last.run_id, last.info.recorded_at, score, continued=not lineup.seems_to_follow)


def _number(value: Any) -> float | None:
    return None if math.isnan(value) else float(value)
