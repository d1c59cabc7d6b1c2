"""What is said of one series, as data. docs/verdicts.md describes each field."""

from typing import Literal, get_args

import msgspec

from hotlstore.runs.baselines import Acceptance

Name = Literal["regressed", "improved", "no_worse", "steady", "inconclusive", "not_comparable"]

# A verdict's first reason says what its scores did, and is of one of these two kinds.
_Worse = Literal["fell", "no_history", "looks_worse", "scale_changed", "direction_flipped", "direction_unknown"]
_NoWorse = Literal[
    "rose",
    "drop_ruled_out",
    "usual",
    "doubt",
    "too_short",
    "rests_on_errors",
    "accepted",
    "first_run",
    "no_scores",
    "untestable",
]
_Fault = Literal[
    "slice_failed",
    "outage",
    "series_missing",
    "must_pass_failed",
    "no_pass_mark",
    "below_floor",
    "over_limit",
    "limit_unchecked",
    "unproven",
]
"""What else fails the gate."""
_Remark = Literal[
    "broken_cases_gone",
    "from_main",
    "pooled",
    "clipped",
    "converted",
    "branch_baseline",
    "beyond_main",
    "rounds_unclear",
    "given_earlier",
    "maybe_renamed",
    "replayed",
    "subset",
    "two_runs",
    "awaiting_shards",
]
"""What qualifies the verdict."""
Reason = Literal[_Worse, _NoWorse, _Fault, _Remark]
FAILING: frozenset[Reason] = frozenset(get_args(Literal[_Worse, _Fault]))

MEASURES = ("cost", "tokens", "latency")


class Coverage(msgspec.Struct, frozen=True, gc=False):
    """The cases of the round that was judged. `scored`, `errors`, `missing` and `cached` add up to `expected`."""

    expected: int
    scored: int
    errors: int
    missing: int
    cached: int
    paired: int


class Changed(msgspec.Struct, frozen=True, gc=False):
    """One thing that differs between two rounds. Where `field` is `cases`, `after` says how many changed, and how."""

    drift: str
    field: str
    before: str | None = msgspec.field(name="from")
    after: str | None = msgspec.field(name="to")


class Ratio(msgspec.Struct, frozen=True, gc=False):
    """Cost, tokens or latency: the means per call, over the cases measured on both sides."""

    baseline: float
    candidate: float
    ratio: float
    interval: tuple[float, float] | None
    cases: int
    moved: bool = False
    """The change is beyond noise."""
    limit: float | None = None
    since_run_id: str | None = None

    @property
    def over_limit(self) -> bool:
        return self.limit is not None and self.ratio > self.limit


class BrokenCase(msgspec.Struct, frozen=True, gc=False):
    case_id: str
    before: float
    after: float
    run_id: str
    """The run whose evidence shows the failure."""
    before_run_id: str
    """The run in which it last did better."""
    since_run_id: str
    name: str | None = None


class Broken(msgspec.Struct, frozen=True):
    stable: list[BrokenCase] = []
    """They had never, or hardly ever, done this badly."""
    flaky: list[BrokenCase] = []


class Slice(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """The verdict on the cases that have one value of one tag."""

    tag: str
    value: str
    verdict: Name
    fails_gate: bool
    outage: bool
    cases: int
    score: float | None
    baseline_score: float | None = None
    delta: float | None = None
    interval: tuple[float, float] | None = None
    adjusted_p_value: float | None = None
    since_run_id: str | None = None
    since_recorded_at: str | None = None


class Recheck(msgspec.Struct, frozen=True):
    """Reruns that would settle a doubt: run each case `reruns` times, and record that with `--recheck run_id`."""

    run_id: str
    cases: list[str]
    reruns: int


class PassAll(msgspec.Struct, frozen=True, gc=False):
    """pass^k: the chance that `k` repetitions of a case all pass, averaged over the cases."""

    k: int
    score: float
    baseline_score: float | None


class SharedError(msgspec.Struct, frozen=True, gc=False):
    """An error that `cases` of the `examined` broken or errored cases have."""

    error: str
    cases: int
    examined: int


class Edit(msgspec.Struct, frozen=True):
    """A change to the cases in the round at which the verdict's comparison starts."""

    run_id: str
    recorded_at: str
    same_ids: bool
    before: float
    after: float
    dropped: bool


class Predecessor(msgspec.Struct, frozen=True):
    """A series that ended as this one began, and its last run."""

    suite: str
    profile_id: str
    scorer: str
    run_id: str
    recorded_at: str
    score: float | None
    continued: bool
    """Its history is this series' own. Otherwise the user named the two, and they stay apart."""


class Verdict(msgspec.Struct, frozen=True, kw_only=True):
    """The judgement of one suite, profile and scorer. Scores are in the units of the round that was judged."""

    suite: str
    profile_id: str
    scorer: str
    verdict: Name
    """Of the whole. A slice, an outage or a limit can fail the gate whatever this says."""
    reasons: list[Reason]
    reason: str = ""
    """The reasons in words."""
    fails_gate: bool
    outage: bool
    suspected: bool
    """Evidence of a fall is building, but proves nothing yet."""
    stale: bool
    """Its suite has run on a later day without it."""
    run_id: str
    """The last of `run_ids`."""
    run_ids: list[str]
    """The runs of the round that was judged."""
    recorded_at: str
    baseline_run_id: str | None = None
    """The last of the runs compared with."""
    baseline_profile_id: str | None = None
    """Set where two profiles are compared."""
    baseline_runs: int = 0
    candidate_runs: int = 1
    since_run_id: str | None = None
    since_recorded_at: str | None = None
    diff_runs: tuple[str, str] | None = None
    """A run from before the change and one from after it, for `hotl-store diff`."""
    latest_score: float | None
    """The plain mean of the round that was judged."""
    score: float | None
    """The mean of the `candidate_runs` rounds since the change, over the paired cases."""
    baseline_score: float | None = None
    delta: float | None = None
    interval: tuple[float, float] | None = None
    p_value: float | None = None
    adjusted_p_value: float | None = None
    method: str | None = None
    pairing: Literal["id", "input", "unpaired"] | None = None
    higher_is_better: bool
    is_share: bool
    """The scores run from 0 to 1, and are shown as percentages."""
    range: tuple[float, float]
    margin: float
    floor: float | None = None
    detectable_drop: float | None = None
    cases_needed: int | None = None
    coverage: Coverage
    slices: list[Slice] = []
    drift: list[str] = []
    changes: list[Changed] = []
    shared_error: SharedError | None = None
    unpaired_cases: list[str] = []
    absent_cases: list[str] = []
    errored_cases: list[str] = []
    edit: Edit | None = None
    follows: Predecessor | None = None
    broke: Broken = Broken()
    fixed: int = 0
    recheck: Recheck | None = None
    must_pass_failures: list[str] = []
    pass_all: PassAll | None = None
    cost: Ratio | None = None
    tokens: Ratio | None = None
    latency: Ratio | None = None
    accepted: Acceptance | None = None

    @property
    def usage(self) -> dict[str, Ratio]:
        """The ratios that are known, by measure."""
        ratios = zip(MEASURES, (self.cost, self.tokens, self.latency), strict=True)
        return {measure: ratio for measure, ratio in ratios if ratio}

    @property
    def failed_slices(self) -> list[Slice]:
        """The slices that fail the gate, with the largest change first."""
        return sorted((item for item in self.slices if item.fails_gate), key=lambda item: -abs(item.delta or 0))
