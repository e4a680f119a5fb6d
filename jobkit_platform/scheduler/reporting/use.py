"""Adds to the overview what the GPUs do, which of them are sick, and the elastic jobs and nodes."""

from collections import Counter, defaultdict

from jobkit.model import UID_LABEL, Json, elastic
from jobkit.model.health import NodeHealth, Response
from jobkit.model.layout import Machine
from jobkit.model.reports import short_id
from jobkit.model.status import HUNG, IDLE_GPUS
from jobkit_platform.scheduler.cluster import Cluster
from jobkit_platform.scheduler.health.watch import HealthWatch
from jobkit_platform.scheduler.placement.needs import Node, pod_gpus


def _job_id(pod: Json) -> str:
    metadata = pod["metadata"]
    return short_id(metadata.get("labels", {}).get(UID_LABEL) or metadata.get("ownerUid", metadata["uid"]))


def add_to(overview: Json, cluster: Cluster, watch: HealthWatch) -> None:
    overview["jobs"] += _elastic_jobs(cluster)
    resources = (cluster.node_informer.items[f"/{name}"] for name in sorted(cluster.hardware.elastic))
    overview["elasticNodes"] = [
        {"name": node.name, "gpus": Machine.from_resource(it).gpus, "usable": node.usable, "foreign": 0}
        for it in resources
        if (node := Node.from_resource(it))
    ]
    seconds: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for _, report in watch.readings.fresh():
        for task, pod in watch.pods_in(report):
            seconds[_job_id(pod)].update({"measured": task.measured_seconds, "busy": task.busy_seconds})
    holders = (cluster.jobs[uid] for uid in cluster.queue.holdings.by_job if uid in cluster.jobs)
    marks = {short_id(job.uid): job.status.reason for job in holders if job.status.reason in (HUNG, IDLE_GPUS)}
    for job in overview["jobs"]:
        if measured := seconds[job["id"]]["measured"]:
            job["usePercent"] = round(100 * seconds[job["id"]]["busy"] / measured)
        if job["id"] in marks:
            job["mark"] = marks[job["id"]]
    for node in (*overview["nodes"], *overview["elasticNodes"]):
        if faults := watch.health.get(node["name"], NodeHealth()).faults:
            node["faults"] = [fault.message for fault in faults]
            node["sickGpus"] = len({it.card for it in faults if it.card and it.response != Response.SUSPECT})


def _elastic_jobs(cluster: Cluster) -> list[Json]:
    jobs: dict[str, Json] = {}
    for pod in cluster.elastic_pods.values():
        user, name, node = pod["metadata"]["namespace"].removeprefix("user-"), _job_id(pod), pod["spec"]["nodeName"]
        whose = {"id": name, "user": user, "vc": elastic.IN_PLACE_OF_VC, "priority": 0}
        gpus = jobs.setdefault(name, whose | {"borrowing": False, "leaving": False, "gpus": {}})["gpus"]
        gpus[node] = gpus.get(node, 0) + pod_gpus(pod["spec"])
    return list(jobs.values())
