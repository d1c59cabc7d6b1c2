"""The view model for a terminal."""

from collections import Counter
from collections.abc import Container

from hotlstore.analysis.verdicts.verdict import Verdict
from hotlstore.reports import sentences, view
from hotlstore.reports.comparison import Comparison
from hotlstore.reports.documents import Digested
from hotlstore.runs.baselines import Acceptance
from hotlstore.support.terminal import columns, counted

_NAMES = 5
_ROWS = 20
_QUIET_ROWS = 8
_DETAILS = 5
_REPORT_NAMES = 3
_REPORT_DETAILS = 2
_REPORT_LINES = 2
_REPORT_LABELS = ("Why", "Slice", "Changed", "Error", "Broke", "Coverage", "Diff")


def comparison_text(comparison: Comparison, store: str) -> str:
    overview = view.overview(comparison, None, store, names=_NAMES)
    explained = [row for row in overview.rows if row.explanation][:_DETAILS]
    lines = [*_heading(overview), *_table(overview.rows, _ROWS), *(line for row in explained for line in _details(row))]
    if overview.declarations:
        lines += ["", "To settle what the gate could not tell, add to hotl.toml:", "", *overview.declarations[:_ROWS]]
    if commands := dict.fromkeys(filter(None, (row.explanation.accept for row in explained if row.explanation))):
        lines += ["", "If this is intended, accept it:", *(f"  {command}" for command in commands)]
    return "\n".join([*lines, "", overview.settings] if overview.settings else lines)


def acceptance_text(accepted: Acceptance, forgiven: list[Verdict]) -> str:
    lines = [f"Accepted {accepted.run_id} as the baseline (record {accepted.record})."]
    lines += [f"No longer fails: {''.join(sentences.sentence(verdict))}" for verdict in forgiven]
    return "\n".join(lines if forgiven else [*lines, "It ends no regression or outage."])


def report_text(report: Digested, store: str) -> str:
    """Fit the most urgent of everything on one screen."""
    overview = view.overview(report.comparison, report, store, names=_REPORT_NAMES, lines=_REPORT_LINES)
    lines = [*_heading(overview), overview.span, *_table(overview.rows, _QUIET_ROWS)]
    for row in [row for row in overview.rows if row.tone == "bad"][:_REPORT_DETAILS]:
        lines += _details(row, _REPORT_LABELS)
    lines.append("")
    for title, found in overview.sections:
        lines += [title, *(f"  {''.join(words)}" for words in found)]
    if head := report.comparison.head:
        lines.append(f"Store at record {head.number}: {head.sha256}")
    return "\n".join(lines)


def _heading(overview: view.Overview) -> list[str]:
    problems = [f"  {''.join(words)}" for words in overview.problems[:_ROWS]]
    return [f"{overview.status}: {''.join(overview.headline)}", *problems, *filter(None, ["".join(overview.judged)])]


def _details(row: view.Row, only: Container[str] | None = None) -> list[str]:
    details = row.explanation.details if row.explanation else []
    cells = ([label, "".join(words)] for label, words in details if only is None or label in only)
    return ["", f"{''.join(row.name)}: {row.label}", *columns(cells, "  ")]


def _table(rows: list[view.Row], most: int) -> list[str]:
    shown = rows if len(rows) <= _QUIET_ROWS else [row for row in rows if not row.is_quiet][:most]
    cells = [
        [
            row.label.upper() if row.tone == "bad" else row.label,
            "".join(row.name),
            row.latest,
            row.change,
            row.coverage,
            row.since,
        ]
        for row in shown
    ]
    since = "SINCE" if any(row.since for row in shown) else ""
    heading = ["VERDICT", "SUITE / PROFILE / SCORER", "LATEST", "CHANGE [95%]", "SCORED", since]
    lines = ["", *columns([heading, *cells])] if shown else []
    if rest := Counter(row.label for row in rows) - Counter(row.label for row in shown):
        count = counted(rest.total(), *["more series" if shown else "series"] * 2)
        lines.append(
            f"{count}: {', '.join(f'{n:,} {label}' for label, n in rest.items())}. `--format json` lists them."
        )
    return lines
