"""A drop that was fixed fails the gate again when it comes back."""

import pytest

from gating import day, fell, held


@pytest.mark.parametrize("nights", ["GGGBGBG", "GBGBG", "GGGGBGBGBGBG", "GGBBBGBBGG"])
def test_every_bad_night_fails_and_every_good_one_passes(team, nights):
    team.history(1)
    for night, kind in enumerate(nights[1:], 1):
        scores = [0 if kind == "B" and case < 70 else score for case, score in enumerate(team.scores())]
        comparison = team.gate(team.night(night, scores))
        assert (fell if kind == "B" else held)(comparison), night
        if kind == "B":
            assert comparison.verdicts[0].since_recorded_at.startswith(day(nights.rindex("G", 0, night) + 1))
