"""The Python API. `Client()` reads the same kubeconfig as kubectl."""

from jobkit.client.jobs import Client
from jobkit.client.logs import LogLine
from jobkit.client.progress import Progress
from jobkit.model.job import Job, Phase
from jobkit.model.submission import Submission

__all__ = ["Client", "Job", "LogLine", "Phase", "Progress", "Submission"]
