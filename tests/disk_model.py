"""Stands between the folder back end and `os`: injects a fault at any call, and knows what a power cut could leave.

The model promises only what POSIX does. A file's bytes are safe once the file is synced, and a change of names once
its folder is. Until then any of those changes may be lost, whatever their order.
"""

import contextlib
import errno
import itertools
import os
import sys
from pathlib import Path
from unittest import mock

from hotlstore.store import folder

CALLS = ("open", "write", "fsync", "close", "link", "unlink", "mkdir", "scandir", "fstat", "pread")


class Killed(BaseException):
    pass


class File:
    def __init__(self, data=b""):
        self.written = self.synced = data


class Disk:
    def __init__(self, root, without_sync=None):
        self.root, self.without_sync = str(root), without_sync
        self.names = {str(path): File(path.read_bytes()) if path.is_file() else None for path in Path(root).rglob("*")}
        self.durable = dict(self.names)
        self.pending = []  # Each is a path, whether it exists afterwards, and its file (None for a folder).
        self.descriptors = {}

    @contextlib.contextmanager
    def attached(self, fault=None, at=None, on_change=None):
        """`fault` is kill, eio, full, short or a function, and strikes at call number `at`."""
        self.fault, self.at, self.on_change = fault, at, on_change
        self.calls = []
        # Without F_FULLFSYNC, so that macOS goes through `os.fsync` too.
        with mock.patch.object(folder, "os", self), mock.patch.object(folder, "fcntl", None):
            try:
                yield self
            finally:
                for descriptor in self.descriptors:
                    os.close(descriptor)
                self.descriptors = {}

    def __getattr__(self, name):
        if name not in CALLS:
            return getattr(os, name)
        return lambda *arguments: self.call(name, *arguments)

    def call(self, name, *arguments):
        creates = name == "open" and arguments[1] & os.O_CREAT
        takes_space = creates or name in ("write", "link", "mkdir")
        number = len(self.calls)
        self.calls.append("space" if takes_space else "change" if name in ("fsync", "unlink") else "read")
        if self.fault == "kill" and number >= self.at:
            raise Killed
        if self.fault == "full" and number >= self.at and takes_space:
            if name == "write":
                self.do_write(arguments[0], arguments[1][:10])
            raise OSError(errno.ENOSPC, "No space left on device")
        if number == self.at:
            if callable(self.fault):
                self.fault()
            elif self.fault == "eio":
                raise OSError(errno.EIO, "Input/output error")
            elif self.fault == "short" and name == "write":
                arguments = (arguments[0], arguments[1][: len(arguments[1]) // 2])
        result = getattr(self, f"do_{name}", getattr(os, name))(*arguments)
        if self.on_change and self.calls[number] != "read":
            self.on_change()
        return result

    def do_open(self, path, flags, mode=0o777):
        descriptor = os.open(path, flags, mode)
        if flags & os.O_CREAT:
            self.change(path, True, File())
        self.descriptors[descriptor] = self.names.get(path) or path
        return descriptor

    def do_close(self, descriptor):
        del self.descriptors[descriptor]
        os.close(descriptor)

    def do_write(self, descriptor, data):
        count = os.write(descriptor, data)
        self.descriptors[descriptor].written += bytes(data[:count])
        return count

    def do_fsync(self, descriptor):
        frame = sys._getframe()
        while frame.f_code.co_filename != folder.__file__ or frame.f_code.co_name in ("_sync", "_sync_folder"):
            frame = frame.f_back
        if frame.f_lineno == self.without_sync:
            return
        target = self.descriptors[descriptor]
        if isinstance(target, File):
            target.synced = target.written
            return
        self.durable = applied(self.durable, [each for each in self.pending if os.path.dirname(each[0]) == target])
        self.pending = [each for each in self.pending if os.path.dirname(each[0]) != target]

    def do_link(self, source, path):
        os.link(source, path)
        self.change(path, True, self.names[source])

    def do_unlink(self, path):
        os.unlink(path)
        self.change(path, False, None)

    def do_mkdir(self, path, mode):
        os.mkdir(path, mode)
        self.change(path, True, None)

    def change(self, path, exists, file):
        self.pending.append((path, exists, file))
        self.names = applied(self.names, self.pending[-1:])

    def power_cuts(self):
        """Every state that a power cut now could leave, as sets of a relative path and its bytes."""
        images = set()
        if len(self.pending) > 8:  # Only with a sync taken out, where the extremes show the loss.
            choices = [[], self.pending]
        else:
            sizes = range(len(self.pending) + 1)
            choices = [kept for size in sizes for kept in itertools.combinations(self.pending, size)]
        for kept in choices:
            names = applied(self.durable, kept)
            files = {path: file for path, file in names.items() if file and self.reachable(path, names)}
            for torn in (False, True):
                images.add(frozenset((path[len(self.root) + 1 :], content(file, torn)) for path, file in files.items()))
        return images

    def reachable(self, path, names):
        parent = os.path.dirname(path)
        return parent == self.root or (parent in names and self.reachable(parent, names))


def content(file, torn):
    if not torn or file.synced == file.written:
        return file.synced
    half = len(file.written) // 2
    return bytes(half) + file.written[half:]


def applied(names, changes):
    names = dict(names)
    for path, exists, file in changes:
        if exists:
            names[path] = file
        else:
            names.pop(path, None)
    return names


def write_image(image, root):
    root.mkdir()
    for path, data in image:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(data)
    return root
