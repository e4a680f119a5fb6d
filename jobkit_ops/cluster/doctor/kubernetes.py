"""Judges what the API server says of nodes, volumes and the platform's own pods."""

from collections.abc import Iterator

from jobkit.model import GPU, INFINIBAND, SYSTEM_NAMESPACE, Json
from jobkit_ops.cluster.doctor.findings import REPAIR, Level, Problem, Reports

PRESSURES = ("MemoryPressure", "DiskPressure", "PIDPressure")
# The plugin never takes back a card that it has marked unhealthy.
RESTART_PLUGIN = (
    "Mend the driver or the card until `nvidia-smi` lists them all there. Then run `jobkit cluster test-node NAME`, "
    "which restarts the device plugin. If the node has no such plugin, run `jobkit cluster up`."
)


def conditions(node: Json) -> dict[str, str]:
    return {condition["type"]: condition["status"] for condition in node["status"].get("conditions", [])}


def takes_jobs(node: Json) -> bool:
    repels = any(taint["effect"] != "PreferNoSchedule" for taint in node["spec"].get("taints", []))
    return conditions(node).get("Ready") == "True" and not node["spec"].get("unschedulable") and not repels


def advertised_gpus(node: Json) -> int:
    return int(node["status"].get("allocatable", {}).get(GPU, 0))


def node_problems(nodes: dict[str, Json], reports: Reports, version: str) -> Iterator[Problem]:
    for host in reports.keys() - nodes.keys():
        fix = "Run `jobkit cluster add-node NAME`, or delete it from the inventory."
        yield Problem("It is in the inventory, and is not a node.", fix, host)
    for host, node in nodes.items():
        states = conditions(node)
        if host not in reports:
            fix = "Add it to the inventory, or run `jobkit cluster remove-node NAME`."
            yield Problem("It is a node, and is not in the inventory.", fix, host, Level.WARNING)
        if states.get("Ready") != "True":
            yield Problem("It is not Ready.", f"{REPAIR} If that does not help, see `journalctl -u kubelet`.", host)
        for pressure in (name for name in PRESSURES if states.get(name) == "True"):
            yield Problem(f"It is under {pressure}, and evicts pods.", "Free what it lacks, on the host.", host)
        if node["spec"].get("unschedulable"):
            yield Problem("It is drained.", "When it is fit, run `jobkit cluster undrain NAME`.", host, Level.WARNING)
        if (own := node["status"]["nodeInfo"]["kubeletVersion"]) != version:
            message = f"It runs Kubernetes {own}, and the control plane {version}."
            yield Problem(message, "Run `jobkit cluster upgrade`.", host, Level.WARNING)


def gpu_problems(nodes: dict[str, Json], reports: Reports) -> Iterator[Problem]:
    for host, node in nodes.items():
        report = reports.get(host, {})
        simulated, setting = report.get("simulated_gpus", 0), report.get("gpu_count", 0)
        real = (report["survey"] or {}).get("gpus", 0) if setting == "auto" else int(setting)
        # The node's capacity still counts a GPU that the device plugin has marked unhealthy.
        present = max(simulated or real, int(node["status"]["capacity"].get(GPU, 0)))
        partitioned = any(name.startswith("nvidia.com/mig-") for name in node["status"]["capacity"])
        if advertised_gpus(node) < present and not partitioned:
            message = f"It advertises {advertised_gpus(node)} of its {present} {'simulated ' * bool(simulated)}GPUs."
            fix = "Run `jobkit cluster up --tags simulated_gpus`." if simulated else RESTART_PLUGIN
            yield Problem(message, fix, host)


def with_real_gpus(nodes: dict[str, Json], reports: Reports) -> dict[str, Json]:
    simulated = {host for host, report in reports.items() if report["simulated_gpus"]}
    return {host: node for host, node in nodes.items() if advertised_gpus(node) and host not in simulated}


def offers_infiniband(node: Json) -> bool:
    return bool(int(node["status"].get("allocatable", {}).get(INFINIBAND, 0)))


def infiniband_problems(wired: dict[str, Json]) -> Iterator[Problem]:
    for host in (host for host, node in wired.items() if not offers_infiniband(node)):
        fix = "See `ibstat` there: a port needs a cable and a subnet manager. Or set its infiniband_enabled to false."
        yield Problem(
            "It offers no active InfiniBand port, so gangs that include it use TCP.", fix, host, Level.WARNING
        )


def storage_problems(wanted_class: str, classes: list[Json], claims: list[Json]) -> Iterator[Problem]:
    if wanted_class not in (each["metadata"]["name"] for each in classes):
        yield Problem(f"There is no StorageClass {wanted_class}.", "Run `jobkit cluster up --tags storage`.")
    for claim in claims:
        namespace, name = claim["metadata"]["namespace"], claim["metadata"]["name"]
        if claim["spec"].get("storageClassName") == wanted_class and claim["status"].get("phase") != "Bound":
            fix = f"{REPAIR} If that does not help, see `kubectl -n {namespace} describe pvc {name}`."
            yield Problem(f"The claim {namespace}/{name} has no volume.", fix)


def workload_problems(deployments: list[Json], daemon_sets: list[Json]) -> Iterator[Problem]:
    counts = [(each, each["status"].get("availableReplicas", 0), each["spec"]["replicas"]) for each in deployments]
    counts += [(each, each["status"]["numberReady"], each["status"]["desiredNumberScheduled"]) for each in daemon_sets]
    for workload, ready, wanted in counts:
        namespace, name = workload["metadata"]["namespace"], workload["metadata"]["name"]
        ours = namespace in ("kube-system", SYSTEM_NAMESPACE) or name.startswith("jobkit-")
        if ours and not wanted and "replicas" in workload["spec"]:
            yield Problem(
                f"{namespace}/{name} is scaled to 0.", f"Run `kubectl -n {namespace} scale deploy/{name} --replicas=1`."
            )
        elif ours and ready < wanted and name != "jobkit-agent":  # No job needs it, and `hardware` names a silent one.
            fix = f"Mend any fault above first. Then see `kubectl -n {namespace} describe pods`."
            yield Problem(f"{namespace}/{name} has {ready} of {wanted} pods ready.", fix)
