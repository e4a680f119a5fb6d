"""Reads Hadoop's configuration files: <property> elements, each with a <name> and a <value>."""

import re
from pathlib import Path
from typing import Any
from xml.parsers.expat import ErrorString

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser, ParseError

from jobkit.errors import InvalidJob
from jobkit.text import suggestion
from jobkit_formats.documents import MAX_VALUES, NOT_UTF8, UNREADABLE, Document, Location

CHILDREN = {
    "": ("configuration",),
    "configuration": ("property", "configuration"),
    "property": ("name", "value", "description", "final", "source", "tag"),
}


class _Reader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.parser: Any = DefusedXMLParser(target=self)
        self._expat = self.parser.parser
        self._open: list[str] = []
        self._parts: dict[str, list[str]] = {}
        self._count = self._name_line = 0
        self.properties: dict[str, str] = {}
        self.lines: dict[Location, int] = {(): 1}

    def error(self, message: str, line: int = 0) -> InvalidJob:
        return InvalidJob(f"{self._path}:{line or self._expat.CurrentLineNumber}: {message}")

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._count += 1
        tag, parent = tag.rpartition("}")[2], self._open[-1] if self._open else ""
        if self._count > MAX_VALUES:
            raise self.error(f"the file has over {MAX_VALUES} elements.")
        if tag == "include":
            raise self.error("includes are not followed. Copy those properties into this file.")
        if parent not in CHILDREN:
            raise self.error(f"<{parent}> holds only text. Write < as &lt;.")
        if tag not in CHILDREN[parent]:
            raise self.error(f"<{tag[:60]}> does not belong here. {suggestion(tag, CHILDREN[parent], 'elements')}")
        if tag in self._parts and tag in ("name", "value"):
            raise self.error(f"this property already has a <{tag}>. Give each setting a <property> of its own.")
        if tag in ("property", "name"):
            self._name_line = self._expat.CurrentLineNumber
        if tag == "property":
            self._parts = {name: [value] for name, value in attributes.items()}
        elif parent == "property":
            self._parts[tag] = []
        self._open.append(tag)

    def data(self, text: str) -> None:
        if self._open and self._open[-1] in self._parts:
            self._parts[self._open[-1]].append(text)

    def end(self, tag: str) -> None:
        if self._open.pop() != "property":
            return
        name, value = ("".join(self._parts.get(part, [])).strip() for part in ("name", "value"))
        name, line, is_set = name.lower(), self._name_line, "value" in self._parts
        self._parts = {}
        if not name:
            raise self.error("a property needs a <name>.", line)
        if not is_set:  # Hadoop's own files list properties in this way, to describe them
            return
        if UNREADABLE in name + value:
            raise self.error(NOT_UTF8, line)
        if name in self.properties:
            raise self.error(f"{name!r} is already set on line {self.lines[name,]}. Keep one.", line)
        self.properties[name], self.lines[name,] = value, line


def parse(path: Path, text: str) -> Document:
    """The content maps each name, in lower case, to its value."""
    reader = _Reader(path)
    # The text is decoded already, whatever its declaration says; and editors leave blank lines above that.
    text = re.sub(r"\A(\s*)<\?xml\s[^>\n]*\?>", r"\1", text)
    # Text copied from a web page is indented with wide spaces.
    text = re.sub(r"(?m)^[ \xa0\u3000]+", lambda indent: " " * len(indent[0]), text)
    try:
        reader.parser.feed(text)
        reader.parser.close()
    except DefusedXmlException:
        raise reader.error("XML entities are refused. Write the text out in full.") from None
    except ParseError as error:
        advice = "Check that each tag is closed, and write & as &amp; and < as &lt;."
        raise reader.error(f"{ErrorString(error.code)}. {advice}", error.position[0]) from None
    return Document(path, reader.properties, reader.lines)
