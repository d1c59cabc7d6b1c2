"""What may be a tag. Tags are names: they stay in a table for ever, so no free text or secret may become one."""

import re
from functools import cache

from hotlstore.runs.table import TAG, RunTable

MAX_TAGS = 32
MAX_TAG_LENGTH = 64
STRUCTURAL_TAGS = ("subtask", "variant")
"""These tell cases apart, so they are kept whatever their values."""

_LISTS_OF_TAGS = ("tags", "categories", "topics")
_TAGGED = "tagged"
_MOST_WORDS = 6
_FEW_VALUES = 20
_ADDRESS = re.compile(r"\w@\w+\.\w|://")


def is_tag_text(text: object) -> bool:
    """Whether this can be a tag's name or value: a few words on one line, and no address or masked secret."""
    from hotlstore.redaction.spans import MARKER

    return (
        isinstance(text, str)
        and 0 < len(text) <= MAX_TAG_LENGTH
        and text.isprintable()
        and len(text.split()) <= _MOST_WORDS
        and MARKER.decode() not in text
        and not _ADDRESS.search(text)
    )


def listed_tags(name: str, value: object) -> dict[str, str]:
    """Return a list such as `"tags": ["de", "smoke"]` as one tag for each of its names."""
    names = value if isinstance(value, list) and name.lower() in _LISTS_OF_TAGS else ()
    return dict.fromkeys(filter(is_tag_text, names), _TAGGED)


def without_free_text_tags(table: RunTable) -> RunTable:
    """Drop the tags that do not group cases by name: free text, and values that nearly every case has to itself."""
    if not table.tags:
        return table
    cases = cache(lambda: len(table.distinct("case_id")))

    def groups_cases(name: str) -> bool:
        values = table.distinct(TAG + name) - {None}
        few = len(values) <= _FEW_VALUES or len(values) <= cases() // 2
        return name in STRUCTURAL_TAGS or (few and is_tag_text(name) and all(map(is_tag_text, values)))

    def rank(name: str) -> tuple[bool, bool]:
        return name not in STRUCTURAL_TAGS, _TAGGED in table.distinct(TAG + name)

    kept = sorted(filter(groups_cases, table.tags), key=rank)[:MAX_TAGS]
    return table.without(*(TAG + name for name in table.tags if name not in kept))
