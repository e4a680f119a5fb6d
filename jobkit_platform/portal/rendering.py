"""Fills in the templates. Every value is escaped."""

import hashlib
import re
import time
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import jinja2

from jobkit import __version__
from jobkit.cli import display
from jobkit.model.quantities import seconds, timestamp

HERE = Path(__file__).parent
STATIC = HERE / "static"


def url(path: str, /, **query: object) -> str:
    given = {key: value for key, value in query.items() if value not in (None, "")}
    # A file's name need not be UTF-8.
    return quote(path) + (f"?{urlencode(given, safe='/', errors='surrogateescape')}" if given else "")


def _moment(when: str | float) -> float:
    return seconds(when) if isinstance(when, str) else when


def relative(when: str | float) -> str:
    ago = time.time() - _moment(when)
    return f"in {display.span(-ago)}" if ago < -5 else f"{display.span(ago)} ago" if ago >= 120 else "just now"


@lru_cache(4096)
def in_words(reason: str) -> str:
    """Turn a reason such as `NoRoom (#1)` into `No room (#1)`."""
    words = re.sub(r"(?<=[a-z])[A-Z]", lambda letter: f" {letter[0].lower()}", reason).replace("gpu", "GPU")
    return (words[1:-1] if words.startswith("(") else words).replace("Gpu", "GPU")


def size(count: float) -> str:
    text = display.size(int(count))
    return f"{text[:-2]} {text[-2:]}B" if text.endswith("i") else f"{text} B"


_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(HERE / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= {"relative": relative, "size": size, "span": display.span, "percent": display.percent}
_templates.filters |= {"in_words": in_words, "stamp": lambda when: timestamp(_moment(when)), "thousands": "{:,}".format}
_templates.globals |= {"url": url, "version": __version__}
# A browser keeps the static files, so their address changes with them.
_templates.globals["edition"] = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(STATIC.iterdir())))).hexdigest()[
    :12
]


def render(template: str, context: dict[str, Any]) -> bytes:
    return _templates.get_template(template).render(context).encode(errors="replace")
