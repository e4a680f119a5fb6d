"""The scheduler's settings: the document that its chart also publishes for jobkit to discover."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from jobkit.model import Json
from jobkit.model.reports import DAY

NOTIFIER_RESTART_SECONDS = 600


@dataclass(frozen=True)
class Config:
    default_image: str
    registry: Json = field(default_factory=dict)
    # Empty if jobs with GPUs get `default_image` too.
    default_gpu_image: str = ""
    lease_seconds: int = 60
    node_lost_seconds: int = 60
    start_timeout_seconds: int = 600
    preemption_grace_seconds: int = 300
    # A notebook or a shell halts after being idle for this long. 0 for never.
    idle_seconds: int = 0
    # A job is marked when nothing in it has moved, or its GPUs have been unused, for this long. 0 for never.
    hang_seconds: int = 0
    idle_gpu_seconds: int = 0
    # In these virtual clusters, a job with idle GPUs halts for one that waits.
    idle_jobs_yield_in: tuple[str, ...] = ()
    # A finished job stays at least this long, so that a notifier which is restarting still learns of it.
    least_stay_seconds: int = 0
    storage_class: str = ""
    # 0 for no limit.
    log_limit_bytes: int = 0
    # By jobs, logs, files and uploads. What is absent is kept for ever.
    keep_seconds: dict[str, float] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> "Config":
        return cls.from_json(json.loads(path.read_text()))

    @classmethod
    def from_json(cls, document: Json) -> "Config":
        return cls(
            default_image=document["defaultImage"],
            default_gpu_image=document.get("defaultGpuImage", ""),
            registry=document["registry"],
            lease_seconds=document["leaseSeconds"],
            node_lost_seconds=document["nodeLostSeconds"],
            start_timeout_seconds=document["startTimeoutSeconds"],
            preemption_grace_seconds=document["preemptionGraceSeconds"],
            idle_seconds=document.get("notebookIdleSeconds", 0),
            hang_seconds=document.get("hangSeconds", 0),
            idle_gpu_seconds=document.get("idleGpuSeconds", 0),
            idle_jobs_yield_in=tuple(document.get("idleJobsYieldIn", ())),
            least_stay_seconds=NOTIFIER_RESTART_SECONDS if document.get("notifyAllowed") else 0,
            storage_class=document["storageClass"],
            log_limit_bytes=document.get("logLimitMiB", 0) << 20,
            keep_seconds={what: days * DAY for what, days in document.get("keepDays", {}).items() if days},
        )
