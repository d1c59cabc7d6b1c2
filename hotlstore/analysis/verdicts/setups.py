"""Splits a series whose runs are of several setups side by side, such as two temperatures every night."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby, pairwise

from hotlstore.analysis.verdicts.drift import FACT_DRIFT
from hotlstore.analysis.verdicts.observations import Facts, Observation
from hotlstore.analysis.verdicts.renames import Histories
from hotlstore.analysis.verdicts.rounds import LONGEST_ROUND, Round, gated_together, readings, seconds_between
from hotlstore.analysis.verdicts.rules import SeriesKey
from hotlstore.runs.baselines import SETUP_MARK
from hotlstore.runs.context import MAIN
from hotlstore.runs.generation_settings import setting_changes
from hotlstore.runs.table import RunInfo

Setup = dict[str, str]
"""How a round was run, with the field that names it best first."""

_TELLING = ("requested_effort", "prompt_version", "judge_model", "requested_model", "toolchain", "os")
_HALF_A_DAY = 12 * 3600
_TURNS = 6


def split_by_setup(histories: Histories) -> Histories:
    """Give each setup that regularly runs beside another a profile of its own. Any other change is an edit."""
    return dict(part for key, items in histories.items() for part in _split(key, items))


def _split(key: SeriesKey, items: list[Observation]) -> Iterator[tuple[SeriesKey, list[Observation]]]:
    is_one = len(items) < 4 or all(map(_described(items[0]).__eq__, map(_described, items)))
    rounds = [] if is_one else [(item, _setup(item)) for item in readings(items)[-1]]
    main = [(item.info, setup) for item, setup in rounds if item.info.context.branch == MAIN]
    occasions = _occasions([info for info, _ in main])
    for field in dict.fromkeys(field for _, setup in main for field in setup):
        if _run_side_by_side([setup.get(field) for _, setup in main], occasions):
            parts: Histories = {}
            for item, setup in rounds:
                name = f"{key.profile_id}{SETUP_MARK}{field} {setup[field]}]" if field in setup else key.profile_id
                parts.setdefault(key._replace(profile_id=name), []).extend([*item.parts, *item.reruns])
            for part in parts.items():
                yield from _split(*part)
            return
    yield key, items


def _described(item: Observation) -> tuple[object, ...]:
    return _telling(item.facts), item.cases.methods[0], item.info.file_name, item.info.folder_name


def _setup(item: Round) -> Setup:
    variant = ", ".join(sorted(filter(None, item.cases.methods[0])))
    fields = {"variant": variant, **_telling(item.facts), "file": item.info.file_name, "folder": item.info.folder_name}
    return {field: value for field, value in fields.items() if value}


@lru_cache(4096)
def _telling(facts: Facts) -> Setup:
    known = dict(zip(FACT_DRIFT, facts, strict=True))
    settings = {name: now or "" for text in known["settings"] for name, _, now in setting_changes(None, text)}
    return settings | {name.removeprefix("requested_"): ", ".join(known[name]) for name in _TELLING}


def _occasions(runs: Sequence[RunInfo]) -> list[list[int]]:
    """Number the occasions on which the runs were made, in each of the ways there are to tell."""
    ways = [[0], [0], [0]]
    for old, new in pairwise(runs):
        gap, before, after = seconds_between(old, new), old.context, new.context
        is_same = (
            before.round and before.round == after.round,
            gated_together(old, new) and gap <= _HALF_A_DAY,
            gap <= LONGEST_ROUND,
        )
        for numbers, same in zip(ways, is_same, strict=True):
            numbers.append(numbers[-1] + (not same))
    return ways


def _run_side_by_side(values: Sequence[str | None], occasions: Sequence[Sequence[int]]) -> bool:
    """Whether two values were both run on two occasions in a row, or have done nothing but take turns.

    An edit that is made, undone and made again does neither.
    """
    if len(set(values)) == 2 and len(values) >= _TURNS and all(old != new for old, new in pairwise(values)):
        return True
    for numbers in occasions:
        groups = groupby(zip(numbers, values, strict=True), lambda item: item[0])
        if any(len(old & new) > 1 for old, new in pairwise({value for _, value in group} for _, group in groups)):
            return True
    return False
