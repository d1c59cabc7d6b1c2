"""Chooses which of a branch's runs count."""

from collections.abc import Collection, Iterator, Sequence

from hotlstore.analysis.verdicts.renames import Histories
from hotlstore.analysis.verdicts.rounds import (
    DAY,
    LONGEST_ROUND,
    Round,
    gated_together,
    ran_together,
    readings,
    seconds_between,
)
from hotlstore.analysis.verdicts.rules import SeriesKey
from hotlstore.analysis.verdicts.verdict import Reason
from hotlstore.runs.context import MAIN

_BRANCH_BASELINE_LASTS = 7 * DAY
"""Seconds. The name of a branch may be used again by another pull request."""
Pushed = dict[tuple[str, SeriesKey], list[tuple[Round, Reason]]]
"""By the run and names of a branch's newest round, other rounds that must also be no worse than main, and why."""


def with_last_push(series: Histories, order: dict[str, int], accepted: Collection[str]) -> tuple[Histories, Pushed]:
    """Keep, of a branch's runs, each series' newest round and any accepted one.

    Also return the rounds that were gated with it, and it together with the cases that only an earlier push had.
    """
    by_end = sorted(series.items(), key=lambda item: order[item[1][-1].info.run_id])
    newest = {key.suite: items[-1].info for key, items in by_end}
    kept, pushed = {}, Pushed()
    for key, items in series.items():
        on_main = [item for item in items if item.info.context.branch == MAIN]
        pushes = readings([item for item in items if item.info.context.branch != MAIN])[-1]
        recent = [item for item in pushes if seconds_between(item.info, pushes[-1].info) <= _BRANCH_BASELINE_LASTS]
        rounds = [item for item in recent if item is pushes[-1] or not set(item.run_ids).isdisjoint(accepted)]
        last, suites_last = items[-1].info, newest[key.suite]
        # A model that only an earlier push tried is no longer part of the branch.
        if on_main or ran_together(last, suites_last) is not False:
            kept[key] = on_main + [part for item in rounds for part in (*item.parts, *item.reruns)]
        if len(rounds) == 1 and rounds[0].run_id not in accepted:
            pushed[rounds[0].run_id, rounds[0].key] = list(_other_pushes(pushes[:-1], rounds[0]))
    return kept, pushed


def _other_pushes(earlier: Sequence[Round], newest: Round) -> Iterator[tuple[Round, Reason]]:
    for push in earlier:
        if gated_together(push.info, newest.info) and seconds_between(push.info, newest.info) <= LONGEST_ROUND:
            yield push, "given_earlier"
    for push in reversed(earlier):
        if 0 < push.cases.shared(newest.cases) < push.size:
            yield Round([*(part.without(newest.cases) for part in push.parts), *newest.parts]), "broken_cases_gone"
            return
