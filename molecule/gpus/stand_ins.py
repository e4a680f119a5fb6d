"""Fills the given folder with a bundle that has stand-ins for NVIDIA's parts, and a repository of a driver."""

import sys
import tempfile
from pathlib import Path

from jobkit_ops.bundle import assemble, debian, mirrors
from jobkit_ops.bundle.pins import PINS, cache_dir
from jobkit_ops.system import locked
from tests.upstream import Upstream, make_deb

# It advertises nothing. The nodes' four GPUs are the lab's simulated ones.
PLUGIN = b"#!/busybox sh\ntrap 'exit 0' TERM; echo $DEVICE_LIST_STRATEGY; /busybox sleep inf & wait\n"
DRIVER = {
    "usr/bin/nvidia-smi": "#!/bin/sh\ncat /etc/stand-in-gpus\n",
    "etc/stand-in-gpus": "Stand-in GPU (80GB)\n" * 4,
}

folder = Path(sys.argv[1])
with locked(cache_dir() / "lock"), Upstream() as upstream, tempfile.TemporaryDirectory() as scratch:
    debian.unpack(debian.gathered(), "supervisor", Path(scratch, "root"))
    files = {"busybox": Path(scratch, "root/usr/bin/busybox").read_bytes(), "usr/bin/nvidia-device-plugin": PLUGIN}
    PINS["nvidia"]["key"] = upstream.publish_nvidia(Path(scratch), files)
    mirrors.configure(upstream.mirrors(), None)
    assemble.build(folder / "bundle", assemble.Choices(nvidia=True))
make_deb(folder / "driver", "stand-in-driver", "580", DRIVER)
debian.write_index(folder / "driver")
