"""The secrets live on the control host, so that any machine with the inventory can run the playbook."""

import secrets
import shutil
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: registry_accounts
short_description: Give each account a random secret, in the folder that the login service reads
options:
  folder: {description: Holds a file for each account., type: path, required: true}
  names: {description: The accounts., type: list, elements: str, required: true}
  exclusive: {description: Remove all other users' accounts., type: bool, default: false}
"""
READER = "docker-registry"


def create(path: Path) -> None:
    scratch = path.with_name(".new")
    scratch.touch(mode=0o640)
    scratch.write_text(secrets.token_hex(24))
    shutil.chown(scratch, group=READER)
    scratch.replace(path)


def main() -> None:
    module = AnsibleModule(
        {
            "folder": {"type": "path", "required": True},
            "names": {"type": "list", "elements": "str", "required": True},
            "exclusive": {"type": "bool", "default": False},
        },
        supports_check_mode=True,
    )
    folder = Path(module.params["folder"])
    wanted = [folder / name for name in module.params["names"]]
    missing = [path for path in wanted if not path.exists()]
    unwanted = set(folder.glob("[a-z]*")) - set(wanted) if module.params["exclusive"] else set()
    if not module.check_mode:
        for path in missing:
            create(path)
        for path in unwanted:
            path.unlink()
    found = {path.name: path.read_text() for path in wanted if path.exists()}
    module.exit_json(changed=bool(missing or unwanted), secrets=found)


if __name__ == "__main__":
    main()
