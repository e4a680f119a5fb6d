"""Defines jobkit submit and jobkit convert, which take the same flags."""

import functools
import inspect
import shlex
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any, get_origin

import typer
from typer import Argument, Option
from typer.core import TyperCommand

from jobkit import formats
from jobkit.cli import pipelines
from jobkit.cli.common import Format, Output, connect, pairs, print_data, say, tell
from jobkit.errors import InvalidJob
from jobkit.model.fields import Declaration
from jobkit.model.volume import VOLUME
from jobkit_formats import declared, registry
from jobkit_formats.shell import from_words


class TakesAProgram(TyperCommand):
    """An option that jobkit does not know is most often one of the user's own program."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        is_batch_script = any(word.endswith((".sbatch", ".slurm")) for word in args)
        try:
            return super().parse_args(ctx, args)
        except Exception as error:  # Typer does not export the class of this error.
            if not hasattr(error, "possibilities"):
                raise
            hint = "Your program's options go after --, as in: jobkit submit DIR -- python train.py --lr 0.1"
            hint += "\nGive sbatch's options as --sbatch=--nodes=4." * is_batch_script
            ctx.fail(f"{error.format_message()}\n{hint}")  # type: ignore[attr-defined]
            raise


@dataclass
class JobFlags:
    path: Annotated[Path | None, Argument(metavar="PATH", help="A project folder or a job file. [default: .]")] = None
    words: Annotated[
        list[str] | None,
        Argument(metavar="CODE | ARG", help="What to send with a job file, or a Slurm script's arguments."),
    ] = None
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
    array: Annotated[
        str | None, Option(metavar="0-99[%8]", help="Run once for each index, and at most this many at a time.")
    ] = None
    sweep: Annotated[
        list[str] | None, Option(metavar="NAME=A,B,C", help="Run once for each value, as {{NAME}}. Repeatable.")
    ] = None
    at_once: Annotated[int | None, Option(help="The most elements that run at a time.")] = None
    metric: Annotated[str | None, Option(metavar="NAME", help="A value for `status` to show of each element.")] = None
    opportunistic: Annotated[
        bool, Option("--opportunistic", help="Borrow anyone's idle hardware, until it is wanted: priority -1.")
    ] = False
    ship_code: Annotated[
        bool | None, Option("--code/--no-code", help="Send the job file's folder. [default: as its format expects]")
    ] = None
    generated: dict[str, Any] = field(default_factory=dict)
    """The flags that are made from the job's types and from the registry of formats."""

    def keywords(self, command: list[str], from_a_folder: bool = True) -> dict[str, Any]:
        """Return the flags as `jobkit.formats` takes them."""
        if self.opportunistic and self.generated["priority"] not in (None, -1):
            raise InvalidJob("--opportunistic is priority -1. Give it or --priority, not both.")
        if self.requirements and self.no_requirements:
            raise InvalidJob("Give --requirements or --no-requirements, not both.")
        given = {key: value for key, value in (asdict(self) | self.generated).items() if value != []}
        ignored = (name for name, flag in registry.FLAGS.items() if flag.ignored_switch)
        for key in ("path", "words", "opportunistic", "no_requirements", "generated", *ignored):
            given.pop(key, None)
        given |= self._what_follows_the_path(command) | {
            "env": pairs("env", self.env),
            "archives": pairs("archive", self.archives),
        }
        if self.sweep:
            from jobkit_formats.arrays import from_flags

            given["sweep"] = from_flags(self.sweep)
        given |= {"priority": -1} if self.opportunistic else {}
        given |= {"requirements": "false"} if self.no_requirements else {}
        sends_this_folder = from_a_folder and self.path is None and not registry.chosen_by(given)
        no_projects = (Path.home(), Path("/"), Path(VOLUME))  # a notebook opens on the whole volume
        if sends_this_folder and self.ship_code is None and Path.cwd() in no_projects:
            say(f"No folder was named, so {Path.cwd()} is not sent.")
            given["ship_code"] = False
        return given

    def _what_follows_the_path(self, command: list[str]) -> dict[str, Any]:
        from jobkit_formats.finding import is_job_script

        words = list(self.words or [])
        if self.path and is_job_script(self.path):
            return {"arguments": [*words, *command] or None}
        if words and self.path and (self.path.is_dir() or len(words) > 1):
            what, stray = ("a folder", words) if self.path.is_dir() else ("the code", words[1:])
            if command:
                raise InvalidJob(f"{stray[0]} belongs to no flag. Put commas between a flag's values, or quote them.")
            raise InvalidJob(f"{stray[0]} follows {what}. Put a command after --, as in `-- {shlex.join(stray)}`.")
        return {"code": Path(words[0]) if words else None, "command": from_words(command) or None}


def _setting_flag(name: str, declaration: Declaration) -> Any:
    kind, mark, spelt = declared.value_type(declaration), declared.mark(declaration), declared.spelling(name)
    meaning, default, metavar = declaration.schema.description, declared.shown_default(declaration), mark.metavar
    if declared.is_time(declaration):
        kind, metavar = str, "TIME|off" if mark.can_be_off else "TIME"
    elif get_origin(kind) is list:
        kind, meaning = list[str], f"{meaning} Repeatable."
    elif kind is bool and default in ("", "false"):
        default = ""
    elif kind is bool:
        spelt, default = f"{spelt}/--no-{spelt[2:]}", spelt[2:] if default == "true" else default
    meaning += f" [default: {default}]" if default else ""
    return Annotated[kind | None, Option(spelt, metavar=metavar or None, help=meaning)]


def _generated_flags() -> Iterator[inspect.Parameter]:
    annotations = {name: _setting_flag(name, declaration) for name, declaration in declared.flags().items()}
    for name, flag in registry.FLAGS.items():
        kind: Any = bool if flag.ignored_switch else list[str] if flag.repeatable else str
        metavar = None if flag.ignored_switch else flag.metavar
        annotations[name] = Annotated[
            kind | None, Option(*flag.spellings, metavar=metavar, help=flag.help, hidden=flag.hidden)
        ]
    for name, annotation in annotations.items():
        yield inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=None, annotation=annotation)


def _with_job_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Typer reads a command's flags from its signature. This puts a job's flags in place of the argument `flags`."""
    *written, _ = inspect.signature(JobFlags).parameters.values()
    generated = list(_generated_flags())
    context, _, *own = inspect.signature(command).parameters.values()

    @functools.wraps(command)
    def wrapper(context: typer.Context, **given: Any) -> None:
        flags = JobFlags(**{each.name: given.pop(each.name) for each in written})
        flags.generated = {each.name: given.pop(each.name) for each in generated}
        command(context, flags, **given)

    parameters = [context, *written, *generated, *own]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {each.name: each.annotation for each in parameters}
    wrapper.__doc__ = command.__doc__ and command.__doc__.format(formats=registry.titles())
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

    A job file can be {formats}.
    """
    keywords = flags.keywords(context.obj.command, from_a_folder=not like)
    if like and flags.path and not flags.path.is_dir():
        raise InvalidJob(f"{flags.path} is no folder. With --from, name only a folder with other code, or nothing.")
    if like:
        keywords["code"] = flags.path
        submission = formats.like(connect(context).narrowed(like), **keywords)
    else:
        submission = formats.load(flags.path, **keywords)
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
    text, remarks = formats.convert(flags.path, **flags.keywords(context.obj.command))
    tell(remarks, obstacles_too=True)
    print(text, end="")
