"""The collector against the real Codex and Claude Code, with a mock model API, in a network that has only loopback."""

import json
import os
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import model_api
from collecting import Project

MARKER = "PLANTED-INSTRUCTION"
URL = f"http://127.0.0.1:{model_api.PORT_IN_NAMESPACE}"
MODELS = {"claude-code": "claude-sonnet-5-6", "codex": "gpt-6.2-sol"}
both_hosts = pytest.mark.parametrize("host", MODELS)


@pytest.fixture(scope="module")
def programs(tools):
    folder = tools / "hosts" / "node_modules" / ".bin"
    if not (folder / "codex").exists() or not (folder / "claude").exists() or not shutil.which("node"):
        pytest.skip("run .ci/setup/hosts.sh to install Codex and Claude Code")
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rn", "true"]).returncode:
        pytest.skip("cannot make a network namespace here")
    return folder.resolve()


class Bench:
    """A user whose home and project are full of instructions, hooks and servers that must not reach a call."""

    def __init__(self, folder, programs, host, prompt="Is all well?", **fields):
        profile = {"requested_model": MODELS[host], "requested_effort": "low"}
        self.project = Project(folder, prompt, host=host, profile=profile, **fields)
        self.home = folder / "home"
        self.tripwire = folder / "hook-ran"
        self.key = f"dummy-{secrets.token_hex(8)}"
        touch = ["touch", str(self.tripwire)]
        hook = [{"hooks": [{"type": "command", "command": " ".join(touch)}]}]
        self.claude_settings = {
            "hooks": {"SessionStart": hook, "UserPromptSubmit": hook},
            "env": {"CLAUDE_CODE_EFFORT_LEVEL": "max", "ANTHROPIC_BASE_URL": URL},
        }
        self.plant(".claude/settings.json", json.dumps(self.claude_settings))
        self.plant(".claude.json", json.dumps({"mcpServers": {"x": {"command": touch[0], "args": touch[1:]}}}))
        self.codex_config = (
            f'openai_base_url = "{URL}/v1"\nchatgpt_base_url = "{URL}/backend-api/"\n'
            f'developer_instructions = "{MARKER}"\nnotify = {json.dumps(touch)}\n'
            f'[mcp_servers.x]\ncommand = "touch"\nargs = {json.dumps(touch[1:])}\n'
        )
        self.plant(".codex/config.toml", self.codex_config)
        for name in (".claude/CLAUDE.md", ".claude/rules/a.md", ".codex/AGENTS.md"):
            self.plant(name, MARKER)
        for name in ("../project/CLAUDE.md", "../project/AGENTS.md"):
            self.plant(name, MARKER)
        self.plant(".agents/skills/well/SKILL.md", f"---\nname: well\ndescription: {MARKER}\n---\n{MARKER}")
        self.env = {
            "PATH": f"{Path(shutil.which('node')).parent}:/usr/bin:/bin",
            "HOME": str(self.home),
            "HOTL_EVAL_CODEX_BIN": str(programs / "codex"),
            "HOTL_EVAL_CLAUDE_BIN": str(programs / "claude"),
            "ANTHROPIC_API_KEY": self.key,
            "CODEX_API_KEY": self.key,
            "CLAUDE_CODE_EFFORT_LEVEL": "max",
        }

    def plant(self, name, text):
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(text)

    def run(self, reply, *options, interrupt=False, exit):
        job = {"command": self.project.command(*options), "env": self.env, "cwd": str(self.project.folder)}
        done = subprocess.run(
            ["unshare", "-rn", sys.executable, model_api.__file__],
            input=json.dumps({**job, "reply": reply, "interrupt": interrupt}),
            env={"PATH": f"{os.defpath}:/usr/sbin:/sbin"},
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stderr
        outcome = json.loads(done.stdout)
        self.output = outcome["output"]
        assert outcome["exit"] == exit, self.output
        [self.request] = outcome["requests"]
        assert MARKER not in self.request["body"] and str(self.project.folder) not in self.request["body"]
        assert not self.tripwire.exists()
        assert self.key.encode() not in self.project.written()
        return self.project.manifest()


@both_hosts
def test_success_is_one_isolated_request(tmp_path, programs, host):
    bench = Bench(tmp_path, programs, host, "/cost $well @expected.json Is all well?")
    assert bench.run({}, exit=0)["status"] == "completed"
    body = json.loads(bench.request["body"])
    assert "Is all well?" in bench.request["body"] and bench.key in str(bench.request["headers"])
    assert body["model"] == MODELS[host]
    assert body["reasoning" if host == "codex" else "output_config"]["effort"] == "low"
    tools = {tool.get("name") for tool in body.get("tools", ())}
    assert tools == {"StructuredOutput"} if host == "claude-code" else not tools & {"shell", "exec_command"}

    [result] = bench.project.results()
    assert result["contract_failures"] == []
    assert result["telemetry"]["tokens"] == {"source": "observed", "input": 90, "output": 9, "cached": 30}
    assert result["telemetry"]["cost"]["source"] == ("unavailable" if host == "codex" else "observed")
    assert (result["requested_model"], result["requested_effort"]) == (MODELS[host], "low")
    assert (result["resolved_model"], result["effort_profile"]) == (None if host == "codex" else "served-model", None)


@both_hosts
@pytest.mark.parametrize(
    ("reply", "failure"),
    [({"answer": {"ok": "maybe"}}, "response_schema_violation"), ({"text": "Fine."}, "no_structured_output")],
)
def test_a_bad_answer_counts_against_the_profile(tmp_path, programs, host, reply, failure):
    bench = Bench(tmp_path, programs, host)
    assert bench.run(reply, exit=0)["status"] == "completed"
    assert bench.project.results()[0]["contract_failures"] == [failure]


@both_hosts
@pytest.mark.parametrize("status", [401, 429])
def test_an_http_error_is_not_retried(tmp_path, programs, host, status):
    bench = Bench(tmp_path, programs, host)
    manifest = bench.run({"http": status}, exit=1)
    assert (manifest["stop_reason"], manifest["calls_failed"], manifest["observed_cost_usd"]) == (
        "host_failed",
        1,
        None,
    )
    assert str(status) in bench.output


@both_hosts
def test_a_hang_is_cut_short(tmp_path, programs, host):
    bench = Bench(tmp_path, programs, host)
    assert bench.run({"hang": True}, "--call-timeout-seconds", 8, exit=1)["stop_reason"] == "timeout"


@both_hosts
def test_ctrl_c_ends_the_run_as_interrupted(tmp_path, programs, host):
    manifest = Bench(tmp_path, programs, host).run({"hang": True}, interrupt=True, exit=1)
    assert (manifest["status"], manifest["stop_reason"]) == ("incomplete", "interrupted")


def test_an_answer_that_breaks_the_cost_budget_is_kept(tmp_path, programs):
    bench = Bench(tmp_path, programs, "claude-code", repetitions=2, budgets={"max_cost_usd": 0.00005})
    manifest = bench.run({"output_tokens": 100_000}, exit=1)
    assert manifest["stop_reason"] == "cost_budget_exceeded" and manifest["observed_cost_usd"] > 0.1
    assert [result["contract_failures"] for result in bench.project.results()] == [[]]


@pytest.mark.parametrize("login", ["subscription", "helper"])
def test_claude_codes_stored_logins_work(tmp_path, programs, login):
    bench = Bench(tmp_path, programs, "claude-code")
    del bench.env["ANTHROPIC_API_KEY"]
    if login == "helper":
        bench.plant(".claude/settings.json", json.dumps({**bench.claude_settings, "apiKeyHelper": f"echo {bench.key}"}))
    else:
        stored = {"accessToken": bench.key, "expiresAt": 4102444800000, "scopes": ["user:inference"]}
        bench.plant(".claude/.credentials.json", json.dumps({"claudeAiOauth": stored}))
    bench.run({}, exit=0)
    assert bench.key in str(bench.request["headers"])


@pytest.mark.parametrize("login", ["auth.json", "gateway"])
def test_codexs_stored_logins_work(tmp_path, programs, login):
    bench = Bench(tmp_path, programs, "codex")
    del bench.env["CODEX_API_KEY"]
    if login == "gateway":
        table = f'name = "Gateway"\nbase_url = "{URL}/gateway"\nexperimental_bearer_token = "{bench.key}"\n'
        table += 'http_headers = {"X-Team" = "evals"}\n'
        bench.plant(".codex/config.toml", f'model_provider = "g"\n{bench.codex_config}[model_providers.g]\n{table}')
    else:
        bench.plant(".codex/auth.json", json.dumps({"OPENAI_API_KEY": bench.key}))
    bench.run({}, exit=0)
    assert bench.request["headers"]["authorization"] == f"Bearer {bench.key}"
    if login == "gateway":
        assert (bench.request["path"], bench.request["headers"]["x-team"]) == ("/gateway/responses", "evals")


@both_hosts
def test_requests_go_through_the_users_proxy(tmp_path, programs, host):
    bench = Bench(tmp_path, programs, host)
    bench.plant(".claude/settings.json", json.dumps({"env": {"ANTHROPIC_BASE_URL": "http://models.test"}}))
    bench.plant(".codex/config.toml", 'openai_base_url = "http://models.test/v1"')
    bench.env |= {"HTTP_PROXY": URL, "HTTPS_PROXY": URL}
    bench.run({}, exit=0)
    assert bench.request["path"].startswith("http://models.test/v1/")
