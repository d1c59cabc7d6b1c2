"""Which run a file becomes: shards, undated repeats, and what only its folders say."""

import os
from datetime import date
from itertools import count

import pytest

from hotlstore import Store, export_rows, fsck, import_files, show_case
from hotlstore.runs.selection import select

_TICKS = count(1_796_000_000, 10)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, scores, first=0):
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "w") as file:
        file.write("id,output,score\n" + "".join(f"c{n},said {n},{score}\n" for n, score in enumerate(scores, first)))
    os.utime(path, (0, next(_TICKS)))
    return path


def take(*paths, **options):
    result = import_files("store", paths, **options)
    assert not result.failed
    return [run.action for run in result.runs]


def series():
    return sorted({(row["suite"], row["profile_id"]) for row in export_rows("store")})


def test_several_files_under_one_id_make_one_run():
    shards = [write(f"shard{number}/qa.csv", [1, 0], first=2 * number) for number in range(3)]
    assert take(*shards, run_id="night") == ["recorded"]
    assert take(*shards, run_id="night") == take(shards[1], run_id="night") == ["skipped"]
    assert [row["case_id"] for row in export_rows("store")] == [f"c{number}" for number in range(6)]
    assert show_case("store", "night", "c5")[0].evidence["output"] == "said 5"
    assert (series(), fsck("store").ok, fsck("store").underived) == ([("qa", "default")], True, {})


def test_the_parts_of_a_run_can_come_in_separate_imports():
    actions = [take(write("qa.csv", [1, 0], first=first), run_id="night")[0] for first in (2, 0, 4, 0)]
    assert actions == ["recorded", "extended", "extended", "skipped"]
    assert [show_case("store", "night", case)[0].evidence["output"] for case in ("c0", "c3")] == ["said 0", "said 3"]
    assert (len(list(export_rows("store"))), fsck("store").ok, fsck("store").underived) == (6, True, {})
    (refused,) = import_files("store", write("qa.csv", [0, 0]), run_id="night").failed
    assert "already stored, with other results" in refused.cause


def test_parts_that_arrive_at_once_are_all_kept():
    from concurrent.futures import ThreadPoolExecutor

    shards = [write(f"part{number}.csv", [1, 0], first=2 * number) for number in range(6)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda shard: take(shard, run_id="night"), shards))
    assert len({row["case_id"] for row in export_rows("store")}) == 12 and fsck("store").ok


def test_files_with_the_same_cases_are_repetitions():
    take(write("a/qa.csv", [1, 0]), write("b/qa.csv", [1, 1]), run_id="night", profile="p")
    assert [row["repetition"] for row in export_rows("store")] == [1, 1, 2, 2]


def test_a_run_is_not_stored_without_one_of_its_files():
    with open("broken.csv", "w") as file:
        file.write("id,score\na,1,2,3\n")
    assert len(import_files("store", [write("qa.csv", [1]), "broken.csv"], run_id="night").failed) == 2
    assert not os.path.exists("store")


def test_only_the_newest_undated_file_of_its_name_makes_a_skip():
    nights = ([1, 1], [1, 0], [1, 1], [1, 1])
    assert [take(write("results.csv", scores))[0] for scores in nights] == ["recorded"] * 3 + ["skipped"]
    assert take(write("results.csv", [1, 1]), gated=True) == ["recorded"]
    assert take("results.csv", gated=True) == ["skipped"]


def test_equal_nights_in_their_own_folders_are_each_a_run_once():
    def check_out():
        for night, scores in enumerate(([1, 1], [1, 0], [1, 1], [1, 1]), 1):
            write(f"out/night{night}/results.csv", scores)

    check_out()
    assert take("out") == ["recorded"] * 4
    check_out()
    assert take("out") == ["skipped"] * 4
    assert series() == [("default", "default")]


@pytest.mark.parametrize("layout", ["2026-12-0{}", "2026/12/0{}", "run_2026120{}/logs"])
def test_a_date_in_a_folders_name_orders_the_nights(layout):
    for day in (3, 1, 2):
        take(write(f"{layout.format(day)}/results.csv", [1, 1]))
    assert [run.recorded_at[:10] for run in select(Store("store"))] == ["2026-12-01", "2026-12-02", "2026-12-03"]
    assert fsck("store").ok


@pytest.mark.parametrize("layout", ["{model}/night{night}/x.csv", "night{night}/{model}/x.csv"])
def test_folders_side_by_side_are_profiles(layout):
    for night in (1, 2):
        paths = [write(layout.format(model=model, night=night), [1, 1]) for model in ("big", "small")]
        assert take(*paths) == ["recorded"] * 2
        assert take(*paths) == ["skipped"] * 2
    assert series() == [("x", "big"), ("x", "small")] and fsck("store").ok


def test_folders_side_by_side_stay_apart_when_imported_one_by_one():
    for scores in ([1, 1], [1, 0]):
        for model in ("big", "small"):
            assert take(write(f"{model}/x.csv", scores)) == ["recorded"]
    assert series() == [("x", "default"), ("x", "small")]


def test_a_folder_that_moves_keeps_its_series():
    take(write("mine/x.csv", [1, 1]))
    os.rename("mine", "theirs")
    assert take("theirs") == ["skipped"]
    take(write("theirs/x.csv", [1, 0]))
    take(write("before/x.csv", [0, 1]), write("after/x.csv", [0, 0]))
    assert series() == [("x", "default")]


@pytest.mark.parametrize(
    "path", ["qa-{:%d-%m-%Y}.csv", "qa_{:%m.%d.%Y}.csv", "qa {:%b %d, %Y}.csv", "{:%d%B%Y}/qa.csv"]
)
def test_a_date_may_be_spelt_in_other_ways(path):
    days = [date(2026, 12, 2), date(2026, 11, 28), date(2026, 12, 1)]
    take(*(write(path.format(day), [1, 1]) for day in days))
    assert [run.recorded_at[:10] for run in select(Store("store"))] == sorted(map(str, days))
    assert series() == [("qa", "default")] and fsck("store").ok


def test_a_date_that_could_be_read_in_two_ways_is_refused():
    (refused,) = import_files("store", write("qa-01-02-2026.csv", [1])).failed
    assert "--date-order" in refused.cause
    assert import_files("store", "qa-01-02-2026.csv", date_order="dmy").runs[0].recorded_at.startswith("2026-02-01")


def test_scratch_folders_and_shard_numbers_name_nothing():
    for folder in ("tmpk2xq_z", "tmpa91bbw", "n3", "out-9f3a"):
        take(write(f"{folder}/qa-1of4.csv", [1, 1]), gated=True)
    assert series() == [("qa", "default")]


def test_a_shard_that_scored_as_last_night_is_no_repeat():
    for scores in ([1, 1], [1, 0]):
        assert take(write("qa-shard1.csv", [1, 1]), write("qa-shard2.csv", scores, first=2)) == ["recorded"] * 2
    assert take("qa-shard1.csv") == ["skipped"]


def test_numbered_nights_that_were_checked_out_again_are_repeats_to_the_gate():
    for expected in ("recorded", "skipped"):
        assert take(write("night1/qa.csv", [1]), write("qa-run2.csv", [1]), gated=True) == [expected] * 2
