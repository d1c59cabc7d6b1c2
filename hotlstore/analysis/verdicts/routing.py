"""Keeps a series whole when several models share out its cases, as under a router or a fallback."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations, pairwise

from hotlstore.analysis.verdicts.observations import Observation
from hotlstore.analysis.verdicts.renames import Histories
from hotlstore.analysis.verdicts.rules import SeriesKey

Profiles = dict[SeriesKey, Observation]
"""One run's results for one suite and scorer."""

_MOSTLY = 0.75


def with_routed_models(histories: Histories, order: Mapping[str, int]) -> Histories:
    """Put the models that shared out a run's cases under one name: that of the model which answered most."""
    siblings: dict[tuple[str, str], list[SeriesKey]] = defaultdict(list)
    for key in histories:
        siblings[key.suite, key.scorer].append(key)
    histories = dict(histories)
    for keys in (keys for keys in siblings.values() if len(keys) > 1):
        by_run: dict[int, Profiles] = defaultdict(dict)
        for key in keys:
            for item in histories[key]:
                by_run[order[item.info.run_id]][key] = item
        split = {place for place, run in by_run.items() if _is_split(list(run.values()))}
        neighbours = (pair for old, new in pairwise(sorted(by_run)) for pair in ((old, new), (new, old)))
        if not any(other in split and _moved(by_run[one], by_run[other]) for one, other in neighbours):
            continue
        usual = max(sorted(keys), key=lambda key: sum(by_run[at][key].cases.size for at in split if key in by_run[at]))
        for key in keys:
            del histories[key]
        for place, run in sorted(by_run.items()):
            for key in sorted(run, key=usual.__eq__):  # A round takes the names of its last part.
                histories.setdefault(usual if place in split else key, []).append(run[key])
    return histories


def _is_split(items: Sequence[Observation]) -> bool:
    if len(items) < 2 or not items[0].info.inferred_profiles:
        return False
    return not any(one.cases.shared(other.cases) for one, other in combinations(items, 2))


def _moved(old: Profiles, new: Profiles) -> bool:
    """Whether the cases that one model has in the first run are shared among several in the second."""
    # IDs may only count a file's rows. They then pass from one model to the next whenever the first gains a case.
    if len(old) > 1 and not all(all(item.cases.inputs) for item in new.values()):
        return False
    least = _MOSTLY if len(old) == 1 else 0
    return any(
        sum(was.cases.shared(now.cases) > least * now.cases.size for now in new.values()) > 1 for was in old.values()
    )
