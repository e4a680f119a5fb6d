"""Reads YAML or JSON as people save it, and remembers the line of every field for error messages."""

import codecs
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from jobkit.errors import InvalidJob

MAX_BYTES = 4 << 20
MAX_DEPTH = 64
# After aliases are expanded.
MAX_VALUES, MAX_CHARACTERS = 200_000, 4 * MAX_BYTES
# Stands for bytes that are not UTF-8. In a comment they do no harm.
UNREADABLE = "\ufffd"
NOT_UTF8 = "this is not UTF-8 text. Save the file as UTF-8."
Location = tuple[str | int, ...]
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_SLIPS = (
    (" *\t", "a tab is used to indent; use spaces"),
    ("```", "this is a Markdown fence; remove it"),
    (r"[ -]*[\w.]+\uff1a", "this line has a full-width colon; use a plain one and a space"),
    (r".*\{\{", "this looks like a template that has not been filled in; fill it in, or quote the text"),
)
_NULLS = ("", "~", "null", "Null", "NULL")


@dataclass(frozen=True)
class Document:
    """Scalars stay as they were written, so `3.10` and `007` survive. A format's schema gives them types."""

    path: Path
    content: Any
    lines: dict[Location, int]
    quoted: set[Location] = field(default_factory=set)
    """The scalars that YAML would take as text, whatever they look like."""

    def line(self, location: Location) -> int:
        """Of the field, or of the nearest one around it that exists."""
        return next(self.lines[location[:n]] for n in range(len(location), -1, -1) if location[:n] in self.lines)

    def problem(self, location: Location, message: str) -> str:
        return f"{self.path}:{self.line(location)}: {message}"

    def embedded(self, location: Location, text: str) -> list["Document"]:
        """The documents in a block of text that stands under the key at `location`, with this file's lines."""
        return parse(self.path, "\n" * self.line(location) + text)


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return decode(path, file.read(MAX_BYTES + 1))
    except OSError as error:
        raise InvalidJob(f"Cannot read {path}: {error.strerror}.") from error


def decode(path: Path, data: bytes) -> str:
    if len(data) > MAX_BYTES:
        raise InvalidJob(f"{path} is over {MAX_BYTES >> 20} MiB, which is too large for this kind of file.")
    unmarked = "utf-16-be" if data[:1] == b"\0" else "utf-16-le" if data[1:2] == b"\0" else "utf-8"
    text = data.decode(next((name for mark, name in _MARKS if data.startswith(mark)), unmarked), "replace")
    # Files that were joined have a byte order mark in the middle. Old Windows tools end a file with Ctrl-Z.
    return re.sub(r"(?m)^\ufeff+", "", re.sub(r"\r\r\n|\r\n?", "\n", text)).rstrip("\x1a\0")


def read_all(path: Path) -> list[Document]:
    return parse(path, read_text(path))


def parse(path: Path, text: str) -> list[Document]:
    text = _tidy(text)
    # libyaml's events come one by one, so a file past a limit is refused without being read to its end.
    events = yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    try:
        return [document for document in _Reader(path).documents(events) if document.content is not None]
    except (yaml.YAMLError, UnicodeError) as error:
        raise InvalidJob(_explain(path, text, error)) from None


def _tidy(text: str) -> str:
    # Text copied from a web page has wide spaces where YAML needs plain ones: in indents and after keys.
    start_of_line = r"(?m)^[ \xa0\u3000-]*(?:[\w./-]+:[\xa0\u3000])?"
    if "\xa0" in text or "\u3000" in text:
        text = re.sub(start_of_line, lambda start: re.sub("[\xa0\u3000]", " ", start[0]), text)
    # JSON escapes an emoji as two halves, which YAML does not know.
    if re.search(r"\\u[dD][89abAB]", text):
        with suppress(ValueError, RecursionError):
            json.loads(text)
            pair = r"\\\\|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w"
            return re.sub(pair, lambda found: found[0] if len(found[0]) == 2 else json.loads(f'"{found[0]}"'), text)
    return text


