"""What a comparison says beside its verdicts: what it did not judge, what else is wrong, and what to declare."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime

import numpy as np
from msgspec.structs import replace

from hotlstore.analysis.stats.arrays import Floats
from hotlstore.analysis.verdicts.decide import Judgement
from hotlstore.analysis.verdicts.lineup import ALL_SUITES
from hotlstore.analysis.verdicts.observations import Digest
from hotlstore.analysis.verdicts.rounds import DAY, rhythm_of
from hotlstore.analysis.verdicts.rules import Rules
from hotlstore.analysis.verdicts.scales import conventional_range
from hotlstore.analysis.verdicts.verdict import MEASURES, Reason, SharedError, Verdict
from hotlstore.reports.comparison import NotJudged, Omission
from hotlstore.reports.run_reader import RunReader
from hotlstore.runs.baselines import Acceptance
from hotlstore.runs.context import MAIN
from hotlstore.runs.origin import StoredRun, Texts
from hotlstore.runs.settings import Settings
from hotlstore.support.errors import HotlError
from hotlstore.support.times import to_ms

_OMISSIONS: dict[Reason, Omission] = {
    "replayed": "replayed",
    "first_run": "first_run",
    "no_history": "first_run",
    "no_scores": "no_scores",
    "untestable": "untestable",
}
_OVERDUE_ROUNDS = 4
_OVERDUE_SECONDS = 7 * DAY
_VERDICTS_EXAMINED = 3
_CASES_EXAMINED = 12
_FEWEST_SHARING = 3
# From a failure only the kind of error is taken, since verdicts are posted where answers must not be.
_ERROR_KIND = re.compile(r"\b(?!Assertion)[A-Z]\w{2,60}(?:Error|Exception|Timeout|Exceeded)\b")
_VAGUE_KINDS = ("APIError", "APIStatusError", "HTTPError", "HTTPStatusError", "ClientError")
_CANCELLED = "CancelledError"
_LONGEST_ERROR = 80


def not_judged(found: Sequence[Judgement], given: Sequence[Digest], reader: RunReader) -> Iterator[NotJudged]:
    for verdict, series in found:
        if verdict.stale or verdict.outage:
            continue
        if omission := next((why for reason, why in _OMISSIONS.items() if reason in verdict.reasons), None):
            yield NotJudged(omission, " / ".join(series.key))
    on_branch = [series.rounds for _, series in found if series.rounds[-1].info.context.branch != MAIN]
    compared = {item.key for rounds in on_branch for item in rounds}
    for digest in filter(None, map(reader.digest, sorted({rounds[-2].run_id for rounds in on_branch if rounds[1:]}))):
        left = [
            key
            for key, item in digest.observations.items()
            if item.stored not in compared and reader.rules.selection.holds(key)
        ]
        yield from (NotJudged("not_run", " / ".join(key)) for key in left)
    judged = {run_id for verdict, _ in found for run_id in verdict.run_ids}
    if others := [digest.info.run_id for digest in given if digest.info.run_id not in judged and digest.observations]:
        rounds = (item for _, series in found for item in series.earlier_rounds().rounds)
        history = {run_id for item in rounds for run_id in item.run_ids}
        yield from (NotJudged("history" if run_id in history else "filtered", run_id) for run_id in others)
    measured = [item.usage for _, series in found for item in series.rounds]
    yield from (NotJudged("unmeasured", measure) for measure in unmeasured_limits(reader.rules.settings, measured))
    newest = {suite: digest for digest in given or reader.digests for suite, _ in digest.muted}
    for suite, case_id in sorted({case for digest in given or newest.values() for case in digest.muted}):
        yield NotJudged("muted", case_id, suite)


def unmeasured_limits(settings: Settings, usages: Sequence[Floats | None]) -> list[str]:
    """Return the measures that have a limit, and that none of these results record."""
    return [
        measure
        for at, measure in enumerate(MEASURES)
        if getattr(settings.limits, measure) and all(usage is None or np.isnan(usage[at]).all() for usage in usages)
    ]


def problems(
    verdicts: Sequence[Verdict],
    newest: Sequence[Digest],
    accepted: Sequence[Acceptance],
    rules: Rules,
    branch: str,
    unread: Sequence[NotJudged] | None,
) -> list[str]:
    """`newest` holds the runs that were given, or else the branch's last. `unread` is None unless files were given."""
    found = [f"`{item.name}` could not be read: `{item.detail}`" for item in unread or () if item.why == "unreadable"]
    excused = {item.run_id for item in accepted}
    found += [
        f"The run `{digest.info.run_id}` has no results at all. Run it again, or accept it with `hotl-store baseline`."
        for digest in newest
        if not (digest.observations or digest.muted or digest.info.run_id in excused)
    ]
    passing = {verdict.run_id for verdict in verdicts} if not any(item.fails_gate for item in verdicts) else set()
    found += [
        f"The run `{digest.info.run_id}` did not finish. Run it again, or accept it with `hotl-store baseline`."
        for digest in newest
        if digest.info.status != "completed" and digest.info.run_id in passing - excused
    ]
    scored = any(verdict.latest_score is not None or verdict.fails_gate for verdict in verdicts)
    if found or scored:
        return found
    if any(digest.muted for digest in newest):
        return ["Every case is muted, so nothing was judged."]
    if unread is not None:
        return ["The files hold no score to judge."]
    if branch != MAIN:
        return [f"The branch `{branch}` has no results to judge."]
    return ["There is nothing to judge, and a strict gate needs proof."] if rules.settings.strict else []


