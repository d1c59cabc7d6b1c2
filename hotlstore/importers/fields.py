"""Turns the free-form parts of a tool's output into a row's settings and tags, and into chat messages."""

import json
import math
import re
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any

from hotlstore.importers.base import digest, finite
from hotlstore.redaction.safe_names import safe_names
from hotlstore.redaction.spans import MARKER
from hotlstore.runs.origin import Message, ToolCall
from hotlstore.runs.table import ReportedMetric
from hotlstore.runs.tags import MAX_TAG_LENGTH, listed_tags

_MAX_LABEL = 60
_MAX_SETTINGS = 900
_SHORT_WORD = re.compile(r"[\w./:+-]{0,48}")
# How a call is authorised, retried or scheduled does not change its answer.
_NOT_A_SETTING = re.compile(
    r"key|token$|secret|password|headers|retries|timeout|connections|concurren|^(cache|batch|seed)$", re.IGNORECASE
)


def settings_text(settings: Mapping[str, Any]) -> str:
    """Return the settings as canonical JSON. A table holds no free text, so a long or nested value is hashed."""
    kept = {
        key: short_value(value)
        for key, value in settings.items()
        if value not in (None, [], {}) and not _NOT_A_SETTING.search(key)
    }
    text = json.dumps(kept, sort_keys=True, separators=(",", ":"))
    return text if len(text) <= _MAX_SETTINGS else settings_text({"settings": kept})


def short_value(value: Any) -> Any:
    """Return a number, a flag or a short word as it is, and a hash in place of anything else."""
    if isinstance(value, float) and finite(value) is not None:
        return int(value) if value.is_integer() else value
    if isinstance(value, int) or (isinstance(value, str) and _SHORT_WORD.fullmatch(value)):
        return value
    return f"#{digest(value)[:8]}"


def number_or_text(value: Any) -> float | str:
    return str(value) if (number := finite(value)) is None else number


def pass_rate(suite: str, profile: str, scorer: str, passes: int, cases: int) -> ReportedMetric:
    """Return a mean that can be judged, for a source that lists no rows."""
    rate = passes / cases
    mean = partial(ReportedMetric, suite=suite, profile_id=profile, scorer=scorer, metric="mean")
    return mean(reported=rate, cases=cases, standard_error=math.sqrt(rate * (1 - rate) / cases))


def tags_of(metadata: Any) -> dict[str, str] | None:
    """Return the entries of a case's metadata that can name a group: short text, flags and whole numbers."""
    items = metadata.items() if isinstance(metadata, dict) else ()
    tags = {
        key: str(value).lower() if isinstance(value, bool) else str(value).strip()
        for key, value in items
        if isinstance(value, str | int) and value != "" and not key.startswith("_")
    }
    for key, value in items:
        tags = listed_tags(key, value) | tags if isinstance(value, list) else tags
    # Text is cut where it is too long for a tag, so that the whole tag is dropped and memory stays small.
    return {key: text[: MAX_TAG_LENGTH + 1] for key, text in tags.items()} or None


def distinct_ids(ids: Sequence[str], inputs: Sequence[Any], scopes: Sequence[Hashable]) -> Sequence[str]:
    """Number the IDs that are equal only because a secret in their inputs was masked."""
    masked = {index for index, value in enumerate(inputs) if MARKER.decode() in str(value)}
    return safe_names(ids, scopes, from_masked=masked) if masked else ids


def profile_names(columns: Sequence[tuple[str, str]]) -> list[str]:
    """Name promptfoo's columns by provider and prompt label, so that a name follows its prompt when they move."""
    prompts, seen = Counter(provider for provider, _ in columns), Counter[str]()
    names = []
    for provider, label in columns:
        # A file's prompt is labelled with the file's name and then its whole text.
        file = re.match(r"(?:file://)?(\S+\.[a-z][a-z0-9]*): ", label)
        if file and sum(other == provider and text.startswith(file[0]) for other, text in columns) == 1:
            label = file[1]
        short = " ".join(label.split())
        short = short if len(short) <= _MAX_LABEL else f"{short[: _MAX_LABEL // 2]}... {digest(label)[:8]}"
        name = provider if prompts[provider] == 1 else f"{provider} / {short or 'prompt'}"
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names


def chat_messages(items: Any) -> list[Message]:
    """Return the messages of a chat, as a list or as its JSON text. Anything else gives none."""
    if isinstance(items, str) and items.lstrip().startswith("["):
        try:
            items = json.loads(items)
        except (ValueError, RecursionError):
            return []
    if not isinstance(items, list) or not all(isinstance(item, dict) and "role" in item for item in items):
        return []
    return [
        Message(
            str(item["role"]), content_text(item.get("content")), list(map(_tool_call, item.get("tool_calls") or ()))
        )
        for item in items
    ]


def content_text(content: Any) -> str:
    """Return the text of a message's content, or of a list of messages. Other blocks are shown by their type."""
    if isinstance(content, list):
        return "\n".join(map(content_text, content))
    if isinstance(content, dict):
        if "role" in content:
            return f"{content['role']}: {content_text(content.get('content'))}"
        return str(content.get("text") or f"[{content.get('type')}]")
    return str(content or "")


def _tool_call(call: dict[str, Any]) -> ToolCall:
    """OpenAI nests the name and arguments under `function`. Inspect puts the name there."""
    function = call.get("function")
    call = function if isinstance(function, dict) else call
    arguments = call.get("arguments") or ""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return ToolCall(str(call.get("name") or function), text)
