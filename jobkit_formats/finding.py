"""Finds the job in what the user named, and tells its format by its content."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jobkit.errors import InvalidJob
from jobkit.model.job import to_name
from jobkit_formats import documents
from jobkit_formats.documents import Document, Location
from jobkit_formats.native import NativeJob
from jobkit_formats.schema import Source, closest

NATIVE, KUBEFLOW, TONY, OPENPAI, FFDL, ADAPTDL = "native", "kubeflow", "tony", "openpai", "ffdl", "adaptdl"
PIPELINE = "pipeline"
JOB_FILES = ("job.yaml", "job.yml")
TONY_FILE, ADAPTDL_FILES = "tony.xml", ("adaptdljob.yaml", "adaptdljob.yml")
ZIPPED_FILES = ("manifest.yml", "manifest.yaml", *JOB_FILES)
KINDS = {"TFJob": KUBEFLOW, "PyTorchJob": KUBEFLOW, "AdaptDLJob": ADAPTDL}
# Any one of these keys at the top gives a format away.
TELLTALES = {
    OPENPAI: {"protocolVersion", "taskRoles"},
    FFDL: {"framework", "data_stores", "learners"},
    PIPELINE: {"steps"},
}
# Of the files in a folder that are looked at to find its job.
MAX_CANDIDATES, MAX_CANDIDATE_BYTES = 100, 256 << 10


@dataclass(frozen=True)
class Found:
    format: str
    source: Source
    folder: Path
    code: Path | None
    """The folder or archive, if that is what the user named."""


def find(path: Path, flags: NativeJob, tony_flags: dict[str, Any]) -> Found:
    if not path.exists():
        raise InvalidJob(f"{path} does not exist. Name a project folder or a job file, and put a command after --.")
    if not path.is_dir() and path.suffix in (".py", ".sh"):
        program = "python" if path.suffix == ".py" else "bash"
        raise InvalidJob(f"{path} is a program. Try `jobkit submit {path.parent} -- {program} {path.name}`.")
    folder, code = (path, path) if path.is_dir() else (path.parent, None)
    file: Path | None = path
    if tony_flags.get("conf_file"):
        file = beside(folder, tony_flags["conf_file"])
        if not path.is_dir() and not (file.exists() and file.samefile(path)):
            raise InvalidJob(f"Both {path} and --conf_file name a job file. Give one.")
    elif path.is_dir():
        file = _job_file_in(path, flags, bool(tony_flags))
    if file is None:
        kind, source = TONY if tony_flags else NATIVE, Source({}, lambda _, message: message)
    elif file.suffix.lower() == ".zip":
        (kind, source), code = _recognise(*_zipped_job_file(file), flags.name), file
    else:
        kind, source = _recognise(file, documents.read_text(file), flags.name)
    if tony_flags and kind != TONY:
        raise InvalidJob(f"--{min(tony_flags)} is one of TonY's flags, and {file} is not a tony.xml.")
    return Found(kind, source, folder, code)


def beside(folder: Path, name: str) -> Path:
    """A flag's path is from the current folder, as in a shell, or failing that from the project's."""
    with suppress(OSError, ValueError, RuntimeError):
        path = Path(name).expanduser()
        return folder / path if not path.exists() and (folder / path).exists() else path
    return Path(name)


def _job_file_in(folder: Path, flags: NativeJob, for_tony: bool) -> Path | None:
    usual = (folder / name for name in ((TONY_FILE,) if for_tony else JOB_FILES + ADAPTDL_FILES))
    if (file := next(filter(Path.is_file, usual), None)) or for_tony:
        return file
    if flags.command:
        return None
    candidates = sorted(path for path in folder.iterdir() if path.suffix in (".yaml", ".yml", ".xml"))
    if (folder / "Dockerfile").exists():  # it is a job by itself, or the image of a pipeline's steps
        candidates = [path for path in candidates if path.stem == PIPELINE]
    jobs = [path for path in candidates[:MAX_CANDIDATES] if _looks_like_a_job(path)]
    if len(jobs) > 1:
        raise InvalidJob(f"{folder} has several job files: {', '.join(job.name for job in jobs[:8])}. Name one.")
    return jobs[0] if jobs else None


def _looks_like_a_job(path: Path) -> bool:
    """By its text, so that a job file with a mistake in it is found, and the mistake reported."""
    if not path.is_file() or path.stat().st_size > MAX_CANDIDATE_BYTES:
        return False
    signs = rf"(?m)^(kind: *\W?({'|'.join(KINDS)})|(protocolVersion|data_stores|learners) *:)|<name>\s*tony\."
    signs += r"|^steps *:" if path.stem == PIPELINE else ""  # CI systems' files have steps too
    return path.name in ZIPPED_FILES[:2] or bool(re.search(signs, documents.read_text(path)))


def _zipped_job_file(path: Path) -> tuple[Path, str]:
    from jobkit_formats import archives

    if not (found := archives.read(path, ZIPPED_FILES, documents.MAX_BYTES + 1)):
        raise InvalidJob(f"{path} has no manifest.yml. Name the job file first: `jobkit submit FILE {path}`.")
    return path / found[0], documents.decode(path / found[0], found[1])


def _recognise(path: Path, text: str, wanted_name: str | None) -> tuple[str, Source]:
    if re.match(r"\s*<[^<]", text):
        from jobkit_formats import hadoop_xml

        return TONY, _source(hadoop_xml.parse(path, text), ())
    sources = [each for document in documents.parse(path, text) for each in _sources(document)]
    jobs = [(kind, source) for source in sources if (kind := _format_of(source.content))]
    if len(jobs) > 1:
        names = [_name_of(source.content) for _, source in jobs]
        jobs = [job for job, name in zip(jobs, names, strict=True) if name == wanted_name]
        if len(jobs) != 1:
            raise InvalidJob(
                f"{path} holds {len(names)} jobs: {', '.join(names[:8])}. Choose with --name, or split it."
            )
    if not jobs and not sources:
        raise InvalidJob(f"{path} holds 0 documents. It must describe a job.")
    if not jobs:
        raise sources[0].error(
            ("kind",),
            f"jobkit does not run the kind {str(sources[0].content['kind'])[:60]!r}. It reads job.yaml, TFJob, "
            "PyTorchJob, AdaptDLJob, tony.xml, OpenPAI and FfDL files. For a TrainingJob, use `kubectl create`.",
        )
    for other in sources:
        if not _format_of(other.content):
            message = f"this {str(other.content['kind'])[:60]} is no job, and is not created. Use kubectl for it."
            jobs[0][1].remarks.warnings.append(other.describe(("kind",), message))
    return jobs[0]


def _sources(document: Document) -> list[Source]:
    """`kubectl get -o yaml` wraps jobs in a List."""
    content = document.content
    if isinstance(content, dict) and str(content.get("kind")).endswith("List") and type(content.get("items")) is list:
        return [_source(document, ("items", place)) for place in range(len(content["items"]))]
    return [_source(document, ())]


def _source(document: Document, root: Location) -> Source:
    content = document.content
    for step in root:
        content = content[step]
    return Source(
        content,
        lambda location, message: document.problem((*root, *location), message),
        quoted=lambda location: (*root, *location) in document.quoted,
    )


def _format_of(content: Any) -> str | None:
    """None for a Kubernetes object that is no job."""
    if not isinstance(content, dict):
        return NATIVE
    if "kind" in content:
        return KINDS.get(closest(str(content["kind"]), KINDS, 0.8) or "")
    if content.keys() & {"apiVersion", "spec"}:
        return KUBEFLOW
    return next((name for name, keys in TELLTALES.items() if keys & content.keys()), NATIVE)


def _name_of(content: Any) -> str:
    named = content.get("metadata", content) if isinstance(content, dict) else None
    return to_name(str(named.get("name", ""))) if isinstance(named, dict) else "job"
