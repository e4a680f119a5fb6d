"""Build results kept by their inputs, and checked each time that they are used."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path

from jobkit_ops.bundle import manifest
from jobkit_ops.bundle.pins import cache_dir
from jobkit_ops.system import locked, say, staged


def built(name: str, inputs: object, build: Callable[[Path], None]) -> Path:
    """Return the folder that `build` fills. It is called only if these inputs are new."""
    key = hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:16]
    folder = cache_dir() / "built" / f"{name}-{key}"
    with locked(cache_dir() / "locks" / folder.name):
        if not folder.exists():
            say(f"bundle: building {name}")
            with staged(folder) as scratch:
                scratch.mkdir()
                build(scratch)
                manifest.write(scratch, {})
    manifest.verify(folder, fix=f"Delete {folder} and run `{manifest.BUILD}`.")
    return folder
