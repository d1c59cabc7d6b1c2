"""Sorts the results of runs into series, and says which way each points."""

import re
from collections import defaultdict
from collections.abc import Sequence

from hotlstore.analysis.verdicts.observations import Digest, Observation
from hotlstore.analysis.verdicts.renames import Histories
from hotlstore.analysis.verdicts.routing import with_routed_models
from hotlstore.analysis.verdicts.rules import Rules, SeriesKey
from hotlstore.analysis.verdicts.setups import split_by_setup
from hotlstore.runs.scorers import UNKNOWN, higher_is_better

_HARMS = re.compile(r"attack|jailbr|inject|red.?team|exploit|toxic|halluc|harmful", re.IGNORECASE)


def histories(digests: Sequence[Digest]) -> Histories:
    """Return each series' observations, oldest first."""
    found: Histories = defaultdict(list)
    newest_of_profile: dict[tuple[str, str], str] = {}
    by_id = {digest.info.run_id: digest for digest in digests}
    for digest in digests:
        checked = by_id.get(digest.info.context.rechecks or "")
        for key, item in digest.observations.items():
            if checked:
                key = _rechecked(key, item, checked)
            found[key].append(item)
            newest_of_profile[key[:2]] = digest.info.run_id
    # A run that failed outright may name no real scorer. Its profile's next run puts that to rest.
    found = {
        key: items
        for key, items in found.items()
        if items[-1].info.run_id == newest_of_profile[key[:2]] or any(item.answered for item in items)
    }
    return split_by_setup(with_routed_models(found, {run_id: place for place, run_id in enumerate(by_id)}))


def _rechecked(key: SeriesKey, rerun: Observation, checked: Digest) -> SeriesKey:
    """Return the series that reruns belong to. A file of reruns often has another name, and so another suite."""
    sharing = [other for other, item in checked.observations.items() if rerun.cases.shared(item.cases)]
    return max(sharing, key=lambda other: [a == b for a, b in zip(key[::-1], other[::-1], strict=True)], default=key)


def directions(series: Histories, rules: Rules) -> dict[SeriesKey, bool | None]:
    """Return whether higher is better: as declared, else as the last of the suite's runs that said so states."""
    stated = {
        (key.suite, key.scorer): item.scorer
        for key, items in series.items()
        for item in items
        if item.info.scorers and item.scorer.higher_is_better is not None
    }
    found = {}
    for key, items in series.items():
        declared = rules.declared(key.scorer, (item.stored.scorer for item in reversed(items))).higher_is_better
        said = stated.get((key.suite, key.scorer), UNKNOWN)
        # A neutral new name does not settle what the old one left open.
        by_name = {higher_is_better(name, said) for name in (key.scorer, items[0].stored.scorer)}
        may_count_harm = key.scorer in ("score", "success") and _HARMS.search(key.suite)
        if said.higher_is_better is None and (may_count_harm or key.scorer in items[-1].info.guessed_scorers):
            by_name.add(None)
        found[key] = declared if declared is not None else None if None in by_name else by_name.pop()
    return found
