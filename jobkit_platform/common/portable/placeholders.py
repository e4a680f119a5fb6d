"""Fills in the {{placeholders}} of a role's variables, aliases and folders. docs/jobs.md lists them.

The scheduler uses this too, for all that is known before the tasks have addresses.
"""

import math
import re
from typing import Any

_OPENING = re.compile(r"\{\{ *(each|lines) ([a-z0-9-]+) *\}\}")
_END = re.compile(r"\{\{ *end *\}\}")
_EACH = re.compile(f"{_OPENING.pattern}(.*?){_END.pattern}", re.DOTALL)
_PLACEHOLDER = re.compile(r"\{\{([a-z0-9 .+*-]{1,2000})\}\}")
_ADDRESS = re.compile(r"(?:([a-z0-9-]+)\.)?(host|ip)")


class Placeholders:
    def __init__(
        self, facts: dict[str, Any], sizes: dict[str, int], task: str, addresses: dict[str, str] | None = None
    ) -> None:
        """`sizes` gives each role's number of tasks, and `addresses` gives each task's IP address."""
        self._facts = {**facts, **{f"{role}.count": size for role, size in sizes.items()}}
        self._sizes, self._task, self._addresses = sizes, task, addresses or {}

    def tasks(self, role: str) -> list[str]:
        return [f"{role}-{index}" for index in range(self._sizes.get(role, 0))]

    def fill(self, text: str, task: str | None = None) -> str:
        """Fill in the text as `task` would see it, by default our own task. Anything else in braces stays as it is."""
        # Each opening that has no end would otherwise be tried against all the rest of the text.
        closed = max((found.end() for found in _END.finditer(text)), default=0)
        text = _EACH.sub(self._repeated, text[:closed]) + text[closed:]
        return _PLACEHOLDER.sub(lambda found: self._value(found[1], task or self._task) or found[0], text)

    def _repeated(self, found: re.Match[str]) -> str:
        parts = [self.fill(found[3], task) for task in self.tasks(found[2])]
        return ",".join(parts) if found[1] == "each" else "".join(f"{part}\n" for part in parts)

    def variables(self, wanted: list[dict[str, Any]]) -> dict[str, str]:
        return {
            self.fill(variable["name"], task): self.fill(variable["value"], task)
            for variable in wanted
            for task in (self.tasks(variable["forEach"]) if "forEach" in variable else [self._task])
        }

    def _value(self, expression: str, task: str) -> str | None:
        expression = expression.replace(" ", "")
        if address := _ADDRESS.fullmatch(expression):
            task = address[1] or task
            # A lone task uses its host name, and so does not wait for DNS.
            host = task if sum(self._sizes.values()) == 1 else f"{task}.{self._facts['job']}"
            # A task outside our gang may have no address yet. Its name will serve once it has.
            return self._addresses.get(task, host) if address[2] == "ip" else host
        known = {**self._facts, "index": task.rpartition("-")[2]}
        if expression in known:
            return str(known[expression])
        try:
            terms = [[int(known.get(factor, factor)) for factor in term.split("*")] for term in expression.split("+")]
            return str(sum(map(math.prod, terms)))
        except ValueError:
            return None


def filled_length(variable: dict[str, Any], sizes: dict[str, int]) -> int:
    """Return about how long a variable can get, without the work of filling it in."""
    text = variable["name"] + variable["value"]
    repeats = max((sizes.get(found[2], 0) for found in _OPENING.finditer(text)), default=1)
    return len(text) * max(repeats, 1) * sizes.get(variable.get("forEach", ""), 1)


def needs_addresses(text: str) -> bool:
    return bool(re.search(r"\bip *\}\}", text))
