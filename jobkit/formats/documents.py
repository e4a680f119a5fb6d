"""Reads YAML or JSON as people save it, and remembers the line of every field for error messages."""

import codecs
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from jobkit.errors import InvalidJob

MAX_BYTES = 4 << 20
MAX_DEPTH = 64
MAX_VALUES = 200_000
Location = tuple[str | int, ...]
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_SLIPS = ((" *\t", "a tab is used to indent; use spaces"), ("```", "this is a Markdown fence; remove it"))


@dataclass(frozen=True)
class Document:
    """Scalars stay as they were written, so `3.10` and `007` survive. A format's schema gives them types."""

    path: Path
    content: Any
    lines: dict[Location, int]

    def line(self, location: Location) -> int:
        """Of the field, or of the nearest one around it that exists."""
        return next(self.lines[location[:n]] for n in range(len(location), -1, -1) if location[:n] in self.lines)

    def problem(self, location: Location, message: str) -> str:
        return f"{self.path}:{self.line(location)}: {message}"

    def embedded(self, location: Location, text: str) -> list["Document"]:
        """The documents in a block of text that stands under the key at `location`, with this file's lines."""
        return _parse(self.path, "\n" * self.line(location) + text)


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InvalidJob(f"Cannot read {path}: {error.strerror}.") from error
    if len(data) > MAX_BYTES:
        raise InvalidJob(f"{path} is over {MAX_BYTES >> 20} MiB, which is too large for this kind of file.")
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8-sig")
    try:
        return re.sub(r"\r\n?", "\n", data.decode(encoding))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidJob(f"{path}:{line}: this is not UTF-8 text. Save the file as UTF-8.") from error


def read(path: Path) -> Document:
    found = read_all(path)
    if len(found) != 1:
        raise InvalidJob(f"{path} holds {len(found)} documents. It must describe exactly one job.")
    return found[0]


def read_all(path: Path) -> list[Document]:
    return _parse(path, read_text(path))


def _parse(path: Path, text: str) -> list[Document]:
    # Text copied from a web page has no-break spaces where YAML needs plain ones: in indents and after keys.
    text = re.sub(r"(?m)^[ \xa0-]*(?:[\w.-]+:\xa0)?", lambda start: start[0].replace("\xa0", " "), text)
    try:
        roots = [root for root in YAML(typ="safe", pure=True).compose_all(text) if not _is_null(root)]
    except (YAMLError, AssertionError, OverflowError, ValueError) as error:  # the parser lets those through
        raise InvalidJob(_explain(path, text, error)) from error
    except RecursionError:
        raise InvalidJob(f"{path} is nested more than {MAX_DEPTH} deep.") from None
    reader = _Reader(path)
    return [reader.document(root) for root in roots]


def _explain(path: Path, text: str, error: Exception) -> str:
    mark = getattr(error, "problem_mark", None)
    if mark is None:
        return f"{path}: {' '.join(str(error).split())[:200]}. Is it a YAML or JSON file?"
    line = [*text.split("\n"), ""][mark.line]
    cause = next((advice for pattern, advice in _SLIPS if re.match(pattern, line)), getattr(error, "problem", ""))
    return f"{path}:{mark.line + 1}: {cause}."


def _is_null(node: Node) -> bool:
    return isinstance(node, ScalarNode) and str(node.tag).endswith(":null")


class _Reader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._count = 0
        self.lines: dict[Location, int] = {}

    def document(self, root: Node) -> Document:
        self.lines = {}
        return Document(self._path, self.value(root, ()), self.lines)

    def _error(self, node: Node, message: str) -> InvalidJob:
        return InvalidJob(f"{self._path}:{node.start_mark.line + 1}: {message}")

    def value(self, node: Node, location: Location, depth: int = 0) -> Any:
        self._count += 1
        if depth > MAX_DEPTH or self._count > MAX_VALUES:
            raise self._error(node, f"the file nests over {MAX_DEPTH} deep or expands to over {MAX_VALUES} values.")
        self.lines.setdefault(location, node.start_mark.line + 1)
        if isinstance(node, ScalarNode):
            return None if _is_null(node) else node.value
        if isinstance(node, MappingNode):
            return self._mapping(node, location, depth + 1)
        return [self.value(item, (*location, place), depth + 1) for place, item in enumerate(node.value)]

    def _mapping(self, node: MappingNode, location: Location, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        for key, child in node.value:
            if not isinstance(key, ScalarNode):
                raise self._error(key, "a key must be plain text. Quote text that has braces or brackets.")
            if key.value == "<<":
                for source in [child] if isinstance(child, MappingNode | ScalarNode) else child.value:
                    if not isinstance(source, MappingNode):
                        raise self._error(key, "<< must name a mapping.")
                    inherited = {**self.value(source, location, depth), **inherited}
            elif key.value in own:
                first = self.lines[(*location, key.value)]
                raise self._error(key, f"{key.value!r} is already set on line {first}. Keep one.")
            else:
                self.lines[(*location, key.value)] = key.start_mark.line + 1
                own[key.value] = self.value(child, (*location, key.value), depth)
        return {**inherited, **own}
