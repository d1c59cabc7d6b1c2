"""Readers that turn other tools' logs into capture envelopes: one model call each. See docs/trace-sources.md."""

from hotlstore.evals.sources.detect import read_captures

__all__ = ["read_captures"]
