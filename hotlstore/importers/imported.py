"""What an import did, or would do."""

import math
from collections import defaultdict

from msgspec import Struct

from hotlstore.importers.placement import Action
from hotlstore.runs.packed import grouped
from hotlstore.runs.scorers import WITH_SCORE
from hotlstore.runs.table import ReportedMetric, RunTable

_TOLERANCE = 1e-6


class Series(Struct):
    suite: str
    profile_id: str
    scorer: str
    outcomes: dict[str, int]
    mean: float | None
    """Over the rows that have a score."""
    cached: int


class ImportedRun(Struct):
    """For a skipped run, only the first five fields and `notes` are filled in."""

    path: str
    format: str
    run_id: str
    action: Action
    recorded_at: str
    time_from: str | None = None
    status: str | None = None
    rows: int | None = None
    series: list[Series] = []
    summary_checked: int = 0
    """How many figures of the tool's own summary were recomputed."""
    differences: list[ReportedMetric] = []
    redacted: int = 0
    columns: dict[str, list[str]] = {}
    notes: list[str] = []
    other_branch: str | None = None
    """It was skipped since it is this branch's run."""


class ImportedRegistry(Struct):
    path: str
    appended: int
    skipped: int


class Unread(Struct):
    path: str
    cause: str


class Imported(Struct):
    dry_run: bool
    runs: list[ImportedRun] = []
    registries: list[ImportedRegistry] = []
    failed: list[Unread] = []
    ignored: list[Unread] = []
    """Sound files in a folder that hold no results."""


def describe(run: ImportedRun, table: RunTable) -> None:
    run.time_from, run.status, run.rows = table.info.facts["time_from"], table.info.status, table.size
    run.series = _series(table)
    for metric in table.info.reported:
        if metric.reported is not None and metric.recomputed is not None:
            run.summary_checked += 1
            if not math.isclose(metric.reported, metric.recomputed, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE):
                run.differences.append(metric)
    if not table.size:
        use = "it is judged by its means alone" if run.series else "it is kept, but supports no comparison"
        run.notes.append(f"a summary with no rows: {use}")


def _series(table: RunTable) -> list[Series]:
    if not table.size:
        means = (metric for metric in table.info.reported if metric.cases)
        return [Series(mean.suite, mean.profile_id, mean.scorer, {}, mean.reported, 0) for mean in means]
    found: dict[tuple[str, ...], Series] = {}
    sums: dict[tuple[str, ...], list[float]] = defaultdict(list)
    names = ("suite", "profile_id", "scorer", "outcome", "cached")
    for scores, *keys in zip(*map(table.pages, ("score", *names)), strict=True):
        for (*key, outcome, cached), values in grouped(list(zip(*keys, strict=True)), scores).items():
            series = found.setdefault(tuple(key), Series(key[0], key[1], key[2], {}, None, 0))
            series.outcomes[outcome] = series.outcomes.get(outcome, 0) + len(values)
            series.cached += len(values) if cached else 0
            if values[0] is not None:
                sums[tuple(key)].append(math.fsum(values))
    for name, parts in sums.items():
        found[name].mean = math.fsum(parts) / sum(found[name].outcomes.get(outcome, 0) for outcome in WITH_SCORE)
    return [found[name] for name in sorted(found)]
