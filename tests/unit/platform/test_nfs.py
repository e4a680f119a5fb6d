"""What two hosts do to one volume. The locks are the kernel's, and the client's cache is simulated."""

import errno
import hashlib
import os
import re
import sys
import threading
import time
from pathlib import Path

import pytest

import jobkit_task
from jobkit_platform.common.portable import nfs
from jobkit_platform.files import trees
from jobkit_platform.files.logs import read_logs
from jobkit_platform.files.volume import ServedVolume
from jobkit_platform.supervisor import code, saves
from jobkit_platform.supervisor.lease import Lease
from jobkit_platform.supervisor.settings import Settings
from tests.nfs_client import SimulatedClient
from tests.support import PROJECT, run

SILLY = ".nfs00000000000a1b2c00000001"
TRY_LOCK = "import fcntl, sys; fcntl.lockf(open(sys.argv[1], 'a'), fcntl.LOCK_EX | fcntl.LOCK_NB)"


@pytest.fixture
def client(monkeypatch):
    return SimulatedClient(monkeypatch)


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def settings(volume, **more):
    return Settings({"volume": str(volume), "folder": "job", "task": "worker-0", "attempt": 1, **more}, "127.0.0.1")


def test_all_that_runs_on_the_volume_locks_through_the_one_helper():
    helper = (PROJECT / "jobkit_task/nfs.py").resolve()
    folders = ("jobkit_platform", "jobkit_task", "jobkit_workbench", "examples")
    sources = {path.resolve() for folder in folders for path in (PROJECT / folder).rglob("*.[ps][yh]")}
    assert {path for path in sources if re.search(r"\b(flock|lockf|filelock)\b", path.read_text())} == {helper}
    assert "flock" not in helper.read_text()


def test_a_lock_is_a_posix_one_and_outlasts_another_threads_attempt(tmp_path):
    def is_free():
        return not run(sys.executable, "-c", TRY_LOCK, tmp_path / "lock", check=False).returncode

    def take():
        with nfs.locked(tmp_path / "lock"):
            pass

    with nfs.locked(tmp_path / "lock"):
        (other := threading.Thread(target=take)).start()
        assert not is_free()
        assert other.is_alive()
    other.join()
    assert is_free()


def test_a_folder_is_made_although_another_host_has_just_made_each_level(tmp_path, client, monkeypatch):
    (folder := tmp_path / "job/logs/1").mkdir(parents=True)
    client.remembers_as_missing(folder, folder.parent, folder.parent.parent)
    with pytest.raises(FileExistsError):
        folder.mkdir(parents=True, exist_ok=True)
    monkeypatch.setenv("JOBKIT_CHECKPOINT_DIR", str(folder))
    assert jobkit_task.checkpoint_dir().is_dir()
    with pytest.raises(FileExistsError):
        nfs.make_folders(write(tmp_path / "file"))


@pytest.mark.parametrize("pattern", ["*/*.log", "1/worker-0.log"])
def test_a_log_is_found_as_soon_as_another_host_has_made_it(tmp_path, client, pattern):
    log = write(tmp_path / "job/logs/1/worker-0.log", "hello\n")
    client.remembers_as_missing(log, log.parent, tmp_path / "job")
    (chunk,) = read_logs(ServedVolume(tmp_path), "job", {}, pattern, None)["chunks"]
    assert chunk["data"] == "hello\n"


@pytest.mark.parametrize("look", [trees.scan, lambda volume, path: volume.listing(path, False), ServedVolume.delete])
def test_a_file_is_found_as_soon_as_another_host_has_made_it(tmp_path, client, look):
    client.remembers_as_missing(write(tmp_path / "job/output/model"), tmp_path / "job/output")
    look(ServedVolume(tmp_path), "job/output/model")


def test_a_copy_gets_the_size_that_the_server_has_also_when_no_job_runs(tmp_path, monkeypatch):
    log = write(tmp_path / "job/train.log", "one\n")
    cached, real = log.stat(), os.stat
    log.write_text("one\ntwo\n")
    monkeypatch.setattr(os, "stat", lambda path, **options: cached if path == log else real(path, **options))
    assert trees.scan(ServedVolume(tmp_path), "job")["entries"][1]["size"] == 8
    assert ServedVolume(tmp_path).listing("job", False)[1]["size"] == 8


