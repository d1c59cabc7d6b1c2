"""Collection against a shell loop that starts the same adapter, and `--jobs 8` against `--jobs 1`.

Run it as `python benchmarks/collect.py [CALLS...]`. The collector keeps raw output, redacts and syncs every result.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from hotlstore.collect.example import init_campaign

# As instant as Python gets: no site packages, and no import that is not built in.
ADAPTER = """#!{python} -IS
import sys, time
if "--version" in sys.argv:
    sys.exit(print("benchmark 1"))
sys.stdin.read()
time.sleep({wait})
print('{{"schema": "hotl.evaluation-adapter-result/v1", "structured_output": {{"may_merge": true}}}}')
"""
LOOP = """
mkdir "$2"
i=0
while [ $i -lt $1 ]; do
  ./adapter --prompt-file scenarios/ready.txt --response-schema scenarios/schema.json <scenarios/ready.txt >"$2/$i.json"
  i=$((i + 1))
done
"""
WAIT_SECONDS = 0.75
WAITING_CALLS = 32


def prepare(folder: Path, calls: int, wait: float) -> Path:
    path = init_campaign(folder, ["generic"])
    campaign = json.loads(path.read_text())
    campaign.update(repetitions=calls, scenarios=campaign["scenarios"][:1])
    campaign["budgets"].update(max_calls=calls, max_elapsed_minutes=120)
    path.write_text(json.dumps(campaign))
    (folder / "adapter").write_text(ADAPTER.format(python=sys.executable, wait=wait))
    (folder / "adapter").chmod(0o755)
    return folder


def timed(folder: Path, *command: str) -> tuple[float, float]:
    """Wall and CPU seconds, children included."""
    cpu, began = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - began, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu


def collect(folder: Path, label: str, *options: str) -> tuple[float, float]:
    program = ("env", "HOTL_EVAL_GENERIC_BIN=./adapter", sys.executable, "-m", "hotlstore_cli")
    return timed(folder, *program, "campaign", "run", "--approve-live", "--run-label", label, *options)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for calls in map(int, sys.argv[1:] or (100, 10_000)):
            folder = prepare(Path(scratch, str(calls)), calls, 0)
            rounds = [
                (timed(folder, "sh", "-c", LOOP, "loop", str(calls), f"loop{n}"), collect(folder, f"run{n}"))
                for n in range(5 if calls <= 100 else 1)
            ]
            (loop, loop_cpu), (ours, our_cpu) = map(min, zip(*rounds, strict=True))
            print(
                f"{calls:>6,} calls: shell loop {loop:.2f} s, collector {ours:.2f} s, "
                f"{ours / loop:.2f} times as long (CPU time: {our_cpu / loop_cpu:.2f}); the goal is at most 1.5",
                flush=True,
            )
        folder = prepare(Path(scratch, "waiting"), WAITING_CALLS, WAIT_SECONDS)
        (one, _), (eight, _) = collect(folder, "one"), collect(folder, "eight", "--jobs", "8")
        print(
            f"{WAITING_CALLS} calls that wait {WAIT_SECONDS} s: --jobs 1 {one:.2f} s, --jobs 8 {eight:.2f} s, "
            f"{one / eight:.1f} times as fast; the goal is at least 6"
        )


if __name__ == "__main__":
    main()
