"""`compare` and `baseline`."""

import os
import sys
from collections.abc import Callable
from typing import Any

import click

from hotlstore_cli.common import (
    Command,
    emit,
    emit_bytes,
    emit_text,
    format_option,
    optional_store_argument,
    progress_bar,
    store_argument,
    warn,
)
from hotlstore_cli.run_options import branch_option

JOBS = min(os.cpu_count() or 1, 8) if sys.platform == "linux" else 1
"""Elsewhere, the system's maths library is not safe to use after a fork."""
_WARNINGS_SHOWN = 5

margin_option = click.option(
    "--margin",
    type=float,
    metavar="DROP",
    help="The drop that `no_worse` must rule out, in the score's units. Default: 0.05, or 5% of the scores' range.",
)
evidence_option = click.option(
    "--evidence",
    "with_evidence",
    is_flag=True,
    help="With --format html or markdown: include broken cases' inputs and outputs.",
)


_JUDGING_OPTIONS: tuple[Callable[[Any], Any], ...] = (
    click.option("--baseline", metavar="RUN_ID", help="Compare with this run alone, not with the history."),
    click.option("--baseline-profile", metavar="ID", help="Compare two profiles: the one in use."),
    click.option("--candidate-profile", metavar="ID", help="Compare two profiles: the one to judge."),
    click.option("--scorer", "scorers", metavar="NAME", multiple=True, help="Only this scorer. Repeatable."),
    margin_option,
    click.option("--strict/--no-strict", default=None, help="Fail unless every verdict is no_worse or improved."),
    click.option(
        "--must-pass", metavar="CASE", multiple=True, help="Fail if this case did not pass. Takes *. Repeatable."
    ),
    click.option("--pair-edited", is_flag=True, help="Pair cases by ID alone, and never by their input."),
    format_option("markdown", "html"),
    evidence_option,
)


def judging_options(command: Command) -> Command:
    """Add the options that `gate` and `compare` share."""
    for option in reversed(_JUDGING_OPTIONS):
        command = option(command)
    return command


@click.command()
@optional_store_argument
@branch_option
@click.option("--candidate", metavar="RUN_ID", help="Judge this run, not the newest.")
@click.option("--suite", "suites", metavar="NAME", multiple=True, help="Only this suite. Repeatable.")
@click.option("--profile", "profiles", metavar="ID", multiple=True, help="Only this profile. Repeatable.")
@judging_options
def compare(store: str, output_format: Any, **options: Any) -> None:
    """Say whether it got worse, since when and why.

    Judges the newest round of each suite, profile and scorer against its history, and a branch against main. Exits 1
    on a regression, an outage, a failed must-pass case or a damaged run. `gate` records results and judges them.

    \b
    Example:
      hotl-store compare evidence
      hotl-store compare evidence --baseline main-412 --candidate pr-97 --format markdown
      hotl-store compare evidence --baseline-profile large --candidate-profile small
    """
    start_numpy()
    from hotlstore.reports.reporting import render_comparison

    with progress_bar("Reading runs") as progress:
        rendered = render_comparison(store, output_format, progress=progress, jobs=JOBS, **options)
    emit_rendered(output_format, rendered.text)
    emit_warnings(rendered.comparison.warnings)
    sys.exit(0 if rendered.comparison.passed else 1)


@click.command()
@store_argument
@click.argument("run_id")
@click.option("--reason", required=True, metavar="TEXT", help="Why this level is acceptable. It is kept for ever.")
@click.option("--suite", metavar="NAME", help="Only for this suite.")
@click.option("--profile", "profile_id", metavar="ID", help="Only for this profile.")
@branch_option
@format_option()
def baseline(store: str, run_id: str, reason: str, output_format: str, **scope: str | None) -> None:
    """Accept a run's level as the new baseline.

    From then on, runs are judged against this run and those after it. Name the run at which the new level began, to
    keep the most history. The decision is a record in the log. It prints the failures that it ends.

    \b
    Example:
      hotl-store baseline evidence nightly/monday --reason "The cheaper model is worth two points"
    """
    start_numpy()
    from msgspec.structs import asdict

    from hotlstore.reports.reporting import accept_and_review
    from hotlstore.reports.text import acceptance_text

    accepted, forgiven = accept_and_review(store, run_id, reason, **scope)
    emit(output_format, {**asdict(accepted), "forgiven": forgiven}, lambda _: acceptance_text(accepted, forgiven))


def start_numpy() -> None:
    """Import NumPy the quick way."""
    # Starting OpenBLAS's thread pool takes longer than all the sums that it would share.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Deep in a chain of imports it can take 40 ms longer, as Python maps and unmaps a block of its stack at each call.
    import numpy  # noqa: F401


def emit_rendered(output_format: str, text: str) -> None:
    if output_format == "text":
        emit_text(text.removesuffix("\n"))
    else:
        emit_bytes([text.encode()])


def emit_warnings(warnings: list[str]) -> None:
    for message in warnings[:_WARNINGS_SHOWN]:
        warn(message)
    if len(warnings) > _WARNINGS_SHOWN:
        warn(f"and {len(warnings) - _WARNINGS_SHOWN:,} more: `--format json` lists them")
