"""Reads the test cases out of JUnit XML, as a stream, and refuses what XML can be abused for."""

from typing import Any
from xml.parsers import expat

from msgspec import Struct

from hotlstore.support.errors import InputError

ROOTS = ("testsuites", "testsuite")
MAX_DEPTH = 100


class Suite(Struct, gc=False):
    attributes: dict[str, str]
    properties: dict[str, str] = {}
    has_suites: bool = False
    size: int = 0
    """The number of its own test cases."""


class Child(Struct, gc=False):
    attributes: dict[str, str]
    text: list[str] = []
    count: int = 0
    """Each subtest that fails adds an element of the same name."""


class Case(Struct, gc=False):
    suite: Suite
    attributes: dict[str, str]
    properties: dict[str, str] = {}
    children: dict[str, Child] = {}
    start: int = 0
    end: int = 0
    """The offsets of its element in the data."""


class _RootFound(Exception):
    pass


def root_of(data: bytes) -> str:
    def stop(tag: str, attributes: dict[str, str]) -> None:
        raise _RootFound(tag)

    try:
        _parse(expat.ParserCreate(), data, StartElementHandler=stop)
    except _RootFound as found:
        return str(found).rpartition(":")[2]
    return ""


class Report:
    def __init__(self, data: bytes) -> None:
        self.suites: list[Suite] = []
        """The root comes first."""
        self.cases: list[Case] = []
        self.was_interrupted = False
        self._open: list[Suite | Case | Child | None] = []
        self.is_utf8 = b"\0" not in data[:4]
        self._data, self._parser = data, expat.ParserCreate()
        self._skipped = len(data) - len(data.lstrip())
        _parse(
            self._parser,
            data,
            XmlDeclHandler=self._declared,
            StartElementHandler=self._start,
            EndElementHandler=self._end,
            CharacterDataHandler=self._text,
        )
        del self._parser  # It holds our handlers, which would be a cycle.

    def _declared(self, version: str, encoding: str | None, standalone: int) -> None:
        self.is_utf8 &= (encoding or "utf-8").lower() in ("utf-8", "us-ascii")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        if len(self._open) == MAX_DEPTH:
            raise InputError(f"XML is nested more than {MAX_DEPTH} levels deep")
        tag = tag.rpartition(":")[2]
        parent = self._open[-1] if self._open else None
        element: Suite | Case | Child | None = None
        if tag in ROOTS:
            self.suites.append(element := Suite(attributes))
            if isinstance(parent, Suite):
                parent.has_suites = True
                element.properties.update(parent.properties)
        elif tag == "testcase" and isinstance(parent, Suite):
            self.cases.append(element := Case(parent, attributes, start=self._skipped + self._parser.CurrentByteIndex))
            parent.size += 1
        elif tag == "properties":
            element = parent
        elif tag == "property" and isinstance(parent, Suite | Case):
            parent.properties[attributes.get("name", "")] = attributes.get("value", "")
        elif isinstance(parent, Case):
            element = parent.children.setdefault(tag, Child(attributes))
            element.text += ["\n"] * bool(element.count)
            element.count += 1
        self._open.append(element)

    def _end(self, tag: str) -> None:
        if isinstance(case := self._open.pop(), Case):
            # The parser is at the end tag or, for an empty element, just past it.
            at = self._skipped + self._parser.CurrentByteIndex
            case.end = self._data.index(b">", at) + 1 if self._data.startswith(f"</{tag}".encode(), at) else at
            # pytest writes the test that Ctrl-C stopped as one that passed, with no name.
            if case.attributes.keys() <= {"time"} and not (case.children or case.properties) and case is self.cases[-1]:
                self.cases.pop().suite.size -= 1
                self.was_interrupted = True

    def _text(self, text: str) -> None:
        if isinstance(child := self._open[-1], Child):
            child.text.append(text)


def _refuse_doctype(*_: object) -> None:
    raise InputError("XML with a DOCTYPE is refused, since it can declare entities: remove that declaration")


def _parse(parser: "expat.XMLParserType", data: bytes, **handlers: Any) -> None:
    parser.buffer_text = True
    parser.StartDoctypeDeclHandler = _refuse_doctype
    for name, handler in handlers.items():
        setattr(parser, name, handler)
    try:
        parser.Parse(data.lstrip(), True)
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise InputError(f"not valid XML: {error}. Is it complete, and saved in the encoding it declares?") from None
