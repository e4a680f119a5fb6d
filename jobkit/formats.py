"""Turns a project folder or a job file, with the user's flags, into a TrainingJob. It needs no cluster.

The keywords are the flags of `jobkit submit` and the settings of job.yaml, spelt like `time_limit`. They win over the
job file, and None means that one is not given. `code` is a folder or an archive to send, and `ship_code` stands for
`--code/--no-code`. The formats are imported on first use, because they are slow to import.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jobkit.model.job import Job
    from jobkit.model.submission import Remarks, Submission
    from jobkit_formats.native import NativeJob

AnyPath = str | os.PathLike[str]


def load(path: AnyPath | None = None, **keywords: Any) -> "Submission":
    """Return the job, ready to submit. Its `remarks` say what is not honoured, and what is missing."""
    from jobkit_formats import loading

    return loading.load(None if path is None else Path(path), keywords)


def convert(path: AnyPath | None = None, **keywords: Any) -> tuple[str, "Remarks"]:
    """Return the job.yaml that gives the same job."""
    from jobkit_formats import loading

    return loading.convert(None if path is None else Path(path), keywords)


def changed(job: "Job", **keywords: Any) -> "Submission":
    """Return the job with these changes, for `Client.resume`."""
    from jobkit_formats import amend, loading

    return amend.changed(job, *loading.for_a_stored_job(keywords))


def like(job: "Job", **keywords: Any) -> "Submission":
    """Return a new job like this one, for `Client.submit_copy`. It starts with no checkpoints."""
    from jobkit_formats import amend, loading

    return amend.like(job, *loading.for_a_stored_job(keywords))


def parse_flags(given: Mapping[str, object]) -> "NativeJob":
    """Check flags that are also settings of job.yaml, and return them as a job with only those settings."""
    from jobkit_formats import overlay

    return overlay.parse_flags(given)
