"""How a client tells its user what it is doing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

# A step calls this with the number of bytes that it has newly done.
Advance = Callable[[int], None]


def briefly(names: list[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


class Progress:
    """This receives a client's notes and steps, and shows nothing. Subclass it to show them."""

    def note(self, message: str) -> None:
        pass

    @contextmanager
    def step(self, description: str, total_bytes: int | None = None) -> Iterator[Advance]:
        yield lambda _: None
