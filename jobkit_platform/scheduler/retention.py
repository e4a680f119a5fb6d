"""Has each user's file service delete what the operator's rule no longer keeps. Only the scheduler knows the jobs."""

import asyncio
import base64
import json
import logging
import math
import re
import time
from contextlib import suppress

from jobkit.errors import JobkitError, NotFound
from jobkit.model import FILE_SERVICE, TOKEN_HEADER, Json, elastic, jobs_path
from jobkit.model.job import Job
from jobkit.model.quantities import seconds
from jobkit.model.status import Phase
from jobkit.model.volume import JOB_FOLDER_PATTERN
from jobkit_platform.common.kube import AsyncApi

log = logging.getLogger(__name__)
MIN_PAUSE_SECONDS, MAX_PAUSE_SECONDS, SWEEP_SECONDS = 2, 3600, 600


async def enforce(api: AsyncApi, keep_seconds: dict[str, float]) -> None:
    keep = {what: length for what, length in keep_seconds.items() if what != "jobs"}
    while keep:
        try:
            for namespace in (await api.call("GET", "/api/v1/namespaces", labelSelector="jobkit.dev/user"))["items"]:
                await _sweep(api, namespace["metadata"]["name"], keep)
        except JobkitError as error:
            log.warning("the retention rule was not applied: %s", error)
        await asyncio.sleep(min(max(min(keep.values()) / 4, MIN_PAUSE_SECONDS), MAX_PAUSE_SECONDS))


async def _sweep(api: AsyncApi, namespace: str, keep: dict[str, float]) -> None:
    home = f"/api/v1/namespaces/{namespace}"
    try:
        secret = await api.call("GET", f"{home}/secrets/{FILE_SERVICE}")
        headers = {TOKEN_HEADER: base64.b64decode(secret["data"]["token"]).decode()}
        # Read afresh, as an informer may lag behind a job that has just been resumed.
        found = (await api.call("GET", jobs_path(namespace)))["items"]
        with suppress(NotFound):
            found += (await api.call("GET", elastic.jobs_path(namespace)))["items"]
        order = {"keep": keep, **needs([elastic.as_job(resource) for resource in found], time.time())}
        path = f"{home}/services/{FILE_SERVICE}/proxy/retention"
        if deleted := (await api.request("POST", path, order, SWEEP_SECONDS, headers=headers))["deleted"]:
            log.info("%s: deleted by the retention rule: %s", namespace, ", ".join(deleted))
    except (JobkitError, LookupError, TypeError, AttributeError) as error:  # one user's trouble is not the next one's
        log.warning("%s: the retention rule was not applied: %r", namespace, error)


def needs(jobs: list[Job], now: float) -> Json:
    """Return for how long each job's folder has been out of use, and the uploads that jobs still name."""
    jobs = [job for job in jobs if not job.spec.element]  # Their array stands for them.
    ages = {job.folder: _age(job, now) for job in jobs}
    by_name = {job.name: job for job in jobs}
    # A Failed job can be resumed, so what it needs is kept for as long as its own files are.
    for job in (job for job in jobs if not job.finished or job.phase == Phase.FAILED):
        before = [by_name[name] for name in job.spec.after if name in by_name]
        # These are folders such as the output of a step before it, a model that it serves, or curves that it shows.
        named = re.findall(JOB_FOLDER_PATTERN, json.dumps([job.resource, *(each.status.inputs for each in before)]))
        for folder in (*named, *(each.folder for each in before)):
            ages[folder] = min(ages.get(folder, math.inf), _age(job, now))
    return {"ages": ages, "code": sorted({it for job in jobs for listed in job.uploads.values() for it in listed})}


def _age(job: Job, now: float) -> float:
    last = job.status.last_attempt
    ended = job.status.finished_at or (last and last.ended_at)  # An elastic job has only the second.
    return now - seconds(ended) if job.finished and ended else 0
