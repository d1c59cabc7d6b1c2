"""`gate`: record some files, and judge exactly them."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, cast

from hotlstore.analysis.verdicts.lineup import Given
from hotlstore.importers.imported import Imported, Unread
from hotlstore.importers.ingest import PathLike, import_files
from hotlstore.importers.paths import Whereabouts
from hotlstore.reports.comparison import Comparison, NotJudged
from hotlstore.reports.judging import CompareOptions, Intake, Judged, JudgingOptions, judge, rules_from
from hotlstore.runs.context import MAIN
from hotlstore.runs.origin import Texts
from hotlstore.runs.refs import as_store
from hotlstore.runs.run import Run
from hotlstore.runs.selection import all_runs, find_run, select
from hotlstore.runs.table import RunTable
from hotlstore.store import Location, Store
from hotlstore.support.errors import InputError
from hotlstore.support.times import DAY_MS, now_ms, to_ms

_LONGEST_RETRY_MS = DAY_MS // 2


def gate(store: Store | Location, paths: PathLike | Iterable[PathLike], **options: Any) -> Comparison:
    """Record these files and folders, and judge their results against main's history. `passed` is the gate.

    It takes the keywords of `import_files`, and those of `compare` but for `candidate`, `suites` and `profiles`.
    With `dry_run`, nothing is written. A file that cannot be read is one of the `problems`.
    """
    return record_and_judge(store, paths, **options)[0].comparison


def record_and_judge(
    store: Store | Location, paths: PathLike | Iterable[PathLike], **options: Any
) -> tuple[Judged, Imported]:
    """Do what `gate` does, and keep what the import found and the series behind the verdicts."""
    judging = cast(
        CompareOptions, {name: options.pop(name) for name in options.keys() & JudgingOptions.__annotations__}
    )
    judging["settings"] = settings = rules_from(judging).settings  # Bad options are refused before anything is written.
    paths = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    opened = as_store(store, create=True)
    if (baseline := judging.get("baseline")) is not None:
        judging["baseline"] = find_run(opened, baseline, options.get("branch")).run_id  # `latest` is about to move.
    size = opened.state.size
    new: set[str] = set()
    unstored: dict[str, RunTable] = {}
    evidence: dict[str, Texts] = {}

    def take(table: RunTable, texts: Texts) -> None:
        new.add(table.info.run_id)
        if options.get("dry_run"):
            unstored[table.info.run_id], evidence[table.info.run_id] = table, texts

    imported = import_files(
        opened,
        paths,
        gated=True,
        settings=settings,
        on_table=take,
        progress=judging.get("progress"),
        **options,
    )
    for file in _failed_attempts(imported):
        imported.ignored.remove(file)
        imported.failed.append(file)
    run_ids = [run.run_id for run in imported.runs if not run.other_branch]
    if imported.registries:
        run_ids += _registry_runs(opened, size, imported.dry_run)
    elif not run_ids:
        raise InputError("\n".join(f"{file.path}: {file.cause}" for file in imported.failed))
    unread = [NotJudged("unreadable", file.path, file.cause) for file in imported.failed]
    unread += [NotJudged("no_results", file.path, file.cause) for file in imported.ignored]
    unread += [
        NotJudged("history" if run.other_branch == MAIN else "filtered", run.run_id, run.notes[0])
        for run in imported.runs
        if run.other_branch
    ]
    # Reruns are on the branch of the run that they recheck.
    last = run_ids[-1]
    judging["branch"] = unstored[last].info.context.branch if last in unstored else find_run(opened, last).branch
    if not (new or imported.registries or imported.failed):
        _refuse_leftovers(opened, imported, judging["branch"])
    lone_file = len(paths) == 1 and Path(paths[0]).is_file()
    round_declared = bool(options.get("round") or os.environ.get("HOTL_ROUND"))
    given = Given(dict.fromkeys(run_ids), new, lone_file, round_declared, not lone_file or judging["branch"] != MAIN)
    judged = judge(opened, Intake(given, unstored, evidence, unread, imported.dry_run), **judging)
    if not (new or imported.registries):
        judged.comparison.warnings.append("These results were stored before. If the evals just ran, they wrote none.")
    return judged.named(store), imported


def _refuse_leftovers(store: Store, imported: Imported, branch: str | None) -> None:
    """A harness that is killed leaves last night's file in place, which must not pass for tonight's."""
    paths = {run.run_id: Path(run.path) for run in imported.runs if Path(run.path).is_file()}
    runs = select(store, branch=branch)
    last = max((run for run in runs if run.run_id in paths), key=lambda run: run.number, default=None)
    if not (last and last.gate and now_ms() - to_ms(last.stored_at) > _LONGEST_RETRY_MS):
        return
    is_newest = not any(run.number > last.number and run.suites == last.suites for run in runs)
    if is_newest and last.keys.get("modified") == Whereabouts.of(paths[last.run_id]).keys["modified"]:
        raise InputError(
            f"{paths[last.run_id]} has not been written since it was gated on {last.stored_at[:10]}, and nothing else "
            "is new: check that the evals ran. `hotl-store compare` gives the last verdict again"
        )


def _failed_attempts(imported: Imported) -> list[Unread]:
    """Return the files with no results that are named like the others and are newer, as after a crash."""
    if not imported.ignored:
        return []
    results = [Whereabouts.of(path) for run in imported.runs if (path := Path(run.path)).is_file()]

    def is_newest(file: Whereabouts) -> bool:
        alike = [
            other.moment_ms for other in results if (other.kind, other.path.suffix) == (file.kind, file.path.suffix)
        ]
        return bool(alike) and file.moment_ms > max(alike)

    return [
        file for file in imported.ignored if Path(file.path).is_file() and is_newest(Whereabouts.of(Path(file.path)))
    ]


def _registry_runs(store: Store, size_before: int, dry_run: bool) -> list[str]:
    """Return the runs that a HOTL registry has just added to."""
    runs: list[Run] = [run for run in all_runs(store) if run.binding.records[-1].number > size_before]
    if dry_run or not runs:
        raise InputError(
            "`gate` can judge only the entries that a registry adds to the store: use `import` and `compare`"
        )
    return [run.run_id for run in runs]
