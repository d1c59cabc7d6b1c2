"""Measure `import` beside Inspect's own reader, and on large CSV files. Usage: imports.py [inspect] [csv].

Needs `.ci/setup/inspect.sh`. The first run has Inspect write a 10,000-sample log, which takes minutes and is kept.
"""

import compileall
import os
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import HOTL, Timing, median, once, show

ROOT = Path(__file__).resolve().parent.parent
TOOLS = Path(os.environ.get("TOOLS_DIR", ROOT / ".tools"))
INSPECT = TOOLS / "inspect" / "bin" / "python"
SAMPLES = 10_000
# Only the call is timed, while ours is a whole process.
READ_LOG = """
import resource, sys, time
from inspect_ai.log import read_eval_log
started = time.perf_counter()
log = read_eval_log(sys.argv[1])
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
"""


def import_once(folder, path):
    store = Path(tempfile.mkdtemp(dir=folder)) / "store"
    timing = once(HOTL, "import", store, path)
    shutil.rmtree(store)
    return timing


def inspect_log():
    kept = TOOLS / "inspect-benchmark"
    if not kept.exists():
        print(f"Inspect is writing a log of {SAMPLES:,} samples", flush=True)
        with tempfile.TemporaryDirectory() as home:
            command = [INSPECT, ROOT / "tests" / "inspect_task.py", f"{home}/logs", str(SAMPLES), "eval"]
            subprocess.run(command, env={"HOME": home}, cwd=home, check=True)
            shutil.move(f"{home}/logs", kept)
    return next(kept.glob("*.eval"))


def inspect(folder):
    log, ours, theirs = inspect_log(), [], []
    for _ in range(2):
        ours.append(import_once(folder, log))
        theirs.append(Timing(*map(float, subprocess.check_output([INSPECT, "-c", READ_LOG, log]).split())))
    title = f"An Inspect log of {SAMPLES:,} samples, {log.stat().st_size / 1e6:.0f} MB"
    show(title, {"import": median(ours), "read_eval_log": median(theirs)}, "import")


def csv(folder):
    """Nearly every cell differs from all others, which is the worst case for memory."""
    timings = {}
    for rows in (250_000, 500_000, 1_000_000):
        path, rng = folder / "results.csv", random.Random(rows)
        with path.open("w") as file:
            file.write("id,model,input,output,score,latency_ms,input_tokens,cost\n")
            for n in range(rows):
                numbers = (
                    f"{rng.random():.6f},{rng.uniform(0, 3000):.3f},{rng.randint(10, 900)},{rng.random() / 99:.8f}"
                )
                file.write(f'case-{n},model-{n % 4},"What is {n}, doubled?",It is {2 * n},{numbers}\n')
        timings[f"{rows:,} rows"] = import_once(folder, path)
    show("Importing CSV with eight columns", timings, "250,000 rows")


if __name__ == "__main__":
    for package in ("hotlstore", "cli"):
        compileall.compile_dir(ROOT / package, quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_STATE_HOME"] = scratch
        for name in sys.argv[1:] or ("inspect", "csv"):
            {"inspect": inspect, "csv": csv}[name](Path(scratch))
