from copy import deepcopy

import pytest

from jobkit_ops import gpus
from jobkit_ops.bundle import manifest
from jobkit_ops.preflight import report
from tests.support import PROJECT

NO_GPUS = {"products": [], "driver_installed": False, "driver_error": "", "fragile_containers": []}
A100 = {"products": ["A100"], "driver_version": "570.86.15", "architectures": ["8.0"]}
A100 |= {"nvswitch": False, "fabric_manager": ""}
CUDA_IMAGE = {"cuda": "12.8", "min_driver": "525.60", "architectures": ["7.0", "7.5", "8.0", "8.6", "9.0"]}


def host(address):
    survey = {
        "release": "debian-13",
        "architecture": "x86_64",
        "systemd": True,
        "free_gib": 100,
        "clock_offset": 0.4,
        "addresses": ["127.0.0.1", address],
        "routes": [{"device": "eth0", "network": "192.0.2.0/255.255.255.0", "gateway": False}],
        "listeners": [{"port": 22, "program": "sshd", "unit": "ssh.service"}],
        "shared_mounted": True,
        "shared_source": "nas:/srv/jobkit",
        "shared_has_files": False,
        "gpus": NO_GPUS,
        "docker_settings_error": "",
        "hosts_file_managed": False,
        "api_server": "",
        "was_node": False,
        "install_begun": False,
        "authority": "",
        "kubelet_drop_ins": [],
        "networks": ["/etc/cni/net.d/10-jobkit.conflist", "/etc/cni/net.d/87-podman.conflist"],
        "proxy_exemptions": {},
        "nameservers": ["192.0.2.1"],
        "control_plane": {},
    }
    return {
        "survey": survey,
        "address": address,
        "release": "",
        "packages": "",
        "gpus": {
            "count": 0,
            "setting": "auto",
            "install_driver": False,
            "protect_containers": True,
            "own_image": False,
        },
        "edits_hosts_file": True,
        "free_gib": 20,
        "clock_skew_seconds": 30,
    }


@pytest.fixture
def site(tmp_path):
    (tmp_path / "kubelet").write_text("whole")
    manifest.write(tmp_path, {"packages": {"debian-13": {}}, "images": {}, "kubernetes": "v1.34.3"})
    cluster = {
        "control": ["head"],
        "workers": ["gpu1"],
        "storage": [],
        "elastic": [],
        "storage_group": "storage",
        "existing_nfs_server": "",
        "nfs_source": "",
        "builtin_network": True,
        "forward_dns": True,
        "version_may_differ": False,
        "restoring": False,
        "registry_name": "registry.jobkit.internal",
        "control_group": "control",
        "worker_group": "workers",
        "bundle_dir": str(tmp_path),
        "roles_dir": str(PROJECT / "roles"),
        "variables": ["ansible_host", "cluster_users", "my_own_setting"],
        "pod_subnet": "10.244.0.0/16",
        "service_subnet": "10.96.0.0/16",
        "api_name": "api.jobkit.internal",
        "registry_ports": [5000, 5001],
        "shared_mount": "/mnt/shared",
        "users": [{"name": "trainer"}],
    }
    return {"head": host("192.0.2.10"), "gpu1": host("192.0.2.11")}, cluster


HOST_FAULTS = [
    ({"release": "centos-7"}, "runs centos-7, which has had no security fixes"),
    ({"release": "debian-11"}, "the roles know only debian-12, debian-13, rhel-9"),
    ({"release": "debian-12"}, "Build it with --os debian-12"),
    ({"release": "rocky-9.6"}, "no package of the registry"),
    ({"gpus": NO_GPUS | {"fragile_containers": ["abc"]}}, "abc got their GPUs from NVIDIA's legacy hook"),
    ({"architecture": "aarch64"}, "is aarch64"),
    ({"systemd": False}, "does not run systemd"),
    ({"free_gib": 3}, "3 GiB free"),
    ({"clock_offset": -300}, "-300 s"),
    ({"addresses": ["192.0.2.99"]}, "Set cluster_address"),
    ({"routes": [{"device": "tun0", "network": "10.0.0.0/255.0.0.0", "gateway": True}]}, "10.0.0.0/8 on tun0"),
    ({"listeners": [{"port": 5000, "program": "flask", "unit": ""}]}, "Port 5000 is taken by flask"),
    ({"routes": []}, "reaches gpu1 only through a router"),
    ({"nameservers": []}, "kubernetes_control_forward_dns: false"),
    ({"hosts_file_managed": True}, "cloud-init"),
    ({"shared_mounted": False}, "Nothing is mounted at /mnt/shared"),
    ({"docker_settings_error": "line 2"}, "daemon.json"),
    ({"api_server": "other.example"}, "belongs to the cluster at other.example"),
    ({"api_server": "192.0.2.10"}, "belongs to the cluster at 192.0.2.10"),
    ({"networks": ["/etc/cni/net.d/10-calico.conflist"]}, "10-calico.conflist, from another install"),
    ({"kubelet_drop_ins": ["10-kubeadm.conf"]}, "10-kubeadm.conf, from another install"),
    ({"control_plane": {"kubernetesVersion": "v1.33.4"}}, "cannot change that to v1.34.3"),
]
INVENTORY_FAULTS = [
    ({"control": ["head", "gpu1"]}, "exactly one host"),
    ({"storage": ["head", "gpu1"]}, "'storage' may have one host"),
    ({"storage": ["head"], "existing_nfs_server": "nas"}, "Keep one of the two"),
    ({"elastic": ["head"]}, "head is the control host, and cannot be elastic"),
    ({"elastic": ["gpu2"]}, "gpu2 is elastic, and is not in 'workers'"),
    ({"workers": []}, "gpu1 is in neither"),
    ({"pod_subnet": "10.96.0.0/12"}, "overlaps cluster_service_subnet"),
    ({"pod_subnet": "10.244.0.0/24"}, "too small for 2 hosts"),
    ({"pod_subnet": "172.17.0.0/16"}, "Docker's own network"),
    ({"service_subnet": "10.96"}, "not an IPv4 network"),
    ({"users": [{"name": "Two Words"}]}, "the name Two Words"),
    ({"users": [{"name": "a"}, {"name": "a"}]}, "has a 2 times"),
    ({"variables": ["cluster_pod_subnets"]}, "Did you mean cluster_pod_subnet?"),
]


