"""Gives a launcher and its workers what MPI needs. The supervisor takes the place of sshd, so any image will do."""

import re
import shlex
from collections.abc import Sequence

from jobkit.model import Json
from jobkit.model.volume import SUPERVISOR

HOSTFILE, DISCOVERY = "/etc/mpi/hostfile", "/etc/mpi/discover_hosts.sh"
# The operators add these volumes to a pod by themselves.
OPERATORS_VOLUMES = ("mpi-job-config", "mpi-job-kubectl", "ssh-auth", "mpi-hostfile", "mpi-ssh-auth")
_SSHD = re.compile(
    r"(?:(?<=^)|(?<=[\s;&|(]))(?<!-[a-z] )(?:sudo +)?"
    r"(?:(?:/usr)?/sbin/sshd\b|(?<=exec )sshd\b|(?:service +|/etc/init\.d/)sshd? +(?:re)?start)"
    r"(?P<options>(?: +(?:-[fpoEh] *(?:\"[^\"]*\"|[^\s;&|]+)|-\w+))*)",
    re.MULTILINE,
)


def without_sshd(container: Json, is_worker: bool) -> None:
    """Make a task wait for ranks where it would have started sshd. What its command does before that is still done."""
    words = [*container.get("command", []), *container.get("args", [])]
    if is_worker and (not words or words[0].rpartition("/")[2] == "sshd"):
        container["command"] = [*SUPERVISOR, "idle"]
        container.pop("args", None)
    elif len(words) > 2 and words[0].endswith("sh"):
        for key in container.keys() & {"command", "args"}:
            container[key] = [_SSHD.sub(_stand_in, word) for word in container[key]]
    for probe in container.keys() & {"readinessProbe", "livenessProbe", "startupProbe"}:
        if str(container[probe].get("tcpSocket", {}).get("port")) in ("22", "2222"):
            del container[probe]


def _stand_in(call: re.Match[str]) -> str:
    return shlex.join([*SUPERVISOR, "idle" if re.search(r" -\w*D", call["options"]) else "ready"])


def drop_operators_volumes(pod: object) -> bool:
    """Take out the init containers that read the operator's files to wait for the workers. Say if any went."""
    if not isinstance(pod, dict) or not isinstance(pod.get("initContainers"), list):
        return False
    own = str(pod.get("volumes"))
    names = [f"'name': '{name}'" for name in OPERATORS_VOLUMES if f"'{name}'" not in own]
    before = pod["initContainers"]
    pod["initContainers"] = [it for it in before if not any(name in str(it) for name in names)]
    return len(pod["initContainers"]) < len(before)


def launcher_settings(implementation: str, hosts: Sequence[str], slots: int) -> tuple[dict[str, str], dict[str, str]]:
    """Return the variables and the files. `hosts` are the roles whose tasks run ranks."""

    def listed(ending: str, before: str = "") -> str:
        return "".join(f"{{{{lines {role}}}}}{before}{role}-{{{{index}}}}{ending}{{{{end}}}}" for role in hosts)

    variables = {
        "OpenMPI": {
            **dict.fromkeys(("OMPI_MCA_orte_default_hostfile", "PRTE_MCA_prte_default_hostfile"), HOSTFILE),
            "OMPI_MCA_orte_set_default_slots": str(slots),
        },
        "Intel": {"I_MPI_HYDRA_HOST_FILE": HOSTFILE, "I_MPI_PERHOST": str(slots)},
        "MPICH": {"HYDRA_HOST_FILE": HOSTFILE},
    }[implementation]
    hostfile = listed(f" slots={slots}" if implementation == "OpenMPI" else f":{slots}")
    return variables, {HOSTFILE: hostfile, DISCOVERY: "#!/bin/sh\n" + listed(f":{slots}", "echo ")}
