"""Judges an answer, before it is redacted."""

from typing import Any

from hotlstore.collect.hosts.base import Reply
from hotlstore.collect.workload import Schema, meets


def contract_failure(reply: Reply, schema: Schema, expected: Any) -> str | None:
    if reply.bad_answer:
        return reply.bad_answer
    if not meets(schema, reply.answer):
        return "response_schema_violation"
    return None if same_json(reply.answer, expected) else "assertion_mismatch"


def same_json(first: Any, second: Any) -> bool:
    """Equality as JSON has it: 1 is 1.0, and, unlike in Python, true is not 1."""
    pending = [(first, second)]
    while pending:
        one, other = pending.pop()
        if isinstance(one, dict) and isinstance(other, dict) and one.keys() == other.keys():
            pending += ((value, other[key]) for key, value in one.items())
        elif isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
            pending += zip(one, other, strict=True)
        elif one != other or isinstance(one, bool) != isinstance(other, bool):
            return False
    return True
