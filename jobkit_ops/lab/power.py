"""Boots a host, and clears up after one. Both happen inside the switch's namespaces."""

import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from jobkit_ops.lab import container
from jobkit_ops.lab.layout import ALL_HOSTS, GATEWAY, PREFIX_LENGTH, RUNC, Host, hardware_address
from jobkit_ops.system import OpsError, exit_on_error, run


def boot(host: Host) -> None:
    folder = host.folder
    layers = f"lowerdir={(folder / 'lower').resolve()},upperdir={folder}/upper,workdir={folder}/work"
    run("mount", "-t", "overlay", "overlay", "-o", layers, folder / "rootfs")
    (folder / "config.json").write_text(json.dumps(container.config(host)))
    with (folder / "console.log").open("w") as console:
        create = [*RUNC, "create", f"--bundle={folder}", f"--pid-file={folder}/pid", host.name]
        if subprocess.run(create, stdin=subprocess.DEVNULL, stdout=console, stderr=console).returncode:
            raise OpsError(f"{host.name} did not boot: {(folder / 'console.log').read_text()}")
    pid = (folder / "pid").read_text()
    run("ip", "link", "add", host.name, "type", "veth", "peer", "name", "eth0", "netns", pid)
    run("ip", "link", "set", host.name, "master", "lab0", "up")
    ip = ("nsenter", "--target", pid, "--net", "ip")
    run(*ip, "address", "add", f"{host.address}/{PREFIX_LENGTH}", "dev", "eth0")
    run(*ip, "link", "set", "eth0", "address", hardware_address(host.address), "up")
    run(*ip, "route", "add", "default", "via", GATEWAY)
    run(*RUNC, "exec", host.name, "sh", "-c", container.finishing_script())
    run(*RUNC, "start", host.name)
    docker = folder / "docker.sock"
    docker.unlink(missing_ok=True)
    docker.symlink_to(Path("/proc", pid, "root/run/docker.sock"))


def unplug(host: Host) -> None:
    """Undo as much of `boot` as is left of a host whose processes are gone."""
    for command in (
        (*RUNC, "delete", "--force", host.name),
        ("ip", "link", "delete", host.name),
        ("umount", str(host.folder / "rootfs")),
    ):
        with suppress(OpsError):
            run(*command)


if __name__ == "__main__":
    exit_on_error(lambda: {"boot": boot, "unplug": unplug}[sys.argv[1]](ALL_HOSTS[sys.argv[2]]))
