"""Judges a store's runs: chooses them, reads them, and gathers the verdicts into a `Comparison`."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple, TypedDict, Unpack

from msgspec.structs import replace

from hotlstore.analysis.verdicts import rivals
from hotlstore.analysis.verdicts.decide import Judgement, judge_lineups
from hotlstore.analysis.verdicts.histories import directions, histories
from hotlstore.analysis.verdicts.lineup import Given, Lineup, line_up
from hotlstore.analysis.verdicts.observations import Digest
from hotlstore.analysis.verdicts.rounds import LONGEST_ROUND
from hotlstore.analysis.verdicts.rules import Rules, Selection, case_matcher
from hotlstore.analysis.verdicts.series import Series
from hotlstore.analysis.verdicts.verdict import Verdict
from hotlstore.reports import accounting, sentences
from hotlstore.reports.comparison import Comparison, Kind, NotJudged
from hotlstore.reports.run_reader import RunReader, shares_a_suite, suites_of
from hotlstore.runs.baselines import Acceptance, accepted_baselines
from hotlstore.runs.context import MAIN, current_branch
from hotlstore.runs.origin import Texts
from hotlstore.runs.refs import as_store
from hotlstore.runs.run import Run
from hotlstore.runs.selection import all_runs, find_run, in_order, superseded
from hotlstore.runs.settings import Settings, load_settings
from hotlstore.runs.table import RunTable
from hotlstore.store import Location, Store
from hotlstore.support.errors import InputError
from hotlstore.support.progress import Progress
from hotlstore.support.times import to_ms

Names = str | Iterable[str]

_SEARCHES = 6


class JudgingOptions(TypedDict, total=False):
    """The keywords that `gate` and `compare` share. Each wins over `settings`, by default the nearest `hotl.toml`."""

    baseline: str | None
    baseline_profile: str | None
    candidate_profile: str | None
    scorers: Names
    margin: float | None
    strict: bool | None
    must_pass: Names
    pair_edited: bool
    settings: Settings | None
    progress: Progress | None
    jobs: int
    """Processes to fork for many series. Leave it at 1 in a program that runs other threads."""


class CompareOptions(JudgingOptions, total=False):
    branch: str | None
    candidate: str | None
    suites: Names
    profiles: Names


class Intake(NamedTuple):
    """What `gate` took in."""

    given: Given
    unstored: Mapping[str, RunTable]
    """By ID, the tables of a dry run. `evidence` finds what lies behind their rows."""
    evidence: Mapping[str, Texts]
    unread: Sequence[NotJudged]
    dry_run: bool


class Judged(NamedTuple):
    comparison: Comparison
    series: list[Series]
    """One for each verdict."""
    store: Store
    location: str
    """The store as the user named it, for commands."""
    reader: RunReader
    rules: Rules

    def named(self, store: Store | Location) -> "Judged":
        return self if isinstance(store, Store) else self._replace(location=str(store))

    def rivals(self) -> list[Verdict]:
        """Judge the profiles of each suite's latest complete round against each other, both ways round."""
        digests = self.reader.digests
        rules = self.rules._replace(settings=replace(self.rules.settings, must_pass=[], strict=False))
        direction, verdicts = directions(histories(digests), rules), []
        for pairs in rivals.rival_pairs(digests, direction):
            # Each way round is the same two-sided test, so each is a family of its own.
            for family in (pairs, [(key._replace(profile_id=old.key[1]), new, old) for key, old, new in pairs]):
                verdicts += [found.verdict for found in judge_lineups(rivals.as_lineups(family, direction), rules)]
        # Every pair would repeat the broken cases: `compare` names them for one.
        worded = (replace(item, broke=type(item.broke)(), reason=sentences.reason(item)) for item in verdicts)
        return sorted(worded, key=lambda item: (item.suite, item.scorer, item.baseline_profile_id, item.profile_id))


