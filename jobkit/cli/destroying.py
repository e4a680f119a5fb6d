"""The commands that cannot be undone: kill and rm. For several jobs, they first show what would be lost."""

from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from jobkit.cli import display, pipelines
from jobkit.cli.batch import Batch
from jobkit.cli.common import Format, Output, Wait, connect, print_data
from jobkit.cli.files import delete_files, volume_path
from jobkit.cli.selection import DryRun, Everything, Names, NewerThan, OlderThan, Phases, Selection, Yes
from jobkit.errors import Conflict
from jobkit.model.array import Elements, parse_indexes, split_name
from jobkit.model.job import Job
from jobkit.model.status import FINISHED, PLACED, Phase

if TYPE_CHECKING:
    from jobkit.client import Client


def _targets(client: "Client", batch: Batch, purge: bool = False) -> list[tuple[str, Phase | None, list[str]]]:
    """Return each job's name, phase and folders. A name that stands for files has no phase."""
    found: list[tuple[str, Phase | None, list[str]]] = []
    known = {job.name: job for job in client.jobs()}
    for name in batch.names:
        with batch.trying(name):
            if (path := volume_path(client, name)) is not None:
                found.append((name, None, [path]))
            elif split_name(name):
                some, leftovers = client.to_purge(name) if purge else (client.elements(name), [])
                found.append((name, some.phase if some.indexes else None, some.folders + leftovers))
            else:
                jobs = known.get(name) or pipelines.either(client, name, client.get, client.pipelines.steps)
                found += [(job.name, job.phase, [job.folder]) for job in (jobs if isinstance(jobs, list) else [jobs])]
    return found


def _loss_of_work(phase: Phase) -> str:
    return "its unsaved work, and it cannot be resumed" if phase in PLACED else "it cannot be resumed"


def kill(
    context: typer.Context,
    names: Names = None,
    wait: Wait = True,
    phases: Phases = None,
    older_than: OlderThan = None,
    newer_than: NewerThan = None,
    everything: Everything = False,
    yes: Yes = False,
    dry_run: DryRun = False,
    output: Output = Format.TEXT,
) -> None:
    """End jobs for good, with no time to save. Their files stay."""
    client, selection = connect(context), Selection(names, phases, older_than, newer_than, everything)
    with Batch(client, selection, output, lambda job: not job.finished) as batch:
        if batch.names and (dry_run or not selection.is_single):
            targets = ((name, phase) for name, phase, _ in _targets(client, batch) if phase)
            rows = [(name, phase, "nothing" if phase in FINISHED else _loss_of_work(phase)) for name, phase in targets]
            if not selection.confirm("kill", rows, yes, dry_run):
                return
        batch.stop(client.kill, client.pipelines.kill, wait=wait)


def _is_deletable(client: "Client", path: str) -> bool:
    try:
        client.volume.check_deletable(path)
    except Conflict:
        return False
    return True


def _losses(client: "Client", batch: Batch, force: bool, purge: bool) -> list[tuple[str, str, str]]:
    targets, rows = _targets(client, batch, purge), []
    sizes = client.volume.sizes([path for _, phase, paths in targets if purge or not phase for path in paths])
    for name, phase, paths in targets:
        files = f"{display.size(sum(sizes.get(path, 0) for path in paths))} of files"
        if not phase:
            is_needed = ":" in name and not force and not _is_deletable(client, paths[0])
            rows.append((name, "-", files + ", but not while a job needs them" * is_needed))
        elif phase in PLACED and not force:
            rows.append((name, phase, "nothing, without --force"))
        else:
            work = "its record" if phase in (Phase.SUCCEEDED, Phase.KILLED) else _loss_of_work(phase)
            rows.append((name, phase, f"{files}; {work}" if purge else f"{work}; its files stay"))
    return rows


def _kept_files(name: str, job: Job) -> tuple[str | None, str]:
    """Return the paths that stay, and a sentence about them. An array's folder also holds its other elements' files."""
    parts, array = split_name(name), job.spec.array
    if parts and array and parts[1] <= parse_indexes(array.removed):
        paths = (path for index in sorted(parts[1]) for path in Elements(job, frozenset()).folders_of(index))
        return " ".join(f":{path}" for path in paths), f" Its files stay. To delete them: jobkit rm {name} --purge"
    return (f":{job.folder}", f" Its files stay at :{job.folder}") if job.status.attempt else (None, "")


def rm(
    context: typer.Context,
    names: Names = None,
    force: Annotated[
        bool, Option("--force", "-f", help="Kill a running job, or delete files that a job needs.")
    ] = False,
    purge: Annotated[bool, Option("--purge", help="Delete its checkpoints, logs and output too.")] = False,
    phases: Phases = None,
    older_than: OlderThan = None,
    newer_than: NewerThan = None,
    everything: Everything = False,
    yes: Yes = False,
    dry_run: DryRun = False,
    output: Output = Format.TEXT,
) -> None:
    """Remove jobs. With JOB:PATH or :PATH, delete files from your volume."""
    from jobkit_transfer.in_use import Needs

    client, selection, removed = connect(context), Selection(names, phases, older_than, newer_than, everything), []
    with Batch(client, selection, output) as batch:
        is_previewed = batch.names and (dry_run or not selection.is_single)
        if is_previewed and not selection.confirm("remove", _losses(client, batch, force, purge), yes, dry_run):
            return
        how = force, purge, Needs(client.jobs)
        for name in batch.remaining():
            with batch.trying(name):
                kept, where = None, ""
                if (path := volume_path(client, name)) is not None:
                    delete_files(client, name, path, force)
                elif job := pipelines.either(client, name, client.remove, client.pipelines.remove, *how):
                    kept, where = (None, "") if purge else _kept_files(name, job)
                removed.append({"name": name, "keptFiles": kept})
                if output == Format.TEXT:
                    print(f"Removed {name}.{where}")
        if output != Format.TEXT:
            print_data(removed, output)
