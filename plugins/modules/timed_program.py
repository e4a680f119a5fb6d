"""Installs a program and its timers. Twenty calls of `copy` and `systemd_service` would add seconds to every rerun."""

from __future__ import annotations

from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: timed_program
short_description: Install a program's files, and a systemd timer for each of its commands
options:
  files: {description: Path to text. A file that starts with a shebang is made executable., type: dict, required: true}
  program: {description: What the timers run., type: path, required: true}
  schedules:
    description: Command to calendar event, for the units jobkit-COMMAND. An empty event turns the timer off.
    type: dict
    default: {}
"""
UNITS = "/etc/systemd/system"
SERVICE = """# Managed by Ansible.
[Unit]
Description=jobkit {command}
After=network-online.target remote-fs.target docker.service kubelet.service

[Service]
Type=oneshot
ExecStart={program} {command}
# A run that catches up after a boot may come before the control plane.
Restart=on-failure
RestartSec=15min
Nice=10
"""
TIMER = """# Managed by Ansible.
[Timer]
OnCalendar={event}
Persistent=true

[Install]
WantedBy=timers.target
"""


def write(module: AnsibleModule, path: Path, text: str) -> bool:
    mode = 0o755 if text.startswith("#!") else 0o644
    if path.exists() and path.read_text() == text and path.stat().st_mode & 0o777 == mode:
        return False
    if not module.check_mode:
        path.parent.mkdir(mode=0o755, parents=True, exist_ok=True)
        scratch = path.with_name(f".{path.name}.new")
        scratch.write_text(text)
        scratch.chmod(mode)
        scratch.replace(path)
    return True


def timer_actions(module: AnsibleModule, timer: str, wanted: bool) -> list[list[str]]:
    shown = module.run_command(["systemctl", "show", "--property=ActiveState,UnitFileState", timer])[1].split()
    states = ["ActiveState=active" in shown, "UnitFileState=enabled" in shown]
    return [] if states == [wanted, wanted] else [["enable" if wanted else "disable", "--now", timer]]


def main() -> None:
    module = AnsibleModule(
        {
            "files": {"type": "dict", "required": True},
            "program": {"type": "path", "required": True},
            "schedules": {"type": "dict", "default": {}},
        },
        supports_check_mode=True,
    )
    units, actions = {}, []
    for command, event in module.params["schedules"].items():
        if event and module.run_command(["systemd-analyze", "calendar", "--", event], expand_user_and_vars=False)[0]:
            module.fail_json(msg=f"{event!r} is no schedule for {command}. Write it like 03:00, or Sun 04:00.")
        units[f"{UNITS}/jobkit-{command}.service"] = SERVICE.format(command=command, program=module.params["program"])
        units[f"{UNITS}/jobkit-{command}.timer"] = TIMER.format(event=event or "yearly")
        actions += timer_actions(module, f"jobkit-{command}.timer", bool(event))
    written = [path for path, text in {**module.params["files"], **units}.items() if write(module, Path(path), text)]
    stale = ["systemctl", "show", "--property=NeedDaemonReload", "--value", *(Path(unit).name for unit in units)]
    if units.keys() & written or (units and "yes" in module.run_command(stale)[1]):
        actions.insert(0, ["daemon-reload"])
    for action in [] if module.check_mode else actions:
        module.run_command(["systemctl", *action], check_rc=True)
    module.exit_json(changed=bool(written or actions), written=written, actions=actions)


if __name__ == "__main__":
    main()
