"""jobkit-maintenance COMMAND"""

from __future__ import annotations

import argparse
import fcntl
import json
import math
import signal
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from . import backups, certificates, copies, credentials, etcd, images, plain_backups, restoring
from .host import Failure, Host, Outcome

SETTINGS = Path("/etc/jobkit/maintenance.json")
# It is read from here and never from the backups' folder, where another host could swap it.
PUBLIC_KEY = "etc/jobkit/backups/public-key"
# Commands run one at a time, because a backup must not see half a clean-up or half a renewal.
LOCK = Path("/run/jobkit-maintenance.lock")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="jobkit-maintenance", description=f"Its settings are in {SETTINGS}.")
    parser.add_argument("--json", action="store_true", help="print the outcome as JSON")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("backup", help="save etcd, the keys, and the registry's accounts and images")
    commands.add_parser("copy-backups", help="bring the copies on other hosts up to date")
    commands.add_parser("encrypt-backups", help="encrypt those that an earlier release made")
    commands.add_parser("list-backups", help="print the backups' names, oldest first")
    renew = commands.add_parser("renew-certificates", help="renew those that expire soon")
    renew.add_argument("--force", action="store_true", help="renew all of them")
    renew.add_argument("--dry-run", action="store_true")
    clean = commands.add_parser("clean-registry", help="remove the images that nothing needs")
    clean.add_argument("--keep-days", type=int, help="keep every image that is younger")
    clean.add_argument("--named-too", action="store_true", help="also those with a tag that a person chose")
    clean.add_argument("--dry-run", action="store_true")
    restore = commands.add_parser("restore", help="one step of playbooks/restore.yml, which gives it the key")
    restore.add_argument("step", choices=["choose", "files", "etcd"])
    restore.add_argument("backup")
    restore.add_argument("copy_hosts", nargs="*", help="where else to look for it")
    return parser.parse_args()


def restore_step(host: Host, settings: dict[str, Any], arguments: argparse.Namespace) -> Outcome:
    # The operator's machine sends these on standard input, so that the key is never on a disk here.
    given = json.load(sys.stdin)
    key = given["key"]
    if arguments.step == "choose":
        copies.fetch(host, [copies.CopyHost.named(host, name) for name in arguments.copy_hosts], arguments.backup)
    backup = restoring.choose(host, arguments.backup, settings["kubernetes"], key)
    if arguments.step == "choose":
        return Outcome(False, backup.folder.name)
    record = credentials.adopt_newest(host, given["record"])
    if arguments.step == "files":
        return restoring.restore_files(host, backup, key, record)
    with host.private_scratch() as private:
        snapshot = restoring.extract(backup, backups.SNAPSHOT, key, private)
        return Outcome(True, etcd.restore(host, snapshot, settings["images"]["etcd"], record.revoke_others))


def public_key(host: Host) -> str:
    if not (file := host.root / PUBLIC_KEY).exists():
        raise Failure("There is no key to encrypt backups to. Run `jobkit cluster up --tags maintenance`.")
    return file.read_text().strip()


def back_up(host: Host, settings: dict[str, Any]) -> Outcome:
    lines = [plain_backups.encrypt(host, public_key(host)).message]
    lines.append(backups.create(host, settings["backups_kept"], public_key(host), etcd.save).message)
    try:
        lines.append(copies.update(host, settings["copy_hosts"], settings["backups_kept"]).message)
    except Failure as error:
        # A failure would be retried every few minutes, and those backups would push out the earlier days'.
        lines.append(f"Warning: {error} The copy is tried again every hour.")
    return Outcome(True, "\n".join(filter(None, lines)))


def perform(arguments: argparse.Namespace, settings: dict[str, Any]) -> Outcome:
    folders = Path(settings["backup_dir"]), Path(settings["registry_dir"])
    host = Host(settings["name"], settings["address"], *folders, wait_seconds=settings["wait_seconds"])
    if arguments.command == "backup":
        return back_up(host, settings)
    if arguments.command == "copy-backups":
        return copies.update(host, settings["copy_hosts"], settings["backups_kept"])
    if arguments.command == "encrypt-backups":
        return plain_backups.encrypt(host, public_key(host))
    if arguments.command == "list-backups":
        return Outcome(False, backups.listing(host))
    if arguments.command == "renew-certificates":
        within_days = math.inf if arguments.force else settings["renew_days"]
        return certificates.renew(host, within_days, settings["registry_certificate_days"], arguments.dry_run)
    if arguments.command == "clean-registry":
        keep_days = settings["image_days"] if arguments.keep_days is None else arguments.keep_days
        rules = images.Rules(keep_days, arguments.named_too, list(settings["images"].values()), settings["kept_images"])
        return images.clean(host, rules, arguments.dry_run)
    return restore_step(host, settings, arguments)


def main() -> None:
    arguments = parse_arguments()
    # A signal becomes an exception, so that a stopped registry is started again.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit("Stopped by a signal."))
    try:
        with LOCK.open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            outcome = perform(arguments, json.loads(SETTINGS.read_text()))
    except (Failure, OSError) as error:
        sys.exit(str(error))
    print(json.dumps(asdict(outcome)) if arguments.json else outcome.message)


if __name__ == "__main__":
    main()
