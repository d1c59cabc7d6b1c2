"""What the viewer's front end can ask of a store. Each answer is made when it is asked for."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from hotlstore.evidence.cases import CaseReader, RunEvidence
from hotlstore.reports import view
from hotlstore.reports.answers import AnswerPair, answer_pair
from hotlstore.reports.history import History, SeriesView
from hotlstore.reports.judging import Judged, judge
from hotlstore.reports.run_reader import shares_a_suite
from hotlstore.reports.search import Found, search
from hotlstore.runs.context import MAIN
from hotlstore.runs.origin import StoredRun
from hotlstore.runs.run import Run
from hotlstore.runs.selection import find_run, select
from hotlstore.runs.settings import load_settings
from hotlstore.store import Store
from hotlstore.support.errors import InputError

Params = Mapping[str, str]

_SAMPLED = ["This is a sample of a long history. To see the case in other runs, compare any two under Runs."]


class Question(NamedTuple):
    """What is judged. The fields are `compare`'s options, and part of every view's address."""

    branch: str
    baseline: str | None
    candidate: str | None
    baseline_profile: str | None
    candidate_profile: str | None


class Viewer:
    def __init__(self, store: Store, location: str) -> None:
        self.store, self.location = store, location
        self.routes: dict[str, Callable[[Params], object]] = {
            "api/overview": self._overview,
            "api/series": self._series,
            "api/answers": self._answers,
            "api/runs": self._runs,
            "api/search": self._search,
        }
        self._state: object = None
        self._reader = CaseReader(store)
        self._judged = lru_cache(4)(self._judge)
        self._history = lru_cache(32)(self._find_history)

    def answer(self, route: str, params: Params) -> object:
        """Answer from the store and the settings as they are now: there may be a new run, or a purge."""
        self.store.refresh()
        if (state := (self.store.state.size, load_settings())) != self._state:
            self._state = state
            self._judged.cache_clear()
            self._history.cache_clear()
        return self.routes[route](params)

    def _overview(self, params: Params) -> view.Overview:
        judged = self._judged(_question(params))
        return view.overview(judged.comparison, None, self.location)

    def _series(self, params: Params) -> SeriesView:
        """Return a series with all its cases, with one `case` and its answers, or `brief`, with none."""
        history = self._history(_question(params), _key(params))
        series = history.view()
        if "case" in params:
            column = _column(history, params)
            series.cases = history.cases(np.array([column]), flagged=False)
            series.cases[0].answers = self._pair(history, column, *history.telling_rounds(column))
            series.caveat = _SAMPLED if series.is_history and _is_sampled(history) else None
        elif "brief" in params:
            history.cases(
                np.arange(0), flagged=False
            )  # Fills the series' caches, so that its first case opens quickly.
        else:
            series.cases = history.cases(history.urgent_first())
        return series

    def _answers(self, params: Params) -> AnswerPair:
        history = self._history(_question(params), _key(params))
        places = {name: at for at, name in enumerate(history.round_ids)}
        if params.get("after") not in places:
            raise InputError("This history has no such run.")
        return self._pair(
            history, _column(history, params), places.get(params.get("before", "")), places[params["after"]]
        )

    def _runs(self, params: Params) -> dict[str, Any]:
        branches: dict[str, list[Run]] = defaultdict(list)
        for run in reversed(select(self.store, all_branches=True)):
            branches[run.branch].append(run)
        branch = params.get("branch", MAIN)
        runs = branches.get(branch, [])
        return {
            "branch": branch,
            "branches": [
                {"name": name, "runs": len(branches[name]), "time": branches[name][0].recorded_at}
                for name in sorted(branches, key=lambda name: name != MAIN)
            ],
            "runs": list(map(_listed, runs)),
            "profiles": list(dict.fromkeys(name for run in runs for name in run.profiles or ())),
        }

    def _search(self, params: Params) -> Found:
        runs = select(self.store, branch=params.get("branch", MAIN))[::-1]
        return search(self._reader, runs, params.get("text", ""), params.get("start"))

    def _judge(self, question: Question) -> Judged:
        return judge(self.store, **question._asdict())._replace(location=self.location)

    def _find_history(self, question: Question, key: tuple[str, ...]) -> History:
        judged = self._judged(question)
        for verdict, series in zip(judged.comparison.verdicts, judged.series, strict=True):
            # A search result has the names as stored, which an alias may have replaced.
            if key == series.key or any(key == part.stored for part in series.rounds[-1].parts):
                return History(judged, verdict, series)
        raise InputError("There is no such series here.")

    def _pair(self, history: History, column: int, before: int | None, after: int) -> AnswerPair:
        def open_case(run_id: str, case_id: str) -> RunEvidence:
            declared = history.judged.rules.settings.declared_scorers
            return RunEvidence(StoredRun.of_case(self.store, find_run(self.store, run_id), case_id, declared))

        earlier = None if before is None else history.answer(open_case, before, column)
        return answer_pair(earlier, history.answer(open_case, after, column))


def _question(params: Params) -> Question:
    return Question(params.get("branch", MAIN), *map(params.get, Question._fields[1:]))


def _key(params: Params) -> tuple[str, ...]:
    return tuple(params.get(name, "") for name in ("suite", "profile", "scorer"))


def _column(history: History, params: Params) -> int:
    if (column := history.column_of(params.get("case", ""), params.get("name"))) is None:
        raise InputError("This series has no such case.")
    return column


def _is_sampled(history: History) -> bool:
    reader, suite = history.judged.reader, history.series.key.suite
    read = {digest.info.run_id for digest in reader.digests}
    return any(run.run_id not in read and shares_a_suite(run, [suite]) for run in reader.runs)


def _listed(run: Run) -> dict[str, object]:
    holds = " / ".join(", ".join(names) for names in (run.suites, run.profiles) if names)
    about = [(run.commit or "")[:10], *(f"{name}={value}" for name, value in run.labels.items())]
    return {"run_id": run.run_id, "time": run.recorded_at, "holds": holds, "about": about}
