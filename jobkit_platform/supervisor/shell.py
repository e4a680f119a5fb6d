"""Runs a text command in the image's bash, or in our own shell where the image has none."""

import shutil

from .settings import RUNTIME

STRICT_BASH = ["bash", "-eo", "pipefail", "-c"]
# A command such as grep fails without a word. This goes on the first line, so that the lines keep their numbers.
NAME_FAILED_LINE = """trap 'echo "jobkit: line $LINENO of the command failed with code $?" >&2' ERR; """


def runnable(command: list[str], search_path: str | None) -> list[str]:
    if command[:-1] != STRICT_BASH:
        return command
    if not shutil.which("bash", path=search_path):
        return [str(RUNTIME / "bin/busybox"), "sh", *command[1:]]
    return [*STRICT_BASH, NAME_FAILED_LINE + command[-1]] if "\n" in command[-1].strip() else command


def shell_of(environment: dict[str, str]) -> list[str]:
    """It is no login shell, since /etc/profile would replace the task's PATH."""
    names = (environment.get("SHELL", ""), "bash", "sh")
    found = (shutil.which(name, path=environment.get("PATH")) for name in names if name)
    return next(([path] for path in found if path), [str(RUNTIME / "bin/busybox"), "sh"])
