"""What can befall the lab's hosts. Each is undone on leaving, and then waits for the cluster to be whole."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

from jobkit.errors import JobkitError
from jobkit.model.volume import RUNTIME
from jobkit_ops.lab.layout import CGROUP_PREFIX, RUNC
from tests.support import eventually, run

LAB_COMMAND = (sys.executable, "-m", "jobkit_ops.lab")
MANIFEST = "/etc/kubernetes/manifests/kube-apiserver.yaml"


def on(host, script):
    """Not through SSH, which may be what is down."""
    return run(*RUNC, "exec", host, "sh", "-ec", script).stdout


def is_whole(arena):
    with suppress(JobkitError):
        nodes = arena.admin.call("GET", "/api/v1/nodes")["items"]
        pods = arena.admin.call("GET", "/api/v1/namespaces/kube-system/pods")["items"]
        conditions = [each["status"].get("conditions", []) for each in (*nodes, *pods)]
        ready = all(any((c["type"], c["status"]) == ("Ready", "True") for c in each) for each in conditions)
        return ready and not any("node.kubernetes.io/" in str(node["spec"].get("taints")) for node in nodes)
    return False


@contextmanager
def _until_undone(arena, do, undo):
    do()
    try:
        yield
    finally:
        undo()
        eventually(lambda: is_whole(arena), "the cluster to be whole again", 300, pause=0.5)


def _script(arena, host, do, undo):
    return _until_undone(arena, lambda: on(host, do), lambda: on(host, undo))


def powered_off(arena, host):
    return _until_undone(arena, lambda: run(*LAB_COMMAND, "stop", host), lambda: run(*LAB_COMMAND, "start", host))


def frozen(arena, host):
    """As a virtual machine that is paused: its tasks wake with no idea that time has passed."""
    return _until_undone(arena, lambda: run(*RUNC, "pause", host), lambda: run(*RUNC, "resume", host))


def cut_off(arena, host):
    """From every other host. It still has the shared volume, which is the worst case."""
    rule = "iptables -t raw {0} PREROUTING -i eth0 -j DROP; iptables -t mangle {0} POSTROUTING -o eth0 -j DROP"
    return _script(arena, host, rule.format("-I"), rule.format("-D"))


def api_server_down(arena):
    return _script(arena, "control1", f"mv {MANIFEST} /root/api.yaml", f"mv /root/api.yaml {MANIFEST}")


def registry_down(arena):
    return _script(arena, "control1", "systemctl stop docker-registry", "systemctl start docker-registry")


def without_the_mount(arena, host):
    """As after a boot without the NFS server: the mount point is an empty folder."""
    return _script(arena, host, "mount -t tmpfs lost /mnt/shared", "umount /mnt/shared")


def small_disk(arena, host, folder):
    """Puts a folder of the volume on a disk of 2 MiB, for pods that start on that host from now on."""
    do = f"mkdir -p {folder}; mount -t tmpfs -o size=2m small {folder}"
    undo = f"cp -a {folder} /run/small; umount -l {folder}; cp -a /run/small/. {folder}; rm -r /run/small"
    return _script(arena, host, do, undo)


@contextmanager
def kept_full(host, folder):
    """Another job takes whatever room comes free."""
    fill = f"while :; do cat /dev/zero >>{folder}/filler; sleep 0.01; done 2>/dev/null"
    on(host, f"systemd-run --quiet --collect --unit=filler sh -c '{fill}'")
    try:
        yield
    finally:
        on(host, f"systemctl stop filler; rm {folder}/filler")


@contextmanager
def hanging(job):
    """In a running task, every access to the job's folder blocks, as on a hard NFS mount whose server has gone."""
    for environment in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            if f"JOBKIT_JOB={job.name}\0".encode() in environment.read_bytes():
                break
    else:
        raise AssertionError(f"{job.name} has no process")
    silent_server = os.open("/dev/fuse", os.O_RDWR)
    try:
        options = f"fd={silent_server},rootmode=40000,user_id=0,group_id=0,allow_other"
        mount = [f"{RUNTIME}/bin/busybox", "mount", "-t", "fuse", "-o", options, "hanging", f"/jobkit/{job.folder}"]
        inside = ["nsenter", f"--target={environment.parent.name}", "--mount"]
        subprocess.run([*inside, *mount], pass_fds=[silent_server], check=True, timeout=30)
        yield
    finally:
        os.close(silent_server)


def kill_program(program, dice, *arguments):
    """Kills one process of that program of the platform's, on this lab's hosts, once there is one."""
    wanted = {word.encode() for word in (f"jobkit_platform.{program}", *arguments)}

    def processes():
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                words = set((process / "cmdline").read_bytes().split(b"\0"))
                if wanted <= words and CGROUP_PREFIX in (process / "cgroup").read_text():
                    found.append(int(process.name))
        return found

    os.kill(dice.choice(eventually(processes, f"{program} to run", 300, pause=0.5)), signal.SIGKILL)
