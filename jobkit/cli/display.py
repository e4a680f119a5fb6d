"""Shows jobs as text. The columns are plain, so that grep and awk work on them."""

import time
from collections import Counter
from collections.abc import Sequence

from jobkit.model import GPU
from jobkit.model.advice import advice, blamed_task
from jobkit.model.array import spell_counts
from jobkit.model.elastic import ElasticJob
from jobkit.model.job import Job, sized
from jobkit.model.quantities import Size, container_requests, seconds
from jobkit.model.spec import RoleSpec
from jobkit.model.status import PLACED, AttemptStatus, Phase, QueuePlace, TaskState, TaskStatus
from jobkit.model.volume import as_tasks_see

MAX_TASKS_SHOWN = 16


def table(rows: Sequence[Sequence[object]]) -> str:
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def span(length: float) -> str:
    unit, size = next((pair for pair in (("d", 86400), ("h", 3600), ("m", 60)) if length >= 2 * pair[1]), ("s", 1))
    return f"{max(0, int(length // size))}{unit}"


def size(count: int) -> str:
    """Return bytes in the units of quotas, and without a space."""
    power = min(4, (count.bit_length() - 1) // 10)
    return f"{count / 1024**power:.1f}{' KMGT'[power]}i" if power > 0 else str(count)


def percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.0f}%"


def age(stamp: str | None) -> str:
    return span(time.time() - seconds(stamp)) if stamp else "-"


def _start(place: QueuePlace, lead: str) -> str:
    return lead + span(seconds(place.estimated_start) - time.time()) if place.estimated_start else ""


def _borrows(job: Job) -> bool:
    return bool(job.status.allocation and job.status.allocation.borrowing and not job.status.yields)


def placement(job: Job) -> str | None:
    if place := job.status.queue:
        return f"It is number {place.position} in line{_start(place, '. By the time limits, it starts in about ')}."
    return "It runs on borrowed hardware, and halts if an owner needs that." if _borrows(job) else None


def job_row(job: Job) -> tuple[str, Phase, str, int, int, str, str]:
    status, roles = job.status, job.roles
    sizes = Counter(task.role for task in status.tasks) or {name: role.replicas for name, role in roles.items()}
    running, total = sum(task.state == TaskState.RUNNING for task in status.tasks), sum(sizes.values())
    gpus = sum(size * roles[name].gpus for name, size in sizes.items())
    reason = "" if status.reason in (job.phase, "Completed") else status.reason
    if status.array and (counts := status.array.counts):
        running, total = total * counts.get(Phase.RUNNING, 0), total * sum(counts.values())
        gpus *= sum(counts.get(phase, 0) for phase in PLACED) or 1
        reason = f"{reason} ({spell_counts(counts)})".lstrip()
    elif place := status.queue:
        reason += f" (#{place.position}{_start(place, ', in ')})"
    elif _borrows(job):
        reason = f"{reason} (borrowing)".lstrip()
    elif isinstance(job, ElasticJob):
        reason = f"{reason} (elastic, {max(0, status.attempt - 1)} restarts)".lstrip()
    return job.name, job.phase, f"{running}/{total}", gpus, status.attempt, age(job.metadata.creation_timestamp), reason


def job_list(jobs: list[Job]) -> str:
    return table([("NAME", "PHASE", "TASKS", "GPUS", "ATTEMPT", "AGE", "REASON"), *map(job_row, jobs)])


def headline(job: Job) -> str:
    return f"{job.title} is {job.phase}. {job.status.message or 'The scheduler has not seen it yet.'}"


def checkpoint(job: Job) -> str | None:
    if (last := job.status.last_attempt) and last.unfinished:  # A warning says what the job has.
        return None
    saved = max((attempt.checkpoint_time for attempt in job.status.attempts), default="")
    return f"The newest checkpoint was written {age(saved)} ago." if saved else None


def warnings(job: Job) -> list[str]:
    return [f"warning: {warning.message}" for warning in job.status.warnings]


def _quoted(title: str, lines: str) -> str:
    return "\n  ".join([title, *lines.splitlines()])


