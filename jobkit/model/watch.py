"""Reading the stream of events that the Kubernetes API server sends for a watch."""

import json

from jobkit.model import Json


class EventParser:
    """Turns the chunks of a watch's response into events. Each event is a line, and may span several chunks."""

    def __init__(self) -> None:
        self._unfinished = b""

    def feed(self, chunk: bytes) -> list[Json]:
        """Return the events that this chunk completes."""
        *lines, self._unfinished = (self._unfinished + chunk).split(b"\n")
        return [json.loads(line) for line in lines if line.strip()]
