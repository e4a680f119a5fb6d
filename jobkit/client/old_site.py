"""Finds what another system's names stand for here: its partitions, its kinds of GPU, and its numbers for jobs."""

import re
from collections.abc import Iterable

from jobkit.client.store import JobStore
from jobkit.errors import NotFound
from jobkit.model import GIVEN_NAME, Json
from jobkit.model.job import Job
from jobkit.model.layout import Layout
from jobkit.model.spec import DEFAULT_VC
from jobkit.model.submission import SiteName


def _words(text: str) -> set[str]:
    return set(re.findall("[a-z0-9]+", text.lower()))


def meaning(name: str, layout: Layout, mapped: dict[str, Json]) -> Json | None:
    """Return the `vc` and the `sku` that a name chooses. `a100` and `gpu-a100` both fit NVIDIA-A100-SXM4-80GB."""
    if name in mapped:
        return mapped[name]
    if name in layout.virtual_clusters:
        return {"vc": name}
    model = {word for word in _words(name) if re.fullmatch(r"[a-z]+\d+[a-z]*|\d{4}[a-z]*|\d+gb", word)}
    fitting = (sku for sku in sorted(layout.skus) if sku.lower() == name.lower() or (model and model <= _words(sku)))
    return next(({"sku": sku} for sku in fitting), None)


def resolve_names(store: JobStore, job: Job, names: Iterable[SiteName], mapped: dict[str, Json]) -> None:
    """A virtual cluster or a SKU that the job already has is kept."""
    layout = None
    for choices, warning in names:
        layout = layout or Layout.from_json(store.sharing.overview()["layout"])
        found = next((it for name in choices if (it := meaning(name, layout, mapped)) is not None), None)
        if found is None:
            store.progress.note(f"warning: {warning}")
            continue
        if job.spec.virtual_cluster == DEFAULT_VC:
            job.spec.virtual_cluster = found.get("vc", DEFAULT_VC)
        job.spec.priority = job.spec.priority or found.get("priority", 0)
        for role in job.spec.roles:
            role.sku = role.sku or (found.get("sku") if role.gpus and not role.pinned_cell else None)


def resolve_predecessors(store: JobStore, job: Job, follows_namesakes: bool) -> None:
    """No job's name starts with a digit, so one in `after` that does is a job's number."""
    spec = job.spec
    if not (follows_namesakes or any(map(str.isdecimal, spec.after))):
        return
    others = store.jobs()
    names = {str(other.number): other.name for other in others}
    for number in (it for it in spec.after if it.isdecimal() and it not in names):
        raise NotFound(f"You have no job with the number {number}, which this one is to follow.")
    spec.after = [names.get(it, it) for it in spec.after]
    spec.after_when = {names.get(it, it): state for it, state in spec.after_when.items()}
    given = job.metadata.annotations.get(GIVEN_NAME)
    namesakes = [it.name for it in others if it.metadata.annotations.get(GIVEN_NAME) == given and not it.finished]
    for name in (it for it in namesakes[-100:] if follows_namesakes and it not in spec.after):
        spec.after.append(name)
        spec.after_when[name] = "Ended"
