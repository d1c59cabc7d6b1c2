"""Where `--output` goes."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def open_output(output: Path | None) -> Iterator[IO[bytes]]:
    """A file appears whole or not at all. An earlier one stays until then, and hands on its permissions."""
    if output is None or (output.exists() and not output.is_file()):
        with open(output or sys.stdout.fileno(), "wb", closefd=output is not None) as stream:
            yield stream
        return
    output = output.resolve()
    partial = output.with_name(f".{output.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            if output.exists():
                partial.chmod(stat.S_IMODE(output.stat().st_mode))
            yield file
        partial.replace(output)
    except OSError as error:
        error.filename = output
        raise
    finally:
        partial.unlink(missing_ok=True)
