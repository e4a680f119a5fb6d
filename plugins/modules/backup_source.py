"""Prepares the control host for backups. It replaces six calls of `file`, `stat`, `find` and `slurp`, to save time."""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: backup_source
short_description: Give the control host a folder for backups and an SSH key to copy them with, and say what is there
options:
  backup_dir: {description: The folder of backups., type: path, required: true}
  settings_dir: {description: Holds the SSH key and the backups' public key., type: path, required: true}
"""


def public_keys(backup_dir: Path) -> dict[str, str]:
    found = {}
    for manifest in backup_dir.glob("*Z/manifest.json"):
        with suppress(OSError, ValueError, KeyError):
            found[manifest.parent.name] = json.loads(manifest.read_text())["public_key"]
    return found


def main() -> None:
    module = AnsibleModule(
        {name: {"type": "path", "required": True} for name in ("backup_dir", "settings_dir")}, supports_check_mode=True
    )
    backup_dir, settings = Path(module.params["backup_dir"]), Path(module.params["settings_dir"])
    ssh_key, public_half, in_use = (settings / name for name in ("ssh-key", "ssh-key.pub", "public-key"))
    has_ssh_key = all(file.exists() and file.stat().st_size for file in (ssh_key, public_half))
    changed = not (has_ssh_key and backup_dir.is_dir() and backup_dir.stat().st_mode & 0o777 == 0o700)
    if changed and not module.check_mode:
        for folder in (backup_dir, settings):
            folder.mkdir(parents=True, exist_ok=True)
            folder.chmod(0o700)
        if not has_ssh_key:
            ssh_key.unlink(missing_ok=True)
            module.run_command(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", str(ssh_key)], check_rc=True)
    module.exit_json(
        changed=changed,
        ssh_key=public_half.read_text().strip() if public_half.exists() else "",
        in_use=in_use.read_text().strip() if in_use.exists() else "",
        public_keys=public_keys(backup_dir),
        has_plain=any(any(backup_dir.glob(files)) for files in ("*/etcd.db", "*/*.tar", "blobs")),
    )


if __name__ == "__main__":
    main()
