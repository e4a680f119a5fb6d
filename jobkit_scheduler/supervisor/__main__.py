"""`run COMMAND…` supervises a task. `enter COMMAND…` runs a command beside it, for `jobkit exec`."""

import os
import sys

from .settings import Settings, task_environment
from .task import Task


def main() -> int:
    settings = Settings.from_environment()
    mode, *command = sys.argv[1:]
    # The volume ignores fsGroup, yet images of any uid must be able to share its files.
    os.umask(0)
    if mode == "run":
        return Task(settings).run(command)
    if settings.working_dir and settings.working_dir.exists():
        os.chdir(settings.working_dir)
    try:
        os.execvpe(command[0], command, task_environment())
    except OSError as error:
        print(f"jobkit: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return 127


# Not sys.exit: a thread may be stuck on a volume that has gone away.
os._exit(main())
