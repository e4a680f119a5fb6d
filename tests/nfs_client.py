"""A simulated NFS client. Real NFS is tested on the virtual machines.

It keeps one habit of the kernel's: a name stays missing until its folder is opened.
"""

import errno
import os
from pathlib import Path


class SimulatedClient:
    def __init__(self, monkeypatch):
        self.missing = set()
        for name in ("stat", "lstat", "open", "listdir", "scandir", "mkdir", "unlink"):
            monkeypatch.setattr(os, name, self._wrapped(name, getattr(os, name)))

    def remembers_as_missing(self, *paths):
        self.missing |= set(paths)

    def _wrapped(self, name, real):
        def call(target=".", *args, **kwargs):
            if isinstance(target, str | Path):
                # mkdir asks the server for its last name, and gets EEXIST.
                looked_up = Path(target).parent if name == "mkdir" else Path(target)
                if self.missing & {looked_up, *looked_up.parents}:
                    raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(target))
                if name in ("open", "listdir", "scandir"):
                    self.missing = {path for path in self.missing if path.parent != looked_up}
            return real(target, *args, **kwargs)

        return call
