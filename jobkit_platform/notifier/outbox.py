"""The rules of a user's outbox. A message is stored there before it is sent, and taken out only afterwards."""

from collections.abc import Iterable

from jobkit.model import notifications
from jobkit.model.notifications import Message, Outbox, Outcome, Wishes
from jobkit.model.reports import DAY
from jobkit_platform.notifier.events import Event

# Events can arrive out of order, so those of this much time are remembered one by one.
WINDOW_SECONDS = 600
GIVE_UP_SECONDS = 3 * DAY
# A ConfigMap holds 1 MiB. Later messages keep only their titles, and past the second bound the oldest go.
MAX_WITH_BODIES, MAX_MESSAGES, MAX_SEEN = 60, 1500, 4000


def is_new(outbox: Outbox, event: Event) -> bool:
    return event.time >= outbox.since and event.key not in outbox.seen


def accept(outbox: Outbox, wishes: Wishes, events: Iterable[tuple[Event, list[str]]], now: float) -> None:
    """Add a message for each new event that is wanted. Each comes with its job's own choice of events, if any."""
    ids, newest = [destination.id for destination in wishes.destinations], 0.0
    for event, own_choice in sorted(events, key=lambda pair: pair[0].time):
        chosen = own_choice or wishes.events
        if not is_new(outbox, event):
            continue
        outbox.seen[event.key], newest = event.time, event.time
        if "never" not in chosen and set(event.kinds) & set(chosen):
            body = event.body if len(outbox.messages) < MAX_WITH_BODIES else event.body.rpartition("\n")[2]
            outbox.messages.append(Message(event.key, event.title, body, "fail" in event.kinds, event.time, [*ids]))
    times = sorted(outbox.seen.values())
    outbox.since = max(outbox.since, min(newest, now) - WINDOW_SECONDS, *(time + 1 for time in times[:-MAX_SEEN]))
    outbox.seen = {key: time for key, time in outbox.seen.items() if time >= outbox.since}
    tried = [destination.id for destination in wishes.tried]
    known = {*ids, *tried}
    if wishes.test and wishes.test != outbox.tested:
        outbox.tested, body = wishes.test, "You will be told of your jobs here."
        outbox.messages.insert(
            0, Message(notifications.test_key(wishes.test), "This is a test", body, False, now, tried)
        )
    for message in outbox.messages:
        message.owed = [name for name in message.owed if name in known and message.time > now - GIVE_UP_SECONDS]
    outbox.messages = [message for message in outbox.messages if message.owed][-MAX_MESSAGES:]
    outbox.outcomes = {name: outcome for name, outcome in outbox.outcomes.items() if name in known}


def record(outbox: Outbox, destination: str, outcome: Outcome) -> None:
    """A message that failed stays, unless it was a test."""
    outbox.outcomes[destination] = outcome
    for message in outbox.messages:
        if message.key == outcome.key and (not outcome.error or is_test(message)):
            message.owed = [name for name in message.owed if name != destination]


def is_test(message: Message) -> bool:
    return message.key.startswith(notifications.test_key(""))
