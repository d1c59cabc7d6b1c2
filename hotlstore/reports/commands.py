"""The commands that a report offers for the next step."""

import re
import shlex

from hotlstore.analysis.verdicts.verdict import FAILING, Verdict
from hotlstore.support.terminal import printable

_PASSING_TROUBLE = re.compile(
    r"rate.?limit|too.?many.?requests|quota|throttl|overload|unavailable|time.?out|timed out|connect|cancelled"
    r"|internal.?server|\b(429|5\d\d)\b",
    re.IGNORECASE,
)
"""Errors that say nothing of what was tested, so that their level is none to accept."""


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
    if no_level or had_trouble(verdict) or not FAILING.intersection(verdict.reasons) - settled_otherwise:
        return None
    began = verdict.run_id if "broken_cases_gone" in verdict.reasons else verdict.since_run_id or verdict.run_id
    suite = [] if "pooled" in verdict.reasons else ["--suite", verdict.suite]
    return _command("baseline", store, [began], [*suite, "--profile", verdict.profile_id, "--reason", "WHY"])


def had_trouble(verdict: Verdict) -> bool:
    return bool(verdict.shared_error and _PASSING_TROUBLE.search(verdict.shared_error.error))


def _command(command: str, store: str, run_ids: list[str], options: list[str]) -> str:
    words = [*options, "--", *run_ids] if any(run_id.startswith("-") for run_id in run_ids) else [*run_ids, *options]
    return printable(shlex.join(["hotl-store", command, store, *words]))
