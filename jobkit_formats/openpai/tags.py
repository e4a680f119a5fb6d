"""Fills in <% $parameters.x %> and its like. A secret becomes a reference, which is filled in inside the task."""

import re
from typing import Any

from jobkit.text import suggestion
from jobkit_formats.documents import Location
from jobkit_formats.schema import Source

_TAG = re.compile(r"<%\s*\$(\w+)((?:\.[\w-]+|\[\d{1,9}\])*)\s*%>")
_ANY_TAG = re.compile(r"<%\W{0,20}(?:parameters|secrets|data|script|output)\b[^%\n]{0,200}%?>?")
MAX_FILLED_LENGTH = 1 << 20
# OpenPAI shows this in place of a job's secrets.
MASKED = "******"


class Tags:
    def __init__(self, source: Source) -> None:
        self._source = source
        self.secrets: dict[str, str | None] = {}
        """The secrets that were used, by the names of their variables. A value is None if the file has none."""
        self._names: dict[str, str] = {}
        self._room = MAX_FILLED_LENGTH

    def fill(self, text: str, at: Location, own_roots: dict[str, Location], reveal: bool = False) -> str:
        """`own_roots` says where a role's data, script and output are in the file."""
        roots: dict[str, Location] = {"parameters": ("parameters",), "secrets": ("secrets",), **own_roots}

        def value(tag: re.Match[str]) -> str:
            if tag[1] not in roots:
                advice = f"Give the role a `{tag[1]}`." if tag[1] in ("data", "script", "output") else None
                raise self._source.error(at, f"{tag[0]} names nothing. {advice or suggestion(tag[1], roots)}")
            if tag[1] == "secrets":
                return self._secret(tag, at, reveal)
            # A parameter is text, but for the secrets in it: OpenPAI fills those in later.
            found = self._look_up(tag, roots[tag[1]], at)
            return _TAG.sub(lambda inner: self._secret(inner, at, reveal) if inner[1] == "secrets" else inner[0], found)

        if odd := _ANY_TAG.search(_TAG.sub("", text)):
            self._source.warn(at, f"{odd[0]} is left as it is. Write a tag like <% $parameters.name %>.")
        return _TAG.sub(value, text)

    def _secret(self, tag: re.Match[str], at: Location, reveal: bool) -> str:
        masked = self._source.content.get("secrets") == MASKED
        if masked and reveal:
            raise self._source.error(("secrets",), "OpenPAI has masked the secrets in this copy. Fill them in.")
        value = None if masked else self._look_up(tag, ("secrets",), at)
        if reveal:
            return str(value)
        if tag[2] not in self._names:
            name = "PAI_SECRET" + re.sub("[^A-Za-z0-9]+", "_", tag[2])[:200].rstrip("_").upper()
            self._names[tag[2]] = f"{name}_{len(self._names)}" if name in self.secrets else name
        self.secrets[self._names[tag[2]]] = value
        return f"{{{{secret {self._names[tag[2]]}}}}}"

    def _look_up(self, tag: re.Match[str], root: Location, at: Location) -> str:
        value: Any = self._source.content
        location: Location = ()
        for step in (*root, *re.findall(r"[\w-]+", tag[2])):
            if isinstance(value, list) and str(step).isdecimal() and len(str(step)) < 9 and int(step) < len(value):
                step = int(step)
            elif not isinstance(value, dict) or step not in value:
                # With no space after its colon, a secret is a part of its key.
                known = [key for key in value if ":" not in key] if isinstance(value, dict) and location else []
                raise self._source.error(at, f"{tag[0][:200]} names nothing. {suggestion(str(step), known, 'keys')}")
            value, location = value[step], (*location, step)
        if isinstance(value, dict):
            raise self._source.error(at, f"{tag[0][:200]} names a mapping. Name one of its keys.")
        text = self._as_javascript(value, location)
        self._room -= len(text)
        if self._room < 0:
            raise self._source.error(at, f"the job's tags expand to over {MAX_FILLED_LENGTH >> 20} MiB.")
        return text

    def _as_javascript(self, value: Any, location: Location) -> str:
        if isinstance(value, list):
            return ",".join(self._as_javascript(item, (*location, place)) for place, item in enumerate(value))
        if value in ("True", "TRUE", "False", "FALSE") and not self._source.quoted(location):
            return str(value).lower()
        return value if isinstance(value, str) else ""
