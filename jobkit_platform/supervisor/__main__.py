"""`run COMMAND…` supervises a task. `enter COMMAND…` runs a command beside it, and `session` does so for a peer's SSH.

`shell` is the command of a job that keeps a terminal, and `attach` joins that terminal. `sshd` serves the job's owner.
"""

import os
import sys
from contextlib import suppress

from . import aliases
from .environment import task_environment
from .lease import Lease
from .settings import RUNTIME, Settings, container_environment
from .task import Task


def main() -> int:
    mode, *command = sys.argv[1:]
    container = container_environment("self")
    if mode in ("shell", "attach"):
        from .access import keeper

        return keeper.keep(container) if mode == "shell" else keeper.attach()
    if mode == "session":  # The SSH server passes on none of the container's variables.
        container |= container_environment("1")
        wanted = container.pop("SSH_ORIGINAL_COMMAND", "")
        command = [os.environ["SHELL"], *(["-c", wanted] if wanted else [])]
        os.chdir("/proc/1/cwd")
    settings = Settings.from_environment(container)
    # The volume ignores fsGroup, yet images of any uid must be able to share its files.
    os.umask(0)
    if mode == "run":
        return Task(settings, container).run(command)
    if mode == "session":  # A peer may connect before this task has learnt the others' names.
        with suppress(OSError):
            aliases.write(settings, Lease(settings))
    if settings.working_dir and settings.working_dir.exists():
        os.chdir(settings.working_dir)
    if mode == "sshd":
        sys.path.append(str(RUNTIME / "lib/ssh"))
        # As they load, OpenSSL and AsyncSSH must not read the image's settings, nor ask for the uid's name.
        os.environ.update(OPENSSL_CONF=os.devnull, CRYPTOGRAPHY_OPENSSL_NO_LEGACY="1", USER="jobkit", HOME="/")
        from .access import ssh_server

        return ssh_server.serve(task_environment(container, settings))
    try:
        os.execvpe(command[0], command, task_environment(container, settings))
    except OSError as error:
        print(f"jobkit: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return 127


# sys.exit would wait for a thread that is stuck on a volume which has gone away.
os._exit(main())
