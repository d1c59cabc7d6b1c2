"""What an importer is given and what it returns. See docs/writing-an-importer.md."""

import json
import math
from collections.abc import Callable, Iterable
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal, Protocol

import msgspec

from hotlstore.importers.source import Source
from hotlstore.runs.cases import Spans
from hotlstore.runs.scorers import Scorer
from hotlstore.runs.table import ReportedMetric, Row, Status

DEFAULT_PROFILE = "default"
_MAX_RAW_SCORE = 32

Locate = Callable[[str], dict[str, Any]]
"""From a row's locator to labelled values, such as its input and output."""

DateOrder = Literal["dmy", "mdy"]


class Options(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    """What the user adds to a file. It is stored with the run, so that the table can be derived again."""

    suites: dict[str, str] = {}
    """From the file's name for a suite to the new one. The key "" stands for any."""
    profiles: dict[str, str] = {}
    recorded_at: str | None = None
    lower_is_better: list[str] = []
    columns: dict[str, list[str]] = {}
    """From a field to the columns that hold it."""
    preferred_columns: dict[str, list[str]] = {}
    """The same from `hotl.toml`. They hold only for a file that has those columns, and `columns` wins over them."""
    date_order: DateOrder | None = None
    decimal_mark: str | None = None


class Reading(msgspec.Struct, kw_only=True):
    """One run, as its file tells it."""

    rows: Iterable[Row] | dict[str, Any]
    """Rows, or else whole columns, as lists or `Column`s, in which a single value stands for all rows."""
    run_id: str | None = None
    """An ID that the tool gave to this run and will give to no other."""
    name: str | None = None
    """A name that somebody chose for the run, and may choose again."""
    mark: str | None = None
    """A value that all forms of this one run share, where only some of them hold `run_id`."""
    attempt_key: str | None = None
    """A value that a run which failed shares with its retry. The retry then takes its place."""
    recorded_at: str | None = None
    status: Status = "completed"
    inferred_profiles: bool = False
    """The profiles are named after the model, and not by the user."""
    scorers: dict[str, Scorer] = {}
    """Only what the source states."""
    guessed_scorers: list[str] = []
    """Those that were taken for scores by their values alone."""
    reported: list[ReportedMetric] = []
    facts: dict[str, str] = {}
    notes: list[str] = []
    """For the user. They are not stored."""
    columns: dict[str, list[str]] = {}
    """Which of the file's columns gave each field."""
    spans: Spans = {}
    """Where each locator's record lies in its file. They count only if the importer has `record_evidence`."""
    layout: str = ""
    """What `record_evidence` needs to read one record alone. Proofs show it, so it holds nothing of any case."""


class RunFiles(msgspec.Struct):
    """The files of one run. An importer with a member `run_files(path)` returns them for any one of them, else None."""

    files: dict[str, Path]
    """By the name under which each is stored, which may hold folders. The first is the source."""
    covers: list[Path] = []
    """Other files and folders that the tool wrote for this run. They hold no further results."""


class Parts(msgspec.Struct):
    """A file that holds several runs, cut into one source for each, oldest first."""

    sources: list[Source]
    options: Options


class Importer(Protocol):
    """A module, or any other object, with these members. Sources are redacted before an importer sees them."""

    NAME: str
    DERIVATION: int
    """Raise it whenever the same file would give another table."""

    def detect(self, source: Source) -> bool: ...

    def read(self, source: Source, options: Options) -> Reading | Parts: ...

    def evidence(self, source: Source, options: Options) -> Locate: ...


# Not msgspec, which refuses the lone surrogates that cut-off model output holds.
_encode = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def digest(*values: Any) -> str:
    """A SHA-256 of JSON values that ignores the order of keys."""
    return sha256(_encode(values).encode()).hexdigest()


def short_digest(*values: Any) -> str:
    return digest(*values)[:16]


def finite(value: Any) -> float | None:
    """The value as a number, if it is one that can be averaged."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def raw_score(value: Any) -> str | None:
    """How the source spells a score that is no plain number, unless that is free text."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and not math.isfinite(value):
        return _encode(value)
    return value if isinstance(value, str) and 0 < len(value) <= _MAX_RAW_SCORE and value.isprintable() else None


def milliseconds(seconds: float | None) -> float | None:
    return None if seconds is None or seconds < 0 else round(seconds * 1000, 6)
