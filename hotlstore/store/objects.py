"""Reading objects out of packs. Every byte is hashed before it is handed over."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from hashlib import sha256

from hotlstore.errors import DamageError
from hotlstore.store.backend import Backend
from hotlstore.store.pack import Kind, PackReader, inflate
from hotlstore.store.record import PackInfo

_DIGEST_BYTES = 32


class ObjectReader:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._open: Callable[[str, int], PackReader] = lru_cache(16)(self._open_uncached)

    def open(self, pack: PackInfo) -> PackReader:
        return self._open(pack.file, pack.size)

    def stream(self, identifier: str, packs: Sequence[PackInfo]) -> Iterator[bytes]:
        """Yield the object in pieces. Each is checked as it comes; that they make the whole, only at the end."""
        digest = bytes.fromhex(identifier)
        kind, data = self._find(digest, packs, (Kind.OBJECT, Kind.PIECE_LIST))
        if kind == Kind.OBJECT:
            yield data
            return
        whole = sha256()
        for piece_digest in piece_digests(data):
            piece = self._find(piece_digest, packs, (Kind.PIECE,))[1]
            whole.update(piece)
            yield piece
        if whole.digest() != digest:
            raise DamageError("object-corrupt", f"the pieces of object {identifier} do not match its ID")

    def read(self, identifier: str, packs: Sequence[PackInfo]) -> bytes:
        return b"".join(self.stream(identifier, packs))

    def small_objects(self, pack: PackInfo) -> Iterator[tuple[str, bytes]]:
        """Yield the ID and bytes of each intact object that is not in pieces, in one pass over the pack."""
        for kind, key, data in self.open(pack).entries():
            if not kind and (digest := sha256(data).digest()).startswith(key):
                yield digest.hex(), data

    def _find(self, digest: bytes, packs: Sequence[PackInfo], kinds: tuple[Kind, ...]) -> tuple[int, bytes]:
        identifier = digest.hex()
        problem = DamageError("object-missing", f"object {identifier} is in none of the packs that should hold it")
        for pack in sorted(packs, key=lambda pack: identifier not in pack.direct):
            try:
                for kind, data in self._candidates(digest, pack):
                    if kind not in kinds:
                        continue
                    if kind == Kind.PIECE_LIST or sha256(data).digest() == digest:
                        return kind, data
                    problem = DamageError("object-corrupt", f"object {identifier} in {pack.file} does not match its ID")
            except DamageError as error:
                problem = DamageError(error.code, f"{pack.file}: {error}")
        raise problem

    def _candidates(self, digest: bytes, pack: PackInfo) -> Iterable[tuple[int, bytes]]:
        place = pack.direct.get(digest.hex())
        if place is None:
            return self.open(pack).find(digest)
        if min(place) < 0 or sum(place) > pack.size:
            raise DamageError("pack-corrupt", "the log places an object outside it")
        return [(Kind.OBJECT, inflate(self._read_range(pack.file, *place)))]

    def _open_uncached(self, file: str, size: int) -> PackReader:
        return PackReader(partial(self._read_range, file), size)

    def _read_range(self, file: str, start: int, length: int) -> bytes:
        try:
            return self._backend.read(file, start, length)
        except FileNotFoundError:
            raise DamageError("pack-missing", "it is missing") from None


def piece_digests(piece_list: bytes) -> list[bytes]:
    return [piece_list[start : start + _DIGEST_BYTES] for start in range(0, len(piece_list), _DIGEST_BYTES)]
