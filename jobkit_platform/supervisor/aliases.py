"""Keeps names for the job's tasks in the pod's hosts file.

Aliases are for programs that have such names built in. The gang's own names are there so that it need not wait for
DNS, which learns a pod's address about a second after its start.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from .lease import RENEWALS_PER_LEASE, Lease
from .settings import Settings

MARK = "# jobkit\n"


def gang_domains(settings: Settings) -> list[str]:
    """Return the endings of a peer's name, longest first, or nothing if the hosts file cannot hold the gang."""
    if settings.owns_hosts_file and len(settings.peers) > 1:
        with suppress(OSError), settings.hosts_file.open("r+") as file:
            # Only the kubelet's line for this pod tells the cluster's domain.
            own_names = (word for word in file.read().split() if word.startswith(f"{settings.task}.{settings.domain}."))
            if name := next(own_names, None):
                job, namespace, _ = settings.domain.split(".")
                return [name.partition(".")[2], settings.domain, f"{job}.{namespace}", job]
    return []


def write(settings: Settings, lease: Lease) -> None:
    addresses, placeholders = lease.addresses(), settings.placeholders()
    lines = [
        " ".join([addresses[task], *(placeholders.fill(name, task) for name in names)]) + "\n"
        for role, names in settings.aliases.items()
        for task in placeholders.tasks(role)
        if task in addresses
    ]
    if domains := gang_domains(settings):
        peers = (task for task in settings.peers if task in addresses)
        lines[:0] = [" ".join([addresses[task], *(f"{task}.{domain}" for domain in domains)]) + "\n" for task in peers]
    # The file is a mount, so it cannot be replaced. It is never left empty for a reader to find.
    with settings.hosts_file.open("r+") as file:
        before = file.read()
        after = before.partition(MARK)[0].rstrip("\n") + "\n" + MARK + "".join(lines)
        if after != before:
            file.seek(0)
            file.write(after)
            file.truncate()


def maintain(settings: Settings, lease: Lease, note: Callable[[str], None]) -> None:
    """Write the names now and keep them up to date, because a task that restarts comes back at a new address."""

    def keep_writing() -> None:
        while True:
            time.sleep(settings.lease_seconds / RENEWALS_PER_LEASE)
            with suppress(OSError):
                write(settings, lease)

    try:
        write(settings, lease)
    except OSError as error:
        if len(settings.peers) > 1:
            note(f"cannot write {settings.hosts_file} ({error.strerror}), so tasks resolve only as ROLE-INDEX.JOB")
        return
    threading.Thread(target=keep_writing, daemon=True).start()
