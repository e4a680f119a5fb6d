"""Puts srun, scontrol and mpirun's remote shell on a task's PATH, as small scripts in the job's folder."""

import os
import shlex
from pathlib import Path

from .code import make_once
from .settings import RUNTIME, Settings, helper_command

RSH = "jobkit-rsh"
# Slurm's own programs would look for a controller, so ours come first. The others only stand in for missing ones.
FIRST, LAST = (RSH, "srun", "scontrol", "sinfo"), ("module", "ml", "conda", "mamba", "sbatch")
MPI_VARIABLES = {
    "OMPI_MCA_plm": "rsh",
    "OMPI_MCA_plm_rsh_agent": RSH,
    "PRTE_MCA_plm": "ssh",
    "PRTE_MCA_plm_ssh_agent": RSH,
    "HYDRA_LAUNCHER": "rsh",
    "HYDRA_LAUNCHER_EXEC": RSH,
    "I_MPI_HYDRA_BOOTSTRAP": "rsh",
    "I_MPI_HYDRA_BOOTSTRAP_EXEC": RSH,
}


def _folder(settings: Settings) -> Path:
    """A later attempt may run on a later runtime."""
    return settings.folder / ".tools" / RUNTIME.name


def _fill(folder: Path) -> None:
    for place, names in (("mpi", FIRST[:1]), ("first", FIRST[1:]), ("last", LAST)):
        (folder / place).mkdir()
        for name in names:
            shell = " ".join(helper_command()[:2])
            (folder / place / name).write_text(f'#!{shell}\nexec {shlex.join(helper_command(name))} "$@"\n')
            (folder / place / name).chmod(0o777)


def install(settings: Settings) -> None:
    make_once(_folder(settings), _fill)


def add_for_mpi(environment: dict[str, str], settings: Settings) -> None:
    environment["PATH"] = f"{environment.get('PATH', os.defpath)}:{_folder(settings)}/mpi"
    environment.update(MPI_VARIABLES | environment)


def add_for_slurm(environment: dict[str, str], settings: Settings) -> None:
    environment["PATH"] = f"{_folder(settings)}/first:{environment.get('PATH', os.defpath)}:{_folder(settings)}/last"


def slurm_program(settings: Settings, name: str) -> Path:
    return _folder(settings) / "first" / name
