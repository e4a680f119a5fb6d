"""Declares the commands of `jobkit cluster`. Each but `init` runs one playbook."""

import json
import re
import shlex
import sys
import time
from dataclasses import asdict, replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from jobkit.errors import JobkitError
from jobkit_ops import FROM_WHEEL
from jobkit_ops.cluster import inventory, playbooks
from jobkit_ops.cluster.doctor.findings import Finding, Level, Reports, as_text
from jobkit_ops.cluster.hosts_file import HostsFile
from jobkit_ops.cluster.hosts_file import read as read_hosts_file
from jobkit_ops.cluster.playbooks import Options
from jobkit_ops.system import say

app = typer.Typer(
    help="Install and look after a cluster.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


Inventories = Annotated[
    list[Path] | None,
    Option(
        "--inventory",
        "-i",
        metavar="PATH",
        envvar="JOBKIT_INVENTORY",
        exists=True,
        help="The inventory. By default this folder, if it has a hosts.yml. Repeatable.",
    ),
]
ExtraVars = Annotated[
    list[str] | None, Option("--extra-vars", "-e", metavar="NAME=VALUE", help="A setting, as for ansible-playbook.")
]
AskPass = Annotated[bool, Option("--ask-become-pass", "-K", help="Ask for the password that sudo wants.")]
Verbose = Annotated[bool, Option("--verbose", "-v", help="Show Ansible's own output.")]
Check = Annotated[bool, Option("--check", help="Say what would change, and change nothing.")]
Limit = Annotated[str | None, Option(metavar="HOSTS", help="Only these hosts or groups, with commas between them.")]
Bundle = Annotated[Path | None, Option(exists=True, file_okay=False, help="In place of cluster_bundle_dir.")]
Nodes = Annotated[list[str], Argument(metavar="NODE", help="By their names in the inventory.")]
Users = Annotated[list[str], Argument(metavar="USER", help="By their names in cluster_users.")]
Force = Annotated[bool, Option("--force", help="Also delete pods that nothing would create again.")]
Yes = Annotated[bool, Option("--yes", help="Do not ask first.")]


def _options(given: list[Path] | None, extra: list[str] | None, ask_pass: bool, verbose: bool) -> Options:
    if not given and not Path("hosts.yml").exists():
        raise JobkitError("Name the inventory with -i FOLDER or $JOBKIT_INVENTORY. `jobkit cluster init` writes one.")
    if given and not any(map(inventory.may_list_hosts, given)):
        raise JobkitError(f"{given[0]} has no file of hosts. Give -i the folder that holds hosts.yml.")
    return Options(given or [Path()], extra or [], ask_become_pass=ask_pass, verbose=verbose)


def _play(playbook: str, options: Options, **variables: object) -> None:
    began = time.monotonic()
    changes = playbooks.run(playbook, options, **variables).changes
    verb = "would be made" if options.check else "made"
    summary = f"{sum(changes.values())} change(s) {verb} on {len(changes)} host(s)" if changes else "Nothing to change"
    say(f"{summary}, in {time.monotonic() - began:.0f} s.")


def _apply_users(options: Options, **variables: object) -> None:
    # Only the control host takes part, so a worker that is down holds nothing up.
    _play("site.yml", replace(options, tags="users", limit="control"), **variables)


def _confirm(word: str, warning: str) -> None:
    if not sys.stdin.isatty():
        raise JobkitError(f"{warning} There is no terminal to ask on: add --yes.")
    if typer.prompt(f'{warning}\nType "{word}" to go on', default="", show_default=False, err=True).strip() != word:
        raise JobkitError("Nothing was changed.")


@app.command()
def init(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="A new folder for the inventory.")],
    hosts: Annotated[list[str] | None, Argument(metavar="[NAME=]HOST", help="The control host comes first.")] = None,
    hosts_file: Annotated[
        Path | None,
        Option(exists=True, dir_okay=False, help="More hosts: a list, or an Ansible inventory in INI or YAML."),
    ] = None,
    user: Annotated[
        list[str] | None, Option(metavar="NAME", help="A user of the cluster. Repeatable. [default: trainer]")
    ] = None,
    ssh_user: Annotated[
        str | None, Option(metavar="NAME", help="root, or an account with sudo. [default: the file's, or root]")
    ] = None,
    control_runs_jobs: Annotated[
        bool, Option("--control-runs-jobs", help="Make the control host a worker too. A lone host always is.")
    ] = False,
    storage: Annotated[
        str | None, Option(metavar="[NAME=]HOST", help="The NFS server to set up. [default: the control host]")
    ] = None,
) -> None:
    """Write a commented inventory from a list of hosts."""
    if re.fullmatch(r"\d+(\.\d+){3}|[^/]+=[^/]+", str(folder)):
        raise JobkitError(f"{folder} looks like a host. Name the new folder first: jobkit cluster init FOLDER {folder}")
    listed = read_hosts_file(hosts_file, ssh_user) if hosts_file else HostsFile()
    if hosts and listed.names_control:
        raise JobkitError(f"{hosts[0]} would be the control host, and {hosts_file} names one. Put all the hosts there.")
    servers = [*map(inventory.parse_server, hosts or []), *listed.servers]
    named = next((server for server in [*servers, listed.storage] if server and server.name == storage), None)
    nfs_server = named or (inventory.parse_server(storage) if storage else listed.storage)
    login, runs_jobs = ssh_user or listed.ssh_user or "root", control_runs_jobs or listed.control_runs_jobs
    inventory.write(folder, servers, user or [], login, runs_jobs, nfs_server)
    if listed.unused:
        say(f"These groups and variables of {hosts_file} were not copied: {', '.join(listed.unused)}.")
    place = ["--folder", str(folder / "state/bundle")] if FROM_WHEEL else []
    build = shlex.join(["sudo", sys.executable, "-m", "jobkit_ops.bundle", "build", "--source", "upstream", *place])
    say(f"Wrote {folder}. Read {folder / inventory.SETTINGS}, then:\n  {build}\n  jobkit cluster up -i {folder}")


