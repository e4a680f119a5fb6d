"""Checks a file against a format's schema, and collects what its author must be told."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, ValidationInfo, model_validator
from pydantic.alias_generators import to_camel

from jobkit.errors import InvalidJob
from jobkit.model.spec import MAX_TASKS
from jobkit.model.submission import Remarks
from jobkit.text import closest, folded, suggestion
from jobkit_formats.documents import Location, value_at

MAX_COUNT = 1_000_000
MAX_PROBLEMS_SHOWN = 10
MAX_WARNINGS = 2000
# Where unknown names are allowed, one that is this much like a known name is taken as a misspelling.
SLIP = 0.8
UNSET: tuple[object, ...] = (None, "", "false", "no", "off", "0", [], {})

Count = Annotated[int, Field(ge=0, le=MAX_COUNT)]
Replicas = Annotated[int, Field(ge=1, le=MAX_TASKS)]
Port = Annotated[int, Field(ge=1, le=65535)]
Text = Annotated[str, BeforeValidator(lambda value: "" if value is None else value)]
Listed = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)


def is_off(value: object) -> bool:
    return str(value).lower() in ("false", "no", "off")


def choose(value: object, choices: Sequence[str]) -> str:
    """Return the choice that the value names, in any letter case and with or without hyphens."""

    def plain(text: object) -> str:
        return "".join(filter(str.isalnum, folded(text)))

    if chosen := next((choice for choice in choices if plain(choice) == plain(value)), None):
        return chosen
    raise ValueError(f"{str(value)[:60]!r} is not known. {suggestion(str(value), choices)}")


def one_of(*choices: str) -> BeforeValidator:
    return BeforeValidator(lambda value: choose(value, choices))


class Section(BaseModel):
    """A section is a mapping in a file. Every key is a field, is listed below, or is reported."""

    model_config = ConfigDict(extra="forbid", alias_generator=to_camel, defer_build=True)

    remarks_only: ClassVar[tuple[str, ...]] = ()
    """These keys ask for nothing, and are dropped without a warning."""
    ignored: ClassVar[dict[str, str]] = {}
    """Each of these keys gets a warning with its reason."""
    refused: ClassVar[dict[str, str]] = {}
    open_ended: ClassVar[bool] = False
    """The format allows any other key. A key that is not a misspelling gets a warning."""

    @model_validator(mode="before")
    @classmethod
    def _screen(cls, content: Any, info: ValidationInfo) -> Any:
        if not isinstance(content, dict) or not isinstance(screening := info.context, _Screening):
            return content
        known = [each.alias or name for name, each in cls.model_fields.items()]
        for key, value in content.items():
            if key not in known and key not in cls.remarks_only and len(screening.problems) < MAX_PROBLEMS_SHOWN:
                cls._report(screening, (*screening.locations.get(id(content), ()), key), value, known)
        return {key: value for key, value in content.items() if key in known and value is not None}

    @classmethod
    def _report(cls, screening: "_Screening", location: Location, value: object, known: list[str]) -> None:
        key, source = str(location[-1]), screening.source
        if key in cls.ignored or key in cls.refused:
            is_set = (value.lower() if isinstance(value, str) else value) not in UNSET
            if is_set and key in cls.ignored:
                source.ignore(location, cls.ignored[key])
            elif is_set:
                screening.problems.append(source.describe(location, f"{key} cannot be honoured: {cls.refused[key]}."))
        elif (name := key.partition(":")[0]) in known:  # what follows may be a password
            screening.misspelt.add((*location[:-1], name))
            screening.problems.append(source.describe(location, f"put a space after `{name}:`."))
        elif cls.open_ended and not closest(key, known, SLIP):
            source.ignore(location, "jobkit does not know it")
        elif source.weighty_keys and not _has_weight({key: value}, source.weighty_keys):
            hint = f"; did you mean {close!r}" if (close := closest(key, known, SLIP)) else ""
            source.ignore(location, f"there is no such setting in this place{hint}")
        else:
            screening.misspelt.add((*location[:-1], closest(key, known) or ""))
            advice = suggestion(key, [*known, *cls.remarks_only, *cls.ignored], "settings")
            screening.problems.append(source.describe(location, f"{key[:60]!r} is not a setting. {advice}"))


def _has_weight(content: object, weighty: tuple[str, ...]) -> bool:
    """Return whether any key in the content, however deep, is one of these keys or a misspelling of one."""
    if isinstance(content, list):
        return any(_has_weight(item, weighty) for item in content)
    items = content.items() if isinstance(content, dict) else ()
    return any(closest(str(key), weighty, SLIP) or _has_weight(value, weighty) for key, value in items)


Model = TypeVar("Model", bound=Section)


@dataclass
class Source:
    """A source holds one job's settings, as they were written."""

    content: Any
    describe: Callable[[Location, str], str] = lambda _, message: message
    """This puts a place before a message: on a file's line, or in a flag."""
    remarks: Remarks = field(default_factory=Remarks)
    quoted: Callable[[Location], bool] = lambda _: True
    weighty_keys: tuple[str, ...] = ()
    """Some systems drop unknown keys. For those, an unknown key is an error only if it is like one of these."""
    companions: list["Source"] = field(default_factory=list)
    """The file's other documents, which are no jobs."""
    is_used: bool = False
    """A format sets this in a companion whose work it does."""

    def warn(self, location: Location, message: str) -> None:
        self.keep_warning(self.describe(location, message))

    def keep_warning(self, warning: str) -> None:
        if warning not in self.remarks.warnings:
            self.remarks.warnings.append(warning)
        if len(self.remarks.warnings) > MAX_WARNINGS:
            raise self.error((), f"over {MAX_WARNINGS} settings cannot be honoured. Is this a job file?")

    def ignore(self, location: Location, reason: str) -> None:
        self.warn(location, f"{location[-1]} is ignored: {reason}.")

    def error(self, location: Location, message: str) -> InvalidJob:
        return InvalidJob(self.describe(location, message))

    def part(self, at: Location, content: Any) -> "Source":
        """Return a source for content that was made from what stands at `at`, and is reported there."""
        return Source(content, lambda place, message: self.describe((*at, *place), message), self.remarks)

    def parse(self, model: type[Model], location: Location = ()) -> Model:
        content = value_at(self.content, location)
        screening = _Screening(self, dict(_mappings(content, location)))
        try:
            result = model.model_validate(content, context=screening)
            if not screening.problems:
                return result
        except ValidationError as error:
            for fault in error.errors()[:MAX_PROBLEMS_SHOWN]:
                place = (*location, *(part for part in fault["loc"] if part != "[key]"))
                if fault["type"] != "missing" or place not in screening.misspelt:
                    screening.problems.append(self.describe(place, _explain(place, dict(fault))))
        raise InvalidJob("\n".join(screening.problems[:MAX_PROBLEMS_SHOWN]))


