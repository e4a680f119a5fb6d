"""Slurm's options, as sbatch reads them on the user's machine and as srun reads them in a task.

The supervisor imports this module, so it uses only the standard library.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

# Programs ask for the version to learn what Slurm can do.
VERSION = "slurm 24.11.0"
# This secret variable holds the script, compressed and in base64.
SCRIPT_VARIABLE = "SBATCH_SCRIPT"
# A = after a name means that it takes a value, and a ? that it may have one attached. A letter is its short form.
_COMMON = """
account=A acctg-freq= bb= bbf= begin=b chdir=D cluster-constraint= clusters=M comment= constraint=C container=
container-id= container-image= container-mounts= container-workdir= container-name= container-env= container-entrypoint
container-mount-home no-container-mount-home container-remap-root no-container-remap-root no-container-entrypoint
container-writable contiguous core-spec=S cores-per-socket= cpu-freq= cpus-per-gpu= cpus-per-task=c deadline=
delay-boot= dependency=d distribution=m error=e exclude=x exclusive? export= extra= extra-node-info=B gid= gpu-bind=
gpu-freq= gpus=G gpus-per-node= gpus-per-socket= gpus-per-task= gres= gres-flags= help:h hint= hold:H input=i
job-name=J licenses=L mail-type= mail-user= mcs-label= mem= mem-bind= mem-per-cpu= mem-per-gpu= mincpus= network= nice?
no-kill?k nodefile=F nodelist=w nodes=N ntasks=n ntasks-per-core= ntasks-per-gpu= ntasks-per-node= ntasks-per-socket=
oom-kill-step? open-mode= output=o overcommit:O oversubscribe:s partition=p power= prefer= priority= profile=
propagate? qos=q quiet:Q reboot reservation= segment= signal= sockets-per-node= spread-job switches= test-only
thread-spec= threads-per-core= time=t time-min= tmp= tres-bind= tres-per-task= uid= usage use-min-nodes verbose:v
version:V wckey= image= module= volume=
"""
_SBATCH = """
array=a batch= export-file= get-user-env? ignore-pbs kill-on-invalid-dep= no-requeue parsable requeue wait:W
wait-all-nodes= wrap=
"""
_SRUN = """
accel-bind= bcast? compress? cpu-bind= disable-status:X epilog= exact external-launcher het-group= immediate?I jobid=
kill-on-bad-exit?K label:l mpi= msg-timeout= multi-prog overlap preserve-env:E prolog= pty? quit-on-interrupt
relative=r resv-ports? slurmd-debug= task-epilog= task-prolog= threads=T unbuffered:u wait=W
"""
MAX_HOSTS = 1 << 14
_OLD_NAMES = {
    "workdir": "chdir",
    "tasks-per-node": "ntasks-per-node",
    "tasks": "ntasks",
    "cpu_bind": "cpu-bind",
    "mem_bind": "mem-bind",
    "share": "oversubscribe",
}
_SYSTEM_TOPS = (
    "bin",
    "dev",
    "etc",
    "jobkit",
    "lib",
    "lib64",
    "opt",
    "proc",
    "root",
    "run",
    "sbin",
    "sys",
    "tmp",
    "usr",
    "var",
)
# Every image has these, and a site's own folders are below them.
_SHARED_TOPS = ("home", "media", "mnt", "srv")


class Option(NamedTuple):
    name: str
    kind: str
    letter: str


def option_table(*texts: str) -> dict[str, Option]:
    options = [Option(*found) for text in texts for found in re.findall(r"([a-z0-9-]+)([=?:]?)(\w?)", text)]
    table = {option.name: option for option in options}
    return table | {old: table[new] for old, new in _OLD_NAMES.items() if new in table}


SBATCH, SRUN = option_table(_COMMON, _SBATCH), option_table(_COMMON, _SRUN)


class UsageError(ValueError):
    def __init__(self, message: str, place: int = 0) -> None:
        super().__init__(message)
        self.place = place


class Given(NamedTuple):
    name: str
    value: str
    # This is the number of its word.
    place: int


def _long_option(spelt: str, table: dict[str, Option], place: int) -> Option:
    matches = {table[spelt]} if spelt in table else {it for name, it in table.items() if name.startswith(spelt)}
    if len(matches) > 1:
        choices = ", ".join(sorted(f"--{option.name}" for option in matches))
        raise UsageError(f"--{spelt} could be any of {choices}", place)
    if not matches:
        raise UsageError(f"--{spelt[:60]} is not an option", place)
    return matches.pop()


def parse_options(words: list[str], table: dict[str, Option]) -> tuple[list[Given], list[str]]:
    """Read options as getopt_long does, up to the first other word. Return them, and the words that are left."""
    given, place = [], 0
    letters = {option.letter: option for option in table.values() if option.letter}
    while place < len(words) and (word := words[place]).startswith("-") and word != "-":
        start, place = place, place + 1
        if word == "--":
            break
        if word.startswith("--"):
            spelt, has_value, value = word[2:].partition("=")
            found = [(_long_option(spelt, table, start), value if has_value else None)]
        else:
            found = []
            for end, letter in enumerate(word[1:], 2):
                if letter not in letters:
                    raise UsageError(f"-{letter} is not an option", start)
                takes_rest = letters[letter].kind in ("=", "?")
                found.append((letters[letter], (word[end:] or None) if takes_rest else None))
                if takes_rest:
                    break
        for option, attached in found:
            if attached is None and option.kind == "=":
                if place == len(words):
                    raise UsageError(f"--{option.name} needs a value", start)
                attached, place = words[place], place + 1
            given.append(Given(option.name, attached or "", start))
    return given, words[place:]


def gpus_in(gres: str) -> tuple[int, str]:
    """Return the number and the type of the GPUs in a list such as `gpu:a100:2,tmp:10G`."""
    count, kind = 0, ""
    for name, *rest in (re.split("[:=]", item.removeprefix("gres/").removeprefix("gres:")) for item in gres.split(",")):
        if name == "gpu":
            count += int(rest.pop()) if rest and rest[-1].isdecimal() else 1
            kind = ":".join(rest) or kind
    return count, kind


def spread(tasks: int, nodes: int, most: int | None = None) -> list[int]:
    """Return each node's number of tasks. With `most`, the first nodes are filled, but every node gets a task."""
    if not most:
        return [tasks // nodes + (node < tasks % nodes) for node in range(nodes)]
    counts: list[int] = []
    for later in reversed(range(nodes)):
        counts.append(min(most, tasks - sum(counts) - later))
    return counts


def run_lengths(counts: Iterable[int]) -> str:
    """Spell 2, 2, 2, 1 as `2(x3),1`."""
    runs = re.finditer(r"(\d+,)\1*", "".join(f"{count}," for count in counts))
    return ",".join(run[1][:-1] + f"(x{run[0].count(',')})" * (run[0] != run[1]) for run in runs)


def expand_hosts(text: str) -> list[str]:
    """Return the names in a list such as `gpu[01-03,7],head`."""
    hosts = []
    for item in re.findall(r"(?:[^,\s\[]|\[[^\]]*\])+", text):
        if not (found := re.fullmatch(r"([^\[]*)\[(\d{1,9}(?:-\d{1,9})?(?:,\d{1,9}(?:-\d{1,9})?)*)\](.*)", item)):
            hosts.append(item)
            continue
        for first, _, last in (part.partition("-") for part in found[2].split(",")):
            for number in range(int(first), int(last or first) + 1):
                if len(hosts) > MAX_HOSTS:
                    return hosts
                hosts += expand_hosts(f"{found[1]}{number:0{len(first)}}{found[3]}")
    return hosts


def fold_hosts(hosts: Iterable[str]) -> str:
    """Do the reverse, in the order given."""
    groups: list[tuple[str, list[list[str]]]] = []
    for host in hosts:
        stem = host.rstrip("0123456789")
        number = host[len(stem) :]
        if not (number and groups and groups[-1][0] == stem and groups[-1][1][0][0]):
            groups.append((stem, [[number, number]]))
        elif f"{int((last := groups[-1][1][-1])[1]) + 1:0{len(last[1])}}" == number:
            last[1] = number
        else:
            groups[-1][1].append([number, number])
    spelt = ((stem, ",".join("-".join(dict.fromkeys(span)) for span in spans)) for stem, spans in groups)
    return ",".join(f"{stem}[{spans}]" if re.search("[,-]", spans) else stem + spans for stem, spans in spelt)


def site_paths(script: str) -> dict[str, str]:
    """Return the folders that a script expects and that no image has. Each comes with the first path below it."""
    found: dict[str, str] = {}
    code = re.sub(r"(?m)(^|\s)#.*", "", script)
    for path in re.findall(r"""(?:^|(?<=[\s="']))/[A-Za-z][\w.-]+(?:/[^\s"';:)|&<>]*)+""", code):
        top, second = path.split("/")[1:3]
        if top in _SHARED_TOPS and re.fullmatch(r"[\w.-]+", second):
            found.setdefault(f"/{top}/{second}", path)
        elif top not in (*_SYSTEM_TOPS, *_SHARED_TOPS):
            found.setdefault(f"/{top}", path)
    return found
