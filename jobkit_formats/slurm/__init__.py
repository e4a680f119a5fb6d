"""Reads a Slurm batch script. Each node is one task, and the supervisor's `slurm` package is the other half."""

import base64
import hashlib
import json
import os
import re
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from jobkit.errors import InvalidJob
from jobkit.model import GIVEN_NAME, Json
from jobkit.model.array import parse_indexes
from jobkit.model.job import to_name
from jobkit.model.slurm import SCRIPT_VARIABLE, expand_hosts, site_paths
from jobkit.model.spec import MAX_DISPLAY_NAME_LENGTH
from jobkit.model.submission import SiteName, Submission
from jobkit.model.volume import HOME, SUPERVISOR, VOLUME, as_tasks_see
from jobkit_formats import documents, shell, templates
from jobkit_formats.documents import Document
from jobkit_formats.mounts import Mount
from jobkit_formats.overlay import Request, assemble
from jobkit_formats.resource import DEFAULT_REQUESTS, MAX_WORD_BYTES
from jobkit_formats.schema import Source
from jobkit_formats.slurm import exports, sizes, values
from jobkit_formats.slurm.options import Options
from jobkit_formats.uploads import complete, to_submission

ROLE = "node"
# The job would do something else without these.
REFUSED = {
    "container": "name an image with --container-image, or submit with --image",
    "wrap": "it takes the place of a script. Remove it",
    "export-file": "list the variables in --export",
    "bb": "there are no burst buffers. Copy the files in the script",
    "bbf": "there are no burst buffers. Copy the files in the script",
}
IGNORED = {
    "begin": "the job starts as soon as there is room. Submit it with --hold, and resume it then",
    "nodelist": "jobkit chooses the nodes. Choose their kind with --sku",
    "nodefile": "jobkit chooses the nodes. Choose their kind with --sku",
    "no-requeue": "a job that is preempted, or loses a node, runs again from its first line",
    "mail-user": "messages go where you have said with `jobkit notify`",
    **dict.fromkeys(("container-mounts", "volume"), "submit with jobkit's own --volume"),
    "module": "the job has its image, and the host's NVIDIA driver",
    **dict.fromkeys(("nice", "priority"), "use --priority"),
    **dict.fromkeys(("deadline", "time-min"), "the job waits until it can have its whole time"),
    **dict.fromkeys(("licenses", "reservation", "clusters", "uid", "gid"), "the cluster has no such thing"),
    **dict.fromkeys(("distribution", "gpu-bind", "tres-bind"), "give it to srun"),
    **dict.fromkeys(("ntasks-per-core", "ntasks-per-socket", "cores-per-socket"), "tasks are not bound to cores"),
    **dict.fromkeys(("overcommit", "oversubscribe"), "a job's CPUs are its own"),
    "tmp": "scratch space is the node's own disk",
}
AWAITED = {"afterok": None, "aftercorr": None, "after": "Started", "afterany": "Ended", "afternotok": "Failed"}
SITE_OPTIONS = {"partition": "PARTITION", "account": "ACCOUNT", "qos": "QOS", "constraint": "CONSTRAINTS"}


def parse(path: Path, text: str) -> Document:
    """A place in the script is its line's number."""
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        if documents.UNREADABLE in line.partition("#")[0] or "\0" in line:
            raise InvalidJob(f"{path}:{number}: {documents.NOT_UTF8}")
    # A word processor or a web page puts its own spaces and dashes in a pasted line.
    lines = [re.sub(r"(?<=\s)[\u2013\u2014]", "--", it) if it.startswith("#SBATCH") else it for it in lines]
    script = re.sub("[\xa0\u2007\u202f]", " ", "\n".join(lines))
    places: dict[documents.Location, int] = {(number,): number for number in range(1, len(lines) + 1)}
    return Document(path, {"name": path.name, "script": script, "folder": path.parent}, places | {(): 1})


