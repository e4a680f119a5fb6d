"""containerd and Docker on hosts that are installed: their limits, what Ubuntu's packages lack, and upgrades."""

import json
import os
import resource
import shutil

import pytest

from tests.support import PROJECT

pytestmark = pytest.mark.slow
HOST = "worker2"
ENGINES = ("--tags", "containerd,docker,registry_trust", "--limit", f"control1,{HOST}")
ON_EVERY_WORKER = ["--no-code", "--replicas", "2", "--gpus", "4", "--", "sh", "-c", "echo up; sleep 10000"]
DROP_INS = "/etc/systemd/system/containerd.service.d"
# It installs the host's own packages again, as if they were of an earlier revision.
AGE_ENGINES = """
set -e
cd "$(mktemp -d)"
for name in containerd runc docker.io; do
  dpkg-deb --raw-extract /var/lib/jobkit/packages/"$name"_*.deb "$name"
  sed -i '/^Version:/s/$/~old/' "$name/DEBIAN/control"
  dpkg-deb -Znone --build "$name"
done
DEBIAN_FRONTEND=noninteractive dpkg --force-confold --force-depends --install ./*.deb
rm -r "$PWD"
"""


def limits_of_a_pod(lab):
    """Return the limits on open files and on locked KiB of a pod that is not root and has no capability."""
    rights = {"runAsUser": 1000, "capabilities": {"drop": ["ALL"]}}
    image = "registry.jobkit.internal:5000/platform/pause:3.10.1"
    command = ["/busybox", "sh", "-c", "ulimit -n; ulimit -l"]
    container = {"name": "main", "image": image, "command": command, "securityContext": rights}
    spec = json.dumps({"spec": {"nodeName": HOST, "containers": [container]}})
    lab.admin("run", "limits", f"--image={image}", "--restart=Never", f"--overrides={spec}")
    try:
        lab.admin("wait", "pod/limits", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=120s")
        return lab.admin("logs", "limits").split()
    finally:
        lab.admin("delete", "pod", "limits")


def altered_bundle(folder, **facts):
    bundle = shutil.copytree(PROJECT / ".bundle", folder / "bundle", copy_function=os.symlink)
    altered = json.loads((bundle / "manifest.json").read_text()) | facts
    for name in ("manifest.json", ".verified.json"):
        (bundle / name).unlink(missing_ok=True)
    (bundle / "manifest.json").write_text(json.dumps(altered))
    return bundle


def upgrade(lab, *words, check=True):
    return lab.run("ansible-playbook", "playbooks/upgrade.yml", *words, check=check)


def test_pods_inherit_containerds_limits_and_changing_them_stops_no_job(lab):
    """A lab host cannot go above this machine's hard limits, so lower ones show that a pod inherits them."""
    assert lab.ssh(HOST, "systemctl show --value --property=LimitMEMLOCK containerd") == "infinity\n"
    assert int(limits_of_a_pod(lab)[0]) >= min(65536, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    job = lab.submit(*ON_EVERY_WORKER)
    lab.jobkit("wait", job, "--for", "running")
    before = lab.containers(job)
    lab.ssh(HOST, f"printf '[Service]\\nLimitMEMLOCK=32K\\n' >{DROP_INS}/90-test.conf")
    try:
        lab.site(*ENGINES, containerd_open_files=4096)
        assert limits_of_a_pod(lab) == ["4096", "32"]
    finally:
        lab.ssh(HOST, f"rm {DROP_INS}/90-test.conf")
        lab.site(*ENGINES)
    assert lab.containers(job) == before


def test_the_engines_are_set_up_where_their_packages_made_no_folders_as_on_ubuntu(lab):
    files = "/etc/containerd/config.toml /etc/docker/daemon.json /etc/*/certs.d/*/*"
    before = lab.ssh(HOST, f"cat {files} && rm -r /etc/containerd /etc/docker")
    lab.site(*ENGINES)
    assert lab.ssh(HOST, f"cat {files}") == before


def test_a_kubernetes_that_containerd_cannot_serve_is_refused_before_any_change(lab, tmp_path):
    bundle = altered_bundle(tmp_path, kubernetes="v1.38.0")
    refused = upgrade(lab, "--extra-vars", f"cluster_bundle_dir={bundle}", check=False)
    assert refused.returncode and "Kubernetes 1.38.0 needs containerd 2.0 or newer, not 1.7" in refused.stdout
    assert refused.stdout.count("changed=0") == 3


def test_an_upgrade_replaces_old_engines_on_a_drained_node_and_leaves_the_others(lab):
    versions = "dpkg-query --show containerd runc docker.io"
    started = "systemctl show --value --property=MainPID containerd docker"
    current = lab.ssh(HOST, versions)
    lab.ssh(HOST, "sh", stdin=AGE_ENGINES)
    assert lab.ssh(HOST, versions).count("~old") == 3
    job = lab.submit(*ON_EVERY_WORKER)
    lab.jobkit("wait", job, "--for", "running")
    before = {host: lab.ssh(host, started).split() for host in ("worker1", HOST)}

    assert "gets the bundle's containerd, runc, docker.io" in upgrade(lab, "--check").stdout
    assert lab.ssh(HOST, versions).count("~old") == 3
    upgrade(lab)
    assert lab.ssh(HOST, versions) == current
    assert not set(lab.ssh(HOST, started).split()) & set(before[HOST])
    assert lab.ssh("worker1", started).split() == before["worker1"]
    lab.once_it_says(job, "up", attempt=2)
    assert lab.client.get(job).status.retries == 0
