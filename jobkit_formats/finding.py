"""Finds the job in what the user named, and tells its format by its content."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jobkit.errors import InvalidJob
from jobkit.model.job import to_name
from jobkit.text import closest
from jobkit_formats import documents, registry
from jobkit_formats.documents import Document, Location
from jobkit_formats.native import NativeJob
from jobkit_formats.registry import DEFAULT, FORMATS, Format
from jobkit_formats.schema import Source

LIKELY_FILES = tuple(name for each in FORMATS for name in each.likely_files)
PROGRAMS = {".py": "python", ".sh": "bash"}
# These limit the search for a job among a folder's files.
MAX_CANDIDATES, MAX_CANDIDATE_BYTES = 100, 256 << 10


@dataclass(frozen=True)
class Found:
    format: Format
    source: Source
    folder: Path
    code: Path | None
    """The folder or archive, if that is what the user named."""


def find(path: Path, flags: NativeJob, format_flags: dict[str, Any]) -> Found:
    if not path.exists():
        raise InvalidJob(f"{path} does not exist. Name a project folder or a job file, and put a command after --.")
    if not path.is_dir() and (program := PROGRAMS.get(path.suffix)) and not is_job_script(path):
        raise InvalidJob(f"{path} is a program. Try `jobkit submit {path.parent} -- {program} {path.name}`.")
    folder, code = (path, path) if path.is_dir() else (path.parent, None)
    file: Path | None = path
    chosen = registry.chosen_by(format_flags)
    if chosen and format_flags.get(chosen.file_flag):
        file = beside(folder, format_flags[chosen.file_flag])
        if not path.is_dir() and not (file.exists() and file.samefile(path)):
            raise InvalidJob(f"Both {path} and --{chosen.file_flag} name a job file. Give one.")
    elif path.is_dir():
        file = _first_in(path, chosen.files) if chosen else _job_file_in(path, flags)
    if file is None:
        found, source = chosen or DEFAULT, Source({})
    elif file.suffix.lower() == ".zip":
        (found, source), code = _recognise(*_zipped_job_file(file), flags.name), file
    else:
        found, source = _recognise(file, documents.read_text(file), flags.name)
    for other in filter(None, (chosen, *FORMATS)):
        if other is not found and (stray := [flag.spellings[0] for flag in other.flags if flag.name in format_flags]):
            raise InvalidJob(other.misplaced_flag.format(flag=min(stray), file=file or path))
    return Found(found, source, folder, code)


def beside(folder: Path, name: str) -> Path:
    """Return a flag's path. It starts in the current folder or, if nothing is there, in the project's."""
    with suppress(OSError, ValueError, RuntimeError):
        path = Path(name).expanduser()
        return folder / path if not path.exists() and (folder / path).exists() else path
    return Path(name)


def is_job_script(path: Path) -> bool:
    """Return whether a script describes a job, and so is more than a program."""
    if not path.is_file() or path.stat().st_size > documents.MAX_BYTES:
        return False
    text, scripts = documents.read_text(path), (each for each in FORMATS if each.opening and ".sh" in each.suffixes)
    is_program = path.suffix in PROGRAMS
    return any(re.match(it.opening, text) and (not is_program or re.search(it.sign, text, re.M)) for it in scripts)


def _first_in(folder: Path, names: Iterable[str]) -> Path | None:
    return next(filter(Path.is_file, (folder / name for name in names)), None)


def _job_file_in(folder: Path, flags: NativeJob) -> Path | None:
    usual = (name for each in FORMATS if not each.file_flag for name in each.files)
    if (file := _first_in(folder, usual)) or flags.command:
        return file
    candidates = sorted(folder.iterdir())
    if (folder / "Dockerfile").exists():  # it is a job by itself, or the image of a pipeline's steps
        candidates = [path for path in candidates if any(path.stem == each.stem for each in FORMATS)]
    jobs: list[Path] = []
    for yields in (False, True):
        formats = [each for each in FORMATS if each.yields == yields]
        possible = [path for path in candidates if any(path.suffix in each.suffixes for each in formats)]
        jobs = jobs or [path for path in possible[:MAX_CANDIDATES] if _looks_like_a_job(path, formats)]
    if len(jobs) > 1:
        raise InvalidJob(f"{folder} has several job files: {', '.join(job.name for job in jobs[:8])}. Name one.")
    return jobs[0] if jobs else None


def _looks_like_a_job(path: Path, formats: list[Format]) -> bool:
    """Judge a file by its text, so that a job file with a mistake in it is found and the mistake is reported."""
    if not path.is_file() or path.stat().st_size > MAX_CANDIDATE_BYTES:
        return False
    if path.name in LIKELY_FILES:
        return True
    possible = [each for each in formats if path.suffix in each.suffixes and each.stem in ("", path.stem)]
    signs = [rf"^kind: *\W?{kind}\b" for each in possible for kind in each.kinds]
    signs += [each.sign for each in possible if each.sign]
    text = documents.read_text(path)
    return any(re.search(sign, text, re.MULTILINE) for sign in signs)


def _zipped_job_file(path: Path) -> tuple[Path, str]:
    from jobkit_formats import archives

    if not (found := archives.read(path, (*LIKELY_FILES, *DEFAULT.files), documents.MAX_BYTES + 1)):
        raise InvalidJob(f"{path} has no {LIKELY_FILES[0]}. Name the job file first: `jobkit submit FILE {path}`.")
    return path / found[0], documents.text_of(path / found[0], found[1])


def _recognise(path: Path, text: str, wanted_name: str | None) -> tuple[Format, Source]:
    for each in FORMATS:
        if each.opening and re.match(each.opening, text):
            return each, _source(each.reader().parse(path, text), ())
    sources = [source for document in documents.parse(path, text) for source in _sources(document)]
    jobs = [(found, source) for source in sources if (found := _format_of(source.content))]
    jobs = [job for job in jobs if not job[0].yields] or jobs
    if len(jobs) > 1:
        names = [_name_of(source.content) for _, source in jobs]
        jobs = [job for job, name in zip(jobs, names, strict=True) if name == wanted_name]
        if len(jobs) != 1:
            raise InvalidJob(
                f"{path} holds {len(names)} jobs: {', '.join(names[:8])}. Choose with --name, or split it."
            )
    if not sources:
        raise InvalidJob(f"{path} holds 0 documents. It must describe a job.")
    for source in sources if not jobs else ():
        if advice := registry.REFUSED_KINDS.get(kind := str(source.content["kind"])):
            raise source.error(("kind",), f"jobkit does not run a {kind}. {advice}")
    if not jobs:
        raise sources[0].error(
            ("kind",),
            f"jobkit does not run the kind {str(sources[0].content['kind'])[:60]!r}. "
            f"It reads {registry.names()} files. For a TrainingJob, use `kubectl create`.",
        )
    rivals = {each for each in FORMATS if each.yields == jobs[0][0].yields}
    jobs[0][1].companions = [other for other in sources if _format_of(other.content) not in rivals]
    return jobs[0]


def name_companions(source: Source) -> None:
    """Warn of the file's other documents, apart from those whose work the job does."""
    unused = [(other, str(other.content["kind"])[:60]) for other in source.companions if not other.is_used]
    source.remarks.warnings[:0] = [
        other.describe(("kind",), f"this {kind} is no job, and is not created. Use kubectl for it.")
        for other, kind in unused
    ]