def load(source: Source, request: Request) -> Submission:
    script, flags, remarks = source.content["script"], request.flags, source.remarks
    options = Options(source, script, request.format_flags.get("sbatch", []))
    for name in options:
        if name in REFUSED:
            raise options.error(name, f"it cannot be honoured: {REFUSED[name]}")
        if name in IGNORED:
            options.warn(name, f"is ignored: {IGNORED[name]}")
    size, folder = sizes.read(options, flags.replicas), _submit_folder(source, request)
    if "exclusive" in options:
        advice = "" if size.gpus or flags.gpus else ". It asks for no GPUs, so to have some, add --gpus N"
        options.warn("exclusive", f"is ignored: a job has what it asks for, and shares the rest of a node{advice}")
    name = (options.text("job-name") or source.content["name"])[:MAX_DISPLAY_NAME_LENGTH]
    exported = exports.variables(options, script, folder)
    if exported:
        remarks.notes.append(f"The job gets these variables of yours: {', '.join(exported)}.")
    variables = {"HOME": as_tasks_see(HOME), "SLURM_JOB_NAME": name} | size.variables | _site_variables(options)
    variables |= _array_variables(options, flags.array) | exported
    after, is_singleton = _dependencies(options)
    plan = json.dumps(_plan(options, size, folder, bool(flags.array or flags.sweep)), separators=(",", ":"))
    role = {
        "command": [*SUPERVISOR, "batch", plan, *request.format_flags.get("arguments", [])],
        "image": _image(options),
        "replicas": size.nodes,
        "minReplicas": size.least_nodes if size.least_nodes < size.nodes else None,
        "gpus": size.gpus or None,
        "cpus": size.cpus,
        "memory": size.mebibytes and f"{size.mebibytes}Mi",
        "env": {variable: shell.escaped(value) for variable, value in variables.items()},
        "template": _avoiding(expand_hosts(options.text("exclude"))),
        **dict.fromkeys(("remoteCommands", "succeedWithFirst", "failWithFirst"), True),
    }
    settings = {
        "name": name if options.text("job-name") else to_name(Path(name).stem),
        "code": str(folder) if folder and not _is_on_the_volume(folder) else "false",
        "conventions": [],
        "array": options.text("array") or None,
        "after": list(after) or None,
        "suspend": "hold" in options or None,
        "timeLimit": options.read("time", values.seconds) or None,
        "notify": options.read("mail-type", values.events) or None,
        "secrets": {SCRIPT_VARIABLE: _packed(source, script)},
        "roles": {ROLE: role},
    }
    job = complete(assemble(source, settings, flags), source, request, foreign=False)
    submission = to_submission(job, flags.name is not None, remarks)
    spec = submission.resource["spec"]
    submission.resource["metadata"].setdefault("annotations", {})[GIVEN_NAME] = name
    if when := {job: state for job, state in after.items() if state and job in spec["after"]}:
        spec["afterWhen"] = when
    if submission.code:
        spec["workspace"] = {"name": _workspace(submission.code)}
    remarks.warnings += _missing_paths(script, folder, job.each_role()[ROLE].volumes or [])
    site_names = tuple(_site_names(options, size))
    return replace(submission, site_names=site_names, follows_namesakes=is_singleton)


def _is_on_the_volume(folder: Path) -> bool:
    """A job that is submitted from a notebook or a shell works in the very folder that it was submitted from."""
    return "JOBKIT_JOB" in os.environ and folder.is_relative_to(VOLUME)


def _submit_folder(source: Source, request: Request) -> Path | None:
    if request.code_is_flag and request.code:
        return request.code.resolve()
    for folder in (Path.cwd(), request.folder.resolve()):
        if _is_on_the_volume(folder) or folder not in (Path.home(), Path(folder.anchor)):
            return folder
    if request.ship_code is None:
        source.remarks.notes.append(f"{Path.cwd()} is no project, so it is not sent. Submit from the project's folder.")
    return None


def _workspace(folder: Path) -> str:
    """Slurm's jobs share the folder that they are submitted from, and scripts count on that."""
    return f"{to_name(folder.name, 40)}-{hashlib.sha256(os.fsencode(folder)).hexdigest()[:8]}"


def _packed(source: Source, script: str) -> str:
    """The job keeps the script as it is now, as Slurm does. It travels as a secret, since many scripts hold a token."""
    text = re.sub(r"(?m)^([ \t]*#(?!!)).*$", lambda line: line[0].replace(documents.UNREADABLE, "?"), script).strip()
    if len(packed := base64.b64encode(zlib.compress(f"{text}\n".encode())).decode()) > MAX_WORD_BYTES:
        raise source.error((), "the script is too long. Move its data into files beside it.")
    return packed


def _spellings(folder: Path | None) -> list[str]:
    if not folder or _is_on_the_volume(folder):
        return []
    homes = ("~", "$HOME", "${HOME}") if folder.is_relative_to(Path.home()) else ()
    return [folder.as_posix(), *(f"{home}/{folder.relative_to(Path.home()).as_posix()}" for home in homes)]


