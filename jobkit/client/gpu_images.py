"""Moves a stored job that is given GPUs from the cluster's images for CPUs to those for GPUs."""

from dataclasses import replace

from jobkit.errors import InvalidJob
from jobkit.model import Json
from jobkit.model.images import WORKBENCH, WORKBENCH_CUDA, is_same_image
from jobkit.model.job import Job
from jobkit.model.submission import Submission
from jobkit_transfer.protocol import JobClient


def _successors(job: Job, submission: Submission, cluster: Json) -> dict[str, str]:
    """Return the image for GPUs of each role that has one of the cluster's images for CPUs."""
    default, images = cluster["defaultImage"], cluster.get("images", {})
    pairs = [(default, cluster.get("defaultGpuImage")), (images.get(WORKBENCH, WORKBENCH), images.get(WORKBENCH_CUDA))]
    return {
        name: new
        for name, role in job.roles.items()
        for old, new in pairs
        # A role without an image gets the one that is about to be built, if one is.
        if new and new != old and is_same_image(role.main.get("image") or ("" if submission.build else default), old)
    }


def _keeps_packages(job: Job, submission: Submission, roles: dict[str, str]) -> bool:
    return bool(job.spec.packages.keys() & roles.keys()) and not (
        submission.requirements or submission.settles_packages
    )


def for_resume(client: JobClient, job: Job, changes: Submission) -> None:
    """Name the new images in a job that had no GPUs until now. The scheduler keeps an image until another is pinned."""
    from jobkit_transfer.supplies.probing import Prober

    successors = _successors(job, changes, client.cluster())
    if _keeps_packages(job, changes, successors):
        raise InvalidJob(
            f"With GPUs, {job.name} moves to the cluster's image for them, and its packages are for the old one. "
            "Add --code FOLDER, so that they are chosen again."
        )
    for name, image in successors.items():
        job.roles[name].main["image"] = pinned = Prober(client, {}).pinned(image)
        if "@" not in pinned:
            raise InvalidJob(
                f"With GPUs, {job.name} moves to {image}, whose digest cannot be looked up from here. Ask your "
                "operator to name that image by its digest, or start anew with `jobkit submit --from`."
            )
        client.progress.note(f"{name} now has the cluster's image for GPUs, {image.partition('@')[0]}.")


def for_copy(client: JobClient, submission: Submission) -> Submission:
    """Move the roles that their requirements have pinned to an image. One that names none needs no help."""
    job = submission.new_job()
    pinned = [name for name, role in job.roles.items() if "@" in role.main.get("image", "")]
    if not (job.has_gpus and pinned):
        return submission
    successors = {name: it for name, it in _successors(job, submission, client.cluster()).items() if name in pinned}
    if _keeps_packages(job, submission, successors):
        client.progress.note(
            "warning: that job's packages tie this one to the cluster's image for CPUs. To get the image for GPUs, "
            "name the project's folder too."
        )
        return submission
    for name, image in successors.items():
        job.roles[name].main["image"] = image
    return replace(submission, resource=job.resource)
