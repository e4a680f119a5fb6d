"""Reads the hosts that a Terraform module has made."""

import json
import shutil
from pathlib import Path
from typing import Any

from jobkit_ops.system import OpsError, run


def outputs(folder: Path, program: str | None = None) -> dict[str, Any]:
    """Return a module's outputs. They are read through the program, so that any backend works."""
    choices = [program] if program else ["terraform", "tofu"]
    found = next(filter(None, map(shutil.which, choices)), None)
    if not found:
        raise OpsError(f"Install {' or '.join(choices)}, or name it in the inventory's `program`.")
    described = json.loads(run(found, f"-chdir={folder}", "output", "-json"))
    return {name: output["value"] for name, output in described.items()}


def inventory(values: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the hosts, and the variables for all of them."""
    hosts, variables = values.get("jobkit_hosts"), values.get("jobkit_variables") or {}
    if not hosts:
        raise OpsError("There is no output jobkit_hosts. Run `terraform apply` there first.")
    if not isinstance(hosts, dict) or not isinstance(variables, dict):
        raise OpsError("The outputs jobkit_hosts and jobkit_variables must be maps. See docs/terraform.md.")
    for name, host in hosts.items():
        if not (isinstance(host, dict) and isinstance(host.get("groups"), list) and host["groups"]):
            raise OpsError(f'jobkit_hosts["{name}"] needs a list of `groups`, such as ["workers"].')
        if not (host.get("variables") or {}).get("ansible_host", name):
            raise OpsError(f"{name} has no address. Start it, and run `terraform apply -refresh-only`.")
    return hosts, variables
