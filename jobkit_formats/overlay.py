"""Reads the user's flags, and lays them over a job's settings."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic.alias_generators import to_camel, to_snake

from jobkit.errors import InvalidJob
from jobkit.model import Json
from jobkit.model.job import check_name
from jobkit_formats.declared import spelling
from jobkit_formats.documents import Location
from jobkit_formats.native import DEFAULT_ROLE, NativeJob, Role, over, role_name
from jobkit_formats.schema import Source, is_off


@dataclass(frozen=True)
class Request:
    """This holds what the user asked for, apart from the job file."""

    flags: NativeJob
    folder: Path
    """The folder that holds the job file."""
    code: Path | None
    """The folder or archive that the user named, if any."""
    format_flags: dict[str, Any] = field(default_factory=dict)
    """The flags that only this format has."""
    ship_code: bool | None = None
    code_is_flag: bool = False
    """Whether `code` was named after the job file, and so wins over it."""


def parse_flags(given: Mapping[str, object]) -> NativeJob:
    """Check flags that are also settings of job.yaml, and return them as a job with only those settings."""
    flags = Source({to_camel(key): value for key, value in given.items()}, _in_flag).parse(NativeJob)
    if flags.name is not None:
        check_name(flags.name)
    flags.requirements = requirements_file(flags.requirements, Path())
    return flags


def _in_flag(location: Location, message: str) -> str:
    key = str(location[0])
    flag = spelling(key[:-1] if key in ("volumes", "archives") else to_snake(key))
    return f"{flag}:{message.partition(':')[2]}" if ":" in message else message


def resized(roles: dict[str, Role]) -> Iterable[str]:
    """Return the names of the roles that --replicas applies to."""
    if len(roles) == 1 or DEFAULT_ROLE in roles:
        return roles.keys() & {DEFAULT_ROLE} or roles
    if (most := max(role.replicas or 1 for role in roles.values())) == 1:
        raise InvalidJob(f"--replicas is for the role {DEFAULT_ROLE}, or the largest. Set replicas in the file.")
    return [name for name, role in roles.items() if role.replicas == most]


def with_flags(job: NativeJob, flags: NativeJob) -> NativeJob:
    """Return the job with the flags applied. --replicas is for the workers, and other flags are for all roles."""
    whole = job.each_role()
    workers = resized(whole) if flags.replicas else []
    roles = {}
    for spelt, role in (job.roles or {DEFAULT_ROLE: None}).items():
        name, sizes = role_name(spelt), {}
        if flags.replicas and name in workers:
            bounds = {"min_replicas": whole[name].min_replicas, "min_succeeded": whole[name].min_succeeded}
            sizes = {key: min(bound, flags.replicas) for key, bound in bounds.items() if bound}
            sizes["replicas"] = flags.replicas
        roles[spelt] = over(role or Role(), flags.model_copy(update={"replicas": None, **sizes}))
    of_the_job = NativeJob.model_fields.keys() - Role.model_fields.keys() - {"archives"}
    settings = {name: getattr(flags, name) for name in of_the_job}
    settings["hf"] = list(dict.fromkeys([*(job.hf or []), *(flags.hf or [])])) or None
    if flags.array or flags.sweep:
        # A flag replaces the file's values of one name, or else all of its elements.
        are_grids = isinstance(job.sweep, dict) and isinstance(flags.sweep, dict)
        settings["sweep"] = job.given("sweep") | flags.sweep if are_grids else flags.sweep
        job = job.model_copy(
            update={"array": None, "sweep": None} | ({"at_once": None} if "%" in str(flags.array) else {})
        )
    return job.model_copy(update={name: it for name, it in settings.items() if it is not None} | {"roles": roles})


def requirements_file(named: str | None, folder: Path) -> str | None:
    return named and ("false" if is_off(named) else str((folder / named).absolute()))


def assemble(source: Source, settings: Json, flags: NativeJob) -> NativeJob:
    """Check the settings that another format was translated into, and return their job with the flags applied."""
    job = Source(settings, lambda _, message: source.describe((), message), source.remarks).parse(NativeJob)
    return with_flags(job, flags)
