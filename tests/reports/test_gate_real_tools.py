"""A week of real pytest and Inspect runs, with no option but the branch."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gating import fell, held

# The step's branch, its prompt, its number of cases, and what the gate must say.
WEEK = [
    ("main", "usual", 40, bool),
    *[("main", "usual", 40, held)] * 4,
    ("shorter", "worse", 40, fell),
    ("clearer", "better", 40, held),
    ("main", "usual", 40, held),
    ("smoke", "usual", 10, held),
    ("main", "usual", 40, held),
    ("main", "better", 40, held),
    ("revert", "usual", 40, fell),
]
SUITE = """
import os, pytest

@pytest.mark.parametrize("number", range(int(os.environ["CASES"])))
def test_answer(number):
    assert number * 7 % 40 >= {"usual": 12, "worse": 26, "better": 0}[os.environ["PROMPT"]]
"""
# One process runs pytest once for each step, since starting it is most of the time.
PYTEST_WEEK = """
import os, sys, pytest

for step in sys.argv[1:]:
    name, os.environ["PROMPT"], os.environ["CASES"] = step.split(":")
    pytest.main(["-q", "--tb=line", "-p", "no:cacheprovider", f"--junitxml={name}/junit.xml", "test_answers.py"])
    del sys.modules["test_answers"]
"""


@pytest.mark.parametrize("tool", ["pytest", "inspect"])
def test_nights_pull_requests_a_smoke_run_and_a_merge(team, tools, tool):
    steps = [f"run{at}:{prompt}:{cases}" for at, (_, prompt, cases, _) in enumerate(WEEK)]
    team.write("test_answers.py", SUITE)
    command = [sys.executable, "-c", PYTEST_WEEK]
    if tool == "inspect":
        command = [tools / "inspect/bin/python", Path(__file__).parent.parent / "inspect_week.py", team.folder]
        if not command[0].exists():
            pytest.skip("Inspect is not installed: run .ci/setup/inspect.sh")
    environment = {"HOME": str(team.folder), "PATH": os.defpath, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    subprocess.run([*command, *steps], env=environment, cwd=team.folder, check=True, capture_output=True)
    for at, (branch, _, _, expected) in enumerate(WEEK):
        # As the tools leave them: pytest overwrites its file, and Inspect adds to its folder.
        output = shutil.copytree(team.folder / f"run{at}", team.folder / "output", dirs_exist_ok=True)
        comparison = team.gate(output, branch=branch)
        assert expected(comparison), (at, comparison.headline)
    assert held(team.compare()) and fell(team.compare(branch="shorter")) and held(team.compare(branch="smoke"))
