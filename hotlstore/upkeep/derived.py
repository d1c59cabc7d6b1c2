"""Derives a stored run's table again with today's code, for `fsck` to check and for `rederive` to store."""

from typing import Literal

from msgspec.structs import replace

from hotlstore.evidence.origins import origin_named
from hotlstore.runs.origin import StoredRun
from hotlstore.runs.table import RunTable
from hotlstore.support.errors import PurgedError

Obstacle = Literal["older-reader", "newer-reader", "no-reader", "no-source", "purged"]
"""Why a table was not derived again. Scripts match on these."""

_KEPT = ("run_id", "context", "supersedes", "revision", "place", "occasion", "folder_name", "shard")


def derive_again(stored: StoredRun, *, outdated: bool) -> RunTable | Obstacle | None:
    """Return the table that the stored files give today, with the run's identity as it was recorded.

    With `outdated`, only if an older reader made the stored table, and None if that is up to date. Without, only if
    today's reader made it, so that the two must agree.
    """
    info, origin = stored.table.info, origin_named(stored.run.reader)
    if origin is None:
        return "no-source" if stored.run.reader in (None, "api") else "no-reader"
    if info.derivation < origin.DERIVATION and not outdated:
        return "older-reader"
    if info.derivation == origin.DERIVATION and outdated and stored.table.version > 1:
        return None
    try:
        table = origin.derive(stored)
    except PurgedError:
        return "purged"
    if table is None:
        return "no-source"
    if table.info.derivation < info.derivation:
        return "newer-reader"
    if (table.info.derivation > info.derivation) != outdated:
        return None if outdated else "older-reader"
    table.info = replace(table.info, **{name: getattr(info, name) for name in _KEPT})
    table.info.recorded_at = table.info.recorded_at or info.recorded_at
    return table


def difference(stored: RunTable, derived: RunTable) -> str | None:
    """Describe the first way in which a stored table is not what its files give."""
    if derived.size != stored.size:
        return f"its files give {derived.size:,} rows, and its table has {stored.size:,}"
    names = sorted({*stored.names, *derived.names})
    if columns := [name for name in names if stored.column(name) != derived.column(name)]:
        return f"the run table differs from the stored results in {', '.join(columns)}"
    fields = ("recorded_at", "status", "stop_reason", "campaign_run_id", "scorers", "reported")
    field = next((name for name in fields if getattr(stored.info, name) != getattr(derived.info, name)), None)
    return field and f"its files give another `{field}`"
