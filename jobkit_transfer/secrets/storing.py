"""Keeps the job's own Secret, which holds its secret variables and files, and is removed with it."""

import base64
import io
import json
import re
import uuid
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress

from jobkit.api import Api
from jobkit.errors import Conflict, InvalidJob, JobkitError, NotFound
from jobkit.model import Json
from jobkit.model.job import Job
from jobkit.model.submission import DOCKER_CONFIG, OWN_SECRET
from jobkit_transfer.secrets import FOLDER, recognising

FILES, MASKED = "files.zip", "JOBKIT_MASKED"
PACKED_FOLDER = "/run/jobkit-packed-secrets"
# Kubernetes keeps 1 MiB in a Secret, and Linux 128 KiB in a variable.
MAX_FILES_BYTES, MAX_MASKED_BYTES = 800_000, 100_000
_SECRET_OF_A_JOB = re.compile(r".+-secrets-[0-9a-f]{12}")
Contents = dict[str, bytes]


def encoded(secrets: dict[str, str]) -> Contents:
    return {key: value.encode(errors="surrogateescape") for key, value in secrets.items()}


def _references(job: Job) -> Iterator[tuple[Json, str, str]]:
    """Yield each mapping that names a Secret, with the field that does so and the key that it reads."""
    for pod in (role.pod for role in job.spec.roles):
        containers = (*pod["containers"], *(pod.get("initContainers") or []))
        for variable in (it for container in containers for it in container.get("env") or []):
            if reference := (variable.get("valueFrom") or {}).get("secretKeyRef"):
                yield reference, "name", reference.get("key", "")
        yield from ((it, "name", DOCKER_CONFIG) for it in pod.get("imagePullSecrets") or [])
        yield from ((it["secret"], "secretName", FILES) for it in pod.get("volumes") or [] if it.get("secret"))


def names_in(job: Job) -> set[str]:
    named = (reference.get(field) or "" for reference, field, _ in _references(job))
    return set(filter(_SECRET_OF_A_JOB.fullmatch, named))


def take_back(api: Api, job: Job) -> Contents:
    """Make a stored job's templates ready for a new Secret, and return what they read from the old one."""
    stored = {name: _read(api, name) for name in names_in(job)}
    contents: Contents = {}
    for reference, field, key in _references(job):
        if (name := reference.get(field)) in stored:
            reference[field] = OWN_SECRET
            contents |= {key: base64.b64decode(stored[name][key])} if key in stored[name] else {}
    return contents


def _read(api: Api, name: str) -> Json:
    try:
        return api.call("GET", f"{api.namespace_path}/secrets/{name}").get("data") or {}
    except NotFound as error:
        raise NotFound(f"That job's Secret, {name}, is gone. Submit the job from its file.") from error


def files_in(contents: Contents) -> Contents:
    if FILES not in contents:
        return {}
    with zipfile.ZipFile(io.BytesIO(contents[FILES])) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def with_files(job: Job, contents: Contents, files: Contents) -> Contents:
    """Mount the files in each task of the job, and return `contents` with them added."""
    if not files:
        return contents
    files = dict(sorted((files_in(contents) | files).items()))
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    if packed.tell() > MAX_FILES_BYTES:
        largest = ", ".join(sorted(files, key=lambda name: -len(files[name]))[:3])
        raise InvalidJob(
            f"The files that hold secrets come to over {MAX_FILES_BYTES // 1000} kB, which a job's Secret cannot take. "
            f"The largest are {largest}. Take the secrets out of them, or name them in .jobkitignore."
        )
    values = {value for name, data in files.items() for value in recognising.masked_values(name, data)}
    masked = "\n".join(sorted(values, key=lambda value: (len(value), value))).encode()[:MAX_MASKED_BYTES]
    for role in job.spec.roles:
        _mount(role.pod)
    return contents | {FILES: packed.getvalue(), MASKED: masked}


def _mount(pod: Json) -> None:
    main, packed, laid_out = pod["containers"][0], "jobkit-packed-secrets", "jobkit-secrets"
    if any(volume["name"] == packed for volume in pod.get("volumes") or []):
        return
    secret = {"secretName": OWN_SECRET, "items": [{"key": FILES, "path": FILES}]}
    additions = (
        (pod, "volumes", {"name": packed, "secret": secret}),
        (pod, "volumes", {"name": laid_out, "emptyDir": {"medium": "Memory"}}),
        (main, "volumeMounts", {"name": packed, "mountPath": PACKED_FOLDER, "readOnly": True}),
        (main, "volumeMounts", {"name": laid_out, "mountPath": FOLDER}),
        # The supervisor hides in the log each line of a variable that comes from a Secret.
        (main, "env", {"name": MASKED, "valueFrom": {"secretKeyRef": {"name": OWN_SECRET, "key": MASKED}}}),
    )
    for owner, key, item in additions:
        owner[key] = [*(owner.get(key) or []), item]


def _owned_by(job: Job) -> Json:
    owner = {key: job.resource[key] for key in ("apiVersion", "kind")} | {"name": job.name, "uid": job.uid}
    return {"ownerReferences": [owner]}


def store(api: Api, job: Job, contents: Contents) -> str:
    """Make the Secret, and have the job's templates name it. A job that exists already owns it at once."""
    name = f"{job.name}-secrets-{uuid.uuid4().hex[:12]}"
    secret = {
        "metadata": {"name": name, **(_owned_by(job) if job.uid else {})},
        "type": "kubernetes.io/dockerconfigjson" if DOCKER_CONFIG in contents else "Opaque",
        "data": {key: base64.b64encode(value).decode() for key, value in contents.items()},
    }
    with suppress(Conflict):  # Our own request has made it, and the reply was lost.
        api.call_with_retries("POST", f"{api.namespace_path}/secrets", secret)
    for reference, field, _ in _references(job):
        if reference.get(field) == OWN_SECRET:
            reference[field] = name
    return name


def remove_replaced(api: Api, before: Job, after: Job) -> None:
    for name in names_in(before) - names_in(after):
        with suppress(JobkitError):  # The Secret is removed with the job in any case.
            api.call("DELETE", f"{api.namespace_path}/secrets/{name}")


def with_secret(api: Api, job: Job, contents: Contents, create: Callable[[], Job]) -> Job:
    """Make the Secret, then the job. The Secret then belongs to the job, and is removed with it."""
    if not contents:
        return create()
    name = store(api, job, contents)
    path = f"{api.namespace_path}/secrets/{name}"
    try:
        created = create()
    except BaseException:
        with suppress(JobkitError):
            # An interrupted request may have made the job all the same.
            if name not in json.dumps(api.call("GET", job.collection(api.namespace))):
                api.call("DELETE", path)
        raise
    api.call_with_retries("PATCH", path, {"metadata": _owned_by(created)})
    return created
