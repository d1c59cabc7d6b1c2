"""`verify` and the store's part of `fsck`. Both only read, and both report everything that they find."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import msgspec
from blake3 import blake3

from hotlstore.errors import DamageError, PurgedError
from hotlstore.progress import Progress, tracked
from hotlstore.store.backend import Backend, Location, in_parallel
from hotlstore.store.findings import Finding, finding
from hotlstore.store.ids import object_id, parse_id
from hotlstore.store.log import summary_bytes
from hotlstore.store.memory import Head
from hotlstore.store.record import IDENTITY_FILE, PackInfo, pack_file, record_file
from hotlstore.store.state import Binding
from hotlstore.store.store import Store

ContentCheck = Callable[[Store, Binding], Iterable[Finding]]

_ANCHOR_CODES = ("rollback", "rewrite", "foreign-store")
_READ_BYTES = 8 << 20
_EXAMPLES = 3


class Audit(msgspec.Struct):
    ok: bool
    head: Head
    anchors: list[str]
    """What the log was checked against, from outside the store. With none, a cut-off tail cannot be seen."""
    records: int
    runs: int
    packs: int
    stored_bytes: int
    findings: list[Finding]
    strays: list[Finding]
    """Files that no record names. They do not fail an audit."""
    uncovered_records: int | None = None
    """How many records came after the checkpoint, if one was given and holds."""


def verify(
    location: Location | Backend | Store,
    *,
    expect_head: str | None = None,
    accept_head: bool = False,
    check_content: ContentCheck | None = None,
    progress: Progress | None = None,
) -> Audit:
    """Ask whether the store is exactly what was committed: the whole chain, and every pack against the log.

    `expect_head` is the hash of a record that the log must hold. `accept_head` replaces this machine's memory of
    the store, if all else is sound. `check_content` makes this an fsck: it is run on every ref whose packs are
    intact. A `Store` must have been opened with `audit=True`.
    """
    expected = parse_id(expect_head) if expect_head is not None else None
    store = location if isinstance(location, Store) else Store(location, audit=True)
    state = store.state
    findings = _check_packs(store, None if check_content else progress)
    damaged = {label for problem in findings for label in problem.runs}
    # A swap must not become a way to alter history, so even `verify` walks what a purge rewrote.
    to_walk = [
        binding
        for binding in state.bindings.values()
        if (check_content or binding.purges) and binding.label not in damaged
    ]
    for binding in tracked(to_walk, progress if check_content else None):
        findings += _check_binding(store, binding, check_content or check_objects)
    findings += _check_summaries(store)
    present = store.backend.list("packs")
    findings += [
        finding("retired-pack-present", f"{pack_file(name)} was retired, but its bytes are still there")
        for name in sorted(state.retired.intersection(file.removesuffix(".pack") for file in present))
    ]
    findings[:0] = [problem for problem in state.findings if not (accept_head and problem.code in _ANCHOR_CODES)]

    anchors = [f"remembered head (record {store.remembered.number})"] if store.remembered and not accept_head else []
    if expected is not None and expected in state.hashes:
        anchors.append(f"expected head (record {state.hashes.index(expected)})")
    elif expected is not None:
        findings.append(finding("head-not-found", f"no record has the expected hash {expected}"))
    if not findings:
        if accept_head:
            store.memory.forget()
        store.memory.advance(store.head)
    return Audit(
        ok=not findings,
        head=store.head,
        anchors=anchors,
        records=state.size,
        runs=len(store.bindings("run")),
        packs=len(state.packs),
        stored_bytes=sum(pack.size for pack in state.packs.values()),
        findings=findings,
        strays=[finding("stray-file", f"{name} is named by no record") for name in stray_files(store)],
    )


def stray_files(store: Store) -> list[str]:
    state = store.state
    known = {
        IDENTITY_FILE,
        *map(record_file, range(1, state.size + 1)),
        *map(pack_file, [*state.packs, *state.retired]),
    }
    present = [os.path.join(folder, name) for folder in ("", "log", "packs") for name in store.backend.list(folder)]
    return sorted(set(present) - known)


def check_pack(backend: Backend, pack: PackInfo) -> DamageError | None:
    """Compare every byte of a pack with the log's checksum."""
    hasher, size = blake3(), 0
    try:
        while size <= pack.size:
            data = backend.read(pack.file, size, _READ_BYTES)
            hasher.update(data)
            size += len(data)
            if len(data) < _READ_BYTES:
                break
    except FileNotFoundError:
        return DamageError("pack-missing", f"{pack.file} is missing")
    if size != pack.size:
        return DamageError("pack-corrupt", f"{pack.file} is not the {pack.size:,} bytes that were committed")
    if hasher.hexdigest() != pack.blake3:
        return DamageError("pack-corrupt", f"{pack.file} does not match its checksum")
    return None


