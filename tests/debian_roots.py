"""Debian's own builds of other people's programs, each in a root of its own, so that none is installed here."""

from jobkit_ops.bundle import debian
from jobkit_ops.bundle.cache import built


def root_with(*packages):
    """Returns a tar file."""
    return built("root", packages, lambda folder: debian.write_root(folder / "root.tar", packages)) / "root.tar"


def slurm():
    return root_with("slurmctld", "slurmd", "slurm-client", "munge", "iproute2")


def open_mpi():
    return root_with("openmpi-bin", "python3-mpi4py")
