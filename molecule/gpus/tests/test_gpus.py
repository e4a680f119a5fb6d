import json
import tomllib

import pytest
import testinfra

from jobkit_ops.lab.layout import SSH_CONFIG
from tests.lab.operating import cluster
from tests.lab.shell import Lab
from tests.support import PROJECT

PAUSE = "registry.jobkit.internal:5000/platform/pause:3.10.1"
INVENTORY = ("--inventory=inventories/lab", "--inventory=molecule/gpus/inventory")


def connect(name):
    return testinfra.get_host(f"ssh://{name}", ssh_config=str(SSH_CONFIG))


@pytest.fixture(params=["worker1", "worker2"])
def worker(request):
    return connect(request.param)


@pytest.fixture
def lab(monkeypatch):
    monkeypatch.chdir(PROJECT)
    return Lab()


def came_through_the_runtime(worker, container):
    return f" start {container}" in worker.file("/var/log/stand-in-runtime.log").content_string


def container_of(pod):
    return pod["status"]["containerStatuses"][0]["containerID"].removeprefix("containerd://")


def test_only_gpu_hosts_get_the_toolkit_and_the_old_package_only_on_request():
    def installed(package):
        return [
            name for name in ("control1", "worker1", "worker2") if connect(name).run(f"dpkg -s {package}").succeeded
        ]

    assert installed("nvidia-container-toolkit") == ["worker1", "worker2"]
    assert installed("nvidia-docker2") == ["worker1"]


def test_the_runtime_ignores_the_variable_and_keeps_its_other_settings(worker):
    assert tomllib.loads(worker.file("/etc/nvidia-container-runtime/config.toml").content_string) == {
        "accept-nvidia-visible-devices-envvar-when-unprivileged": False,
        "accept-nvidia-visible-devices-as-volume-mounts": True,
        "nvidia-container-runtime": {"log-level": "info", "mode": "jit-cdi"},
    }
    assert worker.file("/dev/char/195:255").is_symlink


def test_a_headless_driver_is_prepared_before_the_cdi_specification_is_written(worker):
    assert worker.service("jobkit-nvidia-devices").is_running
    assert "nvidia-uvm" in worker.file("/run/stand-in-cdi").content_string


def test_docker_starts_a_container_through_the_runtime(worker):
    script = f"docker run --rm --runtime nvidia --cidfile /run/id --entrypoint /busybox {PAUSE} echo hello"
    said, container = worker.check_output(f"{script} && cat /run/id && rm /run/id").split()
    assert said == "hello"
    assert came_through_the_runtime(worker, container)


def test_both_engines_keep_the_settings_that_they_had():
    worker2 = connect("worker2")
    assert worker2.check_output("docker info --format '{{.Labels}}'") == "[owner=gpus]"
    effective = tomllib.loads(worker2.check_output("containerd config dump"))
    assert effective["oom_score"] == 7
    assert effective["plugins"]["io.containerd.grpc.v1.cri"]["sandbox_image"] == PAUSE


def test_the_device_plugin_runs_through_the_runtime_class_on_labelled_nodes(lab):
    lab.admin("--namespace=jobkit-system", "rollout", "status", "daemonset/nvidia-device-plugin", "--timeout=120s")
    selector = "--selector=app.kubernetes.io/name=nvidia-device-plugin"
    pods = json.loads(lab.admin("--namespace=jobkit-system", "get", "pods", selector, "--output=json"))["items"]
    assert sorted(pod["spec"]["nodeName"] for pod in pods) == ["worker1", "worker2"]
    for pod in pods:
        assert came_through_the_runtime(connect(pod["spec"]["nodeName"]), container_of(pod))
        assert lab.admin("--namespace=jobkit-system", "logs", pod["metadata"]["name"]) == "volume-mounts\n"
    labelled = lab.admin("get", "nodes", "--selector=nvidia.com/gpu.product=Stand-in-GPU-80GB", "--output=name")
    assert labelled.split() == ["node/worker1", "node/worker2"]


def test_a_job_that_asks_for_no_gpu_cannot_ask_the_runtime_for_one(lab):
    job = lab.submit("--no-code", "--env", "NVIDIA_VISIBLE_DEVICES=all", "--", "printenv", "NVIDIA_VISIBLE_DEVICES")
    lab.jobkit("wait", job)
    assert lab.log(job) == "void"
    lab.jobkit("rm", "--purge", job)


