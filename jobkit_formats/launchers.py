"""Checks that a launcher's flags fit the job's shape. Where they do not, a job hangs or trains lone copies."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import dropwhile, groupby
from pathlib import Path

from jobkit.errors import InvalidJob
from jobkit.model.job import Job
from jobkit.model.spec import RoleSpec
from jobkit.model.submission import Remarks

# These patterns match a call of each launcher, once the words before the command are taken away.
CALLS = {
    "torchrun": "torchrun|python[0-9.]* (-u )?-m torch.distributed.(run|launch)",
    "accelerate": "accelerate[ -]launch|python[0-9.]* (-u )?-m accelerate.commands.launch",
    "deepspeed": "deepspeed",
}
BEFORE_A_COMMAND = re.compile(r"\w+=.*|exec|env|time|nohup|uv|run|then|else|do", re.DOTALL)
# These flags take no value, so the word after one of them is the program.
SWITCHES = ("m", "module", "no_python", "run_path", "standalone", "use_env")
_ITSELF = re.compile(r"localhost|127\.")
# These flags give the number of nodes, the processes on each, this node's rank and the first node's address.
FLAGS = {
    "torchrun": ("nnodes", "nproc_per_node", "node_rank", "master_addr"),
    "accelerate": ("num_machines", "", "machine_rank", "main_process_ip"),
    "deepspeed": ("num_nodes", "num_gpus", "node_rank", "master_addr"),
}
MAX_SCRIPT_BYTES = 1 << 20


@dataclass(frozen=True)
class Launch:
    role: RoleSpec
    launcher: str
    flags: dict[str, str]
    certain: bool
    """It is the role's only launch, and not in a script that may choose among several."""


def check(job: Job, code: Path | None, remarks: Remarks) -> None:
    """Refuse a job that could never start, and increase a role's `min_replicas` to what its command needs."""
    launches = [launch for role in job.roles.values() for launch in _launches(role, code)]
    roles = list({launch.role.name: launch.role for launch in launches}.values())
    for launch in launches:
        for warning in _problems(job, launch, roles):
            if warning not in remarks.warnings:
                remarks.warnings.append(warning)


def _launches(role: RoleSpec, code: Path | None) -> list[Launch]:
    main = role.main
    words = [*main.get("command", []), *main.get("args", [])]
    is_text = len(words) > 2 and words[0].endswith("sh") and re.fullmatch("-[a-z]*c", words[-2])
    command = words[-1] if is_text else shlex.join(words)
    found = [(*call, text is command) for text in (command, *_scripts(command, code)) for call in _calls(text)]
    return [Launch(role, launcher, flags, direct and len(found) == 1) for launcher, flags, direct in found]


def _scripts(command: str, code: Path | None) -> Iterator[str]:
    for name in re.findall(r"[\w.][\w./-]{0,200}\.sh\b", command)[:8] if code else ():
        if os.path.isfile(path := f"{code}/{name}"):
            with suppress(OSError), open(path, errors="replace") as script:
                yield script.read(MAX_SCRIPT_BYTES)


def _commands(text: str) -> Iterator[list[str]]:
    """Yield the simple commands on the lines that may call a launcher. A line that cannot be read is skipped."""
    for line in filter(re.compile("torch|accelerate|deepspeed").search, text.replace("\\\n", " ").splitlines()):
        words = shlex.shlex(line, posix=True, punctuation_chars=";&|")
        words.whitespace_split = True
        with suppress(ValueError):
            groups = groupby(list(words), lambda word: bool(re.fullmatch("[;&|]+", word)))
            yield from (list(dropwhile(BEFORE_A_COMMAND.fullmatch, group)) for _, group in groups)


def _calls(text: str) -> Iterator[tuple[str, dict[str, str]]]:
    for words in filter(None, _commands(text)):
        spelt = " ".join([words[0].rpartition("/")[2], *words[1:4], ""])
        for launcher, call in CALLS.items():
            if found := re.match(f"(?:{call}) ", spelt):
                yield launcher, _flags(words[found[0].count(" ") :])


def _flags(words: list[str]) -> dict[str, str]:
    """Return the flags before the program's name. The flags after it are the program's own."""
    flags = {}
    while words and words[0].startswith("-"):
        spelt, equals, value = words.pop(0).partition("=")
        name = spelt.lstrip("-").replace("-", "_")
        if words and not (equals or name in SWITCHES or words[0].startswith("-") or words[0].endswith(".py")):
            value = words.pop(0)
        flags[name] = value
    return flags


def _problems(job: Job, launch: Launch, roles: list[RoleSpec]) -> Iterator[str]:
    name, flags, role = launch.launcher, launch.flags, launch.role
    nodes, processes, rank, address = FLAGS[name]
    tasks, gpus, conventions = sum(each.replicas for each in roles), role.gpus, job.spec.conventions
    if re.fullmatch(r"[0-9]{1,9}", asked := flags.get(processes, "")) and 0 < gpus < int(asked):
        yield f"{name} --{processes} {asked} starts more processes than a task has GPUs ({gpus}). Remove the flag."
    bounds = re.fullmatch(r"([0-9]{1,9})(?::([0-9]{1,9}))?", flags.get(nodes, ""))
    least, most = (int(bounds[1]), int(bounds[2] or bounds[1])) if bounds else (0, tasks)
    spelt = f"{name} --{nodes} {flags.get(nodes)}"
    if least > tasks:
        message = f"{spelt} would wait for ever, as the job has {tasks} task(s). Remove the flag, or set the replicas."
        if launch.certain:
            raise InvalidJob(message)
        yield message
    elif (short := least - sum(each.min_replicas or each.replicas for each in roles)) > 0:
        if launch.certain and role.min_replicas and role.min_replicas + short <= role.replicas:
            role.min_replicas += short
            yield f"{spelt} needs {least} tasks, so the job waits for that many. Remove the flag to start with fewer."
        else:
            yield f"{spelt} would wait for ever if the job starts with fewer tasks. Remove the flag."
    if tasks == 1:
        return
    if lone := "--standalone" if "standalone" in flags else most == 1 and f"--{nodes} 1":
        yield f"With {name} {lone}, the {tasks} tasks train {tasks} lone copies. To train one, give it no such flags."
    elif most < tasks:
        yield f"{spelt} leaves some of the {tasks} tasks out. Remove the flag."
    elif flags.get(rank, "").isdecimal() and role.replicas > 1:
        yield f"{name} --{rank} {flags[rank]} gives every task the same rank, so they never meet. Remove the flag."
    elif found := next((it for it in (address, "rdzv_endpoint") if _ITSELF.match(flags.get(it, ""))), ""):
        yield f"With {name} --{found} {flags[found]}, each task looks for the others in itself. Remove the flag."
    elif name != "torchrun" and not bounds and "pytorch" in conventions and "launchers" not in conventions:
        yield f"{name} would train {tasks} lone copies. Add `launchers` to the job's conventions."