def check_objects(
    store: Store, binding: Binding, visit: Callable[[str, bytes], None] | None = None
) -> Iterator[Finding]:
    """Follow every tree that the name was ever bound to: each ID is present with the right hash, or purged.

    `visit` is shown each small object, so that a client can check content in the same pass.
    """
    paths: dict[str, str] = {}
    for version in binding.versions:
        for prefix, _, tree in store.walk(binding, version.tree):
            paths.update(zip(tree.files.values(), map(prefix.__add__, tree.files), strict=True))
    for pack in binding.packs:
        for identifier in pack.direct:
            store.objects.read(identifier, [pack])
        for identifier, data in store.objects.small_objects(pack):
            if paths.pop(identifier, None) and visit:
                visit(identifier, data)
    lost: dict[str, list[str]] = {}
    for identifier in paths.keys() - store.purged_ids(binding):
        try:
            for _ in store.objects.stream(identifier, binding.packs):
                pass
        except DamageError as error:
            if error.code == "pack-missing":
                raise
            lost.setdefault(error.code, []).append(paths[identifier])
    for code, files in lost.items():
        examples = ", ".join(sorted(files)[:_EXAMPLES])
        yield finding(code, f"{len(files)} file(s) cannot be read as committed, such as {examples}", [binding.label])


def _check_binding(store: Store, binding: Binding, check: ContentCheck) -> list[Finding]:
    while True:
        swaps_seen = len(binding.purges)
        try:
            return list(check(store, binding))
        except DamageError as error:
            problem = finding(error.code, str(error), [binding.label])
        except PurgedError as error:
            problem = finding("object-missing", f"a tree or table may not be purged, but {error}", [binding.label])
        store.refresh()  # A purge beside us is no damage.
        if len(binding.purges) == swaps_seen:
            return [problem]


def _check_packs(store: Store, progress: Progress | None) -> list[Finding]:
    state = store.state
    problems: dict[str, DamageError | None] = {}
    workers = max(min(os.cpu_count() or 1, 8), min(store.backend.concurrency, 16))
    while unchecked := [pack for name, pack in state.packs.items() if name not in problems]:
        batches = [unchecked[start : start + 256] for start in range(0, len(unchecked), 256)]
        for batch in tracked(batches, progress):
            # Threads cost more than they gain on small local files.
            worth_threads = store.backend.concurrency > 1 or sum(pack.size for pack in batch) > len(batch) << 16
            results = in_parallel(partial(check_pack, store.backend), batch, workers if worth_threads else 1)
            problems.update(zip((pack.blake3 for pack in batch), results, strict=True))
        if any(problems.values()):
            store.refresh()  # A purge beside us is no damage: check its new packs instead.
    return [
        finding(error.code, str(error), [state.owners[name].label] if name in state.owners else [])
        for name, error in problems.items()
        if error and name in state.packs
    ]


def _check_summaries(store: Store) -> Iterator[Finding]:
    state = store.state
    if None in state.hashes:
        return
    for record in state.records:
        if record.summary and record.summary.object != object_id(summary_bytes(state, record.number)):
            yield finding("summary-mismatch", f"the summary in {record_file(record.number)} differs from the records")