def warnings(found: Sequence[Judgement], rules: Rules, reader: RunReader) -> list[str]:
    newest = {series.key.suite: series.rounds for _, series in sorted(found, key=lambda item: item[0].recorded_at)}
    newest.pop(ALL_SUITES, None)
    now = datetime.now(UTC).timestamp()
    overdue = [
        f"The newest run of `{suite}` is from {rounds[-1].info.recorded_at[:10]}, though it used to run more often."
        for suite, rounds in newest.items()
        if now - to_ms(rounds[-1].info.recorded_at) / 1000 > max(_OVERDUE_SECONDS, _OVERDUE_ROUNDS * rhythm_of(rounds))
    ]
    expired = [item for item in rules.settings.muted if item.until < rules.today]
    outdated = ["Runs that an older release imported were read again. `hotl-store rederive` does that once for all."]
    return [
        *(f"`{item.case}` was muted until {item.until}, and counts again." for item in expired),
        *(outdated if reader.derived_again else ()),
        *overdue,
    ]


def declarations(found: Sequence[Judgement]) -> list[str]:
    """Return the tables of `hotl.toml` that would settle what the gate could not tell."""
    tables: dict[str, dict[str, str]] = defaultdict(dict)
    for verdict, series in found:
        scorer, reasons = f"scorers.{_quoted(verdict.scorer)}", verdict.reasons
        if series.direction is None:
            tables[scorer]["higher_is_better"] = "false  # or true, if a higher score is the better one"
        if "scale_changed" in reasons:
            scores = series.unpaired_scores
            low, high = conventional_range(scores[~np.isnan(scores)]) or verdict.range
            tables[scorer]["range"] = f"[{low:g}, {high:g}]  # the lowest and highest score that it can now give"
        if "no_pass_mark" in reasons:
            tables[scorer]["pass_mark"] = f"{sum(verdict.range) / 2:g}  # the worst score that still passes"
        if (old := verdict.follows) and not old.continued:
            names = (old.suite, old.profile_id, old.scorer)
            for table, was, now in zip(("suites", "profiles", "scorers"), names, series.key, strict=True):
                if was != now:
                    tables[f"aliases.{table}"][_quoted(was)] = _quoted(now)
    return ["\n".join([f"[{name}]", *map(" = ".join, lines.items())]) for name, lines in sorted(tables.items())]


def with_shared_errors(found: Sequence[Judgement], runs: RunReader, unstored: Mapping[str, Texts]) -> list[Verdict]:
    """Look at the evidence of the first few failing verdicts for an error that most of their broken cases share."""
    verdicts = [item.verdict for item in found]
    for at in [at for at, verdict in enumerate(verdicts) if verdict.fails_gate][:_VERDICTS_EXAMINED]:
        kinds = list(_error_kinds(found[at], runs, unstored))
        # An error that aborts a run cancels the calls under way, which may be many more.
        causes = [kind for kind in kinds if kind != _CANCELLED] or kinds
        for kind, count in Counter(filter(None, causes)).most_common(1):
            if count + len(kinds) - len(causes) >= _FEWEST_SHARING and count * 2 >= len(causes):
                verdicts[at] = replace(verdicts[at], shared_error=SharedError(kind, count, len(kinds)))
    return verdicts


def _error_kinds(judgement: Judgement, runs: RunReader, unstored: Mapping[str, Texts]) -> Iterator[str | None]:
    verdict, series = judgement
    suspects = {*verdict.errored_cases, *(case.case_id for case in (*verdict.broke.stable, *verdict.broke.flaky))}
    lost = np.flatnonzero(~(series.quality[-1] > 0.5)).tolist()
    if verdict.pairing != "unpaired":
        lost = [column for column in lost if column < len(series.case_ids) and series.case_ids[column] in suspects]
    cells = [cell for column in lost[:: 1 + len(lost) // (_CASES_EXAMINED + 1)] if (cell := series.cell(-1, column))]
    # Rows that were handed in have no reader to find an error in their files.
    readable = {run.run_id: run for run in runs.runs if run.reader}
    cells = [cell for cell in cells if cell.run_id in readable]
    if len(cells) < _FEWEST_SHARING:
        return
    from hotlstore.evidence.cases import CaseReader, RunEvidence
    from hotlstore.evidence.words import cause_key, shortened

    trials = {
        name: RunEvidence(StoredRun(runs.store, readable[name], runs.unstored[name]), unstored[name])
        for name in unstored.keys() & readable
    }
    reader = CaseReader(runs.store, trials)
    for cell in cells:
        try:
            evidence = reader.evidence(cell.run_id, cell.suite, cell.profile_id, cell.case_id, cell.scorer)
        except HotlError:
            return  # The verdict does not rest on evidence, and `fsck` reports what is wrong with it.
        error = evidence.error or ""
        kind = _ERROR_KIND.search(f"{error[:4000]} {(evidence.reason or '')[:4000]}")
        line = shortened(cause_key(error), _LONGEST_ERROR) if cell.case_id in verdict.errored_cases else None
        yield line if not kind or (line and kind[0] in _VAGUE_KINDS) else kind[0]


def _quoted(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)
