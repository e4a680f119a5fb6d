"""What a host has on its disk before Ansible first sees it."""

from pathlib import Path

from jobkit_ops.bundle import debian
from jobkit_ops.lab.layout import LAB, SSH_KEY, SUDO_USER, Host, hosts_with_disks
from jobkit_ops.system import run, say, staged

# These would act on the machine's own kernel or devices.
MASKED_UNITS = (
    "systemd-udevd.service",
    "systemd-udev-trigger.service",
    "systemd-sysctl.service",
    "systemd-modules-load.service",
    "systemd-binfmt.service",
    "systemd-pstore.service",
    "systemd-remount-fs.service",
    "proc-sys-fs-binfmt_misc.automount",
    "sys-kernel-config.mount",
    "sys-kernel-debug.mount",
    "sys-kernel-tracing.mount",
    "getty.target",
    "console-getty.service",
    "fstrim.timer",
    "apt-daily.timer",
    "apt-daily-upgrade.timer",
)
# Overlays do not nest, so these are plain folders.
PLAIN_FOLDERS = ("containerd", "docker", "kubelet")
# kubelet insists on these values. It is shown copies, and the machine's own stay as they are.
KERNEL_SETTINGS = {"kernel/panic": "10", "kernel/panic_on_oops": "1", "vm/overcommit_memory": "1"}


def bare_root(release: str = debian.DEFAULT_RELEASE) -> Path:
    """Return a Debian root with systemd, sshd, sudo and Python. All hosts of that release share it read-only."""
    gathered = debian.gathered(release)
    root = gathered.with_name(f"lab-host-{gathered.name}")
    if not root.exists():
        say(f"lab: installing {release} for the hosts")
        with staged(root) as scratch:
            include = f"--include={','.join(debian.DEBIAN['lab'])}"
            source = f"deb [trusted=yes] copy://{gathered / 'packages'} ./"
            run("mmdebstrap", "--variant=apt", include, "", scratch, source)
            run("chroot", scratch, "useradd", "--create-home", "--password=*", SUDO_USER)
            (scratch / "etc/sudoers.d/lab").write_text(f"{SUDO_USER} ALL=(ALL) NOPASSWD: ALL\n")
            (scratch / "etc/apt/sources.list").write_text("")
            for key in scratch.glob("etc/ssh/ssh_host_*"):
                key.unlink()
    return root


def new_key(path: Path) -> None:
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", path)


def create(host: Host, root: Path) -> None:
    """Write the host's private layer over `root`, unless it has one already."""
    if host.folder.exists():
        return
    with staged(host.folder) as folder:
        for name in ("upper", "work", "rootfs", "sysctl", *PLAIN_FOLDERS):
            (folder / name).mkdir(parents=True)
        (folder / "lower").symlink_to(root)
        for name, value in KERNEL_SETTINGS.items():
            (folder / "sysctl" / Path(name).name).write_text(f"{value}\n")
        files = {
            "etc/hostname": f"{host.name}\n",
            "etc/hosts": f"127.0.0.1 localhost\n{host.address} {host.name}\n",
            "etc/resolv.conf": "",
            # All hosts share one disk, and none has anything to lose.
            "etc/dpkg/dpkg.cfg.d/lab": "force-unsafe-io\n",
            "etc/ssh/sshd_config.d/lab.conf": "HostKey /etc/ssh/ssh_host_ed25519_key\n",
            "etc/ssh/sshd_config.d/keys.conf": "AuthorizedKeysFile /etc/ssh/lab.pub\n",
            "etc/tmpfiles.d/kmsg.conf": "L /dev/kmsg - - - - /dev/null\n",
            "etc/ssh/lab.pub": SSH_KEY.with_suffix(".pub").read_text(),
        }
        for name, text in files.items():
            path = folder / "upper" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        (folder / "upper/etc/machine-id").write_text(Path("/proc/sys/kernel/random/uuid").read_text().replace("-", ""))
        new_key(folder / "upper/etc/ssh/ssh_host_ed25519_key")
        units = folder / "upper/etc/systemd/system"
        units.mkdir(parents=True)
        for unit in MASKED_UNITS:
            (units / unit).symlink_to("/dev/null")


def trust() -> None:
    hosts = hosts_with_disks()
    keys = (f"{h.name} {(h.folder / 'upper/etc/ssh/ssh_host_ed25519_key.pub').read_text()}" for h in hosts)
    (LAB / "known_hosts").write_text("".join(keys))
