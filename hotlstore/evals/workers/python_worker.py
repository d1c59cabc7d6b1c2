"""The program that runs Python modules. It is started bare, so it imports nothing of hotl-store.

It reads the two trees, then one job a line, and answers each with one line. Every call of a module is made in a
fresh fork, so nothing carries over.
"""

import builtins
import contextlib
import importlib
import json
import os
import re
import resource
import sys
import time
from importlib.machinery import ModuleSpec
from types import CodeType, ModuleType
from typing import Any

ALLOWED = (
    "__future__ abc ast base64 binascii bisect calendar cmath collections contextlib copy csv dataclasses datetime "
    "decimal difflib enum fnmatch fractions functools graphlib hashlib heapq html io ipaddress itertools json math "
    "numbers operator posixpath pprint random re shlex statistics string struct textwrap time tomllib types typing "
    "unicodedata"
)
_DENIED_EVENTS = ("open", "os.", "socket.", "subprocess.", "ctypes.", "shutil.", "_thread.", "resource.")
_STANDARD_LIBRARY = os.path.dirname(os.__file__)


class Snapshot:
    """Imports from the text that was hashed, never from the disk."""

    def __init__(self, sources: dict[str, str]) -> None:
        self.sources = sources
        self.own = {path.partition("/")[0].removesuffix(".py") for path in sources}
        words = set(re.findall(r"\w+", " ".join(sources.values())))
        self.standard = words.intersection(ALLOWED.split()) - self.own
        # Imported and compiled once here, and not in every fork.
        for name in sorted(self.standard):
            importlib.import_module(name)
        self.compiled: dict[str, CodeType] = {}
        for path, source in sources.items():
            with contextlib.suppress(Exception):  # It fails again in the fork that imports it, which says why.
                self.compiled[path] = compile(source, path, "exec")

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        stem = name.replace(".", "/")
        if f"{stem}.py" in self.sources:
            return ModuleSpec(name, self, origin=f"{stem}.py")  # type: ignore[arg-type]
        if any(path.startswith(f"{stem}/") for path in self.sources):
            return ModuleSpec(name, self, origin=f"{stem}/__init__.py", is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, _: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        path = str(module.__spec__ and module.__spec__.origin)
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": self.guarded_import}
        exec(self.compiled.get(path) or compile(self.sources.get(path, ""), path, "exec"), vars(module))

    def guarded_import(self, name: str, *rest: Any) -> ModuleType:
        is_relative = len(rest) > 3 and rest[3]
        # `_strptime` is imported by `time.strptime` on its caller's behalf.
        if not is_relative and name.partition(".")[0] not in {*self.own, *self.standard, "_strptime"}:
            raise ImportError(f"a module may import only from its own folder and from: {ALLOWED}; not {name}")
        return builtins.__import__(name, *rest)


def fix_world(world: dict[str, Any]) -> None:
    now = world["time_ms"] / 1000
    for name in ("time", "monotonic", "perf_counter", "process_time", "thread_time", "clock_gettime"):
        setattr(time, name, lambda *_: now)
        setattr(time, f"{name}_ns", lambda *_: world["time_ms"] * 1_000_000)
    gmtime, strftime, asctime = time.gmtime, time.strftime, time.asctime
    vars(time).update(
        gmtime=lambda at=None: gmtime(now if at is None else at),
        localtime=lambda at=None: gmtime(now if at is None else at),
        strftime=lambda layout, at=None: strftime(layout, at or gmtime(now)),
        asctime=lambda at=None: asctime(at or gmtime(now)),
        ctime=lambda at=None: asctime(gmtime(now if at is None else at)),
    )
    if "random" in sys.modules:
        sys.modules["random"].seed(world["time_ms"])


def deny_the_outside(event: str, arguments: tuple[Any, ...]) -> None:
    if not event.startswith(_DENIED_EVENTS):
        return
    only_reads = event == "os.listdir" or (event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR))
    if not (only_reads and str(arguments[0]).startswith(_STANDARD_LIBRARY)):
        raise PermissionError(f"a module may not use files, the network or other processes ({event})")


def call(snapshot: Snapshot, entrypoint: str, function: str, argument: object) -> dict[str, Any]:
    try:
        for name in snapshot.own:
            sys.modules.pop(name, None)
        sys.meta_path.insert(0, snapshot)
        sys.addaudithook(deny_the_outside)
        value = getattr(importlib.import_module(entrypoint.removesuffix(".py").replace("/", ".")), function)(argument)
        if hasattr(value, "__await__"):
            try:
                value.send(None)
                raise RuntimeError("it waits for something outside itself")
            except StopIteration as finished:
                value = finished.value
        return {"value": json.dumps(value, allow_nan=False, ensure_ascii=False)}
    except MemoryError:
        pass  # Answered below, once the traceback has let go of the memory.
    except BaseException as error:
        place, frame = entrypoint, error.__traceback__
        while frame:
            if frame.tb_frame.f_code.co_filename in snapshot.sources:
                place = f"{frame.tb_frame.f_code.co_filename}, line {frame.tb_lineno}"
            frame = frame.tb_next
        return {"error": f"{function} raised {type(error).__name__} ({place}): {str(error)[:2000]}"}
    return {"error": f"{function} ran out of memory", "limit": True}


def in_fork(tree: dict[str, Any], function: str, argument: object, world: dict[str, Any], memory: int) -> Any:
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            with open(writing, "w") as pipe:
                with contextlib.suppress(ValueError, OSError):  # macOS has no such limit.
                    resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
                os.dup2(1, 0)
                fix_world(world)
                pipe.write(json.dumps(call(tree["snapshot"], tree["entrypoint"], function, argument)))
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading) as pipe:
        answer = pipe.read()
    os.waitpid(child, 0)
    return json.loads(answer) if answer else {"error": f"{function} crashed, or ran out of memory", "limit": True}


def main() -> None:
    sys.modules["_datetime"] = None  # type: ignore[assignment]  # The C version would read the real clock.
    with open(os.dup(1), "w", buffering=1, encoding="utf-8", errors="backslashreplace") as replies:
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        setup = json.loads(sys.stdin.buffer.readline())
        for name in ("environment", "verifier"):
            setup[name]["snapshot"] = Snapshot(setup[name]["sources"])
        replies.write("{}\n")
        for line in sys.stdin.buffer:
            job = json.loads(line)
            given, limits = json.loads(job["input"]), (job["world"], setup["memory"])
            answer = replay = in_fork(setup["environment"], "replay", given, *limits)
            if "value" in replay:
                outcome = {"task": given["task"], "replay": json.loads(replay["value"])}
                answer = in_fork(setup["verifier"], "verify", outcome, *limits)
            if "value" in answer:
                answer = {"replay": replay["value"], "verification": answer["value"]}
            replies.write(json.dumps(answer, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    main()
