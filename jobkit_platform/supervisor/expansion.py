"""Fills in $NAME in a job's variables. Only inside the task are the image's own variables known."""

import re

# A variable has this prefix until it is filled in, so that it does not replace the image's value too early.
PREFIX = "JOBKIT_EXPAND_"
_REFERENCE = re.compile(r"(\\)?\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(?::-([^}]*))?\})", re.ASCII)


def expand(environment: dict[str, str]) -> None:
    """Fill in the variables in the order in which they were written, so that each can use those above it."""
    for key in [key for key in environment if key.startswith(PREFIX)]:
        name = key.removeprefix(PREFIX)
        environment[name] = _filled(name, environment.pop(key), environment)


def _filled(own_name: str, text: str, known: dict[str, str]) -> str:
    def value(found: re.Match[str]) -> str:
        escaped, name, default = found[1], found[2] or found[3], found[4]
        if escaped:
            return found[0][1:]
        if default is not None:
            return known.get(name) or default
        # A name that nothing has set is more likely part of a password or a pattern than a slip.
        return known.get(name, "" if name == own_name else found[0])

    return _REFERENCE.sub(value, text)
