"""What to type next, after a job has failed."""

import math

from jobkit.model import Json
from jobkit.model.elastic import ElasticJob
from jobkit.model.job import Job, sized
from jobkit.model.quantities import container_requests, parse_quantity
from jobkit.model.status import HUNG, Phase, TaskStatus

# By the causes that the supervisor recognises in a task's log.
BY_CAUSE = {
    "GpuMemory": "A GPU ran out of memory. Make the batch smaller, then: jobkit resume {job} --code PROJECT_FOLDER",
    "NoCuda": (
        "Its PyTorch cannot use this host's GPUs: it is built for CPUs, or for another driver or card. Submit it "
        "with the cluster's own image for GPUs, which it gets if it names none, or with another --image."
    ),
    "NoFabric": "NVIDIA's Fabric Manager is not running on its host. Tell your operator, then: jobkit resume {job}",
    "NoHub": (
        "It needed Hugging Face, and the cluster cannot reach that. Send the model along: jobkit resume {job} --hf "
        "NAME. For a data set, save it on your machine and send it with `jobkit cp`."
    ),
    "NoWandb": (
        "It needed Weights & Biases, which is not to be had here. Log to files, for `wandb sync` later: "
        "jobkit resume {job} --env WANDB_MODE=offline"
    ),
    "NoIndex": (
        "pip found no such package, as it never does on a cluster without internet. Name the package in "
        "requirements.txt, which is fetched on your machine, then: jobkit resume {job} --code PROJECT_FOLDER"
    ),
    "SharedFile": (
        "It tried to change one of its project's large files, which your jobs share. Give it copies of its own: "
        "jobkit submit --from {job} --no-share-files"
    ),
    "NoModule": (
        "A Python package is missing. Name it in requirements.txt, then: jobkit resume {job} --code PROJECT_FOLDER"
    ),
    "NoInternet": (
        "It tried to reach a host that the cluster cannot. Fetch what it needs on your machine, and send that with "
        "--hf, --requirements or `jobkit cp`."
    ),
}


def blamed_task(job: Job) -> TaskStatus | None:
    """Return the task that made the job fail, or that crashed in its halt."""
    if not (last := job.status.last_attempt):
        return None
    name = last.task if job.phase == Phase.FAILED else last.crashed and last.crashed.task
    return next((task for task in job.status.tasks if task.name == name), None)


def advice(job: Job) -> str | None:
    if job.phase != Phase.FAILED or job.spec.serving or isinstance(job, ElasticJob):
        return None
    task = blamed_task(job)
    if job.status.reason == "OutOfMemory" and task:
        return _more_memory(job, sized(job.roles[task.role], job.status).main)
    if job.status.reason == HUNG:
        return f"Its stacks are in its log. Once the cause is mended: jobkit resume {job.title} --code PROJECT_FOLDER"
    if job.status.reason == "TimeLimit":
        return f"To go on from its checkpoint for longer: jobkit resume {job.title} --time-limit TIME"
    return BY_CAUSE[task.cause].format(job=job.title) if task and task.cause in BY_CAUSE else None


def _more_memory(job: Job, main: Json) -> str:
    limit = main.get("resources", {}).get("limits", {}).get("memory")
    had = parse_quantity(limit) if limit else container_requests(main).get("memory", 1 << 30)
    more = math.ceil(2 * had / 2**20)
    size = f"{math.ceil(more / 1024)}Gi" if more >= 1024 else f"{more}Mi"
    cause = f"Its limit was {limit}." if limit else "It used more than it had reserved, and its host had no more."
    return f"{cause} To go on from its checkpoint with more: jobkit resume {job.title} --memory {size}"
