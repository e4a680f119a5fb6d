"""The commands that give a terminal: shell, ssh and ssh-config."""

import subprocess
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from jobkit import formats
from jobkit.cli import display
from jobkit.cli.common import JobName, connect, pairs, say, tell
from jobkit.cli.services import Cluster, Cpus, Gpus, Memory, WithSlurm
from jobkit.errors import Conflict, InvalidJob, JobkitError
from jobkit.model.job import Job, to_name
from jobkit.model.spec import MAX_NAME_LENGTH
from jobkit.model.status import Phase
from jobkit.model.volume import CODE, VOLUME

if TYPE_CHECKING:
    from jobkit.client import Client

app = typer.Typer()
SIZES = ("gpus", "cpus", "memory")


def _start_shell(client: "Client", name: str, folder: Path | None, flags: dict[str, Any], slurm: bool) -> Job:
    from jobkit_formats import services

    if not (job := client.services.existing(name, "shell")):
        submission = services.shell(formats.parse_flags(flags | {"name": name}), folder, slurm)
        tell(submission.remarks)
        return client.submit(submission)
    if slurm and services.WITH_SLURM[-1] not in job.spec.roles[0].main["command"]:
        raise Conflict(f"{name} was started without --slurm. Choose a --name.")
    if job.is_at_rest:
        changes = formats.changed(job, code=folder, **flags)
        tell(changes.remarks)
        return client.resume(name, changes)
    sizes = {key: flags[key] for key in flags.keys() & SIZES}
    if formats.changed(job, **sizes).new_job().spec.roles[0].main["resources"] != job.spec.roles[0].main["resources"]:
        raise Conflict(f"{name} is {job.phase} with other sizes. Leave them out to return to it, or choose a --name.")
    say(f"Returning to {name}, with the code and the settings that it has.")
    return client.resume(name) if job.spec.suspend else job


@app.command()
def shell(
    context: typer.Context,
    folder: Annotated[Path | None, Argument(metavar="FOLDER", help="The project to work in. [default: .]")] = None,
    name: Annotated[str | None, Option(help="The job's name. [default: FOLDER-shell]")] = None,
    gpus: Gpus = None,
    cpus: Cpus = None,
    memory: Memory = None,
    image: Annotated[str | None, Option(help="By default the folder's Dockerfile, or the cluster's image.")] = None,
    vc: Cluster = None,
    sku: Annotated[str | None, Option(help="The kind of hardware, as `jobkit vc ls` names it.")] = None,
    time_limit: Annotated[str | None, Option(metavar="TIME", help="The most time on hardware, such as 4h.")] = None,
    env: Annotated[
        list[str] | None, Option("--env", "-e", metavar="NAME=VALUE", help="A variable. Repeatable.")
    ] = None,
    volumes: Annotated[
        list[str] | None, Option("--volume", metavar="NAME[:/PATH][:ro]", help="As for submit. Repeatable.")
    ] = None,
    requirements: Annotated[
        str | None, Option(metavar="FILE", help="The Python packages to install. [default: the folder's]")
    ] = None,
    no_requirements: Annotated[bool, Option("--no-requirements", help="Install no Python packages.")] = False,
    hf: Annotated[
        list[str] | None, Option("--hf", metavar="NAME[@REVISION]", help="A Hugging Face model to load. Repeatable.")
    ] = None,
    ship_code: Annotated[bool, Option("--code/--no-code", help="Send the folder.")] = True,
    slurm: WithSlurm = False,
) -> None:
    """Get a terminal on the cluster, in your code and packages. Run it again to return to that terminal."""
    from jobkit_transfer.shell import Attachment

    if requirements and no_requirements:
        raise InvalidJob("Give --requirements or --no-requirements, not both.")
    project = (folder or Path()).resolve()
    if not project.is_dir():
        raise InvalidJob(f"{folder} is no folder. Name the project to work in, or nothing.")
    if not folder and project in (Path.home(), Path("/"), Path(VOLUME)):
        say(f"No folder was named, so {project} is not sent.")
        ship_code = False
    given: dict[str, Any] = {"gpus": gpus, "cpus": cpus, "memory": memory, "image": image, "vc": vc, "sku": sku}
    given |= {"time_limit": time_limit, "env": pairs("env", env), "volumes": volumes or None, "hf": hf or None}
    given["requirements"] = "false" if no_requirements else requirements
    name = name or f"{to_name(project.name, MAX_NAME_LENGTH - len('-shell'))}-shell"
    client, flags = connect(context), {key: value for key, value in given.items() if value is not None}
    job = _start_shell(client, name, project if ship_code else None, flags, slurm)
    try:
        job = client.until(job, lambda job: job.up_to_date and (job.is_at_rest or job.phase == Phase.RUNNING))
    except KeyboardInterrupt:  # It would otherwise take its GPUs when nobody is there.
        client.halt(name, wait=False)
        say(f"\n{name} has left the queue.")
        raise
    if job.phase != Phase.RUNNING:
        raise JobkitError("\n".join(filter(None, [display.headline(job), display.last_lines(job)])))
    code = Attachment(client, job).run()
    client.until(job, lambda job: job.is_at_rest, quietly=True)
    kept = f"{job.folder}/{CODE}" if job.spec.code else job.folder
    say(f"{name} has ended, and its hardware is free. Its files stay at :{kept}")
    raise typer.Exit(code)


@app.command()
def ssh(
    context: typer.Context,
    job: JobName,
    words: Annotated[list[str] | None, Argument(metavar="-- COMMAND", help="[default: a shell]")] = None,
    task: Annotated[str | None, Option(help="Such as worker-1. [default: the first]")] = None,
) -> None:
    """Log in to a running task with OpenSSH, and exit with its code."""
    from jobkit_transfer import ssh, tasks

    client = connect(context)
    tasks.running_pod(client.api, client.get(job), task)
    options = (word for line in ssh.options(context.obj.kubeconfig, context.obj.namespace) for word in ("-o", line))
    command = [ssh.program("ssh"), *options, "--", ssh.host_of(job, task), *(words or []), *context.obj.command]
    raise typer.Exit(subprocess.call(command))


@app.command()
def ssh_config(context: typer.Context) -> None:
    """Print the OpenSSH config with which ssh, scp, rsync and editors reach the host JOB.jobkit."""
    from jobkit_transfer import ssh

    connect(context)
    print("\n  ".join([f"Host *.{ssh.DOMAIN}", *ssh.options(context.obj.kubeconfig, context.obj.namespace)]))


@app.command(hidden=True)
def ssh_proxy(context: typer.Context, host: Annotated[str, Argument(metavar="HOST", help="[TASK.]JOB.jobkit")]) -> None:
    """Carry one SSH connection. It is the ProxyCommand of `ssh-config`."""
    from jobkit_transfer import ssh

    ssh.proxy(connect(context), host)
