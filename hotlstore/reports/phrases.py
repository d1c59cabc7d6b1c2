"""The words of `gate`, `compare` and `report`, the same in every format. Each format quotes users' text its own way."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from hotlstore.analysis.verdicts.drift import FACT_DRIFT
from hotlstore.analysis.verdicts.scales import is_amount
from hotlstore.analysis.verdicts.verdict import FAILING, MEASURES, Changed, Ratio, Reason, Slice, Verdict
from hotlstore.reports.comparison import Comparison, Omission
from hotlstore.runs.settings import Settings
from hotlstore.support.terminal import counted, printable

_LONGEST_NAME = 80
_RUNS_NAMED = 3
_CAUSES_IN_HEADLINE = 2
_FEW_SERIES = 20
"""Among more, some are suspected every night by chance."""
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
_FIXED_SENTENCES: dict[Reason, str] = {
    "accepted": "This run is the accepted baseline.",
    "first_run": "There is no earlier run to compare with.",
    "no_history": "Main has no run to compare this branch with.",
    "no_scores": "No case has a score.",
    "untestable": "No case can be paired, and there are too few for an unpaired test.",
    "looks_worse": "No test is possible, and the mean is worse than before by more than the margin.",
    "rests_on_errors": "The gain is gone if the new errors and missing cases count as failures.",
    "scale_changed": "The scores are not on their earlier or declared scale. Declare their range, or accept this run.",
    "direction_flipped": "The runs disagree on whether a higher score is better. Accept the first run of the new kind.",
    "series_missing": "It used to run with the suite's other series, and the newest run lacks it.",
    "no_pass_mark": "Must-pass cases have scores that are neither a pass nor a failure. Declare a pass mark.",
    "limit_unchecked": "A measure that has a limit is no longer recorded, or has risen from nothing.",
    "unproven": "A strict gate passes only no worse and improved.",
    "broken_cases_gone": "Broken cases were since removed, skipped or replaced. They count as they last scored.",
    "clipped": "Scores outside the range count as its nearest end, or not at all if better than a declared one.",
    "pooled": "No suite shows that alone, but those of one file do together.",
    "from_main": "The drop began on main, and this branch does not repair it.",
    "beyond_main": "Main had dropped already. This is the branch against main since then.",
    "rounds_unclear": "Some runs could be either shards or nights, and were judged both ways. Give shards one --round.",
    "given_earlier": "This run is new, though it is not the last of those that were given.",
    "maybe_renamed": "It may replace a series that has stopped, and is judged against that. If not, accept it.",
    "subset": "It is a subset of main's cases, and is judged on those.",
    "two_runs": "Two runs cannot show how much nights vary.",
    "awaiting_shards": "It is one part of a round, and is judged on its own cases until the others arrive.",
}
_FOR_A_SUBSET = " Give shards to one gate together, and a subset a branch or a --suite of its own."
_FOR_FRESH_ANSWERS = "For fresh answers, turn the tool's cache off, as promptfoo's --no-cache does."
_PASSING_TROUBLE = re.compile(
    r"rate.?limit|too.?many.?requests|quota|throttl|overload|unavailable|time.?out|timed out|connect|cancelled"
    r"|internal.?server|\b(429|5\d\d)\b",
    re.IGNORECASE,
)
"""Errors that say nothing of what was tested, so that their level is none to accept."""
_AFTERWORDS: dict[Reason, str] = {
    "direction_unknown": " Declare which way it points.",
    "broken_cases_gone": " Removing or replacing the broken cases does not clear that.",
    "branch_baseline": " That is against the level that was accepted for this branch, and not against main.",
    "subset": " It ran only {paired:,} of main's cases.",
    "from_main": " That began on main, before this branch.",
}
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
    return _LABELS.get(_most_urgent(verdict), "not judged")


def _most_urgent(verdict: Verdict) -> Reason:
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


def first_line(comparison: Comparison) -> str:
    return f"{'PASS' if comparison.passed else 'FAIL'}: {''.join(headline(comparison))}"


def headline(comparison: Comparison) -> Phrase:
    """Say what got worse, by how much, since when and why, and what was not judged."""
    verdicts = by_urgency(comparison.verdicts)
    failing = [verdict for verdict in verdicts if verdict.fails_gate]
    judged_ones = [verdict for verdict in verdicts if label(verdict) != "not judged" and not verdict.stale]
    parts: list[Phrase] = [["the store is damaged."]] if comparison.damage else []
    if comparison.kind == "profiles" and verdicts:
        parts.append(_switch(comparison))
    if failing:
        more = f" {counted(len(failing) - 1, 'more series fails', 'more series fail')}." if len(failing) > 1 else ""
        parts.append([*sentence(failing[0]), more])
    elif comparison.problems:
        parts.append(marked_up(comparison.problems[0]))
    elif judged_ones and (
        (judged_ones[0].suspected and len(judged_ones) <= _FEW_SERIES)
        or comparison.kind != "history"
        or len(judged_ones) == 1
    ):
        others = f" Other series: {quiet_line(judged_ones[1:])}." if judged_ones[1:] else ""
        parts.append([*sentence(judged_ones[0]), others])
    elif not comparison.damage:
        parts.append([f"no drop is proven: {quiet_line(judged_ones)}." if judged_ones else "nothing was judged."])
    for verdict in [item for item in verdicts if item.follows and not item.follows.continued and not item.stale][:1]:
        parts.append(_named_apart(verdict))
    if waiting := sum("awaiting_shards" in verdict.reasons for verdict in verdicts):
        parts.append([f"Other shards of {counted(waiting, 'series', 'series')} have not arrived."])
    if omitted := list(not_judged(comparison, 1)):
        parts.append(["Not judged: ", *joined(omitted, "; "), "."])
    if verdicts and all("replayed" in verdict.reasons for verdict in verdicts):
        parts.append([_FOR_FRESH_ANSWERS])
    return joined(parts, " ")


def _named_apart(verdict: Verdict) -> Phrase:
    assert verdict.follows
    old, share = verdict.follows, verdict.is_share
    was, now = (old.profile_id, verdict.profile_id) if old.suite == verdict.suite else (old.suite, verdict.suite)
    ended = f", which ended at {score(old.score, share)}: an alias would join them."
    return [name(now), f", at {score(verdict.latest_score, share)}, is not compared with ", name(was), ended]


def _switch(comparison: Comparison) -> Phrase:
    shown = all(verdict.verdict in ("no_worse", "improved") for verdict in comparison.verdicts)
    failed = any(FAILING.intersection(verdict.reasons) - {"unproven"} for verdict in comparison.verdicts)
    first, answer = comparison.verdicts[0], "No" if failed else "Yes" if shown else "Not shown"
    old = first.baseline_profile_id or first.profile_id
    return ["Can we switch from ", name(old), " to ", name(first.profile_id), f"? {answer}."]


def sentence(verdict: Verdict) -> Phrase:
    """Say in one sentence what matters most about a verdict."""
    subject, codes, slices = series_name(verdict), verdict.reasons, verdict.failed_slices
    worst: Verdict | Slice = slices[0] if slices and codes[0] not in FAILING and not verdict.outage else verdict
    if isinstance(worst, Slice):
        what = ["lost most of its answers"] if worst.outage else [_moved(verdict, worst)]
        subject = [*subject, ": the slice ", *slice_name(worst)]
    elif codes[0] in ("fell", "direction_unknown"):
        most = [" and worst in ", *slice_name(slices[0])] if 0 < len(slices) * 2 <= len(verdict.slices) else []
        what = [_moved(verdict, verdict), *most]
    else:
        what = _predicate(verdict)
    paired = verdict.coverage.expected - len(verdict.unpaired_cases) or verdict.coverage.expected
    afterwords = [words.format(paired=paired) for code, words in _AFTERWORDS.items() if code in codes]
    if not (verdict.fails_gate and worst.since_run_id):
        moved = [
            f"{measure} x{ratio.ratio:.2f}"
            for measure, ratio in verdict.usage.items()
            if ratio.moved and not ratio.over_limit
        ]
        return [*subject, " ", *what, f" ({', '.join(moved)})" if moved else "", ".", *afterwords]
    since = [] if verdict.baseline_profile_id else [" since ", *dated(worst.since_run_id, worst.since_recorded_at)]
    causes = [changed(item) for item in causes_of(verdict)[:_CAUSES_IN_HEADLINE]]
    if error := verdict.shared_error:
        many = "most" if error.cases * 2 >= error.examined else "some"
        causes.insert(0, [name(error.error), f" in {many} of the broken cases"])
    cause = [", with ", *joined(causes, " and ")] if causes else []
    return [*subject, " ", *what, *since, *cause, ".", *afterwords]


def _moved(verdict: Verdict, part: Verdict | Slice) -> str:
    better = ((part.delta or 0) > 0) == verdict.higher_is_better
    # Where only single cases prove the drop, the change is their part of it, and the means may show none.
    plain = (part.score or 0) - (part.baseline_score or 0)
    if part is verdict and verdict.broke.stable and abs(plain - (part.delta or 0)) > 0.2 * abs(part.delta or 0):
        return f"has {counted(len(verdict.broke.stable), 'stable case')} broken"
    levels = f"({score(part.baseline_score, verdict.is_share)} -> {score(part.score, verdict.is_share)})"
    if part.verdict == "not_comparable":
        return f"moved by {amount(part.delta, verdict)} {levels}"
    return f"is {amount(part.delta, verdict)} {'better' if better else 'worse'} {levels}"


def _suspicion(verdict: Verdict) -> str:
    low, high = verdict.interval or (0, 0)
    if low <= 0 <= high and (count := len(verdict.broke.stable)):
        return f"has {counted(count, 'stable case')} failing"
    worse = ((verdict.delta or 0) < 0) == verdict.higher_is_better
    return f"may be {amount(verdict.delta, verdict)} worse" if worse else "has had poor rounds lately"


def _predicate(verdict: Verdict) -> Phrase:
    code, latest, seen = _most_urgent(verdict), score(verdict.latest_score, verdict.is_share), verdict.coverage
    if code in ("must_pass_failed", "no_pass_mark"):
        verb = "needs a pass mark for" if code == "no_pass_mark" else "failed"
        return [f"{verb} must-pass ", *listed(verdict.must_pass_failures, 2)]
    over = [f"{measure} {times(ratio)}" for measure, ratio in verdict.usage.items() if ratio.over_limit]
    low, high = verdict.interval or (0, 0)
    worst_case = max(0, -low if verdict.higher_is_better else high)
    before = f", against {score(verdict.baseline_score, verdict.is_share)}"
    lost = "lost many answers to errors"
    if count := seen.errors + seen.missing:
        verb = "is missing" if count == len(verdict.absent_cases) else "has no answer to"
        lost = f"{verb} {count:,} of {counted(seen.expected, 'case')}"
    words: dict[Reason, str] = {
        "outage": "is missing" if "series_missing" in verdict.reasons else lost,
        "scale_changed": f"is on another scale ({verdict.range[0]:g} to {verdict.range[1]:g})",
        "direction_flipped": "points the other way",
        "looks_worse": f"looks worse, at {latest}, and cannot be tested",
        "no_history": "has no history on main to compare with",
        "below_floor": f"is at {latest}, past its floor of {score(verdict.floor, verdict.is_share)}",
        "over_limit": f"is over its limit: {', '.join(over)}",
        "limit_unchecked": "has a limit that cannot be checked",
        "doubt": f"{_suspicion(verdict)}, which proves nothing yet",
        "rose": _moved(verdict, verdict),
        "usual": f"is steady, at {latest}",
        "drop_ruled_out": f"is no worse, at {latest}",
        "accepted": "is at its accepted baseline",
    }
    possible = amount(worst_case, verdict)
    unproven = f"scored {latest}{before}. No drop is proven, and one of up to {possible} is not ruled out"
    strict = ", which a strict gate does not pass" if "unproven" in verdict.reasons and code not in FAILING else ""
    return [words.get(code, unproven if verdict.interval else "was not judged"), strict]


def reason(verdict: Verdict) -> str:
    """Put a verdict's reason codes into words. They hold no text of the user's."""
    # Earlier runs of a replay exist, but have the same answers.
    codes = [code for code in verdict.reasons if code != "first_run" or "replayed" not in verdict.reasons]
    return " ".join(filter(None, (_FIXED_SENTENCES.get(code) or _reason(verdict, code) for code in codes)))


def _reason(verdict: Verdict, code: Reason) -> str:
    share, seen = verdict.is_share, verdict.coverage
    size, margin = amount(verdict.delta, verdict), amount(verdict.margin, verdict)
    shown = f"A drop of {amount(verdict.detectable_drop, verdict)} would very likely have shown."
    if verdict.detectable_drop == verdict.range[1] - verdict.range[0]:
        shown = "There are too few cases for any drop to be sure to show."
    match code:
        case "fell" | "rose":
            return f"{'Worse' if code == 'fell' else 'Better'} by {size}, beyond noise."
        case "usual" | "too_short" | "drop_ruled_out" if verdict.outage:
            return ""
        case "drop_ruled_out":
            return f"A drop of {margin} is ruled out."
        case "usual":
            return f"Within this suite's usual range. {shown}"
        case "doubt":
            return f"It {_suspicion(verdict)}. That is not yet significant after correcting for repeated checks."
        case "too_short":
            return f"No change is proven, and a drop of {margin} is not ruled out. {shown}"
        case "direction_unknown":
            return f"It moved by {size}, beyond noise, and nothing says which way is better. Declare that."
        case "replayed":
            rest = "this is the verdict on the last fresh answers" if verdict.method else "there is nothing new to test"
            return f"The newest run only replayed a cache, so {rest}. {_FOR_FRESH_ANSWERS}"
        case "slice_failed":
            return f"{counted(len(verdict.failed_slices), 'slice fails', 'slices fail')}."
        case "outage" if "series_missing" not in verdict.reasons:
            lost = f"Too many answers are lost: {seen.scored + seen.cached:,} of {seen.expected:,} cases have a score."
            return lost + (_FOR_A_SUBSET if verdict.absent_cases and not seen.errors else "")
        case "must_pass_failed":
            return f"{counted(len(verdict.must_pass_failures), 'must-pass case')} did not pass."
        case "below_floor":
            return f"The score is worse than its floor of {score(verdict.floor, share)}."
        case "over_limit":
            over = [(measure, ratio) for measure, ratio in verdict.usage.items() if ratio.over_limit]
            return " ".join(
                f"{measure.title()}: x{ratio.ratio:.2f}, over the limit of x{ratio.limit:g}." for measure, ratio in over
            )
    return ""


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


def show_command(store: str, run_id: str, case_id: str, profile_id: str) -> str:
    return _command("show", store, [run_id], ["--case", case_id, "--profile", profile_id])


def diff_command(store: str, verdict: Verdict) -> str | None:
    """Return the command that shows the answers before and after, if there are two runs to show."""
    runs = verdict.diff_runs
    return _command("diff", store, list(runs), []) if runs and runs[0] != runs[1] else None


def accept_command(store: str, verdict: Verdict) -> str | None:
    """Return the command that accepts what fails, if one can. It names the run at which the new level began."""
    settled_otherwise = {"must_pass_failed", "no_pass_mark", "below_floor", "unproven", "direction_unknown"}
    no_level = verdict.latest_score is None and "series_missing" not in verdict.reasons
    if no_level or _had_trouble(verdict) or not FAILING.intersection(verdict.reasons) - settled_otherwise:
        return None
    began = verdict.run_id if "broken_cases_gone" in verdict.reasons else verdict.since_run_id or verdict.run_id
    suite = [] if "pooled" in verdict.reasons else ["--suite", verdict.suite]
    return _command("baseline", store, [began], [*suite, "--profile", verdict.profile_id, "--reason", "WHY"])


def _had_trouble(verdict: Verdict) -> bool:
    return bool(verdict.shared_error and _PASSING_TROUBLE.search(verdict.shared_error.error))


def _command(command: str, store: str, run_ids: list[str], options: list[str]) -> str:
    words = [*options, "--", *run_ids] if any(run_id.startswith("-") for run_id in run_ids) else [*run_ids, *options]
    return printable(shlex.join(["hotl-store", command, store, *words]))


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
        yield "Error", [name(error.error), seen, ". Run it again once that is over" * _had_trouble(verdict)]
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
