"""The v1 history report."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter

import msgspec

from hotlstore.analysis.entry_pairs import COMPATIBLE, QUALITY_REGRESSION, entry_comparisons
from hotlstore.analysis.overview import run_overview
from hotlstore.analysis.profile_comparison import IDENTITY_COLUMNS, extra_keys, profile_comparison
from hotlstore.analysis.summary import ADVISORY, Json
from hotlstore.records.fields import canonical
from hotlstore.records.table import Row, RunTable, worst_status

SUPPORTED_CLASSIFICATIONS = (
    COMPATIBLE,
    "workload_drift",
    "prompt_or_schema_drift",
    "host_drift",
    "adapter_or_model_drift",
    "toolchain_drift",
    "telemetry_drift",
    "incomplete_campaign",
    QUALITY_REGRESSION,
    "insufficient_evidence",
)


def history_report(tables: Sequence[RunTable]) -> Json:
    """The v1 fields cover history entries. `runs` lists every run, imported and empty ones too."""
    by_run: dict[str, list[Row]] = defaultdict(list)
    for table in tables:
        if table.info.campaign_run_id and (entries := [row for row in table.rows() if row.entry_id]):
            by_run[table.info.campaign_run_id] += entries
    runs = sorted(by_run.items())
    comparisons = entry_comparisons(by_run)
    times = [str(row.recorded_at) for _, rows in runs for row in rows]
    not_drift = ([COMPATIBLE], [QUALITY_REGRESSION])
    return {
        "schema": "hotl.evaluation-history-report/v1",
        "source": "append-only-local-history",
        "source_recorded_through": max(times or (table.info.recorded_at for table in tables), default=None),
        "entry_count": len(times),
        "campaigns": [_campaign(key, rows) for key, rows in runs],
        "cohorts": _cohorts(row for _, rows in runs for row in rows),
        "profile_comparisons": [profile_comparison(key, rows) for key, rows in runs],
        "comparisons": comparisons,
        "regression_count": sum(QUALITY_REGRESSION in pair["classifications"] for pair in comparisons),
        "drift_count": sum(pair["classifications"] not in not_drift for pair in comparisons),
        "evidence_state": "history_available" if comparisons else "insufficient_evidence",
        "supported_classifications": list(SUPPORTED_CLASSIFICATIONS),
        "runs": msgspec.to_builtins([run_overview(table) for table in tables]),
        **ADVISORY,
    }


def _campaign(key: str, rows: list[Row]) -> Json:
    return {
        "campaign_run_id": key,
        "campaign_id": min(rows, key=attrgetter("recorded_at", "entry_id")).suite,
        "entry_count": len(rows),
        "result_paths": sorted(map(attrgetter("result_path"), rows)),
        "status": worst_status({row.campaign_status for row in rows}),
    }


def _cohorts(rows: Iterable[Row]) -> list[Json]:
    by_values: dict[tuple[str | None, ...], list[Row]] = defaultdict(list)
    values_of = attrgetter(*IDENTITY_COLUMNS.values(), "extras")
    for row in rows:
        by_values[values_of(row)].append(row)
    cohorts: dict[str, tuple[Json, list[Row]]] = {}
    for values, members in by_values.items():
        identity = dict(zip(IDENTITY_COLUMNS, values, strict=False)) | extra_keys(values[-1], "workload")
        cohorts.setdefault(canonical(identity), (identity, []))[1].extend(members)
    return [
        {
            "workload_identity": identity,
            "entry_count": len(members),
            "profile_ids": sorted({row.profile_id for row in members}),
            "campaign_ids": sorted({row.suite for row in members}),
            "run_ids": sorted(map(attrgetter("entry_id"), members)),
        }
        for identity, members in map(cohorts.__getitem__, sorted(cohorts))
    ]
