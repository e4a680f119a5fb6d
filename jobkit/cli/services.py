"""The commands for services: notebook, tensorboard, open, serve and endpoint."""

import os
import threading
import time
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from jobkit.cli import display
from jobkit.cli.common import Format, JobName, JobNames, Output, connect, print_data, say
from jobkit.cli.files import SPELLING, volume_path
from jobkit.errors import Conflict, Forbidden, InvalidJob, JobkitError, NotFound
from jobkit.model.array import Elements, split_name
from jobkit.model.job import Job, to_name
from jobkit.model.status import Phase
from jobkit.model.volume import MODEL_UPLOADS, OUTPUT, as_tasks_see

if TYPE_CHECKING:
    from jobkit.client import Client
    from jobkit_formats.native import NativeJob

app = typer.Typer()
Name = Annotated[str | None, Option(help="The job's name.")]
Gpus = Annotated[int | None, Option(help="How many GPUs.")]
Cpus = Annotated[str | None, Option(help="Such as 4 or 0.5.")]
Memory = Annotated[str | None, Option(help="Such as 16Gi.")]
Image = Annotated[str | None, Option(help="In place of the cluster's own. See docs/workflow.md for what it needs.")]
Cluster = Annotated[str | None, Option(help="The virtual cluster.")]
WithSlurm = Annotated[bool, Option("--slurm", help="Have sbatch, squeue, scancel and sacct in it, as for submitit.")]
LocalPort = Annotated[int, Option(min=0, max=65535, help="On this machine. [default: any]", show_default=False)]


def _flags(**given: Any) -> "NativeJob":
    from jobkit.formats import parse_flags

    return parse_flags({key: value for key, value in given.items() if value not in (None, [])})


def _check_running(job: Job) -> None:
    if job.phase != Phase.RUNNING or job.status.reason == "UpdateFailed":
        raise JobkitError("\n".join(filter(None, [display.headline(job), display.last_lines(job)])))


def _hold_open(client: "Client", name: str, **where: Any) -> None:
    print(client.services.open(name, **where).url, flush=True)
    say(f"The link works while this command runs. Ctrl-C leaves {name} running; `jobkit halt {name}` stops it.")
    with suppress(KeyboardInterrupt):
        threading.Event().wait()


@app.command()
def notebook(
    context: typer.Context,
    name: Name = None,
    gpus: Gpus = None,
    cpus: Cpus = None,
    memory: Memory = None,
    image: Image = None,
    vc: Cluster = None,
    volumes: Annotated[
        list[str] | None, Option("--volume", metavar="NAME[:/PATH][:ro]", help="As for submit. Repeatable.")
    ] = None,
    requirements: Annotated[
        str | None, Option(metavar="FILE", help="Install the Python packages that it lists. [default: this folder's]")
    ] = None,
    no_requirements: Annotated[bool, Option("--no-requirements", help="Install no packages.")] = False,
    hf: Annotated[
        list[str] | None, Option("--hf", metavar="NAME[@REVISION]", help="A Hugging Face model to load. Repeatable.")
    ] = None,
    slurm: WithSlurm = False,
    local_port: LocalPort = 0,
) -> None:
    """Start or resume JupyterLab on your volume, and print its link."""
    from jobkit_formats import services

    if requirements and no_requirements:
        raise InvalidJob("Give --requirements or --no-requirements, not both.")
    supplies = {"requirements": "false" if no_requirements else requirements, "hf": hf}
    flags = _flags(name=name, gpus=gpus, cpus=cpus, memory=memory, image=image, vc=vc, volumes=volumes, **supplies)
    (submission := services.notebook(flags, Path.cwd(), slurm)).check()
    client = connect(context)
    _check_running(job := client.services.start(submission, services.not_given(flags)))
    _hold_open(client, job.name, local_port=local_port)


