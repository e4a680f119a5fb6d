"""Reads the properties of a tony.xml and of --conf, and reports those that nothing asks for."""

import math
import re
from collections.abc import Callable
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from jobkit.errors import InvalidJob
from jobkit.model.spec import MAX_TASKS, TEN_YEARS
from jobkit.text import closest
from jobkit_formats.schema import Source

MAX_EXPANSIONS, MAX_VALUE_LENGTH = 20, 100_000
# --conf adds to these, and replaces any other.
LISTS = ("tony.containers.envs", "tony.execution.envs", "tony.containers.resources")
ROLE_KEYS = ("instances", "memory", "vcores", "gpus", "command", "resources")
NOT_ROLES = ("am", "application", "containers", "docker", "task")
IGNORED = {
    r".*\.node-label": "choose hardware with --sku or --pinned-cell",
    r"yarn\.queue": "the job goes to the default virtual cluster, or the one that --vc names",
    r"task\.(heartbeat.*|max-missed-heartbeats)": "the cluster notices a lost host by itself",
    r"container\.(allocation|registration)\.timeout": "a job waits in the queue until there is room",
    r"application\.(group|dependency)\..*": "a role is not stopped for outliving a group; see --time-limit",
    r".*\.max-(instances|total-.*)": "the virtual cluster sets the limits",
    r"(am|history|keytab|portal|https?|secret|yarn)\..*|.*-conf-path|application\.security\..*": "it is for Hadoop",
}
Value = TypeVar("Value")


def _boolean(text: str) -> bool:
    try:
        return TypeAdapter(bool).validate_python(text)
    except ValidationError:
        raise ValueError(f"{text[:60]!r} is not true or false") from None


def count(text: str, most: int = MAX_TASKS) -> int:
    if not re.fullmatch(r"\+?[0-9]{1,15}(\.0+)?", text) or float(text) > most:
        raise ValueError(f"{text[:60]!r} is not a whole number from 0 to {most}")
    return int(float(text))


def milliseconds(text: str) -> int:
    """Read a number of milliseconds, and return it in seconds."""
    return 0 if text == "-1" else math.ceil(count(text, TEN_YEARS * 1000) / 1000)


def items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


class Properties:
    """Holds the file's properties, with --conf laid over them. It remembers which were asked for."""

    def __init__(self, source: Source, conf: list[str]) -> None:
        self._source, self._values = source, dict(source.content)
        self._from_flags: set[str] = set()
        self._asked: set[str] = set()
        for setting in conf:
            key, equals, value = (part.strip() for part in setting.partition("="))
            if not equals:
                raise InvalidJob(f"--conf {setting[:100]} has no value. Write it like tony.worker.instances=2.")
            key = key.lower()
            self._values[key] = f"{self._values[key]},{value}" if key in LISTS and key in self._values else value
            self._from_flags.add(key)

    def roles(self) -> list[str]:
        found = (re.fullmatch(r"tony\.([a-z]{1,40})\.instances", key) for key in self._values)
        return sorted(match[1] for match in found if match and match[1] not in NOT_ROLES)

    def get(self, key: str, convert: Callable[[str], Value], default: Value) -> Value:
        self._asked.add(key := f"tony.{key}")
        try:
            text = self._expanded(key)
            return convert(text) if text else default
        except ValueError as error:
            raise InvalidJob(self.describe(key, f"{key}: {str(error).rstrip('.')}.".replace("?.", "?"))) from None

    def text(self, key: str, default: str = "") -> str:
        return self.get(key, str, default)

    def flag(self, key: str) -> bool:
        return self.get(key, _boolean, False)

    def describe(self, key: str, message: str) -> str:
        return f"--conf: {message}" if key in self._from_flags else self._source.describe((key,), message)

    def warn(self, key: str, message: str) -> None:
        self._source.keep_warning(self.describe(key, message))

    def ignore(self, key: str, reason: str) -> None:
        self.warn(key, f"{key} is ignored: {reason}.")

    def _expanded(self, key: str) -> str:
        """Hadoop fills in ${other.property}. Any other ${NAME} is the shell's."""
        text = str(self._values.get(key, "")).strip()
        text = text[1:-1] if re.fullmatch(r'"[\w.]+"', text) else text
        for _ in range(MAX_EXPANSIONS):
            names = (match for match in re.finditer(r"\$\{([^}$ ]+)\}", text) if match[1].lower() in self._values)
            if not (found := next(names, None)):
                if unknown := re.search(r"\$\{\w+\.[\w.-]+\}", text):
                    self.warn(key, f"{unknown[0][:100]} in {key} is left as it is: no property has that name.")
                return text
            if len(text) > MAX_VALUE_LENGTH:
                break
            self._asked.add(found[1].lower())
            text = text[: found.start()] + self._values[found[1].lower()] + text[found.end() :]
        raise ValueError("its ${...} references never end, or expand too far")

    def report_the_rest(self) -> None:
        roles = self.roles()
        for key in [key for key, value in self._values.items() if key not in self._asked and value]:
            parts = key.split(".")
            if reason := next((it for form, it in IGNORED.items() if re.fullmatch(rf"tony\.(?:{form})", key)), None):
                if self._values[key].lower() not in ("false", "default", "-1"):
                    self.ignore(key, reason)
            elif close := self._meant(parts):
                raise InvalidJob(self.describe(key, f"{key[:100]!r} is not a setting. Did you mean {close!r}?"))
            elif len(parts) == 3 and parts[2] == "instances":
                raise InvalidJob(self.describe(key, f"{parts[1][:60]!r} cannot be a role. Use only letters."))
            elif len(parts) == 3 and parts[2] in ROLE_KEYS and parts[1] not in roles:
                self.ignore(key, f"there is no {parts[1]} unless tony.{parts[1]}.instances is set")
            else:
                self.ignore(key, "jobkit does not know it")

    def _meant(self, parts: list[str]) -> str | None:
        """Return a known key that differs in one part, and only a little."""
        if len(parts) == 3 and parts[2] in ("cpu", "cpus"):  # by spelling alone, the guess would be gpus
            return f"tony.{parts[1]}.vcores"
        of_this_role = [f"tony.{parts[1]}.{name}" for name in ROLE_KEYS] if len(parts) == 3 else []
        for known in (*sorted(self._asked), *of_this_role):
            pairs = [pair for pair in zip(parts, known.split("."), strict=False) if pair[0] != pair[1]]
            if len(pairs) == 1 and len(parts) == known.count(".") + 1 and closest(pairs[0][0], [pairs[0][1]], 0.75):
                return known
        return None
