"""Runs a batch script once, on the job's first node. The other nodes only wait for its steps."""

import base64
import json
import os
import selectors
import signal
import subprocess
import sys
import tempfile
import threading
import time
import zlib
from pathlib import Path
from typing import Any

from jobkit.model import job_number
from jobkit.model.slurm import SCRIPT_VARIABLE, fold_hosts, run_lengths, spread
from jobkit_platform.common.portable import nfs
from jobkit_platform.supervisor import tools
from jobkit_platform.supervisor.settings import Settings

from . import script
from .outputs import LOG_VARIABLE, OutputFile, file_name

# This tells srun, and a halt, which signal the script has asked for and when.
SIGNAL_VARIABLE = "JOBKIT_SLURM_SIGNAL"
CHUNK_BYTES = 1 << 16


def variables(plan: dict[str, Any], settings: Settings, given: dict[str, str]) -> dict[str, str]:
    """The sizes are read from the job as it runs now, since a resume can change them."""
    role, facts = settings.task.rpartition("-")[0], settings.facts
    nodes, gpus, cpus = settings.sizes[role], facts[f"{role}.gpus"], facts[f"{role}.cpus"]
    per_node, tasks = plan.get("ntasksPerNode"), plan.get("ntasks")
    counts = spread(max(tasks, nodes), nodes, per_node) if tasks else [per_node or 1] * nodes
    number, hosts = job_number(facts["uid"]), fold_hosts(f"{role}-{index}" for index in range(nodes))
    found: dict[str, object] = {
        **dict.fromkeys(("SLURM_JOB_NODELIST", "SLURM_NODELIST"), hosts),
        **dict.fromkeys(("SLURM_JOB_NUM_NODES", "SLURM_NNODES"), nodes),
        **dict.fromkeys(("SLURM_PROCID", "SLURM_LOCALID", "SLURM_NODEID", "SLURM_GTIDS"), 0),
        **dict.fromkeys(("SLURMD_NODENAME", "SLURM_SUBMIT_HOST"), settings.task),
        "SLURM_TASKS_PER_NODE": run_lengths(counts),
        "SLURM_CPUS_ON_NODE": cpus,
        "SLURM_JOB_CPUS_PER_NODE": run_lengths([cpus] * nodes),
        "SLURM_SUBMIT_DIR": os.getcwd(),
        "SLURM_JOB_USER": facts["user"],
        "SLURM_CLUSTER_NAME": "jobkit",
        "SLURM_JOB_PARTITION": given.get("SLURM_JOB_PARTITION", facts["vc"]),
        "USER": given.get("USER", facts["user"]),
    }
    if index := given.get("JOBKIT_ARRAY_INDEX"):
        found |= {"SLURM_ARRAY_JOB_ID": number, "SLURM_ARRAY_TASK_ID": index}
        number += int(index) + 1
    found |= dict.fromkeys(("SLURM_JOB_ID", "SLURM_JOBID"), number)
    if tasks or per_node:
        found |= dict.fromkeys(("SLURM_NTASKS", "SLURM_NPROCS"), sum(counts))
    if gpus:
        found |= dict.fromkeys(("SLURM_JOB_GPUS", "CUDA_VISIBLE_DEVICES"), ",".join(map(str, range(gpus))))
        found["SLURM_GPUS_ON_NODE"] = gpus
    if settings.attempt > 1:
        found["SLURM_RESTART_COUNT"] = settings.attempt - 1
    if deadline := facts["deadline"]:
        found["SLURM_JOB_END_TIME"] = deadline
    if (wanted := plan.get("signal")) and not wanted["isForTheScript"]:
        found[SIGNAL_VARIABLE] = f"{wanted['number']} {deadline and deadline - wanted['seconds']}"
    return {name: str(value) for name, value in found.items()}


def run(settings: Settings, secrets: list[str], environment: dict[str, str], words: list[str]) -> int:
    if not settings.task.endswith("-0"):
        signal.pause()
    plan, arguments = json.loads(words[0]), words[1:]
    environment |= variables(plan, settings, environment) | {LOG_VARIABLE: f"/proc/{os.getpid()}/fd/1"}
    packed = zlib.decompress(base64.b64decode(environment.pop(SCRIPT_VARIABLE)))
    tools.add_for_slurm(environment, settings)
    site = script.Site(plan["submitDirs"], os.getcwd(), str(tools.slurm_program(settings, "srun")))
    try:
        text = site.adapt(packed.decode())
        for line in site.missing_paths(f"{text}\n{plan.get('chdir', '')}"):
            print(f"jobkit: {line}", file=sys.stderr, flush=True)
        nfs.make_folders(Path(environment["HOME"]))
        os.chdir(site.moved(plan.get("chdir", ".")))
        appends = plan.get("appends") or settings.attempt > 1
        names = [file_name(site.moved(plan[stream]), environment) for stream in ("output", "error") if stream in plan]
        files = [OutputFile.or_instead(name, appends, secrets) for name in dict.fromkeys(names)]
        source = open(file_name(site.moved(plan.get("input", os.devnull)), environment), "rb")  # noqa: SIM115
        (copy := Path(tempfile.mkdtemp(), "slurm_script")).write_text(text, errors="surrogateescape")
        copy.chmod(0o700)
        child = subprocess.Popen(
            [*script.interpreter(text, environment), copy, *arguments],
            env=environment | {"PWD": os.getcwd()},
            stdin=source,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if len(files) > 1 else subprocess.STDOUT,
        )
    except OSError as error:
        print(f"jobkit: cannot start the script: {error.filename}: {error.strerror}", file=sys.stderr)
        return 1
    if (wanted := plan.get("signal")) and wanted["isForTheScript"] and (deadline := settings.facts["deadline"]):
        timer = threading.Timer(
            max(1, deadline - wanted["seconds"] - time.time()), child.send_signal, [wanted["number"]]
        )
        timer.daemon = True
        timer.start()
    return _relay(child, files)


def _relay(child: "subprocess.Popen[bytes]", files: list[OutputFile]) -> int:
    """Copy the script's output to its files and to the job's log, until the script has ended."""
    selector = selectors.DefaultSelector()
    for pipe, file in zip((child.stdout, child.stderr), files, strict=False):
        assert pipe
        selector.register(pipe, selectors.EVENT_READ, file)
    while selector.get_map():
        # A script that was signalled may have left an srun whose ranks are still saving.
        has_ended = (code := child.poll()) is not None and code != -signal.SIGTERM
        if not (ready := selector.select(0 if has_ended else 0.1)) and has_ended:
            break
        for key, _ in ready:
            key.data.write(data := os.read(key.fd, CHUNK_BYTES))
            sys.stdout.buffer.write(data)
            sys.stdout.flush()
            if not data:
                selector.unregister(key.fileobj)
    for file in files:
        file.write(b"")
    return code if (code := child.wait()) >= 0 else 128 - code
