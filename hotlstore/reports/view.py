"""The view model: what a comparison says, as plain data in the order in which every format shows it."""

import shlex
from typing import Literal

import msgspec

from hotlstore.analysis.verdicts.verdict import BrokenCase, Slice, Verdict
from hotlstore.reports import commands, details, phrases, sentences
from hotlstore.reports.comparison import Comparison
from hotlstore.reports.documents import Digested
from hotlstore.reports.phrases import Phrase
from hotlstore.runs.context import MAIN
from hotlstore.support.terminal import counted, printable

Tone = Literal["bad", "warn", "good", "quiet"]
Effect = tuple[float, float, float]
"""A change and the ends of its 95% interval, signed so that less is worse."""

_LISTED = 6
_BROKEN_LISTED = 20
_TONES: dict[str, Tone] = {"regressed": "bad", "improved": "good", "no_worse": "good", "steady": "good"}


class Side(msgspec.Struct):
    """One side of a comparison. Cost, tokens and latency are means per call."""

    name: str
    score: float | None
    cost: float | None = None
    tokens: float | None = None
    latency: float | None = None


class SliceRow(msgspec.Struct):
    name: str
    """As `tag=value`."""
    label: str
    tone: Tone
    cases: int
    before: str | None
    score: str
    change: str
    effect: Effect | None


class BrokenRow(msgspec.Struct):
    case_id: str
    name: str


class Explanation(msgspec.Struct, kw_only=True):
    details: list[tuple[str, Phrase]]
    accept: str | None
    """The command that accepts what fails."""
    effect: Effect | None
    margin: float
    sides: tuple[Side, Side]
    slices: list[SliceRow]
    """Those that fell furthest come first."""
    broken: list[BrokenRow]
    """The first few of `broken_count`."""
    broken_count: int
    broken_title: str


class Row(msgspec.Struct, kw_only=True):
    """One series' verdict."""

    key: tuple[str, str, str]
    """The suite, profile and scorer."""
    name: Phrase
    label: str
    tone: Tone
    """`bad` if it fails the gate."""
    is_quiet: bool
    before: str | None
    score: str
    """The mean since the change, while `latest` is the newest round's."""
    latest: str
    change: str
    coverage: str
    since: str
    explanation: Explanation | None = None
    """An overview of many series leaves out those of the quiet ones."""


class Overview(msgspec.Struct, kw_only=True):
    status: str
    tone: Tone
    headline: Phrase
    judged: Phrase
    span: str = ""
    """The runs that a report lists."""
    problems: list[Phrase]
    declarations: list[str]
    """Blocks to paste into `hotl.toml`."""
    rows: list[Row]
    """Every series, with the most urgent first."""
    sections: list[tuple[str, list[Phrase]]] = []
    settings: str
    provenance: Phrase


def overview(
    comparison: Comparison, report: Digested | None, store: str, *, names: int = _LISTED, lines: int = _LISTED
) -> Overview:
    """Build the first screen. Commands name the `store`. A list has so many `names`, and a section so many `lines`."""
    verdicts, head = phrases.by_urgency(comparison.verdicts), comparison.head
    rows = [row(comparison, verdict) for verdict in verdicts]
    for item, verdict in zip(rows, verdicts, strict=True):
        if not item.is_quiet or verdict.baseline_profile_id or len(verdicts) == 1:
            item.explanation = explanation(comparison, verdict, store, names)
    tones = {item.tone for item in rows}
    in_force = details.settings_in_force(comparison.settings)
    check = printable(shlex.join(["hotl-store", "verify", store, "--expect-head", head.sha256])) if head else ""
    result = Overview(
        status="PASS" if comparison.passed else "FAIL",
        tone="bad" if not comparison.passed else "warn" if "warn" in tones else "good" if "good" in tones else "quiet",
        headline=sentences.headline(comparison),
        judged=phrases.judged(comparison),
        problems=[words for words in phrases.problems(comparison) if "".join(words) not in comparison.headline],
        declarations=comparison.declarations,
        rows=rows,
        settings=in_force and f"Settings: {in_force}",
        provenance=["To check that the store still holds these results: ", phrases.Quoted(check)] if head else [],
    )
    if report:
        from hotlstore.reports.sections import scope, sections

        result.span, result.sections = scope(report), list(sections(report, lines))
    return result


