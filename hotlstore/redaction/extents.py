"""Where a field's value ends, found so that the JSON, XML or CSV around it keeps its structure."""

from hotlstore.redaction.spans import compiled

# What follows a quote that closes a string, cell or attribute.
_AFTER_CLOSING = rb"""(?:[\s,:;)}\]>"']|/>|\\+[nrt"]|\Z)"""
_ENTITY_QUOTE = rb"&(?:quot|apos|\#3[49]|\#x2[27]);"

# A quote at any depth of JSON escaping, doubled as in a CSV cell, or written as an XML entity.
NAME_QUOTE = rb"""\\{0,255}+(?:""|["']|""" + _ENTITY_QUOTE + rb")"
OPENING_QUOTE = rb"""\\{0,255}+(?:""(?!""" + _AFTER_CLOSING + rb""")|["'`]|""" + _ENTITY_QUOTE + rb")"

_BARE_PIECE = (
    rb"""(?:[^\x00-\x20"'`,;&<\\\]]++"""
    rb"|\](?!\]>)|<(?![/!?]|[A-Za-z][\w:.-]{0,64}+(?:\s*+/?>|\s++[\w:.-]{1,64}=))"
    rb"|(?!&(?:amp;)?[\w.-]{1,64}=|&&|" + _ENTITY_QUOTE + rb")&(?:\#?\w{1,8};)?"
    rb"""|\\++(?!u00[01])[^\x00-\x20"'nrt&<,;])"""
)
WORD = _BARE_PIECE + rb"++"
# Words up to the end of the line, a comment or the next field.
WORDS = WORD + rb"(?: ++(?![#|-]|[\w.-]{1,64}[:=])" + WORD + rb")*+"
COOKIES = WORD + rb"(?:; ?(?=[\w.-]{1,64}=)" + WORD + rb")*+"
# A scheme that we do not know, or that an earlier tool masked, may come before the credential.
CREDENTIALS = WORD + rb"(?: ++(?=[\w+/.=-]{6})(?![\w-]{1,64}(?::|=[^=\s\"\\]))(?=\S{1,40}?[0-9A-Z=])" + WORD + rb")*+"

_STOP = (
    rb"""(?<!\\)(\\*+)(["'`\r\n]|"""
    + _ENTITY_QUOTE
    + rb"|(?<=\\)n|</[\w:.-]{1,64}>|<[\w:.-]{1,64}+(?: ?/>|(?=[ >]))|\]\]>)"
)
_NEXT_ATTRIBUTE = rb' [\w:-]{1,64}="(?![,:}\]])'
_ELEMENT_REACH = 4096
# Text between two quotes that cannot be what separates two strings, cells or attributes.
_PUNCTUATED_VALUE = rb"""[,:;)}\]][^\s"'\\<]{5,256}+(?<![,:;=\[{(])\\*+["']""" + _AFTER_CLOSING
_OPENERS = {ord(")"): b"(", ord("]"): b"[", ord("}"): b"{", ord(">"): b"<"}


def closes_a_string(data: bytes, after_quote: int) -> bool:
    """Whether a quote more likely ends the text around a field, as in "Enter password:", than starts its value."""
    return bool(compiled(_AFTER_CLOSING).match(data, after_quote)) and not compiled(_PUNCTUATED_VALUE).match(
        data, after_quote
    )


def bare_end(data: bytes, start: int, pattern: bytes = WORD) -> int:
    """The end of an unquoted value, less any closing brackets that belong to the text around it."""
    match = compiled(pattern).match(data, start)
    if not match:
        return start
    value = match[0]
    end = len(value.rstrip(b")]}>"))
    while end < min(len(value), 1024) and value.count(_OPENERS[value[end]], 0, end) > value.count(value[end], 0, end):
        end += 1
    return start + end


def quoted_end(data: bytes, start: int, quote: bytes) -> int:
    """The end of a value that `quote` opened. One that is never closed is read as unquoted words."""
    mark = quote.lstrip(b"\\")
    depth = len(quote) - len(mark)
    position = start
    while stop := compiled(_STOP).search(data, position):
        backslashes, found, position = len(stop[1]), stop[2], stop.end()
        # A quote n levels deep has 2**n - 1 backslashes of its own. Any before those are escaped backslashes.
        own = ((backslashes + 1) & ~backslashes) - 1
        if found == b'"' and mark in (b'"', b'""'):
            if own <= depth:
                return stop.start(2) - own
            if quote == b'"' and compiled(_NEXT_ATTRIBUTE).match(data, position):
                return stop.start(2)  # XML, where a backslash escapes nothing
            if mark == b'""' and data.startswith(b'"', position):
                position += 1
        elif found == mark:
            if backslashes <= depth or (mark.startswith(b"&") and own <= depth):
                return stop.start()
        elif found == b'"':
            if compiled(_AFTER_CLOSING).match(data, position) and not data.startswith(mark, position):
                break
        elif found == b"n":
            if mark != b'"' or backslashes & -backslashes <= depth:
                break
        elif found.startswith(b"<") and not found.endswith(b">"):
            if data.find(b"</" + found[1:] + b">", position, position + _ELEMENT_REACH) >= 0:
                break
        elif found[:1] in b"\r\n<]":
            break
    return bare_end(data, start, WORDS)
