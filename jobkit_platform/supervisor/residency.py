"""Keeps the supervisor's own code in memory.

It runs from the volume. If the kernel dropped one of its pages during an outage, it would hang at just the time when
it has to kill its task.
"""

import ctypes
from pathlib import Path


def lock_mapped_files() -> None:
    """Where the limit on locked memory is too low, as much as it allows is locked. Children inherit none of it."""
    mlock = ctypes.CDLL(None).mlock
    mlock.argtypes = ctypes.c_void_p, ctypes.c_size_t
    for mapping in Path("/proc/self/maps").read_bytes().splitlines():
        addresses, rights, _, _, inode, *_ = mapping.split()
        if int(inode) and rights.startswith(b"r"):
            start, end = (int(address, 16) for address in addresses.split(b"-"))
            mlock(start, end - start)
