"""Lets a test see what a script does, and stop it at an exact place to send a signal."""

import atexit
import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path


def reached(place, rank=0):
    os.write(1, f"\nrank {rank}: {place}\n".encode())
    if place == os.environ.get("PAUSE_AT") and rank == int(os.environ["PAUSE_RANK"]):
        pause = Path(os.environ["PAUSE_FILE"])
        pause.symlink_to(str(os.getpid()))
        while pause.is_symlink():
            time.sleep(0.01)


def fingerprint(model):
    """Of a sharded model, this covers the rank's own share, which ZeRO-3 keeps beside each parameter."""
    values = [*model.state_dict().values(), *(it.ds_tensor for it in model.parameters() if hasattr(it, "ds_tensor"))]
    shares = (it.to_local() if hasattr(it, "to_local") else it for it in values)
    weights = b"".join(it.detach().double().cpu().numpy().tobytes() for it in shares)
    return hashlib.sha256(weights).hexdigest()[:16]


def gloo_is_at_work():
    for status in Path("/proc/self/task").glob("*/stat"):
        with suppress(FileNotFoundError, ProcessLookupError):
            if "(pt_gloo_runloop) R" in status.read_text():
                return True
    return False


@atexit.register
def wait_for_gloo():
    """PyTorch aborts, with or without jobkit, if a thread frees the script's last collective as Python shuts down."""
    while gloo_is_at_work():
        time.sleep(0.01)