@dataclass
class _Screening:
    source: Source
    locations: dict[int, Location]
    """This is keyed by each mapping's identity, since pydantic does not tell a validator where it is."""
    problems: list[str] = field(default_factory=list)
    misspelt: set[Location] = field(default_factory=set)


def _mappings(content: Any, location: Location) -> Iterator[tuple[int, Location]]:
    if isinstance(content, dict):
        yield id(content), location
    if isinstance(content, dict | list):
        for step, child in content.items() if isinstance(content, dict) else enumerate(content):
            yield from _mappings(child, (*location, step))


def _explain(location: Location, fault: dict[str, Any]) -> str:
    name, given = ".".join(str(part)[:60] for part in location), fault["input"]
    match fault["type"]:
        case "missing":
            return f"{name} is missing. Add it."
        case "model_type" | "dict_type":
            return f"{name or 'the file'} must hold `key: value` lines."
        case "list_type":
            return f"{name} must be a list, with `- ` before each item."
        case "string_type" if isinstance(given, dict | list):
            return f"{name} must be text. Quote text that has `: `, braces or brackets."
        case "value_error":
            message = str(fault["ctx"]["error"])
            return f"{name}: {message}{'' if message.endswith(('.', '?')) else '.'}"
    shown = "" if isinstance(given, dict | list) else f", not {str(given)[:60]!r}"
    return f"{name}: {fault['msg'].split(', unable')[0].lower()}{shown}."
