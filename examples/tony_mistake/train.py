"""Fails on purpose: its chief reads a misspelt variable. `jobkit status` then shows that task and its KeyError."""

import os
import signal

print(f"{os.environ['JOB_NAME']} {os.environ['TASK_INDEX']} is up")
if "IS_CHIEF" in os.environ:
    print(os.environ["CLUSTER_SEPC"])
signal.pause()
