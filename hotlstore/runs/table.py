"""The run table: the one model of results that all analysis reads, whoever produced them."""

from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, Literal

import msgspec

from hotlstore.runs.context import RunContext
from hotlstore.runs.packed import Packed, like, pages_of
from hotlstore.runs.scorers import Outcome, Scorer
from hotlstore.support.errors import DamageError, InputError

TABLE_VERSION = 2
TAG = "tags."
"""Each tag is a column of its own, named with this in front."""
MAX_ROWS = 20_000_000
_BATCH_ROWS = 10_000
_LARGE = 65_536
"""In a table of more rows, a column of many values stays packed."""

Status = Literal["completed", "incomplete", "failed", "running"]


def worst_status(statuses: Collection[str | None]) -> Status:
    worst_first: tuple[Status, ...] = ("failed", "incomplete", "running")
    return next((status for status in worst_first if status in statuses), "completed")


class Row(msgspec.Struct, gc=False):
    """One case, profile, repetition and scorer. Unknown is None. No field holds free text."""

    suite: str
    profile_id: str
    case_id: str
    outcome: Outcome
    repetition: int = 1
    scorer: str = "score"
    score: float | None = None
    """Finite. Only `pass`, `fail` and `scored` rows have one; a pass/fail scorer gives 1 or 0."""
    raw_score: str | None = None
    """The source's own short spelling of the score, such as `C`."""
    cluster: str | None = None
    """Cases of one cluster are not independent."""
    cached: bool | None = None
    """A replay, not a new observation."""
    rerun: bool | None = None

    # What is measured.
    case_revision: str | None = None
    prompt_sha256: str | None = None
    schema_sha256: str | None = None
    grader_sha256: str | None = None

    # What is being tested.
    protocol_revision: str | None = None
    repo_revision: str | None = None
    os: str | None = None
    arch: str | None = None
    toolchain: str | None = None
    host: str | None = None
    host_version: str | None = None
    model: str | None = None
    """As observed."""
    requested_model: str | None = None
    effort: str | None = None
    """As observed."""
    requested_effort: str | None = None
    adapter_version: str | None = None
    settings: str | None = None
    """The generation settings, as canonical JSON. A format 1 table has their hash."""

    # Telemetry of the call. The rows of its several scorers repeat it.
    duration_ms: float | None = None
    input_tokens: float | None = None
    """Without the cached ones."""
    output_tokens: float | None = None
    cached_tokens: float | None = None
    cost_usd: float | None = None
    agent_count: float | None = None
    telemetry_provenance: str | None = None
    """How the telemetry was counted, as canonical JSON."""

    # Where the row came from.
    source: str | None = None
    """The path of a file in the run's tree, which gives its object ID."""
    locator: str | None = None
    """The place inside that file, in its importer's terms."""

    # Only HOTL history entries have these.
    entry_id: str | None = None
    entry_status: str | None = None
    recorded_at: str | None = None
    campaign_status: str | None = None
    result_path: str | None = None
    terminal_outcome: str | None = None
    expected_outcome: str | None = None
    contract_failures: tuple[str, ...] | None = None
    post_completion_defects: int | None = None
    interventions: int | None = None
    retries: int | None = None
    evidence_refs: tuple[str, ...] | None = None
    extras: str | None = None
    """Unknown keys of the entry's identity objects and the result's environment, as canonical JSON."""

    # Added in format 2. They come last, since a `Row` can be built by position.
    case_name: str | None = None
    """What people call the case, where its ID does not say."""
    input_hash: str | None = None
    """Of the input alone, so that a case can be paired when its ID has moved."""
    prompt_version: str | None = None
    judge_model: str | None = None
    scored: bool | None = None
    """In a campaign: a wrong answer lowers a score, and does not disqualify the profile."""
    tags: dict[str, str] | None = None
    """Short names that group cases, such as `{"language": "de"}`."""


