"""Slurm's commands for launch scripts, on top of the client. `jobkit slurm install` puts them on a PATH."""