@app.command()
def up(
    inventories: Inventories = None,
    bundle: Bundle = None,
    limit: Limit = None,
    tags: Annotated[str | None, Option(metavar="ROLES", help="Only these roles, such as users,scheduler.")] = None,
    check: Check = False,
    extra: ExtraVars = None,
    ask_pass: AskPass = False,
    verbose: Verbose = False,
) -> None:
    """Install, reconfigure or repair the cluster."""
    options = _options(inventories, extra, ask_pass, verbose)
    playbooks.check_tags(tags or "")
    _play("site.yml", replace(options, bundle=bundle, limit=limit, tags=tags, check=check))


@app.command()
def add_node(
    nodes: Nodes,
    inventories: Inventories = None,
    bundle: Bundle = None,
    extra: ExtraVars = None,
    ask_pass: AskPass = False,
    verbose: Verbose = False,
) -> None:
    """Install and join new workers. List them in the inventory first."""
    options = _options(inventories, extra, ask_pass, verbose)
    _play("playbooks/add_node.yml", replace(options, bundle=bundle), node_names=nodes)


@app.command()
def drain(
    nodes: Nodes,
    inventories: Inventories = None,
    force: Force = False,
    extra: ExtraVars = None,
    ask_pass: AskPass = False,
    verbose: Verbose = False,
) -> None:
    """Move jobs off nodes. They halt and resume elsewhere, and no new ones come."""
    options = _options(inventories, extra, ask_pass, verbose)
    _play("playbooks/drain_node.yml", options, node_names=nodes, node_drain_force=force or None)


@app.command()
def undrain(
    nodes: Nodes,
    inventories: Inventories = None,
    extra: ExtraVars = None,
    ask_pass: AskPass = False,
    verbose: Verbose = False,
) -> None:
    """Let jobs onto drained nodes again."""
    _play("playbooks/undrain_node.yml", _options(inventories, extra, ask_pass, verbose), node_names=nodes)


@app.command()
def remove_node(
    nodes: Nodes,
    inventories: Inventories = None,
    force: Force = False,
    extra: ExtraVars = None,
    ask_pass: AskPass = False,
    verbose: Verbose = False,
) -> None:
    """Drain nodes and take them out. A dead host can be removed too."""
    options = _options(inventories, extra, ask_pass, verbose)
    _play("playbooks/remove_node.yml", options, node_names=nodes, node_drain_force=force or None)


@app.command()
def replace_credentials(
    users: Users,
    inventories: Inventories = None,
    extra: ExtraVars = None,
    ask_pass: AskPass = False,
    verbose: Verbose = False,
) -> None:
    """Revoke users' kubeconfigs and issue new ones. Their jobs run on."""
    _apply_users(_options(inventories, extra, ask_pass, verbose), users_new_credentials=users)
    say("The new kubeconfigs are in the inventory's state/users. Hand them out.")


@app.command()
def reuse_name(
    users: Users,
    same_person: Annotated[
        bool | None,
        Option(
            "--same-person/--new-person",
            help="Give the former user's files, Secrets, jobs and images back, or set them aside.",
        ),
    ] = None,
    inventories: Inventories = None,
    extra: ExtraVars = None,
    ask_pass: AskPass = False,
    verbose: Verbose = False,
) -> None:
    """Admit users who have a former user's name. List them in the inventory first."""
    if same_person is None:
        raise JobkitError("Add --same-person to give the former user's things back, or --new-person to set them aside.")
    choice = "users_same_person" if same_person else "users_new_person"
    _apply_users(_options(inventories, extra, ask_pass, verbose), **{choice: users})


@app.command()
def upgrade(
    inventories: Inventories = None,
    bundle: Bundle = None,
    at_once: Annotated[int | None, Option(min=1, help="How many nodes to drain at a time. [default: 1]")] = None,
    limit: Limit = None,
    check: Check = False,
    extra: ExtraVars = None,
    ask_pass: AskPass = False,
    verbose: Verbose = False,
) -> None:
    """Move to the bundle's Kubernetes. The control plane goes first, then node by node."""
    options = replace(_options(inventories, extra, ask_pass, verbose), bundle=bundle, limit=limit, check=check)
    _play("playbooks/upgrade.yml", options, upgrade_nodes_at_once=at_once)


