"""Recognises the places that Helm, Jinja or envsubst should have filled in."""

import re

BRACES = re.compile(r"\{\{.*?\}\}|\{%.*?%\}")
WHOLE_VALUE = re.compile(r"\$\{\w+\}|\{\{[^{}]*\}\}")
_TOOLS = (
    (re.compile(r"\{\{-?\s*(\.|\$|include|template|toYaml|if|range|with|define).*?\}\}"), "`helm template`"),
    (BRACES, "Jinja, or whatever made it"),
    (re.compile(r"\$\{\w+[^}]*\}|\$[A-Za-z_]\w*"), "`envsubst`"),
    (re.compile(r"\{\w+\}|<[\w -]+>|%\(\w+\)[sd]"), "your own value"),
)


def complaint(text: str) -> str | None:
    """Return a message that names the first such place in the text, if there is one."""
    for pattern, tool in _TOOLS:
        if found := pattern.search(text):
            return (
                f"this looks like a template that has not been filled in, at {found[0][:80]}. Fill it in with {tool}."
            )
    return None
