"""Leads a job from what the user named, through its format, to a Submission or to a job.yaml."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jobkit.errors import InvalidJob
from jobkit.model import KIND
from jobkit.model.job import Job
from jobkit.model.submission import Remarks, Submission
from jobkit.text import suggestion
from jobkit_formats import finding, job_yaml, launchers, registry, secret_variables
from jobkit_formats.finding import Found
from jobkit_formats.native import NativeJob
from jobkit_formats.overlay import Request, parse_flags
from jobkit_formats.uploads import complete, to_submission


def load(path: Path | None, keywords: Mapping[str, Any]) -> Submission:
    found, request = _find(path, keywords)
    if found.format.converts:
        submission = to_submission(_translate(found, request), request.flags.name is not None, found.source.remarks)
    else:
        submission = found.format.reader().load(found.source, request)
    finding.name_companions(found.source)
    for each in submission.steps or [submission]:
        if each.resource["kind"] == KIND:
            launchers.check(job := Job(each.resource), each.code or each.build, submission.remarks)
            each.resource.update(job.resource)
    return submission


def convert(path: Path | None, keywords: Mapping[str, Any]) -> tuple[str, Remarks]:
    found, request = _find(path, keywords)
    if not found.format.converts:
        what = found.format.titles[0]
        raise InvalidJob(
            f"{what[0].upper()}{what[1:]} cannot be written as a job.yaml. See it with `submit --dry-run`."
        )
    job, remarks = _translate(found, request), found.source.remarks
    finding.name_companions(found.source)
    to_submission(job, False, remarks)
    secret_variables.declare(job)
    if job.secrets:
        remarks.notes.append(f"Secrets are left out. To submit, set {', '.join(job.secrets)} in your shell.")
    return job_yaml.as_yaml(job), remarks


def for_a_stored_job(keywords: Mapping[str, Any]) -> tuple[NativeJob, Path | None]:
    """Return the flags and the code among the keywords. Those that need a job file are refused."""
    given = _given(keywords)
    for key in sorted(given.keys() & {*registry.FLAGS, "ship_code"}):
        raise InvalidJob(f"--{key.removeprefix('ship_')} is for a job file or a folder, not for a stored job.")
    code = given.pop("code", None)
    return parse_flags(given), Path(code) if code else None


def _given(keywords: Mapping[str, Any]) -> dict[str, Any]:
    known = [*NativeJob.model_fields, "ship_code", *registry.FLAGS]
    for key in keywords:
        if key not in known:
            raise InvalidJob(f"{key!r} is not a keyword for a job. {suggestion(key, known, 'keywords')}")
    return {key: value for key, value in keywords.items() if value is not None}


def _find(path: Path | None, keywords: Mapping[str, Any]) -> tuple[Found, Request]:
    given = _given(keywords)
    format_flags = {key: given.pop(key) for key in registry.FLAGS if key in given}
    code, ship_code = given.pop("code", None), given.pop("ship_code", None)
    flags = parse_flags(given)
    found = finding.find(path or Path(), flags, format_flags)
    # A launch script that names its code with a flag may be run from any folder.
    project = None if path is None and registry.chosen_by(format_flags) else found.code
    named_code = Path(code) if code else project or (found.folder if ship_code else None)
    return found, Request(flags, found.folder, named_code, format_flags, ship_code, bool(code))


def _translate(found: Found, request: Request) -> NativeJob:
    return complete(found.format.reader().translate(found.source, request), found.source, request, found.format.foreign)
