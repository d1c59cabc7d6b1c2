"""Time `evals build` beside copying and hashing the same traces. Usage: traces.py [TRACES]; by default 100,000."""

import compileall
import json
import os
import random
import sys
import tempfile
import time
from pathlib import Path

from measure import HOTL, median, once, show

import hotlstore

ROUNDS = 3
COPY_AND_HASH = """
import hashlib, os, sys
source = os.open(sys.argv[1], os.O_RDONLY)
os.mkdir(sys.argv[2])
target = os.open(sys.argv[2], os.O_RDONLY)
for name in os.listdir(source):
    with open(os.open(name, os.O_RDONLY, dir_fd=source), "rb", 0) as file:
        data = file.read()
    hashlib.sha256(data).hexdigest()
    with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=target), "wb", 0) as file:
        file.write(data)
"""


def write_traces(path, count):
    """A week of tool loops of one to six calls. Half name their parents; the rest are joined by their messages."""
    rng = random.Random(1)
    words = ["".join(rng.choices("etaoinshrdlucmfw", k=rng.randint(2, 9))) for _ in range(5000)]

    def prose(length):
        return " ".join(rng.choices(words, k=length))

    system, written = {"role": "system", "content": prose(150)}, 0
    with open(path, "w") as file:
        while written < count:
            steps, trace, linked = min(rng.randint(1, 6), count - written), rng.randbytes(16).hex(), rng.random() < 0.5
            messages = [system, {"role": "user", "content": prose(60)}]
            for step in range(steps):
                call = {"id": f"c{written}", "type": "function"}
                call["function"] = {"name": "lookup", "arguments": json.dumps({"query": prose(8)})}
                last = step == steps - 1
                reply = (
                    {"role": "assistant", "content": prose(80)} if last else {"role": "assistant", "tool_calls": [call]}
                )
                at = 1_796_083_200 + (written - step) * 600_000 // count + step
                capture = {
                    "request_id": f"req-{written}",
                    "ts": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(at)),
                    "trace_id": trace,
                    "parent_event_id": f"req-{written - 1}" if linked and step else None,
                    "request_body": {"model": "m", "messages": messages},
                    "response_body": {"choices": [{"message": reply}], "usage": {"prompt_tokens": 500}},
                }
                file.write(json.dumps(capture) + "\n")
                messages = [*messages, reply, {"role": "tool", "tool_call_id": call["id"], "content": prose(100)}]
                written += 1


def run(folder, count):
    store, log = folder / "store", folder / "captures.jsonl"
    write_traces(log, count)
    timings = {"evals ingest": [once(HOTL, "evals", "ingest", store, log, "--workload", "w")]}
    for number in range(ROUNDS):
        project, copy = folder / f"project{number}", folder / f"copy{number}"
        commands = {
            "evals build": (HOTL, "evals", "build", store, "--workload", "w", "--to", "2026-12-08", "--out", project),
            "copy and hash": (sys.executable, "-c", COPY_AND_HASH, project / "source" / "traces", copy),
        }
        for name, command in commands.items():
            timings.setdefault(name, []).append(once(*command))
    if (built := len(os.listdir(copy))) != count:
        sys.exit(f"the project holds {built:,} traces")
    figures = {name: median(runs) for name, runs in timings.items()}
    show(f"{count:,} traces, {log.stat().st_size / 1e6:,.0f} MB", figures, against="copy and hash")
    print(f"  evals build takes {figures['evals build'].seconds / count * 1e6:.0f} microseconds a trace")


def main():
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
    compileall.compile_dir(Path(hotlstore.__file__).parent, quiet=1)
    # Nothing is deleted until the end: a file system is slow to make files just after it has freed many.
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(XDG_STATE_HOME=f"{scratch}/state", XDG_CONFIG_HOME=f"{scratch}/config")
        for size in (count // 4, count):
            (folder := Path(scratch, str(size))).mkdir()
            run(folder, size)


if __name__ == "__main__":
    main()
