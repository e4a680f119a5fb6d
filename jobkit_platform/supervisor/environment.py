"""The variables that a task's program starts with."""

import os
from contextlib import suppress

from jobkit_platform.common.portable.protocol import MAX_VARIABLE_BYTES, VARIABLE

from . import expansion, ssh, supplies
from .lease import Lease
from .settings import Settings


def task_environment(container: dict[str, str], settings: Settings) -> dict[str, str]:
    addresses = {settings.task: settings.address}
    if settings.variables:
        with suppress(OSError):
            addresses = Lease(settings).addresses() | addresses
    late = settings.placeholders(addresses).variables(settings.variables)
    late = {name: value for name, value in late.items() if len(value) <= MAX_VARIABLE_BYTES}
    environment = container | {name: value for name, value in late.items() if name not in settings.kept_variables}
    del environment[VARIABLE]
    environment["JOBKIT_LEASE"] = str(Lease(settings).file)
    if preload := environment.pop("JOBKIT_LD_PRELOAD", None):
        environment["LD_PRELOAD"] = preload
    expansion.expand(environment)
    if settings.ssh:
        environment["PATH"] = ssh.search_path(environment.get("PATH", os.defpath))
    supplies.apply(environment, settings)
    return environment