def test_a_files_age_is_taken_from_the_servers_clock(tmp_path, monkeypatch):
    (tmp_path / ".jobkit").mkdir()
    write(tmp_path / "state")
    monkeypatch.setattr(time, "time_ns", lambda: 2**62)
    found = trees.scan(ServedVolume(tmp_path), "state", fresh=True)
    assert found["now"] == (tmp_path / ".jobkit").stat().st_mtime_ns


def test_a_file_that_is_replaced_as_it_is_read_counts_as_changed(tmp_path, monkeypatch):
    def stale(*_):
        raise OSError(errno.ESTALE, "Stale file handle")

    write(tmp_path / "state", "x")
    monkeypatch.setattr(trees, "_is_as_listed", stale)
    assert list(trees.read(ServedVolume(tmp_path), "", [{"name": "state", "size": 1, "offset": 0}])) == [trees.CHANGED]


def test_a_deleted_file_that_is_still_open_is_no_checkpoint_and_is_not_listed_or_copied(tmp_path):
    write(tmp_path / "job/checkpoints" / SILLY)
    assert saves.describe(settings(tmp_path)) == {}
    assert len(trees.scan(ServedVolume(tmp_path), "job/checkpoints")["entries"]) == 1
    assert len(ServedVolume(tmp_path).listing("job/checkpoints", True)) == 1


def test_a_folder_is_deleted_although_a_file_in_it_is_still_open(tmp_path, monkeypatch):
    def unlink(path, real=os.unlink, **options):
        if Path(path).name == SILLY:
            raise OSError(errno.EBUSY, "Device or resource busy")
        real(path, **options)

    for name in (SILLY, "big", "other"):
        write(tmp_path / "job/logs" / name)
    with monkeypatch.context() as while_open:
        while_open.setattr(os, "unlink", unlink)
        ServedVolume(tmp_path).delete("job")
    assert not (tmp_path / "job").exists()
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == [SILLY]
    ServedVolume(tmp_path).delete(write(tmp_path / "next").name)
    assert not list(tmp_path.rglob(SILLY))


def test_a_host_that_lost_its_lock_does_not_publish_half_a_folder(tmp_path):
    """A closed file ends a POSIX lock, as an NFS server does for a host that is cut off."""
    other_host = (
        "import os, pathlib, sys; from jobkit_platform.supervisor import code; "
        "code.make_once(pathlib.Path(sys.argv[1]), lambda _: os._exit(0))"
    )

    def fill(folder):
        write(folder / "first")
        (tmp_path / ".code.lock").open().close()
        run(sys.executable, "-c", other_host, tmp_path / "code")
        write(folder / "second")

    with pytest.raises(OSError, match="lost a lock"):
        code.make_once(tmp_path / "code", fill)
    code.make_once(tmp_path / "code", lambda folder: write(folder / "whole"))
    assert os.listdir(tmp_path / "code") == ["whole"]


def test_a_folder_is_on_the_disk_before_it_gets_its_name(tmp_path, monkeypatch):
    flushed = []
    monkeypatch.setattr(os, "fsync", lambda file: flushed.append(Path(os.readlink(f"/proc/self/fd/{file}"))))
    code.make_once(tmp_path / "code", lambda folder: write(folder / "src/train.py"))
    assert any(path.match(".code.partial/*/src/train.py") for path in flushed)


def test_code_that_was_missing_is_found_once_it_is_uploaded(tmp_path, client):
    checksum = hashlib.sha256(listing := b'{"files": {}}').hexdigest()
    (volume := ServedVolume(tmp_path)).store_blob(checksum, [listing])
    client.remembers_as_missing(volume.blob(checksum).parent)
    code.unpack_once(tmp_path, checksum, tmp_path / "job/code")
    assert volume.blob(checksum).exists()


def test_a_lease_outlasts_an_outage_that_begins_just_before_a_renewal(tmp_path, monkeypatch):
    lease, now = Lease(settings(tmp_path, leaseSeconds=120)), time.monotonic()
    monkeypatch.setattr(time, "monotonic", lambda: now + 9 + 119)
    assert not lease.loss()
    monkeypatch.setattr(time, "monotonic", lambda: now + 131)
    assert "has not answered" in lease.loss()


def test_a_halt_is_announced_without_a_new_name_or_block(tmp_path):
    first, second = (Lease(settings(tmp_path, task=f"worker-{n}", gang={"worker": 2})) for n in (0, 1))
    first.take()
    second.take()
    before = {path: path.stat().st_blocks for path in first.file.parent.iterdir()}
    assert not second.is_announced("halt")
    first.announce("halt")
    assert second.is_announced("halt")
    assert {path: path.stat().st_blocks for path in first.file.parent.iterdir()} == before
