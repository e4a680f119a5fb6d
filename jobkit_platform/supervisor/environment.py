"""The variables that a task's program starts with."""

import os
from contextlib import suppress

from jobkit.model.volume import SHARED_FILES, SHARED_LINKS
from jobkit_platform.common.portable import nfs
from jobkit_platform.common.portable.protocol import MAX_VARIABLE_BYTES, VARIABLE

from . import expansion, large_files, ssh, supplies, sweep, tools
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
    secret = {name.removeprefix(expansion.PREFIX) for name in settings.secrets}
    for name in environment.keys() - secret if settings.swept else ():
        if not name.startswith("JOBKIT_"):
            environment[name] = sweep.fill(environment[name], settings.swept)
    if settings.ssh:
        environment["PATH"] = ssh.search_path(environment.get("PATH", os.defpath))
    if settings.shares_files and settings.working_dir and nfs.exists(settings.folder / SHARED_LINKS):
        environment[large_files.VARIABLE] = str(settings.volume / SHARED_FILES)
    if settings.remote_commands:
        tools.add_for_mpi(environment, settings)
    supplies.apply(environment, settings)
    return environment
