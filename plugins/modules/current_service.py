"""Restarts a service whose files have changed. A handler would forget the restart if a run is interrupted."""

import os
import socket
import time
from contextlib import suppress
from datetime import datetime, timezone

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: current_service
short_description: Keep a systemd service enabled, running, and newer than the files that it reads
options:
  name: {description: The unit., type: str, required: true}
  reads: {description: Files that it reads when it starts., type: list, elements: path, default: []}
  listens_on: {description: A TCP port to wait for after starting it., type: int}
  wait_seconds: {description: How long to wait for that port., type: int, default: 30}
  reload_first: {description: Reload it before restarting it., type: bool, default: false}
  once_exists: {description: Only enable it while this file is absent., type: path}
"""
PROPERTIES = "ActiveState,UnitFileState,NeedDaemonReload,FragmentPath,DropInPaths,InactiveExitTimestamp"


def systemctl(module: AnsibleModule, *arguments: str) -> str:
    code, output, errors = module.run_command(["systemctl", *arguments], environ_update={"TZ": "UTC", "LC_ALL": "C"})
    if code:
        fail(module, errors)
    return str(output)


def fail(module: AnsibleModule, problem: str) -> None:
    journal = module.run_command(["journalctl", "--unit", module.params["name"], "--lines=15", "--output=cat"])[1]
    module.fail_json(msg=f"{module.params['name']}: {problem.strip()}\n{journal}")


def needed_actions(module: AnsibleModule) -> list[str]:
    shown = systemctl(module, "show", "--timestamp=us+utc", f"--property={PROPERTIES}", module.params["name"])
    unit = dict(line.split("=", 1) for line in shown.splitlines())
    # systemd does not always notice a drop-in whose folder is new.
    drop_ins = {file for file in module.params["reads"] if ".service.d/" in file and os.path.exists(file)}
    unread = unit["NeedDaemonReload"] == "yes" or not drop_ins <= set(unit["DropInPaths"].split())
    actions = ["daemon-reload"] if unread else []
    if unit["UnitFileState"] != "enabled":
        actions.append("enable")
    if module.params["once_exists"] and not os.path.exists(module.params["once_exists"]):
        return actions
    if unit["ActiveState"] != "active":
        return [*actions, "restart"]
    started = datetime.strptime(unit["InactiveExitTimestamp"], "%a %Y-%m-%d %H:%M:%S.%f UTC")
    started = started.replace(tzinfo=timezone.utc)
    files = filter(os.path.exists, [unit["FragmentPath"], *module.params["reads"]])
    if any(os.stat(file).st_ctime > started.timestamp() for file in files):
        actions += ["reload", "restart"] if module.params["reload_first"] else ["restart"]
    return actions


def wait_for_port(module: AnsibleModule, port: int) -> None:
    deadline = time.monotonic() + module.params["wait_seconds"]
    while time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
            return
        if module.run_command(["systemctl", "is-failed", module.params["name"]])[0] == 0:
            break
        time.sleep(0.1)
    fail(module, f"it does not listen on port {port}")


def main() -> None:
    module = AnsibleModule(
        {
            "name": {"type": "str", "required": True},
            "reads": {"type": "list", "elements": "path", "default": []},
            "listens_on": {"type": "int"},
            "wait_seconds": {"type": "int", "default": 30},
            "reload_first": {"type": "bool", "default": False},
            "once_exists": {"type": "path"},
        },
        supports_check_mode=True,
    )
    actions = needed_actions(module)
    if not module.check_mode:
        for action in actions:
            if action == "restart":  # an earlier crash loop must not block this start
                module.run_command(["systemctl", "reset-failed", module.params["name"]])
            systemctl(module, action, *([] if action == "daemon-reload" else [module.params["name"]]))
        if "restart" in actions and module.params["listens_on"]:
            wait_for_port(module, module.params["listens_on"])
    module.exit_json(changed=bool(actions), actions=actions)


if __name__ == "__main__":
    main()