def _explain(path: Path, text: str, error: Exception) -> str:
    mark = getattr(error, "problem_mark", None)
    if mark is None:
        odd = re.search("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]", text)
        line = text.count("\n", 0, odd.start() if odd else 0) + 1
        return f"{path}:{line}: this line has a control character. Is it a YAML or JSON file?"
    lines = text.split("\n")
    # A parser often notices a slip only on the next line.
    for suspect in filter(None, (mark, getattr(error, "context_mark", None))):
        for pattern, advice in _SLIPS:
            if suspect.line < len(lines) and re.match(pattern, lines[suspect.line]):
                return f"{path}:{suspect.line + 1}: {advice}."
    problem = getattr(error, "problem", "")
    if "nesting depth" in problem:  # libyaml looks ahead, and can get there before we do
        return f"{path}:{mark.line + 1}: the file nests over {MAX_DEPTH} deep."
    advice = "Is it a YAML or JSON file?" if mark.line == 0 else "Check the indentation, and quote text that has `: `."
    return f"{path}:{min(mark.line + 1, len(lines))}: {problem}. {advice}"


@dataclass
class _Node:
    line: int
    text: str | None = None
    quoted: bool = False
    items: list["_Node"] | None = None
    """Of a mapping, keys and values in turn."""
    is_mapping: bool = False


class _Reader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._values = self._characters = 0
        self._document = Document(path, None, {})

    def documents(self, events: Iterator[Any]) -> Iterator[Document]:
        anchors: dict[str, _Node] = {}
        stack: list[list[_Node]] = [[]]
        for count, event in enumerate(events):
            if isinstance(event, yaml.DocumentEndEvent):
                self._document = Document(self._path, None, {})
                content = self._value(stack[0].pop(), ())
                yield Document(self._path, content, self._document.lines, self._document.quoted)
            elif isinstance(event, yaml.CollectionEndEvent):
                stack.pop()
            elif isinstance(event, yaml.NodeEvent):
                node = self._node(event, anchors)
                self._check_limits(node, len(stack) - 1, count // 2)
                stack[-1].append(node)
                if node.items is not None and not isinstance(event, yaml.AliasEvent):
                    stack.append(node.items)

    def _node(self, event: Any, anchors: dict[str, _Node]) -> _Node:
        node = _Node(event.start_mark.line + 1)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise self._error(node, "this alias has no anchor above it. Quote text that starts with *.")
            return anchors[str(event.anchor)]
        if not isinstance(event, yaml.ScalarEvent):
            node.items, node.is_mapping = [], isinstance(event, yaml.MappingStartEvent)
        elif UNREADABLE in event.value or "\0" in event.value:
            raise self._error(node, NOT_UTF8)
        else:
            node.text, node.quoted = event.value, bool(event.style or (event.tag or "").endswith(":str"))
        if event.anchor:
            anchors[event.anchor] = node
        return node

    def _error(self, node: _Node, message: str) -> InvalidJob:
        return InvalidJob(f"{self._path}:{node.line}: {message}")

    def _check_limits(self, node: _Node, depth: int, values: int) -> None:
        if depth > MAX_DEPTH:
            raise self._error(node, f"the file nests over {MAX_DEPTH} deep.")
        if values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            raise self._error(node, f"the file expands to over {MAX_VALUES} values or {MAX_CHARACTERS >> 20} MiB.")

    def _value(self, node: _Node, location: Location, depth: int = 0) -> Any:
        self._values += 1
        self._characters += len(node.text or "")
        self._check_limits(node, depth, self._values)
        self._document.lines.setdefault(location, node.line)
        if node.items is None:
            if node.quoted:
                self._document.quoted.add(location)
            return node.text if node.quoted or node.text not in _NULLS else None
        if node.is_mapping:
            return self._mapping(node.items, location, depth + 1)
        return [self._value(item, (*location, place), depth + 1) for place, item in enumerate(node.items)]

    def _mapping(self, items: list[_Node], location: Location, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        lines = self._document.lines
        for key, child in zip(items[::2], items[1::2], strict=True):
            if key.text is None:
                raise self._error(key, "a key must be plain text. Quote text that has braces or brackets.")
            self._characters += len(key.text)
            if key.text == "<<" and not key.quoted:
                for source in [child] if child.is_mapping or child.items is None else child.items:
                    if not source.is_mapping:
                        raise self._error(key, "<< must name a mapping.")
                    inherited = {**self._value(source, location, depth), **inherited}
            elif key.text in own:
                raise self._error(key, f"{key.text!r} is already set on line {lines[(*location, key.text)]}. Keep one.")
            else:
                lines[(*location, key.text)] = key.line
                own[key.text] = self._value(child, (*location, key.text), depth)
        return {**inherited, **own}
