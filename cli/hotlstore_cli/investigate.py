"""`case` and `diff`."""

import sys
from typing import Any

import click

from hotlstore_cli.common import Command, emit, format_option, progress_bar, store_argument
from hotlstore_cli.compare import start_numpy
from hotlstore_cli.look import open_store, warn_of
from hotlstore_cli.run_options import branch_option


def _series_options(command: Command) -> Command:
    for option in (
        format_option(),
        branch_option,
        click.option("--scorer", "scorers", metavar="NAME", multiple=True, help="Only this scorer. Repeatable."),
        click.option("--profile", "profiles", metavar="ID", multiple=True, help="Only this profile. Repeatable."),
        click.option("--suite", "suites", metavar="NAME", multiple=True, help="Only this suite. Repeatable."),
    ):
        command = option(command)
    return command


@click.command()
@store_argument
@click.argument("case_id", metavar="CASE")
@click.option("--last", type=click.IntRange(min=1), metavar="N", help="Only the N latest runs that have the case.")
@click.option("--since", metavar="DATE", help="Only runs from this date or time on (UTC).")
@click.option("--all", "whole", is_flag=True, help="Do not cut long texts short.")
@_series_options
def case(store: str, case_id: str, whole: bool, output_format: str, **filters: Any) -> None:
    """Follow one case across runs.

    CASE is its ID or its name. Gives its score, answer and the grader's reason in each run, and folds the runs in
    which nothing changed.

    \b
    Example:
      hotl-store case evidence refund-05
    """
    from hotlstore.evidence.answers_text import case_history_text
    from hotlstore.evidence.case_history import case_history

    with progress_bar("Reading runs") as progress:
        history = case_history(store, case_id, progress=progress, **filters)
    emit(output_format, history, lambda found: case_history_text(found, whole=whole))
    warn_of(history.damage)
    sys.exit(1 if history.damage else 0)


@click.command()
@store_argument
@click.argument("before", metavar="RUN_A")
@click.argument("after", metavar="RUN_B")
@click.option("--case", "case_id", metavar="CASE", help="Only this case, whole, whether or not it changed.")
@click.option("--all", "whole", is_flag=True, help="Show every case, and do not cut long texts short.")
@_series_options
def diff(store: str, before: str, after: str, whole: bool, output_format: str, **filters: Any) -> None:
    """Show which answers broke between two runs.

    Cases are grouped by the error or the grader's reason that they share. Removed words are marked [-so-], and added
    ones {+so+}. A run is named by its ID, a unique start of that, or `latest`.

    \b
    Example:
      hotl-store diff evidence nightly/monday latest
    """
    start_numpy()
    from hotlstore.evidence.answers_text import diff_text
    from hotlstore.evidence.diff import diff_runs

    limit = None if whole or filters["case_id"] is not None else 10
    found = diff_runs(open_store(store), before, after, words=output_format == "json", **filters)
    emit(output_format, found, lambda found: diff_text(found, limit=limit))
