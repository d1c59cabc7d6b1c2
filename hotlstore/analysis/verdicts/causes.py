"""Lists what differs between two rounds of a series, as far as their runs record it."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from hotlstore.analysis.stats.arrays import Ints
from hotlstore.analysis.stats.finding import Marks
from hotlstore.analysis.verdicts.drift import FACT_DRIFT, MEASUREMENT_DRIFT, ROUTINE_DRIFT
from hotlstore.analysis.verdicts.observations import VARIANT
from hotlstore.analysis.verdicts.rounds import Round
from hotlstore.analysis.verdicts.verdict import Changed
from hotlstore.runs.generation_settings import setting_changes

_TESTED, _WORKLOAD = "adapter_or_model_drift", "workload_drift"
_EDITS = {
    "prompt_sha256": "prompt",
    "grader_sha256": "grader",
    "schema_sha256": "schema",
    "input_hash": "input",
    "case_revision": "content",
}
_TELLING = [at for at, drift in enumerate(FACT_DRIFT.values()) if drift not in ROUTINE_DRIFT]


def changes_between(old: Round, new: Round, old_numbers: Ints, new_numbers: Ints) -> list[Changed]:
    """`old_numbers` and `new_numbers` pair the cases of the two rounds."""
    found = [*_facts(old, new), *_cases(old, new, old_numbers[: old.cases.size], new_numbers[: new.cases.size])]
    said = {(item.before, item.after) for item in found}
    before, after = old.info.context, new.info.context
    names = [
        *zip((_WORKLOAD, _TESTED, MEASUREMENT_DRIFT), ("suite", "profile", "scorer"), old.key, new.key, strict=True),
        *((_WORKLOAD, label, before.labels.get(label), value) for label, value in sorted(after.labels.items())),
        (_WORKLOAD, "commit", before.commit, after.commit),
    ]
    return found + [Changed(*item) for item in names if all(item) and item[2] != item[3] and item[2:] not in said]


def turning_points(rounds: Sequence[Round]) -> Marks:
    """Return the rounds at which something changed that makes a shift in scores likelier than on another night."""
    changed, edited, branched = set(), set(), set()
    for at, (old, new) in enumerate(pairwise(rounds), 1):
        if old.info.context.branch != new.info.context.branch:
            branched.add(at)
        elif old.key != new.key or (
            old.facts != new.facts and any(old.facts[fact] != new.facts[fact] for fact in _TELLING)
        ):
            changed.add(at)
        elif old.cases is not new.cases and old.cases.size and new.cases.size:
            all_new = not old.cases.shared(new.cases)
            if all_new or any(map(frozenset.isdisjoint, old.cases.methods, new.cases.methods)):
                edited.add(at)
    # Prompts that hold the date, or IDs that are made afresh, change every night.
    changed |= edited if len(edited) <= max(1, len(rounds) // 4) else set()
    # A pull request is a question of its own, however often main has changed.
    return dict.fromkeys(changed, len(changed)) | dict.fromkeys(branched, 1)


def _facts(old: Round, new: Round) -> Iterator[Changed]:
    if old.facts == new.facts:
        return
    # A run with no answers could not observe most facts, and one of format 1 has no column for some.
    observed = all(item.parts[-1].answered and not item.summary for item in (old, new))
    for (field, drift), was, now in zip(FACT_DRIFT.items(), old.facts, new.facts, strict=True):
        if was == now or not ((was and now) or (observed and drift != MEASUREMENT_DRIFT)):
            continue
        if field == "settings":
            yield from _settings(was, now)
        else:
            yield Changed(drift, field, ", ".join(was) or None, ", ".join(now) or None)


def _settings(old: tuple[str, ...], new: tuple[str, ...]) -> Iterator[Changed]:
    """Where a series has several sets of settings, compare one that went with one that came."""
    was, now = (
        next((text for text in one if text not in other), one[0] if one else None)
        for one, other in ((old, new), (new, old))
    )
    return (Changed(_TESTED, *change) for change in setting_changes(was, now))


def _cases(old: Round, new: Round, old_numbers: Ints, new_numbers: Ints) -> Iterator[Changed]:
    if old.cases is new.cases or not (old.cases.size and new.cases.size):
        return
    was, now = (", ".join(sorted(filter(None, set(item.cases.column(VARIANT))))) for item in (old, new))
    if was != now:
        yield Changed(_TESTED, "variant", was or None, now or None)
    _, old_places, new_places = np.intersect1d(old_numbers, new_numbers, assume_unique=True, return_indices=True)
    places = list(zip(old_places.tolist(), new_places.tolist(), strict=True))

    def differing(name: str) -> set[int]:
        before, after = old.cases.column(name), new.cases.column(name)
        return {at for was_at, at in places if before[was_at] and after[at] and before[was_at] != after[at]}

    edits = {what: found for name, what in _EDITS.items() if (found := differing(name))}
    if "input" in edits:
        edits.pop("content", None)
    if edits:
        count = len(set().union(*edits.values()))
        yield Changed(MEASUREMENT_DRIFT, "cases", None, f"{count:,} revised ({', '.join(edits)})")
    counts = {
        "added": new.cases.size - len(places),
        "removed": old.cases.size - len(places),
        "under new IDs": len(differing("case_id")),
    }
    if any(counts.values()):
        yield Changed(_WORKLOAD, "cases", None, ", ".join(f"{count:,} {how}" for how, count in counts.items() if count))
