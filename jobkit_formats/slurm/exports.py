"""Chooses which of the submitter's variables a job gets.

Slurm passes on all of them, to a node that is like the submitter's. Here most would describe a laptop, and some would
be credentials for other things. So ALL means those that the project names, and its libraries' settings.
"""

import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from jobkit_formats.slurm.options import Options
from jobkit_formats.uploads import scripts_in

_OF_THE_MACHINE = re.compile(
    r"HOME|USER(NAME)?|LOGNAME|HOST(NAME)?|SHELL|SHLVL|TERM|(OLD)?PWD|TMP(DIR)?|TEMP|LANG|DISPLAY|KUBECONFIG|_|PS\d|IFS"
    r"|.*PATH(EXT)?(?<!_PATH)|LD_\w+|\w+_VISIBLE_DEVICES|CUDA_HOME|VIRTUAL_ENV|PYTHON(HOME|USERBASE)|(?i:\w+_proxy)"
    r"|(LOCAL_|NODE_)?RANK|WORLD_SIZE|MASTER_(ADDR|PORT)"
    r"|(JOBKIT|SLURMD?|SBATCH|CONDA|MAMBA|XDG|SSH|BASH|LC|KUBERNETES|JUPYTER|LMOD|PET)_\w*"
)
# Libraries read these by themselves, so the project need not name them.
_OF_LIBRARIES = re.compile(
    r"(PY)?TORCH_\w+|(CUBLAS|XLA|JAX|TF|HYDRA|WANDB|MLFLOW|TOKENIZERS|TRANSFORMERS)_(?!CONFIG$)\w+|\w+_NUM_THREADS"
    r"|PYTHONHASHSEED|CUDA_LAUNCH_BLOCKING|NCCL_DEBUG"
)
SOURCES = (".py", ".sh", ".bash", ".yaml", ".yml", ".toml", ".R", ".jl", ".m", ".c", ".cpp", ".cu")
MAX_FOLDERS, MAX_FILES, MAX_FILE_BYTES = 2000, 2000, 1 << 20


def _sources(folder: Path) -> Iterator[Path]:
    """The nearest come first, and environments are passed over."""
    waiting = deque([folder])
    for _ in range(MAX_FOLDERS):
        if not waiting:
            return
        with suppress(OSError):
            entries = [entry for entry in os.scandir(waiting.popleft()) if not entry.name.startswith(".")]
            if not {"pyvenv.cfg", "conda-meta"} & {entry.name for entry in entries}:
                waiting += (Path(entry) for entry in entries if entry.is_dir(follow_symlinks=False))
                yield from (Path(entry) for entry in entries if entry.name.endswith(SOURCES) and entry.is_file())


def _wanted(script: str, folder: Path | None) -> list[str]:
    """Any mention counts, since there are many ways to read a variable: $((SIZE * 2)), ${oc.env:SIZE}, getenv."""
    given = {name for name in os.environ if not _OF_THE_MACHINE.fullmatch(name)}
    wanted = {name for name in given if _OF_LIBRARIES.fullmatch(name) and not os.path.isabs(os.environ[name])}
    texts = [script]
    programs = [folder / name for name in scripts_in(script)] if folder else []
    for path in islice(chain(programs, _sources(folder) if folder else ()), MAX_FILES):
        with suppress(OSError), open(path, errors="replace") as source:
            texts.append(source.read(MAX_FILE_BYTES))
    text = "\n".join(texts)
    return sorted(wanted | {name for name in given if name in text and re.search(rf"\b{re.escape(name)}\b", text)})


def variables(options: Options, script: str, folder: Path | None) -> dict[str, str]:
    items = [item for item in options.text("export", "ALL").split(",") if item]
    wanted = _wanted(script, folder) if any(item.upper() == "ALL" for item in items) else []
    chosen = {name: os.environ[name] for name in wanted if name.isascii() and name.isidentifier()}
    for name, has_value, value in (item.partition("=") for item in items if item.upper() not in ("ALL", "NONE", "NIL")):
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise options.error("export", f"{name[:60]!r} is not a variable's name")
        if has_value or (name in os.environ and not _OF_THE_MACHINE.fullmatch(name)):
            chosen[name] = value if has_value else os.environ[name]
    return chosen