def _sources(document: Document) -> list[Source]:
    """`kubectl get -o yaml` wraps jobs in a List."""
    content = document.content
    if isinstance(content, dict) and str(content.get("kind")).endswith("List") and type(content.get("items")) is list:
        return [_source(document, ("items", place)) for place in range(len(content["items"]))]
    return [_source(document, ())]


def _source(document: Document, root: Location) -> Source:
    return Source(
        documents.value_at(document.content, root),
        lambda location, message: document.problem((*root, *location), message),
        quoted=lambda location: (*root, *location) in document.quoted,
    )


def _format_of(content: Any) -> Format | None:
    """Return None for a Kubernetes object that is no job."""
    if not isinstance(content, dict):
        return DEFAULT
    if "kind" in content:
        group = str(content.get("apiVersion")).rpartition("/")[0]
        kinds = {kind: each for each in FORMATS for kind in each.kinds if each.api_group in ("", group)}
        return kinds.get(closest(str(content["kind"]), kinds, 0.8) or "")
    return next((each for each in FORMATS if content.keys() & each.keys), DEFAULT)


def _name_of(content: Any) -> str:
    named = content.get("metadata", content) if isinstance(content, dict) else None
    return to_name(str(named.get("name", ""))) if isinstance(named, dict) else "job"
