"""The commands cp and scrub, and the JOB:PATH spelling that ls and rm share with cp."""

import os
import posixpath
import re
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from jobkit.cli import display
from jobkit.cli.common import Format, Output, connect, print_data, say
from jobkit.errors import InvalidJob, JobkitError
from jobkit.model import elastic
from jobkit.model.volume import CODE, OUTPUT, VOLUME

if TYPE_CHECKING:
    from jobkit.client import Client

SPELLING = "JOB:PATH is in a job's folder, and :PATH is anywhere on your volume."


def volume_path(client: "Client", text: str) -> str | None:
    """Return the path on the volume that JOB:PATH or :PATH means, or None for a local path."""
    match = re.fullmatch(r"([a-z][-a-z0-9]*(?:\.\d+)?)?:(.*)", text, re.DOTALL)
    if not match:
        return None
    job, path = match.groups()
    if path == VOLUME or path.startswith(f"{VOLUME}/"):  # A task prints its paths like this.
        return path.removeprefix(VOLUME).lstrip("/")
    seen_as = next((mount for mount in elastic.FOLDERS if f"{path}/".startswith(f"{mount}/")), None)
    if job and seen_as and isinstance(found := client.get(job), elastic.ElasticJob):
        if seen_as == elastic.CHECKPOINT_PATH and client.has_own_claim(found):
            raise InvalidJob(f"{job}'s checkpoints are on a claim of its own. Reach them with `jobkit exec`.")
        return f"{found.folder}/{elastic.FOLDERS[seen_as]}{path.removeprefix(seen_as)}"
    if job and path.startswith("/"):
        raise InvalidJob(f"{path} is not on the volume. Only files under {VOLUME} outlast a task. {SPELLING}")
    if not job:
        return path
    found, (top, slash, below) = client.get(job), path.partition("/")
    folders = {OUTPUT: found.output_folder, CODE: found.code_folder}
    return f"{folders[top]}{slash}{below}" if top in folders else f"{found.folder}/{path}"


def cp(
    context: typer.Context,
    source: Annotated[str, typer.Argument(metavar="SOURCE", help=f"A file or a folder. {SPELLING}")],
    target: Annotated[
        str, typer.Argument(metavar="TARGET", help="A local path if the source is on the volume, and the reverse.")
    ],
    force: Annotated[
        bool, typer.Option("--force", "-f", help="Replace files that a job needs, or copy during a save.")
    ] = False,
    follow_links: Annotated[bool, typer.Option("--follow-links", "-L", help="Copy what links lead to.")] = False,
    modes: Annotated[bool, typer.Option(help="With --no-modes, tasks of any uid can change what is uploaded.")] = True,
    output: Output = Format.TEXT,
) -> None:
    """Copy files to or from your volume. The job need not be running: jobkit cp JOB:checkpoints .

    Links, times and modes are kept. Run it again to go on after an interruption, or to copy what has changed.
    """
    client = connect(context)
    remote_source, remote_target = volume_path(client, source), volume_path(client, target)
    if remote_source is not None and remote_target is None:
        into = os.path.basename(target) in ("", ".")
        copied = client.volume.download(remote_source, Path(target), force, follow_links, into)
    elif remote_target is not None and remote_source is None:
        copied = client.volume.upload(Path(source), remote_target, force, follow_links, modes)
    else:
        raise InvalidJob(f"Exactly one of the two paths must be on the volume. {SPELLING}")
    if output != Format.TEXT:
        print_data({"source": source, "target": target, "bytes": copied}, output)


def scrub(
    context: typer.Context,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the files.")] = False,
    output: Output = Format.TEXT,
) -> None:
    """Remove the secrets that jobkit 0.1.0 left among your code and in your logs, and name the images that hold some.

    A halted or failed job gets its secret files in its Secret, and can still be resumed.
    """
    found = connect(context).scrub(dry_run)
    if output != Format.TEXT:
        print_data(asdict(found), output)
    elif found.files or found.logs:
        print("\n".join([*found.files, *(f":{log}" for log in found.logs)]))
        say("Others may have read these files, so replace the secrets in them.")
    else:
        say("No uploaded file holds a secret.")
    for line in found.how_to_remove_images():
        say(line)
    if left := found.what_is_left():
        raise JobkitError("\n".join(["Some secret files stay on your volume.", *left]))


def delete_files(client: "Client", place: str, path: str, force: bool) -> None:
    owner, _, inner = place.partition(":")
    if owner and posixpath.normpath(inner).split("/")[0] in (".", ".."):
        raise InvalidJob(f"{place} is not inside the job's folder. For all of it: `jobkit rm {owner} --purge`.")
    if not force and sys.stdin.isatty() and client.volume.is_folder(path):
        client.volume.check_deletable(path)
        if not typer.confirm(f"Delete the folder {place} and all that it holds?", err=True):
            raise JobkitError(f"{place} was not deleted.")
    client.volume.delete(path, force)


def list_files(client: "Client", place: str, output: Format) -> None:
    path = volume_path(client, place)
    if path is None:
        raise InvalidJob(f"{place!r} names no files. {SPELLING} For one job, see `jobkit status`.")
    top, *below = client.volume.listing(path)
    entries = below if top["folder"] else [{**top, "name": Path(path).name}]
    if output != Format.TEXT:
        return print_data(entries, output)
    rows = [("-", f"{entry['name']}/") if entry["folder"] else (entry["size"], entry["name"]) for entry in entries]
    return print(display.table([("BYTES", "NAME"), *rows]))
