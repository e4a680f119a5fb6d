"""The cluster as its users share it."""

from jobkit.client.api import Api
from jobkit.errors import InvalidJob
from jobkit.model.job import Job


class Sharing:
    def __init__(self, api: Api) -> None:
        self._api = api

    def check_fit(self, job: Job) -> None:
        if job.spec.get("virtualCluster", "default") != "default":
            raise InvalidJob(f"There is no virtual cluster {job.spec['virtualCluster']!r}. Choose from: default.")
