"""Installs the supervisor on the user's volume, and then serves that volume."""

import os
import signal
import sys
import threading
from pathlib import Path

from jobkit.model.volume import VOLUME
from jobkit_platform.files import retention
from jobkit_platform.files.server import FileServer
from jobkit_platform.files.volume import ServedVolume

PORT = 8080
RUNTIME_IN_IMAGE = Path("/opt/jobkit/runtime")

signal.signal(signal.SIGTERM, lambda *_: sys.exit())
# Tasks of any uid must be able to write what is uploaded.
os.umask(0)
volume = ServedVolume(Path(VOLUME))
volume.install_runtime_when_there_is_room(RUNTIME_IN_IMAGE)
threading.Thread(target=retention.remove_abandoned_uploads, args=[Path(VOLUME)], daemon=True).start()
FileServer(("", PORT), volume, os.environ["JOBKIT_FILES_TOKEN"]).serve_forever()
