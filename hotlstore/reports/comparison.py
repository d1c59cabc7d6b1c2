"""The result of `gate` and `compare`, which every format is made from."""

from typing import Literal

import msgspec

from hotlstore.analysis.verdicts.verdict import Verdict
from hotlstore.runs.settings import Settings
from hotlstore.store import Finding, Head

COMPARISON_SCHEMA = "hotl.comparison/v1"

Kind = Literal["history", "runs", "profiles"]
Omission = Literal[
    "first_run",
    "no_scores",
    "untestable",
    "replayed",
    "muted",
    "unmeasured",
    "not_run",
    "history",
    "filtered",
    "no_results",
    "unreadable",
]


class NotJudged(msgspec.Struct, frozen=True):
    """A series, run or file that no test covered."""

    why: Omission
    name: str
    detail: str = ""


class Comparison(msgspec.Struct, kw_only=True):
    schema: str = COMPARISON_SCHEMA
    passed: bool
    """No verdict fails the gate, nothing is damaged, and there are no `problems`."""
    headline: str = ""
    """One line: PASS or FAIL, what got worse, by how much, since when and why, and what was not judged."""
    kind: Kind
    """What the results were compared with: their history, another run, or another profile."""
    branch: str
    verdicts: list[Verdict]
    not_judged: list[NotJudged]
    problems: list[str]
    """What fails the gate without belonging to one series."""
    warnings: list[str]
    declarations: list[str]
    """Blocks to paste into `hotl.toml`, each of which settles something that the gate could not tell."""
    settings: Settings
    """Those in force, options included."""
    dry_run: bool = False
    """The runs that were judged are not in the store."""
    damage: list[Finding]
    head: Head | None
    """None on a dry run with no store."""

    def __bool__(self) -> bool:
        return self.passed
