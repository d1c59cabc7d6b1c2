"""What the log's records add up to: refs, live packs, purges and notes. No I/O."""

import msgspec

from hotlstore.store.findings import Finding, finding
from hotlstore.store.ids import is_id, object_id
from hotlstore.store.record import IDENTITY_FILE, PackInfo, Record, Ref, record_file


class Binding(msgspec.Struct, gc=False):
    """A name, with every record that bound it and the live packs that hold its objects."""

    ref: Ref
    """The newest binding."""
    records: list[Record]
    packs: list[PackInfo]
    purges: list[Record]
    """The records that swapped one of its packs."""

    @property
    def label(self) -> str:
        return self.ref.name if self.ref.kind == "run" else f"{self.ref.kind}:{self.ref.name}"

    @property
    def versions(self) -> list[Ref]:
        return [record.ref for record in self.records if record.ref]

    @property
    def tables(self) -> set[str]:
        """The objects that the log itself names, under `table` in a ref's meta. Like trees, they outlast any purge."""
        return {ref.meta["table"] for ref in self.versions if is_id(ref.meta.get("table", ""))}


class LogState:
    def __init__(self, identity_bytes: bytes) -> None:
        self.identity_bytes = identity_bytes
        self.raw: list[bytes] = []
        """The stored bytes of record 1, 2, ...: the Merkle tree's leaves. Empty where a record is damaged."""
        self.hashes: list[str | None] = [object_id(identity_bytes) if identity_bytes else None]
        """By record number; the identity file's is at 0. None where unknown."""
        self.records: list[Record] = []
        self.bindings: dict[tuple[str, str], Binding] = {}
        self.packs: dict[str, PackInfo] = {}
        self.owners: dict[str, Binding] = {}
        self.retired: set[str] = set()
        self.purges: list[Record] = []
        self.notes: list[Record] = []
        self.findings: list[Finding] = []
        self.unwritten = range(0)
        """The newest records, if so far they are only in the batch file of a sync."""

    @property
    def size(self) -> int:
        return len(self.raw)

    @property
    def complete(self) -> bool:
        """Whether the identity and every record could be read."""
        return None not in self.hashes

    def skip(self, problem: Finding) -> None:
        """Pass over a record that is missing or unreadable, so that the others stay usable."""
        self.findings.append(problem)
        self.hashes.append(None)
        self.raw.append(b"")

    def apply(self, data: bytes, record: Record) -> None:
        number = self.size + 1
        if record.number != number:
            self.skip(finding("record-corrupt", f"{record_file(number)} holds record {record.number}"))
            return
        if self.hashes[-1] not in (None, record.previous):
            self.findings.append(self._broken_link(number))
        self.hashes.append(object_id(data))
        self.records.append(record)
        if record.ref:
            self._bind(record, record.ref)
        else:
            self._add_packs(record, record.packs, None)
        if record.summary:
            self._add_packs(record, record.summary.packs, None)
        if record.note:
            self.notes.append(record)
        if record.purge:
            self.purges.append(record)
        for old, replacements in record.swaps.items():
            self._swap(record, old, replacements)
        for stray in record.retired:
            if stray in self.packs:
                self._invalid(record, f"retires the live pack {stray} with no swap", self.owners.get(stray))
            else:
                self.retired.add(stray)
        self.raw.append(data)  # Last: a thread that sees the new size must see all that the record did.

    def _broken_link(self, number: int) -> Finding:
        if number == 1:
            return finding("identity-corrupt", f"{IDENTITY_FILE} is not the file that the first record names")
        before = self.records[-1].ref
        message = f"{record_file(number - 1)} is not the record that {record_file(number)} follows"
        return finding("chain-broken", message, [before.name] if before else [])

    def _bind(self, record: Record, ref: Ref) -> None:
        binding = self.bindings.get((ref.kind, ref.name)) or Binding(ref, [], [], [])
        binding.packs += self._add_packs(record, record.packs, binding)
        binding.ref = ref
        binding.records.append(record)
        self.bindings[ref.kind, ref.name] = binding

    def _add_packs(self, record: Record, packs: list[PackInfo], owner: Binding | None) -> list[PackInfo]:
        added = []
        for pack in packs:
            if pack.blake3 in self.packs or pack.blake3 in self.retired:
                self._invalid(record, f"adds {pack.file} a second time", owner)
                continue
            self.packs[pack.blake3] = pack
            added.append(pack)
            if owner:
                self.owners[pack.blake3] = owner
        return added

    def _swap(self, record: Record, old: str, replacements: list[PackInfo]) -> None:
        owner = self.owners.pop(old, None)
        if owner is None:
            self._invalid(record, f"swaps {old}, which is no ref's live pack", None)
            return
        if not owner.purges or owner.purges[-1] is not record:
            owner.purges.append(record)
        place = owner.packs.index(self.packs.pop(old))
        self.retired.add(old)
        # A new list, so that a reader can tell that the one it holds is out of date.
        owner.packs = [*owner.packs[:place], *self._add_packs(record, replacements, owner), *owner.packs[place + 1 :]]

    def _invalid(self, record: Record, problem: str, owner: Binding | None) -> None:
        if self.complete:  # After a lost record, this is only an echo of that loss.
            message = f"{record_file(record.number)} {problem}"
            self.findings.append(finding("record-invalid", message, [owner.label] if owner else []))
