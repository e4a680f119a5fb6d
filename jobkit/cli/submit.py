"""jobkit submit and jobkit convert, which take the same flags."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer
from typer import Argument, Option

from jobkit.cli import pipelines
from jobkit.cli.common import Format, Output, connect, pairs, print_data, say, tell
from jobkit.errors import InvalidJob
from jobkit.formats import TonyFlags
from jobkit.model.volume import VOLUME
from jobkit_formats.shell import from_words

if TYPE_CHECKING:
    from jobkit.formats import Overrides


def _tony(name: str, meaning: str, metavar: str = "TEXT") -> Any:
    """TonY's launch scripts use one hyphen or two."""
    return Option(f"--{name}", f"-{name}", metavar=metavar, help=f"TonY: {meaning}")


@dataclass
class JobFlags:
    path: Annotated[Path | None, Argument(help="A project folder or a job file. [default: .]")] = None
    code: Annotated[Path | None, Argument(help="A folder or an archive to send with a job file.")] = None
    name: Annotated[str | None, Option(help="By default the file's or the folder's, numbered if taken.")] = None
    replicas: Annotated[int | None, Option(help="How many tasks.")] = None
    gpus: Annotated[int | None, Option(help="For each task.")] = None
    cpus: Annotated[str | None, Option(help="For each task, such as 4 or 0.5.")] = None
    memory: Annotated[str | None, Option(help="For each task, such as 16Gi.")] = None
    image: Annotated[str | None, Option(help="By default the folder's Dockerfile, or the cluster's image.")] = None
    env: Annotated[list[str] | None, Option("--env", "-e", metavar="NAME=VALUE", help="A variable. Repeatable.")] = None
    volumes: Annotated[
        list[str] | None,
        Option("--volume", metavar="NAME[:/PATH][:ro]", help="A shared volume, or :FOLDER of yours. Repeatable."),
    ] = None
    archives: Annotated[
        list[str] | None,
        Option("--archive", metavar="NAME=FILE", help="Unpack a zip or tar file as the folder NAME. Repeatable."),
    ] = None
    requirements: Annotated[
        str | None, Option(metavar="FILE", help="The Python packages to install. [default: the folder's]")
    ] = None
    no_requirements: Annotated[bool, Option("--no-requirements", help="Install no Python packages.")] = False
    hf: Annotated[
        list[str] | None, Option(metavar="NAME[@REVISION]", help="A Hugging Face model to send along. Repeatable.")
    ] = None
    autosave: Annotated[
        str | None, Option(metavar="TIME|off", help="How often a stock trainer saves. [default: 10m]")
    ] = None
    vc: Annotated[str | None, Option(help="The virtual cluster.")] = None
    sku: Annotated[str | None, Option(help="The kind of hardware, as `jobkit vc ls` names it.")] = None
    pinned_cell: Annotated[str | None, Option(metavar="ID", help="A cell pinned to the virtual cluster.")] = None
    priority: Annotated[int | None, Option(help="From 0 to 1000. Higher starts first.")] = None
    opportunistic: Annotated[
        bool, Option("--opportunistic", help="Borrow anyone's idle hardware, until it is wanted: priority -1.")
    ] = False
    preempt: Annotated[
        bool | None, Option("--preempt/--no-preempt", help="Halt jobs of lower priority for room. [default: preempt]")
    ] = None
    lazy_preemption: Annotated[
        bool | None, Option("--lazy-preemption", help="When preempted, run on as a borrower while that is possible.")
    ] = None
    after: Annotated[list[str] | None, Option(metavar="JOB", help="Start once this job succeeds. Repeatable.")] = None
    grace: Annotated[str | None, Option(metavar="TIME", help="Time to save in a halt. [default: 60s]")] = None
    retries: Annotated[int | None, Option(help="How often to restart the job after a failure.")] = None
    time_limit: Annotated[str | None, Option(metavar="TIME", help="The most time on hardware, such as 12h.")] = None
    ttl: Annotated[str | None, Option(metavar="TIME", help="Remove the job this long after it has finished.")] = None
    ship_code: Annotated[
        bool | None, Option("--code/--no-code", help="Send the job file's folder. [default: as its format expects]")
    ] = None
    checkpoint_storage_class: Annotated[
        str | None, Option(metavar="CLASS", help="AdaptDL: keep checkpoints on a claim of the job's own.")
    ] = None
    checkpoint_storage_size: Annotated[str | None, Option(metavar="SIZE", help="AdaptDL: of that claim.")] = None
    conf_file: Annotated[str | None, _tony("conf_file", "the job's tony.xml.", "FILE")] = None
    conf: Annotated[list[str] | None, _tony("conf", "a property. Repeatable.", "KEY=VALUE")] = None
    src_dir: Annotated[str | None, _tony("src_dir", "the code, as a folder or an archive.", "PATH")] = None
    executes: Annotated[str | None, _tony("executes", "the program.")] = None
    task_params: Annotated[str | None, _tony("task_params", "its arguments.")] = None
    python_venv: Annotated[str | None, _tony("python_venv", "a zip to unpack into venv/.", "FILE")] = None
    python_binary_path: Annotated[str | None, _tony("python_binary_path", "the interpreter.", "PATH")] = None
    shell_env: Annotated[list[str] | None, _tony("shell_env", "as --env.", "NAME=VALUE")] = None
    container_env: Annotated[list[str] | None, _tony("container_env", "as --env.", "NAME=VALUE")] = None
    sidecar_tensorboard_log_dir: Annotated[
        str | None, _tony("sidecar_tensorboard_log_dir", "adds a TensorBoard on this folder.", "DIR")
    ] = None
    hdfs_classpath: Annotated[
        str | None, Option("--hdfs_classpath", "-hdfs_classpath", hidden=True, help="TonY: ignored.")
    ] = None
    debug: Annotated[bool, Option("--debug", "-debug", hidden=True, help="TonY: ignored, as it is for Java.")] = False

    def overrides(self, command: list[str], of_a_folder: bool = True) -> "Overrides":
        if self.opportunistic and self.priority not in (None, -1):
            raise InvalidJob("--opportunistic is priority -1. Give it or --priority, not both.")
        if self.requirements and self.no_requirements:
            raise InvalidJob("Give --requirements or --no-requirements, not both.")
        if self.code and self.path and self.path.is_dir():
            raise InvalidJob(f"{self.code} follows a folder. Put a command after --, as in `-- {self.code}`.")
        given = {key: value for key, value in asdict(self).items() if value != []}
        for key in ("path", "opportunistic", "no_requirements", "debug"):
            del given[key]
        given |= {
            "command": from_words(command) or None,
            "env": pairs("env", self.env),
            "archives": pairs("archive", self.archives),
        }
        given |= {"priority": -1} if self.opportunistic else {}
        given |= {"requirements": "false"} if self.no_requirements else {}
        for_tony = any(map(given.get, TonyFlags.__annotations__))
        no_projects = (Path.home(), Path("/"), Path(VOLUME))  # a notebook opens on the whole volume
        if of_a_folder and self.path is None and self.ship_code is None and not for_tony and Path.cwd() in no_projects:
            say(f"No folder was named, so {Path.cwd()} is not sent.")
            given["ship_code"] = False
        return cast("Overrides", given)


