"""Judges the timers, and whether the latest backup could be restored if the control host were lost now."""

from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from jobkit.errors import JobkitError
from jobkit_ops.cluster import backup_key
from jobkit_ops.cluster.doctor.findings import Finding, Level, Problem, findings_of

Facts = Mapping[str, Any]
SET_UP = "Run `jobkit cluster up --tags maintenance`."


def examine(host: str, report: Facts) -> list[Finding]:
    if not (state := report["survey"]["maintenance"]):
        return findings_of(
            "maintenance", [Problem("Backups and certificate renewal are not set up.", SET_UP, host)], ""
        )
    latest = max(state["backups"], default="")
    problems = chain(
        _timers(host, state),
        _encryption(host, state, Path(report["backup_key_file"]).expanduser()),
        _copies(host, state, latest, report["backup_copies"]),
    )
    copies = "".join(f" {name} has a copy." for name in state["copy_hosts"])
    return findings_of("maintenance", problems, f"The latest backup is {latest}, and this machine has its key.{copies}")


def _timers(host: str, state: Facts) -> Iterator[Problem]:
    for name, timer in state["timers"].items():
        if timer.get("UnitFileState") == "enabled" and timer.get("ActiveState") != "active":
            yield Problem(f"The timer for {name} is stopped.", SET_UP, host)
        # The copy is judged by what it holds, which is truer than how its last run went.
        if name != "copy-backups" and state["runs"][name].get("ExecMainStatus", "0") != "0":
            fix = f"Mend what `journalctl -u jobkit-{name}` names, and run `systemctl restart jobkit-{name}`."
            yield Problem(f"The last scheduled {name} failed.", fix, host)


def _encryption(host: str, state: Facts, key_file: Path) -> Iterator[Problem]:
    if state["has_plain"] or not state["public_key"]:
        yield Problem(f"Backups in {state['backup_dir']} are not encrypted.", SET_UP, host)
    fixes = {
        state["latest_public_key"]: "Run `jobkit cluster backup`, which uses the new key.",
        state["public_key"]: "Copy backup.key from the machine that set the cluster up. No restore works without it.",
    }
    for public_key, fix in reversed(fixes.items()):
        try:
            if public_key:
                backup_key.check(key_file, public_key)
        except JobkitError as error:
            yield Problem(str(error), fix, host)
            return


def _copies(host: str, state: Facts, latest: str, copies: Mapping[str, list[str]]) -> Iterator[Problem]:
    """`copies` names the whole backups on each host that has answered."""
    if not latest:
        fix = "Run `jobkit cluster backup`."
        yield Problem(f"There is no backup in {state['backup_dir']}.", fix, host, Level.WARNING)
    if state["backups_on_own_disk"] and not state["copy_hosts"]:
        fix = "Name another host in maintenance_copy_hosts, or a mount from another machine in maintenance_backup_dir."
        yield Problem("The backups would be lost with this host: they are on its own disk.", fix, host, Level.WARNING)
    lacking = [name for name in state["copy_hosts"] if latest and latest not in copies.get(name, [])]
    if lacking:
        causes = ", ".join(f"{name} {'has no whole copy' if name in copies else 'was not reached'}" for name in lacking)
        alone = state["backups_on_own_disk"] and lacking == state["copy_hosts"]
        fix = f"Run `jobkit-maintenance copy-backups` on {host}, and mend what it names."
        message = (
            f"The latest backup, {latest}, {'would be lost with this host' if alone else 'lacks a copy'}: {causes}."
        )
        yield Problem(message, fix, host, Level.FAULT if alone else Level.WARNING)
