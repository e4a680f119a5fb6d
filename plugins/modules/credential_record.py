"""A backup cannot know who came or left after it, so this record is kept apart. A restore and former_users read it."""

from __future__ import annotations

import hashlib
import json
import shlex
import time
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: credential_record
short_description: Record which users' credentials are valid now. The record holds no secret.
options:
  kubectl: {description: The command that reaches the cluster as its administrator., type: str, required: true}
  names: {description: The users., type: list, elements: str, required: true}
  accounts: {description: The folder of registry passwords., type: path, required: true}
  record: {description: The file to keep., type: path, required: true}
"""


def home_folders(volumes: list[dict[str, Any]]) -> dict[str, str]:
    """Return the name of the folder that holds each namespace's own volume."""
    return {
        claim["namespace"]: Path(volume["spec"]["hostPath"]["path"]).name
        for volume in volumes
        if (claim := volume["spec"].get("claimRef", {})).get("name") == "jobkit-volume"
        and "hostPath" in volume["spec"]
        and volume["status"].get("phase") != "Released"
    }


def current_users(module: AnsibleModule, earlier: dict[str, Any]) -> dict[str, Any]:
    listing = ["get", "namespaces,serviceaccounts,persistentvolumes", "--all-namespaces", "--output=json"]
    output = module.run_command([*shlex.split(module.params["kubectl"]), *listing], check_rc=True)[1]
    listed = json.loads(output)["items"]
    items = [item["metadata"] for item in listed]
    folders = home_folders([item for item in listed if item["kind"] == "PersistentVolume"])
    uids = {(item.get("namespace"), item["name"]): item["uid"] for item in items}
    set_aside = {item.get("annotations", {}).get("jobkit.dev/former-uid") for item in items}
    users = {}
    for name in module.params["names"]:
        password = Path(module.params["accounts"], name)
        # A new install gives the same person a new namespace, and an older backup still has the earlier one.
        namespaces = {*earlier.get(name, {}).get("namespaces", []), uids.get((None, f"user-{name}"))}
        users[name] = {
            "account": uids.get((f"user-{name}", "jobkit-user"), "no account"),
            "password": hashlib.sha256(password.read_bytes()).hexdigest() if password.exists() else "",
            "namespaces": sorted(filter(None, namespaces - set_aside)),
            # This uid survives a restore, and not a new install.
            "cluster": uids[None, "kube-system"],
            "folder": folders.get(f"user-{name}", ""),
        }
    return users


def main() -> None:
    module = AnsibleModule(
        {
            "kubectl": {"type": "str", "required": True},
            "names": {"type": "list", "elements": "str", "required": True},
            "accounts": {"type": "path", "required": True},
            "record": {"type": "path", "required": True},
        },
        supports_check_mode=True,
    )
    file = Path(module.params["record"])
    record: dict[str, Any] = json.loads(file.read_text()) if file.exists() else {"written": 0, "users": {}}
    users = current_users(module, record["users"])
    if changed := users != record["users"] or not record["written"]:
        # The newest record wins, so it must count as newer even if the clock has gone back.
        record = {"written": max(time.time(), record["written"] + 1), "users": users}
    text = json.dumps(record, indent=1, sort_keys=True)
    if changed and not module.check_mode:
        file.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(module.tmpdir, file.name)
        scratch.write_text(text)
        module.atomic_move(str(scratch), str(file))
    module.exit_json(changed=changed, text=text)


if __name__ == "__main__":
    main()
