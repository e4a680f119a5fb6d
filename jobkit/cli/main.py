"""Assembles the commands, and turns every expected failure into one message and an exit code."""

import atexit
import gc
import os
import sys
from typing import Annotated

import typer

from jobkit import __version__
from jobkit.cli import (
    control,
    destroying,
    files,
    inspect,
    listing,
    notify,
    portal,
    room,
    services,
    sharing,
    slurm,
    submit,
    terminals,
    watching,
)
from jobkit.cli.common import Invocation, say
from jobkit.errors import JobkitError

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
app.command(cls=submit.TakesAProgram)(submit.submit)
app.command(cls=submit.TakesAProgram)(submit.convert)
app.command()(listing.ls)
app.command()(inspect.status)
app.command()(inspect.logs)
app.command()(watching.stats)
app.command()(watching.stacks)
app.command()(control.halt)
app.command()(control.resume)
app.command()(control.wait)
app.command()(destroying.kill)
app.command()(destroying.rm)
app.command()(files.cp)
app.command()(room.du)
app.command()(room.clean)
app.command()(files.scrub)
app.command("exec")(inspect.execute)
app.add_typer(terminals.app)
app.add_typer(services.app)
app.command()(notify.notify)
app.command()(portal.portal)
app.command()(portal.login)
app.add_typer(sharing.app)
app.add_typer(slurm.app, name="slurm")


@app.command(add_help_option=False, context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def cluster(context: typer.Context) -> None:
    """Install and look after a cluster. For operators."""
    from importlib.metadata import entry_points

    try:
        commands = entry_points(group="jobkit.commands")["cluster"].load()
    except (KeyError, ModuleNotFoundError) as error:
        raise JobkitError("`jobkit cluster` needs the ops extra. Install it as jobkit-cluster[ops].") from error
    commands(context.args, prog_name="jobkit cluster", obj=context.obj)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"jobkit {__version__}")
        raise typer.Exit


@app.callback()
def options(
    context: typer.Context,
    kubeconfig: Annotated[str | None, typer.Option(metavar="FILE", help="In place of $KUBECONFIG.")] = None,
    namespace: Annotated[
        str | None, typer.Option(metavar="user-NAME", help="Another user's, for administrators.")
    ] = None,
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Submit, halt and resume training jobs."""
    invocation = context.ensure_object(Invocation)
    invocation.kubeconfig, invocation.namespace = kubeconfig, namespace


def main() -> None:
    # A short command would spend a fifth of its time looking for garbage, much of that on its way out.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    words, invocation = sys.argv[1:], Invocation()
    # The words are split here, since the parser cannot tell a command after `--` from an optional PATH before it.
    if (
        "--" in words
        and {"submit", "convert", "resume", "exec", "ssh"} & set(words[: (cut := words.index("--"))])
        and words[0] != "cluster"
    ):
        words, invocation.command = words[:cut], words[cut + 1 :]
    try:
        if words[:1] in (["submit"], ["convert"]) and {" ", " #"} & set(words):
            raise JobkitError(
                "A backslash in this command is followed by a space or a comment, so the shell ended the command "
                "there and lost the later flags. Make each backslash the last thing on its line."
            )
        app(words, prog_name="jobkit", obj=invocation)
    except JobkitError as error:
        say(f"error: {error}")
        sys.exit(1)
    except BrokenPipeError:
        os._exit(1)
    except OSError as error:
        say(f"error: {error.filename}: {error.strerror}." if error.filename else f"error: {error}")
        sys.exit(1)
