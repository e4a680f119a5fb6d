"""Shows an array's elements: their values, their outcomes, and a metric."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from jobkit.cli import display
from jobkit.cli.common import Format, print_data, say
from jobkit.errors import JobkitError
from jobkit.model.array import Elements, spell_counts, spell_indexes, values_of
from jobkit.model.status import Phase

if TYPE_CHECKING:
    from jobkit.client import Client

MAX_ROWS, MAX_UNSTARTED_ROWS, MAX_WARNED = 1000, 50, 8


def headline(chosen: Elements) -> str:
    if len(chosen.indexes) == 1:
        return display.headline(chosen.as_job(min(chosen.indexes)))
    return f"{chosen.name} is {chosen.phase}. Elements: {spell_counts(chosen.counts)}."


def details(chosen: Elements) -> list[str]:
    """Return the warnings of halted elements, and the last lines of the first that failed."""
    name = chosen.job.name
    warned = [
        f"warning: {name}.{group.indexes}: {warning.message}"
        for group in {id(state): state for state in chosen.states.values()}.values()
        for warning in group.warnings
    ]
    failures = chosen.job.status.array.failures if chosen.job.status.array else []
    first = next((failure.index for failure in failures if failure.index in chosen.indexes), None)
    lines = None if first is None else display.last_lines(chosen.as_job(first))
    said = [*warned[:MAX_WARNED], *([lines] if lines else [])]
    if chosen.finished and (failed := chosen.in_phase(Phase.FAILED)) and len(chosen.indexes) > 1:
        said.append(f"`jobkit resume {name}` repeats only what failed: {spell_indexes(failed)[:200]}.")
    if chosen.job.phase == Phase.FAILED and (killed := chosen.in_phase(Phase.KILLED)):
        said.append(f"To let it succeed without the killed ones: jobkit rm {name}.{spell_indexes(killed)[:200]}")
    return said


def _metrics(client: "Client", chosen: Elements, metric: str | None) -> dict[int, str]:
    try:
        return client.metrics(chosen, metric) if metric else {}
    except JobkitError as error:
        say(f"warning: {metric} cannot be read. {error}")
        return {}


def show(client: "Client", chosen: Elements, is_whole: bool, metric: str | None, output: Format) -> None:
    job, metric = chosen.job, metric or chosen.array.metric
    if output != Format.TEXT:
        values = _metrics(client, chosen, metric)
        elements = [
            {"index": index, "values": values_of(chosen.array, index), "phase": state.phase, "reason": state.reason}
            | {"message": state.message, "attempts": state.attempts, "metric": values.get(index)}
            for index, state in chosen.states.items()
        ]
        return print_data(job.resource | {"elements": elements}, output)
    sections = [display.headline(job) if is_whole else headline(chosen), _table(client, chosen, metric)]
    return print("\n\n".join([*sections, *details(chosen), display.facts(job)]))


def _table(client: "Client", chosen: Elements, metric: str | None) -> str:
    states = chosen.states
    unstarted = [index for index, state in states.items() if not state.attempts]
    worth_a_row = sorted(states.keys() - unstarted[MAX_UNSTARTED_ROWS:])
    shown = sorted(sorted(worth_a_row, key=lambda index: states[index].phase == Phase.SUCCEEDED)[:MAX_ROWS])
    values = _metrics(client, Elements(chosen.job, frozenset(shown)), metric)
    rows: list[Sequence[object]] = [("ELEMENT", *chosen.array.names, "PHASE", "ATTEMPT", *filter(None, [metric]), "")]
    for index in shown:
        state, measured = states[index], [values.get(index, "-")] if metric else []
        why = state.message if state.phase == Phase.FAILED or (state.has_job and state.phase != state.reason) else ""
        rows.append((index, *values_of(chosen.array, index).values(), state.phase, state.attempts, *measured, why))
    hidden = len(states) - len(shown)
    more = f"\n… and {hidden:,} more; name some as {chosen.job.name}.FIRST-LAST, or see -o json" if hidden else ""
    return display.table(rows) + more
