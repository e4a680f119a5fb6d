"""Reads and writes job.yaml, which is jobkit's own format."""

import yaml

from jobkit.text import suggestion
from jobkit_formats import shell
from jobkit_formats.documents import Location
from jobkit_formats.native import SECRET, NativeJob
from jobkit_formats.overlay import Request, requirements_file, with_flags
from jobkit_formats.schema import Source


def translate(source: Source, request: Request) -> NativeJob:
    return resolve(source, source.parse(NativeJob), request, request.flags)


def resolve(source: Source, job: NativeJob, request: Request, flags: NativeJob, at: Location = ()) -> NativeJob:
    """Check the job's templates, make its paths absolute, and apply the flags. `at` is its place in the file."""
    for location, role in [(at, job), *(((*at, "roles", name), role) for name, role in (job.roles or {}).items())]:
        if role and role.template is not None:
            from jobkit_formats import pod  # few files have a template, and its schema is slow to import

            role.template = pod.read(source, (*location, "template"))
    if job.code is None and request.code:
        job.code = str(request.code.absolute())
    elif str(job.code).lower() not in ("false", "no"):
        job.code = str((request.folder / (job.code or ".")).absolute())
    else:
        job.code = "false"
    job.requirements = requirements_file(job.requirements, request.folder)
    for paths in filter(None, (job.files, job.archives)):
        paths.update({name: str((request.folder / path).absolute()) for name, path in paths.items()})
    job = with_flags(job, flags)
    # Only job.yaml gets this check. In another system's file, such text is the user's own.
    known = job.secret_variables()
    texts = (text for it in job.each_role().values() for text in (*(it.command or []), *(it.env or {}).values()))
    for name in (name for text in texts for name in SECRET.findall(text) if name not in known):
        raise source.error((*at, "secrets"), f"there is no secret {name[:60]!r}. {suggestion(name, known, 'secrets')}")
    return job


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = '"' if not data.replace("\n", "").isprintable() else "|" if "\n" in data else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def as_yaml(job: NativeJob) -> str:
    """Return the file's text. Secrets are written without their values, which then come from the shell."""
    settings = job.model_dump(by_alias=True, exclude_none=True)
    for role in filter(None, (settings, *settings.get("roles", {}).values())):
        if "command" in role:
            role["command"] = shell.as_text(role["command"])
        for name, variable in role.get("variables", {}).items():
            role["variables"][name] = variable["value"] if len(variable) == 1 else variable
    if job.secrets:
        settings["secrets"] = dict.fromkeys(job.secrets)
    settings |= {key: False for key in ("code", "requirements") if settings.get(key) == "false"}
    ordered = dict(sorted(settings.items(), key=lambda item: (item[0] != "name", item[0] == "roles")))
    return yaml.dump(ordered, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1 << 20)
