"""Gives accelerate, DeepSpeed and Lightning the job's shape, so that its tasks form one group with no flags.

What the user has given a launcher stays as it is.
"""

from __future__ import annotations

import functools
import os
import sys
import tempfile
from argparse import Namespace
from types import ModuleType
from typing import Any, Callable, NamedTuple

ACCELERATE_MODES = ("cpu", "multi_gpu", "tpu", "use_deepspeed", "use_fsdp", "use_megatron_lm")


class Shape(NamedTuple):
    tasks: int
    rank: int
    processes: int
    address: str
    port: int


def _shape() -> Shape:
    tasks, rank, processes, address, port = os.environ["JOBKIT_LAUNCHERS"].split()
    return Shape(int(tasks), int(rank), int(processes), address, int(port))


def _has_gpus() -> bool:
    import torch

    # Unlike is_available, this does not start CUDA, after which a process could not fork.
    return bool(torch.cuda.device_count())


def _is_launched() -> bool:
    return any(name in os.environ for name in ("TORCHELASTIC_RUN_ID", "CROSS_RANK", "OMPI_COMM_WORLD_RANK"))


def _say(message: str) -> None:
    print(f"jobkit: {message}", file=sys.stderr, flush=True)


def _after(owner: Any, name: str, then: Callable[[Any], None]) -> None:
    """Have `then` see whatever the function of that name returns."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        result = original(*arguments, **options)
        then(result)
        return result

    setattr(owner, name, wrapper)


def _hook_accelerate_state(_: ModuleType) -> None:
    """Without GPUs, accelerate and transformers join a group only when they are told to use CPUs."""
    if int(os.environ.get("WORLD_SIZE", "1")) > 1 and not _has_gpus():
        os.environ.setdefault("ACCELERATE_USE_CPU", "true")


def _hook_accelerate_launch(module: ModuleType) -> None:
    _after(module.CustomArgumentParser, "parse_known_args", lambda parsed: _fill_accelerate(parsed[0]))


def _fill_accelerate(flags: Namespace) -> None:
    """Give the job's shape as flags, so that it wins over a config file that was made on one machine."""
    shape = _shape()
    if not hasattr(flags, "training_script") or shape.tasks == 1 or flags.num_machines not in (None, shape.tasks):
        return
    if hasattr(flags, "has_job_shape"):  # The command's parser sees what its subcommand's parser has made.
        return
    flags.has_job_shape, has_gpus = True, _has_gpus()
    total = shape.tasks * (shape.processes if has_gpus else 1)
    if flags.num_processes is not None and (flags.num_processes % shape.tasks or not has_gpus):
        flags.num_processes = None
    wanted = {
        "num_machines": shape.tasks,
        "machine_rank": shape.rank,
        "num_processes": total,
        "main_process_ip": shape.address,
        "main_process_port": shape.port,
    }
    vars(flags).update({name: value for name, value in wanted.items() if getattr(flags, name, None) is None})
    # Otherwise DeepSpeed would log in to the other tasks, which have launchers of their own.
    given = vars(flags).setdefault("nondefault", set())
    if "deepspeed_multinode_launcher" not in given:
        flags.deepspeed_multinode_launcher = "standard"
        given.add("deepspeed_multinode_launcher")
    if not any(getattr(flags, mode, False) for mode in ACCELERATE_MODES):
        flags.cpu = not has_gpus
        flags.multi_gpu = has_gpus and not _has_accelerate_config(flags)
    _say(f"accelerate runs {flags.num_processes} processes as one group, on {shape.tasks} tasks")


def _has_accelerate_config(flags: Namespace) -> bool:
    """Return whether a config file says how the processes work together, as it does with FSDP."""
    from accelerate.commands.config import default_config_file

    return bool(flags.config_file or os.path.isfile(default_config_file))


def _hook_deepspeed(module: ModuleType) -> None:
    _after(module, "parse_args", _fill_deepspeed)


def _fill_deepspeed(flags: Namespace) -> None:
    shape = _shape()
    if shape.tasks == 1 or os.path.isfile(flags.hostfile) or flags.num_nodes not in (-1, shape.tasks):
        return
    if not hasattr(flags, "no_ssh"):
        raise SystemExit("jobkit: this DeepSpeed cannot join several tasks without SSH. Use a newer one, or torchrun.")
    slots = flags.num_gpus if flags.num_gpus > 0 else shape.processes if _has_gpus() else 1
    with tempfile.NamedTemporaryFile("w", prefix="jobkit-hosts-", delete=False) as hosts:
        hosts.writelines(f"task-{index} slots={slots}\n" for index in range(shape.tasks))
    flags.hostfile, flags.no_ssh, flags.node_rank = hosts.name, True, shape.rank
    flags.master_addr = flags.master_addr or shape.address
    _say(f"deepspeed runs {slots * shape.tasks} processes as one group, on {shape.tasks} tasks")


class _LightningShape:
    """The first Trainer spans the job, and so does each later one of its size. A smaller one may be rank 0's alone."""

    def __init__(self) -> None:
        self._first: tuple[Any, Any] | None = None

    def hook(self, kind: Any) -> None:
        original = kind.__init__

        @functools.wraps(original)
        def wrapper(trainer: Any, *arguments: Any, **options: Any) -> None:
            self._fill(options)
            original(trainer, *arguments, **options)

        kind.__init__ = wrapper

    def _fill(self, options: dict[str, Any]) -> None:
        size = devices, nodes = options.get("devices", "auto"), options.get("num_nodes", 1)
        if self._first is None:
            self._first = size
            _let_lightning_start_ranks(devices)
        tasks = _shape().tasks
        if "TORCHELASTIC_RUN_ID" in os.environ:
            tasks = int(os.environ["WORLD_SIZE"]) // int(os.environ["LOCAL_WORLD_SIZE"])
        if size == self._first and nodes == 1 and tasks > 1:
            options["num_nodes"] = tasks


def _let_lightning_start_ranks(devices: Any) -> None:
    """A task with at most one GPU has LOCAL_RANK, which tells Lightning that a launcher has started all ranks."""
    several = len(devices) > 1 if isinstance(devices, (list, tuple)) else str(devices).isdecimal() and int(devices) > 1
    if several and not _is_launched() and os.environ.get("LOCAL_RANK", "0") == "0":
        os.environ.pop("LOCAL_RANK", None)
        os.environ.pop("RANK", None)


_lightning = _LightningShape()
HOOKS: dict[str, Callable[[ModuleType], None]] = {
    "accelerate.state": _hook_accelerate_state,
    "accelerate.commands.utils": _hook_accelerate_launch,
    "deepspeed.launcher.runner": _hook_deepspeed,
    "lightning.pytorch.trainer.trainer": lambda module: _lightning.hook(module.Trainer),
    "pytorch_lightning.trainer.trainer": lambda module: _lightning.hook(module.Trainer),
    "lightning.fabric.fabric": lambda module: _lightning.hook(module.Fabric),
    "lightning_fabric.fabric": lambda module: _lightning.hook(module.Fabric),
}


def hook(module: ModuleType) -> None:
    HOOKS[module.__name__](module)
