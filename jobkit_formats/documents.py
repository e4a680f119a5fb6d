"""Reads YAML or JSON as people save it, and remembers the line of every field for error messages."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

import yaml
from yaml.composer import Composer
from yaml.resolver import BaseResolver

from jobkit.errors import InvalidJob
from jobkit.text import decode
from jobkit_formats import templates

MAX_BYTES = 4 << 20
MAX_DEPTH = 64
# These limits apply after aliases are expanded.
MAX_VALUES, MAX_CHARACTERS = 200_000, 4 * MAX_BYTES
# This character stands for bytes that are not UTF-8. In a comment they do no harm.
UNREADABLE = "\ufffd"
NOT_UTF8 = "this is not UTF-8 text. Save the file as UTF-8."
Location = tuple[str | int, ...]
_SLIPS = (
    (" *\t", "a tab is used to indent; use spaces"),
    ("```", "this is a Markdown fence; remove it"),
    (r"[ -]*[\w.]+\uff1a", "this line has a full-width colon; use a plain one and a space"),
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
        """Return the line of a field. If the field is absent, return that of the nearest field around it."""
        return next(self.lines[location[:n]] for n in range(len(location), -1, -1) if location[:n] in self.lines)

    def problem(self, location: Location, message: str) -> str:
        return f"{self.path}:{self.line(location)}: {message}"

    def embedded(self, location: Location, text: str) -> list["Document"]:
        """Return the documents in a block of text that stands under the key at `location`, with this file's lines."""
        return parse(self.path, "\n" * self.line(location) + text)


def value_at(content: Any, location: Location) -> Any:
    return reduce(getitem, location, content)


def read_text(path: Path) -> str:
    """Return a file's text. One that is too large is refused without being read to its end."""
    try:
        with path.open("rb") as file:
            return text_of(path, file.read(MAX_BYTES + 1))
    except OSError as error:
        raise InvalidJob(f"Cannot read {path}: {error.strerror}.") from error


def text_of(path: Path, data: bytes) -> str:
    if len(data) > MAX_BYTES:
        raise InvalidJob(f"{path} is over {MAX_BYTES >> 20} MiB, which is too large for this kind of file.")
    return decode(data)


def read_all(path: Path) -> list[Document]:
    return parse(path, read_text(path))


def parse(path: Path, text: str) -> list[Document]:
    text = _tidy(text)
    try:
        return [document for document in _Reader(path).documents(text) if document.content is not None]
    except (yaml.YAMLError, UnicodeError) as error:
        raise InvalidJob(_explain(path, text, error)) from None


def _unfilled(path: Path, text: str) -> str | None:
    """Name the first place where a template's braces stand for a value, a key or whole lines."""
    if not (found := re.search(r"(?m)^[ -]*(?:[\w./-]+: +)?(\{\{.*?\}\}|\{%.*?%\})", text)):
        return None
    return f"{path}:{text.count(chr(10), 0, found.start()) + 1}: {templates.complaint(found[1])} Or quote the text."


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
    if unfilled := _unfilled(path, text):
        return unfilled
    if mark.line < len(lines) and templates.BRACES.search(lines[mark.line]):
        return f"{path}:{mark.line + 1}: {templates.complaint(lines[mark.line])} Or quote the text."
    problem = getattr(error, "problem", "")
    if "nesting depth" in problem:  # libyaml looks ahead, and can get there before we do
        return f"{path}:{mark.line + 1}: the file nests over {MAX_DEPTH} deep."
    advice = "Is it a YAML or JSON file?" if mark.line == 0 else "Check the indentation, and quote text that has `: `."
    return f"{path}:{min(mark.line + 1, len(lines))}: {problem}. {advice}"


class _Composer(Composer, BaseResolver):
    """Builds PyYAML's tree from libyaml's events. libyaml's own composer would read a file past a limit to its end."""

    # Scalars get no tag but the one that the author wrote.
    DEFAULT_SCALAR_TAG = ""  # type: ignore[misc]

    def __init__(self, reader: "_Reader", text: str) -> None:
        Composer.__init__(self)
        BaseResolver.__init__(self)
        parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)(text)
        self.check_event, self.peek_event, self.get_event = parser.check_event, parser.peek_event, parser.get_event
        self._reader, self._depth, self._nodes = reader, 0, 0

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        event = self.peek_event()
        if not isinstance(event, yaml.AliasEvent):
            self.anchors.pop(event.anchor, None)  # YAML lets an anchor be defined again, though PyYAML does not
        elif event.anchor not in self.anchors:
            raise self._reader.error(event, "this alias has no anchor above it. Quote text that starts with *.")
        if isinstance(event, yaml.ScalarEvent) and (UNREADABLE in event.value or "\0" in event.value):
            raise self._reader.error(event, NOT_UTF8)
        self._reader.check_limits(event, self._depth, self._nodes // 2)
        self._depth, self._nodes = self._depth + 1, self._nodes + 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node


def _is_quoted(node: yaml.ScalarNode) -> bool:
    return bool(node.style or node.tag.endswith(":str"))


class _Reader:
    """Turns the tree into plain values. Aliases are expanded here, so the limits are checked again."""

    def __init__(self, path: Path) -> None:
        self._path, self._text = path, ""
        self._values = self._characters = 0
        self._document = Document(path, None, {})

    def documents(self, text: str) -> Iterator[Document]:
        composer, self._text = _Composer(self, text), text
        while composer.check_node():
            self._document = Document(self._path, None, {})
            yield replace(self._document, content=self._value(composer.get_node(), ()))

    def error(self, node: Any, message: str) -> InvalidJob:
        return InvalidJob(f"{self._path}:{node.start_mark.line + 1}: {message}")

    def check_limits(self, node: Any, depth: int, values: int) -> None:
        if depth > MAX_DEPTH:
            raise self.error(node, f"the file nests over {MAX_DEPTH} deep.")
        if values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            raise self.error(node, f"the file expands to over {MAX_VALUES} values or {MAX_CHARACTERS >> 20} MiB.")

    def _value(self, node: Any, location: Location, depth: int = 0) -> Any:
        self._values += 1
        self._characters += len(node.value) if isinstance(node, yaml.ScalarNode) else 0
        self.check_limits(node, depth, self._values)
        self._document.lines.setdefault(location, node.start_mark.line + 1)
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, location, depth + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self._value(item, (*location, place), depth + 1) for place, item in enumerate(node.value)]
        if _is_quoted(node):
            self._document.quoted.add(location)
        return node.value if _is_quoted(node) or node.value not in _NULLS else None

    def _mapping(self, node: yaml.MappingNode, location: Location, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        lines = self._document.lines
        for key, child in node.value:
            if isinstance(key, yaml.MappingNode) and (unfilled := _unfilled(self._path, self._text)):
                raise InvalidJob(unfilled)
            if not isinstance(key, yaml.ScalarNode):
                raise self.error(key, "a key must be plain text. Quote text that has braces or brackets.")
            self._characters += len(key.value)
            if key.value == "<<" and not _is_quoted(key):
                for source in child.value if isinstance(child, yaml.SequenceNode) else [child]:
                    if not isinstance(source, yaml.MappingNode):
                        raise self.error(key, "<< must name a mapping.")
                    inherited = {**self._value(source, location, depth), **inherited}
            elif key.value in own:
                raise self.error(
                    key, f"{key.value!r} is already set on line {lines[(*location, key.value)]}. Keep one."
                )
            else:
                lines[(*location, key.value)] = key.start_mark.line + 1
                own[key.value] = self._value(child, (*location, key.value), depth)
        return {**inherited, **own}
