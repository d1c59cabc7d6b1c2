"""The importers, in the order in which they are asked."""

from hotlstore.errors import InputError
from hotlstore.importers import inspect_ai, junit, lm_eval, plain, promptfoo, swe_bench
from hotlstore.importers.base import Importer
from hotlstore.importers.source import Source

IMPORTERS: list[Importer] = [inspect_ai, lm_eval, promptfoo, swe_bench, junit, plain]


class UnknownFormat(InputError):
    """A sound file that holds no results."""


def register_importer(importer: Importer) -> None:
    """Add an importer for this process. It is asked before the built-in ones."""
    IMPORTERS.insert(0, importer)


def importer_named(name: str) -> Importer | None:
    return next((importer for importer in IMPORTERS if name == importer.NAME), None)


def importer_for(source: Source) -> Importer:
    if not source.first_byte:
        raise InputError("the file is empty")
    if source.keys & {"resourceSpans", "batches"}:
        raise UnknownFormat("these are traces, which hold no scores: `hotl-store evals ingest` reads them")
    for importer in IMPORTERS:
        if importer.detect(source):
            return importer
    raise UnknownFormat("not results from Inspect, promptfoo, lm-eval, JUnit or SWE-bench, nor rows with a score")