@app.command()
def tensorboard(
    context: typer.Context, jobs: JobNames, name: Name = None, vc: Cluster = None, local_port: LocalPort = 0
) -> None:
    """Open TensorBoard on jobs, arrays or pipelines, running or finished, and print its link."""
    from jobkit_formats import services

    client = connect(context)
    found: list[Job | Elements] = []
    for each in jobs:
        found += [client.elements(each)] if split_name(each) else client.pipelines.steps(each) or [client.get(each)]
    flags = _flags(name=name or to_name("-".join(["tb", *jobs])), vc=vc)
    _check_running(job := client.services.start(services.tensorboard(found, flags), services.not_given(flags)))
    _hold_open(client, job.name, local_port=local_port)


@app.command("open")
def open_port(
    context: typer.Context,
    job: JobName,
    port: Annotated[int | None, Option(help="One that the job declares. [default: its only one]")] = None,
    task: Annotated[str | None, Option(help="Such as worker-1. [default: the first with that port]")] = None,
    local_port: LocalPort = 0,
) -> None:
    """Reach a job's port from this machine, and print the link."""
    _hold_open(connect(context), job, port=port, task=task, local_port=local_port)


@app.command()
def serve(
    context: typer.Context,
    model: Annotated[
        str, Argument(metavar="MODEL", help=f"A SavedModel or a .pt2 file, or a folder with one. {SPELLING}")
    ],
    name: Annotated[str | None, Option(help="Part of the URL. An existing one gets a new version.")] = None,
    replicas: Annotated[int | None, Option(help="How many servers. [default: 1, or as before]")] = None,
    public: Annotated[bool | None, Option("--public/--private", help="Answer without the token.")] = None,
    gpus: Gpus = None,
    cpus: Cpus = None,
    memory: Memory = None,
    image: Image = None,
    vc: Cluster = None,
    wait: Annotated[bool, Option(help="Return only when this version is served.")] = True,
) -> None:
    """Publish a model, or its next version, and print its URL."""
    from jobkit_formats import services

    client = connect(context)
    owner, _, path = model.rpartition(":")
    chosen = name or to_name(f"{owner}-model" if owner else PurePosixPath(path).stem or "model")
    flags = _flags(name=chosen, replicas=replicas, gpus=gpus, cpus=cpus, memory=memory, image=image, vc=vc)
    place, upload = volume_path(client, model + OUTPUT * bool(owner and not path)), None
    if place is None:
        upload = f"{MODEL_UPLOADS}/{chosen}-{time.time_ns()}"
        place = f"{upload}/{Path(os.path.abspath(model)).name}"
        client.volume.upload(Path(model), f"{upload}/", follow_links=True, modes=False)
    tensorflow = any(entry["name"].endswith("saved_model.pb") for entry in client.volume.listing(place, True))
    submission = services.model_server(as_tasks_see(place), flags, tensorflow, bool(public))
    keep = services.not_given(flags) - ({"image"} if tensorflow else set()) | ({"public"} if public is None else set())
    try:
        job = client.services.serve(submission, keep, update=name is not None, wait=wait)
    except (Conflict, Forbidden, InvalidJob, NotFound):
        if upload:
            client.volume.delete(upload, force=True)
        raise
    if wait and upload:  # The server has its own copy by now.
        client.volume.delete(upload, force=True)
    elif upload:
        say(f"The model is at :{upload}. Once it is served, remove that with `jobkit rm :{upload}`.")
    if wait:
        _check_running(job)
    print(client.services.endpoint(job.name)["url"])
    say(f"`jobkit endpoint {job.name}` shows its token, and how to call it.")


@app.command()
def endpoint(context: typer.Context, job: JobName, output: Output = Format.TEXT) -> None:
    """Show a served model's URL and token, and the gateway's certificate."""
    found = connect(context).services.endpoint(job)
    if output != Format.TEXT:
        return print_data(found, output)
    token = "none is needed" if found["public"] else f"send `Authorization: Bearer {found['token']}`"
    print(display.table([("URL:", found["url"]), ("Token:", token)]))
    return print(
        f"\nTrust this certificate, as with `curl --cacert FILE`:\n{found['ca']}" if found["ca"] else "", end=""
    )
