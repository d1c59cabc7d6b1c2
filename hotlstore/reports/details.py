"""The labelled lines that stand behind a verdict."""

import shlex
from collections.abc import Iterator

from hotlstore.analysis.verdicts.verdict import MEASURES, Verdict
from hotlstore.reports.commands import diff_command, had_trouble
from hotlstore.reports.phrases import (
    Phrase,
    Quoted,
    causes_of,
    change,
    changed,
    dated,
    joined,
    listed,
    measured,
    name,
    score,
    slice_name,
    times,
)
from hotlstore.runs.settings import Settings
from hotlstore.support.terminal import counted, printable


def details(verdict: Verdict, store: str, most: int) -> Iterator[tuple[str, Phrase]]:
    """Yield what stands behind a verdict, as labelled phrases. `most` limits each list."""
    share = verdict.is_share
    yield "Why", [verdict.reason]
    if verdict.stale:
        yield "Run", [*dated(verdict.run_id, verdict.recorded_at), ", its last: later runs lack it"]
    if verdict.method:
        was, now = (score(value, share) for value in (verdict.baseline_score, verdict.score))
        runs = (
            f"{was} in {counted(verdict.baseline_runs, 'round')} -> {now} in {counted(verdict.candidate_runs, 'round')}"
        )
        lower = "" if verdict.higher_is_better or verdict.verdict == "not_comparable" else ", lower is better"
        pairing = {"input": "; paired by input", "unpaired": "; unpaired"}.get(verdict.pairing or "", "")
        proven = f"; corrected p = {verdict.adjusted_p_value:.2g}" if verdict.reasons[0] in ("fell", "rose") else ""
        yield "Score", [runs + lower + pairing + proven]
    for item in verdict.failed_slices[:most]:
        words = (
            "lost most of its answers" if item.outage else f"{change(item, share)}, in {counted(item.cases, 'case')}"
        )
        yield "Slice", [*slice_name(item), f": {words}"]
    if verdict.since_run_id and not verdict.baseline_profile_id:
        yield "Since", dated(verdict.since_run_id, verdict.since_recorded_at)
    if causes := causes_of(verdict):
        yield "Changed", joined(map(changed, causes[: 2 * most]), "; ")
    elif verdict.since_run_id and not verdict.outage:
        yield "Changed", ["nothing that the runs record"]
    if error := verdict.shared_error:
        seen = f" in {error.cases} of {error.examined} broken cases that were examined"
        yield "Error", [name(error.error), seen, ". Run it again once that is over" * had_trouble(verdict)]
    if old := verdict.follows:
        names = joined(([name(part)] for part in (old.suite, old.profile_id, old.scorer)), " / ")
        apart = "" if old.continued else ". They are judged apart, unless an alias joins them"
        if old.continued and old.profile_id != verdict.profile_id and verdict.fails_gate:
            apart = ". If the two run side by side, name each with --profile"
        yield "Follows", [*names, f", which ended on {old.recorded_at[:10]}{apart}"]
    if accepted := verdict.accepted:
        yield "Baseline", [name(accepted.run_id), f", accepted {accepted.time[:10]}: ", name(accepted.reason)]
    yield from _case_details(verdict, store, most)
    if found := verdict.pass_all:
        before = "" if found.baseline_score is None else f"{found.baseline_score:.1%} -> "
        yield f"pass^{found.k}", [f"{before}{found.score:.1%} of cases pass {found.k} times out of {found.k}"]
    for measure, ratio in verdict.usage.items():
        if ratio.moved or ratio.over_limit or verdict.baseline_profile_id:
            levels = f"{measured(measure, ratio.baseline)} -> {measured(measure, ratio.candidate)}"
            yield measure.title(), [f"{levels} a call, {times(ratio)}"]


def _case_details(verdict: Verdict, store: str, most: int) -> Iterator[tuple[str, Phrase]]:
    if verdict.must_pass_failures:
        yield "Must pass", [*listed(verdict.must_pass_failures, most), " did not"]
    seen, absent = verdict.coverage, verdict.absent_cases
    counts = {"errored": seen.errors, "without a score": seen.missing - len(absent), "cached": seen.cached}
    if gaps := [
        f"{count:,} {what}" for what, count in {**counts, "missing or removed": len(absent)}.items() if count > 0
    ]:
        yield (
            "Coverage",
            [
                f"of {counted(seen.expected, 'case')}, {', '.join(gaps)}",
                *([": ", *listed(absent, most)] if absent else []),
            ],
        )
    stable, others = verdict.broke.stable, verdict.broke.flaky
    for kind, cases in (("stable " if verdict.baseline_runs > 1 else "", stable), ("unstable ", others)):
        if cases:
            yield (
                "Broke",
                [
                    f"{counted(len(cases), kind + 'case')}: ",
                    *listed([case.name or case.case_id for case in cases], most),
                ],
            )
    if verdict.fixed and (verdict.since_run_id or verdict.baseline_runs == 1):
        yield "Better", [counted(verdict.fixed, "case")]
    if recheck := verdict.recheck:
        how = Quoted(printable(shlex.join(["--recheck", recheck.run_id])))
        yield (
            "Recheck",
            [
                f"run {counted(recheck.reruns, 'more time')}: ",
                *listed(recheck.cases, most),
                "; gate the results with ",
                how,
            ],
        )
    if (stable or others or verdict.since_run_id) and (command := diff_command(store, verdict)):
        yield "Diff", [Quoted(command)]


def settings_in_force(settings: Settings) -> str:
    """Sum up the settings that bear on verdicts. Empty if they are the defaults."""
    limits, aliases = settings.limits, settings.aliases
    counts = {
        "must-pass pattern": len(settings.must_pass),
        "muted pattern": len(settings.muted),
        "declared scorer": len(settings.scorers),
        "declared rename": len(aliases.suites) + len(aliases.profiles) + len(aliases.scorers),
    }
    parts = [
        "" if settings.margin is None else f"margin {settings.margin:g}",
        "strict" if settings.strict else "",
        *(f"{measure} at most x{limit:g}" for measure in MEASURES if (limit := getattr(limits, measure))),
        *(counted(count, noun) for noun, count in counts.items() if count),
    ]
    return ", ".join(filter(None, parts))
