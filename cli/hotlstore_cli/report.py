"""`report`."""

import sys
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from hotlstore_cli.common import format_option, optional_store_argument, progress_bar, warn
from hotlstore_cli.compare import JOBS, emit_rendered, evidence_option, margin_option, start_numpy
from hotlstore_cli.output import open_output
from hotlstore_cli.run_options import branch_option

_FORMAT_OF_SUFFIX = {".html": "html", ".htm": "html", ".md": "markdown", ".json": "json", ".txt": "text"}


@click.command()
@optional_store_argument
@click.option("--last", type=click.IntRange(min=1), metavar="N", help="List only the N latest runs.")
@click.option("--since", metavar="DATE", help="List only the runs from this date or time on (UTC).")
@branch_option
@margin_option
@format_option("markdown", "html", json_when_piped=True)
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write to this file, by default in the format of its suffix: .html, .md, .json or .txt.",
)
@evidence_option
@click.option("--save", "target", metavar="STORE", help="Keep the JSON report in this store, under its SHA-256.")
def report(
    store: str, output_format: Any, output: Path | None, with_evidence: bool, target: str | None, **options: Any
) -> None:
    """Report verdicts, drift, flaky cases and trends.

    Exits 1 only if a run is damaged. To gate on the verdicts, use `compare`.

    \b
    Example:
      hotl-store report evidence
      hotl-store report evidence --output report.html
    """
    if output and click.get_current_context().get_parameter_source("output_format") is ParameterSource.DEFAULT:
        output_format = _FORMAT_OF_SUFFIX.get(output.suffix.lower())
        if output_format is None:
            raise click.UsageError(
                f"{output.name!r} names no format: end it in .html, .md, .json or .txt, or give --format"
            )
    start_numpy()
    from hotlstore.reports.reporting import stream_report

    with progress_bar("Reading runs") as progress:
        rendered = stream_report(
            store, output_format, with_evidence=with_evidence, progress=progress, jobs=JOBS, **options
        )
    if target is not None:
        from hotlstore.runs.documents import save_long_document

        saved = rendered if output_format == "json" else stream_report(store, "json", **options)
        saved_id = save_long_document(target, "report", lambda: map(str.encode, saved.pieces()))
        warn(f"the JSON report is object {saved_id}", "saved")
    if output:
        with open_output(output) as file:
            file.writelines(map(str.encode, rendered.pieces()))
    else:
        for piece in rendered.pieces():
            emit_rendered(output_format, piece)
    for problem in rendered.comparison.damage:
        warn(f"[{problem.code}] {problem.message}. Left out: {', '.join(problem.runs) or 'unknown runs'}", "damage")
    sys.exit(1 if rendered.comparison.damage else 0)
