"""Reads as few of a store's runs as verdicts need."""

import warnings
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise, product

from hotlstore.analysis.verdicts.observations import Digest, Digester
from hotlstore.analysis.verdicts.rounds import LONGEST_ROUND, Round
from hotlstore.analysis.verdicts.rules import Rules
from hotlstore.runs.baselines import Acceptance
from hotlstore.runs.origin import StoredRun
from hotlstore.runs.refs import read_history, read_table
from hotlstore.runs.run import Run
from hotlstore.runs.settings import continued_name
from hotlstore.runs.table import RunTable
from hotlstore.store import Finding, Store
from hotlstore.support.errors import HotlError, HotlWarning
from hotlstore.support.progress import Progress
from hotlstore.support.times import to_ms

CAMPAIGN_READERS = ("campaign", "entries")
RECENT_ROUNDS = 56
FIRST_ROUNDS = 6
OLDER_ROUNDS = 32
_ROWS_TO_READ = 4_000_000
_FEWEST_RECENT_ROUNDS = 4
_MOST_SHARDS = 256
_FORMER_SUITES = 8
_ROWS_PER_BATCH = 200_000
_READS_PER_GAP = 3
_ANY = ""


def suites_of(run: Run) -> Sequence[str]:
    """Return a run's suites, or a name that stands for any where the log does not give them."""
    return run.suites or [_ANY]


def shares_a_suite(run: Run, suites: Collection[str]) -> bool:
    return _ANY in suites or any(suite == _ANY or suite in suites for suite in suites_of(run))


