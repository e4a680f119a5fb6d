"""jobkit submit"""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from jobkit.cli.common import Format, Output, connect, print_data, say
from jobkit.errors import InvalidJob


def submit(
    context: typer.Context,
    path: Annotated[Path | None, typer.Argument(help="A project folder or a job file. [default: .]")] = None,
    name: Annotated[str | None, Option(help="By default the file's or the folder's, numbered if taken.")] = None,
    replicas: Annotated[int | None, Option(help="How many tasks.")] = None,
    gpus: Annotated[int | None, Option(help="For each task.")] = None,
    cpus: Annotated[str | None, Option(help="For each task, such as 4 or 0.5.")] = None,
    memory: Annotated[str | None, Option(help="For each task, such as 16Gi.")] = None,
    image: Annotated[str | None, Option(help="By default the folder's Dockerfile, or the cluster's image.")] = None,
    env: Annotated[list[str] | None, Option("--env", "-e", metavar="NAME=VALUE", help="Repeatable.")] = None,
    vc: Annotated[str | None, Option(help="The virtual cluster.")] = None,
    priority: Annotated[int | None, Option(help="From 0 to 1000. Higher starts first.")] = None,
    opportunistic: Annotated[
        bool, Option("--opportunistic", help="Borrow anyone's idle hardware, until it is wanted: priority -1.")
    ] = False,
    preempt: Annotated[
        bool | None, Option("--preempt/--no-preempt", help="Halt jobs of lower priority for room. [default: preempt]")
    ] = None,
    lazy_preemption: Annotated[
        bool, Option("--lazy-preemption", help="When preempted, run on as a borrower until the hardware is wanted.")
    ] = False,
    sku: Annotated[str | None, Option(help="The kind of hardware, as `jobkit vc ls` names it.")] = None,
    pinned_cell: Annotated[str | None, Option(metavar="ID", help="A cell pinned to the virtual cluster.")] = None,
    volume: Annotated[
        list[str] | None, Option(metavar="NAME[:/PATH][:ro]", help="A shared data volume, at /mnt/NAME. Repeatable.")
    ] = None,
    ttl: Annotated[str | None, Option(metavar="TIME", help="Remove the job this long after it has finished.")] = None,
    after: Annotated[list[str] | None, Option(metavar="JOB", help="Start once this job succeeds. Repeatable.")] = None,
    grace: Annotated[str | None, Option(metavar="TIME", help="Time to save in a halt. [default: 60s]")] = None,
    retries: Annotated[int | None, Option(help="How often to restart the job after a failure.")] = None,
    time_limit: Annotated[str | None, Option(metavar="TIME", help="The most time on hardware, such as 12h.")] = None,
    code: Annotated[bool, Option(help="Send the folder.")] = True,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the TrainingJob. Needs no cluster.")] = False,
    output: Output = Format.TEXT,
) -> None:
    """Submit a job and print its name.

    The command goes after --, as in: jobkit submit DIR -- python train.py
    """
    from jobkit.formats import load

    if path is None and code and Path.cwd() in (Path.home(), Path("/")):
        say(f"No folder was named, so {Path.cwd()} is not sent.")
        code = False
    if bare := next((setting for setting in env or [] if "=" not in setting), None):
        raise InvalidJob(f"--env {bare} has no value. Write {bare}=VALUE.")
    if opportunistic and priority not in (None, -1):
        raise InvalidJob("--opportunistic is priority -1. Give it or --priority, not both.")
    submission = load(
        path or ".",
        ship_code=code,
        command=context.obj.command or None,
        name=name,
        replicas=replicas,
        gpus=gpus,
        cpus=cpus,
        memory=memory,
        image=image,
        env=dict(setting.split("=", 1) for setting in env or []),
        vc=vc,
        priority=-1 if opportunistic else priority,
        preempt=preempt,
        lazy_preemption=lazy_preemption or None,
        sku=sku,
        pinned_cell=pinned_cell,
        volumes=volume or None,
        ttl=ttl,
        after=after or None,
        grace=grace,
        retries=retries,
        time_limit=time_limit,
    )
    if dry_run:
        for folder, action in ((submission.build, "build the image from"), (submission.code, "upload")):
            if folder:
                say(f"Would {action} {folder}{'' if folder.is_dir() else ', which does not exist'}.")
        print_data(submission.resource, output)
        return
    job = connect(context).submit(submission)
    if output == Format.TEXT:
        print(job.name)
    else:
        print_data(job.resource, output)
