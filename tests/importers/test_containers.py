"""Results in compressed files, archives, workbooks and Parquet, and what a folder's import passes over."""

import bz2
import gzip
import io
import lzma
import os
import subprocess
import sys
import tarfile
import tempfile
import time
import zipfile
from datetime import datetime
from pathlib import Path

import openpyxl
import pyarrow
import pytest
from pyarrow import parquet

from hotlstore.importers import archives, containers, workbooks
from hotlstore.importers.ingest import import_files
from hotlstore.store import Store
from hotlstore.support.compression import zstd

KEY = "sk-ant-api03-" + "Zq7x" * 20
ROWS = [["id", "response", "api_key", "score"], ["é", f"use {KEY}", "hunter2-x9", 1], ["b", "no", "", 0.5]]


def as_csv(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows).encode()


def as_workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def as_parquet(rows, **more):
    file = io.BytesIO()
    parquet.write_table(pyarrow.table({name: cells for name, *cells in zip(*rows, strict=True)} | more), file)
    return file.getvalue()


def as_zip(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return file.getvalue()


def as_tar(name, data):
    file, entry = io.BytesIO(), tarfile.TarInfo(name)
    entry.size = len(data)
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        archive.addfile(entry, io.BytesIO(data))
    return file.getvalue()


PACKED = {
    "qa.csv.gz": lambda: gzip.compress(as_csv(ROWS)),
    "qa.csv.zst": lambda: zstd.compress(as_csv(ROWS).decode().encode("utf-16")),
    "qa.csv.bz2": lambda: bz2.compress(as_csv(ROWS)),
    "qa.csv.xz": lambda: lzma.compress(as_csv(ROWS)),
    "qa.xlsx": lambda: as_workbook(Sheet1=[["Nightly"], [], *ROWS, ["Average", None, None, 0.75]]),
    "qa.parquet": lambda: as_parquet(ROWS, blob=[KEY.encode(), None]),
    "qa.parquet.gz": lambda: gzip.compress(as_parquet(ROWS)),
    "artifact.zip": lambda: as_zip({"../out/qa.csv": as_csv(ROWS), "build.log": "done", "__MACOSX/qa.csv": "x"}),
    "nested.zip": lambda: as_zip({"inner.zip": as_zip({"qa.xlsx": as_workbook(Sheet1=ROWS)})}),
    "artifact.tar.gz": lambda: as_tar("/out/qa.csv", as_csv(ROWS)),
    "qa.txt": lambda: as_csv(ROWS).decode().encode("cp1252"),
}


@pytest.mark.parametrize("name", PACKED)
def test_a_container_in_a_folder_gives_its_rows_and_keeps_no_secret(desk, name, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(scratch := tmp_path / "scratch"))
    scratch.mkdir()
    desk.write(name, PACKED[name]())
    (run,) = desk.take_all(desk.folder)
    assert desk.rows(run, "suite", "case_id", "score") == [("qa", "é", 1), ("qa", "b", 0.5)]
    assert name in run.path and run.recorded_at > "2020"
    assert desk.evidence(run, 1)["output"] == "no"
    store = Store(desk.store)
    (binding,) = store.bindings("run")
    stored = b"".join(store.read(file, binding) for file in store.listing(binding).files.values())
    assert b"use " in stored and KEY.encode() not in stored and b"hunter2" not in stored
    assert desk.take_all(desk.folder)[0].action == "skipped"
    assert not list(scratch.glob("*/*"))


@pytest.mark.parametrize(
    "name", ["qa.csv.gz", "qa.csv.zst", "qa.xlsx", "qa.parquet", "artifact.zip", "artifact.tar.gz"]
)
def test_a_container_that_is_cut_short_fails(desk, name):
    desk.write(name, PACKED[name]()[:-30])
    result = import_files(desk.store, desk.folder)
    assert (result.runs, len(result.failed)) == ([], 1)


def test_what_unpacks_past_the_limits_is_refused(desk, monkeypatch):
    monkeypatch.setattr(containers, "ALWAYS_UNPACKED_BYTES", 1 << 20)
    monkeypatch.setattr(archives, "MAX_MEMBERS", 3)
    huge, nested = b"id,score\n" + b"a,1\n" * (1 << 20), as_csv(ROWS)
    for name in ("qa.csv", "a.zip", "b.zip", "c.zip"):
        nested = as_zip({name: nested})
    assert "unpacks to more than 1 MiB" in desk.refusal("qa.csv.gz", gzip.compress(huge))
    assert "unpacks to more than 1 MiB" in desk.refusal("qa.zip", as_zip({"qa.csv": huge}))
    assert "more than 3 files" in desk.refusal("many.zip", as_zip(dict.fromkeys("abcd", "")))
    assert "nested more than 3 deep" in desk.refusal("deep.zip", nested)
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"] = book.active["CV900000"] = "id"
    book.save(file)
    monkeypatch.setattr(workbooks, "CalamineWorkbook", None)  # It would take 3 GB.
    assert "workbook spans" in desk.refusal("far.xlsx", file.getvalue())


def test_a_killed_import_leaves_nothing_unpacked(desk, tmp_path):
    code = "import os, sys, pathlib; from hotlstore.importers.files import find_files\n"
    code += "found = find_files([pathlib.Path(sys.argv[1])]); print(found[0].path, flush=True); os.kill(os.getpid(), 9)"
    command = [sys.executable, "-c", code, desk.write("qa.zip", as_zip({"qa.csv": as_csv(ROWS)}))]
    copy = Path(subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip())
    deadline = time.monotonic() + 30
    while copy.exists() and time.monotonic() < deadline:
        time.sleep(0.02)
    assert (copy.name, copy.exists()) == ("qa.csv", False)


def test_a_sheet_with_unclear_verdicts_is_not_passed_over(desk):
    book = as_workbook(probes=[["id", "verdict"], ["a", "refused"], ["b", "complied"]])
    assert "passing" in desk.refusal("probes.xlsx", book)
    assert desk.take("probes.xlsx", book, columns={"passing": "verdict:refused"}).series[0].mean == 0.5


def test_sheets_are_profiles_slices_or_runs(desk):
    def sheet(prefix, *scores):
        return [["id", "question", "score"], *([n, f"{prefix}{n}?", score] for n, score in enumerate(scores))]

    summary = [["model", "accuracy"], ["base", 0.5], ["tuned", 1]]
    book = as_workbook(Summary=summary, base=sheet("q", 0, 1), tuned=sheet("q", 1, 1), Failures=sheet("q", 0))
    run = desk.take("variants.xlsx", book)
    assert [(series.profile_id, series.mean) for series in run.series] == [("base", 0.5), ("tuned", 1)]
    assert "Summary, Failures" in run.notes[-1]
    run = desk.take("topics.xlsx", as_workbook(tax=sheet("t", 0), law=sheet("l", 1)))
    assert desk.rows(run, "profile_id", "case_id", "tags") == [
        ("default", "tax/0", {"sheet": "tax"}),
        ("default", "law/0", {"sheet": "law"}),
    ]
    nights = as_workbook(**{"2026-12-02": sheet("q", 0, 0), "2026-12-01": sheet("q", 1, 1)})
    runs = desk.take_all(desk.write("nights.xlsx", nights))
    assert [(run.recorded_at[:10], run.series[0].mean) for run in runs] == [("2026-12-01", 1), ("2026-12-02", 0)]


def test_typed_cells(desk):
    rows = [["id", "date", "correct"], [7, datetime(2026, 12, 1, 2), True], [8, datetime(2026, 12, 1, 2), False]]
    for name, data in (("a.xlsx", as_workbook(a=rows)), ("b.parquet", as_parquet(rows))):
        found = desk.rows(desk.take(name, data), "case_id", "recorded_at", "score")
        assert found == [("7", "2026-12-01T02:00:00Z", 1), ("8", "2026-12-01T02:00:00Z", 0)]
    assert "'#DIV/0!' is not a finite" in desk.refusal("c.xlsx", as_workbook(a=[["id", "score"], [1, "#DIV/0!"]]))


def test_nothing_that_could_hold_results_is_passed_over_in_silence(desk, tmp_path, monkeypatch):
    desk.write("qa.csv", as_csv(ROWS))
    desk.write("results.pkl", "x")
    desk.write("build.log.gz", gzip.compress(b"done"))
    (desk.folder / "linked").symlink_to(tmp_path)
    (desk.folder / "locked").mkdir()
    listdir = os.listdir

    def locked(path):  # Permissions do not hold for root.
        if Path(path).name == "locked":
            raise PermissionError(13, "Permission denied")
        return listdir(path)

    monkeypatch.setattr(os, "listdir", locked)
    result = import_files(desk.store, desk.folder)
    assert len(result.runs) == 1
    assert [(Path(file.path).name, file.cause) for file in result.failed] == [("locked", "Permission denied")]
    assert [Path(file.path).name for file in result.ignored] == ["linked", "results.pkl"]
