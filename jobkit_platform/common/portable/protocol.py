"""What the scheduler and the supervisor agree on. Running pods hold these values, so none of them may change."""

from pathlib import Path

# This variable carries the supervisor's settings, as JSON.
VARIABLE = "JOBKIT_SUPERVISOR"
# Linux refuses to start a program with a variable above 128 KiB.
MAX_VARIABLE_BYTES = 120_000
# The volume is mounted here once more, so that the supervisor can unpack archives which the task may only read.
WRITABLE_VOLUME = Path("/opt/jobkit-unpacking")
