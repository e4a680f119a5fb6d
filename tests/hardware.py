"""Simulated hardware: the files by which Linux shows NVSwitch and InfiniBand."""


def lay_out(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
        (root / name).chmod(0o755)
    return root


def adapter(number, link_layer="InfiniBand", state="4: ACTIVE", vpd="ConnectX-7"):
    own = f"sys/class/infiniband/mlx5_{number}"
    return {
        f"{own}/ports/1/link_layer": f"{link_layer}\n",
        f"{own}/ports/1/state": f"{state}\n",
        f"{own}/device/vpd": vpd,
        f"sys/class/infiniband_verbs/uverbs{number}/ibdev": f"mlx5_{number}\n",
        f"dev/infiniband/uverbs{number}": "",
        "dev/infiniband/rdma_cm": "",
    }


def seeing(root):
    """Return the start of a command that, in a mount namespace, sees the devices under `root` and not the machine's."""
    for folder in ("sys/class", "sys/bus", "dev/real"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    for name in ("null", "urandom", "shm"):
        (root / "dev" / name).symlink_to(f"real/{name}")
    mounts = 'mount --rbind /dev "$0/dev/real" && for it in sys/class sys/bus dev; do mount --rbind "$0/$it" /$it; done'
    return ["sh", "-ec", f'{mounts}; exec "$@"', str(root)]