class RunReader:
    """Holds the digests of the runs read so far. A run is known by its place in `runs`.

    `unstored` has, by ID, the tables of those that a dry run did not store.
    """

    def __init__(
        self,
        store: Store,
        runs: Sequence[Run],
        unstored: Mapping[str, RunTable],
        rules: Rules,
        progress: Progress | None,
    ) -> None:
        self.store, self.runs, self.rules, self.unstored, self._progress = store, runs, rules, unstored, progress
        self.damage: list[Finding] = list(store.findings)
        self._place_of = {run.run_id: place for place, run in enumerate(runs)}
        self._digester = Digester(rules)
        self._digests: dict[int, Digest | None] = {}
        self._most_rows = 1
        self.derived_again: set[int] = set()
        """The places of the runs that an older reader made, and that count as today's reads them."""
        self._groups: dict[tuple[str, str], list[int]] = defaultdict(list)
        for place, run in enumerate(runs):
            for group in product(suites_of(run), run.profiles or [_ANY]):
                self._groups[group].append(place)

    @property
    def digests(self) -> list[Digest]:
        """Those of the sound runs, in order."""
        return [digest for _, digest in sorted(self._digests.items()) if digest]

    def digest(self, run_id: str) -> Digest | None:
        """Return a run's digest, or None if the run is damaged."""
        self._read([self._place_of[run_id]])
        return self._digests[self._place_of[run_id]]

    def tables(self, runs: Sequence[Run]) -> list[RunTable]:
        """Read tables. Damaged runs are left out, and noted in `damage`."""
        history = read_history(self.store, runs)
        self.damage += [problem for problem in history.damage if problem not in self.damage]
        return history.tables

    def read_newest(self) -> None:
        self._read(places[-1] for places in self._groups.values())

    def read_sample(self, suites: Collection[str], accepted: Sequence[Acceptance], needed: Iterable[str] = ()) -> None:
        """Read the `needed` runs, and a bounded number of rounds of each profile of these suites, or of all if none."""
        wanted_suites = self._with_former_names(suites) if suites else None
        groups = {
            group: places for group, places in self._groups.items() if not wanted_suites or group[0] in wanted_suites
        }
        self._read(
            [*(self._place_of[name] for name in needed), *(at for places in groups.values() for at in places[-3:])]
        )
        # A profile may have been retired at a run that does not have it, and so is in none of its groups.
        starts = {self._place_of[item.run_id]: item for item in accepted if item.run_id in self._place_of}
        wanted = set(starts)
        for (suite, profile), places in groups.items():
            rounds = self._rounds(places)
            rows = sum(digest.rows for at in places[-1:] if (digest := self._digests[at])) * max(map(len, rounds[-2:]))
            latest = {
                (item.suite, item.profile_id): at
                for at, members in enumerate(rounds)
                for item in filter(None, map(starts.get, members))
                if (suite == _ANY or item.suite in (None, suite))
                and (profile == _ANY or item.profile_id in (None, profile))
            }
            for start in {0, *latest.values()}:
                wanted.update(at for members in _sample(rounds[start:], rows) for at in members)
        self._read(wanted)

    def read_between(self, gaps: Iterable[tuple[Round, Round]]) -> bool:
        """Read a few of the rounds that lie between each of these pairs. Return whether there were any."""
        wanted: set[int] = set()
        rounds: dict[tuple[str, str], list[list[int]]] = {}
        for old, new in gaps:
            first, last = self._place_of[old.run_id], self._place_of[new.parts[0].info.run_id]
            for group in {
                g for item in (old, new) for g in product((item.key[0], _ANY), (item.key[1], _ANY))
            } & self._groups.keys():
                if group not in rounds:
                    rounds[group] = [some for some in self._rounds(self._groups[group]) if some[0] not in self._digests]
                unread = [members for members in rounds[group] if first < members[0] < last]
                for step in range(1, _READS_PER_GAP + 1) if unread else ():
                    wanted.update(unread[len(unread) * step // (_READS_PER_GAP + 1)])
        self._read(wanted)
        return bool(wanted)

    def _with_former_names(self, suites: Collection[str]) -> set[str] | None:
        """Add the suites that these may continue: their aliases, and the last few that ran only while these did not."""
        if _ANY in suites:
            return None
        aliases, places = self.rules.settings.aliases.suites, defaultdict(list)
        for place, run in enumerate(self.runs):
            for suite in suites_of(run):
                places[suite].append(place)
        names = {continued_name(suite, aliases) for suite in suites}
        wanted = {suite for suite in places if continued_name(suite, aliases) in names}

        def gave_way(old: list[int], new: list[int]) -> bool:
            return bisect_left(new, old[0]) == bisect_right(new, old[-1]) < len(new)

        ended = [
            suite for suite in places.keys() - wanted if any(gave_way(places[suite], places[own]) for own in wanted)
        ]
        return {*wanted, *sorted(ended, key=lambda suite: (places[suite][-1], suite))[-_FORMER_SUITES:], _ANY}

    def _rounds(self, places: Sequence[int]) -> list[list[int]]:
        """Group the runs that may be shards of one round, so that a sample takes all of them or none."""
        latest = [digest.observations for at in places[-3:] if (digest := self._digests.get(at))]
        if not any(
            key in new and not item.cases.shared(new[key].cases)
            for old, new in pairwise(latest)
            for key, item in list(old.items())[:1]
        ):
            return [[place] for place in places]
        rounds = [[places[0]]]
        for place in places[1:]:
            first, run = self.runs[rounds[-1][0]], self.runs[place]
            close = abs(to_ms(run.recorded_at) - to_ms(first.recorded_at)) <= LONGEST_ROUND * 1000
            if len(rounds[-1]) >= _MOST_SHARDS or not (
                first.round == run.round if first.round and run.round else close
            ):
                rounds.append([])
            rounds[-1].append(place)
        return rounds

    def _read(self, places: Iterable[int]) -> None:
        """Read in batches, so that many small tables are fetched at once, and large ones are never all in memory."""
        unread = sorted(set(places) - self._digests.keys())
        total = len(unread)
        while unread:
            size = max(1, min(self.store.backend.concurrency, _ROWS_PER_BATCH // self._most_rows))
            batch, unread = unread[:size], unread[size:]
            self._digests.update(dict.fromkeys(batch))
            runs = [self.runs[place] for place in batch]
            unstored = [self.unstored[run.run_id] for run in runs if run.run_id in self.unstored]
            for table in [*self.tables([run for run in runs if run.run_id not in self.unstored]), *unstored]:
                self._digests[self._place_of[table.info.run_id]] = self._digester.digest(table)
                self._most_rows = max(self._most_rows, table.size)
            if self._progress:
                self._progress(total - len(unread), total)
        if total:
            self._derive_outdated()

    def _derive_outdated(self) -> None:
        """A newer reader may name suites, profiles or scorers otherwise, and a history must go on across that."""
        read = [(at, digest.info) for at, digest in self._digests.items() if digest and digest.info.reader]
        newest = {info.reader: info.derivation for _, info in sorted(read, key=lambda item: item[1].derivation)}
        for at, info in read:
            run = self.runs[at]
            is_outdated = info.derivation < newest[info.reader] and run.run_id not in self.unstored
            if is_outdated and info.reader not in CAMPAIGN_READERS and at not in self.derived_again:
                from hotlstore.upkeep.derived import derive_again

                self.derived_again.add(at)
                # Where that cannot be done, as after a purge, the stored table stands.
                with suppress(HotlError), warnings.catch_warnings(action="ignore", category=HotlWarning):
                    table = derive_again(StoredRun(self.store, run, read_table(self.store, run)), outdated=True)
                    if isinstance(table, RunTable):
                        self._digests[at] = self._digester.digest(table)


def _sample(rounds: list[list[int]], rows_per_round: int) -> list[list[int]]:
    """Return the recent rounds, the first few, and others evenly between, so that an old level is not forgotten."""
    share = min(1.0, _ROWS_TO_READ / (max(1, rows_per_round) * (RECENT_ROUNDS + FIRST_ROUNDS + OLDER_ROUNDS)))
    recent = max(_FEWEST_RECENT_ROUNDS, int(RECENT_ROUNDS * share))
    first, older = max(2, int(FIRST_ROUNDS * share)), max(2, int(OLDER_ROUNDS * share))
    between, stride = rounds[first:-recent], 1
    while len(between) > older * stride:
        stride *= 2  # The same rounds stay in the sample from one night to the next.
    return [*rounds[:first], *between[::stride], *rounds[-recent:]]
