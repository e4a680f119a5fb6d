from collections.abc import Callable, Iterator
from contextlib import contextmanager


def briefly(names: list[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


class Progress:
    """Hears what a client is doing. This one is silent; subclass it to show something."""

    def note(self, message: str) -> None:
        pass

    @contextmanager
    def step(self, description: str, total_bytes: int | None = None) -> Iterator[Callable[[int], None]]:
        """Yields a function that takes the number of bytes newly done."""
        yield lambda _: None