def judge(store: Store | Location, intake: Intake | None = None, /, **options: Unpack[CompareOptions]) -> Judged:
    """Do what `compare` does, and keep the series behind the verdicts."""
    if unknown := sorted(options.keys() - CompareOptions.__annotations__.keys()):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    opened, rules, branch = as_store(store), rules_from(options), current_branch(options.get("branch"))
    if opened.backend.concurrency > 1:
        rules = rules._replace(jobs=1)  # A bucket's client runs threads.
    baseline, candidate = (
        None if name is None else find_run(opened, name, branch)
        for name in (options.get("baseline"), options.get("candidate"))
    )
    profiles = options.get("baseline_profile"), options.get("candidate_profile")
    if (profiles[0] is None) != (profiles[1] is None):
        raise InputError("to compare profiles, give both --baseline-profile and --candidate-profile")
    kind: Kind = "profiles" if profiles[0] is not None else "runs" if baseline else "history"
    given = intake.given if intake else Given([candidate.run_id]) if candidate else None
    branch = candidate.branch if candidate else branch

    unstored = intake.unstored if intake else {}
    runs, accepted = _runs_that_count(opened, branch, given, unstored.values(), kind, baseline)
    reader = RunReader(opened, runs, unstored, rules, options.get("progress"))
    own = [run for run in runs if (run.run_id in given.run_ids if given else run.branch == branch)]
    suites = rules.selection.suites or (_suites_to_read(runs, own, given) if given or branch != MAIN else ())
    if kind != "runs":
        reader.read_sample(suites, accepted, given.run_ids if given else ())
    if kind == "history":
        found = _against_history(reader, rules, accepted, branch, given)
    else:
        candidates = [run.run_id for run in (own if given else own[-1:] if kind == "runs" else ())]
        found = judge_lineups(_pairs(reader, rules, baseline, candidates, profiles), rules)
        if kind == "runs" and any(item.verdict.verdict == "improved" and item.series.direction for item in found):
            reader.read_sample(suites, ())  # Another run may know that lower is better.
            found = judge_lineups(_pairs(reader, rules, baseline, candidates, profiles), rules)
    _refuse_unknown_names(reader, rules, found)

    verdicts = accounting.with_shared_errors(found, reader, intake.evidence if intake else {})
    verdicts = [replace(verdict, reason=sentences.reason(verdict)) for verdict in verdicts]
    newest = [
        digest for run in (own if given else own[-1:]) if kind == "history" and (digest := reader.digest(run.run_id))
    ]
    problems = accounting.problems(verdicts, newest, accepted, rules, branch, intake.unread if intake else None)
    comparison = Comparison(
        passed=not (problems or reader.damage or any(verdict.fails_gate for verdict in verdicts)),
        kind=kind,
        branch=branch,
        verdicts=verdicts,
        not_judged=[*(intake.unread if intake else ()), *accounting.not_judged(found, newest if given else (), reader)],
        problems=problems,
        warnings=accounting.warnings(found if kind == "history" and not candidate else (), rules, reader),
        declarations=accounting.declarations(found),
        settings=replace(rules.settings, store=None),
        dry_run=bool(intake and intake.dry_run),
        damage=reader.damage,
        head=opened.head if opened.exists else None,
    )
    comparison.headline = sentences.first_line(comparison)
    return Judged(comparison, [item.series for item in found], opened, opened.location, reader, rules).named(store)


def rules_from(options: CompareOptions) -> Rules:
    """Lay the options over the settings."""
    settings, margin, strict = options.get("settings") or load_settings(), options.get("margin"), options.get("strict")
    if margin is not None:
        if not 0 <= margin < math.inf:
            raise InputError(f"the margin is {margin}: give a number from 0 up, such as 0.02 for two points")
        scorers = {name: replace(own, margin=None) for name, own in settings.scorers.items()}
        settings = replace(settings, margin=margin, scorers=scorers)
    must_pass = list(_names(options.get("must_pass", ()))) or settings.must_pass
    settings = replace(settings, strict=settings.strict if strict is None else strict, must_pass=must_pass)
    chosen = options.get("suites", ()), options.get("profiles", ()), options.get("scorers", ())
    return Rules(
        settings,
        Selection(*map(_names, chosen)),
        options.get("pair_edited", False),
        datetime.now(UTC).date(),
        options.get("jobs", 1),
    )


