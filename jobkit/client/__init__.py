"""The Python API. `Client()` reads the same kubeconfig as kubectl."""

from jobkit.client.jobs import Client
from jobkit.client.logs import LogLine
from jobkit.client.progress import Progress

__all__ = ["Client", "LogLine", "Progress"]
