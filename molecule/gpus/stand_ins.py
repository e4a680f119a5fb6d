"""Fills the given folder with a bundle that has stand-ins for NVIDIA's parts, and a repository of a driver."""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from jobkit_ops.bundle import assemble, cuda, debian, mirrors, packages_source
from jobkit_ops.bundle.parts import Parts
from jobkit_ops.bundle.pins import PINS, cache_dir
from jobkit_ops.system import locked
from tests.upstream import TOOLKIT_FILES, Upstream, make_deb

# It advertises nothing. The nodes' four GPUs are the lab's simulated ones.
PLUGIN = b"#!/busybox sh\ntrap 'exit 0' TERM; echo $DEVICE_LIST_STRATEGY; /busybox sleep inf & wait\n"
SMI = """#!/bin/sh
case $1 in *=name) cat /etc/stand-in-gpus;; *=driver_version) cat /etc/stand-in-version;; *=compute_cap) echo 8.0;; esac
"""
# The driver is one for headless servers, without nvidia-modeset.
MODPROBE = """#!/bin/sh
case $1 in nvidia-modeset) exit 1;; nvidia*) touch "/run/stand-in-$1";; *) exec /usr/sbin/modprobe "$@";; esac
"""
DRIVER = {
    "usr/bin/nvidia-smi": SMI,
    "usr/local/sbin/modprobe": MODPROBE,
    "etc/stand-in-gpus": "Stand-in GPU (80GB)\n" * 4,
    "etc/stand-in-version": "580.65.06\n",
}
# As in toolkit 1.20, it can load only all three modules, and a CDI specification names the devices that exist by then.
CTK = """#!/bin/sh -e
case $* in
  "cdi generate") ls /dev | grep ^nvidia >/run/stand-in-cdi || true; exit;;
  *--load-kernel-modules*) for name in nvidia nvidia-uvm nvidia-modeset; do modprobe $name; done;;
esac
case $* in "system create-dev-char-symlinks --create-all"*--create-device-nodes) ;; *) exit 1;; esac
test -e /run/stand-in-nvidia-uvm
mkdir -p /dev/char && ln -sf ../nvidiactl /dev/char/195:255 && touch /dev/nvidiactl /dev/nvidia-uvm
"""
TOOLKIT_FILES["usr/bin/nvidia-ctk"] = CTK
TOOLKIT_FILES["usr/lib/systemd/system/nvidia-cdi-refresh.service"] = (
    "[Service]\nType=oneshot\nExecStart=/usr/bin/nvidia-ctk cdi generate\n"
)


def cuda_images():
    """The images for CPUs, under the names and with the demands of those for GPUs."""
    own = packages_source.platform().images
    facts = {name: PINS["cuda"][name] for name in ("cuda", "min_driver", "architectures")}
    return Parts(images={f"{name}-cuda": replace(own[name], facts=facts) for name in ("pytorch", "workbench")})


folder, cuda.parts = Path(sys.argv[1]), cuda_images
with locked(cache_dir() / "lock"), Upstream() as upstream, tempfile.TemporaryDirectory() as scratch:
    debian.unpack(debian.gathered(), "supervisor", Path(scratch, "root"))
    files = {"busybox": Path(scratch, "root/usr/bin/busybox").read_bytes(), "usr/bin/nvidia-device-plugin": PLUGIN}
    PINS["nvidia"]["key"] = upstream.publish_nvidia(Path(scratch), files)
    mirrors.configure(upstream.mirrors(), None)
    assemble.build(folder / "bundle", assemble.Choices(nvidia=True, cuda=True))
make_deb(folder / "driver", "stand-in-driver", "580", DRIVER)
debian.write_index(folder / "driver")