def last_lines(job: Job) -> str | None:
    """Return the end of the log of the task that made the job fail, and then what to do about it."""
    if job.status.serving and (failed := job.status.serving.failed) and failed.last_lines:
        return _quoted("Its last lines:", failed.last_lines)
    task = blamed_task(job)
    whose = f"{job.title}'s " if job.spec.element else ""
    said = _quoted(f"Last lines of {whose}{task.name}:", task.last_lines) if task and task.last_lines else None
    return "\n\n".join(filter(None, [said, advice(job)])) or None


def _tasks(tasks: list[TaskStatus], notices: dict[str, str]) -> str:
    troubled = (TaskState.FAILED, TaskState.LOST, TaskState.PENDING)
    shown = sorted(tasks, key=lambda task: task.state not in troubled)[:MAX_TASKS_SHOWN]
    rows: list[Sequence[object]] = [("TASK", "STATE", "NODE", "EXIT", "RESTARTS", "")]
    for task in (task for task in tasks if task in shown):
        code, detail = "-" if task.exit_code is None else task.exit_code, task.message or notices.get(task.name, "")
        rows.append((task.name, task.state, task.node or "-", code, task.restarts, detail))
    hidden = len(tasks) - len(shown)
    return table(rows) + (f"\n… and {hidden} more; see -o json" if hidden else "")


def _attempts(attempts: list[AttemptStatus]) -> str:
    rows: list[Sequence[object]] = [("ATTEMPT", "STARTED", "LASTED", "OUTCOME")]
    for attempt in attempts:
        lasted = span((seconds(attempt.ended_at) if attempt.ended_at else time.time()) - seconds(attempt.started_at))
        rows.append((attempt.number, f"{age(attempt.started_at)} ago", lasted, attempt.message))
    return table(rows)


def _size(role: RoleSpec) -> str:
    asked = container_requests(role.main)
    return str(Size(*(float(asked.get(name, 0)) for name in (GPU, "cpu", "memory"))))


def facts(job: Job) -> str:
    return table(fact_rows(job))


def fact_rows(job: Job) -> list[tuple[str, str]]:
    spec, status = job.spec, job.status
    rows = [("Name:", spec.display_name)] if spec.display_name else []
    if spec.element and spec.element.values:
        rows.append(("Values:", "  ".join(f"{name}={value}" for name, value in spec.element.values.items())))
    if isinstance(job, ElasticJob):
        bounds = job.upstream_spec
        rows.append(("Elastic:", f"from {bounds.min_replicas} to {bounds.max_replicas or 'any'} replicas"))
    else:
        rows.append(("Virtual cluster:", f"{spec.virtual_cluster}, at priority {spec.priority}"))
    rows += [(f"Each {role.name}:", _size(sized(role, status))) for role in spec.roles]
    if peak := max((attempt.peak_memory_bytes for attempt in status.attempts), default=0):
        rows.append(("Peak memory:", f"{size(peak)} in one task"))
    if measured := sum(attempt.gpu_measured_seconds for attempt in status.attempts):
        rows.append(("Mean GPU use:", percent(100 * sum(it.gpu_busy_seconds for it in status.attempts) / measured)))
    rows.append(("Files:", as_tasks_see(job.folder)))
    rows += [("Works in:", as_tasks_see(job.code_folder))] if spec.workspace else []
    return [*rows, *(("Image:", image) for image in sorted({each.image for each in status.images.values()}))]


def job_status(job: Job, notices: dict[str, str], gpu_warning: str | None = None) -> str:
    warned = [*warnings(job), gpu_warning and f"warning: {gpu_warning}"]
    # Of an element's earlier attempts, only the time of the last checkpoint may be known.
    attempts = [attempt for attempt in job.status.attempts if attempt.started_at]
    sections = [
        "\n".join(filter(None, [headline(job), placement(job), checkpoint(job), *warned])),
        last_lines(job),
        _tasks(job.status.tasks, notices) if job.status.tasks else None,
        _attempts(attempts) if attempts else None,
        facts(job),
    ]
    return "\n\n".join(filter(None, sections))
