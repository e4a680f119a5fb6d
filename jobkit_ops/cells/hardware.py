"""Compares a config with the nodes that a cluster really has."""

from collections.abc import Collection, Sequence

from jobkit.model.layout import Machine
from jobkit_formats.documents import Location
from jobkit_ops.cells.hived import Hived
from jobkit_ops.cells.report import Report, choices

NO_AMD = "AMD GPUs are not supported yet"


def compare(report: Report, top: Location, config: Hived, machines: Sequence[Machine], coming: Collection[str]) -> None:
    """Report the differences. `coming` names the inventory's hosts, which may not have joined yet."""
    real, skus, listed = {m.name: m for m in machines}, config.layout.skus, config.layout.leaves_by_node()
    for name, leaves in listed.items():
        where, machine = config.nodes[name], real.get(name)
        gpus, cpu, memory = (
            sum(count * getattr(skus[sku], resource) for sku, count in leaves.items())
            for resource in ("gpu", "cpu", "memory")
        )
        if machine is None and name in coming:
            report.warn(where, f"{name} has not joined the cluster. Its cells cannot be used until it does.")
        elif machine is None:
            report.error(where, f"the cluster has no node {name}. {choices(name, real)}")
        elif gpus > machine.gpus:
            fix = f"{NO_AMD}." if machine.amd_gpus else "Mend the node, or give it a smaller cell type."
            report.error(where, f"{name} is listed with {gpus} GPUs, but has {machine.gpus} NVIDIA GPUs. {fix}")
        elif gpus < machine.gpus:
            report.warn(where, f"{name} has {machine.gpus} GPUs, of which only {gpus} are listed.")
        if machine and (cpu > machine.cpu or memory > machine.memory):
            report.warn(
                where,
                f"the cells on {name} add up to {cpu:g} CPUs and {memory / 2**30:.0f} GiB, but it has {machine.cpu:g} "
                f"and {machine.memory / 2**30:.0f}. Lower the skuTypes, or some cells will wait for room.",
            )
    if unlisted := [machine.name for machine in machines if machine.gpus and machine.name not in listed]:
        report.warn(top, f"no job can use the GPUs of {', '.join(unlisted)}. List them in physicalCells.")