class ReportedMetric(msgspec.Struct, frozen=True, kw_only=True):
    """A figure from the source tool's own summary, beside what its rule gives on the rows."""

    suite: str
    profile_id: str
    scorer: str
    metric: str
    reported: float | None
    recomputed: float | None = None
    cases: int | None = None
    """Set on a scorer's mean, so that a summary with no rows can be judged."""
    standard_error: float | None = None


class RunInfo(msgspec.Struct, kw_only=True, omit_defaults=True):
    """What a table says of its run as a whole."""

    run_id: str
    origin: str
    """Where the results came from: `campaign`, `entries`, an importer's name, or what the caller calls it."""
    reader: str | None = None
    """The origin that derives this table from the stored files. None if the rows were handed in."""
    derivation: int
    """The version of that code."""
    recorded_at: str
    """When the run happened, as `YYYY-MM-DDTHH:MM:SSZ`."""
    status: Status = "completed"
    stop_reason: str | None = None
    campaign_run_id: str | None = None
    """The key under which a v1 report lists this run's entries."""
    context: RunContext = RunContext()
    supersedes: str | None = None
    revision: int = 1
    place: str | None = None
    """A hash of the path that the results were read from. Two runs from one path are no shards of one round."""
    occasion: str | None = None
    """The parts of that path that change from night to night, such as `night2`."""
    file_name: str | None = None
    folder_name: str | None = None
    """What stays from night to night of the names of the file and its nearest folder."""
    shard: int | None = None
    """The number of the shard that the path names."""
    inferred_profiles: bool = False
    """The profiles are named after the model or a folder, and not by the user. A new name may then be a rename."""
    scorers: dict[str, Scorer] = {}
    guessed_scorers: list[str] = []
    """Those that were taken for scores by their values alone. Nothing suggests which way they point."""
    unstated_outcomes: list[str] = []
    """The scorers whose outcomes only follow from their scores."""
    reported: list[ReportedMetric] = []
    facts: dict[str, str] = {}
    """Short identifiers that only this origin knows about."""


class _Stored(msgspec.Struct):
    table: int
    run: RunInfo
    rows: int
    columns: dict[str, msgspec.Raw]


class Column(msgspec.Struct, omit_defaults=True):
    """One column of a run table."""

    values: Sequence[Any]
    """With `codes`, the distinct values. Without, one for each row, or one for all rows."""
    codes: list[int] | None = None


Values = Sequence[Any] | Column

COLUMNS: tuple[str, ...] = Row.__struct_fields__[:-1]
"""Every field of `Row` but its tags."""
_LIST_COLUMNS = ("contract_failures", "evidence_refs")
_decode_column = msgspec.json.Decoder(Column).decode


