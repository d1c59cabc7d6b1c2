"""From what an importer read, and what the user added, to a checked run table."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec
from msgspec.structs import replace

from hotlstore.importers.base import DEFAULT_PROFILE, Importer, Options, Reading
from hotlstore.importers.file_names import DEFAULT_SUITE, suite_in_name, time_in_name
from hotlstore.importers.plain.column_names import normal
from hotlstore.runs.names import with_safe_names
from hotlstore.runs.outcomes import with_outcomes
from hotlstore.runs.record import RESULTS
from hotlstore.runs.scorers import Scorer
from hotlstore.runs.table import Column, RunInfo, RunTable, worst_status
from hotlstore.runs.tags import without_free_text_tags
from hotlstore.support.errors import InputError

UNNAMED = "unnamed"


class Part(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How one file's rows came to be in a run's table. It is stored with the run."""

    format: str
    file: str
    companions: list[str] = []
    prefix: str = RESULTS
    """The folder of the run's tree that holds the files."""
    options: Options
    folder: str | None = None
    """The name for a suite or profile that the file leaves unnamed."""
    name_time: str | None = None
    """A date in the file's name, where the name alone does not settle how to read it."""
    folder_time: str | None = None


@contextmanager
def reading_as(name: str) -> Iterator[None]:
    """Turn a reader's failure into an `InputError`: other tools' files may hold any value in place of the expected."""
    try:
        yield
    except RecursionError:
        raise InputError("the content is nested too deeply") from None
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        raise InputError(f"not laid out as {name} results are: {str(error)[:200]}") from error


def derive_table(importer: Importer, reading: Reading, part: Part) -> RunTable:
    """Make one file's table, as yet unchecked and without its run ID, and without a time if nothing states one."""
    options = part.options
    info = RunInfo(
        run_id=UNNAMED,
        origin=importer.NAME,
        reader=importer.NAME,
        derivation=importer.DERIVATION,
        recorded_at="",
        status=reading.status,
        scorers=dict(reading.scorers),
        file_name=suite_in_name(part.file),
        guessed_scorers=reading.guessed_scorers,
        reported=reading.reported,
        facts=dict(reading.facts),
    )
    if isinstance(reading.rows, dict):
        table = RunTable.from_columns(info, reading.rows)
    else:
        table = RunTable.from_rows(info, reading.rows)
    info.facts["time_from"], info.recorded_at = _time(table, reading, part)
    if not table.size:
        info.facts["summary_only"] = "true"
    table = table.changed(source=table.mapped("source", lambda name: part.prefix + (name or part.file)))
    profiles = _series_names(table, "profile_id")
    info.inferred_profiles = (reading.inferred_profiles or profiles == {DEFAULT_PROFILE}) and not options.profiles
    table = with_safe_names(_renamed(without_free_text_tags(table), *_with_folder(table, part)))
    lower = set(map(normal, options.lower_is_better))
    scorers = _series_names(table, "scorer")
    return with_outcomes(table, {name: Scorer(higher_is_better=False) for name in scorers if normal(name) in lower})


def joined(tables: Sequence[RunTable]) -> RunTable:
    """Make one run's table of those of its files. A case that several of them hold gets further repetitions."""
    if len(tables) == 1:
        return tables[0]
    infos = [table.info for table in tables]
    info = replace(
        infos[0],
        derivation=sum({info.reader: info.derivation for info in infos}.values()),
        recorded_at=min(filter(None, (info.recorded_at for info in infos)), default=""),
        status=worst_status({info.status for info in infos}),
        inferred_profiles=any(info.inferred_profiles for info in infos),
        scorers={name: scorer for info in infos for name, scorer in info.scorers.items()},
        guessed_scorers=sorted({name for info in infos for name in info.guessed_scorers}),
        unstated_outcomes=sorted({name for info in infos for name in info.unstated_outcomes}),
        reported=[metric for info in infos for metric in info.reported],
    )
    done: dict[tuple[str, ...], int] = defaultdict(int)
    repetitions: list[int] = []
    for table in tables:
        cases = list(zip(*map(table.column, ("suite", "profile_id", "case_id", "scorer")), strict=True))
        numbers = [done[case] + number for case, number in zip(cases, table.column("repetition"), strict=True)]
        for case, number in zip(cases, numbers, strict=True):
            done[case] = max(done[case], number)
        repetitions += numbers
    return RunTable.joined(info, tables).changed(repetition=repetitions)


def _time(table: RunTable, reading: Reading, part: Part) -> tuple[str, str]:
    """Return where the run's time comes from, and the time. A date that is part of a model's name is not the run's."""
    models = _series_names(table, "profile_id") | table.distinct("requested_model") | table.distinct("model")
    named = " ".join(map(str, models)).replace("-", "")
    times = {"option": part.options.recorded_at, "content": reading.recorded_at}
    for where, time in (("file name", time_in_name(part.file) or part.name_time), ("folder name", part.folder_time)):
        if time and time[:10].replace("-", "") not in named:
            times[where] = time
    return next(((where, time) for where, time in times.items() if time), ("file time", ""))


def _series_names(table: RunTable, column: str) -> set[str]:
    return table.distinct(column) or {getattr(metric, column) for metric in table.info.reported} - {""}


def _with_folder(table: RunTable, part: Part) -> tuple[dict[str, str], dict[str, str]]:
    """Return the renames of suites and of profiles: the user's, or else the folder's name for one that has none."""
    suites, profiles = part.options.suites, part.options.profiles
    if part.folder and not profiles and _series_names(table, "profile_id") == {DEFAULT_PROFILE}:
        return suites, {"": part.folder}
    if part.folder and not suites and _series_names(table, "suite") == {DEFAULT_SUITE}:
        return {"": part.folder}, profiles
    return suites, profiles


def _renamed(table: RunTable, suite_renames: dict[str, str], profile_renames: dict[str, str]) -> RunTable:
    suites = _new_names(_series_names(table, "suite"), suite_renames)
    profiles = _new_names(_series_names(table, "profile_id"), profile_renames)
    if len(set(profiles.values())) < len(profiles):
        raise InputError(
            f"--profile would merge profiles of this file ({', '.join(sorted(profiles)[:10])}): "
            "rename them one by one, with --profile OLD=NEW"
        )
    merged = len(set(suites.values())) < len(suites)
    table.info.reported = [
        replace(
            metric,
            suite=suites.get(metric.suite, metric.suite),
            profile_id=profiles.get(metric.profile_id, metric.profile_id),
            metric=f"{metric.metric} of {metric.suite}" if merged else metric.metric,
        )
        for metric in table.info.reported
    ]
    columns: dict[str, list[Any] | Column] = {
        "suite": table.mapped("suite", suites.get),
        "profile_id": table.mapped("profile_id", profiles.get),
    }
    if merged:  # Suites often number their cases alike.
        columns["case_id"] = list(map("/".join, zip(table.column("suite"), table.column("case_id"), strict=True)))
    return table.changed(**columns)


def _new_names(names: set[str], renames: dict[str, str]) -> dict[str, str]:
    return {name: renames.get(name) or renames.get("") or name for name in names}
