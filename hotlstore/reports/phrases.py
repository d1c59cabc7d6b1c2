"""The words of `gate`, `compare` and `report`, the same in every format. Each format quotes users' text its own way."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from hotlstore.analysis.verdicts.drift import FACT_DRIFT
from hotlstore.analysis.verdicts.scales import is_amount
from hotlstore.analysis.verdicts.verdict import Changed, Ratio, Reason, Slice, Verdict
from hotlstore.reports.comparison import Comparison, Omission
from hotlstore.support.terminal import counted, printable

_LONGEST_NAME = 80
_RUNS_NAMED = 3
_OUR_FIELDS = {*FACT_DRIFT, "suite", "profile", "scorer", "commit", "variant"}
_QUIET = ("no worse", "steady", "inconclusive", "not judged")
_LABELS: dict[Reason, str] = {
    "fell": "regressed",
    "slice_failed": "slice failed",
    "outage": "outage",
    "scale_changed": "scale changed",
    "direction_flipped": "turned round",
    "direction_unknown": "changed",
    "looks_worse": "looks worse",
    "no_history": "no history",
    "must_pass_failed": "must-pass failed",
    "no_pass_mark": "no pass mark",
    "below_floor": "below floor",
    "over_limit": "over limit",
    "limit_unchecked": "limit unchecked",
    "doubt": "suspected",
    "rose": "improved",
    "too_short": "inconclusive",
    "rests_on_errors": "inconclusive",
    "usual": "steady",
    "drop_ruled_out": "no worse",
    "accepted": "no worse",
}
"""Most urgent first."""
_RANKS = {text: rank for rank, text in enumerate([*_LABELS.values(), "not judged"])}
_OMISSIONS: dict[Omission, tuple[str, str]] = {
    "unreadable": ("unreadable file", "unreadable files"),
    "no_results": ("file with no results", "files with no results"),
    "first_run": ("first run", "first runs"),
    "no_scores": ("series with no scores", "series with no scores"),
    "untestable": ("series with too few cases", "series with too few cases"),
    "replayed": ("replay of a cache", "replays of a cache"),
    "history": ("earlier run, used as history", "earlier runs, used as history"),
    "filtered": ("run that was left out", "runs that were left out"),
    "not_run": ("series of main that was not run", "series of main that were not run"),
    "muted": ("muted case", "muted cases"),
    "unmeasured": ("limit with nothing to measure", "limits with nothing to measure"),
}


class Quoted(str):
    """Users' text."""


Phrase = list[str]


def name(text: str) -> Quoted:
    text = printable(text)
    half = _LONGEST_NAME // 2
    return Quoted(text if len(text) <= _LONGEST_NAME else f"{text[: half - 3]}...{text[-half:]}")


def listed(names: Sequence[str], most: int) -> Phrase:
    parts = [part for text in names[:most] for part in (", ", name(text))][1:]
    return parts + ([f" and {len(names) - most:,} more"] if len(names) > most else [])


def joined(parts: Iterable[Phrase], separator: str) -> Phrase:
    return [part for phrase in parts for part in (separator, *phrase)][1:]


def label(verdict: Verdict) -> str:
    return _LABELS.get(most_urgent(verdict), "not judged")


def most_urgent(verdict: Verdict) -> Reason:
    codes = verdict.reasons
    return min(codes, key=lambda code: _RANKS[_LABELS.get(code, "not judged")]) if codes[1:] else codes[0]


def by_urgency(verdicts: Iterable[Verdict]) -> list[Verdict]:
    def urgency(verdict: Verdict) -> tuple[bool, bool, int, bool, float]:
        size = abs(verdict.delta or 0) / (verdict.range[1] - verdict.range[0]) if verdict.fails_gate else 0
        return not verdict.fails_gate, "from_main" in verdict.reasons, _RANKS[label(verdict)], verdict.stale, -size

    return sorted(verdicts, key=urgency)


def is_quiet(verdict: Verdict) -> bool:
    """Whether nothing about it needs a person's attention."""
    moved = any(ratio.moved for ratio in verdict.usage.values())
    unlinked = verdict.follows and not verdict.follows.continued
    remarkable = label(verdict) not in _QUIET or moved or verdict.broke.stable or verdict.recheck or unlinked
    return not (verdict.fails_gate or verdict.suspected or (remarkable and not verdict.stale))


def quiet_line(verdicts: Iterable[Verdict]) -> str:
    """Count verdicts by their labels, as in `2 no worse, 1 steady`."""
    counts = Counter(map(label, verdicts))
    return ", ".join(f"{counts[text]:,} {text}" for text in sorted(counts, key=_RANKS.__getitem__))


def causes_of(verdict: Verdict) -> list[Changed]:
    """Return what changed, with what is likeliest to explain a drop first, and no change twice."""
    kept: dict[tuple[str | None, ...], Changed] = {}
    asked = {item.field for item in verdict.changes if item.before and item.after}
    for item in verdict.changes:
        if f"requested_{item.field}" in asked:  # What answered follows from what was asked for.
            continue
        if item.field == "cases" and ("subset" in verdict.reasons or (verdict.outage and verdict.absent_cases)):
            # These cases were not run, which is said already and is no cause.
            if not (rest := re.sub(r"(^|, )[\d,]+ removed", "", item.after or "").removeprefix(", ")):
                continue
            item = Changed(item.drift, item.field, None, rest)
        field = item.field.removeprefix("requested_") if item.field in _OUR_FIELDS else item.field
        key = "model" if field == "profile" else field, item.before, item.after
        kept.setdefault(key, Changed(item.drift, "commit" if field == "repo_revision" else field, *key[1:]))
    if any(field == "variant" for field, _, _ in kept):  # The revision then only repeats that, as a hash.
        kept = {key: item for key, item in kept.items() if key[0] != "protocol_revision"}
    telling = "adapter_or_model_drift", "prompt_or_schema_drift"
    return sorted(kept.values(), key=lambda item: [item.drift != drift for drift in telling])


