"""`fsck` finds the same whether or not it forks."""

import random

import pytest

from hotlstore import Store, fsck, record_run
from hotlstore.upkeep.fsck import _BYTES_WORTH_FORKING
from stores import flip


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_workers_find_what_one_process_finds(tmp_path):
    store, dice = tmp_path / "store", random.Random(0)
    for number in range(4):
        files = {"noise.txt": dice.randbytes(_BYTES_WORTH_FORKING // 3).hex()}
        record_run(store, f"run-{number}", [{"case_id": "a", "score": 1}], suite="s", profile_id="p", files=files)
    assert sum(pack.size for pack in Store(store).state.packs.values()) > _BYTES_WORTH_FORKING
    assert fsck(store, jobs=2).ok and fsck(store, jobs=2).underived == fsck(store).underived

    flip(max(store.glob("packs/**/*.pack"), key=lambda path: path.stat().st_size))
    found = fsck(store, jobs=2)
    assert not found.ok and found.findings == fsck(store).findings
