"""The doctor's judgement of faults that the lab cannot have, or that are slow to stage there."""

import pytest

from jobkit_ops.cluster import doctor
from jobkit_ops.cluster.doctor import hosts, kubernetes
from jobkit_ops.cluster.doctor.findings import as_text
from tests.control_host import KEY, PUBLIC_KEY

TIMER, RUN = {"UnitFileState": "enabled", "ActiveState": "active"}, {"ExecMainStatus": "0"}
MAINTENANCE = {
    "backup_dir": "/backups",
    "backups": ["20260101T030000Z"],
    "backups_on_own_disk": False,
    "copy_hosts": [],
    "has_plain": False,
    "public_key": PUBLIC_KEY,
    "latest_public_key": PUBLIC_KEY,
    "timers": {"backup": TIMER},
    "runs": {"backup": RUN},
}
SURVEY = {
    "stopped": [],
    "shared_mount_works": True,
    "dns_error": "",
    "registry_error": "",
    "certificate_days": {"/etc/kubernetes/pki/apiserver.crt": 200},
    "gpus": 0,
    "disk_free_share": 0.5,
    "disk_free_gib": 100,
    "maintenance": MAINTENANCE,
}


@pytest.fixture(autouse=True)
def _operators_key(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "backup.key").write_text(KEY)


def report(is_control=False, **survey):
    settings = {"simulated_gpus": 0, "shared_mount": "/mnt/shared", "state_dir": "/nonexistent", "error": ""}
    settings |= {"backup_key_file": "backup.key", "backup_copies": {}}
    return {"survey": SURVEY | survey, "is_control": is_control, "gpu_count": "auto", **settings}


def node(capacity=None, allocatable=None, ready="True", version="v1.34.3", **spec):
    status = {
        "capacity": capacity or {},
        "allocatable": allocatable or capacity or {},
        "conditions": [{"type": "Ready", "status": ready}],
        "nodeInfo": {"kubeletVersion": version},
    }
    return {"spec": spec, "status": status}


def troubles(reports):
    return [finding for finding in hosts.examine(reports) if finding.level != "ok"]


@pytest.mark.parametrize(
    ("survey", "check", "level", "fix"),
    [
        ({"stopped": ["kubelet"]}, "hosts", "fault", "journalctl -u kubelet"),
        ({"stopped": ["nvidia-fabricmanager"]}, "hosts", "fault", "names the version to install"),
        ({"disk_free_gib": 8}, "hosts", "warning", "clean-registry"),
        ({"disk_free_share": 0.1}, "hosts", "warning", "clean-registry"),
        ({"dns_error": "timed out"}, "dns", "fault", "coredns"),
        ({"registry_error": "refused"}, "registry", "fault", "firewall"),
        ({"certificate_days": {"/etc/kubernetes/admin.conf": -1}}, "certificates", "fault", "renew-certificates"),
        ({"certificate_days": {"/var/lib/kubelet/pki/a.pem": 3}}, "certificates", "fault", "restart kubelet"),
        ({"maintenance": None}, "maintenance", "fault", "--tags maintenance"),
        (
            {"maintenance": MAINTENANCE | {"runs": {"backup": {"ExecMainStatus": "1"}}}},
            "maintenance",
            "fault",
            "journal",
        ),
        ({"maintenance": MAINTENANCE | {"backups": []}}, "maintenance", "warning", "cluster backup"),
        ({"maintenance": MAINTENANCE | {"backups_on_own_disk": True}}, "maintenance", "warning", "another machine"),
        ({"maintenance": MAINTENANCE | {"has_plain": True}}, "maintenance", "fault", "--tags maintenance"),
        ({"maintenance": MAINTENANCE | {"public_key": ""}}, "maintenance", "fault", "--tags maintenance"),
        ({"maintenance": MAINTENANCE | {"public_key": "age1other"}}, "maintenance", "fault", "Copy backup.key"),
        ({"maintenance": MAINTENANCE | {"latest_public_key": "age1old"}}, "maintenance", "fault", "cluster backup"),
    ],
)
def test_each_trouble_of_a_host_has_a_fix(survey, check, level, fix):
    assert troubles({"head": report(True)}) == []
    (finding,) = troubles({"head": report(True, **survey)})
    assert (finding.check, finding.level, finding.hosts) == (check, level, ["head"])
    assert fix in finding.fix


