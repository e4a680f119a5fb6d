"""jobkit cp, and the JOB:PATH spelling that ls and rm share."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from jobkit.cli import display
from jobkit.cli.common import Format, Output, connect, print_data
from jobkit.errors import InvalidJob
from jobkit.model import VOLUME, elastic

if TYPE_CHECKING:
    from jobkit.client import Client

SPELLING = "JOB:PATH is in a job's folder, and :PATH is anywhere on your volume."


def volume_path(client: "Client", text: str) -> str | None:
    """None for a local path."""
    match = re.fullmatch(r"([a-z][-a-z0-9]*)?:(.*)", text, re.DOTALL)
    if not match:
        return None
    job, path = match.groups()
    if path == VOLUME or path.startswith(f"{VOLUME}/"):  # as a task would print it
        return path.removeprefix(VOLUME).lstrip("/")
    seen_as = next((mount for mount in elastic.FOLDERS if f"{path}/".startswith(f"{mount}/")), None)
    if job and seen_as and isinstance(found := client.get(job), elastic.ElasticJob):
        if seen_as == elastic.CHECKPOINT_PATH and client.has_own_claim(found):
            raise InvalidJob(f"{job}'s checkpoints are on a claim of its own. Reach them with `jobkit exec`.")
        return f"{found.folder}/{elastic.FOLDERS[seen_as]}{path.removeprefix(seen_as)}"
    if job and path.startswith("/"):
        raise InvalidJob(f"{path} is not on the volume. Only files under {VOLUME} outlast a task. {SPELLING}")
    return f"{client.get(job).folder}/{path}" if job else path


def cp(
    context: typer.Context,
    source: Annotated[str, typer.Argument(help=f"A file or a folder. {SPELLING}")],
    target: Annotated[str, typer.Argument(help="A local path if the source is on the volume, and the reverse.")],
    output: Output = Format.TEXT,
) -> None:
    """Copy files to or from your volume. The job need not be running: jobkit cp JOB:checkpoints ."""
    client = connect(context)
    remote_source, remote_target = volume_path(client, source), volume_path(client, target)
    if remote_source is not None and remote_target is None:
        if target.endswith("/"):
            Path(target).mkdir(parents=True, exist_ok=True)
        copied = client.volume.download(remote_source, Path(target))
    elif remote_target is not None and remote_source is None:
        copied = client.volume.upload(Path(source), remote_target)
    else:
        raise InvalidJob(f"Exactly one of the two paths must be on the volume. {SPELLING}")
    if output != Format.TEXT:
        print_data({"source": source, "target": target, "bytes": copied}, output)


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
