"""Splits a series whose runs are of several setups side by side, such as two temperatures every night."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import combinations, groupby, pairwise

from hotlstore.analysis.verdicts.drift import FACT_DRIFT
from hotlstore.analysis.verdicts.observations import Facts, Observation
from hotlstore.analysis.verdicts.renames import Histories
from hotlstore.analysis.verdicts.rounds import gated_together, readings, seconds_between
from hotlstore.analysis.verdicts.rules import SeriesKey
from hotlstore.runs.baselines import SETUP_MARK
from hotlstore.runs.context import MAIN
from hotlstore.runs.generation_settings import setting_changes
from hotlstore.runs.table import RunInfo

Setup = dict[str, str]
"""How a run was made, with the field that names it best first."""

_TELLING = ("requested_effort", "prompt_version", "judge_model", "toolchain", "os")
_HOUR = 3600
_TURNS = 3
_MOSTLY = 0.9
_RUNS_COMPARED = 16


def split_by_setup(histories: Histories) -> Histories:
    """Give each setup that regularly runs beside another a profile of its own. Any other change is an edit."""
    siblings: dict[tuple[str, str], Histories] = defaultdict(dict)
    for key, items in histories.items():
        siblings[key.suite, key.scorer][key] = items
    return dict(part for profiles in siblings.values() for part in _split(profiles))


def _split(profiles: Histories) -> Iterator[tuple[SeriesKey, list[Observation]]]:
    """Split by one field, and then by any other. A new model that has the same setups is split from its first run."""
    for own, items in profiles.items():
        if field := _dividing_field(items):
            values, parts = set(_values(items, field)), defaultdict(list)
            for key, runs in profiles.items():
                is_later = runs[0].info.recorded_at > items[0].info.recorded_at
                is_alike = key == own or (is_later and values.issuperset(_values(runs, field)))
                for item, value in zip(runs, _values(runs, field), strict=True):
                    mark = f"{SETUP_MARK}{field} {value}]" if is_alike and value else ""
                    parts[key._replace(profile_id=key.profile_id.replace(mark, "") + mark)].append(item)
            yield from _split(parts)
            return
    yield from profiles.items()


def _values(items: Sequence[Observation], field: str) -> list[str | None]:
    """Return each run's value. Reruns go with the run that they recheck."""
    by_id = {item.info.run_id: item for item in items}
    return [_setup(by_id.get(item.info.context.rechecks or "", item)).get(field) for item in items]


def _dividing_field(items: list[Observation]) -> str | None:
    if len(items) < 4 or all(map(_described(items[0]).__eq__, map(_described, items))):
        return None
    items = [item for item in items if item.info.context.branch == MAIN and not item.info.context.rechecks]
    setups, occasions = list(map(_setup, items)), _occasions([item.info for item in items])
    for field in dict.fromkeys(field for setup in setups for field in setup):
        values = [setup.get(field) for setup in setups]
        is_beside = _ran_side_by_side(values, occasions) or (field != "folder" and _only_took_turns(values))
        if is_beside and not _are_parts_of_rounds(field, items, values):
            return field
    return None


def _are_parts_of_rounds(field: str, items: list[Observation], values: Sequence[str | None]) -> bool:
    """Shards hold different cases, and so do the variants of one round, which are its slices."""
    if field == "variant":
        return any(len({part.cases.methods[0] for part in item.parts}) > 1 for item in readings(items)[-1])
    last = {(value, item.cases): None for value, item in zip(values, items, strict=True)}
    pairs = combinations(list(last)[-_RUNS_COMPARED:], 2)
    return all(one == other or old.shared(new) < _MOSTLY * old.size for (one, old), (other, new) in pairs)


def _described(item: Observation) -> tuple[object, ...]:
    return _telling(item.facts), item.cases.methods[0], item.info.file_name, item.info.folder_name


def _setup(item: Observation) -> Setup:
    variant = ", ".join(sorted(filter(None, item.cases.methods[0])))
    fields: dict[str, str | None] = {"variant": variant, **_telling(item.facts)}
    if item.info.inferred_profiles:  # One name for two files is the user's word that they are of one kind.
        fields |= {"file": item.info.file_name, "folder": item.info.folder_name}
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
        differ = (before.round, before.commit) != (after.round, after.commit)
        is_same = before.round, gated_together(old, new) and gap <= 12 * _HOUR, gap <= _HOUR
        for numbers, same in zip(ways, is_same, strict=True):
            numbers.append(numbers[-1] + (differ or not same))
    return ways


def _only_took_turns(values: Sequence[str | None]) -> bool:
    return 1 < (count := len(set(values))) <= len(values) // _TURNS and values[count:] == values[:-count]


def _ran_side_by_side(values: Sequence[str | None], occasions: Sequence[Sequence[int]]) -> bool:
    """Whether two values were both run on two occasions in a row, as an edit that is undone and made again is not."""
    for numbers in occasions:
        groups = groupby(zip(numbers, values, strict=True), lambda item: item[0])
        if any(len(old & new) > 1 for old, new in pairwise({value for _, value in group} for _, group in groups)):
            return True
    return False
