"""Reads job.yaml, which is jobkit's own format."""

from jobkit.text import suggestion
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
