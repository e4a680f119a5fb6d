import json
import subprocess

import pytest

from jobkit_ops.bundle import manifest
from jobkit_platform.provisioner.__main__ import PROVISIONER, VOLUMES
from tests import vm
from tests.api.control_plane import ControlPlane
from tests.support import PROJECT, eventually

CONVERGE = "molecule/nfs/converge.yml"
FOLDER = "/mnt/shared/jobkit-volumes"
CLAIMS = "/api/v1/namespaces/default/persistentvolumeclaims"


def mounted(host):
    return host.run("findmnt --noheadings --raw --output SOURCE,FSTYPE /mnt/shared").stdout.strip()


@pytest.fixture
def api(node, tmp_path):
    """A real API server on this machine, and the provisioner from the bundle's image on the NFS client."""
    ssh = ["ssh", "-F", vm.NFS.ssh_config, "node"]
    _manifest, _settings, _debian, *layers = manifest.read(PROJECT / ".bundle")["images"]["jobkit"]["blobs"]
    for layer in layers:
        with (PROJECT / ".bundle/images/blobs/sha256" / layer).open("rb") as archive:
            subprocess.run([*ssh, "tar --extract --directory / ./opt"], stdin=archive, check=True)
    plane, provisioner = ControlPlane(tmp_path), None
    try:
        plane.start_bare()
        kubeconfig = plane.tool("kubectl", "config", "view", "--flatten", "--output=json").stdout
        port = json.loads(kubeconfig)["clusters"][0]["cluster"]["server"].rpartition(":")[2]
        node.check_output("echo %s >/root/kubeconfig", kubeconfig)
        start = f"KUBECONFIG=/root/kubeconfig /opt/conda/bin/python -m jobkit_platform.provisioner {FOLDER} archive"
        provisioner = subprocess.Popen([*ssh, "-tt", f"-R{port}:127.0.0.1:{port}", start], stdin=subprocess.PIPE)
        yield plane.api
    finally:
        if provisioner:
            provisioner.kill()
            provisioner.communicate()
        plane.stop()


def test_the_export_is_a_disk_of_its_own_mounted_over_nfs_4(nas, node):
    assert nas.mount_point("/srv/jobkit").device == "/dev/vdb"
    assert mounted(node) == "10.214.0.2:/srv/jobkit nfs4"
    assert {"hard", "nosuid", "nodev"} < set(node.mount_point("/mnt/shared").options)


def test_a_host_outside_the_cluster_cannot_mount_it(nas):
    # The storage host is no node, and its own firewall does not stand in its way.
    refused = nas.run("mount -t nfs -o nfsvers=4,retry=0 10.214.0.2:/srv/jobkit /media")
    assert refused.failed
    assert "denied" in refused.stderr or "No such file" in refused.stderr


def test_firewalld_stays_on_and_admits_the_cluster_and_users_only(nas, node):
    node.check_output("ip address replace 10.214.0.99/24 dev $(ip -o route get 10.214.0.2 | cut -d' ' -f3)")
    connect = "import socket; socket.create_connection(('10.214.0.2', 2049), 30, ('{}', 0))"
    assert node.run("python3 -c %s", connect.format("10.214.0.3")).succeeded
    assert "No route to host" in node.run("python3 -c %s", connect.format("10.214.0.99")).stderr
    assert set(node.check_output("firewall-cmd --list-ports").split()) == {
        f"{n}/tcp" for n in (5000, 5001, 6443, 30443, 30444, 30445)
    }
    assert nas.check_output("firewall-cmd --list-ports") == ""


def test_root_and_others_share_a_provisioned_folder_and_deleting_its_claim_archives_it(api, nas, node):
    storage_class = {"metadata": {"name": "shared"}, "provisioner": PROVISIONER}
    api.call("POST", "/apis/storage.k8s.io/v1/storageclasses", storage_class)
    # There is no controller manager, so this test adds the annotation and releases the volume.
    metadata = {"name": "data", "annotations": {"volume.kubernetes.io/storage-provisioner": PROVISIONER}}
    spec = {"accessModes": ["ReadWriteMany"], "storageClassName": "shared", "resources": {"requests": {"storage": "1"}}}
    api.call("POST", CLAIMS, {"metadata": metadata, "spec": spec})
    (volume,) = eventually(lambda: api.call("GET", VOLUMES)["items"], "the provisioner", 400, pause=1)
    folder = volume["spec"]["hostPath"]["path"]

    # As in a pod: root binds the folder, and the user never passes through its closed parent.
    as_user = "setpriv --reuid=1234 --regid=1234 --clear-groups"
    as_pod = f"mount --bind {folder} /media && echo root >/media/a && {as_user} sh -c 'cat /media/a >/media/b'"
    node.check_output("unshare --mount sh -c %s", as_pod)
    assert node.run(f"{as_user} ls {folder}").failed
    name = folder.rpartition("/")[2]
    assert nas.check_output(f"stat --format=%u /srv/jobkit/jobkit-volumes/{name}/[ab]").split() == ["0", "1234"]

    api.call("DELETE", f"{CLAIMS}/data")
    api.call("PATCH", f"{VOLUMES}/{volume['metadata']['name']}/status", {"status": {"phase": "Released"}})
    archived = nas.file(f"/srv/jobkit/jobkit-volumes/archived-{name}/b")
    eventually(lambda: archived.exists, "the folder to be archived")
    assert archived.content_string == "root\n"


