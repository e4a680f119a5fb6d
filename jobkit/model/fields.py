"""How the TrainingJob's types are declared, read from JSON and written back."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar

import msgspec

from jobkit.errors import InvalidJob
from jobkit.model import Json

Value = TypeVar("Value")


@dataclass(frozen=True)
class Schema:
    """A field's description and limits. The API server enforces the limits, so a newer release may widen them."""

    description: str = ""
    minimum: int | None = None
    maximum: int | None = None
    min_length: int | None = None
    max_length: int | None = None
    """The most characters, items or entries, depending on the field's type."""
    pattern: str | None = None
    choices: tuple[str, ...] = ()
    rules: tuple[tuple[str, str], ...] = ()
    """Each is a CEL expression, and the message for a job that breaks it."""


@dataclass(frozen=True)
class Setting:
    """This mark makes a field a setting of job.yaml, a keyword of `jobkit.formats.load` and a row of the reference.

    A field with `seconds` in its name takes a length of time, such as `15m`.
    """

    name: str = ""
    """The setting's name, if that differs from the field's."""
    flag: bool = False
    """Whether `jobkit submit` has a flag of that name."""
    metavar: str = ""
    """What the help calls the flag's value, if its type does not say enough."""
    unset: str = ""
    """What the manual shows as the default of a field that has none."""
    can_be_off: bool = False
    """Whether `false` and `off` are accepted, and mean 0."""


class ApiStruct(msgspec.Struct, rename="camel", omit_defaults=True):
    """An object in the API. Reading it skips the fields that a newer release has added."""

    rules: ClassVar[tuple[tuple[str, str], ...]] = ()

    @classmethod
    def from_json(cls, content: Json) -> Self:
        try:
            return msgspec.convert(content, cls)
        except msgspec.ValidationError as error:
            raise InvalidJob(f"The job is malformed: {error}.") from error

    def to_json(self) -> Json:
        content: Json = msgspec.to_builtins(self)
        return content

    def copy(self) -> Self:
        return self.from_json(self.to_json())

    def laid_over(self, stored: Json) -> Json:
        """Return `stored` with this object's changes. Everything else stays, unknown fields included."""
        before, plain, result = self.from_json(stored), self.to_json(), dict(stored)
        for name, key in zip(self.__struct_fields__, self.__struct_encode_fields__, strict=True):
            if (value := getattr(self, name)) == getattr(before, name):
                continue
            if value is None or (key not in plain and value in ([], {})):
                result.pop(key, None)
            else:
                result[key] = _laid_over(value, stored.get(key))
        return result


def _laid_over(value: object, stored: Any) -> object:
    if isinstance(value, ApiStruct) and stored:
        return value.laid_over(stored)
    if isinstance(value, list) and stored and len(value) == len(stored):
        return list(map(_laid_over, value, stored))
    return msgspec.to_builtins(value)


def always_written(default: Value) -> Value:
    """Return a default that JSON shows. Other fields are left out while they have their default."""
    return msgspec.field(default_factory=lambda: default)


def merge_patch(before: Json, after: Json) -> Json:
    """Return the JSON merge patch that turns one object into the other."""
    patch: Json = dict.fromkeys(before.keys() - after.keys())
    for key, value in after.items():
        if value != (old := before.get(key)):
            patch[key] = merge_patch(old, value) if isinstance(old, dict) and isinstance(value, dict) else value
    return patch


@dataclass(frozen=True)
class Declaration:
    """All that is declared of one field. The CRD, job.yaml, the flags and the reference are made from these."""

    name: str
    key: str
    type: Any
    default: Any
    required: bool
    schema: Schema
    setting: Setting | None


def declarations(struct: type[ApiStruct]) -> Iterator[Declaration]:
    for field in msgspec.structs.fields(struct):
        marks = {type(mark): mark for mark in getattr(field.type, "__metadata__", ())}
        default = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
        yield Declaration(
            name=field.name,
            key=field.encode_name,
            type=field.type.__origin__ if marks else field.type,
            default=None if field.required else default,
            required=field.required,
            schema=marks.get(Schema, Schema()),
            setting=marks.get(Setting),
        )
