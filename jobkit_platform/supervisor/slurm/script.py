"""Fits a batch script to a place that has none of its old site's modules, environments and folders.

Each change stays within its line, so a shell's messages give the line numbers of the user's own file.
"""

import os
import re
import shutil
from collections.abc import Iterator

from jobkit.model.slurm import site_paths
from jobkit_platform.supervisor.halt import SHELLS
from jobkit_platform.supervisor.shell import shell_of

_COMMAND = r"(?m)(^[ \t]*|[;&|({] *|\b(?:then|else|do) +)"
_WORD = r"""((?:"[^"\n]*"|'[^'\n]*'|\$\([^)\n]*\)|[^\s;&|"'])+)"""
# These are files that set up an environment. Any other missing file stays an error.
_SET_UP = re.compile(
    r"(?i)activate|conda|mamba|lmod|modul|spack|easybuild|profile|bashrc|zshrc|setvars|/init/|virtualenvwrapper"
)
# These functions are put at the start of the script's second line. Conda's own shell function sets that variable.
PRELUDE = (
    'jobkit_if_there() { if [ -r "$1" ]; then echo "$1"; else module source "$1" >&2; echo /dev/null; fi; }; '
    'jobkit_activate() { [ -n "${CONDA_SHLVL:-}" ] && "$@" 2>/dev/null || command module "$@"; }; '
)


def _shebang(text: str) -> list[str]:
    words = text.partition("\n")[0].removeprefix("#!").split() if text.startswith("#!") else []
    return [word for word in words[1:] if word != "-S"] if words and words[0].endswith("/env") else words


def _is_for_a_shell(text: str) -> bool:
    return not (words := _shebang(text)) or os.path.basename(words[0]) in SHELLS - {"fish"}


def interpreter(text: str, environment: dict[str, str]) -> list[str]:
    """A login shell would replace the task's PATH. And where sh is bash, as on most old sites, scripts rely on that."""
    program, *options = _shebang(text) or ["bash"]
    name = os.path.basename(program)
    if not _is_for_a_shell(text):
        found = program if os.path.isfile(program) else shutil.which(name, path=environment["PATH"])
        return [found or program, *options]
    options = [re.sub("^--login$|(?<=-)l|(?<=^-[a-z])l", "", word) for word in options if not word.startswith("#")]
    shell = shell_of(environment | {"SHELL": "bash" if name == "sh" else name})
    return [*shell, *(word for word in options if word not in ("", "-"))]


class Site:
    def __init__(self, submit_dirs: list[str], working_dir: str, srun: str) -> None:
        """`submit_dirs` are the ways to spell the folder that the script was submitted from."""
        self._submit_dirs, self._working_dir, self._srun = submit_dirs, working_dir, srun

    def moved(self, text: str) -> str:
        for spelling in self._submit_dirs:
            text = re.sub(rf"(?<![\w./~-]){re.escape(spelling)}(?![\w.-])", lambda _: self._working_dir, text)
        return text

    def adapt(self, text: str) -> str:
        text = self.moved(text)
        if not _is_for_a_shell(text):
            return text

        def guarded(found: re.Match[str]) -> str:
            return f'{found[1]}. "$(jobkit_if_there {found[2]})"' if _SET_UP.search(found[2]) else found[0]

        first, newline, rest = text.partition("\n") if text.startswith("#!") else ("", "", text)
        rest = re.sub(
            rf"{_COMMAND}(?:source|\.) +(de)?activate\b", lambda it: f"{it[1]}conda {it[2] or ''}activate", rest
        )
        rest = re.sub(rf"{_COMMAND}((?:conda|mamba|micromamba) +(?:de)?activate\b)", r"\1jobkit_activate \2", rest)
        rest = re.sub(rf"{_COMMAND}(?:source|\.) +{_WORD}", guarded, rest)
        rest = re.sub(r"(?<![\w/.])(?:/[\w.-]+)+/bin/srun\b", lambda _: self._srun, rest)
        # A here-document or a quoted script may be run by another shell, which needs the functions too.
        exported = '[ -z "${BASH_VERSION:-}" ] || export -f jobkit_if_there jobkit_activate; '
        return f"{first}{newline}{PRELUDE}{exported}{rest}"

    def missing_paths(self, text: str) -> Iterator[str]:
        for top, path in site_paths(text).items():
            if not os.path.exists(top):
                yield (
                    f"the script names {path}, which does not exist here. To supply it, copy the folder with `jobkit "
                    f"cp`, and submit with --volume :{os.path.basename(top)}:{top}"
                )
