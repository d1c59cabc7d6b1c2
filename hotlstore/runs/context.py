"""Where a run belongs: its branch, round, commit and labels, as given or as the CI job's environment tells them."""

import os
from collections.abc import Mapping
from typing import TypedDict

import msgspec

from hotlstore.support.errors import InputError
from hotlstore.support.times import DAY_MS, now_ms, to_ms

MAIN = "main"
_MAIN_NAMES = (MAIN, "master")
_MAX_LABELS = 32
_MAX_NAME_LENGTH = 255


class RunContext(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What is decided about a run when it is recorded, and that its results cannot tell."""

    branch: str = MAIN
    round: str | None = None
    """Runs with the same key were run together, as the shards of one CI job are."""
    commit: str | None = None
    labels: dict[str, str] = {}
    rechecks: str | None = None
    """The run whose doubtful cases this one runs again."""
    gate: str | None = None
    """A random key of the `gate` command that recorded it, so that `compare` later takes the run as `gate` did."""
    ranges: dict[str, tuple[float, float]] = {}
    """By scorer, the ranges that were declared at that `gate`. Only they show that low scores are on today's scale."""

    @property
    def names(self) -> list[str]:
        """Every text in it. They go into the log, which cannot be purged."""
        return list(filter(None, [self.branch, self.round, self.commit, *self.labels, *self.labels.values()]))


class ContextOptions(TypedDict, total=False):
    """The keywords that every function which records a run takes."""

    branch: str | None
    round: str | None
    commit: str | None
    labels: Mapping[str, str] | None
    rechecks: str | None


def current_branch(given: str | None = None) -> str:
    """Return the branch to record to or read from: the one given, `$HOTL_BRANCH`, the pull request's, or main."""
    if name := (given or "").strip() or os.environ.get("HOTL_BRANCH", "").strip():
        return MAIN if name in _MAIN_NAMES else _checked(name, "a branch")
    for variable in ("GITHUB_HEAD_REF", "CI_MERGE_REQUEST_SOURCE_BRANCH_NAME"):
        if name := os.environ.get(variable, "").strip():
            # A fork's own main is a pull request like any other.
            return f"pull-request/{name}" if name in _MAIN_NAMES else _checked(name, "a branch")
    if os.environ.get("GITHUB_EVENT_NAME") == "merge_group":
        return "merge-queue"
    return MAIN


def run_context(
    *,
    branch: str | None = None,
    round: str | None = None,
    commit: str | None = None,
    labels: Mapping[str, str] | None = None,
    rechecks: str | None = None,
) -> RunContext:
    """Check what the caller gave, and take the branch from the environment if none was."""
    labels = dict(labels or {})
    if len(labels) > _MAX_LABELS:
        raise InputError(f"a run can have {_MAX_LABELS} labels, and this one has {len(labels)}")
    round = round or os.environ.get("HOTL_ROUND")
    return RunContext(
        branch=current_branch(branch),
        round=_checked(round, "a round") if round else None,
        commit=_checked(commit, "a commit") if commit else None,
        labels={_checked(key, "a label"): _checked(value, f"the label {key}") for key, value in labels.items()},
        rechecks=rechecks,
    )


def with_ci_job(context: RunContext, recorded_at: str) -> RunContext:
    """Add the CI job's key and commit, unless the run is older than the job can be."""
    if abs(now_ms() - to_ms(recorded_at)) > DAY_MS:
        return context
    commit = os.environ.get("GITHUB_SHA") or os.environ.get("CI_COMMIT_SHA") or None
    return msgspec.structs.replace(context, round=context.round or ci_job_key(), commit=context.commit or commit)


def ci_job_key() -> str | None:
    """Return the key that all the jobs of this GitHub workflow run or GitLab pipeline share."""
    key = os.environ.get("GITHUB_RUN_ID") or os.environ.get("CI_PIPELINE_ID")
    return f"ci-{key}" if key else None


def _checked(name: object, what: str) -> str:
    if not isinstance(name, str) or not name.strip() or not name.isprintable() or len(name) > _MAX_NAME_LENGTH:
        raise InputError(f"{what} must be 1 to {_MAX_NAME_LENGTH} printable characters")
    return name