class RunTable:
    """Held column by column. A stored column is decoded only when it is first asked for."""

    def __init__(self, info: RunInfo, size: int, columns: Mapping[str, Values | msgspec.Raw]) -> None:
        """Each list has one value for each row, or a single value for all. A column left out is all None."""
        self.info = info
        self.size = size
        self.version = TABLE_VERSION
        self._columns: dict[str, Column | msgspec.Raw] = {
            name: values if isinstance(values, Column | msgspec.Raw) else Column(values)
            for name, values in columns.items()
        }

    @classmethod
    def from_rows(cls, info: RunInfo, rows: Iterable[Row]) -> "RunTable":
        """Take the rows a batch at a time, so that a generator's never all exist at once."""
        columns: dict[str, list[Any]] = {}
        size, remaining = 0, iter(rows)
        while batch := list(map(msgspec.structs.astuple, islice(remaining, _BATCH_ROWS))):
            *fields, tags = zip(*batch, strict=True)
            named = dict(zip(COLUMNS, fields, strict=True))
            if any(tags) or len(columns) > len(COLUMNS):
                names = dict.fromkeys([*columns, *(f"{TAG}{key}" for row in tags if row for key in row)])
                keys = {name: name.removeprefix(TAG) for name in names if name.startswith(TAG)}
                named |= {name: tuple(row.get(key) if row else None for row in tags) for name, key in keys.items()}
            for name, values in named.items():
                held = columns.setdefault(name, [None if size else values[0]])
                if len(held) == 1:
                    if values.count(held[0]) == len(values):
                        continue
                    held *= size
                shared: dict[Any, Any] = {}  # In a large table, equal values should not each take memory.
                held.extend(map(shared.setdefault, values, values) if len(batch) == _BATCH_ROWS else values)
            size += len(batch)
            if size > MAX_ROWS:
                raise InputError(f"run {info.run_id!r} has more than {MAX_ROWS:,} rows: split it")
        return cls(info, size, columns)

    @classmethod
    def from_columns(cls, info: RunInfo, columns: Mapping[str, Values]) -> "RunTable":
        """Take whole columns, in which a single value stands for all rows."""
        sizes = (len(item.codes or item.values if isinstance(item, Column) else item) for item in columns.values())
        return cls(info, max(sizes, default=0), columns).compacted(*columns)

    @classmethod
    def decode(cls, data: bytes) -> "RunTable":
        try:
            stored = msgspec.json.decode(data, type=_Stored)
        except (ValueError, RecursionError) as error:
            raise DamageError("document-invalid", f"not a run table: {error}") from None
        if stored.table > TABLE_VERSION:
            raise InputError(f"run {stored.run.run_id!r} has a table of version {stored.table}: upgrade hotl-store")
        if not 0 <= stored.rows <= MAX_ROWS:
            raise DamageError("document-invalid", f"a run table cannot have {stored.rows} rows")
        table = cls(stored.run, stored.rows, stored.columns)
        table.version = stored.table
        return table

    @classmethod
    def joined(cls, info: RunInfo, tables: Sequence["RunTable"]) -> "RunTable":
        """Return the rows of all the tables, in order."""
        names = dict.fromkeys(name for table in tables for name in table.names)
        columns = {name: [value for table in tables for value in table.column(name)] for name in names}
        return cls(info, sum(table.size for table in tables), columns)

    @property
    def tags(self) -> list[str]:
        """The names of the tags that some row has. `column(TAG + name)` gives each row's value."""
        return sorted(name.removeprefix(TAG) for name in self._columns if name.startswith(TAG))

    @property
    def names(self) -> list[str]:
        """The names of all columns, the tags' too."""
        return [*COLUMNS, *(TAG + name for name in self.tags)]

    def changed(self, info: RunInfo | None = None, /, **columns: Values) -> "RunTable":
        """Return a table with this `info` and these columns in place of its own."""
        return RunTable(info or self.info, self.size, {**self._columns, **columns})

    def compacted(self, *names: str) -> "RunTable":
        """Return a table in which these columns hold each repeated value once, which speeds up all later work."""
        return self.changed(**{name: self._compact(name) for name in names if self.size})

    def without(self, *names: str) -> "RunTable":
        """Return a table in which these columns are empty."""
        return RunTable(self.info, self.size, {name: held for name, held in self._columns.items() if name not in names})

    def mapped(self, name: str, convert: Callable[[Any], Any]) -> Column:
        """Return a column with each of its values converted."""
        values, codes = self.held(name)
        converted = {value: convert(value) for value in set(values)}
        return Column(like(values, lambda page: list(map(converted.__getitem__, page))), codes)

    def encode(self) -> bytes:
        columns = {}
        for name in self.names if self.size else ():
            if isinstance(untouched := self._columns.get(name), msgspec.Raw):
                columns[name] = untouched
            elif (column := self._compact(name)).values != [None]:
                columns[name] = msgspec.Raw(msgspec.json.encode(column, enc_hook=list))
        return msgspec.json.encode(_Stored(TABLE_VERSION, self.info, self.size, columns), order="deterministic")

    def stored_columns(self) -> Iterator[tuple[str, Column]]:
        """Yield the columns that `encode` writes, one at a time."""
        columns = ((name, self._compact(name)) for name in sorted(self.names))
        return ((name, column) for name, column in columns if len(column.values) > 1 or column.values[0] is not None)

    def column(self, name: str) -> list[Any]:
        """One value for each row. Do not change the list."""
        values, codes = self.coded(name)
        if codes is not None:
            return [values[code] for code in codes]
        return values if len(values) == self.size else values * self.size

    def pages(self, name: str) -> Iterator[Sequence[Any]]:
        """Yield a column a few thousand rows at a time, so that a large table is never spelt out."""
        values, codes = self.held(name)
        if codes is not None:
            return (list(map(values.__getitem__, page)) for page in pages_of(codes))
        if len(values) == self.size:
            return pages_of(values)
        return ([values[0]] * len(page) for page in pages_of(range(self.size)))

    def coded(self, name: str) -> tuple[list[Any], list[int] | None]:
        """The column as stored: distinct values and each row's index, or else one value for each row or for all."""
        values, codes = self.held(name)
        return values if isinstance(values, list) else list(values), codes

    def held(self, name: str) -> tuple[Sequence[Any], list[int] | None]:
        """As `coded`, but the values of a large table may be `Packed`."""
        column = self._columns.get(name)
        if column is None:
            if name not in COLUMNS and not name.startswith(TAG):
                raise KeyError(name)
            return [None], None
        if isinstance(column, msgspec.Raw):
            column = self._columns[name] = _decode_column(column)
            if name in _LIST_COLUMNS:
                column.values = [value if value is None else tuple(value) for value in column.values]
        return column.values, column.codes

    def undecoded(self, name: str) -> object:
        """Return a column in a form that JSON can hold, without decoding it. Equal forms mean equal columns."""
        column = self._columns.get(name)
        return column if column is None or isinstance(column, msgspec.Raw) else self.coded(name)

    def distinct(self, name: str) -> set[Any]:
        return set(self.held(name)[0]) if self.size else set()

    def rows(self) -> Iterator[Row]:
        return map(Row, *map(self.column, COLUMNS), self.row_tags())

    def row(self, index: int) -> Row:
        """Return one row, without spelling out the columns of the others."""
        names, shared, varying = self._row_parts
        cells = shared.copy()
        for place, values, codes in varying:
            cells[place] = values[index if codes is None else codes[index]]
        tags = {name: value for name, value in zip(names, cells[len(COLUMNS) :], strict=True) if value is not None}
        return Row(*cells[: len(COLUMNS)], tags or None)  # type: ignore[call-arg]

    @cached_property
    def _row_parts(self) -> tuple[list[str], list[Any], list[tuple[int, Sequence[Any], list[int] | None]]]:
        """The tags' names, a value from each column, and the place and content of each column that varies."""
        held = list(map(self.held, self.names))
        varying = [(place, values, codes) for place, (values, codes) in enumerate(held) if len(values) > 1]
        return self.tags, [values[0] for values, _ in held], varying

    def row_tags(self) -> list[dict[str, str] | None]:
        """Return each row's tags. Rows with the same tags share one dict."""
        names = self.tags
        rows = list(zip(*(self.column(TAG + name) for name in names), strict=True)) or [()] * self.size
        tags = {
            row: {name: value for name, value in zip(names, row, strict=True) if value is not None} or None
            for row in set(rows)
        }
        return list(map(tags.__getitem__, rows))

    def where(self, name: str, values: Container[Any]) -> list[int]:
        """Return the indexes of the rows whose column has one of these values."""
        return [index for index, value in enumerate(self.column(name)) if value in values]

    def _compact(self, name: str) -> Column:
        values, codes = self.held(name)
        if codes is not None or (isinstance(values, Packed) and self.size > _LARGE):
            return Column(values, codes)
        values = values if isinstance(values, list) else list(values)
        distinct = dict.fromkeys(values)
        if len(distinct) == 1:
            return Column(values[:1])
        if len(distinct) * 2 > len(values):
            return Column(values)
        code_of = {value: code for code, value in enumerate(distinct)}
        return Column(list(distinct), list(map(code_of.__getitem__, values)))
