"""The Python API. `Client()` reads the same kubeconfig as kubectl."""

from jobkit.client.jobs import Client
from jobkit.client.logs import LogLine
from jobkit.model.job import Job
from jobkit.model.status import Phase
from jobkit.model.submission import Submission
from jobkit.progress import Progress

__all__ = ["Client", "Job", "LogLine", "Phase", "Progress", "Submission"]
