"""Gathers what must reach the cluster before a job, and notes what is missing."""

import json
import os
import re
from pathlib import Path

from jobkit.errors import InvalidJob
from jobkit.model import Json
from jobkit.model.images import Reference
from jobkit.model.job import Job, to_name
from jobkit.model.spec import RoleSpec
from jobkit.model.submission import DOCKER_CONFIG, Remarks, Submission, is_python_project
from jobkit.text import suggestion
from jobkit_formats import arrays, secret_variables
from jobkit_formats.native import NativeJob
from jobkit_formats.overlay import Request
from jobkit_formats.resource import to_resource
from jobkit_formats.schema import Source
from jobkit_formats.shell import escaped

# This annotation keeps the user's choice of a requirements file, or of none, for when the code is mended.
REQUIREMENTS_NOTE = "jobkit.dev/requirements"
NOT_BUILT = "No code is sent, and so the Dockerfile is not built."


def complete(job: NativeJob, source: Source, request: Request, foreign: bool) -> NativeJob:
    """Give a translated job its default name, and apply the flags that say what to send."""
    job.name = job.name or to_name(request.folder.resolve().name)
    if foreign:  # its image has its packages, and its own system fills in no variables
        job.requirements = job.requirements or "false"
        for role in filter(None, (job, *(job.roles or {}).values())):
            role.env = role.env and {name: escaped(value) for name, value in role.env.items()}
    apply_code_flags(job, request, source)
    return job


def apply_code_flags(job: NativeJob, request: Request, source: Source) -> None:
    """--code, --no-code, --archive and a folder named after the job file all win over the file."""
    if request.ship_code is False:
        if _has_dockerfile(job) and any("image" not in role.main for role in Job(to_resource(job)).spec.roles):
            source.keep_warning(NOT_BUILT)
        if unsent := [*(job.files or {}), *(job.archives or {})]:
            source.keep_warning(f"No code is sent, and so neither is {', '.join(unsent)[:400]}.")
        job.code, job.files, job.archives = "false", None, None
    elif request.code and (request.code_is_flag or (request.ship_code and job.code == "false")):
        job.code = os.path.abspath(request.code)
    if archives := request.flags.archives:
        job.archives = (job.archives or {}) | {name: os.path.abspath(file) for name, file in archives.items()}


def _has_dockerfile(job: NativeJob) -> bool:
    return job.code not in (None, "false") and job.build is not False and os.path.isfile(f"{job.code}/Dockerfile")


def to_submission(job: NativeJob, exact_name: bool, remarks: Remarks) -> Submission:
    resource = to_resource(job)
    arrays.check_placeholders(resource, remarks)
    roles = Job(resource).spec.roles
    code = None if job.code in (None, "false") else Path(str(job.code))
    if code:
        note_requirements(resource, job.requirements, code)
    imageless = [role for role in roles if "image" not in role.main]
    build = code if imageless and _has_dockerfile(job) else None
    for role in roles:
        _check_program(role, bool(build), remarks)
    files, archives = ({name: Path(path) for name, path in (it or {}).items()} for it in (job.files, job.archives))
    if twice := files.keys() & archives.keys():
        raise InvalidJob(f"{min(twice)} is in both files and archives. Keep one.")
    for path in filter(None, (code, *files.values(), *archives.values())):
        if not (os.path.isfile(path) or (path is code and os.path.isdir(path))):
            remarks.obstacles.append(f"{path} {'is not a file' if os.path.exists(path) else 'does not exist'}.")
    for path in filter(os.path.isfile, filter(None, (code, *archives.values()))):
        from jobkit_formats.archives import check

        names = check(path)
        if path is code and (twice := names & archives.keys()):
            raise InvalidJob(f"{path} has a {min(twice)}, where another archive is to go. Take it out.")
    # Tasks start in what is uploaded, if anything is, so files and archives need the code beside them.
    code = None if build and imageless == roles and not (files or archives) else code
    secrets = _secrets(job, remarks)
    secrets |= secret_variables.withhold(resource)
    # A Dockerfile wins over the folder's requirements, but not over a file that the user names.
    built_roles = frozenset(role.name for role in imageless if build and not job.requirements)
    return Submission(
        *(resource, code, build, exact_name, files, archives, secrets, bool(job.default_volumes), remarks),
        requirements=_requirements(job, code, remarks) if len(built_roles) < len(roles) else None,
        built_roles=built_roles,
        settles_packages=bool(code or build or job.requirements),
        models=tuple(job.hf or ()),
    )


def note_requirements(resource: Json, chosen: str | None, code: Path | None) -> None:
    if chosen and code and Path(chosen).is_absolute():
        chosen = os.path.relpath(chosen, code)
    if chosen:
        resource["metadata"]["annotations"] = {REQUIREMENTS_NOTE: chosen}


def _requirements(job: NativeJob, code: Path | None, remarks: Remarks) -> Path | None:
    if job.requirements is None:
        return find_requirements(code) if code else None
    if job.requirements == "false":
        return None
    if not os.path.isfile(job.requirements):
        problem = "is not a file" if os.path.exists(job.requirements) else "does not exist"
        remarks.obstacles.append(f"{job.requirements} {problem}. Name a requirements.txt or a pyproject.toml.")
    return Path(job.requirements)


def find_requirements(folder: Path) -> Path | None:
    """Return the file that lists a folder's packages. A requirements.txt beside a uv.lock is only its export."""
    project = ["pyproject.toml"] if is_python_project(folder) else []
    locked = project if os.path.isfile(folder / "uv.lock") else []
    names = (*locked, "requirements.txt", *project, "environment.yml", "environment.yaml")
    return next(filter(os.path.isfile, (folder / name for name in names)), None)


def _check_program(role: RoleSpec, built: bool, remarks: Remarks) -> None:
    main = role.main
    if not built and not main.keys() & {"image", "command", "args"}:
        raise InvalidJob(
            f"Role {role.name} has nothing to run. Put the command after --, as in "
            "`jobkit submit . -- python train.py`, or set `command` in job.yaml."
        )
    try:
        Reference.parse(main.get("image", "default"))
    except InvalidJob as error:
        if (obstacle := f"{error} Mend it, or give --image.") not in remarks.obstacles:
            remarks.obstacles.append(obstacle)


def _secrets(job: NativeJob, remarks: Remarks) -> dict[str, str]:
    secrets = {}
    for name, value in (job.secrets or {}).items():
        if value is None and name not in os.environ:
            remarks.obstacles.append(f"The secret {name} has no value. Set a variable of that name in your shell.")
        secrets[name] = os.environ.get(name, "") if value is None else value
    logins = {}
    for host, name in (job.registry_logins or {}).items():
        if name not in secrets:
            raise InvalidJob(f"registryLogins must name a secret for {host}. {suggestion(name, secrets, 'secrets')}")
        user, _, password = secrets[name].partition(":")
        logins[host] = {"username": user, "password": password}
    kept = {name: value for name, value in secrets.items() if name not in (job.registry_logins or {}).values()}
    return kept | ({DOCKER_CONFIG: json.dumps({"auths": logins})} if logins else {})


def scripts_in(command: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"(?<![^\s;&|(])[\w.][\w./-]{0,200}\.(?:py|sh)\b", command)))


def note_missing_scripts(command: str, code: Path | None, remarks: Remarks) -> None:
    """Note the scripts that the code lacks. That is no error: the image may have them, or a command make them."""
    if code is None or os.path.isdir(code):
        for script in scripts_in(command):
            if code is None or not os.path.exists(code / script):
                where = f"which {code} does not have" if code else "and no code is sent"
                remarks.notes.append(f"The command names {script}, {where}.")
