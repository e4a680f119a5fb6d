"""The copy has an SFTP server of its own, since a site's rules for SSH may not let a new account in."""

from __future__ import annotations

import json
import pwd
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: backup_copy
short_description: Let the control host keep a copy of its backups here, and list the copy. It never deletes one.
options:
  state: {description: Whether it is let in., type: str, choices: [present, absent, query], default: query}
  folder: {description: Where the copy is kept., type: path}
  address: {description: Where the server listens., type: str}
  port: {description: Its port., type: int}
  ssh_key: {description: The control host's public key., type: str}
"""
ACCOUNT, SOCKET = "jobkit-backups", "jobkit-backup-copy.socket"
SETTINGS, UNITS = Path("/etc/jobkit/backup-copy"), Path("/etc/systemd/system")
# sshd wants a shell that exists, and a minimal system has no nologin.
SHELL = "/bin/false"
HOST_KEY = SETTINGS / "host-key"
FILES = {
    SETTINGS / "authorized_keys": "restrict {ssh_key}\n",
    SETTINGS / "sshd_config": f"""# Managed by Ansible.
HostKey {HOST_KEY}
AllowUsers {ACCOUNT}
AuthenticationMethods publickey
AuthorizedKeysFile {SETTINGS}/authorized_keys
DisableForwarding yes
Subsystem sftp internal-sftp
ForceCommand internal-sftp -u 077
""",
    UNITS / SOCKET: """# Managed by Ansible.
[Socket]
ListenStream={address}:{port}
FreeBind=true
Accept=true

[Install]
WantedBy=sockets.target
""",
    UNITS / "jobkit-backup-copy@.service": f"""# Managed by Ansible.
[Unit]
Description=jobkit's copy of the backups

[Service]
ExecStartPre=/bin/mkdir -p /run/sshd
ExecStart=-/usr/sbin/sshd -i -f {SETTINGS}/sshd_config
StandardInput=socket
StandardError=journal
Nice=10
""",
}


def home() -> Path | None:
    with suppress(KeyError):
        return Path(pwd.getpwnam(ACCOUNT).pw_dir)
    return None


def admit(module: AnsibleModule) -> bool:
    folder, commands = Path(module.params["folder"]), []
    if not home():
        # sshd refuses an account whose password is locked. No password matches this one.
        settings = ["--system", "--user-group", "--no-create-home", f"--shell={SHELL}", "--password=*"]
        commands.append(["useradd", *settings, f"--home-dir={folder}", ACCOUNT])
    elif home() != folder or pwd.getpwnam(ACCOUNT).pw_shell != SHELL:
        commands.append(["usermod", f"--home={folder}", f"--shell={SHELL}", ACCOUNT])
    if commands or not folder.is_dir() or folder.stat().st_uid != pwd.getpwnam(ACCOUNT).pw_uid:
        if home() != folder and any(not ours(path) for path in folder.glob("*")):
            module.fail_json(msg=f"{folder} holds other files. Set maintenance_copy_dir to a folder of its own.")
        commands.append(["install", "--directory", "--mode=700", str(folder)])
        commands.append(["chown", "--recursive", f"{ACCOUNT}:", str(folder)])
    if not HOST_KEY.with_suffix(".pub").exists():
        commands.append(["rm", "--force", str(HOST_KEY)])
        commands.append(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", str(HOST_KEY)])
    wanted = {path: text.format_map(module.params) for path, text in FILES.items()}
    stale = {path: text for path, text in wanted.items() if not path.exists() or path.read_text() != text}
    shown = module.run_command(["systemctl", "show", "--property=ActiveState,UnitFileState,NeedDaemonReload", SOCKET])
    if stale or set(shown[1].split()) != {"ActiveState=active", "UnitFileState=enabled", "NeedDaemonReload=no"}:
        commands += [["systemctl", "daemon-reload"], ["systemctl", "enable", SOCKET], ["systemctl", "restart", SOCKET]]
    if commands and not module.check_mode:
        module.run_command(["install", "--directory", "--mode=755", str(SETTINGS)], check_rc=True)
        for path, text in stale.items():
            path.write_text(text)
            path.chmod(0o644)
        for command in commands:
            module.run_command(command, check_rc=True, expand_user_and_vars=False)
    return bool(commands)


def ours(path: Path) -> bool:
    return any(map(path.match, ("[0-9]*T*Z", "layers-*", "valid-credentials.json", ".partial", "lost+found")))


def shut_out(module: AnsibleModule) -> bool:
    present = [path for path in FILES if path.exists()]
    if present and not module.check_mode:
        module.run_command(["systemctl", "disable", "--now", SOCKET])
        for path in present:
            path.unlink()
        shutil.rmtree(SETTINGS, ignore_errors=True)
        module.run_command(["systemctl", "daemon-reload"], check_rc=True)
    return bool(present)


def contents(folder: Path | None) -> dict[str, Any]:
    """Return each backup's public key, and the names of those that lack no file or layer."""
    public_keys, whole = {}, []
    present = {f"{path.parent.name}/{path.name}" for path in folder.glob("*/*")} if folder else set()
    for file in sorted(folder.glob("*Z/manifest.json")) if folder else []:
        with suppress(OSError, ValueError, KeyError):
            name, manifest = file.parent.name, json.loads(file.read_text())
            key = public_keys[name] = manifest["public_key"]
            layers = {f"layers-{key[-16:]}/{blob}.age" for blob in manifest["blobs"]}
            if layers | {f"{name}/{part}" for part in manifest["files"]} <= present:
                whole.append(name)
    return {"public_keys": public_keys, "whole": whole}


def main() -> None:
    module = AnsibleModule(
        {
            "state": {"type": "str", "choices": ["present", "absent", "query"], "default": "query"},
            "folder": {"type": "path"},
            "address": {"type": "str"},
            "port": {"type": "int"},
            "ssh_key": {"type": "str", "no_log": False},
        },
        required_if=[("state", "present", ("folder", "address", "port", "ssh_key"))],
        supports_check_mode=True,
    )
    state, public_half = module.params["state"], HOST_KEY.with_suffix(".pub")
    changed = admit(module) if state == "present" else state == "absent" and shut_out(module)
    server = {"address": module.params["address"], "port": module.params["port"]}
    host_key = public_half.read_text().strip() if public_half.exists() else ""
    module.exit_json(changed=changed, server=server, host_key=host_key, folder=str(home() or ""), **contents(home()))


if __name__ == "__main__":
    main()
