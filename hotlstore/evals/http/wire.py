"""What the server and its client must agree on."""

import ipaddress
import re
import struct
from typing import Annotated, Literal

from msgspec import Meta, Struct

from hotlstore.errors import CheckFailed, HotlError, InputError, StorageError
from hotlstore.evals.manifest import MAX_BUNDLE_BYTES, MAX_MANIFEST_BYTES
from hotlstore.evals.segments import MAX_SEGMENT_ITEMS, Item, Scope

Right = Literal["read", "publish"]

MAX_REQUEST_BYTES = 64 << 10
MAX_UPLOAD_BYTES = MAX_MANIFEST_BYTES + MAX_BUNDLE_BYTES
MANIFEST_LENGTH_HEADER = "hotl-manifest-length"
"""An upload is the manifest and then the bundle, with nothing around them. This says where one ends."""

FRAME_HEADER = struct.Struct("!iI")
"""Before each capture of a download: its position in the request, and its size."""
PROBLEM_FRAME = -1
"""In place of a position: a `Problem` follows, and ends the download."""

TOKEN_PATTERN = re.compile(r"[!-~]{16,512}")


class Access(Struct):
    right: Right


class FetchRequest(Struct):
    items: Annotated[list[Item], Meta(max_length=MAX_SEGMENT_ITEMS)]


class AttestRequest(Struct):
    terminal_receipt: str
    canonical_scope: Scope


class Problem(Struct):
    """The body of every refusal."""

    type: Literal["bad_request", "check_failed", "unavailable"]
    message: str

    @classmethod
    def of(cls, error: Exception) -> "Problem":
        if isinstance(error, InputError):
            return cls("bad_request", str(error))
        return cls("check_failed" if isinstance(error, CheckFailed) else "unavailable", str(error))

    @property
    def status(self) -> int:
        return {"bad_request": 400, "check_failed": 422, "unavailable": 503}[self.type]

    def as_error(self, server: str) -> HotlError:
        kind = {"bad_request": InputError, "check_failed": CheckFailed, "unavailable": StorageError}[self.type]
        return kind(f"{server}: {self.message}")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
