"""One adapter for each kind of host: how to call it in isolation, and how to read what it printed."""

from hotlstore.collect.hosts.base import Adapter
from hotlstore.collect.hosts.claude import ClaudeCode
from hotlstore.collect.hosts.codex import Codex
from hotlstore.collect.hosts.generic import Generic

ADAPTERS: dict[str, type[Adapter]] = {"codex": Codex, "claude-code": ClaudeCode, "generic": Generic}
