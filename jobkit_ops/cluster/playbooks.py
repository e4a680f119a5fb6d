"""Runs a playbook through ansible-runner."""

import getpass
import json
import os
import re
import shlex
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO

import ansible_runner
from rich.console import Console

from jobkit.errors import JobkitError
from jobkit.text import suggestion
from jobkit_ops import ROOT
from jobkit_ops.cluster.inventory import private_folder
from jobkit_ops.cluster.progress import Event, PlaybookProgress, text_of
from jobkit_ops.system import open_private

LOGS_KEPT = 50
# Nobody sees the terminal on which SSH would ask these, so the host fails instead of hanging.
DECLINED = {r"Are you sure you want to continue connecting.*\? *$": "no", r"Enter passphrase for key.*: *$": ""}


@dataclass
class Options:
    inventories: list[Path]
    extra_vars: list[str] = field(default_factory=list)
    bundle: Path | None = None
    limit: str | None = None
    tags: str | None = None
    check: bool = False
    ask_become_pass: bool = False
    verbose: bool = False

    def arguments(self, variables: dict[str, object]) -> list[str]:
        ours = {name: value for name, value in variables.items() if value is not None}
        ours |= {"cluster_bundle_dir": str(self.bundle.resolve())} if self.bundle else {}
        flags = {"--check": self.check, "--ask-become-pass": self.ask_become_pass}
        return [
            *(f"--inventory={path.resolve()}" for path in self.inventories),
            *(f"--extra-vars={given}" for given in [*self.extra_vars, json.dumps(ours)]),
            *(f"--{name}={value}" for name, value in {"limit": self.limit, "tags": self.tags}.items() if value),
            *(flag for flag, wanted in flags.items() if wanted),
        ]


def check_tags(tags: str) -> None:
    """For a misspelt tag, Ansible would do nothing and report success."""
    text = "".join(path.read_text() for path in (ROOT / "playbooks").glob("*.yml"))
    known = {tag for listed in re.findall(r"tags: \[(.*?)\]", text) for tag in listed.split(", ")}
    for tag in {word.strip() for word in tags.split(",")} - known - {"", "all", "tagged", "untagged"}:
        advice = suggestion(tag, sorted(known - {"always"}), "tags")
        raise JobkitError(f"There is no tag {tag!r}, so nothing was done. Put commas between tags. {advice}")


def run(playbook: str, options: Options, **variables: object) -> PlaybookProgress:
    """Run a playbook to its end. Variables that are None are left to the inventory."""
    passwords = dict(DECLINED)
    if options.ask_become_pass:
        passwords[r"^BECOME password.*: *$"] = getpass.getpass("Password for sudo on the hosts: ")
    console = Console(stderr=True, highlight=False, soft_wrap=True, quiet=options.verbose)
    progress = PlaybookProgress(console, names_changes=options.check, hides_unchanged=bool(options.tags))
    with (
        _log(options.inventories[0], Path(playbook).stem) as log,
        tempfile.TemporaryDirectory(prefix="jobkit-") as scratch,
        _own_signals(),
        progress.spinner if progress.animated else nullcontext(),
    ):

        def hear(event: Event) -> bool:
            if text := text_of(event):
                for stream in [log, sys.stderr] if options.verbose else [log]:
                    print(text, file=stream, flush=True)
            progress.hear(event)
            return False  # This keeps the event, with all that its task returned, off the disk.

        result = ansible_runner.run(
            private_data_dir=scratch,
            project_dir=os.getcwd(),
            playbook=str(ROOT / playbook),
            cmdline=shlex.join(options.arguments(variables)),
            envvars=_environment(),
            passwords=passwords,
            settings={"pexpect_timeout": 0.5, "suppress_output_file": True},
            suppress_env_files=True,
            fact_cache_type="memory",
            event_handler=hear,
            quiet=True,
        )
        progress.end_play(failed=result.rc != 0)
    if result.status == "canceled":
        raise JobkitError("Interrupted. Run the same command again to finish.")
    if result.rc != 0:
        raise JobkitError(f"{progress.failure()}\nThe whole output is in {log.name}")
    if not progress.ran_on_hosts:
        raise JobkitError(
            "No host was selected. Check the inventory's groups `control` and `workers`, and any --limit."
        )
    return progress


def _environment() -> dict[str, str]:
    return {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
        "ANSIBLE_CONFIG": str(ROOT / "ansible.cfg"),
        # ansible-runner adds its own folder to this variable, which then hides the setting in ansible.cfg.
        "ANSIBLE_CALLBACK_PLUGINS": os.pathsep.join(
            filter(None, [str(ROOT / "plugins/callback"), os.environ.get("ANSIBLE_CALLBACK_PLUGINS")])
        ),
        # ansible-runner would turn it off.
        "ANSIBLE_HOST_KEY_CHECKING": os.environ.get("ANSIBLE_HOST_KEY_CHECKING", "True"),
    }


@contextmanager
def _own_signals() -> Iterator[None]:
    """Put the signal handlers back afterwards. ansible-runner takes Ctrl-C over, and does not give it back."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _log(inventory: Path, name: str) -> TextIO:
    # The folder is hidden, so that Ansible does not take the logs for more of the inventory.
    folder = private_folder((inventory if inventory.is_dir() else inventory.parent) / ".logs")
    for old in sorted(folder.glob("*.log"))[:-LOGS_KEPT]:
        old.unlink(missing_ok=True)
    return open_private(folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}-{name}.log", "a")
