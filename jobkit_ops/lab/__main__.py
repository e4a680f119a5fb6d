"""python -m jobkit_ops.lab {up,down,start,stop,destroy}"""

import argparse
from collections.abc import Callable

from jobkit_ops.bundle import debian
from jobkit_ops.bundle.pins import cache_dir
from jobkit_ops.lab import control
from jobkit_ops.lab.layout import ALL_HOSTS
from jobkit_ops.system import exit_on_error, locked

# Each action has its help, and the state that it leaves.
ACTIONS = {
    "up": ("boot the lab", "up"),
    "down": ("remove the lab", "down"),
    "start": ("boot hosts, with a bare disk if they have none", "started"),
    "stop": ("cut hosts' power", "stopped"),
    "destroy": ("stop hosts and delete their disks", "destroyed"),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m jobkit_ops.lab", description="Manage the lab and its hosts.")
    actions = parser.add_subparsers(dest="action", required=True)
    parsers = {name: actions.add_parser(name, help=summary) for name, (summary, _) in ACTIONS.items()}
    for name in ("start", "stop", "destroy"):
        parsers[name].add_argument("hosts", nargs="+", choices=ALL_HOSTS)
    releases = [name for name in debian.RELEASES if name.startswith("debian")]
    parsers["start"].add_argument("--os", choices=releases, default=debian.DEFAULT_RELEASE, help="of a bare disk")
    return parser.parse_args()


def main() -> None:
    given = parse_arguments()
    hosts = [ALL_HOSTS[name] for name in getattr(given, "hosts", [])]
    actions: dict[str, Callable[[], bool]] = {
        "up": control.up,
        "down": control.down,
        "start": lambda: control.start(hosts, given.os),
        "stop": lambda: control.stop(hosts),
        "destroy": lambda: control.destroy(hosts),
    }
    with locked(cache_dir() / "lock"):
        changed = actions[given.action]()
    print(f"lab: {'' if changed else 'already '}{ACTIONS[given.action][1]}")


exit_on_error(main)