@pytest.mark.parametrize(
    ("own_disk", "copies", "level", "message"),
    [
        (True, {"gpu1": ["20260101T030000Z"]}, "ok", "gpu1 has a copy"),
        (True, {"gpu1": ["20251231T030000Z"]}, "fault", "would be lost with this host: gpu1 has no whole copy"),
        (True, {}, "fault", "gpu1 was not reached"),
        (False, {"gpu1": []}, "warning", "lacks a copy"),
    ],
)
def test_the_copy_of_the_backups_is_judged_by_what_it_holds(own_disk, copies, level, message):
    state = MAINTENANCE | {"backups_on_own_disk": own_disk, "copy_hosts": ["gpu1"]}
    found = hosts.examine({"head": report(True, maintenance=state) | {"backup_copies": copies}})
    (finding,) = (finding for finding in found if finding.check == "maintenance")
    assert (finding.level, message in finding.message) == (level, True)


def test_hosts_with_the_same_fault_share_a_line():
    reports = {"head": report(True), **{f"gpu{n}": report(shared_mount_works=False) for n in (2, 1)}}
    first, second = as_text(troubles(reports)).splitlines()
    assert first.split()[:4] == ["FAULT", "shared-mount", "gpu1,", "gpu2:"]
    assert second.split()[0] == "Fix:"


def test_with_no_host_and_no_api_server_the_doctor_still_reports():
    found = doctor.examine({"head": report(True) | {"survey": None, "error": "No route to host"}}, run_gang=True)
    assert [(finding.check, finding.level) for finding in found] == [("hosts", "fault"), ("api", "fault")]
    assert "jobkit cluster restore" in found[0].fix


@pytest.mark.parametrize(
    ("on_the_bus", "capacity", "allocatable", "message"),
    [
        (8, {"nvidia.com/gpu": "8"}, None, None),
        (8, {}, None, "It advertises 0 of its 8 GPUs."),
        (7, {"nvidia.com/gpu": "8"}, {"nvidia.com/gpu": "7"}, "It advertises 7 of its 8 GPUs."),
        (2, {"nvidia.com/gpu": "8"}, None, None),  # time slices
        (8, {"nvidia.com/mig-1g.10gb": "56"}, None, None),
    ],
)
def test_a_node_must_advertise_the_gpus_that_it_has(on_the_bus, capacity, allocatable, message):
    problems = kubernetes.gpu_problems({"gpu1": node(capacity, allocatable)}, {"gpu1": report(gpus=on_the_bus)})
    assert [problem.message for problem in problems] == ([message] if message else [])


def test_a_card_that_was_marked_unhealthy_comes_back_only_with_a_new_plugin():
    nodes = {"gpu1": node({"nvidia.com/gpu": "8"}, {"nvidia.com/gpu": "7"})}
    (problem,) = kubernetes.gpu_problems(nodes, {"gpu1": report(gpus=8)})
    assert "jobkit cluster test-node" in problem.fix


def test_only_real_gpus_are_tried():
    nodes = {"real": node({"nvidia.com/gpu": "8"}), "simulated": node({"nvidia.com/gpu": "8"}), "none": node()}
    reports = {"real": report(), "simulated": report() | {"simulated_gpus": 8}, "none": report()}
    assert list(kubernetes.with_real_gpus(nodes, reports)) == ["real"]


def test_nodes_are_compared_with_the_inventory_and_the_control_plane():
    nodes = {"down": node(ready="Unknown"), "old": node(version="v1.33.4"), "drained": node(unschedulable=True)}
    reports = {name: report() for name in (*nodes, "new")}
    problems = kubernetes.node_problems({**nodes, "stranger": node()}, reports, "v1.34.3")
    assert {problem.host: problem.fix.split("`")[1] for problem in problems} == {
        "new": "jobkit cluster add-node NAME",
        "down": "jobkit cluster up",
        "old": "jobkit cluster upgrade",
        "drained": "jobkit cluster undrain NAME",
        "stranger": "jobkit cluster remove-node NAME",
    }
