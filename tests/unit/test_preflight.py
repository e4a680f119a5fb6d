from copy import deepcopy

import pytest

from jobkit_ops.bundle import manifest
from jobkit_ops.preflight import report
from tests.support import PROJECT


def host(address):
    survey = {
        "release": "debian-13",
        "architecture": "x86_64",
        "systemd": True,
        "swap": [],
        "free_gib": 100,
        "clock_offset": 0.4,
        "addresses": ["127.0.0.1", address],
        "routes": [{"device": "eth0", "network": "192.0.2.0/255.255.255.0", "gateway": False}],
        "listeners": [{"port": 22, "program": "sshd", "unit": "ssh.service"}],
        "shared_mounted": True,
        "docker_settings_error": "",
        "hosts_file_managed": False,
        "api_server": "",
        "control_plane": {},
    }
    return {
        "survey": survey,
        "address": address,
        "edits_hosts_file": True,
        "free_gib": 20,
        "swap_allowed": False,
        "clock_skew_seconds": 30,
    }


@pytest.fixture
def site(tmp_path):
    (tmp_path / "kubelet").write_text("whole")
    manifest.write(tmp_path, {"packages": {"debian-13": {}}, "kubernetes": "v1.34.3"})
    cluster = {
        "control": ["head"],
        "workers": ["gpu1"],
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
    ({"release": "centos-7"}, "runs centos-7"),
    ({"architecture": "aarch64"}, "is aarch64"),
    ({"systemd": False}, "does not run systemd"),
    ({"swap": ["/swapfile"]}, "swapoff -a"),
    ({"free_gib": 3}, "3 GiB free"),
    ({"clock_offset": -300}, "-300 s"),
    ({"addresses": ["192.0.2.99"]}, "Set cluster_address"),
    ({"routes": [{"device": "tun0", "network": "10.0.0.0/255.0.0.0", "gateway": True}]}, "10.0.0.0/8 on tun0"),
    ({"listeners": [{"port": 5000, "program": "flask", "unit": ""}]}, "Port 5000 is taken by flask"),
    ({"routes": []}, "reaches gpu1 only through a router"),
    ({"hosts_file_managed": True}, "cloud-init"),
    ({"shared_mounted": False}, "Nothing is mounted at /mnt/shared"),
    ({"docker_settings_error": "line 2"}, "daemon.json"),
    ({"api_server": "other.example"}, "belongs to the cluster at other.example"),
    ({"control_plane": {"kubernetesVersion": "v1.33.4"}}, "cannot change that to v1.34.3"),
]
INVENTORY_FAULTS = [
    ({"control": ["head", "gpu1"]}, "exactly one host"),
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


@pytest.mark.parametrize(("fault", "message"), HOST_FAULTS)
def test_each_host_fault_is_found(site, fault, message):
    site[0]["head"]["survey"].update(fault)
    assert message in report(*site).partition("host head:")[2]


@pytest.mark.parametrize(("fault", "message"), INVENTORY_FAULTS)
def test_each_inventory_fault_is_found(site, fault, message):
    site[1].update(fault)
    assert message in report(*site).partition("inventory:")[2]


def test_every_problem_comes_in_one_report(site, tmp_path):
    hosts, cluster = deepcopy(site)
    hosts["head"]["survey"].update(swap=["/swapfile"], free_gib=1)
    hosts["gpu1"].update(survey=None, error="No route to host", address="192.0.2.10")
    (tmp_path / "kubelet").write_text("wh0le")
    text = report(hosts, cluster)
    assert text.startswith("Preflight found 5 problem(s)")
    assert f"{tmp_path}/kubelet is damaged" in text
    assert "No route to host" in text
    assert "head and gpu1 have the same address" in text
