"""python -m jobkit_ops.lab {up,down}"""

import argparse

from jobkit_ops.bundle.pins import cache_dir
from jobkit_ops.lab import control
from jobkit_ops.system import exit_on_error, locked


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m jobkit_ops.lab", description="Start or remove the lab.")
    parser.add_argument("action", choices=["up", "down"])
    action = parser.parse_args().action
    with locked(cache_dir() / "lock"):
        changed = control.up() if action == "up" else control.down()
    print(f"lab: {action}" if changed else f"lab: already {action}")


exit_on_error(main)
