"""srun inside a job: it runs a command once for each rank, over the job's nodes, and gathers the output."""

import os
import re
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from jobkit.model.slurm import SRUN, VERSION, UsageError, fold_hosts, parse_options, run_lengths
from jobkit_platform.supervisor.remote.client import Ended, Step
from jobkit_platform.supervisor.settings import Settings

from .allocation import Request, Share, allocate
from .batch import SIGNAL_VARIABLE
from .outputs import LOG_VARIABLE, OutputFile, file_name

MAX_LINE_BYTES = 1 << 16
FORWARDED = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)
# Without these, the step would do something else.
REFUSED = ("multi-prog", "het-group", "task-prolog", "task-epilog", "prolog", "epilog", "container")
WARNINGS = {
    "container-image": "the step runs in the job's own image. Submit with --image",
    "container-mounts": "the step has the job's own volumes. Submit with --volume",
    "mpi": "there is no PMI, so an MPI program must be started with mpirun",
    "time": "only the job has a time limit",
}


def _say(message: str) -> None:
    print(f"srun: {message}", file=sys.stderr, flush=True)


def _exported(wanted: str, variables: dict[str, str]) -> dict[str, str]:
    """With --export, a step still gets Slurm's variables and ours, and a PATH."""
    items = wanted.split(",")
    kept = {
        name: value
        for name, value in variables.items()
        if items[0].upper() == "ALL" or name in items or re.match("SLURM|JOBKIT_|PATH$|PYTHONPATH$", name)
    }
    return kept | dict(item.split("=", 1) for item in items if "=" in item)


def _rank_variables(
    request: Request, number: int, shares: list[Share], options: dict[str, str], address: str
) -> dict[str, dict[int, dict[str, str]]]:
    """Return the variables of each rank, by its node."""
    places = [(node, local) for node, share in enumerate(shares) for local in range(share.tasks)]
    if request.is_cyclic:
        places.sort(key=lambda place: place[::-1])
    counts = run_lengths(share.tasks for share in shares)
    of_the_step: dict[str, object] = {
        **dict.fromkeys(("SLURM_STEP_ID", "SLURM_STEPID"), number),
        **dict.fromkeys(("SLURM_NTASKS", "SLURM_NPROCS", "SLURM_STEP_NUM_TASKS"), len(places)),
        **dict.fromkeys(("SLURM_NNODES", "SLURM_STEP_NUM_NODES"), len(shares)),
        **dict.fromkeys(("SLURM_TASKS_PER_NODE", "SLURM_STEP_TASKS_PER_NODE"), counts),
        **dict.fromkeys(("SLURM_LAUNCH_NODE_IPADDR", "SLURM_SRUN_COMM_HOST"), address),
        "SLURM_STEP_NODELIST": fold_hosts(share.host for share in shares),
    }
    for option in options.keys() & {"cpus-per-task", "ntasks-per-node"}:
        of_the_step["SLURM_" + option.upper().replace("-", "_")] = options[option]
    found: dict[str, dict[int, dict[str, str]]] = {share.host: {} for share in shares}
    for rank, (node, local) in enumerate(places):
        share, each = shares[node], request.gpus_per_task
        own = of_the_step | {"SLURM_PROCID": rank, "SLURM_LOCALID": local, "SLURM_NODEID": node}
        own["SLURMD_NODENAME"] = share.host
        own["SLURM_GTIDS"] = ",".join(str(other) for other, place in enumerate(places) if place[0] == node)
        if request.gpus_on_node:
            seen = share.gpus if each is None else share.gpus[local * each : (local + 1) * each]
            own |= {"CUDA_VISIBLE_DEVICES": ",".join(map(str, seen)), "SLURM_GPUS_ON_NODE": len(share.gpus)}
            own["SLURM_STEP_GPUS"] = ",".join(map(str, share.gpus))
        found[share.host][rank] = {name: str(value) for name, value in own.items()}
    return found