def _plan(options: Options, size: sizes.Sizes, folder: Path | None, has_elements: bool) -> Json:
    chdir = options.text("chdir")
    if folder and _is_on_the_volume(folder):
        chdir = str(folder / chdir)
    plan = {
        "submitDirs": _spellings(folder),
        "ntasks": size.tasks,
        "ntasksPerNode": size.tasks_per_node,
        "output": options.text("output")
        or ("slurm-%A_%a.out" if has_elements or "array" in options else "slurm-%j.out"),
        "error": options.text("error"),
        "input": options.text("input"),
        "chdir": chdir or options.text("container-workdir"),
        "appends": options.text("open-mode").lower().startswith("a"),
        "signal": options.read("signal", values.signal),
    }
    return {key: value for key, value in plan.items() if value or key == "submitDirs"}


def _image(options: Options) -> str | None:
    """The first option is Pyxis's, which puts # after the registry, and the second is Shifter's."""
    name = "container-image" if "container-image" in options else "image"
    if (image := options.text(name)).startswith(("/", ".", "$")) or image.endswith(".sqsh"):
        options.warn(name, "is ignored: it names a file. Push the image, and submit with --image")
        return None
    return re.sub("^docker:(//)?", "", image).replace("#", "/") or None


def _avoiding(hosts: list[str]) -> Json | None:
    if not (hosts := [host for host in hosts if re.fullmatch(r"[a-z0-9]([-a-z0-9.]{0,61}[a-z0-9])?", host)]):
        return None
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "NotIn", "values": hosts}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
    main = {"name": "main", "resources": {"requests": dict(DEFAULT_REQUESTS)}}
    return {"spec": {"containers": [main], "affinity": affinity}}


def _site_variables(options: Options) -> dict[str, str]:
    return {
        f"SLURM_JOB_{end}": options.text(name).split(",")[0] for name, end in SITE_OPTIONS.items() if name in options
    }


def _site_names(options: Options, size: sizes.Sizes) -> Iterator[SiteName]:
    """A type of GPU comes first, since it says more than a partition does."""
    for name, text in (size.gpu_types | {name: options.text(name) for name in SITE_OPTIONS if name in options}).items():
        advice = templates.complaint(text) or "Choose with --vc or --sku, or ask your operator to map the name."
        warning = options.sentence(name, f"is ignored: {text} is no virtual cluster or kind of GPU here")
        yield SiteName(tuple(re.findall(r"[\w.-]+", text)), f"{warning} {advice}")


def _array_variables(options: Options, flag: str | None) -> dict[str, str]:
    if not (text := flag or options.text("array")):
        return {}
    try:
        indexes = parse_indexes(ranges := text.partition("%")[0].strip())
    except InvalidJob as error:
        raise error if flag else options.error("array", str(error).removesuffix(".")) from None
    step = int(found[1]) if (found := re.fullmatch(r"\d+-\d+:(\d+)", ranges)) else 1
    facts = {"COUNT": len(indexes), "MIN": min(indexes, default=0), "MAX": max(indexes, default=0), "STEP": step}
    return {f"SLURM_ARRAY_TASK_{name}": str(value) for name, value in facts.items()}


def _dependencies(options: Options) -> tuple[dict[str, str | None], bool]:
    """Return what is awaited of each job other than its success, and whether the job follows its namesakes."""
    after: dict[str, str | None] = {}
    if "?" in (text := options.text("dependency")):
        raise options.error("dependency", "a job can wait for all of some jobs, but not for any. Use commas")
    for kind, *jobs in (item.split(":") for item in text.split(",") if item not in ("", "singleton")):
        kind, jobs = ("afterany", [kind]) if kind.isdecimal() else (kind.lower(), jobs)
        if kind not in AWAITED or not jobs:
            raise options.error("dependency", f"write TYPE:JOB, with one of {', '.join(AWAITED)}, or singleton")
        if kind == "aftercorr":
            options.warn("dependency", "aftercorr waits until the whole of that array has succeeded")
        for job in jobs:
            if not re.fullmatch(r"[0-9]+|[a-z][-a-z0-9]*", job):
                raise options.error("dependency", f"{job[:60]!r} is not the number or the name of a whole job")
            after[job] = AWAITED[kind]
    return after, "singleton" in text.split(",")


def _missing_paths(script: str, folder: Path | None, volumes: list[str]) -> Iterator[str]:
    for spelling in _spellings(folder):
        script = script.replace(spelling, ".")
    mounted = [Path(Mount.parse(volume).path) for volume in volumes]
    for top, path in site_paths(script).items():
        if not any(Path(path).is_relative_to(place) or place.is_relative_to(top) for place in mounted):
            yield (
                f"The script names {path}. Unless the image has it, copy the folder with `jobkit cp`, and submit with "
                f"--volume :{os.path.basename(top)}:{top}"
            )
