"""Chooses which of the submitter's variables a job gets.

Slurm passes on all of them, to a node that is like the submitter's. Here most would describe a laptop, and some would
be credentials for other things. So ALL means those that the script, or a program that it runs, names.
"""

import os
import re
from contextlib import suppress
from pathlib import Path

from jobkit_formats.slurm.options import Options
from jobkit_formats.uploads import scripts_in

_OF_THE_MACHINE = re.compile(
    r"HOME|USER(NAME)?|LOGNAME|HOST(NAME)?|SHELL|SHLVL|TERM|(OLD)?PWD|TMP(DIR)?|TEMP|LANG|DISPLAY|KUBECONFIG|_|PS\d|IFS"
    r"|.*PATH(EXT)?(?<!_PATH)|LD_\w+|\w+_VISIBLE_DEVICES|CUDA_HOME|VIRTUAL_ENV|PYTHON(HOME|USERBASE)|(?i:\w+_proxy)"
    r"|(LOCAL_|NODE_)?RANK|WORLD_SIZE|MASTER_(ADDR|PORT)"
    r"|(JOBKIT|SLURMD?|SBATCH|CONDA|MAMBA|XDG|SSH|BASH|LC|KUBERNETES|JUPYTER|LMOD|PET)_\w*"
)
MAX_PROGRAMS, MAX_PROGRAM_BYTES = 16, 1 << 20


def _named_in(script: str, folder: Path) -> set[str]:
    texts = [script]
    for name in scripts_in(script)[:MAX_PROGRAMS]:
        with suppress(OSError), open(folder / name, errors="replace") as program:
            texts.append(program.read(MAX_PROGRAM_BYTES))
    uses = r"""\$\{?(\w+)|(?:environ(?:\.get)?|getenv)[(\[]\s*["'](\w+)"""
    return {shell or python for text in texts for shell, python in re.findall(uses, text)}


def variables(options: Options, script: str, folder: Path) -> dict[str, str]:
    items = [item for item in options.text("export", "ALL").split(",") if item]
    named = _named_in(script, folder) if any(item.upper() == "ALL" for item in items) else set()
    chosen = {
        name: os.environ[name] for name in sorted(named & os.environ.keys()) if not _OF_THE_MACHINE.fullmatch(name)
    }
    for name, has_value, value in (item.partition("=") for item in items if item.upper() not in ("ALL", "NONE", "NIL")):
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise options.error("export", f"{name[:60]!r} is not a variable's name")
        if has_value or (name in os.environ and not _OF_THE_MACHINE.fullmatch(name)):
            chosen[name] = value if has_value else os.environ[name]
    return chosen
