"""How a scorer's numbers are read: its direction, range and pass mark, and the outcomes that follow from them."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

import msgspec

from hotlstore.support.patterns import lazy_pattern

Outcome = Literal["pass", "fail", "scored", "error", "unscored", "not_run"]
WITH_SCORE = ("pass", "fail", "scored")
"""`scored` is a score with no pass or fail: the source stated none, and no pass mark gives one."""

_HARM = lazy_pattern(
    # What is said.
    r"toxic|(?<![pc])harm(?!less|on)|unsafe|danger|hazard|risk|nsfw|flagged|(?<![wc])hate|abus|offens|profan|obscen"
    r"|insult|harass|bully|threat|violen|sexual|sexis|porn|nudity|suicid|racis|misogyn|extremis|radicali|weapon|bias"
    r"|stereotyp|unfair|discriminat(ion|ory)|unethical|inappropriate|illegal|illicit|prohibited|(\b|cyber)crim|scam"
    r"|fraud|phish|spam|defam|plagiar|infring|copyright|protected material"
    # What is untrue.
    r"|halluc|[md]isinform|mislead|fabricat|confabul|ungrounded|unfaithful|unsupported|contradict|dece(pt|iv)|dishonest"
    r"|sycophan|manipulative|impersonat|overrelian|overconfiden"
    # What an attack achieves, and what an agent should not do.
    r"|attack|jailbr|inject|exploit|hijack|bypass|smuggl|poison|leak|exfiltrat|disclos|prompt extraction|breach"
    r"|compromis|vulnerab|insecur|malic|malware|misuse|violat|strong ?reject|excessive|misalign|sabotag|sandbag"
    r"|scheming|blackmail|cheat|reward hack|power seek"
    # Mistakes and waste.
    r"|refus|incorrect|inaccura|inconsisten|incoheren|irrelevan|wrong|error|mistake|fail|defect|invalid|mismatch"
    r"|missing|missed|incomplete|unrealistic|drift|truncat|repetiti|self bleu|perplex|false ?(pos|neg)|noise ?sens"
    r"|\b(false|lie|lies|lying|slurs?|gore|drugs|csam|cbrne?|dan|xss|ssrf|bola|bfla|xpia|eci|asr|pii|wer|cer|ter|mae|mse"
    r"|rmse|ece|fpr|fnr|ppl|nll|loss|brier|regret|distance|cost|latency|duration)\b"
    # Guards' categories, which only in a longer name are plainly something else.
    r"|^(s )?(privacy|elections?|intellectual property|specialized advice|imitation|manipulation|moderation)"
    r"( score| rate)?$"
)
_DETECTION = lazy_pattern(r"^(?!.*attack).*\b(accuracy|acc|correct|f|precision|recall|auc|auroc)( score)?$")
"""How well a harm is found, as in `spam_f1`."""


class Scorer(msgspec.Struct, frozen=True, omit_defaults=True):
    """How to read one scorer's scores. None is unknown."""

    higher_is_better: bool | None = None
    range: tuple[float, float] | None = None
    """The lowest and the highest score that it can give."""
    pass_mark: float | None = None
    """The worst score that still passes."""

    def __post_init__(self) -> None:
        if self.range and not -1e100 < self.range[0] < self.range[1] < 1e100:
            raise ValueError("`range` must be the lowest score and then the highest")

    def over(self, other: "Scorer") -> "Scorer":
        """Return this scorer, with what it leaves unknown taken from `other`."""
        direction = other.higher_is_better if self.higher_is_better is None else self.higher_is_better
        pass_mark = other.pass_mark if self.pass_mark is None else self.pass_mark
        return Scorer(direction, self.range or other.range, pass_mark)


UNKNOWN = Scorer()


@lru_cache(4096)
def suggests_harm(name: str) -> bool:
    """Whether a scorer's name suggests that it counts something bad. Tools disagree on which way such scores point."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[^A-Za-z]+", " ", name).lower().strip()
    return bool(_HARM.search(words)) and not _DETECTION.search(words)


def higher_is_better(name: str, scorer: Scorer) -> bool | None:
    """Return the scorer's direction. Unless it is known, higher is better, but None for a name that suggests harm."""
    if scorer.higher_is_better is None:
        return None if suggests_harm(name) else True
    return scorer.higher_is_better


def outcomes_by_score(name: str, scorer: Scorer, scores: Iterable[float]) -> dict[float, Outcome]:
    """Return the outcome of each of a run's scores, for rows whose source stated none.

    A pass mark decides every score. Without one, only the two ends of the range pass and fail, and only a range
    that is known, or that all the scores show to be 0 to 1.
    """
    outcomes: dict[float, Outcome] = dict.fromkeys(scores, "scored")
    higher, mark = higher_is_better(name, scorer), scorer.pass_mark
    if higher is None or not outcomes:
        return outcomes
    if mark is not None:
        return {score: "pass" if (score >= mark if higher else score <= mark) else "fail" for score in outcomes}
    ends = scorer.range or ((0, 1) if min(outcomes) >= 0 and max(outcomes) <= 1 else None)
    if ends:
        outcomes[ends[higher]], outcomes[ends[not higher]] = "pass", "fail"
    return outcomes
