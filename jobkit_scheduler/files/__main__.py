import os
import signal
import sys
from pathlib import Path

from jobkit.model import VOLUME
from jobkit_scheduler.files.server import FileServer
from jobkit_scheduler.files.volume import Volume

PORT = 8080
RUNTIME_IN_IMAGE = Path("/opt/jobkit/runtime")

signal.signal(signal.SIGTERM, lambda *_: sys.exit())
# Tasks of any uid must be able to write what is uploaded.
os.umask(0)
volume = Volume(Path(VOLUME))
volume.install_runtime(RUNTIME_IN_IMAGE)
FileServer(("", PORT), volume, os.environ["JOBKIT_FILES_TOKEN"]).serve_forever()
