"""The messages between `jobkit shell` and the program that keeps its terminal in the task.

The supervisor imports this module, so it uses only the standard library.
"""

import struct
from collections.abc import Iterator

# HELLO, RESIZE and EXIT carry JSON. Each side says HELLO first, and each PING is answered.
# The client answers EXIT with an empty one.
# END says that the client's input has ended, and is repeated from then on.
HELLO, DATA, RESIZE, PING, END, EXIT = b"H", b"D", b"R", b"P", b"E", b"X"
_HEADER = struct.Struct("!cI")


def pack(kind: bytes, payload: bytes = b"") -> bytes:
    return _HEADER.pack(kind, len(payload)) + payload


class Parser:
    def __init__(self) -> None:
        self._held = bytearray()

    def feed(self, data: bytes) -> Iterator[tuple[bytes, bytes]]:
        """Yield the kind and the payload of each frame that the data completes."""
        self._held += data
        while len(self._held) >= _HEADER.size:
            kind, size = _HEADER.unpack_from(self._held)
            if len(self._held) < (end := _HEADER.size + size):
                return
            payload, self._held[:end] = bytes(self._held[_HEADER.size : end]), b""
            yield kind, payload
