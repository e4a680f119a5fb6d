"""Judges what `gpu_program` and NCCL have printed."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from jobkit.model import Json
from jobkit_ops.cluster.doctor.findings import Finding, Level, Problem

BUSY = "Try again when the cluster is less busy."
IMAGE_FIX = "Build the bundle with --cuda and run `jobkit cluster up`, or name an image in scheduler_default_gpu_image."
CARD_FIX = "Drain the host. Look for Xid in its `dmesg` and at `nvidia-smi -q`, then reboot it or replace the card."
FIXES = {
    "Error 802": "Run `systemctl restart nvidia-fabricmanager` there, and see its journal.",
    "too old": "Install a newer driver there, or name another image in scheduler_default_gpu_image.",
    "no kernel image": "Name an image that is built for these cards in scheduler_default_gpu_image.",
}


@dataclass(frozen=True)
class Run:
    """How one of the doctor's jobs ended."""

    log: str = ""
    failure: str = ""
    # Why it got no room, or had to give it back.
    gave_way: str = ""

    @property
    def reports(self) -> list[Json]:
        return [json.loads(text) for text in re.findall(r"^jobkit-doctor (\{.*\})$", self.log, re.MULTILINE)]

    @property
    def cause(self) -> str:
        """A launcher's own report follows the error, and buries it."""
        first = re.search(r"(NCCL WARN|\w*Error:|The all-reduce gave) .*", self.log)
        return f"{self.failure} {first[0][:300] if first else ''}".strip()


def _fix(error: str) -> str:
    return next((fix for sign, fix in FIXES.items() if sign in error), CARD_FIX)


def sum_problems(host: str, gpus: int, run: Run) -> Iterator[Problem]:
    if run.gave_way:
        yield Problem(f"Not tried, for lack of room: {run.gave_way}", BUSY, host, Level.WARNING)
    elif unfit := next((it["unfit"] for it in run.reports if "unfit" in it), None):
        yield Problem(f"Not tried: the image of GPU jobs {unfit}.", IMAGE_FIX, host, Level.WARNING)
    elif run.failure:
        yield Problem(f"CUDA does not work: {run.cause}", _fix(run.cause), host)
    elif len(run.reports) != gpus:
        yield Problem(f"A task that was granted {gpus} GPUs found {len(run.reports)}.", CARD_FIX, host)
    else:
        yield from (
            Problem(f"{it['device']}: {it['error']}", _fix(it["error"]), host) for it in run.reports if it["error"]
        )


def network_in(log: str) -> str:
    """Name what NCCL used between hosts. It calls RoCE IB too, and tells them apart only in its list of ports."""
    names = set()
    for name in re.findall(r"NCCL INFO Using network (.*\S)", log):
        if name.startswith("IB"):
            names.add("RoCE" if re.search(r"NET/IB : Using.*/RoCE", log) else "InfiniBand")
        else:
            names.add("TCP" if name == "Socket" else name)
    direct = ", with GPUDirect" if re.search(r"via NET/\S+/GDRDMA", log) else ""
    return " and ".join(sorted(names)) + direct or "a network that NCCL did not name"


def all_reduce_finding(gpus: dict[str, int], run: Run, have_infiniband: bool) -> Finding:
    hosts, speeds = sorted(gpus), [it["bytes_per_second"] for it in run.reports]
    if run.gave_way:
        return Finding("nccl", Level.WARNING, f"Not run, for lack of room: {run.gave_way}", BUSY, hosts)
    if run.failure or len(speeds) != sum(gpus.values()):
        fix = "Check the links between these hosts. With InfiniBand, try `ibstat` and `ib_write_bw` on them."
        return Finding(
            "nccl", Level.FAULT, f"The all-reduce failed. {run.cause or 'A rank did not report.'}", fix, hosts
        )
    network = network_in(run.log)
    way = f"over {network}" if len(hosts) > 1 else "inside one host"
    message = f"An all-reduce among {len(speeds)} GPUs ran at {min(speeds) / 1e9:.2f} GB/s, {way}."
    if have_infiniband and len(hosts) > 1 and "TCP" in network:
        fix = "These hosts have InfiniBand. The image needs libibverbs and its providers; see docs/gpus.md#infiniband."
        return Finding("nccl", Level.WARNING, message, fix, hosts)
    return Finding("nccl", Level.OK, message, "", hosts)
