"""Typed documents: campaign, run manifest, result, history entry, and the run table."""
