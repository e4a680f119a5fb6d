"""`jobkit cluster doctor` examines the hosts, then the API server, and then runs small jobs."""

from pathlib import Path

from jobkit.api import Api
from jobkit.client import Client
from jobkit.errors import JobkitError
from jobkit.model import INFINIBAND, Json
from jobkit_ops.cluster.doctor import gang, gpus, hardware, hosts, kubernetes, releases
from jobkit_ops.cluster.doctor.findings import Finding, Level, Reports, control_report, findings_of

OWN_STORAGE_CLASS = "jobkit-shared"


def examine(reports: Reports, run_gang: bool) -> list[Finding]:
    found = hosts.examine(reports)
    settings = control_report(reports)
    kubeconfig = Path(settings["state_dir"], "admin.kubeconfig")
    try:
        api = Api(str(kubeconfig))
        nodes = {node["metadata"]["name"]: node for node in _list(api, "/api/v1/nodes")}
        found += _examine_nodes(api, nodes, reports)
        found += hardware.examine(api, nodes, kubernetes.with_real_gpus(nodes, reports))
        found += _examine_platform(api, kubeconfig, Path(settings["bundle_dir"]))
        if run_gang:
            found.append(_examine_gang(api, kubeconfig, nodes, settings["users"], found))
            if found[-1].level == Level.OK and (real := kubernetes.with_real_gpus(nodes, reports)):
                found += gpus.examine(Client(str(kubeconfig), f"user-{settings['users'][0]}"), real)
    except JobkitError as error:
        fix = "Run `jobkit cluster up`, which also writes a fresh admin.kubeconfig, and mend any fault above."
        found.append(Finding("api", Level.FAULT, f"{error} The remaining checks need it.", fix))
    return found


def _list(api: Api, path: str) -> list[Json]:
    return list(api.call("GET", path)["items"])


def _examine_nodes(api: Api, nodes: dict[str, Json], reports: Reports) -> list[Finding]:
    version = api.call("GET", "/version")["gitVersion"]
    count = sum(map(kubernetes.advertised_gpus, nodes.values()))
    simulated = " simulated" if any(report["simulated_gpus"] for report in reports.values()) else ""
    wired = {host: node for host, node in nodes.items() if INFINIBAND in node["metadata"].get("labels", {})}
    ports = kubernetes.infiniband_problems(wired)
    return [
        *findings_of(
            "nodes", kubernetes.node_problems(nodes, reports, version), f"{len(nodes)} are Ready, at {version}."
        ),
        *findings_of("gpus", kubernetes.gpu_problems(nodes, reports), f"All {count}{simulated} GPUs are advertised."),
        *(findings_of("infiniband", ports, f"{len(wired)} hosts offer it to gangs.") if wired else []),
    ]


def _examine_platform(api: Api, kubeconfig: Path, bundle: Path) -> list[Finding]:
    storage_class = Client(str(kubeconfig)).cluster()["storageClass"]
    storage = kubernetes.storage_problems(
        storage_class,
        _list(api, "/apis/storage.k8s.io/v1/storageclasses"),
        _list(api, "/api/v1/persistentvolumeclaims"),
    )
    pods = kubernetes.workload_problems(_list(api, "/apis/apps/v1/deployments"), _list(api, "/apis/apps/v1/daemonsets"))
    return [
        *findings_of("storage", storage, f"Every claim of {storage_class} has its volume."),
        *findings_of("platform", pods, "Its pods are ready."),
        *releases.examine(kubeconfig, bundle, storage_class == OWN_STORAGE_CLASS),
    ]


def _examine_gang(
    api: Api, kubeconfig: Path, nodes: dict[str, Json], users: list[str], found: list[Finding]
) -> Finding:
    usable = sorted(name for name, node in nodes.items() if kubernetes.takes_jobs(node))
    if any(finding.level == Level.FAULT for finding in found):
        return Finding("gang", Level.WARNING, "Not run while there are faults.", "Mend the faults above first.")
    if not (usable and users):
        fix = "Undrain a node, or add a user to cluster_users."
        return Finding("gang", Level.WARNING, "Not run: it needs a user, and a node that takes jobs.", fix)
    return gang.examine(Client(str(kubeconfig), f"user-{users[0]}"), usable, gang.platform_image(api))