def test_a_sound_site_has_no_report(site):
    assert report(*site) == ""


def test_a_node_without_its_kubelets_files_is_not_blamed_for_the_pod_networks_routes(site):
    survey = site[0]["head"]["survey"]
    survey["routes"].append({"device": "cni0", "network": "10.244.0.0/255.255.255.0", "gateway": False})
    assert "overlaps its route" in report(*site)
    survey["was_node"] = True
    assert report(*site) == ""


@pytest.mark.parametrize(("fault", "message"), HOST_FAULTS)
def test_each_host_fault_is_found(site, fault, message):
    site[0]["head"]["survey"].update(fault)
    assert message in report(*site).partition("host head:")[2]


@pytest.mark.parametrize(("fault", "message"), INVENTORY_FAULTS)
def test_each_inventory_fault_is_found(site, fault, message):
    site[1].update(fault)
    assert message in report(*site).partition("inventory:")[2]


@pytest.mark.parametrize(
    ("control", "restoring", "message"),
    [
        ("ours", False, ""),
        ("", False, "Run `jobkit cluster restore`"),
        ("", True, ""),
        ("theirs", False, "another certificate authority"),
        ("theirs", True, ""),
    ],
)
def test_a_joined_worker_needs_its_own_control_plane(site, control, restoring, message):
    hosts, cluster = site
    hosts["gpu1"]["survey"].update(api_server="api.jobkit.internal", install_begun=True, authority="ours")
    hosts["head"]["survey"]["authority"] = control
    text = report(hosts, cluster | {"restoring": restoring})
    assert message in text.partition("host gpu1:")[2]
    assert bool(text) == bool(message)


@pytest.mark.parametrize(
    ("place", "no_proxy", "missing"),
    [
        ("containerd.service.d", "", "registry.jobkit.internal"),
        ("containerd.service.d", "localhost, .internal", ""),
        ("containerd.service.d", "registry.jobkit.internal:5000", ""),
        ("containerd.service.d", "kit.internal", "registry.jobkit.internal"),
        ("/etc/environment", "jobkit.internal,10.244.0.0/24,10.96.0.0/12,192.0.2.10", "10.244.0.0/16,192.0.2.11"),
        ("/etc/environment", "*.jobkit.internal,10.0.0.0/8,192.0.2.0/24", ""),
        ("/etc/environment", "*", ""),
    ],
)
def test_a_proxy_must_leave_the_cluster_alone(site, place, no_proxy, missing):
    site[0]["head"]["survey"]["proxy_exemptions"] = {place: no_proxy}
    text = report(*site)
    assert f"Add {missing} to its no_proxy" in text if missing else text == ""


def test_a_workers_proxy_need_not_know_of_the_other_nodes(site):
    site[0]["gpu1"]["survey"]["proxy_exemptions"] = {"/etc/environment": ".jobkit.internal"}
    assert report(*site) == ""


def test_every_problem_comes_in_one_report(site, tmp_path):
    hosts, cluster = deepcopy(site)
    hosts["head"]["survey"].update(clock_offset=99, free_gib=1)
    hosts["gpu1"].update(survey=None, error="No route to host", address="192.0.2.10")
    (tmp_path / "kubelet").write_text("wh0le")
    text = report(hosts, cluster)
    assert text.startswith("Preflight found 5 problem(s)")
    assert f"{tmp_path}/kubelet is damaged" in text
    assert "No route to host" in text
    assert "head and gpu1 have the same address" in text


