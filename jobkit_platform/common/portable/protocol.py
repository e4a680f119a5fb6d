"""What the scheduler and the supervisor agree on. Running pods hold these values, so none of them may change."""

from pathlib import Path

# This variable carries the supervisor's settings, as JSON.
VARIABLE = "JOBKIT_SUPERVISOR"
# Linux refuses to start a program with a variable above 128 KiB.
MAX_VARIABLE_BYTES = 120_000
# The volume is mounted here once more, so that the supervisor can unpack archives which the task may only read.
WRITABLE_VOLUME = Path("/opt/jobkit-unpacking")
# The supervisor answers the kubelet's readiness probe here while its volume answers. Linux gives no client this port.
PROBE_PORT = 61900
# These are setbacks that the supervisor reports. None of them is the job's fault.
VOLUME_AWAY, OVER_QUOTA, NODE_RESTARTED = "VolumeUnavailable", "OverQuota", "NodeRestarted"
# `scontrol requeue` sends the supervisor this signal, a real-time one, and the supervisor reports this setback.
REQUEUE_SIGNAL, REQUEUED = 47, "Requeued"
# The supervisor has stopped a shell that nobody was using.
IDLE = "Idle"
