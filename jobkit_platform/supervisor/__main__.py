"""The first word says what to do. `run COMMAND…` supervises a task, and the others run inside one.

- `enter COMMAND…` runs a command beside the task's own. `session` does so for a peer's SSH, and `sshd` for its owner's.
- `shell` keeps a terminal, and `attach` joins it.
- `serve` runs other tasks' commands, `jobkit-rsh` asks for that, `ready` lets them start, and `idle` then waits.
- `batch` runs a Slurm script, which can call `srun`, `scontrol` and the rest.
- `reading` and `stacks` print what the node's agent sees of the task.
"""

import os
import signal
import sys
from contextlib import suppress

from .settings import RUNTIME, Settings, container_environment


def _beside_the_task(mode: str, command: list[str], container: dict[str, str]) -> int:
    from . import aliases
    from .environment import task_environment
    from .lease import Lease

    if mode == "session":  # The SSH server passes on none of the container's variables.
        container |= container_environment("1")
        wanted = container.pop("SSH_ORIGINAL_COMMAND", "")
        command = [os.environ["SHELL"], *(["-c", wanted] if wanted else [])]
        os.chdir("/proc/1/cwd")
    settings = Settings.from_environment(container)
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


def _for_the_program(mode: str, words: list[str], variables: dict[str, str]) -> int:
    """These have their caller's variables. The task's settings are those of the container's first process."""
    if preload := variables.pop("JOBKIT_LD_PRELOAD", None):
        variables["LD_PRELOAD"] = preload
    if mode in ("shell", "attach"):
        from .access import keeper

        return keeper.keep(variables) if mode == "shell" else keeper.attach()
    if mode in ("reading", "stacks"):
        from .agent import Agent

        return Agent(Settings.from_environment(container_environment("1")).agent_folder).answer(mode)
    if mode in ("idle", "ready"):
        from .lease import Lease

        Lease(Settings.from_environment(container_environment("1"))).mark("started")
        if mode == "idle":
            signal.pause()
        return 0
    from .slurm import stand_ins

    if mode in stand_ins.PROGRAMS:
        return stand_ins.PROGRAMS[mode](words, variables)
    from .remote import client, server
    from .slurm import batch, srun

    settings = Settings.from_environment(container := container_environment("1"))
    if mode == "serve":
        return server.serve(settings, container, int(words[0]))
    if mode == "jobkit-rsh":
        return client.remote_shell(settings, words)
    secrets = [container.get(name, "") for name in settings.secrets]
    return (batch.run if mode == "batch" else srun.run)(settings, secrets, variables, words)


def main() -> int:
    mode, *words = sys.argv[1:]
    own = container_environment("self")
    # The volume ignores fsGroup, yet images of any uid must be able to share its files.
    os.umask(0)
    if mode == "run":
        from .task import Task

        return Task(Settings.from_environment(own), own).run(words)
    code = (_beside_the_task if mode in ("enter", "session", "sshd") else _for_the_program)(mode, words, own)
    with suppress(OSError):
        sys.stdout.flush()
    return code


# sys.exit would wait for a thread that is stuck on a volume which has gone away.
os._exit(main())
