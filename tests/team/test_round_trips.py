"""What a fresh machine pays on a distant bucket. docs/teams.md states these bounds."""

import json
import random
from datetime import date, timedelta
from typing import NamedTuple

import pytest

from faultproxy import FaultProxy, RoundTrips
from hotlstore.history.record import record_run
from hotlstore.store import Store, in_parallel
from hotlstore.store.s3 import S3Backend

CASES = 40


class Cost(NamedTuple):
    round_trips: int
    requests: list
    output: str

    def of(self, method):
        return [exchange for exchange in self.requests if exchange.method == method]


@pytest.fixture(scope="module")
def histories(s3, tmp_path_factory):
    """Buckets of 10 and 1,000 nightly runs with evidence, of which the last 300 are worse."""
    folder, dice = tmp_path_factory.mktemp("history"), random.Random(1)
    store, urls = Store(folder, create=True), {}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in s3.environment().items():
            patch.setenv(name, value)
        for night in range(1, 1001):
            rows = [
                {"case_id": f"c{n}", "score": int(dice.random() < (0.9 if night <= 700 else 0.5))} for n in range(CASES)
            ]
            when, files = date(2024, 1, 1) + timedelta(night), {"answers.txt": f"night {night}"}
            record_run(store, f"night-{night}", rows, suite="s", profile_id="p", recorded_at=when, files=files)
            if night in (10, 1000):
                bucket = S3Backend(f"s3://{s3.new_bucket()}/history")
                names = [str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()]
                in_parallel(lambda name, bucket=bucket: bucket.put(name, (folder / name).read_bytes()), names, 8)
                urls[night] = bucket.location
    return store, urls


@pytest.fixture
def cost(s3, cli, tmp_path_factory):
    def measure(*arguments, exit=0):
        with FaultProxy(s3.port) as proxy:
            proxy.rule = RoundTrips()
            fresh = {"XDG_STATE_HOME": str(tmp_path_factory.mktemp("machine")), **s3.environment(proxy.url)}
            output = cli(*arguments, env=fresh, exit=exit).stdout
        print(arguments[0], "took", proxy.rule.count, "round trips and", len(proxy.seen), "requests")
        return Cost(proxy.rule.count, proxy.seen, output)

    return measure


def assert_only_tables_were_read(store, paid):
    tables = {
        (pack.file, f"bytes={start}-{start + length - 1}")
        for pack in store.state.packs.values()
        for start, length in pack.direct.values()
    }
    read = {(e.path.partition("/history/")[2], e.headers.get("range")) for e in paid.requests if ".pack" in e.path}
    assert read and read <= tables
    assert paid.of("GET") == paid.requests


def test_compare_on_a_thousand_runs(histories, cost):
    store, urls = histories
    paid = cost("compare", urls[1000], "--format", "json", exit=None)
    assert json.loads(paid.output)["verdicts"][0]["verdict"] == "regressed"
    assert paid.round_trips <= 12
    assert_only_tables_were_read(store, paid)


def test_a_report_reads_tables_in_parallel_and_no_evidence(histories, cost):
    store, urls = histories
    paid = cost("report", urls[1000], "--last", 200, "--format", "json")
    assert len(json.loads(paid.output)["runs"]) == 200
    assert paid.round_trips <= 12
    assert_only_tables_were_read(store, paid)


def test_an_append_costs_the_same_at_ten_runs_and_a_thousand(histories, cost, fixtures):
    _, urls = histories
    files = fixtures / "campaign" / "campaign.json", fixtures / "campaign" / "runs" / "monday" / "campaign-run.json"
    small, large = (cost("append-run", urls[size], *files) for size in (10, 1000))
    assert len(small.of("PUT")) == len(large.of("PUT")) == 3
    sent = [sum(len(exchange.body) for exchange in paid.requests) for paid in (small, large)]
    assert sent[1] == pytest.approx(sent[0], abs=16)
    assert small.round_trips <= 6
    assert large.round_trips <= 7  # The one more reads the log's summaries, which a log has from record 16 on.
