"""Judges the Helm releases, as Helm itself sees them."""

import asyncio
import shutil
from collections.abc import Iterator
from pathlib import Path

import pyhelm3

from jobkit.model import SYSTEM_NAMESPACE
from jobkit_ops.cluster.doctor.findings import REPAIR, Finding, Level, Problem, findings_of

REQUIRED = ("jobkit-scheduler", "jobkit-users")
Statuses = dict[tuple[str, str], str]


def examine(kubeconfig: Path, bundle: Path, own_storage: bool) -> list[Finding]:
    helm = shutil.which("helm") or shutil.which(bundle / "bin/helm")
    try:
        if not helm:
            raise FileNotFoundError("there is no helm on PATH or in the bundle")
        statuses = asyncio.run(_statuses(str(helm), kubeconfig))
    except (OSError, pyhelm3.errors.Error) as error:
        return [
            Finding("releases", Level.WARNING, f"Not checked: {str(error).strip()}", "Install Helm on this machine.")
        ]
    required = [*REQUIRED, "jobkit-storage"] if own_storage else REQUIRED
    return findings_of("releases", _problems(statuses, list(required)), f"All {len(statuses)} are deployed.")


async def _statuses(helm: str, kubeconfig: Path) -> Statuses:
    client = pyhelm3.Client(executable=helm, kubeconfig=kubeconfig)
    releases = await client.list_releases(all_namespaces=True, include_failed=True, include_pending=True)
    return {(each.namespace, each.name): (await each.current_revision()).status.value for each in releases}


def _problems(statuses: Statuses, required: list[str]) -> Iterator[Problem]:
    for name in required:
        if (SYSTEM_NAMESPACE, name) not in statuses:
            yield Problem(f"{name} is not installed.", REPAIR)
    for (namespace, name), status in statuses.items():
        if status != "deployed":
            yield Problem(f"{name} is {status}.", f"{REPAIR} `helm -n {namespace} history {name}` says what happened.")