def test_another_disk_never_takes_the_place_of_the_one_that_is_exported(nas, play):
    succeeded, output = play(CONVERGE, "--limit=nas", "--tags=nfs_server", nfs_server_device="/dev/vda")
    assert not succeeded
    assert "/srv/jobkit is on /dev/vdb, which /dev/vda would replace" in output


def test_a_stale_mount_is_made_again(nas, node, play):
    nas.check_output("mkdir /srv/jobkit/moved")
    node.check_output("umount /mnt/shared && mount -o noac 10.214.0.2:/srv/jobkit/moved /mnt/shared")
    nas.check_output("rmdir /srv/jobkit/moved && mkdir /srv/jobkit/moved && touch /srv/jobkit/moved/restored")
    assert "Stale file handle" in node.run("ls /mnt/shared").stderr
    server = {"cluster_storage_group": "absent", "cluster_nfs_server": "10.214.0.2"}
    succeeded, output = play(CONVERGE, "--limit=node", **server, cluster_nfs_export="/srv/jobkit/moved")
    assert succeeded, output
    assert node.file("/mnt/shared/restored").exists


def test_a_server_that_exists_already_is_mounted_and_a_wrong_export_is_named(node, play):
    node.check_output("umount /mnt/shared")
    existing = {"cluster_storage_group": "absent", "cluster_nfs_server": "10.214.0.2"}
    succeeded, output = play(CONVERGE, "--limit=node", **existing, cluster_nfs_export="/wrong")
    assert not succeeded
    assert "node cannot mount 10.214.0.2:/wrong" in output
    assert "/wrong" not in node.file("/etc/fstab").content_string
    succeeded, output = play(CONVERGE, "--limit=node", **existing)
    assert succeeded, output
    assert mounted(node) == "10.214.0.2:/srv/jobkit nfs4"


def test_preflight_says_why_not_centos_7_although_it_has_no_python(nas, play):
    nas.check_output("printf 'ID=centos\\nVERSION_ID=7\\n' >/run/centos && mount --bind /run/centos /etc/os-release")
    succeeded, output = play("playbooks/preflight.yml", "--limit=nas", ansible_python_interpreter="/absent")
    nas.check_output("umount /etc/os-release")
    assert not succeeded
    assert "It runs centos-7, which has had no security fixes" in output


def test_a_storage_host_that_becomes_a_node_binds_the_folder_and_keeps_serving(nas, play, tmp_path):
    (tmp_path / "more.yml").write_text("workers: {hosts: {nas: {}}}")
    started = "systemctl show nfs-server --property=ActiveEnterTimestampMonotonic"
    before = nas.check_output(started)
    succeeded, output = play(CONVERGE, f"--inventory={tmp_path / 'more.yml'}", "--limit=nas")
    assert succeeded, output
    assert mounted(nas) == "/dev/vdb xfs"
    assert "10.214.0.2(" in nas.check_output("exportfs -s")
    assert nas.check_output(started) == before


def test_after_a_power_cut_the_mount_comes_back_even_if_its_server_is_late(nas, node):
    node.check_output("echo kept >/mnt/shared/file")
    nas.check_output("systemctl mask nfs-server")
    before = {name: vm.NFS.boot_id(name) for name in vm.NFS.machines}
    for host in (node, nas):
        host.check_output(
            "sync && systemd-run --on-active=1 --timer-property=AccuracySec=1 sh -c 'echo b >/proc/sysrq-trigger'"
        )
    for name in vm.NFS.machines:
        eventually(lambda name=name: vm.NFS.boot_id(name) not in ("", before[name]), f"{name} to boot", 600, pause=2)
    assert mounted(node) == ""
    assert nas.file("/mnt/shared/file").content_string == "kept\n"
    nas.check_output("systemctl unmask nfs-server && systemctl start nfs-server")
    eventually(lambda: mounted(node), "the mount", 300, pause=2)
    assert node.file("/mnt/shared/file").size == len("kept\n")