@app.command()
def backup(
    inventories: Inventories = None, extra: ExtraVars = None, ask_pass: AskPass = False, verbose: Verbose = False
) -> None:
    """Back up now. It saves etcd, the keys and the registry, encrypted, and copies that to another host."""
    _play("playbooks/backup.yml", _options(inventories, extra, ask_pass, verbose))


@app.command()
def restore(
    name: Annotated[str, Argument(metavar="BACKUP", help="A backup's name.")] = "latest",
    inventories: Inventories = None,
    bundle: Bundle = None,
    limit: Limit = None,
    yes: Yes = False,
    extra: ExtraVars = None,
    ask_pass: AskPass = False,
    verbose: Verbose = False,
) -> None:
    """Rebuild the control host from a backup."""
    options = replace(_options(inventories, extra, ask_pass, verbose), bundle=bundle, limit=limit)
    if not yes:
        _confirm("restore", f"The cluster will forget all that happened after the backup ({name}).")
    _play("playbooks/restore.yml", options, restore_backup=name, restore_confirmed=True)


@app.command()
def renew_certificates(
    inventories: Inventories = None,
    everything: Annotated[bool, Option("--all", help="Also those that are not due.")] = False,
    check: Check = False,
    extra: ExtraVars = None,
    ask_pass: AskPass = False,
    verbose: Verbose = False,
) -> None:
    """Renew the certificates that expire soon. Also fetches a fresh admin.kubeconfig."""
    options = replace(_options(inventories, extra, ask_pass, verbose), check=check)
    _play("playbooks/renew_certificates.yml", options, maintenance_renew_all=everything or None)


@app.command()
def clean_registry(
    inventories: Inventories = None,
    keep_days: Annotated[int | None, Option(min=0, help="Keep every image that is younger. [default: 30]")] = None,
    named_too: Annotated[bool, Option("--named-too", help="Also images with a tag that a person chose.")] = False,
    check: Check = False,
    extra: ExtraVars = None,
    ask_pass: AskPass = False,
    verbose: Verbose = False,
) -> None:
    """Remove old images. Those that any job names, even a halted one, stay."""
    _play(
        "playbooks/clean_registry.yml",
        replace(_options(inventories, extra, ask_pass, verbose), check=check),
        maintenance_clean_keep_days=keep_days,
        maintenance_clean_named_too=named_too or None,
    )


@app.command()
def reset(
    inventories: Inventories = None,
    limit: Limit = None,
    yes: Yes = False,
    extra: ExtraVars = None,
    ask_pass: AskPass = False,
    verbose: Verbose = False,
) -> None:
    """Take the cluster off its hosts. Users' files and images, and the backups, stay."""
    options = replace(_options(inventories, extra, ask_pass, verbose), limit=limit)
    if not yes:
        where = f"{limit or 'every host'} of {options.inventories[0].resolve()}"
        _confirm("reset", f"This takes the cluster off {where}, and kills the jobs there. Users' files stay.")
    _play("playbooks/reset.yml", options, reset_confirmed=True)


@app.command()
def doctor(
    inventories: Inventories = None,
    gang: Annotated[bool, Option(help="Also run a small job of two tasks.")] = True,
    output: Annotated[Format, Option("--output", "-o", help="How to print the findings.")] = Format.TEXT,
    extra: ExtraVars = None,
    ask_pass: AskPass = False,
    verbose: Verbose = False,
) -> None:
    """Find faults, and name their fixes. Exits 1 if there is a fault."""
    from jobkit_ops.cluster.doctor import examine

    _show(examine(_survey(_options(inventories, extra, ask_pass, verbose)), gang), output)


@app.command("test-node")
def try_node(
    node: Annotated[str, Argument(metavar="NODE", help="By its name in the inventory.")],
    inventories: Inventories = None,
    output: Annotated[Format, Option("--output", "-o", help="How to print the findings.")] = Format.TEXT,
    extra: ExtraVars = None,
    ask_pass: AskPass = False,
    verbose: Verbose = False,
) -> None:
    """Test a sick or drained node, and return it to service if it passes. Exits 1 if it does not."""
    from jobkit_ops.cluster.doctor import node_test

    _show(node_test.run(node, _survey(_options(inventories, extra, ask_pass, verbose))), output)


def _survey(options: Options) -> Reports:
    return {host: own["__health_report"] for host, own in playbooks.run("playbooks/health.yml", options).facts.items()}


def _show(findings: list[Finding], output: Format) -> None:
    print(
        json.dumps({"findings": list(map(asdict, findings))}, indent=2) if output == Format.JSON else as_text(findings)
    )
    if any(finding.level == Level.FAULT for finding in findings):
        raise typer.Exit(1)
