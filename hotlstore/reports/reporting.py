"""`compare`, `baseline` and `report`: from a store to verdicts, in each format."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal, TypedDict, Unpack

import msgspec

from hotlstore.analysis.verdicts.verdict import FAILING, Verdict
from hotlstore.reports.comparison import Comparison
from hotlstore.reports.documents import Digested, Rendered
from hotlstore.reports.judging import CompareOptions, Judged, judge
from hotlstore.reports.run_reader import CAMPAIGN_READERS
from hotlstore.runs.baselines import Acceptance, accept_baseline
from hotlstore.runs.refs import as_store, read_history
from hotlstore.runs.run import Run
from hotlstore.runs.selection import find_run, select
from hotlstore.runs.settings import Settings
from hotlstore.runs.table import RunTable
from hotlstore.store import Location, Store, batches
from hotlstore.support.documents import pretty
from hotlstore.support.errors import InputError
from hotlstore.support.progress import Progress

Format = Literal["text", "json", "markdown", "html"]

_RECENT_RUNS = 5


class ReportOptions(TypedDict, total=False):
    """`last` and `since` choose the runs that are listed. The verdicts are always those of `compare`."""

    last: int | None
    since: str | None
    branch: str | None
    margin: float | None
    settings: Settings | None
    progress: Progress | None
    jobs: int


class Streamed(msgspec.Struct):
    """A finished report. Writing it reads nothing more from the store."""

    pieces: Callable[[], Iterable[str]]
    """Each call gives the text from its start. Only JSON comes in more than one piece."""
    comparison: Comparison


def compare(store: Store | Location, **options: Unpack[CompareOptions]) -> Comparison:
    """Judge the newest round of each suite, profile and scorer against its history. `passed` is the gate.

    A `branch` is judged against main. With `candidate` alone, that run is judged against the history before it. With
    `baseline`, only two runs are compared; the candidate is by default the newest. With both profiles, they are
    compared, in the runs given or else in their latest. With `pair_edited`, cases are paired by ID alone.
    """
    return judge(store, **options).comparison


def render_comparison(
    store: Store | Location,
    output_format: Format = "text",
    *,
    with_evidence: bool = False,
    **options: Unpack[CompareOptions],
) -> Rendered:
    """Do what `compare` does, and give its text in one format. `with_evidence` adds inputs and outputs to a page."""
    check_format(output_format, with_evidence)
    judged = judge(store, **options)
    return Rendered(render(judged, None, output_format, with_evidence), judged.comparison)


def accept_and_review(
    store: Store | Location,
    run_id: str,
    reason: str,
    *,
    suite: str | None = None,
    profile_id: str | None = None,
    branch: str | None = None,
) -> tuple[Acceptance, list[Verdict]]:
    """Do what `accept_baseline` does, and return the verdicts whose failures it ends, as they stood."""
    opened = as_store(store)
    run = find_run(opened, run_id, branch)
    before = compare(opened, branch=run.branch).verdicts
    accepted = accept_baseline(opened, run.run_id, reason, suite=suite, profile_id=profile_id)

    def faults(verdict: Verdict) -> set[tuple[str, ...]]:
        return {
            (verdict.suite, verdict.profile_id, verdict.scorer, code) for code in FAILING.intersection(verdict.reasons)
        }

    left = {fault for verdict in compare(opened, branch=run.branch).verdicts for fault in faults(verdict)}
    return accepted, [verdict for verdict in before if faults(verdict) - left]


def report(store: Store | Location, **options: Unpack[ReportOptions]) -> dict[str, Any]:
    """Return the JSON report: HOTL's v1 history report, with the verdicts and all else that `report` shows."""
    from hotlstore.hotl.packed import PackedJson

    def plain(value: Any) -> Any:
        if isinstance(value, PackedJson):
            return [item for (part,) in value.parts() for item in msgspec.json.decode(b"[%s]" % bytes(part))]
        if isinstance(value, dict):
            return {name: plain(item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(plain, value))
        return plain(msgspec.to_builtins(value)) if isinstance(value, msgspec.Struct) else value

    _, fields = _json_report(as_store(store), options)
    return {name: plain(value) for name, value in fields.items()}


def render_report(
    store: Store | Location,
    output_format: Format = "text",
    *,
    with_evidence: bool = False,
    **options: Unpack[ReportOptions],
) -> Rendered:
    """Return the report in one format."""
    streamed = stream_report(store, output_format, with_evidence=with_evidence, **options)
    return Rendered("".join(streamed.pieces()), streamed.comparison)


def stream_report(
    store: Store | Location,
    output_format: Format = "text",
    *,
    with_evidence: bool = False,
    **options: Unpack[ReportOptions],
) -> Streamed:
    """Do what `render_report` does, for a text too long to hold: the JSON takes nearly 2 kB for each history entry."""
    check_format(output_format, with_evidence)
    if output_format == "json":
        from hotlstore.hotl.packed import pretty_pieces

        comparison, fields = _json_report(as_store(store), options)
        return Streamed(lambda: map(bytes.decode, pretty_pieces(fields)), comparison)
    judged, digested = digest(store, **options)
    text = render(judged, digested, output_format, with_evidence)
    return Streamed(lambda: [text], judged.comparison)


def digest(store: Store | Location, **options: Unpack[ReportOptions]) -> tuple[Judged, Digested]:
    """Gather a report for people, from a bounded number of runs."""
    from hotlstore.analysis.overview import run_overview

    opened = as_store(store)
    runs, judging = _listed_runs(opened, options)
    judged = judge(opened, **judging).named(store)
    recent, campaign = judged.reader.tables(runs[-_RECENT_RUNS:]), None
    for table in judged.reader.tables([run for run in runs if run.reader in CAMPAIGN_READERS][-1:]):
        if table.info.campaign_run_id and table.distinct("entry_id") - {None}:
            from hotlstore.hotl.profile_comparison import profile_comparison

            campaign = profile_comparison(table.info.campaign_run_id, table.rows())
    _note_damage(judged.comparison)
    return judged, Digested(
        comparison=judged.comparison,
        run_count=len(runs),
        store_run_count=len(select(judged.store, branch=judged.comparison.branch)),
        first_ran_at=runs[0].recorded_at if runs else None,
        recent_runs=[run_overview(table) for table in reversed(recent)],
        campaign=campaign,
        **_patterns(judged, runs),
    )


def check_format(output_format: str, with_evidence: bool) -> None:
    if output_format not in ("text", "json", "markdown", "html"):
        raise InputError(f"there is no format {output_format!r}: use text, json, markdown or html")
    if with_evidence and output_format not in ("markdown", "html"):
        raise InputError("only a page can hold evidence: add --format html or --format markdown")


def render(judged: Judged, digested: Digested | None, output_format: Format, with_evidence: bool) -> str:
    """Return a comparison, or with `digested` a report, in one format."""
    if output_format == "json":
        return pretty(judged.comparison).decode()
    if output_format == "html":
        from hotlstore.reports.page import page

        return page(judged, digested, with_evidence)
    if output_format == "markdown":
        from hotlstore.reports.markdown import markdown

        return markdown(judged, digested, with_evidence) + "\n"
    from hotlstore.reports.text import comparison_text, report_text

    text = report_text(digested, judged.location) if digested else comparison_text(judged.comparison, judged.location)
    return text + "\n"


def _listed_runs(store: Store, options: ReportOptions) -> tuple[list[Run], CompareOptions]:
    """Return the runs that a report lists, and the options by which it judges."""
    judging: Any = {name: value for name, value in options.items() if name not in ("last", "since")}
    return select(store, branch=options.get("branch"), last=options.get("last"), since=options.get("since")), judging


def _note_damage(comparison: Comparison) -> None:
    """A report reads more runs than its verdicts need, and so may find more damage."""
    from hotlstore.reports.sentences import first_line

    comparison.passed &= not comparison.damage
    comparison.headline = first_line(comparison)


def _patterns(judged: Judged, runs: Sequence[Run]) -> dict[str, Any]:
    from hotlstore.analysis.verdicts import patterns

    every, listed = [series.earlier_rounds() for series in judged.series], {run.run_id for run in runs}
    verdicts = judged.comparison.verdicts
    return {
        "drift": [event for event in patterns.drift_events(every) if event.run_id in listed],
        "standing_failures": [case for series in every for case in patterns.standing_failures(series)],
        "flaky_cases": [case for pair in zip(every, verdicts, strict=True) for case in patterns.flaky_cases(*pair)],
        "trends": patterns.trends(every),
    }


def _json_report(store: Store, options: ReportOptions) -> tuple[Comparison, dict[str, Any]]:
    from concurrent.futures import ThreadPoolExecutor

    from hotlstore.hotl.history_report import history_report

    (runs, judging), at_once, damage = _listed_runs(store, options), store.backend.concurrency, []

    def tables() -> Iterator[RunTable]:
        for history in (read_history(store, some) for some in batches(runs, at_once)):
            damage.extend(history.damage)
            yield from history.tables

    # On a bucket, the two wait for their reads at the same time.
    with ThreadPoolExecutor(1) as pool:
        judging["progress"] = None
        pending = pool.submit(judge, store, **judging) if at_once > 1 else None
        document = history_report(tables(), options.get("progress"))
    judged = pending.result() if pending else judge(store, **judging)
    comparison = judged.comparison
    for problem in (problem for problem in damage if problem not in comparison.damage):
        comparison.damage.append(problem)
    _note_damage(comparison)
    document |= {"head": comparison.head, "damage": comparison.damage, **_patterns(judged, runs)}
    document |= {
        "headline": comparison.headline,
        "not_judged": comparison.not_judged,
        "profile_verdicts": judged.rivals(),
    }
    # The verdicts lead. The rest has sorted keys, as HOTL writes them.
    leading = {name: getattr(comparison, name) for name in ("passed", "problems", "verdicts")}
    return comparison, leading | {name: document[name] for name in sorted(document)}
