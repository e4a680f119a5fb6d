import re
import signal

import pytest

from tests.supervised import locked_files
from tests.support import eventually
from tests.vm import CLUSTER
from tests.vms.cluster import PATIENCE_SECONDS
from tests.vms.training import Training

# This is a quarter of the default lease.
SHORT_OUTAGE_SECONDS = 30


@pytest.fixture
def training(user, tmp_path):
    """Its rank 0, which saves, is on the NFS client."""
    training = Training(user, tmp_path)
    training.steps_on()
    yield training
    CLUSTER.ssh("head", "systemctl start nfs-server")


def trainers_on_the_client():
    found = CLUSTER.ssh("gpu1", r"grep -laPs '^python\x00train.py' /proc/[0-9]*/cmdline", check=False)
    return [path.split("/")[2] for path in found.split()]


def is_killed(pid):
    """A process that waits for NFS in the kernel may linger. With SIGKILL pending, it runs no more of its code."""
    status = CLUSTER.ssh("gpu1", f"cat /proc/{pid}/status || true")
    pending = re.findall(r"^(?:Sig|Shd)Pnd:\s+(\w+)", status, re.M)
    return not status or any(int(mask, 16) >> (signal.SIGKILL - 1) & 1 for mask in pending)


def first_attempts_end(training):
    attempt = training.job.status.attempts[0]
    return attempt.reason, attempt.message


def test_an_outage_of_nfs_that_is_shorter_than_the_lease_costs_nothing(training):
    CLUSTER.ssh("head", "systemctl stop nfs-server")
    # The outage's length is the input here. It is by the client's clock, as the lease is.
    CLUSTER.ssh("gpu1", f"sleep {SHORT_OUTAGE_SECONDS}")
    CLUSTER.ssh("head", "systemctl start nfs-server")
    assert training.steps_on() == 1
    for steps in training.numbers("step", 1):
        assert steps == list(range(1, len(steps) + 1))
    training.until(lambda job: job.status.reason != "VolumeUnavailable", "a healthy status")
    training.finish()


def test_a_longer_outage_shows_as_that_and_the_job_goes_on_after_it(training):
    saved, (program,) = training.last_step(1), trainers_on_the_client()
    supervisor = CLUSTER.ssh("gpu1", f"cat /proc/{program}/root/proc/1/smaps")
    assert all(locked_files(supervisor)[name] for name in ("python", "libc.so.6", "libcrypto.so.3"))
    CLUSTER.ssh("head", "systemctl stop nfs-server")
    # The kernel drops every page of the pods' that it can, as it does on a host that is short of memory.
    CLUSTER.ssh("gpu1", "systemd-run sh -c 'echo 1G >/sys/fs/cgroup/kubepods.slice/memory.reclaim'")
    training.until(lambda job: job.status.reason == "VolumeUnavailable", "the outage to show")
    assert "volume" in training.user.jobkit("status", training.name).stdout
    eventually(lambda: is_killed(program), "the lease to run out", PATIENCE_SECONDS, pause=5)
    CLUSTER.ssh("head", "systemctl start nfs-server")
    training.goes_on(1, saved)
    assert first_attempts_end(training)[0] == "VolumeUnavailable"
    training.finish()


def test_a_worker_reboots(training):
    saved, before = training.last_step(1), CLUSTER.boot_id("gpu1")
    CLUSTER.ssh("gpu1", "systemctl reboot", check=False)
    eventually(lambda: CLUSTER.boot_id("gpu1") not in ("", before), "gpu1 to boot", PATIENCE_SECONDS, pause=5)
    training.goes_on(1, saved)
    reason, message = first_attempts_end(training)
    assert reason.startswith("Node")
    assert "gpu1" in message
    training.finish()


def test_the_power_of_the_whole_room_is_cut(training):
    saved = training.last_step(1)
    # The cut leaves containerd's notes on new pods empty only if it comes soon enough.
    CLUSTER.ssh("gpu1", "truncate --size=0 /var/lib/cni/results/* && sync /var/lib/cni/results/*")
    CLUSTER.cut_power(*CLUSTER.machines)
    CLUSTER.power_on(*CLUSTER.machines)
    eventually(training.user.is_served, "the cluster to serve", PATIENCE_SECONDS, pause=5)
    training.goes_on(1, saved)
    assert first_attempts_end(training)[0].startswith("Node")
    training.finish()
