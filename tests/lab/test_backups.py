"""Backups on real hosts: where they are, who can read them, and what a restore does to credentials."""

import secrets

import pytest

from jobkit_ops.lab.layout import LAB, SHARED
from tests.lab.operating import cluster, faults
from tests.support import eventually, refusal, run

pytestmark = pytest.mark.slow
BACKUPS, COPY = SHARED / "jobkit-backups", "/var/lib/jobkit-backups"
KEY, GUEST = LAB / "backup.key", LAB / "users/guest.kubeconfig"


def test_a_backup_is_encrypted_and_another_machine_has_a_copy(lab):
    planted = secrets.token_hex(16)
    lab.run("kubectl", "create", "secret", "generic", "planted", f"--from-literal=word={planted}")
    try:
        cluster("backup")
    finally:
        lab.run("kubectl", "delete", "secret", "planted")
    latest = max(BACKUPS.glob("*Z"))
    readable = run("grep", "-rlF", "-e", planted, "-e", "PRIVATE KEY", BACKUPS, check=False).stdout
    copied = lab.ssh("worker1", f"ls {COPY}", check=False)
    assert (readable, latest.name in copied) == ("", True)
    database = f"age --decrypt --identity {KEY} {latest}/etcd.db.age"
    assert run("sh", "-c", f"{database} | grep -c {planted}").stdout != "0\n"
    assert "AGE-SECRET-KEY" not in lab.ssh("control1", "cat /etc/jobkit/*.json /etc/jobkit/backups/*; journalctl")

    assert "worker1 has a copy" in cluster("doctor", "--no-gang", check=False).stdout
    lab.ssh("worker1", f"rm -r {COPY}/{latest.name}")
    assert [fault["message"] for fault in faults("--no-gang")] == [
        f"The latest backup, {latest.name}, would be lost with this host: worker1 has no whole copy."
    ]
    lab.ssh("control1", "systemctl start jobkit-copy-backups")
    assert latest.name in lab.ssh("worker1", f"ls {COPY}")


def test_a_newly_named_host_gets_the_backups_at_once(lab):
    if not list(BACKUPS.glob("*Z")):
        cluster("backup")
    try:
        lab.site("--tags=maintenance", maintenance_copy_hosts=["worker2"])
        assert "worker2 has a copy" in cluster("doctor", "--no-gang").stdout
    finally:
        lab.site("--tags=maintenance")
        lab.ssh("worker2", f"rm -rf {COPY}")


def test_a_backup_needs_no_docker_and_leaves_no_container(lab):
    before = set(BACKUPS.glob("*Z"))
    lab.ssh("control1", "DOCKER_HOST=unix:///run/no-docker.sock jobkit-maintenance backup")
    assert set(BACKUPS.glob("*Z")) - before
    assert "jobkit-etcd" not in lab.ssh("control1", "ctr --namespace=k8s.io containers list --quiet")


def test_without_the_key_nothing_is_restored_and_no_new_key_is_made(lab, tmp_path):
    if not list(BACKUPS.glob("*Z")):
        cluster("backup")
    elsewhere = ["-e", f"maintenance_backup_key_file={tmp_path}/backup.key"]
    assert "There is no key" in cluster("up", "--tags", "maintenance", *elsewhere, check=False).stderr
    assert "There is no key" in cluster("backup", *elsewhere, check=False).stderr
    assert not (tmp_path / "backup.key").exists()
    run("age-keygen", "--output", tmp_path / "backup.key")
    started = "systemctl show --property=ActiveEnterTimestamp kubelet"
    before = lab.ssh("control1", started)
    assert "another key" in cluster("restore", "--yes", *elsewhere, check=False).stderr
    assert lab.ssh("control1", started) == before


def test_the_copy_is_restored_and_a_replaced_kubeconfig_stays_dead(lab, tmp_path):
    def accepted(kubeconfig):
        return lab.run("kubectl", "--kubeconfig", kubeconfig, "get", "tj", check=False).returncode == 0

    def password(user):
        return lab.ssh("control1", f"cat /etc/jobkit/registry/accounts/{user}")

    leaked, demo = tmp_path / "leaked", (LAB / "users/demo.kubeconfig").read_text()
    leaked.write_text(GUEST.read_text())
    passwords = {user: password(user) for user in ("demo", "guest")}
    cluster("backup")
    cluster("replace-credentials", "guest")
    eventually(lambda: not accepted(leaked), "the old kubeconfig to be refused", pause=1)
    lab.ssh("control1", "rm -r /mnt/shared/jobkit-backups")

    assert "New credentials: guest" in cluster("restore", "--yes").stdout
    assert "does not accept your kubeconfig" in refusal(lab.jobkit("--kubeconfig", leaked, "ls", check=False))
    assert accepted(GUEST) and (LAB / "users/demo.kubeconfig").read_text() == demo
    assert [password(user) == old for user, old in passwords.items()] == [True, False]
    assert "dns" not in [fault["check"] for fault in faults("--no-gang")]
