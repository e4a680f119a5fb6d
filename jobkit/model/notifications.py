"""What a user's `jobkit notify` and the cluster's notifier agree on. Both objects are in the user's namespace."""

from msgspec import field

from jobkit.model.fields import ApiStruct

# The Secret has the user's Wishes. The ConfigMap of the same name has their Outbox. Each is JSON under KEY.
NAME, KEY = "jobkit-notify", "notify.json"
DEFAULT_EVENTS = ("end",)
MAX_DESTINATIONS = 8


class Destination(ApiStruct):
    # A random name, by which the outbox tells of it. The address may hold a token.
    id: str
    address: str


class Wishes(ApiStruct):
    destinations: list[Destination]
    events: list[str]
    # A new value asks for a test message to each of `tried`, which need not be among the destinations yet.
    test: str = ""
    tried: list[Destination] = field(default_factory=list)


class Message(ApiStruct):
    key: str
    title: str
    body: str
    is_failure: bool
    time: float
    # These are the ids of the destinations that have yet to get it.
    owed: list[str]


class Outcome(ApiStruct):
    """The last try to reach a destination."""

    key: str
    time: float
    error: str = ""


class Outbox(ApiStruct):
    # Every event before this time has been dealt with, and so has each later one that is in `seen`.
    since: float = 0
    seen: dict[str, float] = field(default_factory=dict)
    tested: str = ""
    messages: list[Message] = field(default_factory=list)
    outcomes: dict[str, Outcome] = field(default_factory=dict)


def test_key(test: str) -> str:
    return f"test/{test}"
