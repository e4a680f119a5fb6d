"""The runc configuration of one host."""

from pathlib import Path
from typing import Any

from jobkit_ops.lab.disks import KERNEL_SETTINGS, PLAIN_FOLDERS
from jobkit_ops.lab.layout import SHARED, Host

# These are in the kernel's order.
CAPABILITIES = (
    "CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP LINUX_IMMUTABLE "
    "NET_BIND_SERVICE NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER SYS_MODULE SYS_RAWIO SYS_CHROOT "
    "SYS_PTRACE SYS_PACCT SYS_ADMIN SYS_BOOT SYS_NICE SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG MKNOD LEASE "
    "AUDIT_WRITE AUDIT_CONTROL SETFCAP MAC_OVERRIDE MAC_ADMIN SYSLOG WAKE_ALARM BLOCK_SUSPEND AUDIT_READ "
    "PERFMON BPF"
)
MACHINE_WIDE = {"SYS_MODULE", "SYS_RAWIO", "SYS_BOOT", "SYS_TIME", "AUDIT_CONTROL", "MAC_ADMIN", "WAKE_ALARM"}


def _capabilities() -> list[str]:
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    held = int(status["CapBnd"], 16)
    names = enumerate(CAPABILITIES.split())
    return [f"CAP_{name}" for bit, name in names if held >> bit & 1 and name not in MACHINE_WIDE]


def _mount(destination: str, kind: str, *options: str, source: Path | None = None) -> dict[str, Any]:
    return {"destination": destination, "type": kind, "source": str(source or kind), "options": list(options)}


def _bind(source: Path, destination: str) -> dict[str, Any]:
    return _mount(destination, "bind", "bind", "rw", source=source)


def config(host: Host) -> dict[str, Any]:
    capabilities = _capabilities()
    return {
        "ociVersion": "1.0.2",
        "hostname": host.name,
        "root": {"path": "rootfs"},
        "process": {
            "args": ["/sbin/init"],
            "cwd": "/",
            "env": ["container=oci", "PATH=/usr/sbin:/usr/bin"],
            "user": {"uid": 0, "gid": 0},
            "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), capabilities),
        },
        "mounts": [
            _mount("/proc", "proc"),
            _mount("/dev", "tmpfs", "nosuid", "mode=755"),
            _mount("/dev/pts", "devpts", "newinstance", "ptmxmode=0666", "mode=0620", "gid=5"),
            _mount("/dev/shm", "tmpfs", "nosuid", "nodev", "mode=1777"),
            _mount("/dev/mqueue", "mqueue"),
            _mount("/run", "tmpfs", "nosuid", "nodev", "mode=755"),
            _mount("/sys", "sysfs", "nosuid", "nodev", "noexec", "ro"),
            _mount("/sys/fs/cgroup", "cgroup", "nosuid", "nodev", "noexec", "rw"),
            *(_bind(host.folder / name, f"/var/lib/{name}") for name in PLAIN_FOLDERS),
            _bind(host.folder / "sysctl", "/run/lab-sysctl"),
            _bind(SHARED, "/mnt/shared"),
        ],
        "linux": {
            # The path is relative, which keeps the host inside the caller's own limits.
            "cgroupsPath": host.cgroup,
            # Docker grants its containers the console, and can grant only what its host has.
            "resources": {"devices": [{"allow": True, "type": "c", "major": 5, "minor": 1, "access": "rwm"}]},
            "rootfsPropagation": "shared",
            "namespaces": [{"type": kind} for kind in ("pid", "mount", "ipc", "uts", "cgroup", "network")],
            "readonlyPaths": ["/proc/sys/kernel", "/proc/sys/vm", "/proc/sys/fs", "/proc/sysrq-trigger"],
        },
    }


def finishing_script() -> str:
    """Return a script that makes the last mounts inside a host, since runc refuses to bind below /proc."""
    binds = (f"mount --bind /run/lab-sysctl/{Path(name).name} /proc/sys/{name}" for name in KERNEL_SETTINGS)
    return " && ".join([*binds, "mount --make-rshared /"])
