"""Reads a Helm chart on the operator's machine, because the hosts may have no internet."""

import gzip
import io
import tarfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jobkit_ops.bundle.cache import built
from jobkit_ops.system import OpsError, run


def archive(entry: Mapping[str, Any], inventory: Path, helm: Path) -> bytes:
    """Return the packaged chart for an entry of `extra_charts`."""
    name, chart, version = entry["name"], entry.get("chart"), entry.get("version")
    if not chart:
        raise OpsError(f"extra_charts: {name} needs a `chart`.")
    if entry.get("repository") or chart.startswith("oci://"):
        if not version:
            raise OpsError(f"extra_charts: {name} needs a `version`, so that a rerun does not upgrade it.")
        source = [
            chart,
            f"--version={version}",
            *([f"--repo={entry['repository']}"] if entry.get("repository") else []),
        ]
        pulled = built("chart", source, lambda folder: _pull(helm, source, folder))
        return next(pulled.glob("*.tgz")).read_bytes()
    path = inventory / Path(chart).expanduser()
    if path.is_file():
        return path.read_bytes()
    if not (path / "Chart.yaml").exists():
        raise OpsError(f"extra_charts: {path} is neither a chart's folder nor its archive. Is `repository` missing?")
    return _packed(path)


def _pull(helm: Path, source: list[str], folder: Path) -> None:
    run(helm, "pull", *source, "--destination", folder)


def _packed(folder: Path) -> bytes:
    """Pack a chart so that the same files always give the same bytes, which `helm package` does not."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for path in sorted(folder.rglob("*")):
            if path.is_file() and ".git" not in path.relative_to(folder).parts:
                member = tarfile.TarInfo(f"chart/{path.relative_to(folder)}")
                member.size = path.stat().st_size
                tar.addfile(member, io.BytesIO(path.read_bytes()))
    return gzip.compress(packed.getvalue(), mtime=0)