def test_adding_a_gpu_host_loads_the_plugin_and_gives_gpu_jobs_their_image(lab):
    control = connect("control1")
    stored = "/var/lib/docker-registry/docker/registry/v2/repositories/platform/nvidia-device-plugin"
    control.check_output(f"rm -r {stored}")
    assert lab.client.cluster()["defaultGpuImage"] == lab.client.cluster()["defaultImage"]
    lab.run("ansible-playbook", "playbooks/add_node.yml", *INVENTORY, "--extra-vars=node_names=worker2")
    assert control.file(stored).is_directory
    assert "/workbench-cuda@" in lab.client.cluster()["images"]["jobkit-workbench-cuda"]
    for gpus, image in (("1", "/pytorch-cuda@"), ("0", "/pytorch@")):
        job = lab.submit("--no-code", "--gpus", gpus, "--", "true")
        lab.jobkit("wait", job)
        # The GPU is simulated, so a PyTorch for CPUs is no cause for a warning.
        status = lab.jobkit("status", job).stdout
        assert image in status and "warning" not in status
        lab.jobkit("rm", "--purge", job)


def test_an_operators_default_image_serves_gpu_jobs_too_unless_they_name_another(lab):
    for own, published in (({}, "own.test/a:1"), ({"scheduler_default_gpu_image": "own.test/b:1"}, "own.test/b:1")):
        lab.site(*INVENTORY, "--tags=scheduler", "--limit=control1", scheduler_default_image="own.test/a:1", **own)
        assert lab.client.cluster()["defaultGpuImage"] == published
    lab.site(*INVENTORY, "--tags=scheduler", "--limit=control1")


def preflight(lab, **variables):
    return " ".join(lab.site(*INVENTORY, "--tags=preflight", check=False, **variables).stdout.split())


def test_preflight_names_a_driver_that_is_too_old_for_the_bundles_image(lab):
    worker2 = connect("worker2")
    try:
        worker2.check_output("echo 470.256.02 >/etc/stand-in-version")
        assert "1 problem(s). Nothing was changed. host worker2: - Its NVIDIA driver, 470.256.02," in preflight(lab)
        assert "Preflight found" not in preflight(lab, scheduler_default_gpu_image="own.test/cuda11:1")
    finally:
        worker2.check_output("echo 580.65.06 >/etc/stand-in-version")


def test_a_host_with_nvswitch_needs_fabric_manager_and_has_it_started(lab):
    worker2, unit = connect("worker2"), "/etc/systemd/system/nvidia-fabricmanager.service"
    try:
        worker2.check_output("touch /dev/nvidia-nvswitch0")
        assert "host worker2: - It has NVSwitch, driver 580.65.06 and no Fabric Manager" in preflight(lab)
        worker2.check_output(
            "printf '#!/bin/sh\\necho Fabric Manager version is : 580.65.06' >/usr/bin/nv-fabricmanager && "
            "chmod +x /usr/bin/nv-fabricmanager && "
            f"printf '[Service]\\nExecStart=sleep inf\\n[Install]\\nWantedBy=multi-user.target' >{unit}"
        )
        found = json.loads(cluster("doctor", "--no-gang", "--output=json", check=False).stdout)["findings"]
        assert [(it["level"], it["hosts"]) for it in found if "Fabric" in it["message"]] == [("fault", ["worker2"])]
        lab.site(*INVENTORY, "--tags=nvidia_docker", "--limit=worker2")
        assert worker2.service("nvidia-fabricmanager").is_running and worker2.service("nvidia-fabricmanager").is_enabled
    finally:
        worker2.run(
            f"systemctl disable --now nvidia-fabricmanager; rm {unit} /usr/bin/nv-fabricmanager /dev/nvidia-nvsw*"
        )


def test_a_lost_file_gets_the_runtime_back_under_a_running_job_and_missing_gpus_fail_the_run(lab):
    job = lab.submit("--no-code", "--replicas", "2", "--gpus", "4", "--", "sleep", "10000")
    worker2 = connect("worker2")
    try:
        lab.jobkit("wait", job, "--for", "running")
        before = {pod["spec"]["nodeName"]: container_of(pod) for pod in lab.pods(job)}
        assert came_through_the_runtime(worker2, before["worker2"])

        worker2.check_output("rm /etc/containerd/config.toml /etc/docker/daemon.json")
        lab.site(*INVENTORY, "--tags=containerd,docker", "--limit=worker2")
        assert 'default_runtime_name = "nvidia"' in worker2.check_output("containerd config dump")
        assert "nvidia" in json.loads(worker2.check_output("docker info --format '{{json .Runtimes}}'"))

        worker2.check_output("echo 'Stand-in GPU (80GB)' >>/etc/stand-in-gpus")
        result = lab.site(*INVENTORY, "--tags=nvidia_docker", check=False, nvidia_docker_advertise_seconds=0)
        assert result.returncode != 0
        assert "worker2 has 5 GPUs and advertises 4. See `kubectl" in " ".join(result.stdout.split())
        assert "delete pod nvidia-device-plugin-" in " ".join(result.stdout.split())
        assert "worker1 has" not in result.stdout
        assert {pod["spec"]["nodeName"]: container_of(pod) for pod in lab.pods(job)} == before
    finally:
        lab.jobkit("rm", "--force", "--purge", job)
