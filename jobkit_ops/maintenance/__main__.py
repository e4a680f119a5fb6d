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

from . import backups, certificates, etcd, images
from .host import Failure, Host, Outcome

SETTINGS = Path("/etc/jobkit/maintenance.json")
# One command at a time: a backup must not see half a clean-up or half a renewal.
LOCK = Path("/run/jobkit-maintenance.lock")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="jobkit-maintenance", description=f"Its settings are in {SETTINGS}.")
    parser.add_argument("--json", action="store_true", help="print the outcome as JSON")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("backup", help="save etcd, the keys, and the registry's accounts and images")
    commands.add_parser("list-backups", help="print the backups' names, oldest first")
    renew = commands.add_parser("renew-certificates", help="renew those that expire soon")
    renew.add_argument("--force", action="store_true", help="renew all of them")
    renew.add_argument("--dry-run", action="store_true")
    clean = commands.add_parser("clean-registry", help="remove the images that nothing needs")
    clean.add_argument("--keep-days", type=int, help="keep every image that is younger")
    clean.add_argument("--named-too", action="store_true", help="also those with a tag that a person chose")
    clean.add_argument("--dry-run", action="store_true")
    restore = commands.add_parser("restore", help="one step of playbooks/restore.yml")
    restore.add_argument("step", choices=["choose", "files", "etcd"])
    restore.add_argument("backup")
    return parser.parse_args()


def restore_step(host: Host, settings: dict[str, Any], step: str, name: str) -> Outcome:
    backup = backups.choose(host, name, settings["kubernetes"])
    if step == "files":
        return backups.restore_files(host, backup)
    if step == "etcd":
        etcd.restore(host, backup.folder / backups.SNAPSHOT, settings["images"]["etcd"])
    return Outcome(step == "etcd", backup.folder.name)


def perform(arguments: argparse.Namespace, settings: dict[str, Any]) -> Outcome:
    host = Host(settings["name"], settings["address"], Path(settings["backup_dir"]), Path(settings["registry_dir"]))
    if arguments.command == "backup":
        return backups.create(host, settings["backups_kept"], etcd.save)
    if arguments.command == "list-backups":
        return Outcome(False, "\n".join(backups.names(host)))
    if arguments.command == "renew-certificates":
        within_days = math.inf if arguments.force else settings["renew_days"]
        return certificates.renew(host, within_days, settings["registry_certificate_days"], arguments.dry_run)
    if arguments.command == "clean-registry":
        keep_days = settings["image_days"] if arguments.keep_days is None else arguments.keep_days
        rules = images.Rules(keep_days, arguments.named_too, list(settings["images"].values()), settings["kept_images"])
        return images.clean(host, rules, arguments.dry_run)
    return restore_step(host, settings, arguments.step, arguments.backup)


def main() -> None:
    arguments = parse_arguments()
    # As an exception, so that a stopped registry is started again.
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
