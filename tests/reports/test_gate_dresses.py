"""One history in many forms. None of them may hide a drop, or invent one."""

import gzip

import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from gating import Team, day, fell, moment

NIGHTS = 6
LAYOUTS = {
    "dated files": "qa-{day}{shard}.csv",
    "dated folders": "{day}/qa{shard}.csv",
    "counted folders": "night{night}/qa{shard}.csv",
    "one undated file": "qa{shard}.csv",
}
from_night = st.sampled_from([None, 2, NIGHTS - 1])
DRESSES = st.fixed_dictionaries(
    {
        "shards": st.sampled_from([1, 3]),
        "layout": st.sampled_from(sorted(LAYOUTS)),
        "ids": st.sampled_from(["same", "moved", "new", "new, with no inputs"]),
        **dict.fromkeys(["model", "prompt", "grader", "percent"], from_night),
        **dict.fromkeys(["compressed", "shuffled", "unrelated", "branches", "at_once", "tags"], st.booleans()),
        "seed": st.integers(0, 99),
    }
)
EVERYTHING = {
    "shards": 3,
    "layout": "one undated file",
    "ids": "new, with no inputs",
    "seed": 0,
    **dict.fromkeys(["model", "prompt", "grader", "percent"], NIGHTS - 1),
    **dict.fromkeys(["compressed", "shuffled", "unrelated", "branches", "at_once", "tags"], True),
}


def files_of(team, dress, night, scores, folder="main"):
    def changed(what):
        return dress[what] is not None and night >= dress[what]

    order = team.random.permutation(team.size)
    ids = {"same": lambda case: f"c{case}", "moved": lambda case: f"c{order[case]}"}
    columns = {
        "id": ids.get(dress["ids"], lambda case: f"{folder}{night}-{order[case]}"),
        "model": "acme-2" if changed("model") else "acme-1",
        "prompt_version": f"v{changed('prompt'):d}",
        "grader_version": f"v{changed('grader'):d}",
    }
    if "no inputs" not in dress["ids"]:
        columns["input"] = lambda case: f"Question {case}?"
    if dress["tags"]:
        columns["topic"] = lambda case: f"topic {case % 5}"
    paths = []
    for shard in range(dress["shards"]):
        suffix = f"-shard{shard}" if dress["shards"] > 1 else ""
        name = f"{folder}/" + LAYOUTS[dress["layout"]].format(day=day(night), night=night, shard=suffix)
        scale = 100 if changed("percent") else 1
        own = [score * scale if case % dress["shards"] == shard else None for case, score in enumerate(scores)]
        path = team.csv(name, own, **columns)
        if dress["compressed"]:
            packed = team.write(f"{name}.gz", gzip.compress(path.read_bytes()))
            path.unlink()
            path = packed
        paths.append(path)
    return team.random.permutation(paths).tolist() if dress["shuffled"] else paths


@pytest.mark.parametrize("drop", [0, 0.15])
@settings(max_examples=12, phases=[Phase.explicit, Phase.generate])
@example(EVERYTHING)
@given(DRESSES)
def test_a_plain_drop_fails_and_a_steady_history_passes(tmp_path_factory, drop, dress):
    team, waiting = Team(tmp_path_factory.mktemp("dress"), 300, dress["seed"]), []
    overwritten = dress["layout"] == "one undated file"
    for night in range(NIGHTS):
        waiting += files_of(team, dress, night, team.scores(drop * (night == NIGHTS - 1)))
        if dress["unrelated"] and night % 2:
            waiting.append(team.csv(f"other-{day(night)}.csv", team.scores(0.4)[:40], modified=moment(night)))
        if night < NIGHTS - 1 and (overwritten or not dress["at_once"]):
            team.record(waiting, gated=True)
            waiting = []
        if dress["branches"] and night in (1, NIGHTS - 2):
            team.record(files_of(team, dress, night, [night % 2] * team.size, "pr"), branch=f"pr-{night}")
    for comparison in (team.gate(waiting), team.compare()):
        (verdict,) = (verdict for verdict in comparison.verdicts if verdict.suite == "qa")
        assert fell(comparison) and verdict.fails_gate if drop else comparison.passed and verdict.method, (
            comparison.headline
        )
