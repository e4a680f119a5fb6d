"""A summary of every job, kept current by a watch, so that a long list costs the API server nothing.

A page shows a part of it only after the API server has let its visitor list that part.
"""

import logging
from collections import defaultdict
from typing import NamedTuple

from jobkit.cli import display
from jobkit.errors import JobkitError
from jobkit.model import ARRAY_LABEL, PIPELINE_LABEL, SERVICE_LABEL, Json, elastic, jobs_path
from jobkit.model.array import phase_of
from jobkit.model.job import Job
from jobkit.model.quantities import seconds
from jobkit.model.reports import short_id
from jobkit.model.status import FINISHED, Phase
from jobkit_platform.common.informer import Informer
from jobkit_platform.common.kube import AsyncApi

log = logging.getLogger(__name__)
SERVICES = ("notebook", "tensorboard", "shell", "model")
KINDS = ("job", "sweep", "array", "pipeline", "elastic", *SERVICES)
_KEPT = ("name", "namespace", "uid", "resourceVersion")


class Row(NamedTuple):
    user: str
    name: str
    title: str
    kind: str
    phase: Phase
    detail: str
    tasks: str
    gpus: int
    vc: str
    created: float
    pipeline: str = ""
    id: str = ""
    is_element: bool = False

    @classmethod
    def of(cls, job: Job) -> "Row":
        _, phase, tasks, gpus, _, _, detail = display.job_row(job)
        is_elastic, service = isinstance(job, elastic.ElasticJob), job.labels.get(SERVICE_LABEL)
        many = job.spec.array and ("sweep" if job.spec.array.names else "array")
        return cls(
            *(job.user, job.title, job.spec.display_name or ""),
            kind=service if service in SERVICES else many or ("elastic" if is_elastic else "job"),
            phase=phase,
            detail=detail,
            tasks=tasks,
            gpus=gpus,
            vc=elastic.IN_PLACE_OF_VC if is_elastic else job.spec.virtual_cluster,
            created=seconds(job.metadata.creation_timestamp or "1970-01-01T00:00:00Z"),
            pipeline=job.labels.get(PIPELINE_LABEL, ""),
            id=short_id(job.uid),
            is_element=ARRAY_LABEL in job.labels,
        )


def _summarise(resource: Json) -> None:
    try:
        row = Row.of(elastic.as_job(resource))
    except (JobkitError, LookupError, TypeError, ValueError, AttributeError) as error:
        log.warning("%s cannot be read: %r", resource["metadata"]["name"], error)  # One job must not hide all others.
        row = None
    metadata = {key: resource["metadata"][key] for key in _KEPT}
    resource.clear()
    resource.update(metadata=metadata, row=row)


class JobIndex:
    def __init__(self, api: AsyncApi) -> None:
        self.informers = [
            Informer(api, jobs_path(), lambda *_: None, _summarise, page_size=200),
            Informer(api, f"/apis/{elastic.API_VERSION}/{elastic.PLURAL}", lambda *_: None, _summarise, optional=True),
        ]

    def rows(self, user: str | None) -> list[Row]:
        """Return one user's jobs and elements, or with None everyone's."""
        rows = (item["row"] for informer in self.informers for item in list(informer.items.values()))
        return [row for row in rows if row and user in (None, row.user)]


def listed(rows: list[Row]) -> list[Row]:
    """Return one row for each job or pipeline. Those that have not ended come first, and among equals the newest."""
    steps: defaultdict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in (row for row in rows if row.pipeline and not row.is_element):
        steps[row.user, row.pipeline].append(row)
    whole = [row for row in rows if not (row.pipeline or row.is_element)] + list(map(_pipeline, steps.values()))
    return sorted(whole, key=lambda row: (row.phase in FINISHED, -row.created, row.name))


def _pipeline(steps: list[Row]) -> Row:
    done = [it for it in steps if it.phase == Phase.SUCCEEDED or (it.kind, it.phase) == ("model", Phase.RUNNING)]
    return min(steps, key=lambda step: step.created)._replace(
        name=steps[0].pipeline,
        title="",
        kind="pipeline",
        phase=phase_of({step.phase for step in steps if step not in done}),
        detail=f"{len(done)} of {len(steps)} steps done",
        tasks="",
        gpus=max(step.gpus for step in steps),
    )
