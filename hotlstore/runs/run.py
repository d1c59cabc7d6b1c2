"""A run's identity, as the log holds it. This is the only code that writes or reads those fields of a ref."""

from collections.abc import Mapping

import msgspec

from hotlstore.runs.context import MAIN
from hotlstore.runs.table import RunTable
from hotlstore.store import Binding, Record, Ref
from hotlstore.store.record import FORMAT_VERSION
from hotlstore.support.times import now

RUN = "run"
SUPERSEDES = "revises"
_LABEL = "label:"
_IDENTITY = (
    *("table", "origin", "reader", "recorded_at", "branch", "round", "commit", "rechecks", SUPERSEDES, "revision"),
    *("gate", "suites", "profiles"),
)
_MAX_NAMES_IN_LOG = 16


class Run(msgspec.Struct, frozen=True, kw_only=True, eq=False, gc=False):
    """What the log says of a run, so that runs can be ordered and chosen without reading their tables."""

    run_id: str
    origin: str
    reader: str | None
    """The origin that derives the table from the stored files. None if the rows were handed in."""
    recorded_at: str
    branch: str
    round: str | None
    commit: str | None
    rechecks: str | None
    gate: str | None
    supersedes: str | None
    """The first run of those that this one takes the place of. The highest `revision` among them counts."""
    revision: int
    suites: tuple[str, ...] | None
    """None if there are too many for the log."""
    table_id: str
    binding: Binding

    @classmethod
    def of(cls, binding: Binding) -> "Run":
        meta = binding.ref.meta
        revision = meta.get("revision", "")
        return cls(
            run_id=binding.ref.name,
            origin=meta["origin"],
            reader=meta["origin"] if binding.records[-1].version == 1 else meta.get("reader"),
            recorded_at=meta["recorded_at"],
            branch=meta.get("branch", MAIN),
            round=meta.get("round"),
            commit=meta.get("commit"),
            rechecks=meta.get("rechecks"),
            gate=meta.get("gate"),
            supersedes=meta.get(SUPERSEDES),
            revision=int(revision) if revision.isdecimal() else 1,
            suites=_names(meta, "suites"),
            table_id=meta["table"],
            binding=binding,
        )

    @classmethod
    def unstored(cls, table: RunTable, number: int) -> "Run":
        """Return the run that an imported table would be, were it stored now by the record with this number."""
        meta = run_meta(table, "none") | {"time_from": table.info.facts["time_from"]}
        ref = Ref(RUN, table.info.run_id, "none", meta)
        return cls.of(Binding(ref, [Record(FORMAT_VERSION, number, "", now(), ref)], [], []))

    @property
    def labels(self) -> dict[str, str]:
        return {key.removeprefix(_LABEL): value for key, value in self.keys.items() if key.startswith(_LABEL)}

    @property
    def profiles(self) -> tuple[str, ...] | None:
        return _names(self.keys, "profiles")

    @property
    def number(self) -> int:
        """The number of the record that first stored it."""
        return self.binding.records[0].number

    @property
    def stored_at(self) -> str:
        return self.binding.records[0].time

    @property
    def is_undated(self) -> bool:
        """Whether its time is only that of its file, which may be a copy's."""
        return self.keys.get("time_from") == "file time"

    @property
    def keys(self) -> Mapping[str, str]:
        """The ref's whole meta, in which an origin may keep keys of its own to know a repeat by."""
        return self.binding.ref.meta


def run_meta(table: RunTable, table_id: str) -> dict[str, str]:
    """Return the fields of the ref that `Run.of` reads back."""
    info, context = table.info, table.info.context
    meta = {
        "table": table_id,
        "origin": info.origin,
        "reader": info.reader,
        "recorded_at": info.recorded_at,
        "branch": None if context.branch == MAIN else context.branch,
        "round": context.round,
        "commit": context.commit,
        "rechecks": context.rechecks,
        "gate": context.gate,
        SUPERSEDES: info.supersedes,
        "revision": str(info.revision) if info.supersedes else None,
        **{_LABEL + key: value for key, value in context.labels.items()},
    }
    for key, column in (("suites", "suite"), ("profiles", "profile_id")):
        names = sorted(table.distinct(column) or {getattr(metric, column) for metric in info.reported})
        text = "\n".join(names)
        if len(names) <= _MAX_NAMES_IN_LOG and len(text) < 1000 and text.count("\n") < len(names):
            meta[key] = text
    return {key: value for key, value in meta.items() if value}


def origin_keys(meta: Mapping[str, str]) -> dict[str, str]:
    """Return the keys of a ref's meta that its origin put there."""
    return {key: value for key, value in meta.items() if key not in _IDENTITY and not key.startswith(_LABEL)}


def _names(meta: Mapping[str, str], key: str) -> tuple[str, ...] | None:
    return tuple(meta[key].split("\n")) if meta.get(key) else None
