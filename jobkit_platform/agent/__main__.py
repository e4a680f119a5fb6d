"""python -m jobkit_platform.agent NODE ROOT, where ROOT is the host's own root folder."""

import logging
import os
import signal
import sys
from pathlib import Path

from jobkit_platform.agent.node import Node
from jobkit_platform.agent.publisher import Publisher

logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
# Tasks of any uid read what it writes for them.
os.umask(0o022)
node = Node(Path(sys.argv[2]))
node.start()
node.keep_reporting(Publisher(sys.argv[1]).publish)