def _with_job_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Typer reads a command's flags from its signature. This puts JobFlags' in the place of the argument `flags`."""
    shared = inspect.signature(JobFlags).parameters
    context, _, *own = inspect.signature(command).parameters.values()

    @functools.wraps(command)
    def wrapper(context: typer.Context, **given: Any) -> None:
        command(context, JobFlags(**{name: given.pop(name) for name in shared}), **given)

    wrapper.__signature__ = inspect.Signature([context, *shared.values(), *own])  # type: ignore[attr-defined]
    wrapper.__annotations__ = {each.name: each.annotation for each in (context, *shared.values(), *own)}
    return wrapper


@_with_job_flags
def submit(
    context: typer.Context,
    flags: JobFlags,
    like: Annotated[
        str | None, Option("--from", metavar="JOB", help="Start from that job's settings and code, not a job file.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the TrainingJob. Needs no cluster.")] = False,
    output: Output = Format.TEXT,
) -> None:
    """Submit a job and print its name.

    The command goes after --, as in: jobkit submit DIR -- python train.py

    A job file can be a job.yaml, a pipeline, a TFJob, a PyTorchJob, an AdaptDLJob, a tony.xml, an OpenPAI job or an
    FfDL manifest.
    """
    from jobkit import formats

    overrides = flags.overrides(context.obj.command, of_a_folder=not like)
    if like and flags.path and not flags.path.is_dir():
        raise InvalidJob(f"{flags.path} is no folder. With --from, name only a folder with other code, or nothing.")
    if like:
        overrides["code"] = flags.path
        submission = formats.like(connect(context).get(like), **overrides)
    else:
        submission = formats.load(flags.path, **overrides)
    tell(submission.remarks, obstacles_too=dry_run)
    if dry_run:
        if submission.build:
            say(f"Would build the image from {submission.build}.")
        for path in filter(None, (submission.code, *submission.files.values(), *submission.archives.values())):
            say(f"Would upload {path}.")
        for plan in submission.planned():
            say(plan)
        return print_data(submission.resource, output)
    submission.check()
    client = connect(context)
    if submission.steps:
        name = client.pipelines.submit(submission)
        if output != Format.TEXT:
            pipelines.report(client.pipelines.steps(name), output)
        return print(name) if output == Format.TEXT else None
    job = client.submit_copy(submission) if like else client.submit(submission)
    return print(job.name) if output == Format.TEXT else print_data(job.resource, output)


@_with_job_flags
def convert(context: typer.Context, flags: JobFlags) -> None:
    """Print the job.yaml that gives the same job as this file and these flags. Needs no cluster."""
    from jobkit import formats

    text, remarks = formats.convert(flags.path, **flags.overrides(context.obj.command))
    tell(remarks, obstacles_too=True)
    print(text, end="")
