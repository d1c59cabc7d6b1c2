"""Writing files that only their owner can read, and that are whole or absent."""

import os
from contextlib import suppress


def make_private_folders(path: str) -> None:
    """`os.makedirs` gives its mode to the last folder only."""
    if not os.path.isdir(path):
        make_private_folders(os.path.dirname(path))
        with suppress(FileExistsError):
            os.mkdir(path, 0o700)


def write_whole(path: str, data: bytes, *, mode: int = 0o600, durable: bool = False) -> None:
    partial = f"{path}.part"
    with open(partial, "wb", opener=lambda name, flags: os.open(name, flags | os.O_NOFOLLOW, mode)) as file:
        file.write(data)
        if durable:
            file.flush()
            os.fsync(file.fileno())
    os.replace(partial, path)
