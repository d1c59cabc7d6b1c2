"""Lines up two runs, or two profiles, for a single look."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations, compress

from hotlstore.analysis.stats.arrays import mean_present
from hotlstore.analysis.verdicts.histories import histories
from hotlstore.analysis.verdicts.lineup import Lineup
from hotlstore.analysis.verdicts.observations import Digest, Field, Observation
from hotlstore.analysis.verdicts.rounds import Round, readings
from hotlstore.analysis.verdicts.routing import with_routed_models
from hotlstore.analysis.verdicts.rules import SeriesKey
from hotlstore.support.errors import InputError

Pair = tuple[SeriesKey, Round, Round]
Directions = Mapping[SeriesKey, bool | None]

_MOST_PROFILES_IN_ALL_PAIRS = 8


def as_lineups(pairs: Iterable[Pair], directions: Directions) -> list[Lineup]:
    return [
        Lineup(key, [[old, new]], directions.get(key, directions.get(old.key, True)), one_look=True)
        for key, old, new in sorted(pairs, key=lambda pair: pair[0])
    ]


def run_pairs(baseline: Digest, candidates: Sequence[Digest]) -> list[Pair]:
    """Pair the series of two runs. The names of each run's only suite, profile or scorer need not match."""
    both, candidate = histories(candidates), candidates[-1]
    both |= {key: [item, *both.get(key, ())] for key, item in baseline.observations.items()}
    both = with_routed_models(both, {digest.info.run_id: at for at, digest in enumerate([baseline, *candidates])})
    olds, news = (
        {
            key: readings(own)[-1][-1]
            for key, items in both.items()
            if (own := [item for item in items if (item.info is baseline.info) == is_old])
        }
        for is_old in (True, False)
    )
    names = [list(map(set, zip(*side, strict=True))) for side in (olds, news)]
    telling = [len(old) > 1 or len(new) > 1 for old, new in zip(*names, strict=False)]
    key_of = {tuple(compress(key, telling)): key for key in news}
    matches = {key: key_of.get(tuple(compress(key, telling))) for key in olds}
    found = {
        key: match
        for key, match in matches.items()
        if match and (match.suite == key.suite or olds[key].cases.shared(news[match].cases))
    }
    suites = {key.suite for key in found}
    if not (found or (olds and not news)):
        raise InputError(
            f"runs {baseline.info.run_id!r} and {candidate.info.run_id!r} share no suite, profile and scorer. "
            "To compare different profiles, name them with --baseline-profile and --candidate-profile"
        )
    return [
        (
            found.get(key, key),
            old,
            news[found[key]] if key in found else Round([Observation(candidate.info, key)]),
        )
        for key, old in olds.items()
        if key.suite in suites or not news
    ]


def profile_pairs(olds: Sequence[Digest], news: Sequence[Digest], old: str, new: str) -> list[Pair]:
    """Pair two profiles' series: in the latest round that has both, or else in the latest round of each."""
    sides = histories(olds), histories(news)
    known = sorted({key.profile_id for side in sides for key in side})
    if unknown := [name for name in (old, new) if name not in known]:
        raise InputError(f"there is no profile {unknown[0]!r} in these runs. They have: {', '.join(known[:30])}")
    of_new = {key: readings(items)[-1] for key, items in sides[1].items() if key.profile_id == new}
    newest = {key.suite: rounds[-1] for key, rounds in of_new.items()}
    pairs = []
    for key, items in sides[0].items():
        if key.profile_id == old and key.suite in newest:
            key, before = key._replace(profile_id=new), readings(items)[-1]
            after = of_new.get(key) or [Round([Observation(newest[key.suite].info, key)])]
            by_run = {run_id: item for item in before for run_id in item.run_ids}
            shared = [(by_run[item.run_id], item) for item in after if item.run_id in by_run]
            pairs.append((key, *(shared[-1] if shared else (before[-1], after[-1]))))
    if not any(after.size for _, _, after in pairs):
        raise InputError(f"profiles {old!r} and {new!r} share no suite and scorer in these runs")
    return pairs


def rival_pairs(digests: Sequence[Digest], directions: Directions) -> Iterator[list[Pair]]:
    """Yield, for each suite, each pair of profiles under one scorer. Of many, only each with the one that scored best.

    They are the profiles of the latest complete run. If that has only one, each profile's latest complete round counts.
    """
    complete = [digest for digest in digests if digest.info.status == "completed" and not digest.info.context.rechecks]
    newest = {key.suite: digest for digest in complete for key in digest.observations}
    suites: dict[str, dict[SeriesKey, Round]] = defaultdict(dict)
    for key, items in sorted(histories(complete).items()):
        suites[key.suite][key] = readings(items)[-1][-1]

    def merit(rival: tuple[SeriesKey, Round]) -> tuple[bool, float]:
        mean = float(mean_present(rival[1].values[Field.SCORE]))
        return mean == mean, mean if directions.get(rival[0]) else -mean

    for suite, latest in suites.items():
        together = {key: item for key, item in latest.items() if key in newest[suite].observations}
        by_scorer = defaultdict(list)
        for key, item in (together if len({key.profile_id for key in together}) > 1 else latest).items():
            by_scorer[key.scorer].append((key, item))
        pairs = []
        for rivals in by_scorer.values():
            best = max(rivals, key=merit)
            few = len(rivals) <= _MOST_PROFILES_IN_ALL_PAIRS
            chosen = combinations(rivals, 2) if few else ((best, other) for other in rivals if other is not best)
            pairs += [(key, old, new) for (_, old), (key, new) in chosen]
        yield pairs
