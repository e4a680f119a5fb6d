import asyncio
import json
import stat

import pyhelm3
import requests

from jobkit_ops.lab.layout import LAB, SHARED

PAUSE = "registry.jobkit.internal:5000/platform/pause:3.10.1"


def pod(name, node, script, **spec):
    container = {"name": "main", "image": PAUSE, "command": ["/busybox", "sh", "-c", script]}
    if "volumes" in spec:
        container["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
    spec |= {"nodeName": node, "restartPolicy": "Never", "terminationGracePeriodSeconds": 1, "containers": [container]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"check": name}}, "spec": spec}


def output_of(kubectl, manifest):
    name = manifest["metadata"]["name"]
    kubectl("create -f -", manifest)
    kubectl(f"wait pod/{name} --for=jsonpath={{.status.phase}}=Succeeded --timeout=120s")
    output = kubectl(f"logs {name}")
    kubectl(f"delete pod {name}")
    return output


def test_nodes_are_ready_and_workers_advertise_simulated_gpus(kubectl):
    nodes = json.loads(kubectl("get nodes -o json"))["items"]
    gpus = {node["metadata"]["name"]: node["status"]["allocatable"].get("nvidia.com/gpu") for node in nodes}
    assert gpus == {"control1": None, "worker1": "4", "worker2": "4"}
    assert kubectl("wait nodes --all --for=condition=Ready").count("condition met") == 3


def test_the_api_server_is_reached_by_a_name_that_can_be_moved(control, worker):
    # kubeadm points the control host's own kubelet at its local API server.
    for file in (worker.file("/etc/kubernetes/kubelet.conf"), control.file("/etc/kubernetes/admin.conf")):
        assert "server: https://api.jobkit.internal:6443" in file.content_string


def test_a_pod_reaches_a_service_on_another_host_by_name(kubectl):
    kubectl("create -f -", pod("server", "worker1", "/busybox nc -ll -p 8080 -e /busybox echo answered"))
    kubectl("expose pod server --port 8080")
    ask = "until /busybox nc -w 2 server 8080 2>/dev/null; do /busybox sleep 0.2; done"
    assert output_of(kubectl, pod("client", "worker2", ask)) == "answered"
    kubectl("delete service/server pod/server")


def test_the_default_class_shares_a_volume_between_hosts_and_archives_it(kubectl):
    spec = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}
    kubectl(
        "create -f -",
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "check"}, "spec": spec},
    )
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "check"}}]
    output_of(kubectl, pod("writer", "worker1", "echo shared > /data/file", volumes=volumes))
    assert output_of(kubectl, pod("reader", "worker2", "/busybox cat /data/file", volumes=volumes)) == "shared"
    volume = kubectl("get pvc check -o jsonpath={.spec.volumeName}")
    kubectl("delete pvc check")
    kubectl(f"wait pv/{volume} --for=delete --timeout=120s")
    (archived,) = SHARED.glob(f"jobkit-volumes/archived-*{volume.removeprefix('pvc-')}/file")
    assert archived.read_text() == "shared\n"


def test_the_charts_are_deployed_helm_releases():
    async def statuses():
        helm = pyhelm3.Client(executable=str(LAB / "bin/helm"), kubeconfig=LAB / "admin.kubeconfig")
        releases = await helm.list_releases(namespace="jobkit-system")
        return {release.name: (await release.current_revision()).status.value for release in releases}

    assert asyncio.run(statuses()) == {
        f"jobkit-{name}": "deployed" for name in ("agent", "gateway", "portal", "scheduler", "storage", "users")
    }


def test_the_gateway_answers_with_the_certificate_that_users_are_given(kubectl, tmp_path):
    published = json.loads(kubectl("get configmap jobkit-gateway --namespace=jobkit-system --output=json"))["data"]
    (tmp_path / "ca.crt").write_text(published["ca.crt"])
    assert (
        requests.get(f"{published['url']}/demo/absent/", verify=str(tmp_path / "ca.crt"), timeout=60).status_code == 404
    )


def test_the_first_user_has_a_private_kubeconfig_and_a_volume(kubectl):
    assert stat.S_IMODE((LAB / "users/demo.kubeconfig").stat().st_mode) == 0o600
    assert kubectl("--namespace user-demo get pvc jobkit-volume -o jsonpath={.status.phase}") == "Bound"


def test_the_kubelet_spares_a_supervisor_and_gives_pods_no_swap(kubectl):
    settings = json.loads(kubectl("get --raw /api/v1/nodes/worker1/proxy/configz"))["kubeletconfig"]
    assert settings["singleProcessOOMKill"] is True
    assert (settings["failSwapOn"], settings["memorySwap"]) == (False, {"swapBehavior": "NoSwap"})
