"""Runs as a job. Its ranks step together and save at every step, and each notes in a journal what it does.

As with NCCL, a rank whose peer dies or goes silent crashes. It finishes when the test makes the file `finish`.
"""

import argparse
import hashlib
import os
import signal
import socket
import sys
import time
from functools import partial
from pathlib import Path

import jobkit_task

parser = argparse.ArgumentParser()
parser.add_argument("--deaf", action="store_true", help="ignore SIGTERM")
parser.add_argument("--die-saving", type=int, default=0, help="in this many attempts")
parser.add_argument("--print-mib", type=int, default=0)
parser.add_argument("--peer-seconds", type=int, default=15, help="for which a peer may be silent")
given = parser.parse_args()

ATTEMPT, RANK, SIZE = (int(os.environ[name]) for name in ("JOBKIT_ATTEMPT", "RANK", "WORLD_SIZE"))
CONTROL = Path(os.environ["JOBKIT_VOLUME"], "faults", os.environ["JOBKIT_JOB"])
CHECKPOINT = jobkit_task.checkpoint_dir() / f"rank-{RANK}"
GO_ON, HALT, FINISH = range(3)
journal = os.open(CONTROL / "journal", os.O_WRONLY | os.O_APPEND)


def note(event, step):
    os.write(journal, f"{event} {ATTEMPT} {RANK} {step}\n".encode())


def load():
    """The attempt and the step that were saved."""
    try:
        checksum, _, state = CHECKPOINT.read_bytes().partition(b"\n")
    except FileNotFoundError:
        return 0, 0
    if hashlib.sha256(state).hexdigest().encode() != checksum:
        note("damaged", 0)
        sys.exit("the checkpoint is damaged")
    return tuple(map(int, state.split()[:2]))


def is_held(halting):
    try:
        return (CONTROL / "hold").read_text() in (("save", "halt") if halting else ("save",))
    except FileNotFoundError:
        return False


def write(path, step, die, halting):
    state = b"%d %d " % (ATTEMPT, step) + os.urandom(32768)
    with path.open("wb", buffering=0) as file:
        file.write(hashlib.sha256(state).hexdigest().encode() + b"\n" + state[:16384])
        if die:
            os.kill(os.getpid(), signal.SIGKILL)
        if is_held(halting):
            note("held", step)
        while is_held(halting):
            time.sleep(0.05)
        file.write(state[16384:])


def connect():
    port = int(os.environ["MASTER_PORT"])
    if RANK == 0:
        server = socket.create_server(("", port))
        return [server.accept()[0] for _ in range(SIZE - 1)]
    while True:
        try:
            return [socket.create_connection((os.environ["MASTER_ADDR"], port), 2)]
        except OSError:
            time.sleep(0.05)


def agree(peers, wish):
    if RANK == 0:
        wish = max([wish, *(peer.recv(1)[0] for peer in peers)])
    for peer in peers:
        peer.sendall(bytes([wish]))
    return wish if RANK == 0 else peers[0].recv(1)[0]


def main():
    last = load()
    note("start", step := last[1])
    peers = connect()
    for peer in peers:
        peer.settimeout(given.peer_seconds)
    if given.deaf:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    for _ in range(given.print_mib):
        os.write(1, (b"x" * 127 + b"\n") * 8192)
    first, decision = step, GO_ON
    while decision == GO_ON:
        stop = not given.deaf and jobkit_task.should_stop()
        decision = agree(peers, HALT if stop else FINISH if (CONTROL / "finish").exists() else GO_ON)
        if load() != last:
            note("overwritten", step)
        step += 1
        die = given.die_saving >= ATTEMPT and RANK == SIZE - 1 and step > first + 2
        jobkit_task.atomic_save(CHECKPOINT, partial(write, step=step, die=die, halting=decision == HALT))
        note("saved", step)
        last = ATTEMPT, step
        time.sleep(0.1)
    note("finished" if decision == FINISH else "halted", step)
    print(f"stopped after step {step}")


main()
