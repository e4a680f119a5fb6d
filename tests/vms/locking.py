"""Runs as a gang of two. Rank 0 holds the kind of lock that guards a job's code, which rank 1 must then not get."""

import os
import select
import socket
import sys
import time
from pathlib import Path

from jobkit_task import nfs

HOLD_SECONDS = 10
lock, port = Path(os.environ["JOBKIT_OUTPUT_DIR"], "lock"), int(os.environ["MASTER_PORT"])

if os.environ["RANK"] == "0":
    with nfs.locked(lock):
        peer, _ = socket.create_server(("", port)).accept()
        if select.select([peer], [], [], HOLD_SECONDS)[0]:
            sys.exit("both hosts hold the lock")
    assert peer.recv(1)
else:
    while (peer := socket.socket()).connect_ex((os.environ["MASTER_ADDR"], port)):
        time.sleep(0.5)
    with nfs.locked(lock):
        peer.sendall(b"!")
