"""Finds the jobs that their owners may no longer run. Admission judges only new requests."""

from collections.abc import Mapping

from jobkit.model import KIND, Json, elastic
from jobkit.model.elastic import ElasticJob, as_job
from jobkit.model.job import Job
from jobkit.model.status import PLACED
from jobkit_ops.users import accounts

USER_LABEL = "jobkit.dev/user"
VOLUME_LABEL = "jobkit.dev/shared-volume"


def revoked(items: list[Json], plan: Mapping[str, Json], longest_grace: int) -> list[Json]:
    """Return each such job that has not stopped: its kind, namespace and name, the reason, and any patch that halts it.

    `items` are the cluster's namespaces, claims, accounts and jobs. `plan` comes from `grants.plan`.
    """
    owners = {_name(item): _label(item, USER_LABEL) for item in items if item["kind"] == "Namespace"}
    # A volume that has left the inventory is known only by the claims that it leaves behind.
    shared = set(plan["volumes"])
    claims = [item for item in items if item["kind"] == "PersistentVolumeClaim" and _label(item, VOLUME_LABEL)]
    shared |= set(map(_name, claims))
    # An account that is newer than the plan is left to the program that has set it up.
    newer = {_name(item) for item in items if item["kind"] == accounts.KIND} - set(plan.get("accounts", []))
    owners = {namespace: owner for namespace, owner in owners.items() if owner not in newer}
    found = []
    for job in (as_job(item) for item in items if item["kind"] in (KIND, elastic.KIND)):
        stopping = job.spec.suspend or job.spec.kill
        owner = owners.get(job.namespace)
        # A finalizer of its owner's can keep a removed job, and its last status, for ever. It has no pods.
        if not owner or job.metadata.deletion_timestamp or job.finished or (stopping and job.phase not in PLACED):
            continue
        if reason := _reason(job, owner, plan["users"].get(owner), shared):
            patch = job.patch_to(_stopped(job, longest_grace)) or None
            where = {"kind": job.resource["kind"], "namespace": job.namespace, "name": job.name}
            found.append(where | {"reason": reason, "patch": patch})
    return found


def _stopped(job: Job, longest_grace: int) -> Job:
    """Return a copy of the job that is halted or, if AdaptDL could not resume it, killed."""
    edited = job.copy()
    if isinstance(job, ElasticJob) and not job.preemptible:
        edited.spec.kill = True
    else:
        edited.spec.suspend = True
        edited.spec.halt_grace_seconds = min(job.spec.halt_grace_seconds, longest_grace)
    return edited


def _name(item: Json) -> str:
    return str(item["metadata"]["name"])


def _label(item: Json, key: str) -> str:
    return str(item["metadata"].get("labels", {}).get(key, ""))


def _reason(job: Job, owner: str, grants: Json | None, shared: set[str]) -> str | None:
    if grants is None:
        return f"{owner} is no longer a user"
    if isinstance(job, ElasticJob) and not grants["elastic"]:
        return f"{owner} may no longer use the elastic nodes"
    if not isinstance(job, ElasticJob) and not {"*", job.spec.virtual_cluster} & set(grants["virtualClusters"]):
        return f"{owner} may no longer use the virtual cluster {job.spec.virtual_cluster}"
    volumes = [volume for role in job.spec.roles for volume in role.pod.get("volumes", [])]
    for claim in filter(None, (volume.get("persistentVolumeClaim") for volume in volumes)):
        name = claim["claimName"]
        if name in shared and name not in grants["volumes"]:
            return f"{owner} may no longer use the volume {name}"
        if name in grants["readOnlyVolumes"] and not claim.get("readOnly"):
            return f"{owner} may no longer write to the volume {name}"
    return None
