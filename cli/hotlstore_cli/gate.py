"""The `gate` command."""

import sys
from typing import Any

import click

from hotlstore_cli.common import progress_bar, store_argument, warn
from hotlstore_cli.compare import JOBS, emit_rendered, emit_warnings, judging_options, start_numpy
from hotlstore_cli.importing import import_options


@click.command()
@store_argument
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@import_options
@judging_options
def gate(store: str, paths: tuple[str, ...], output_format: Any, with_evidence: bool, **options: Any) -> None:
    """Record results, and fail if they are worse.

    Reads whatever `import` reads, and judges exactly those results against main's history. A pull request's results go
    on its branch, and never join that history. With --dry-run nothing is written, so read access is enough.
    Exits 0 if they were judged and are not worse, 1 if the gate fails, and 2 if a file cannot be read.

    \b
    Example:
      hotl-store gate evidence results/
      hotl-store gate s3://team/evals junit.xml --branch fix-refunds --dry-run --format markdown
    """
    start_numpy()
    from hotlstore.importers.text import difference_warnings
    from hotlstore.reports.gating import record_and_judge
    from hotlstore.reports.reporting import check_format, render
    from hotlstore.support.terminal import printable

    check_format(output_format, with_evidence)
    with progress_bar("Judging") as progress:
        judged, imported = record_and_judge(store, paths, progress=progress, jobs=JOBS, **options)
    emit_rendered(output_format, render(judged, None, output_format, with_evidence))
    emit_warnings([*(text for run in imported.runs for text in difference_warnings(run)), *judged.comparison.warnings])
    for file in imported.failed:
        warn(f"{printable(file.path)}: {file.cause}", "error")
    sys.exit(2 if imported.failed else 0 if judged.comparison.passed else 1)
