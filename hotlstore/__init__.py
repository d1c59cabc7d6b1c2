"""A content-addressed, append-only evidence store for evaluations. See docs/api.md.

Each name is loaded when it is first used, so that a command pays only for what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hotlstore.analysis.proposal import propose as propose
    from hotlstore.collect.run import run_campaign as run_campaign
    from hotlstore.errors import CheckFailed as CheckFailed
    from hotlstore.errors import ConflictError as ConflictError
    from hotlstore.errors import DamageError as DamageError
    from hotlstore.errors import HotlError as HotlError
    from hotlstore.errors import HotlWarning as HotlWarning
    from hotlstore.errors import InputError as InputError
    from hotlstore.errors import PurgedError as PurgedError
    from hotlstore.errors import StorageError as StorageError
    from hotlstore.history.append_run import append_run as append_run
    from hotlstore.history.baselines import accept_baseline as accept_baseline
    from hotlstore.history.checkpoints import read_checkpoint as read_checkpoint
    from hotlstore.history.checkpoints import sign_checkpoint as sign_checkpoint
    from hotlstore.history.entries import append_entry as append_entry
    from hotlstore.history.entries import validate_entry as validate_entry
    from hotlstore.history.export import export_rows as export_rows
    from hotlstore.history.loose import summarise_results as summarise_results
    from hotlstore.history.prove import prove as prove
    from hotlstore.history.prove import verify_proof as verify_proof
    from hotlstore.history.purge import purge as purge
    from hotlstore.history.record import record_run as record_run
    from hotlstore.importers.ingest import import_files as import_files
    from hotlstore.keys import generate_key as generate_key
    from hotlstore.keys import load_signer as load_signer
    from hotlstore.keys import load_verifier as load_verifier
    from hotlstore.reading.fsck import fsck as fsck
    from hotlstore.reading.inspect import read_object as read_object
    from hotlstore.reading.inspect import run_log as run_log
    from hotlstore.reading.inspect import show_case as show_case
    from hotlstore.reading.inspect import show_run as show_run
    from hotlstore.reading.restore import restore as restore
    from hotlstore.records.table import Row as Row
    from hotlstore.records.table import Scorer as Scorer
    from hotlstore.redaction import Redactor as Redactor
    from hotlstore.reporting import compare as compare
    from hotlstore.reporting import render_comparison as render_comparison
    from hotlstore.reporting import render_report as render_report
    from hotlstore.reporting import report as report
    from hotlstore.reporting import stream_report as stream_report
    from hotlstore.store import Store as Store
    from hotlstore.store.audit import verify as verify
    from hotlstore.store.clean import clean as clean
    from hotlstore.store.sync import sync as sync

_MODULES = {
    "analysis.proposal": ("propose",),
    "collect.run": ("run_campaign",),
    "errors": (
        "CheckFailed",
        "ConflictError",
        "DamageError",
        "HotlError",
        "HotlWarning",
        "InputError",
        "PurgedError",
        "StorageError",
    ),
    "history.append_run": ("append_run",),
    "history.baselines": ("accept_baseline",),
    "history.checkpoints": ("read_checkpoint", "sign_checkpoint"),
    "history.entries": ("append_entry", "validate_entry"),
    "history.export": ("export_rows",),
    "reading.fsck": ("fsck",),
    "reading.inspect": ("read_object", "run_log", "show_case", "show_run"),
    "history.loose": ("summarise_results",),
    "history.prove": ("prove", "verify_proof"),
    "history.purge": ("purge",),
    "history.record": ("record_run",),
    "reading.restore": ("restore",),
    "importers.ingest": ("import_files",),
    "keys": ("generate_key", "load_signer", "load_verifier"),
    "records.table": ("Row", "Scorer"),
    "redaction": ("Redactor",),
    "reporting": ("compare", "render_comparison", "render_report", "report", "stream_report"),
    "store": ("Store",),
    "store.audit": ("verify",),
    "store.clean": ("clean",),
    "store.sync": ("sync",),
}

if not TYPE_CHECKING:  # Or a type checker would accept any name.
    __all__ = [name for names in _MODULES.values() for name in names]

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"hotlstore.{module}"), name)
        raise AttributeError(f"module 'hotlstore' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
