"""Says in sentences what a comparison found: its first line, and the reason for each verdict."""

from hotlstore.analysis.verdicts.verdict import FAILING, Reason, Slice, Verdict
from hotlstore.reports.comparison import Comparison
from hotlstore.reports.phrases import (
    Phrase,
    amount,
    by_urgency,
    causes_of,
    changed,
    dated,
    joined,
    label,
    listed,
    marked_up,
    most_urgent,
    name,
    not_judged,
    quiet_line,
    score,
    series_name,
    slice_name,
    times,
)
from hotlstore.support.terminal import counted

_CAUSES_IN_HEADLINE = 2
_FEW_SERIES = 20
"""Among more, some are suspected every night by chance."""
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
    "converted": "Earlier scores seem to be on another scale, and were converted. If they are not, accept this run.",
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
_AFTERWORDS: dict[Reason, str] = {
    "direction_unknown": " Declare which way it points.",
    "broken_cases_gone": " Removing or replacing the broken cases does not clear that.",
    "branch_baseline": " That is against the level that was accepted for this branch, and not against main.",
    "subset": " It ran only {paired:,} of main's cases.",
    "from_main": " That began on main, before this branch.",
}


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
    code, latest, seen = most_urgent(verdict), score(verdict.latest_score, verdict.is_share), verdict.coverage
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
