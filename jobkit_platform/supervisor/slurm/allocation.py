"""Decides where a step's ranks go, and keeps steps that run side by side off each other's CPUs and GPUs."""

import json
import math
import os
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from jobkit.model.slurm import UsageError, expand_hosts, gpus_in, spread
from jobkit_platform.common.portable import nfs
from jobkit_platform.supervisor import processes

WAIT_SECONDS = 0.2


class Share(NamedTuple):
    """This is what a step has of one node."""

    host: str
    tasks: int
    gpus: list[int]


class Request:
    """It holds srun's options, and takes what they leave open from the job's variables, as srun does."""

    def __init__(self, options: dict[str, str], variables: dict[str, str]) -> None:
        def number(option: str, *names: str) -> int | None:
            text = options.get(option) or next(filter(None, map(variables.get, names)), None)
            try:
                return None if text is None else int(text.rpartition(":")[2].partition("-")[0].partition("(")[0])
            except ValueError:
                raise UsageError(f"--{option} must be a number, not {text!r}") from None

        self.job_hosts = expand_hosts(variables["SLURM_JOB_NODELIST"])
        self.required = expand_hosts(options.get("nodelist", ""))
        if strangers := set(self.required) - set(self.job_hosts):
            raise UsageError(f"{min(strangers)} is not one of the job's nodes, {variables['SLURM_JOB_NODELIST']}")
        barred = expand_hosts(options.get("exclude", ""))
        self.hosts = [host for host in self.job_hosts[number("relative") or 0 :] if host not in barred]
        self.cpus_on_node = int(variables["SLURM_CPUS_ON_NODE"])
        self.gpus_on_node = int(variables.get("SLURM_GPUS_ON_NODE", 0))
        self.cpus_per_task = number("cpus-per-task", "SRUN_CPUS_PER_TASK", "SLURM_CPUS_PER_TASK") or 1
        self.is_exclusive = bool(options.keys() & {"exclusive", "exact"}) and "overlap" not in options
        per_node = number("ntasks-per-node", "SLURM_NTASKS_PER_NODE")
        nodes = number("nodes") or len(self.required) or None
        if nodes and nodes > len(self.hosts):
            raise UsageError(f"the step asks for {nodes} nodes, and the job has {len(self.hosts)} for it")
        tasks = number("ntasks")
        if not tasks and "ntasks-per-node" not in options:
            tasks = number("ntasks", "SLURM_NTASKS")
        nodes = min(nodes or len(self.hosts), tasks or len(self.hosts))
        if per_node and tasks and tasks > per_node * nodes:
            # A number of tasks that is only the job's own gives way to the options that narrow the step.
            tasks, per_node = (tasks, None) if "ntasks" in options else (per_node * nodes, per_node)
        self.counts = spread(tasks, nodes, per_node) if tasks else [per_node or 1] * nodes
        self.is_cyclic = options.get("distribution", "").startswith("cyclic")
        self.gpus_per_task = number("gpus-per-task")
        self._gpus = self._gpus_of_each_node(options, number("gpus"), number("gpus-per-node"))
        if self._gpus is None and self.gpus_per_task is None:
            self.gpus_per_task = number("gpus-per-task", "SLURM_GPUS_PER_TASK")
        if max(map(self.gpus_for, self.counts)) > self.gpus_on_node:
            raise UsageError(f"the step asks for more GPUs on a node than the job's {self.gpus_on_node}")

    def _gpus_of_each_node(self, options: dict[str, str], in_all: int | None, per_node: int | None) -> int | None:
        if "gres" in options:
            return gpus_in(options["gres"])[0]
        return per_node if in_all is None else math.ceil(in_all / len(self.counts))

    def gpus_for(self, tasks: int) -> int:
        if self.gpus_per_task is not None:
            return self.gpus_per_task * tasks
        return self.gpus_on_node if self._gpus is None else self._gpus

    @property
    def names_gpus(self) -> bool:
        return self._gpus is not None or self.gpus_per_task is not None


def _choose(request: Request, others: list[dict[str, Any]]) -> list[Share] | None:
    """Take the least busy nodes and GPUs. Return None if an exclusive step must wait for them."""
    cpus: Counter[str] = Counter()
    gpus: Counter[tuple[str, int]] = Counter()
    for step in others:
        for host, tasks, devices in step["shares"]:
            cpus[host] += tasks * step["cpusPerTask"]
            gpus.update((host, device) for device in devices if step["namesGpus"])
    hosts = sorted(request.hosts, key=lambda host: (host not in request.required, cpus[host]))[: len(request.counts)]
    shares = []
    for host, tasks in zip(sorted(hosts, key=request.job_hosts.index), request.counts, strict=True):
        devices = sorted(range(request.gpus_on_node), key=lambda device: gpus[host, device])[: request.gpus_for(tasks)]
        lacks_cpus = cpus[host] and cpus[host] + tasks * request.cpus_per_task > request.cpus_on_node
        lacks_gpus = request.names_gpus and any(gpus[host, device] for device in devices)
        if request.is_exclusive and (lacks_cpus or lacks_gpus):
            return None
        shares.append(Share(host, tasks, sorted(devices)))
    return shares


def allocate(request: Request, job: str) -> tuple[int, list[Share]]:
    """Return the step's number and its shares. They are this process's until it ends."""
    record = Path(tempfile.gettempdir(), f".jobkit-steps-{job}")
    while True:
        with nfs.locked(record.with_suffix(".lock")):
            known: dict[str, Any] = json.loads(record.read_text()) if record.exists() else {"next": 0, "steps": []}
            others = [step for step in known["steps"] if processes.find(step["pid"])]
            if shares := _choose(request, others):
                own = {"pid": os.getpid(), "shares": shares, "cpusPerTask": request.cpus_per_task}
                steps = [*others, own | {"namesGpus": request.names_gpus}]
                record.write_text(json.dumps({"next": known["next"] + 1, "steps": steps}))
                return known["next"], shares
        time.sleep(WAIT_SECONDS)
