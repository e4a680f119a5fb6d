"""Turns a project folder or a job file, with the user's flags, into a TrainingJob. Needs no cluster."""

import os
import re
from pathlib import Path
from typing import TypedDict, Unpack

from pydantic.alias_generators import to_camel

from jobkit.errors import InvalidJob
from jobkit.formats import documents, native
from jobkit.model.job import check_name, main_container, to_name
from jobkit.model.submission import Submission

JOB_FILES = ("job.yaml", "job.yml")


class Overrides(TypedDict, total=False):
    """What `jobkit submit` takes as flags. These win over the job file, and None means not given."""

    name: str | None
    command: list[str] | str | None
    image: str | None
    replicas: int | None
    gpus: int | None
    cpus: float | str | None
    memory: str | None
    env: dict[str, str] | None
    vc: str | None
    priority: int | None
    preempt: bool | None
    lazy_preemption: bool | None
    sku: str | None
    pinned_cell: str | None
    volumes: list[str] | None
    ttl: int | str | None
    after: list[str] | None
    grace: int | str | None
    retries: int | None
    time_limit: int | str | None


def load(path: str | os.PathLike[str] = ".", *, ship_code: bool = True, **overrides: Unpack[Overrides]) -> Submission:
    flags = native.parse({to_camel(key): value for key, value in overrides.items()}, _in_flag)
    folder, file = _locate(Path(path))
    job = native.NativeJob()
    if file:
        document = documents.read(file)
        if isinstance(document.content, dict) and "kind" in document.content:
            raise InvalidJob(f"{file} is a Kubernetes manifest. jobkit reads job.yaml; use `kubectl apply` for this.")
        job = native.parse(document.content, document.problem)
    name = check_name(flags.name) if flags.name is not None else to_name(job.name or folder.resolve().name)
    resource = native.to_resource(job, flags, name)
    code = folder / (job.code or ".") if ship_code else None
    roles = resource["spec"]["roles"]
    imageless = [role for role in roles if "image" not in main_container(role)]
    build = code if code and imageless and (code / "Dockerfile").is_file() else None
    if not build and (idle := next((role for role in imageless if "command" not in main_container(role)), None)):
        raise InvalidJob(
            f"Role {idle['name']} has nothing to run. Put the command after --, as in "
            "`jobkit submit . -- python train.py`, or set `command` in job.yaml."
        )
    return Submission(resource, None if build and imageless == roles else code, build, flags.name is not None)


def _locate(path: Path) -> tuple[Path, Path | None]:
    if path.is_dir():
        return path, next((path / name for name in JOB_FILES if (path / name).is_file()), None)
    if not path.exists():
        raise InvalidJob(f"{path} does not exist. Name a project folder or a job file, and put a command after --.")
    if path.suffix in (".py", ".sh"):
        program = "python" if path.suffix == ".py" else "bash"
        raise InvalidJob(f"{path} is a program. Try `jobkit submit {path.parent} -- {program} {path.name}`.")
    return path.parent, path


def _in_flag(location: documents.Location, message: str) -> str:
    field = str(location[0])
    flag = "volume" if field == "volumes" else re.sub("[A-Z]", lambda capital: f"-{capital[0].lower()}", field)
    return f"--{flag}:{message.partition(':')[2]}"