def row(comparison: Comparison, verdict: Verdict) -> Row:
    doubtful = verdict.suspected or (verdict.verdict == "inconclusive" and comparison.kind != "history")
    return Row(
        key=(verdict.suite, verdict.profile_id, verdict.scorer),
        name=phrases.series_name(verdict),
        label=phrases.label(verdict),
        tone="warn" if doubtful and not verdict.fails_gate else _tone(verdict),
        is_quiet=phrases.is_quiet(verdict),
        before=_before(verdict, verdict.is_share),
        score=phrases.score(verdict.score, verdict.is_share),
        latest=phrases.score(verdict.latest_score, verdict.is_share),
        change=phrases.change(verdict),
        coverage=phrases.coverage(verdict),
        since="" if verdict.baseline_profile_id else (verdict.since_recorded_at or "")[:10],
    )


def encode(view: object) -> bytes:
    """Return JSON in which each piece of users' text in a phrase is wrapped in a list."""
    return msgspec.json.encode(view, enc_hook=lambda quoted: ["".join(quoted)])


def explanation(comparison: Comparison, verdict: Verdict, store: str, names: int = _LISTED) -> Explanation:
    old, new = (MAIN, comparison.branch) if comparison.kind == "history" else (verdict.baseline_run_id, verdict.run_id)
    if verdict.baseline_profile_id not in (None, verdict.profile_id):
        old, new = verdict.baseline_profile_id, verdict.profile_id
    usage, stored = verdict.usage.items(), not comparison.dry_run
    broken = broken_cases(verdict)
    slices = [_slice(item, verdict) for item in verdict.slices]
    return Explanation(
        details=[item for item in details.details(verdict, store, names) if stored or item[0] != "Diff"],
        accept=commands.accept_command(store, verdict) if stored and comparison.kind == "history" else None,
        effect=_effect(verdict, verdict.higher_is_better),
        margin=verdict.margin,
        sides=(
            Side(old or "", verdict.baseline_score, **{name: ratio.baseline for name, ratio in usage}),
            Side(new, verdict.score, **{name: ratio.candidate for name, ratio in usage}),
        ),
        slices=sorted(slices, key=lambda item: (item.tone != "bad", item.effect or (0,))),
        broken=[BrokenRow(case.case_id, case.name or case.case_id) for case in broken[:_BROKEN_LISTED]],
        broken_count=len(broken),
        broken_title=f"{counted(len(broken), 'case')} {'did worse' if verdict.baseline_profile_id else 'broke'}",
    )


def broken_cases(verdict: Verdict) -> list[BrokenCase]:
    """Return the cases that broke. Flaky ones count only where the verdict rests on them."""
    return verdict.broke.stable + (verdict.broke.flaky if verdict.fails_gate else [])


def _slice(item: Slice, verdict: Verdict) -> SliceRow:
    return SliceRow(
        name=phrases.slice_text(item),
        label="outage" if item.outage else item.verdict.replace("_", " "),
        tone=_tone(item),
        cases=item.cases,
        before=_before(item, verdict.is_share),
        score=phrases.score(item.score, verdict.is_share),
        change=phrases.change(item, verdict.is_share),
        effect=_effect(item, verdict.higher_is_better),
    )


def _tone(judged: Verdict | Slice) -> Tone:
    return "bad" if judged.fails_gate else _TONES.get(judged.verdict, "quiet")


def _before(judged: Verdict | Slice, is_share: bool) -> str | None:
    return None if judged.baseline_score is None else phrases.score(judged.baseline_score, is_share)


def _effect(judged: Verdict | Slice, higher_is_better: bool) -> Effect | None:
    if judged.delta is None or judged.interval is None:
        return None
    low, high = judged.interval
    return (judged.delta, low, high) if higher_is_better else (-judged.delta, -high, -low)
