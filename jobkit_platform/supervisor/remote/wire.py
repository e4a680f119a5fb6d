"""What the two ends agree on. A request is the first frame, and each of its ranks ends with an EXIT."""

import os
import struct
from pathlib import Path

from jobkit_platform.common.portable import nfs
from jobkit_platform.common.portable.storage import replacing
from jobkit_platform.supervisor.settings import Settings

PORT = 61901
# DATA from the client is input for every rank, and ends with an empty one. From the server it begins with SOURCE.
REQUEST, DATA, SIGNAL, EXIT = b"R", b"D", b"S", b"X"
# These are a rank, and its stream or its exit code.
SOURCE = struct.Struct("!Ii")
CHUNK_BYTES = 1 << 16


def token(settings: Settings) -> str:
    """Return the job's token, which its first task makes. Another network plugin may let strangers reach the port."""
    file = Path(settings.folder, ".remote-token")
    if not nfs.exists(file):
        with nfs.locked(file.with_suffix(".lock")):
            if not nfs.exists(file):
                with replacing(file) as scratch:
                    scratch.write_text(os.urandom(16).hex())
                    nfs.flush(scratch)
    return file.read_text()