def _names(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _runs_that_count(
    store: Store, branch: str, given: Given | None, unstored: Iterable[RunTable], kind: Kind, baseline: Run | None
) -> tuple[list[Run], list[Acceptance]]:
    """Return main's runs and then the branch's, oldest first, and the baselines that were accepted."""
    trials = [Run.unstored(table, store.state.size + number) for number, table in enumerate(unstored, 1)]
    stored = list({run.run_id: run for run in (*all_runs(store), *trials)}.values())
    named = {*(given.run_ids if given else ()), *([baseline.run_id] if baseline else ())}
    replaced = superseded(stored)
    accepted = [replace(item, run_id=replaced.get(item.run_id, item.run_id)) for item in accepted_baselines(store)]
    # A run that is asked for counts though it was superseded, and takes the place of its successor.
    left_out = {*replaced, *(replaced[name] for name in named if name in replaced and kind == "history")} - named
    runs = in_order(
        run for run in stored if run.run_id not in left_out and (run.branch in (MAIN, branch) or run.run_id in named)
    )
    if kind != "history" or not (given or branch != MAIN):
        return sorted(runs, key=lambda run: run.branch != MAIN), accepted
    if branch == MAIN and given:
        return _up_to_given(runs, given), accepted
    own = [run for run in runs if run.branch != MAIN]
    own = _up_to_given(own, given) if given else own
    return [*_main_as_it_was([run for run in runs if run.branch == MAIN], own[-1:]), *own], accepted


def _up_to_given(runs: list[Run], given: Given) -> list[Run]:
    """Drop the runs that came after the given ones. New runs that no earlier one precedes are judged against all."""
    places = [at for at, run in enumerate(runs) if run.run_id in given.run_ids]
    if not places:
        return runs
    history: set[str] = set()
    unpreceded = set()
    for run in runs[: places[-1] + 1]:
        if run.run_id not in given.new:
            history.update(suites_of(run))
        elif not (history and shares_a_suite(run, history)):
            unpreceded.add(run.run_id)
    if unpreceded and any(run.run_id not in given.new for run in runs[places[0] :]):
        return sorted(runs, key=lambda run: run.run_id in unpreceded)
    end = to_ms(runs[places[-1]].recorded_at) + LONGEST_ROUND * 1000  # Later shards of the same round stay.
    return [run for at, run in enumerate(runs) if at <= places[-1] or to_ms(run.recorded_at) <= end]


def _main_as_it_was(main: list[Run], newest: list[Run]) -> list[Run]:
    """Leave out what landed on main after the branch's newest run, unless that is all the history that a suite has."""
    if not newest:
        return main
    earlier = {run for run in main if run.recorded_at < newest[0].recorded_at or run.number < newest[0].number}
    suites = {suite for run in earlier for suite in suites_of(run)}
    return [run for run in main if run in earlier or not suites.issuperset(suites_of(run))]


def _suites_to_read(runs: Sequence[Run], own: Sequence[Run], given: Given | None) -> set[str]:
    """Return the suites of the runs to judge and, where the whole is expected, those that were gated with them."""
    suites = {suite for run in own for suite in suites_of(run)}
    gates = {run.gate for run in runs if run.gate and shares_a_suite(run, suites)} if given and given.is_whole else ()
    return suites.union(*(suites_of(run) for run in runs if run.gate in gates))


def _against_history(
    reader: RunReader, rules: Rules, accepted: Sequence[Acceptance], branch: str, given: Given | None
) -> list[Judgement]:
    """Judge, and where a change began between two sampled rounds, read more of them and judge again."""
    for _ in range(_SEARCHES):
        found = judge_lineups(line_up(reader.digests, rules, accepted, branch, given), rules)
        gaps = [
            (old, new)
            for verdict, series in found
            if verdict.since_run_id
            for old, new in pairwise(series.rounds)
            if new.run_id == verdict.since_run_id
        ]
        if not reader.read_between(gaps):
            break
    return found


def _pairs(
    reader: RunReader,
    rules: Rules,
    baseline: Run | None,
    candidates: list[str],
    profiles: tuple[str | None, str | None],
) -> list[Lineup]:
    old_profile, new_profile = profiles
    if old_profile == new_profile and (not baseline or candidates in ([], [baseline.run_id])):
        raise InputError("the baseline and the candidate are the same: name another run or profile")
    olds = [reader.digest(baseline.run_id)] if baseline else []
    news = [reader.digest(run_id) for run_id in candidates]
    if None in (*olds, *news):
        return []  # It is damaged, and `damage` says how.
    old, new, digests = list(filter(None, olds)), list(filter(None, news)), reader.digests
    if old_profile is None or new_profile is None:
        pairs = rivals.run_pairs(old[0], new)
    else:
        in_candidate = any(key.profile_id == old_profile for digest in new for key in digest.observations)
        pairs = rivals.profile_pairs(
            old or (new if in_candidate else digests), new or digests, old_profile, new_profile
        )
    return rivals.as_lineups(
        (pair for pair in pairs if rules.selection.holds(pair[0])), directions(histories(digests), rules)
    )


def _refuse_unknown_names(reader: RunReader, rules: Rules, found: Sequence[Judgement]) -> None:
    """A misspelt filter or must-pass case must not pass the gate by matching nothing."""
    if reader.damage:
        return
    for at, (noun, wanted) in enumerate(zip(("suite", "profile", "scorer"), rules.selection, strict=True)):
        known = (
            {key[at] for _, series in found for key in (series.key, *(item.key for item in series.rounds))}
            if wanted
            else set()
        )
        if unknown := sorted(set(wanted) - known):
            raise InputError(f"nothing to judge for the {noun} {unknown[0]!r}: without it, every series is listed")
    if next(_misspellings(rules.settings, reader.digests), None):
        reader.read_newest()  # It may belong to a suite that is not being judged.
        for message in _misspellings(rules.settings, reader.digests):
            raise InputError(message)


def _misspellings(settings: Settings, digests: Sequence[Digest]) -> Iterator[str]:
    for pattern in _unmatched(settings.must_pass, digests):
        yield f"no run has the must-pass case {pattern!r}: check its spelling"
    usages = [item.usage for digest in digests for item in digest.observations.values()]
    for measure in accounting.unmeasured_limits(settings, usages) if usages else ():
        yield f"hotl.toml sets a limit on {measure}, which no run records: record it, or take the limit out"
    # A scorer may be declared before its suite first runs, so only a near miss is an error, or a floor.
    names = {key.scorer for digest in digests for key in digest.observations} if settings.scorers else set()
    for unused in sorted(settings.scorers.keys() - names - settings.aliases.scorers.keys()):
        from difflib import get_close_matches

        for near in get_close_matches(unused, names - settings.scorers.keys(), 1, 0.8):
            yield f"hotl.toml declares the scorer {unused!r}, which no run has: did you mean {near!r}?"
        if settings.scorers[unused].floor is not None:
            known = ", ".join(map(repr, sorted(names)[:10]))
            yield f"hotl.toml sets a floor for the scorer {unused!r}, which no run has. They have: {known}"


def _unmatched(patterns: Collection[str], digests: Sequence[Digest]) -> list[str]:
    if not patterns:
        return []
    every = {item.cases for digest in digests for item in digest.observations.values()}
    names = {name for cases in every for name in zip(cases.column("case_id"), cases.column("case_name"), strict=True)}
    names |= {(case_id, None) for digest in digests for _, case_id in digest.muted}
    return [
        pattern
        for pattern in patterns
        for matches in [case_matcher([pattern])]
        if not any(matches(*name) for name in names)
    ]
