"""Approval, preview, sealing and grading."""

import json
import os
import pkgutil
import pty
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from evalproject import FIXTURES, approve, build_refunds, edit_json, ingest_refunds, read_lines, write_lines
from hotlstore import export_rows
from hotlstore.evals.approve import approve_project
from hotlstore.evals.check import check_project
from hotlstore.evals.export import StoreTraceSource
from hotlstore.evals.grade import grade
from hotlstore.evals.publish import Prepared, preview, publish
from hotlstore.evals.registry import StoreRegistry
from hotlstore.evals.release.archive import read_bundle, write_bundle
from hotlstore.evals.tidy import tidy_project
from hotlstore.proofs.note import Signer
from hotlstore.runs.selection import select
from hotlstore.store import Store, object_id
from hotlstore.support.errors import CheckFailed, InputError, PurgedError
from hotlstore.support.times import to_ms
from planted import generate_secrets


def contents(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


def seal(work):
    return publish(work.project, work.registry, Prepared(work.project).release_id)


def append(path, text):
    path.write_text(path.read_text() + text)


def test_both_confirmations_are_logged_and_approving_again_changes_nothing(approved):
    notes = [record.note.fields for record in Store(approved.store).notes("eval-approval")]
    assert [(note["stage"], note["approver"]) for note in notes] == [("intent", "dana"), ("final", "dana")]
    before = contents(approved.project.parent)
    approve(approved.project, approved.registry)
    assert check_project(approved.project).publishable
    assert contents(approved.project.parent) == before


def test_declining_approves_nothing(authored, cli):
    before = contents(authored.project.parent)
    answers = {"confirm_intent": lambda _: False, "confirm_final": lambda _: False}
    with pytest.raises(CheckFailed, match="not confirmed"):
        approve_project(authored.project, authored.registry, "dana", **answers)
    assert "--yes" in cli("evals", "approve", authored.project, input="y\ny\n", exit=2).stderr
    assert contents(authored.project.parent) == before
    cli("evals", "approve", authored.project, "--store", authored.store, "--yes", "--intent-only")
    assert not check_project(authored.project).publishable
    with pytest.raises(CheckFailed, match="no final approval"):
        preview(authored.project)


def test_an_unreviewed_proposal_cannot_be_approved(authored):
    path = authored.project / "benchmark/tasks.jsonl"
    write_lines(path, [{**task, "proposed": True} for task in read_lines(path)])
    with pytest.raises(CheckFailed, match="not gold"):
        approve(authored.project, authored.registry)


@pytest.mark.parametrize(
    ("path", "changed"),
    [
        ("workload-profile.md", "workload profile"),
        ("metric.json", "metric"),
        ("benchmark/tasks.jsonl", "eval set"),
        ("coverage.json", "coverage"),
        ("environment/replay.py", "environment"),
        ("verifier/verify.py", "verifier"),
        ("fixtures/wrong.json", "check report"),
        ("checks/report.json", "check report"),
    ],
)
def test_one_more_byte_makes_the_approval_stale(approved, path, changed):
    append(approved.project / path, "\n")
    before = contents(approved.project)
    with pytest.raises(CheckFailed, match=f"stale. Changed since it was approved: {changed}"):
        check_project(approved.project)
    assert contents(approved.project) == before


def test_a_preview_writes_nothing_and_any_change_voids_it(approved):
    before = contents(approved.project.parent)
    shown = preview(approved.project)
    assert contents(approved.project.parent) == before
    assert shown.overlaps == []
    private = ("source/", "execution-index", "analysis", "build-state", "eval-project", "AGENTS")
    assert not [file.path for file in shown.bundle.files if any(name in file.path for name in private)]
    append(approved.project / "approval.json", " ")
    with pytest.raises(CheckFailed, match="no longer what was previewed"):
        publish(approved.project, approved.registry, shown.expected_release_id)
    append(approved.project / "verifier/verify.py", "#")
    with pytest.raises(CheckFailed, match="stale"):
        publish(approved.project, approved.registry, shown.expected_release_id)
    assert approved.registry.releases() == []


def test_text_from_a_trace_is_shown_at_preview(authored):
    said = "My backpack from order 103 has a torn strap. It came 75 days ago. Can I have my money back?"
    path = authored.project / "benchmark/tasks.jsonl"
    write_lines(path, [{**task, "input": said} for task in read_lines(path)])
    append(authored.project / "workload-profile.md", f"For example: {said}")
    approve(authored.project, authored.registry)
    overlaps = preview(authored.project).overlaps
    assert [overlap.path for overlap in overlaps] == ["benchmark/tasks.jsonl", "workload-profile.md"]
    assert all(overlap.excerpt[5:-5] in said for overlap in overlaps)


def test_the_release_id_is_the_same_on_another_python_path_locale_and_zone(approved, tools, tmp_path):
    other = tools / "other-python" / "bin" / "python"
    if not other.exists():
        pytest.skip("no second Python: run .ci/setup/evals.sh")
    version = subprocess.run([other, "-V"], capture_output=True, text=True).stdout
    assert version.split()[1][:4] != sys.version[:4]
    moved = shutil.copytree(approved.project, tmp_path / "ein Pfad ü" / "İ")
    command = [other, "-m", "hotlstore_cli", "evals", "publish", ".", "--preview", "--format=json"]
    for place in ({"LC_ALL": "C", "TZ": "Pacific/Kiritimati"}, {"LC_ALL": "tr_TR.UTF-8", "TZ": "America/St_Johns"}):
        done = subprocess.run(command, cwd=moved, env={**os.environ, **place}, capture_output=True, check=True)
        assert json.loads(done.stdout)["expected_release_id"] == Prepared(approved.project).release_id


def test_releases_are_numbered_once_however_many_publish(approved, cli):
    prepared = [Prepared(approved.project)]
    append(approved.project / "verifier/verify.py", "# two\n")
    approve(approved.project, approved.registry)
    prepared.append(Prepared(approved.project))
    writers = [(StoreRegistry(approved.store), one) for one in prepared * 3]
    with ThreadPoolExecutor(len(writers)) as pool:
        sealed = list(pool.map(lambda pair: pair[0].publish(pair[1].manifest_bytes, pair[1].bundle), writers))
    assert sealed == sealed[:2] * 3
    assert [release.release_number for release in approved.registry.releases("refunds")] == [1, 2]
    assert approved.registry.bundle(prepared[0].release_id) == prepared[0].bundle
    cli("fsck", approved.store)


def test_the_store_checks_for_itself(approved, stages, tmp_path):
    prepared = Prepared(approved.project)
    files = read_bundle(prepared.bundle, prepared.manifest.bundle_files)
    before = contents(approved.store)

    def refused(cause, change=None, bundled=None, registry=approved.registry):
        manifest, bundle = json.loads(prepared.manifest_bytes), prepared.bundle
        if bundled:
            other = dict(sorted((files | bundled).items()))
            bundle = write_bundle(other)
            manifest["artifacts"]["bundle_sha256"] = object_id(bundle)
            manifest["bundle_files"] = [
                {"path": p, "size_bytes": len(d), "sha256": object_id(d)} for p, d in other.items()
            ]
        if change:
            change(manifest)
        with pytest.raises((CheckFailed, InputError), match=cause):
            registry.publish(msgspec.json.encode(manifest), bundle)

    refused("other traces", lambda manifest: manifest["source"].update(capture_count=1))
    refused("`eval_id`", lambda manifest: manifest.update(name="renamed"))
    refused("`runtime`", lambda manifest: manifest["runtime"].update(format="local_module.v1"))
    refused("does not match its hash", lambda manifest: manifest["artifacts"].update(bundle_sha256="0" * 64))
    refused("does not hold", lambda manifest: manifest["bundle_files"].reverse())
    refused("unknown field", lambda manifest: manifest.update(extra=1))
    refused("stale", bundled={"verifier/verify.py": b"def verify(given): ..."})
    refused("is not what the bundle gives", bundled={"source/traces/a.jsonl": b"{}"})
    refused("not by this store's key", registry=StoreRegistry(approved.store, Signer.generate("other")))
    refused("not in the log", registry=StoreRegistry(stages / "authored" / "store"))
    ingest_refunds(tmp_path / "twin")
    refused("another store", registry=StoreRegistry(tmp_path / "twin"))
    assert contents(approved.store) == before


def test_a_scaffold_that_nobody_worked_on_does_not_pass(authored, tmp_path):
    build_refunds(StoreTraceSource(authored.store), tmp_path / "fresh")
    tidy_project(tmp_path / "fresh")
    with pytest.raises(CheckFailed, match=r"rejected the fixture.*\nTODO\(author\) is still in"):
        approve(tmp_path / "fresh", authored.registry)


def test_grading_keeps_errors_and_missing_tasks_apart_from_failures(approved, tmp_path, cli):
    seal(approved)
    good, secret = read_lines(FIXTURES / "monday.jsonl"), generate_secrets()[0]
    lines = [
        good[0],
        {**good[0], "candidate": secret.text},
        {**good[1], "candidate": {"tool_calls": [1]}},
        {"task_id": good[2]["task_id"], "error": "timed out"},
    ]
    path = write_lines(tmp_path / "out.jsonl", lines)
    graded = grade(approved.store, "refunds", path, run_id="mixed")
    assert graded.outcomes == {"pass": 1, "fail": 1, "error": 2, "not_run": 9}
    shown = cli("show", approved.store, "mixed", "--case", good[0]["task_id"]).stdout
    assert "REDACTED" in shown
    assert secret.secret not in shown
    path.write_text("\ufeff" + json.dumps(lines, indent=1), newline="\r\n")
    assert grade(approved.store, "refunds", path, run_id="mixed").action == "skipped"
    cli("evals", "grade", approved.store, "refunds", path, "--gate", exit=1)
    heldout = cli("evals", "tasks", approved.store, "refunds", "--split=heldout").stdout.splitlines()
    assert grade(approved.store, "refunds", FIXTURES / "monday.jsonl", split="heldout").outcomes["pass"] == len(heldout)
    for line, cause in (
        ({"task_id": "x", "candidate": 1}, "no task 'x'"),
        ({"task_id": good[0]["task_id"]}, "`candidate`"),
    ):
        with pytest.raises(InputError, match=f"line 1: .*{cause}"):
            grade(approved.store, "refunds", write_lines(path, [line]))


@pytest.mark.parametrize(
    ("path", "drift"), [("verifier/verify.py", "prompt_or_schema_drift"), ("workload-profile.md", "workload_drift")]
)
def test_a_new_release_shows_as_drift(approved, cli, path, drift):
    grade(approved.store, seal(approved).release_id, FIXTURES / "monday.jsonl", recorded_at="2026-12-14")
    append(approved.project / path, "# revised\n")
    approve(approved.project, approved.registry)
    grade(approved.store, seal(approved).release_id, FIXTURES / "monday.jsonl", recorded_at="2026-12-15")
    [verdict] = json.loads(cli("compare", approved.store, "--format=json", exit=None).stdout)["verdicts"]
    assert drift in verdict["drift"]
    assert verdict["verdict"] != "not_comparable"


def test_a_comment_in_the_verifier_excuses_no_drop(approved, cli, tmp_path):
    for day in (12, 13, 14):
        grade(approved.store, seal(approved).release_id, FIXTURES / "monday.jsonl", recorded_at=f"2026-12-{day}")
    append(approved.project / "verifier/verify.py", "# revised\n")
    approve(approved.project, approved.registry)
    worse = [{**line, "candidate": "No idea."} for line in read_lines(FIXTURES / "monday.jsonl")]
    grade(approved.store, seal(approved).release_id, write_lines(tmp_path / "w.jsonl", worse), recorded_at="2026-12-15")
    assert "points worse" in cli("compare", approved.store, exit=1).stdout


def test_an_approval_dated_before_its_check_is_refused(approved):
    edit_json(approved.project / "approval.json", lambda approval: approval.update(approved_at="2026-12-09T00:00:00Z"))
    with pytest.raises(CheckFailed, match="out of order"):
        check_project(approved.project)


def test_gradings_in_a_row_keep_their_order(approved):
    seal(approved)
    for run_id in "cba":
        grade(approved.store, "refunds", FIXTURES / "monday.jsonl", run_id=run_id, split="heldout")
    assert [run.run_id for run in select(Store(approved.store))] == list("cba")


@pytest.mark.parametrize(("typed", "code", "logged"), [(b"y\ny\n", 0, ["intent", "final"]), (b"y\n\n", 1, ["intent"])])
def test_the_owner_is_asked_twice_on_a_terminal(authored, cli, typed, code, logged):
    keyboard, terminal = pty.openpty()
    with open(keyboard, "wb", 0) as keys, open(terminal, "rb", 0) as stdin:
        keys.write(typed)
        shown = cli("evals", "approve", authored.project, "--store", authored.store, stdin=stdin, exit=code).stderr
    assert shown.index("day 45, which was a mistake") < shown.index("what you mean?") < shown.index("verifier_sha256")
    assert [record.note.fields["stage"] for record in Store(authored.store).notes("eval-approval")] == logged


def test_the_store_allows_for_an_authors_clock_that_is_ahead(approved, monkeypatch):
    prepared = Prepared(approved.project)
    approved_at = to_ms(prepared.manifest.approval.approved_at)
    monkeypatch.setattr("hotlstore.evals.check.report.now_ms", lambda: approved_at - 120_000)
    with pytest.raises(CheckFailed, match="in the future"):
        approved.registry.publish(prepared.manifest_bytes, prepared.bundle)
    monkeypatch.setattr("hotlstore.evals.check.report.now_ms", lambda: approved_at - 30_000)
    assert approved.registry.publish(prepared.manifest_bytes, prepared.bundle).release_number == 1


def test_a_purged_release_does_not_hide_the_others(approved, cli):
    first = seal(approved)
    approve(approved.project, approved.registry, "eli")
    second = seal(approved)
    document = Store(approved.store).find("release", first.release_id).ref.meta["release"]
    cli("purge", approved.store, "--object", document, "--reason", "names a person", "--apply")
    assert approved.registry.releases() == [second]
    with pytest.raises(PurgedError, match="names a person"):
        approved.registry.release(first.release_id)


def test_the_preview_shows_personal_data(authored, cli):
    append(authored.project / "workload-profile.md", "Ann (ann.lee@customer.de) paid with 4111 1111 1111 1111.\n")
    approve(authored.project, authored.registry)
    found = preview(authored.project).personal_data
    assert found == {"workload-profile.md": ["ann.lee@customer.de", "4111 1111 1111 1111"]}
    assert (
        "personal data (2 in all): ann.lee@customer.de" in cli("evals", "publish", authored.project, "--preview").stdout
    )


def test_each_graded_model_is_a_profile(approved):
    seal(approved)
    for model in ("a", "b"):
        grade(approved.store, "refunds", FIXTURES / "monday.jsonl", model=model, branch="trial")
    rows = list(export_rows(approved.store, branch="trial"))
    assert {row["profile_id"] for row in rows} == {"a", "b"}


def test_the_modules_that_0_1_0_scaffolded_miss_no_tool_call_and_are_not_carried_over(authored, tmp_path):
    shutil.copytree(FIXTURES / "first-scaffold", authored.project, dirs_exist_ok=True)
    approve(authored.project, authored.registry)
    seal(authored)
    said = {"type": "text", "text": "Only within 30 days."}
    candidates = [{"role": "assistant", "content": [said]}, [said, {"type": "tool_use", "name": "create_refund"}]]
    lines = [{"task_id": "task-90b1f56172a031a0", "candidate": candidate} for candidate in candidates]
    graded = grade(authored.store, "refunds", write_lines(tmp_path / "out.jsonl", lines))
    assert [(one.repetition, one.feedback[:9]) for one in graded.not_passed if one.outcome == "fail"] == [
        (2, "forbidden")
    ]
    build_refunds(StoreTraceSource(authored.store), authored.project)
    assert "tool_results" in (authored.project / "environment/replay.py").read_text()


@pytest.mark.parametrize(
    "name",
    [
        *("ingest.ingest", "build.build_project", "tidy.tidy_project", "check.check_project"),
        *("approve.approve_project", "publish.preview", "publish.publish", "grade.open_release", "grade.grade"),
        *("export.StoreTraceSource", "registry.StoreRegistry"),
    ],
)
def test_the_import_paths_of_the_first_release_still_work(name):
    assert callable(pkgutil.resolve_name(f"hotlstore.evals.{name}"))
