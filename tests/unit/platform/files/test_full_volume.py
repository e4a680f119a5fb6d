"""The file service on a volume with no room at all, which is a small tmpfs."""

import sys
from pathlib import Path

import pytest

from jobkit.errors import Conflict
from jobkit_platform.files import volume as served
from jobkit_transfer.logs import read_logs
from tests.local_services import Cluster, serving
from tests.support import PROJECT, cannot_run, eventually, run


def fill(folder):
    """Take every block, and then every name."""
    for number in range(10**4):
        try:
            with (folder / f"filler-{number}").open("wb", buffering=0) as file:
                while number < 8:
                    file.write(bytes(1 << max(12, 20 - 2 * number)))
        except OSError:
            if number >= 8:
                return


def use_a_full_volume(place):
    """This runs in a mount namespace of its own."""
    cluster, here, served.INSTALL_RETRY_SECONDS = Cluster(place / "volume", None), Path.cwd(), 0.05
    (job := cluster.root / "jobs/a-12345678/logs/1").mkdir(parents=True)
    (job / "worker-0.log").write_text("hello\n")
    (here / "runtime").mkdir()
    (here / "runtime/python").write_bytes(bytes(1 << 16))
    fill(cluster.root)
    cluster.server.volume.install_runtime_when_there_is_room(here / "runtime")
    with serving(cluster.server):
        volume = cluster.volume
        with pytest.raises(Conflict, match="your volume is full: its whole disk of 2 MiB"):
            volume.upload(here / "runtime/python", "more")
        assert "jobs" in [entry["name"] for entry in volume.listing()]
        assert [it.text for it in read_logs(volume, "jobs/a-12345678", "*/*.log", None, bool)] == ["hello"]
        assert volume.download("jobs/a-12345678", here / "copy") == len("hello\n")
        assert not (cluster.root / ".jobkit/runtime/current").exists()
        for path in ("jobs/a-12345678", *(it.name for it in cluster.root.glob("filler-*"))):
            volume.delete(path)
        eventually((cluster.root / ".jobkit/runtime/current/python").exists, seconds=30)


def test_files_can_be_read_and_deleted_on_a_full_disk(tmp_path):
    if run("unshare", "-Urm", "true", check=False).returncode:
        cannot_run("this machine refuses mount namespaces")
    script = 'mkdir disk; mount -t tmpfs -o size=2m,nr_inodes=40 small disk; exec "$@"'
    env = {"PYTHONPATH": str(PROJECT), "HOME": str(tmp_path), "XDG_STATE_HOME": str(tmp_path)}
    run("unshare", "-Urm", "sh", "-ec", script, "sh", sys.executable, __file__, env=env, cwd=tmp_path)


if __name__ == "__main__":
    use_a_full_volume(Path("disk").absolute())
