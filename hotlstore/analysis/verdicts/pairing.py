"""Finds the same case in different rounds: by its input where IDs have moved, and otherwise by its ID."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache

import numpy as np

from hotlstore.analysis.stats.arrays import Ints
from hotlstore.analysis.verdicts.observations import Cases
from hotlstore.runs.table import TAG


def case_numbers(rounds: Sequence[Cases], by_id_alone: bool = False) -> list[Ints]:
    """Number each round's cases, so that a case has the same number in every round."""
    has_variants = any(variant for cases in set(rounds) for variant, _, _ in cases.ids)
    known: dict[Hashable, list[int]] = {}
    numbered: list[Ints] = []
    variants: list[str | None] = []
    for at, cases in enumerate(rounds):
        if at and cases is rounds[at - 1]:
            numbered.append(numbered[-1])
            continue
        lookups = list(_lookups(cases, by_id_alone, has_variants))
        if at and not by_id_alone and _ids_were_shuffled(rounds[at - 1], cases):
            known |= {case_id: [] for case_id in cases.ids}
        numbers, taken = [-1] * cases.size, set[int]()
        for keys in lookups:
            for cell, key in enumerate(keys):
                if numbers[cell] < 0 and (free := [number for number in known.get(key, ()) if number not in taken]):
                    own = cases.ids[cell][0]
                    numbers[cell] = max((_likeness(variants[n], own), n) for n in free)[1] if free[1:] else free[0]
                    taken.add(numbers[cell])
        for cell in range(cases.size):
            if numbers[cell] < 0:
                numbers[cell] = len(variants)
                variants.append(cases.ids[cell][0])
        for keys in lookups:
            for key, number in zip(keys, numbers, strict=True):
                if key is not None and number not in (earlier := known.setdefault(key, [])):
                    earlier.append(number)
        numbered.append(np.array(numbers, np.intp))
    return numbered


def _ids_were_shuffled(old: Cases, new: Cases) -> bool:
    """Whether a tag shows that the IDs now stand for other cases: it has the same values, but under other IDs."""
    for name in (name for name in old.column_names if name.startswith(TAG) and name in new.column_names):
        was, now = (dict(zip(cases.ids, cases.column(name), strict=True)) for cases in (old, new))
        moved = sum(was.get(key, value) != value for key, value in now.items())
        if moved * 3 > new.size and Counter(was.values()) == Counter(now.values()):
            return True
    return False


@lru_cache(4096)
def _likeness(old: str | None, new: str | None) -> float:
    from difflib import SequenceMatcher

    return SequenceMatcher(None, old or "", new or "").ratio()


def _lookups(cases: Cases, by_id_alone: bool, has_variants: bool) -> Iterator[Sequence[Hashable]]:
    """Yield the keys to find cases by, the surest first. A variant that has changed still pairs with the old one."""
    exact: list[Sequence[tuple[object, ...] | None]] = [cases.ids] if by_id_alone else [cases.inputs, cases.ids]
    yield from exact
    if not by_id_alone and any(cases.short_names):
        yield cases.short_names
    for keys in exact if has_variants else ():
        yield [key and (..., *key[1:]) for key in keys]
