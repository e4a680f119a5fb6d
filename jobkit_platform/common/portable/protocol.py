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
DNS_AWAY = "DnsUnavailable"
# `scontrol requeue` sends the supervisor this signal, a real-time one, and the supervisor reports this setback.
REQUEUE_SIGNAL, REQUEUED = 47, "Requeued"
# The supervisor has stopped a shell that nobody was using.
IDLE = "Idle"
# A GPU of the task's has failed.
GPU_FAULT = "GpuFault"
# The node's agent writes these in a task's /dev, where the task's own processes can only read.
READING_FILE, STACKS_FILE = ".jobkit-reading", ".jobkit-stacks"
# The task writes these in its /dev/shm: to ask for stacks, and to say that it hangs.
ASK_FILE, HANG_FILE = ".jobkit-ask", ".jobkit-hang"
# A reading, or a task's word that it hangs, is believed for this long.
FRESH_SECONDS = 30
