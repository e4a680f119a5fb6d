"""Submit, halt and resume training jobs. `jobkit.client.Client` is the Python API."""

__version__ = "0.2.0"
