"""The page for a new job. It hands the form to `jobkit submit`, which the user's own file service runs."""

import asyncio
import json
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import IO, Any

import yaml
from aiohttp import BodyPartReader, web

from jobkit.errors import InvalidJob, JobkitError
from jobkit.model import KIND, Json
from jobkit.model.job import Job, to_name
from jobkit_formats import registry
from jobkit_platform.portal.pages.home import granted
from jobkit_platform.portal.rendering import url
from jobkit_platform.portal.visit import Visit, route

MAX_BYTES, MAX_FILES, MAX_FIELD_BYTES = 256 << 20, 5000, 1 << 20
FLAGS = ("name", "gpus", "cpus", "memory", "replicas", "image", "vc", "priority", "time-limit", "array")
# Each of these has one value on each line.
LISTS = ("env", "sweep", "volume")
ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz")
PASTED, UPLOAD_SECONDS = "job-file", 1200
# A dry run plans these, which only the user's own machine can do.
IMPOSSIBLE = {
    "Would build the image": "The portal cannot build a Dockerfile. Name an image, or use `jobkit submit`.",
    "Would send the model": "The portal cannot fetch a Hugging Face model. Use `jobkit submit` for this job.",
}
# Each upload takes room on the control host's disk.
_one_at_a_time: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)