def not_judged(comparison: Comparison, most: int = 5) -> Iterator[Phrase]:
    """Yield a phrase for each kind of thing that was not judged, naming the `most` first."""
    for why, nouns in _OMISSIONS.items():
        if names := [item.name for item in comparison.not_judged if item.why == why]:
            yield [f"{counted(len(names), *nouns)} (", *listed(names, most), ")"]


def marked_up(text: str) -> Phrase:
    """Split a message in which users' text stands between backticks."""
    return [Quoted(printable(part)) if at % 2 else part for at, part in enumerate(text.split("`"))]


def dated(run_id: str, time: str | None) -> Phrase:
    return [name(run_id), f" ({time[:10]})" if time else ""]


def judged(comparison: Comparison) -> Phrase:
    """Name the runs that the verdicts are about, newest first. Empty if there are none."""
    runs = sorted({(item.recorded_at, run_id) for item in comparison.verdicts for run_id in item.run_ids}, reverse=True)
    parts = joined((dated(run_id, time) for time, run_id in runs[:_RUNS_NAMED]), ", ")
    more = f" and {len(runs) - _RUNS_NAMED:,} more" if len(runs) > _RUNS_NAMED else ""
    branch = [] if comparison.branch == "main" else [" on the branch ", name(comparison.branch)]
    return (
        [
            "Judged: " if any(item.method for item in comparison.verdicts) else "Results: ",
            *parts,
            more,
            *branch,
            ", in a dry run" if comparison.dry_run else "",
        ]
        if runs
        else []
    )


def problems(comparison: Comparison) -> Iterator[Phrase]:
    yield from map(marked_up, comparison.problems)
    for found in comparison.damage:
        runs = [" Left out: ", *listed(found.runs, 5), "."] if found.runs else []
        yield [f"[{found.code}] ", Quoted(printable(found.message)), ".", *runs, f" {found.advice}"]


def series_name(verdict: Verdict) -> Phrase:
    stale = " (stale)" if verdict.stale else ""
    return [name(verdict.suite), " / ", *profile(verdict), " / ", name(verdict.scorer), stale]


def profile(verdict: Verdict) -> Phrase:
    against = [" vs ", name(verdict.baseline_profile_id)] if verdict.baseline_profile_id else []
    return [name(verdict.profile_id), *against]


def slice_name(item: Slice) -> Phrase:
    return [name(slice_text(item))]


def slice_text(item: Slice) -> str:
    """A variant may be a list of a task's arguments, which name themselves."""
    return item.value if item.tag == "variant" and "=" in item.value else f"{item.tag}={item.value}"


def score(value: float | None, is_share: bool) -> str:
    return "-" if value is None else f"{value:.1%}" if is_share else f"{value:.4g}"


def amount(value: float | None, verdict: Verdict) -> str:
    """Return the size of a difference of a verdict's scores."""
    size = abs(value or 0)
    if verdict.is_share:
        return f"{size * 100:.1f} points"
    (low, high), level = verdict.range, verdict.baseline_score or verdict.latest_score or 0
    is_out_of_100 = low >= 0 and high <= 100 and (high == 100 or level > 10) and not is_amount(verdict.scorer)
    return f"{size:.3g}{' points' if is_out_of_100 else ''}"


def change(part: Verdict | Slice, is_share: bool | None = None) -> str:
    """Return a change with its interval. A slice needs its verdict's `is_share`."""
    if part.delta is None or part.interval is None:
        return "-"
    is_share = part.is_share if isinstance(part, Verdict) else is_share
    delta, low, high = (f"{v * 100:+z.1f}" if is_share else f"{v:+z.3g}" for v in (part.delta, *part.interval))
    return f"{delta}{' points' if is_share else ''} [{low}, {high}]"


def coverage(verdict: Verdict) -> str:
    return f"{verdict.coverage.scored:,}/{verdict.coverage.expected:,}"


def measured(measure: str, value: float) -> str:
    if measure == "cost":
        return f"${value:.3g}" if value < 100 else f"${value:,.0f}"
    if measure == "latency":
        return f"{value:.3g} ms" if value < 999 else f"{value / 1000:.3g} s"
    return f"{value:,.0f}"


def changed(item: Changed) -> Phrase:
    if item.field == "cases":
        if edit := re.fullmatch(r"([\d,]+) revised \((.*)\)", item.after or ""):
            what = " and ".join(edit[2].replace("content", "definition").rsplit(", ", 1))
            return [f"an edited {what} in {_cases(edit[1])}"]
        count, _, how = (item.after or "").partition(" ")
        return [f"{_cases(count)} {how}"]
    before, after = (name(value) if value else "unset" for value in (item.before, item.after))
    return [item.field if item.field in _OUR_FIELDS else name(item.field), " ", before, " -> ", after]


def _cases(count: str) -> str:
    return f"{count} case{'s' * (count != '1')}"


def times(ratio: Ratio | None) -> str:
    return "-" if ratio is None else factor(ratio.ratio, ratio.interval)


def factor(ratio: float, interval: tuple[float, float] | None) -> str:
    return f"x{ratio:.2f}" + (f" [{interval[0]:.2f}, {interval[1]:.2f}]" if interval else "")
