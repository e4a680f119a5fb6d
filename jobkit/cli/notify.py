"""The command notify."""

import sys
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from jobkit.cli import display
from jobkit.cli.common import Format, Output, connect, print_data, say
from jobkit.errors import InvalidJob
from jobkit.model.spec import EVENTS
from jobkit.text import suggestion

if TYPE_CHECKING:
    from jobkit.client.notifications import Notifications


def notify(
    context: typer.Context,
    addresses: Annotated[
        list[str] | None,
        Argument(metavar="ADDRESS", help="A mail address or a webhook's URL, or - to read them from input."),
    ] = None,
    events: Annotated[
        list[str] | None, Option("--on", metavar="EVENT", help=f"{', '.join(EVENTS)}. Repeatable. [default: end]")
    ] = None,
    test: Annotated[
        bool | None, Option("--test/--no-test", help="Send a test message. [default: to new addresses]")
    ] = None,
    off: Annotated[bool, Option("--off", help="Forget your addresses.")] = False,
    output: Output = Format.TEXT,
) -> None:
    """Say where the cluster should tell you that a job has ended. With no address, show your choice."""
    events = [event for given in events or [] for event in given.lower().split(",")]
    for unknown in (event for event in events if event not in EVENTS):
        raise InvalidJob(f"--on {unknown} is not known. {suggestion(unknown, EVENTS, 'events')}")
    if off and (addresses or events or test):
        raise InvalidJob("Give --off alone.")
    notifications = connect(context).notifications
    if off:
        notifications.turn_off()
    elif addresses or events or test:
        addresses = sys.stdin.read().split() if addresses == ["-"] else addresses
        notifications.set(addresses, events, bool(addresses) if test is None else test)
    _show(notifications, output)


def _show(notifications: "Notifications", output: Format) -> None:
    from jobkit.client.notifications import masked

    wishes, outbox, allowed = notifications.wishes(), notifications.outbox(), notifications.allowed()
    destinations = []
    rows: list[Sequence[object]] = [("ADDRESS", "WAITING", "LAST TRY")]
    for destination in wishes.destinations if wishes else []:
        address, last = masked(destination.address), outbox.outcomes.get(destination.id)
        waiting = sum(destination.id in message.owed for message in outbox.messages)
        destinations.append({"address": address, "waiting": waiting, "error": (last and last.error) or None})
        outcome = f"{display.span(time.time() - last.time)} ago: {last.error or 'delivered'}" if last else "-"
        rows.append((address, waiting, outcome))
    if output != Format.TEXT:
        return print_data(
            {"destinations": destinations, "events": wishes and wishes.events, "allowed": allowed}, output
        )
    if wishes and wishes.destinations:
        return print(f"{display.table(rows)}\n\nYou are told of: {', '.join(wishes.events)}.")
    print("You are told of nothing.")
    return say(f"The cluster may send to: {', '.join(allowed)}" if allowed else "This cluster sends no messages.")