class Project:
    """The files that came with the form. They pass through a temporary file, and never through memory."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self.files: list[tuple[str, int]] = []
        self.name, self.job_file = "job", ""

    def add(self, name: str, data: bytes) -> None:
        self._spool.write(data)
        self.files.append((name, len(data)))

    async def receive(self, part: BodyPartReader) -> None:
        # A browser spells a quotation mark in a file's name like this.
        start, name = self._spool.tell(), (part.filename or "").replace("%22", '"')
        while self._spool.tell() <= MAX_BYTES and (chunk := await part.read_chunk(1 << 18)):
            self._spool.write(chunk)
        if self._spool.tell() > MAX_BYTES or len(self.files) >= MAX_FILES:
            raise InvalidJob(
                f"A project can have at most {MAX_FILES:,} files and {MAX_BYTES >> 20} MiB here. Put data on your "
                "volume with the page Files, or use `jobkit submit`."
            )
        if part.name == "folder" and "/" in name:
            top, _, name = name.partition("/")
            self.name = to_name(top)
        self.job_file = name if part.name == "job-file" else self.job_file
        self.files.append((name, self._spool.tell() - start))

    def chunks(self) -> Iterator[bytes]:
        self._spool.seek(0)
        return iter(partial(self._spool.read, 1 << 20), b"")


async def _read(visit: Visit, project: Project) -> None:
    if visit.request.content_type != "multipart/form-data":
        return await visit.read_form()
    text_bytes = 0
    async for part in await visit.request.multipart():
        if not isinstance(part, BodyPartReader):
            raise InvalidJob("That is not this page's form.")
        if part.filename:
            await project.receive(part)
            continue
        data, text_bytes = b"", text_bytes + len(part.name or "") + 100
        while text_bytes <= MAX_FIELD_BYTES and (chunk := await part.read_chunk(1 << 16)):
            data, text_bytes = data + chunk, text_bytes + len(chunk)
        if text_bytes > MAX_FIELD_BYTES:
            raise InvalidJob(f"The form's text can have at most {MAX_FIELD_BYTES >> 20} MiB.")
        visit.given.add(part.name or "", data.decode())
    return None


def _places(visit: Visit, project: Project) -> list[Any]:
    """Return the words that name the job file and the code."""
    folder, code = visit.text("from-folder"), [name for name, _ in project.files if name != project.job_file]
    named = [visit.text("pasted"), project.job_file, visit.text("job-file-name")]
    if sum(map(bool, named)) > 1 or (folder and code):
        raise InvalidJob("Give at most one job file, and take the code from one place.")
    archive = {"file": code[0]} if len(code) == 1 and code[0].lower().endswith(ARCHIVES) else None
    if visit.text("pasted") or (archive and visit.text("command") and not any(named)):
        project.add(PASTED, (visit.given.get("pasted", "").replace("\r\n", "\n") or "name: job").encode())
        project.job_file = PASTED
    job_file = {"file": project.job_file} if project.job_file else f"./{named[2]}" if named[2] else None
    if not job_file:
        return [archive] if archive else ["."] if folder or code else ["--no-code", "."]
    if archive:
        return [job_file, archive]
    if folder and project.job_file:
        return [job_file, "."]
    return [job_file, "--code"] if code or folder else [job_file]


def _words(visit: Visit, project: Project) -> list[Any]:
    words = _places(visit, project) + [f"--{flag}={visit.text(flag)}" for flag in FLAGS if visit.text(flag)]
    lines = (
        (flag, line.strip()) for flag in LISTS for text in visit.given.getall(flag, []) for line in text.splitlines()
    )
    words += [f"--{flag}={line}" for flag, line in lines if line]
    words += [f"--{switch}" for switch in ("no-requirements", "opportunistic") if visit.text(switch)]
    words += ["--dry-run", "--output=json"] if visit.text("do") != "submit" else []
    return words + (["--", command.replace("\r\n", "\n")] if (command := visit.text("command")) else [])


def _run(visit: Visit, project: Project) -> Json:
    order: Json = {"words": _words(visit, project), "files": project.files, "project": project.name}
    order |= {
        "folder": visit.text("from-folder").lstrip(":"),
        "login": visit.portal.identities.login(visit.user),
    }
    head = b"%016x%b" % (len(text := json.dumps(order).encode()), text)
    size = len(head) + sum(size for _, size in project.files)
    return dict(visit.client.volume.call("POST /submit", None, chain([head], project.chunks()), size))


def remarks_in(errors: str) -> list[tuple[str, str]]:
    """Return each with its kind. An error goes on to the end of the output."""
    said, _, error = f"\n{errors}".replace("\nError: ", "\nerror: ").partition("\nerror: ")
    remarks = []
    for line in filter(None, said.splitlines()):
        kind, _, text = line.partition(": ")
        if kind in ("warning", "note", "missing"):
            remarks.append((kind, text))
        elif fix := next((fix for start, fix in IMPOSSIBLE.items() if line.startswith(start)), None):
            remarks.append(("error", fix))
        elif line.startswith("Would ") and not line.startswith("Would upload"):
            remarks.append(("note", line))
    return remarks + ([("error", error.strip())] if error else [])


def _outcome(visit: Visit, project: Project) -> web.Response:
    result = _run(visit, project)
    remarks = remarks_in(result["errors"])
    if result["code"]:
        known = any(kind == "error" for kind, _ in remarks)
        last = (result["errors"].strip().splitlines() or [f"The command ended with code {result['code']}."])[-1]
        return _form(visit, 400, remarks if known else [*remarks, ("error", last)])
    if visit.text("do") == "submit":
        name = result["output"].strip()
        warned = [text for kind, text in remarks if kind == "warning"]
        page = f"/jobs/{name}" if visit.client.find(name) else f"/pipelines/{name}"
        return visit.redirect(url(page), " ".join([f"Submitted {name}.", *warned]))
    resource: Json = {}
    with suppress(ValueError):  # A very large job's text is cut short.
        resource = json.loads(result["output"])
    try:
        for job in (Job(it) for it in resource.get("items", [resource]) if it.get("kind") == KIND):
            visit.client.sharing.check_fit(job)
    except InvalidJob as error:
        remarks.append(("error", str(error)))
    return _form(visit, 200, remarks, yaml.safe_dump(resource, sort_keys=False, allow_unicode=True))


def _form(visit: Visit, status: int, remarks: list[tuple[str, str]] | None, resource: str = "") -> web.Response:
    grants = granted(visit.client, visit.client.sharing.overview())
    return visit.page("submit.html", status, remarks=remarks, resource=resource, formats=registry.titles(), **grants)


@route("GET /submit")
def form(visit: Visit) -> web.Response:
    return _form(visit, 200, None)


@route("POST /submit")
async def check_or_submit(visit: Visit) -> web.Response:
    try:
        async with _one_at_a_time[visit.user]:
            with tempfile.TemporaryFile() as spool:
                async with asyncio.timeout(UPLOAD_SECONDS):
                    await _read(visit, project := Project(spool))
                return await visit.run(_outcome, visit, project)
    except (JobkitError, ValueError, TimeoutError) as error:
        return await visit.run(_form, visit, 400, [("error", str(error) or "The upload took too long. Try again.")])
