"""python -m jobkit_ops.bundle {build,verify,tools,lock}"""

import argparse
import json
from pathlib import Path

from jobkit_ops import PROJECT
from jobkit_ops.bundle import conda, manifest, packages_source, pypi
from jobkit_ops.bundle.pins import LOCK_FILE, PINS, cache_dir
from jobkit_ops.system import exit_on_error, locked, say


def lock() -> None:
    resolved = {
        "conda": {name: conda.resolve(specs) for name, specs in PINS["conda"].items()},
        "pypi": {name: pypi.resolve(specs) for name, specs in PINS["pypi"].items()},
    }
    LOCK_FILE.write_text(json.dumps(resolved, indent=1) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m jobkit_ops.bundle", description="Manage the bundle.")
    parser.add_argument(
        "action",
        choices=["build", "verify", "tools", "lock"],
        help="`tools` prints a folder that holds kubectl and helm; `lock` resolves pins.toml again",
    )
    parser.add_argument("--folder", type=Path, default=PROJECT / ".bundle")
    arguments = parser.parse_args()
    with locked(cache_dir() / "lock"):
        if arguments.action == "lock":
            lock()
        elif arguments.action == "tools":
            print(packages_source.tools())
        elif arguments.action == "build":
            packages_source.build(arguments.folder.resolve())
            say("bundle: ready")
        else:
            say(f"bundle: {len(manifest.verify(arguments.folder)['files'])} files are intact")


exit_on_error(main)