def test_centos_7_is_named_although_no_module_can_run_there(site):
    site[0]["gpu1"].update(survey=None, error="/usr/bin/python3: not found", release="centos-7")
    assert "Its 3.10 kernel is too old" in report(*site)


def test_a_worker_of_the_rhel_family_needs_no_packages_in_the_bundle(site):
    site[0]["gpu1"]["survey"]["release"] = "almalinux-9.4"
    assert report(*site) == ""


def test_only_nodes_on_the_built_in_network_must_share_a_subnet(site):
    hosts, cluster = site
    hosts["nas"] = host("198.51.100.1")
    assert report(hosts, cluster | {"storage": ["nas"]}) == ""
    cluster["workers"].append("nas")
    assert "reaches nas only through a router" in report(hosts, cluster)
    assert report(hosts, cluster | {"builtin_network": False}) == ""


@pytest.mark.parametrize(
    ("found", "message"),
    [
        ({}, ""),
        ({"shared_mounted": False, "shared_source": ""}, ""),
        ({"shared_source": "", "shared_has_files": True}, "the NFS mount would hide"),
        ({"shared_source": "old:/data"}, "old:/data is mounted at /mnt/shared, where nas:/srv/jobkit belongs"),
    ],
)
def test_nfs_is_mounted_only_where_it_hides_nothing(site, found, message):
    site[0]["gpu1"]["survey"].update(found)
    text = report(site[0], site[1] | {"nfs_source": "nas:/srv/jobkit"})
    assert message in text
    assert bool(text) == bool(message)


@pytest.mark.parametrize(
    ("found", "settings", "message"),
    [
        (A100, {}, ""),
        (A100 | {"driver_version": "525.60.13", "architectures": ["8.9"]}, {}, ""),
        (A100 | {"driver_version": "1000.1", "architectures": []}, {}, ""),
        (A100 | {"driver_version": "470.256.02"}, {}, "470.256.02, is too old for the CUDA 12.8"),
        (A100 | {"driver_version": "525.53"}, {}, "Install 525.60 or newer"),
        (A100 | {"architectures": ["6.1", "8.0", "12.0"]}, {}, "compute capability 6.1 and 12.0,"),
        (A100 | {"driver_version": "470.256.02", "architectures": ["6.1"]}, {"own_image": True}, ""),
        (A100 | {"nvswitch": True, "fabric_manager": "570.86.15"}, {}, ""),
        (A100 | {"nvswitch": True, "fabric_manager": ""}, {"own_image": True}, "Manager at exactly 570.86.15"),
        (A100 | {"nvswitch": True, "fabric_manager": "570.86.10"}, {}, "570.86.15 and Fabric Manager 570.86.10"),
        (A100 | {"nvswitch": True, "fabric_manager": ""}, {"count": 0}, ""),
        ({}, {}, "no driver"),
        ({}, {"install_driver": True}, ""),
        ({}, {"count": 0}, ""),
        ({"driver_installed": True, "driver_error": "version mismatch"}, {"install_driver": True}, "version mismatch"),
        (A100, {"setting": "all"}, "Write auto or a number"),
    ],
)
def test_a_gpu_host_needs_a_driver_that_answers_and_suits_the_image_and_the_switches(
    site, tmp_path, found, settings, message
):
    gpu1 = site[0]["gpu1"]
    gpu1["gpus"]["count"] = 1
    assert "Build it with --nvidia" in report(*site)
    (tmp_path / "manifest.json").unlink()
    (tmp_path / ".verified.json").unlink()
    packages, images = {"debian-13": {}, "nvidia": {}}, {"pytorch-cuda": CUDA_IMAGE}
    manifest.write(tmp_path, {"packages": packages, "images": images, "kubernetes": "v1.34.3"})
    gpu1["survey"]["gpus"] = NO_GPUS | found
    gpu1["gpus"].update(settings)
    assert message in report(*site)
    assert bool(report(*site)) == bool(message)


def test_a_bundle_without_the_cuda_image_asks_nothing_of_the_driver():
    settings = host("192.0.2.11")["gpus"] | {"count": 1}
    found = NO_GPUS | A100 | {"driver_version": "470.256.02"}
    assert not list(gpus.problems(found, settings, {"packages": {"nvidia": {}}, "images": {}}))


def test_an_inventory_may_still_allow_swap(site):
    site[1]["variables"].append("preflight_swap_allowed")
    assert report(*site) == ""


def test_a_number_with_a_unit_is_reported_before_its_role_runs(site):
    hosts, cluster = site
    settings = {"scheduler_keep_jobs_days": "30d", "scheduler_log_limit_mib": "16", "agent_privileged": "maybe"}
    found = report(hosts, cluster | {"variables": list(settings)}, settings)
    assert "found 2 problem(s)" in found
    assert "scheduler_keep_jobs_days is '30d'. Write a number, with no unit." in found
