"""The layout of a user's volume. Stored jobs rely on these names, so none of them may change.

The supervisor imports this module, so it uses only the standard library.
"""

# Where every task sees the volume.
VOLUME = "/jobkit"

# These are at the top of the volume.
JOBS, ARCHIVES, HOME, MODEL_UPLOADS, INTERNAL = "jobs", "archives", "home", ".uploads", ".jobkit"
# Each folder here has a working directory that several jobs share.
WORKSPACES = "workspaces"
BLOBS, MEMOS, TRASH, RUNTIMES = (f"{INTERNAL}/{name}" for name in ("blobs", "memos", "trash", "runtime"))
# Jobs' working folders have links to a project's large files, which are here.
SHARED_FILES = f"{ARCHIVES}/files"
ENVIRONMENTS = f"{INTERNAL}/environments"

# These are in a job's folder.
CODE, CHECKPOINTS, OUTPUT, LOGS, LEASES, SHARE = "code", "checkpoints", "output", "logs", ".leases", "share"
# In an array's folder, this holds a job's folder for each element. Their outputs are all in the array's OUTPUT.
ELEMENTS = "elements"
# This file, beside a working folder, has the name of each link to SHARED_FILES that was put there. A NUL ends each.
SHARED_LINKS = ".shares-files"
KILL_NOTICE = f"{LEASES}/killed"
# With an attempt's number after it, this names a file that says why that attempt cannot use its GPUs.
GPU_WARNING = ".gpu-warning-"
JOB_FOLDER_PATTERN = rf"{JOBS}/[a-z0-9-]+-[0-9a-f]{{8}}"
# An empty file with this suffix lies beside a log whose last lines could not be written.
CUT_LOG_SUFFIX = ".cut"
# A file with this suffix lies beside a log, and has what the task used, as lines of JSON.
STATS_SUFFIX = ".stats"

# This begins the name of anything that is still being written.
PARTIAL = ".partial-"
# This begins the name of a large file that `jobkit cp` has not finished.
PARTIAL_COPY = ".partial-cp-"

RUNTIME = f"{VOLUME}/{RUNTIMES}/current"
# Pods that are already running, and released clients, hold this command.
SUPERVISOR = [f"{RUNTIME}/bin/busybox", "sh", f"{RUNTIME}/supervisor/start.sh"]


def job_folder(name: str, uid: str) -> str:
    """Return a job's folder. The uid keeps a job with a reused name from finding old checkpoints."""
    return f"{JOBS}/{name}-{uid[:8]}"


def element_folder(array_folder: str, index: int) -> str:
    return f"{array_folder}/{ELEMENTS}/{index}"


def as_tasks_see(*parts: str) -> str:
    return "/".join((VOLUME, *parts))
