"""A project's files. No link is followed, and a file is read once, so what is checked is what is hashed."""

import errno
import os
import stat
from pathlib import Path

from hotlstore.errors import InputError
from hotlstore.evals.fields import require_path
from hotlstore.history.folder import MAX_DOCUMENT_BYTES

_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK  # Non-blocking, so that a named pipe cannot hang us.


class ProjectFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.fspath(path)
        self._read: dict[str, bytes] = {}
        self._real_folders = {""}

    def exists(self, path: str) -> bool:
        return os.path.lexists(f"{self.path}/{path}")

    def read(self, path: str, limit: int = MAX_DOCUMENT_BYTES) -> bytes:
        if path not in self._read:
            self._read[path] = self.read_afresh(path, limit)
        return self._read[path]

    def read_afresh(self, path: str, limit: int) -> bytes:
        """For traces, which are too many to keep."""
        require_path(path, "a path in the project")
        try:
            self._require_real_folder(path.rpartition("/")[0])
            descriptor = os.open(f"{self.path}/{path}", _FLAGS)
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"{path} is missing from {self.path}") from None
        except OSError as error:
            if error.errno != errno.ELOOP:
                raise
            raise _link_error(path) from None
        try:
            before = os.fstat(descriptor)
            if not stat.S_ISREG(before.st_mode):
                raise InputError(f"{path} is not a regular file")
            if before.st_size > limit:
                raise InputError(f"{path} has {before.st_size:,} bytes, more than the {limit:,} that it may have")
            data = os.read(descriptor, before.st_size + 1)
            if len(data) != before.st_size or os.fstat(descriptor).st_mtime_ns != before.st_mtime_ns:
                raise InputError(f"{path} changed while it was being read: try again")
            return data
        finally:
            os.close(descriptor)

    def files_below(self, folder: str) -> list[str]:
        """Without `__pycache__`, which Python leaves behind when an author tries a module."""
        try:
            self._require_real_folder(folder)
            with os.scandir(f"{self.path}/{folder}") as listing:
                entries = [
                    (f"{folder}/{entry.name}", entry.is_dir()) for entry in listing if entry.name != "__pycache__"
                ]
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"the folder {folder} is missing from {self.path}") from None
        return [file for path, is_folder in entries for file in (self.files_below(path) if is_folder else [path])]

    def write(self, path: str, data: bytes) -> None:
        """Replace a file, whole or not at all."""
        require_path(path, "a path in the project")
        self._require_real_folder(path.rpartition("/")[0], create=True)
        target = Path(self.path, path)
        if target.is_symlink():
            raise _link_error(path)
        temporary = Path(self.path, f".tmp-{os.urandom(8).hex()}")
        try:
            with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
        self._read.pop(path, None)

    def _require_real_folder(self, folder: str, create: bool = False) -> None:
        if folder in self._real_folders:
            return
        self._require_real_folder(folder.rpartition("/")[0], create)
        if create and not self.exists(folder):
            os.mkdir(f"{self.path}/{folder}", 0o700)
        if stat.S_ISLNK(os.lstat(f"{self.path}/{folder}").st_mode):
            raise _link_error(folder)
        self._real_folders.add(folder)


def _link_error(path: str) -> InputError:
    return InputError(f"{path} is a symbolic link, and a project may hold none: copy the real thing in")
