"""Works out how many nodes a script needs, and what each must have."""

import math
import re
from dataclasses import dataclass

from jobkit.model.slurm import expand_hosts, spread
from jobkit_formats.slurm import values
from jobkit_formats.slurm.options import Options

# A script that names no number of nodes gets as few as would do if each had this much.
GPUS_ON_A_NODE, CPUS_ON_A_NODE = 8, 128
# The task's supervisor and srun count towards its memory, which Slurm's own programs do not.
LEAST_MEBIBYTES = 256
GPU_OPTIONS = ("gres", "gpus-per-node", "gpus", "gpus-per-task", "gpus-per-socket", "tres-per-task")


@dataclass(frozen=True)
class Sizes:
    least_nodes: int
    nodes: int
    tasks: int | None
    tasks_per_node: int | None
    """These two are None unless the script gives them, as Slurm's variables are."""
    gpus: int
    cpus: int | None
    mebibytes: int | None
    """These three are for each node."""
    gpu_types: dict[str, str]
    """The type that each option names."""
    variables: dict[str, str]


def _each_task(text: str, resource: str) -> int | None:
    found = re.search(rf"(?:^|,){resource}[=:]([0-9]+)", text)
    return int(found[1]) if found else None


def read(options: Options, replicas: int | None) -> Sizes:
    """`replicas` is jobkit's own flag, which stands for --nodes."""
    asked = {
        name: found
        for name in GPU_OPTIONS
        if (found := options.read(name, values.resources if name in ("gres", "tres-per-task") else values.gpus))
    }
    on_a_node, of_a_node, in_all, of_a_task, of_a_socket, by_tres = (asked.get(it, (0, ""))[0] for it in GPU_OPTIONS)
    sockets = options.read("sockets-per-node", values.count) or 1
    on_a_node, of_a_task = of_a_node or on_a_node or of_a_socket * sockets, of_a_task or by_tres
    tasks, per_node = options.read("ntasks", values.count), options.read("ntasks-per-node", values.count)
    cpus_per_task = options.read("cpus-per-task", values.count) or _each_task(options.text("tres-per-task"), "cpu")
    if (per_gpu := options.read("ntasks-per-gpu", values.count)) and tasks and not (in_all or on_a_node):
        in_all = math.ceil(tasks / per_gpu)
    if of_a_task and in_all and not (tasks or per_node):
        tasks = max(1, in_all // of_a_task)

    needed = [1, len(expand_hosts(options.text("nodelist"))) if "[" in options.text("nodelist") else 1]
    needed.append(math.ceil(in_all / (on_a_node or (of_a_task * (per_node or 0)) or GPUS_ON_A_NODE)))
    if tasks:
        fitting = min(
            GPUS_ON_A_NODE // (of_a_task or 1) if of_a_task else tasks, CPUS_ON_A_NODE // (cpus_per_task or 1)
        )
        needed.append(math.ceil(tasks / (per_node or fitting or 1)))
    given = (replicas, replicas) if replicas else options.read("nodes", values.nodes)
    least, nodes = given or (max(needed), max(needed))
    if tasks and nodes > tasks:
        if least > tasks:
            options.warn("ntasks", f"is {tasks}, so the job has that many nodes and not {least}, as under Slurm")
        least, nodes = min(least, tasks), tasks
    if tasks and per_node:
        if tasks > per_node * nodes:
            raise options.error("ntasks", f"{tasks} tasks do not fit on {nodes} node(s) with {per_node} on each")
        least = max(least, math.ceil(tasks / per_node))
    if in_all and not on_a_node:
        least = nodes
        if in_all % nodes and "gpus" in options:
            options.warn("gpus", f"is rounded up to {math.ceil(in_all / nodes)} on each node, as all are alike")

    gpus = on_a_node or math.ceil(in_all / nodes)
    if per_gpu and not (tasks or per_node):
        tasks = per_gpu * gpus * nodes or None
    busiest = max(spread(tasks, least, per_node)) if tasks else per_node or 1
    gpus = max(gpus, of_a_task * busiest)
    cpus_per_gpu = options.read("cpus-per-gpu", values.count)
    named_cpus = max(
        (cpus_per_task or 0) * busiest, (cpus_per_gpu or 0) * gpus, options.read("mincpus", values.count) or 0
    )
    cpus = max(named_cpus, busiest)
    memory = {name: options.read(name, values.mebibytes) or 0 for name in ("mem", "mem-per-cpu", "mem-per-gpu")}
    mebibytes = memory["mem"] or memory["mem-per-cpu"] * cpus or memory["mem-per-gpu"] * gpus

    variables: dict[str, object] = {
        "SLURM_NTASKS_PER_NODE": per_node,
        "SLURM_CPUS_PER_TASK": cpus_per_task,
        "SLURM_CPUS_PER_GPU": cpus_per_gpu,
        "SLURM_GPUS": options.text("gpus"),
        "SLURM_GPUS_PER_NODE": options.text("gpus-per-node"),
        "SLURM_GPUS_PER_TASK": options.text("gpus-per-task") or of_a_task,
        "SLURM_MEM_PER_NODE": memory["mem"],
        "SLURM_MEM_PER_CPU": memory["mem-per-cpu"],
        "SLURM_MEM_PER_GPU": memory["mem-per-gpu"],
        # Slurm binds each rank to its own cores, which libraries then count. Here they would count the host's.
        "OMP_NUM_THREADS": busiest > 1 and max(1, cpus // busiest),
    }
    return Sizes(
        *(least, nodes, tasks, per_node, gpus),
        cpus=cpus if named_cpus or (busiest > 1 and not gpus) else None,
        mebibytes=max(mebibytes, LEAST_MEBIBYTES) if mebibytes else None,
        gpu_types={name: kind for name, (_, kind) in asked.items() if kind},
        variables={name: str(value) for name, value in variables.items() if value},
    )
