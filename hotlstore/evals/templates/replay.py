"""Turns a candidate into the outcome that the verifier judges. Simulate your tools here if their effect matters."""

from typing import Any


def replay(given: dict[str, Any]) -> dict[str, Any]:
    """`given` has `task`, `candidate` and, if the task's fixture names one, `state`."""
    candidate = given["candidate"]
    if not isinstance(candidate, dict):
        candidate = {"text": candidate}
    return {"text": str(candidate.get("text") or ""), "tool_calls": candidate.get("tool_calls") or []}
