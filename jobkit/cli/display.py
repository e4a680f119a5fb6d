"""Jobs as text. Plain columns, so that grep and awk work on them."""

import time
from collections import Counter
from collections.abc import Sequence

from jobkit.model import GPU, Json
from jobkit.model.advice import advice, blamed_task
from jobkit.model.elastic import ElasticJob
from jobkit.model.job import Job, gpus_per_task, main_container, sized, task_name
from jobkit.model.quantities import container_requests, seconds
from jobkit.model.shapes import Size
from jobkit.model.volume import VOLUME

MAX_TASKS_SHOWN = 16


def table(rows: Sequence[Sequence[object]]) -> str:
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def span(length: float) -> str:
    unit, size = next((pair for pair in (("d", 86400), ("h", 3600), ("m", 60)) if length >= 2 * pair[1]), ("s", 1))
    return f"{max(0, int(length // size))}{unit}"


def age(stamp: str) -> str:
    return span(time.time() - seconds(stamp))


def _start(place: Json, lead: str) -> str:
    return lead + span(seconds(place["estimatedStart"]) - time.time()) if "estimatedStart" in place else ""


def _borrows(job: Job) -> bool:
    return bool(job.status.get("allocation", {}).get("borrowing"))


def standing(job: Job) -> str | None:
    if place := job.status.get("queue"):
        return f"It is number {place['position']} in line{_start(place, '. By the time limits, it starts in about ')}."
    return "It runs on borrowed hardware, and halts if an owner needs that." if _borrows(job) else None


def job_list(jobs: list[Job]) -> str:
    rows: list[Sequence[object]] = [("NAME", "PHASE", "TASKS", "GPUS", "ATTEMPT", "AGE", "REASON")]
    for job in jobs:
        tasks, roles = job.status.get("tasks", []), job.roles
        sizes = Counter(task["role"] for task in tasks) or {name: role["replicas"] for name, role in roles.items()}
        running = sum(task["state"] == "Running" for task in tasks)
        gpus = sum(size * gpus_per_task(roles[name]) for name, size in sizes.items())
        reason = job.status.get("reason", "")
        created = age(job.resource["metadata"]["creationTimestamp"])
        shown = "" if reason in (job.phase, "Completed") else reason
        if place := job.status.get("queue"):
            shown += f" (#{place['position']}{_start(place, ', in ')})"
        elif _borrows(job):
            shown = f"{shown} (borrowing)".lstrip()
        elif isinstance(job, ElasticJob):
            shown = f"{shown} (elastic, {max(0, job.status['attempt'] - 1)} restarts)".lstrip()
        rows.append(
            (
                job.name,
                job.phase,
                f"{running}/{sum(sizes.values())}",
                gpus,
                job.status.get("attempt", 0),
                created,
                shown,
            )
        )
    return table(rows)


def headline(job: Job) -> str:
    return f"{job.name} is {job.phase}. {job.status.get('message', 'The scheduler has not seen it yet.')}"


def checkpoint(job: Job) -> str | None:
    attempts = job.status.get("attempts", [])
    if attempts and "unfinished" in attempts[-1]:  # the warning says what there is
        return None
    saved = max((attempt.get("checkpointTime", "") for attempt in attempts), default="")
    return f"The newest checkpoint was written {age(saved)} ago." if saved else None


def warnings(job: Job) -> list[str]:
    return [f"warning: {warning['message']}" for warning in job.status.get("warnings", [])]


def last_lines(job: Job) -> str | None:
    """Of the task that made the job fail, and then what to do about it."""
    if said := job.status.get("serving", {}).get("failed", {}).get("lastLines"):
        return "\n".join(["Its last lines:", *(f"  {line}" for line in said.splitlines())])
    task = blamed_task(job)
    lines = [f"  {line}" for line in task.get("lastLines", "").splitlines()]
    said = "\n".join([f"Last lines of {task_name(task)}:", *lines]) if lines else None
    return "\n\n".join(filter(None, [said, advice(job)])) or None


def _tasks(tasks: list[Json], notices: dict[str, str]) -> str:
    shown = sorted(tasks, key=lambda task: task["state"] not in ("Failed", "Lost", "Pending"))[:MAX_TASKS_SHOWN]
    rows: list[Sequence[object]] = [("TASK", "STATE", "NODE", "EXIT", "RESTARTS", "")]
    for task in (task for task in tasks if task in shown):
        detail = task.get("message") or notices.get(task_name(task), "")
        rows.append(
            (
                task_name(task),
                task["state"],
                task.get("node", "-"),
                task.get("exitCode", "-"),
                task.get("restarts", 0),
                detail,
            )
        )
    hidden = len(tasks) - len(shown)
    return table(rows) + (f"\n… and {hidden} more; see -o json" if hidden else "")


def _attempts(attempts: list[Json]) -> str:
    rows: list[Sequence[object]] = [("ATTEMPT", "STARTED", "LASTED", "OUTCOME")]
    for attempt in attempts:
        ended = seconds(attempt["endedAt"]) if "endedAt" in attempt else time.time()
        lasted = span(ended - seconds(attempt["startedAt"]))
        rows.append((attempt["number"], f"{age(attempt['startedAt'])} ago", lasted, attempt.get("message", "")))
    return table(rows)


def _size(role: Json) -> str:
    asked = container_requests(main_container(role))
    return str(Size(*(float(asked.get(name, 0)) for name in (GPU, "cpu", "memory"))))


def job_status(job: Job, notices: dict[str, str]) -> str:
    status = job.status
    facts = [("Name:", job.spec["displayName"])] if "displayName" in job.spec else []
    if isinstance(job, ElasticJob):
        bounds = job.resource["spec"]
        facts.append(
            ("Elastic:", f"from {bounds.get('minReplicas', 0)} to {bounds.get('maxReplicas', 'any')} replicas")
        )
    else:
        facts.append(("Virtual cluster:", f"{job.spec['virtualCluster']}, at priority {job.spec['priority']}"))
    facts += [(f"Each {name}:", _size(sized(role, status))) for name, role in job.roles.items()]
    facts.append(("Files:", f"{VOLUME}/{job.folder}"))
    facts += [("Image:", image) for image in sorted({each["image"] for each in status.get("images", {}).values()})]
    sections = [
        "\n".join(filter(None, [headline(job), standing(job), checkpoint(job), *warnings(job)])),
        last_lines(job),
        status.get("tasks") and _tasks(status["tasks"], notices),
        status.get("attempts") and _attempts(status["attempts"]),
        table(facts),
    ]
    return "\n\n".join(filter(None, sections))
