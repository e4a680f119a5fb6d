"""The first word is the command: python -m jobkit_slurm sbatch run.sbatch"""

import sys

from jobkit.errors import JobkitError
from jobkit.model.slurm import VERSION, UsageError
from jobkit_slurm import listing, sbatch, scancel


def _srun(words: list[str]) -> int:
    """submitit chooses Slurm only if there is an srun."""
    raise UsageError("outside a batch script, use `jobkit shell` for a terminal, or `sbatch --wrap COMMAND`")


COMMANDS = {
    "sbatch": sbatch.run,
    "squeue": listing.squeue,
    "sacct": listing.sacct,
    "scancel": scancel.run,
    "srun": _srun,
}


def main() -> int:
    command, *words = sys.argv[1:]
    if words[:1] in (["-V"], ["--version"]):
        print(VERSION)
        return 0
    if words[:1] in (["--help"], ["--usage"]):
        print(f"This is jobkit's {command}. It takes Slurm's usual options: see docs/slurm.md.")
        return 0
    try:
        return COMMANDS[command](words)
    except (JobkitError, UsageError, OSError) as error:
        print(f"{command}: error: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
