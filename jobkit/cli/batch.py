"""Does one thing to each of several jobs. One that refuses does not keep the others from it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Self

from jobkit.cli import arrays, display, pipelines
from jobkit.cli.common import Format, print_data, say
from jobkit.cli.selection import Selection
from jobkit.errors import JobkitError, TimedOut, Unavailable
from jobkit.model import Json
from jobkit.model.array import Elements, split_name
from jobkit.model.job import Job
from jobkit.model.status import Phase

if TYPE_CHECKING:
    from jobkit.client import Client

# A pipeline is a list of its steps.
Found = Job | list[Job]


class Batch:
    def __init__(
        self, client: "Client", selection: Selection, output: Format, applies: Callable[[Job], bool] = lambda _: True
    ) -> None:
        self._client, self._selection, self._output = client, selection, output
        self.names = selection.resolve(client, applies)
        self._failures: dict[str, str] = {}
        self._items: list[Json] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if self._items is not None and self._output != Format.TEXT and not self._selection.is_single:
            print_data({"apiVersion": "v1", "kind": "List", "items": self._items}, self._output)
        if self._failures and not kind:
            raise JobkitError("\n".join(self._failures.values()))

    @contextmanager
    def trying(self, name: str) -> Iterator[None]:
        """Keep a refusal for the end. A cluster that does not answer ends the whole batch."""
        try:
            yield
        except (TimedOut, Unavailable):
            raise
        except JobkitError as error:
            self._failures[name] = str(error)

    def remaining(self) -> list[str]:
        return [name for name in self.names if name not in self._failures]

    def stop(
        self, of_job: Callable[..., Job], of_pipeline: Callable[..., list[Job]], *more: object, wait: bool
    ) -> None:
        """Ask all the jobs before waiting for any, so that none starts in the room that another has left."""
        for name in self.remaining() if wait and len(self.names) > 1 else ():
            with self.trying(name):
                pipelines.either(self._client, name, of_job, of_pipeline, *more, False)
        self.report_each(lambda name: pipelines.either(self._client, name, of_job, of_pipeline, *more, wait))

    def report_each(self, act: Callable[[str], Found]) -> list[Phase]:
        self._items, phases = [], []
        for name in self.remaining():
            with self.trying(name):
                found = act(name)
                self._items += [job.resource for job in (found if isinstance(found, list) else [found])]
                phases.append(self._report(name, found))
        return phases

    def _report(self, name: str, found: Found) -> Phase:
        from jobkit.client.pipelines import phase_of

        is_listed = self._output != Format.TEXT and not self._selection.is_single
        if isinstance(found, list):
            return phase_of(found) if is_listed else pipelines.report(found, self._output)
        some = Elements(found, frozenset(parts[1])) if (parts := split_name(name)) else None
        if self._output == Format.TEXT:
            headline = arrays.headline(some) if some else display.headline(found)
            print(headline if found.up_to_date else f"The request for {name} is recorded.", flush=True)
        elif not is_listed:
            print_data(found.resource, self._output)
        details = [display.checkpoint(found), *display.warnings(found)] if found.phase == Phase.HALTED else []
        details += arrays.details(some or Elements.of(found)) if found.spec.array else [display.last_lines(found)]
        for detail in filter(None, details):
            say(detail)
        return (some or found).phase
