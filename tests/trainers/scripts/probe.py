"""Lets a test see what a script does, and stop it at an exact place to send a signal."""

import hashlib
import os
import time
from pathlib import Path


def reached(place, rank=0):
    os.write(1, f"\nrank {rank}: {place}\n".encode())
    if place == os.environ.get("PAUSE_AT") and rank == int(os.environ["PAUSE_RANK"]):
        pause = Path(os.environ["PAUSE_FILE"])
        pause.symlink_to(str(os.getpid()))
        while pause.is_symlink():
            time.sleep(0.01)


def fingerprint(model):
    weights = b"".join(value.cpu().numpy().tobytes() for value in model.state_dict().values())
    return hashlib.sha256(weights).hexdigest()[:16]
