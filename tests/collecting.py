"""Campaigns for the collector's tests, answered by `fixtures/collect/scripted_host.py` unless told otherwise."""

import json
import os
import subprocess
import sys
import time
import warnings
from pathlib import Path

from hotlstore.collect.pin import pin_campaign
from hotlstore.collect.run import run_campaign

SCRIPTED_HOST = Path(__file__).resolve().parent.parent / "fixtures" / "collect" / "scripted_host.py"
SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "properties": {"ok": {"type": "boolean"}},
    "required": ["ok"],
    "additionalProperties": False,
}


class Project:
    """One scenario for each script, named s0, s1 and so on. A script that is text is the prompt itself."""

    def __init__(self, folder, *scripts, host="generic", schema=SCHEMA, expected=None, profile=(), **fields):
        self.folder = folder / "project"
        self.folder.mkdir()
        self.path = self.folder / "campaign.json"
        self.run_folder = self.folder / "runs" / "r"
        self.log = folder / "host.log"
        binary = folder / "host"
        binary.write_text(f"#!{sys.executable} -IS\n{SCRIPTED_HOST.read_text()}")
        binary.chmod(0o755)
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder)}
        self.env |= dict.fromkeys(("HOTL_EVAL_GENERIC_BIN", "HOTL_EVAL_CLAUDE_BIN", "HOTL_EVAL_CODEX_BIN"), str(binary))
        (self.folder / "schema.json").write_text(json.dumps(schema))
        (self.folder / "expected.json").write_text(json.dumps({"ok": True} if expected is None else expected))
        for number, script in enumerate(scripts):
            text = script if isinstance(script, str) else json.dumps({"log": str(self.log), **script})
            (self.folder / f"s{number}.txt").write_text(text)
        document = {
            "schema": "hotl.evaluation-campaign/v1",
            "campaign_id": "c",
            "protocol_revision": "2027-01-01",
            "created_at": "2027-01-01T00:00:00Z",
            "output_root": "runs",
            "repetitions": 1,
            "profiles": [{"profile_id": "p", "host": host, **dict(profile)}],
            "scenarios": [
                {
                    "scenario_id": f"s{number}",
                    "scenario_revision": "2027-01-01",
                    "prompt_path": f"s{number}.txt",
                    "response_schema_path": "schema.json",
                    "assertion_path": "expected.json",
                }
                for number in range(len(scripts))
            ],
            **fields,
            "budgets": {"max_calls": 100, "max_elapsed_minutes": 5, **fields.get("budgets", {})},
            "capture": {"raw_output": "local", "prompts": "hash_only", "redact": True, **fields.get("capture", {})},
        }
        self.path.write_text(json.dumps(document))
        pin_campaign(self.path)

    def edit(self, change):
        document = json.loads(self.path.read_text())
        change(document)
        self.path.write_text(json.dumps(document))

    def run(self, **options):
        with warnings.catch_warnings(record=True) as self.warnings:
            warnings.simplefilter("always")
            return run_campaign(
                self.path, approve_live=True, environ=self.env, **{"run_label": "r", **options}
            ).manifest

    def command(self, *options):
        arguments = ["campaign", "run", self.path, "--approve-live", "--run-label", "r", *options]
        return [sys.executable, "-m", "hotlstore_cli", *map(str, arguments)]

    def start(self, *options, calls):
        """Start the real command, and wait until the host has been called so often."""
        env = {**self.env, "XDG_STATE_HOME": os.environ["XDG_STATE_HOME"]}
        process = subprocess.Popen(self.command(*options), env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        wait_until(lambda: len(self.calls()) >= calls)
        return process

    def calls(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()] if self.log.exists() else []

    def manifest(self):
        return json.loads((self.run_folder / "campaign-run.json").read_text())

    def results(self):
        return [json.loads(path.read_text()) for path in sorted(self.run_folder.glob("results/*.json"))]

    def written(self):
        return b"".join(path.read_bytes() for path in self.run_folder.rglob("*") if path.is_file())


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False
