"""The form of a user, a group and a volume, and what to tell someone who wrote another."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from jobkit.model.quantities import parse_quantity
from jobkit.text import closest
from jobkit_formats.documents import Location
from jobkit_ops.users import USER_NAME

Item = TypeVar("Item")
# One item may stand for a list of one.
Several = Annotated[list[Item], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]


@dataclass
class Findings:
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def did_you_mean(word: str, known: Collection[str]) -> str:
    """Return a sentence to append to a message, or nothing if no known name is close."""
    return f" Did you mean {close}?" if (close := closest(word, known, 0.75)) else ""


def matching(pattern: str, rule: str) -> AfterValidator:
    def check(name: str) -> str:
        if not re.fullmatch(pattern, name):
            raise ValueError(f"{name!r} cannot be {rule}.")
        return name

    return AfterValidator(check)


_LABEL = "lower-case letters, digits and hyphens"
UserName = Annotated[str, matching(USER_NAME.pattern, f"a user's name. Use up to 40 {_LABEL}, starting with a letter")]
GroupName = Annotated[str, matching(r"\S(.*\S)?", "a group's name. Write one with no spaces around it")]
VolumeName = Annotated[
    str,
    matching(
        "(?!jobkit-)[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?",
        f"a volume's name. Use up to 63 {_LABEL}, not starting with jobkit-",
    ),
]
ClusterName = Annotated[
    str, matching(r"[^\s,*]{1,63}", "a virtual cluster's name. List each by itself; `admin: true` grants them all")
]


def quota_bytes(given: object) -> int:
    """A size under 1 MiB is refused, because it is almost surely a number that has lost its unit."""
    with suppress(ValueError):
        if (size := int(parse_quantity(given))) >= 2**20 or str(given) == "0":
            return size
    raise ValueError(f"{given!r} cannot be a quota. Write a size such as 500Gi or 2Ti, or 0 for no limit.")


Quota = Annotated[int, BeforeValidator(quota_bytes)]


class Settings(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys_with_values(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        known = [setting.alias or name for name, setting in cls.model_fields.items()]
        for key in given:
            advice = did_you_mean(key, known)
            if key not in known and (advice or cls.model_config.get("extra") != "allow"):
                raise UnknownKey(key, advice or f" The settings here are: {', '.join(known)}.")
        return {key: value for key, value in given.items() if value is not None}


class UnknownKey(ValueError):
    def __init__(self, key: str, advice: str) -> None:
        super().__init__(f"{key} is not a setting.{advice}")
        self.key = key


class User(Settings):
    name: UserName
    groups: Several[GroupName] = []
    quota: Quota | None = None


class Group(Settings):
    name: GroupName
    description: str = ""
    external_names: Several[Annotated[str, matching(r"\S(.*\S)?", "a group's name in the directory")]] = []
    admin: bool = False
    portal_admin: bool = False
    elastic: bool = False
    virtual_clusters: Several[ClusterName] = []
    volumes: Several[str] = []
    read_only_volumes: Several[str] = []


class SharedVolume(Settings):
    name: VolumeName
    description: str = ""
    path: Annotated[str, matching("/.*", "a volume's path. Start it with /")] | None = None
    source: dict[str, dict[str, Any]] | None = None
    read_only: bool = False
    quota: Quota = 0

    @model_validator(mode="after")
    def _one_place(self) -> "SharedVolume":
        if self.path and self.source:
            raise ValueError("it has both path and source. Keep one.")
        if self.source is not None and len(self.source) != 1:
            raise ValueError("source must have one key, such as nfs or csi, as in a PersistentVolume.")
        if self.quota and (self.path or self.source):
            raise ValueError("a volume with a path or a source cannot have a quota. Set one where its files are kept.")
        return self


Model = TypeVar("Model", bound=Settings)


def parse(model: type[Model], given: object) -> tuple[Model | None, list[tuple[Location, str]]]:
    """Return the settings, or else the place of each fault and what to say about it."""
    try:
        return model.model_validate(given), []
    except ValidationError as error:
        return None, [_explain(dict(fault)) for fault in error.errors()]


def _explain(fault: dict[str, Any]) -> tuple[Location, str]:
    location, cause = fault["loc"], fault.get("ctx", {}).get("error")
    if cause:
        return (*location, cause.key) if isinstance(cause, UnknownKey) else location, str(cause)
    key = next((part for part in reversed(location) if isinstance(part, str)), "it")
    if fault["type"] == "missing":
        return location, f"{key} is missing. Add it."
    kinds = {"bool": "true or false", "list": "a list", "string": "text"}
    wanted = kinds.get(fault["type"].split("_")[0], "`key: value` lines")
    subject = f"each item of {key}" if location and isinstance(location[-1], int) else key
    return location, f"{subject} must be {wanted}, not {str(fault['input'])[:60]!r}."
