from dataclasses import dataclass
from pathlib import Path

from jobkit.model import Json


@dataclass(frozen=True)
class Submission:
    """A TrainingJob, and what has to reach the cluster before it. Every file format ends in one of these."""

    resource: Json
    code: Path | None = None
    """A folder to upload as the working directory."""
    build: Path | None = None
    """A folder whose Dockerfile makes the image of every role that names none."""
    exact_name: bool = True
    """Otherwise a name that is taken gets a number."""
