"""Lets the commands take a pipeline's name in the place of a job's."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeVar

from jobkit.cli import display
from jobkit.cli.common import Format, print_data
from jobkit.errors import NotFound
from jobkit.model import PIPELINE_LABEL, STEP_LABEL
from jobkit.model.job import Job
from jobkit.model.status import Phase

if TYPE_CHECKING:
    from jobkit.client import Client

OfJob = TypeVar("OfJob")
OfPipeline = TypeVar("OfPipeline")


def either(
    client: "Client", name: str, on_job: Callable[..., OfJob], on_pipeline: Callable[..., OfPipeline], *more: object
) -> OfJob | OfPipeline:
    try:
        return on_job(name, *more)
    except NotFound:
        if not client.pipelines.steps(name):
            raise
    return on_pipeline(name, *more)


def _rows(steps: list[Job]) -> Iterator[tuple[str, ...]]:
    """Each step hangs below the last of those that it follows, and names the others."""
    places = {step.name: place for place, step in enumerate(steps)}
    earlier = {step.name: sorted(places.keys() & set(step.spec.after), key=places.__getitem__) for step in steps}

    def below(parent: list[str], indent: str) -> Iterator[tuple[str, ...]]:
        children = [step for step in steps if earlier[step.name][-1:] == parent]
        for step in children:
            branch, trunk = ("", "") if not parent else ("└─ ", "   ") if step is children[-1] else ("├─ ", "│  ")
            others = ", ".join(steps[places[name]].labels[STEP_LABEL] for name in earlier[step.name][:-1])
            label = indent + branch + step.labels[STEP_LABEL] + (f" (also after {others})" if others else "")
            yield label, step.phase, step.status.message
            yield from below([step.name], indent + trunk)

    return below([], "")


def report(steps: list[Job], output: Format) -> Phase:
    from jobkit.client.pipelines import phase_of

    phase = phase_of(steps)
    if output != Format.TEXT:
        print_data({"apiVersion": "v1", "kind": "List", "phase": phase, "items": [it.resource for it in steps]}, output)
        return phase
    sections = [f"{steps[0].labels[PIPELINE_LABEL]} is {phase}.", display.table(list(_rows(steps)))]
    print("\n\n".join([*sections, *filter(None, map(display.last_lines, steps))]))
    return phase
