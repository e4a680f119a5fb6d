"""Runs `jobkit submit` for the portal.

A job file can name any path and any variable. Here it finds only its own user's, which would not be so in the portal.
"""

import base64
import json
import os
import resource
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from jobkit_platform.files.volume import ServedVolume

MAX_BYTES, MAX_SECONDS, MAX_MEMORY_BYTES, MAX_OUTPUT_BYTES = 300 << 20, 240, 3 << 30, 1 << 20
_one_at_a_time = threading.Lock()


def submit(volume: ServedVolume, order: dict[str, Any], read: Callable[[int], Iterable[bytes]]) -> dict[str, Any]:
    """Return the command's `code`, `output` and `errors`.

    The order has the command's `words`, a `login`, and the names and sizes of the `files` that follow it. Those
    make up the `project`. The command runs in that, or else in `folder` on the volume. A word that is
    {"file": NAME} stands for the path of one of the files.
    """
    if sum(size for _, size in order["files"]) > MAX_BYTES:
        raise ValueError(f"a project can have at most {MAX_BYTES >> 20} MiB here")
    if not _one_at_a_time.acquire(timeout=30):
        raise ValueError("another job of yours is being submitted; try again in a moment")
    try:
        with tempfile.TemporaryDirectory() as top:
            scratch = Path(top, "project")
            project = _inside(scratch, order["project"])
            project.mkdir(parents=True)
            for name, size in order["files"]:
                (file := _inside(project, name)).parent.mkdir(parents=True, exist_ok=True)
                with file.open("wb") as writer:
                    writer.writelines(read(size))
                with file.open("rb") as reader:  # A browser does not say which files are programs.
                    file.chmod(0o755 if reader.read(2) == b"#!" else 0o644)
            Path(top, "kubeconfig").write_text(json.dumps(_kubeconfig(**order["login"])))
            folder = volume.look_up(order["folder"]) if order["folder"] else project
            if not folder.is_dir():
                raise ValueError(f"your volume has no folder {order['folder']}")
            words = [str(project / word["file"]) if isinstance(word, dict) else word for word in order["words"]]
            result = _run(words, folder, Path(top))
            return result | {"errors": result["errors"].replace(f"{project}/", "").replace(f"{scratch}/", "")}
    finally:
        _one_at_a_time.release()


def _kubeconfig(server: str, authority: str, token: str, namespace: str) -> dict[str, Any]:
    """A whole kubeconfig could name a program to run, and users may run none here."""
    cluster = {"server": str(server), "certificate-authority-data": base64.b64encode(str(authority).encode()).decode()}
    return {
        "current-context": "own",
        "contexts": [{"name": "own", "context": {"cluster": "own", "user": "own", "namespace": str(namespace)}}],
        "clusters": [{"name": "own", "cluster": cluster}],
        "users": [{"name": "own", "user": {"token": str(token)}}],
    }


def _inside(folder: Path, name: str) -> Path:
    if folder.resolve() not in (folder / name).resolve().parents:
        raise ValueError(f"{name!r} is no name for a file of the project")
    return folder / name


def _run(words: list[str], folder: Path, home: Path) -> dict[str, Any]:
    # With -I, Python imports nothing from the project.
    command = [sys.executable, "-I", "-m", "jobkit", "submit", *map(str, words)]
    variables = {"HOME": str(home), "TMPDIR": str(home), "KUBECONFIG": str(home / "kubeconfig"), "LANG": "C.UTF-8"}
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": errors}
        with subprocess.Popen(command, cwd=folder, env=variables | {"PATH": "/nowhere"}, **streams) as process:
            resource.prlimit(process.pid, resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
            try:
                process.wait(MAX_SECONDS)
            except subprocess.TimeoutExpired as error:
                process.kill()
                raise ValueError(f"submitting took over {MAX_SECONDS} s; use `jobkit submit` for it") from error
        said, complained = (
            os.pread(it.fileno(), MAX_OUTPUT_BYTES, 0).decode(errors="replace") for it in (output, errors)
        )
    return {"code": process.returncode, "output": said, "errors": complained}
