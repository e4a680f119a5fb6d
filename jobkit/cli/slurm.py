"""Installs and removes sbatch, squeue, scancel and sacct."""

import os
from pathlib import Path
from typing import Annotated

import typer

from jobkit.cli.common import say

app = typer.Typer(help="Slurm's commands, for your launch scripts.", no_args_is_help=True)
Folder = Annotated[
    Path | None, typer.Argument(metavar="FOLDER", help="Where the commands are. [default: ~/.local/bin]")
]


def _place(folder: Path | None) -> Path:
    return (folder or Path.home() / ".local/bin").absolute()


@app.command()
def install(folder: Folder = None) -> None:
    """Write sbatch, squeue, scancel and sacct into a folder. They never hide Slurm's own."""
    from jobkit_slurm import installing

    is_on_path = _place(folder).resolve() in (Path(it).resolve() for it in os.get_exec_path())
    installing.install(_place(folder), beside_slurm=bool(folder) and not is_on_path)
    say("They are installed." + ("" if is_on_path else f" To use them, put {_place(folder)} on your PATH."))


@app.command()
def uninstall(folder: Folder = None) -> None:
    """Remove the commands that `install` wrote."""
    from jobkit_slurm import installing

    installing.uninstall(_place(folder))
