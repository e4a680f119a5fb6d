"""The process that owns the lab's network and mounts, boots the hosts, and forwards ports to them.

Both live in namespaces of its own, so the machine's are never touched and nothing is left if it is killed.
"""

import ctypes
import json
import os
import socket
import threading
from contextlib import suppress

from jobkit_ops.lab import power
from jobkit_ops.lab.layout import FORWARDS, GATEWAY, LAB, PORTS_FILE, PREFIX_LENGTH, hardware_address, hosts_with_disks
from jobkit_ops.system import OpsError, exit_on_error, run, staged

CLONE_NEWNS, CLONE_NEWNET = 0x20000, 0x40000000
READY = "ready"


def listen() -> dict[str, socket.socket]:
    """Open the forwarded ports, the same ones as last time where they are still free."""
    earlier = json.loads(PORTS_FILE.read_text()) if PORTS_FILE.exists() else {}
    listeners = {}
    for name in FORWARDS:
        try:
            listeners[name] = socket.create_server(("127.0.0.1", earlier.get(name, 0)))
        except OSError:
            listeners[name] = socket.create_server(("127.0.0.1", 0))
    with staged(PORTS_FILE) as scratch:
        scratch.write_text(json.dumps({name: server.getsockname()[1] for name, server in listeners.items()}))
    return listeners


def isolate() -> None:
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNS | CLONE_NEWNET):
        raise OpsError(f"Cannot create namespaces: {os.strerror(ctypes.get_errno())}")
    run("mount", "--make-rprivate", "/")
    # Left alone, a bridge borrows a port's address, and open connections would stall when that host is switched off.
    run("ip", "link", "add", "lab0", "address", hardware_address(GATEWAY), "type", "bridge")
    run("ip", "address", "add", f"{GATEWAY}/{PREFIX_LENGTH}", "dev", "lab0")
    run("ip", "link", "set", "lab0", "up")


def _pump(source: socket.socket, sink: socket.socket) -> None:
    source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with suppress(OSError):
        while data := source.recv(1 << 18):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def _relay(client: socket.socket, target: tuple[str, int]) -> None:
    with suppress(OSError), client, socket.create_connection(target) as server:
        replies = threading.Thread(target=_pump, args=(server, client))
        replies.start()
        _pump(client, server)
        replies.join()


def forward(listener: socket.socket, target: tuple[str, int]) -> None:
    while True:
        client, _ = listener.accept()
        threading.Thread(target=_relay, args=(client, target)).start()


def main() -> None:
    os.chdir(LAB)
    listeners = listen()
    isolate()
    for host in hosts_with_disks():
        power.boot(host)
    for name, listener in listeners.items():
        threading.Thread(target=forward, args=(listener, FORWARDS[name])).start()
    print(READY, flush=True)


if __name__ == "__main__":
    exit_on_error(main)
