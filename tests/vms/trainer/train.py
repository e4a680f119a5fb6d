"""Runs as a job, and knows nothing of jobkit. Its ranks step together until the file `finish` appears.

Rank 0 saves after each step, to a new file that it renames. Every rank loads that file when it starts.
"""

import hashlib
import os
import signal
import socket
import sys
import time
from pathlib import Path

folder, megabytes = Path(sys.argv[1]), float(sys.argv[2])
rank, size, port = (int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "MASTER_PORT"))
stopping = []
signal.signal(signal.SIGTERM, lambda *_: stopping.append(True))


def connect():
    if rank == 0:
        server = socket.create_server(("", port))
        return [server.accept()[0] for _ in range(size - 1)]
    while True:
        try:
            return [socket.create_connection((os.environ["MASTER_ADDR"], port))]
        except OSError:
            time.sleep(0.5)


def any_rank(wish):
    if rank == 0:
        wish = max([wish, *(peer.recv(1)[0] for peer in peers)])
    for peer in peers:
        peer.sendall(bytes([wish]))
    return wish if rank == 0 else peers[0].recv(1)[0]


def load():
    if not (folder / "state").exists():
        return 0
    checksum, _, state = (folder / "state").read_bytes().partition(b"\n")
    assert hashlib.sha256(state).hexdigest().encode() == checksum, "the checkpoint is damaged"
    return int(state.split()[0])


def save():
    state = b"%d " % step + b"w" * int(megabytes * 2**20)
    with (folder / "state.new").open("wb") as file:
        file.write(hashlib.sha256(state).hexdigest().encode() + b"\n" + state)
        file.flush()
        os.fsync(file.fileno())
    (folder / "state.new").replace(folder / "state")


print("shards", sum(path.read_text() == path.name for path in Path("shards").glob("*")))
peers = connect()
for peer in peers:
    peer.settimeout(600)  # This is as long as NCCL waits.
step = load()
print("from step", step)
while not any_rank(bool(stopping) or (rank == 0 and (folder / "finish").exists())):
    step += 1
    if rank == 0:
        save()
    print("step", step)
    time.sleep(1)
print("stopped after", step)
