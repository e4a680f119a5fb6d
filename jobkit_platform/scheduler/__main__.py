"""python -m jobkit_platform.scheduler CONFIG"""

import os
import socket
import sys
from pathlib import Path

from jobkit_platform.common.config import Config
from jobkit_platform.common.program import serve
from jobkit_platform.scheduler.controller import Controller
from jobkit_platform.scheduler.leadership import LEASE_SECONDS, lead
from jobkit_platform.scheduler.reporting import metrics, node_metrics

config = Config.read(Path(sys.argv[1]))
if address := os.environ.get("JOBKIT_METRICS_ADDRESS"):
    metrics.serve(address)
if address := os.environ.get("JOBKIT_NODE_METRICS_ADDRESS"):
    node_metrics.serve(address, os.environ["JOBKIT_METRICS_TOKEN"])
identity = os.environ.get("JOBKIT_IDENTITY") or socket.gethostname()
lease_seconds = int(os.environ.get("JOBKIT_LEADER_SECONDS", LEASE_SECONDS))
serve(lambda api: lead(api, identity, lease_seconds, lambda elected: Controller(api, config).run(elected)))
