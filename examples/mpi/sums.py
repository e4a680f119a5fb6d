"""Adds up the ranks' numbers, step by step. On SIGTERM, each rank takes its time to save, and then ends by itself."""

import signal
import threading
import time
from pathlib import Path

from mpi4py import MPI

world, stop = MPI.COMM_WORLD, threading.Event()
signal.signal(signal.SIGTERM, lambda *_: stop.set())
saved = Path(f"step-of-{world.rank}")
for step in range(int(saved.read_text()) if saved.exists() else 0, 80):
    total = world.allreduce(world.rank + 1)
    print(f"rank {world.rank} on {MPI.Get_processor_name()} step {step} sum {total};", flush=True)
    time.sleep(0.1)
    if world.allreduce(stop.is_set()):
        time.sleep(4 * world.rank)
        saved.write_text(str(step + 1))
        break