class Printer:
    """It keeps the ranks' lines apart, and sends each to srun's own streams or to the file that is named for it."""

    def __init__(
        self, options: dict[str, str], ranks: dict[int, dict[str, str]], secrets: list[str], appends: bool
    ) -> None:
        self._width = len(str(max(ranks))) if "label" in options else 0
        self._is_buffered = "unbuffered" not in options or bool(self._width)
        self._held: dict[tuple[int, int], bytes] = {}
        self._files: dict[tuple[int, int], OutputFile] = {}
        self._log = os.environ.get(LOG_VARIABLE)
        opened: dict[Path, OutputFile] = {}
        for stream, pattern in ((1, options.get("output")), (2, options.get("error") or options.get("output"))):
            for rank, variables in ranks.items() if pattern not in (None, "all") else ():
                path = file_name(os.devnull if pattern == "none" else str(pattern), variables)
                opened[path] = opened.get(path) or OutputFile.or_instead(path, appends, secrets)
                self._files[rank, stream] = opened[path]

    def add(self, rank: int, stream: int, data: bytes) -> None:
        """Empty data means the end."""
        text, rest = self._held.pop((rank, stream), b"") + data, b""
        if data and self._is_buffered and len(text) < MAX_LINE_BYTES:
            cut = max(text.rfind(b"\n"), -1 if self._width else text.rfind(b"\r")) + 1
            text, rest = text[:cut], text[cut:]
        self._held[rank, stream] = rest
        if self._width and text:
            label = b"%*d: " % (self._width, rank)
            text = b"".join(label + line + b"\n" for line in text.removesuffix(b"\n").split(b"\n"))
        file = self._files.get((rank, stream))
        if file and (text or not data):
            file.write(text)
        with suppress(OSError), open(self._log or os.devnull if file else stream, "ab", closefd=bool(file)) as target:
            target.write(text)


def _signal_before_the_limit(step: Step, wanted: str) -> None:
    number, when = map(int, wanted.split())
    if when > time.time():
        timer = threading.Timer(when - time.time(), step.signal, [number])
        timer.daemon = True
        timer.start()


def _follow(step: Step, printer: Printer, hosts: dict[int, str], kills_on_failure: bool) -> int:
    worst = 0
    for event in step.events():
        if not isinstance(event, Ended):
            printer.add(*event)
            continue
        for stream in (1, 2):
            printer.add(event.rank, stream, b"")
        if event.code and not step.is_halting():
            how = f"Exited with exit code {event.code}" if event.code > 0 else signal.strsignal(-event.code)
            _say(f"error: {hosts[event.rank]}: task {event.rank}: {how}")
            if kills_on_failure and not worst:
                step.signal(signal.SIGKILL)
        worst = max(worst, event.code if event.code >= 0 else 128 - event.code)
    step.wait_if_halting()
    return worst


def run(settings: Settings, secrets: list[str], variables: dict[str, str], words: list[str]) -> int:
    try:
        given, command = parse_options(words, SRUN)
        options = {option.name: option.value for option in given}
        if "version" in options:
            print(VERSION)
            return 0
        if not command:
            raise UsageError("there is no command to run")
        for refused in options.keys() & REFUSED:
            raise UsageError(f"--{refused} is not supported here")
        request = Request(options, variables)
        for name in (name for name in options.keys() & WARNINGS.keys() if options[name] != "none"):
            _say(f"warning: --{name} is ignored: {WARNINGS[name]}.")
        number, shares = allocate(request, f"{variables['SLURM_JOB_ID']}-{settings.attempt}")
        by_host = _rank_variables(request, number, shares, options, settings.address)
        passed = _exported(options.get("export", "ALL"), variables)
        ranks = {rank: passed | own for of_host in by_host.values() for rank, own in of_host.items()}
        printer = Printer(options, ranks, secrets, options.get("open-mode") == "append" or settings.attempt > 1)
        step, source = Step(settings), options.get("input", "all")
        for host, of_host in by_host.items():
            step.start(host, command, of_host, passed, os.path.abspath(options.get("chdir", ".")))
        step.pass_input(0 if source == "all" else os.open(os.devnull if source == "none" else source, os.O_RDONLY))
    except (UsageError, OSError) as error:
        _say(f"error: {error}")
        return 1
    for forwarded in FORWARDED:
        signal.signal(forwarded, lambda number, _: step.signal(number))
    if wanted := variables.get(SIGNAL_VARIABLE):
        _signal_before_the_limit(step, wanted)
    kills = options.get("kill-on-bad-exit", variables.get("SLURM_KILL_BAD_EXIT", "0")) != "0"
    return _follow(step, printer, {rank: own["SLURMD_NODENAME"] for rank, own in ranks.items()}, kills)
