"""Turns the settings that the job's types declare into fields of job.yaml's schema."""

import inspect
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, TypeVar, get_args, get_origin

from pydantic import BeforeValidator, Field, GetPydanticSchema

from jobkit.model.fields import ApiStruct, Declaration, Schema, declarations
from jobkit_formats import declared, units
from jobkit_formats.schema import MAX_COUNT, Listed, Section, is_off, one_of

Value = TypeVar("Value")


class Settings(Section):
    """A section that also has a field for each setting of `spec`. None means that a setting was not given."""

    def __init_subclass__(
        cls, spec: type[ApiStruct] | None = None, after: str = "", moved: Mapping[str, str] | None = None
    ) -> None:
        """The generated fields follow the field `after`. pydantic collects them once this method has run."""
        super().__init_subclass__()
        if spec is None:
            return
        fields = {}
        for name, annotation in inspect.get_annotations(cls).items():
            fields[name] = annotation
            for setting, declaration in declared.settings_of(spec).items() if name == after else ():
                fields[setting] = _annotation(declaration) | None
                setattr(cls, setting, None)
        cls.__annotations__ = arranged(fields, moved or {})

    def given(self, name: str) -> Any:
        """Return a setting's value, or None if it was not given. Type checkers cannot see the generated fields."""
        return getattr(self, name)

    def set(self, **values: object) -> None:
        """Change settings, generated or not. An unknown name is an error."""
        for name, value in values.items():
            setattr(self, name, value)


def arranged(items: Mapping[str, Value], moved: Mapping[str, str]) -> dict[str, Value]:
    """Return the items with each key of `moved` right after the key that it maps to."""
    names = list(items)
    for name, anchor in moved.items():
        names.remove(name)
        names.insert(names.index(anchor) + 1, name)
    return {name: items[name] for name in names}


@cache
def _declarations(struct: type[ApiStruct]) -> dict[str, Declaration]:
    return {each.name: each for each in declarations(struct)}


def limits(struct: type[ApiStruct], field: str) -> Schema:
    return _declarations(struct)[field].schema


def item_limits(struct: type[ApiStruct], field: str) -> Schema:
    """Return the limits on each item of a list."""
    return _item(_declarations(struct)[field].type)[1]


def checked_as(struct: type[ApiStruct], field: str) -> GetPydanticSchema:
    """Return metadata for `Annotated`, with which another format's field is checked as this one of ours is."""
    return GetPydanticSchema(lambda _, handler: handler.generate_schema(_annotation(_declarations(struct)[field])))


def _annotation(declaration: Declaration) -> Any:
    kind, schema = declared.value_type(declaration), declaration.schema
    if not declared.is_time(declaration):
        return _limited(kind, schema, shortest=1)
    seconds = Annotated[int, BeforeValidator(units.duration), Field(ge=schema.minimum, le=schema.maximum)]
    if declared.mark(declaration).can_be_off:
        return Annotated[seconds, BeforeValidator(lambda value: 0 if is_off(value) else value)]
    return seconds


def _item(listed: Any) -> tuple[Any, Schema]:
    (item,) = get_args(listed)
    return get_args(item)[:2] if get_origin(item) is Annotated else (item, Schema())


def _limited(kind: Any, schema: Schema, shortest: int | None = None) -> Any:
    """A job file is held to more than the API server asks: no text setting is empty, and no count is absurd."""
    if get_origin(kind) is list:
        items = list[_limited(*_item(kind))]  # type: ignore[misc, valid-type]
        return Annotated[items, Listed, Field(min_length=schema.min_length, max_length=schema.max_length)]
    if schema.choices:
        return Annotated[str, one_of(*schema.choices)]
    if kind is str:
        shortest = schema.min_length or shortest
        return Annotated[str, Field(min_length=shortest, max_length=schema.max_length, pattern=schema.pattern)]
    if kind in (int, float):
        return Annotated[kind, Field(ge=schema.minimum, le=MAX_COUNT if schema.maximum is None else schema.maximum)]
    return kind
