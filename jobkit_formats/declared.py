"""Lists the settings that the job's types declare. The CLI's help is made from them, so nothing here is slow."""

from functools import cache
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

from jobkit.model.fields import ApiStruct, Declaration, Setting, declarations
from jobkit.model.spec import JobSpec, RoleSpec


@cache
def settings_of(struct: type[ApiStruct]) -> dict[str, Declaration]:
    """Return the fields that carry a `Setting` mark, by the names that users know."""
    return {each.setting.name or each.name: each for each in declarations(struct) if each.setting}


def mark(declared: Declaration) -> Setting:
    return declared.setting or Setting()


def flags() -> dict[str, Declaration]:
    """Return the settings that are also flags of `jobkit submit`."""
    return {name: each for name, each in (settings_of(JobSpec) | settings_of(RoleSpec)).items() if mark(each).flag}


def spelling(name: str) -> str:
    return "--" + name.replace("_", "-")


def is_time(declared: Declaration) -> bool:
    return "seconds" in declared.name


def value_type(declared: Declaration) -> Any:
    """Return the field's type, without the None that stands for an absent value."""
    if get_origin(declared.type) not in (Union, UnionType):
        return declared.type
    return next(each for each in get_args(declared.type) if each is not NoneType)


def shown_default(declared: Declaration) -> str:
    """Return the default as a user would write it, or an empty text if there is none."""
    match declared.default:
        case None:
            return mark(declared).unset
        case bool():
            return str(declared.default).lower()
        case list():
            return ", ".join(map(str, declared.default))
    return f"{declared.default}{'s' if is_time(declared) else ''}"
