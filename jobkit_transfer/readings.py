"""What a job's tasks use and do: now, from the agents of their nodes, and over time, from the volume."""

import json
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from jobkit.api import Api
from jobkit.errors import JobkitError
from jobkit.model import Json
from jobkit.model.job import Job
from jobkit.model.volume import STATS_SUFFIX, SUPERVISOR
from jobkit_transfer import tasks
from jobkit_transfer.file_service import FileService

AT_ONCE = 16
NO_AGENT = "The agent of its node does not answer. Your operator can check that with `jobkit cluster doctor`."
POINT_NUMBERS = ("time", "seconds", "cpuCores", "memoryBytes", "gpuPercent", "gpuWatts", "gpuMemoryBytes")


def ask(api: Api, job: Job, question: str, task: str | None = None) -> list[Json]:
    """Ask each running task for its `reading` or its `stacks`. One that cannot answer has an `error`."""
    from jobkit_transfer.terminal import output_of

    def answer(pod: Json) -> Json:
        place = pod["metadata"]["name"], pod["spec"]["containers"][0]["name"]
        try:
            return json.loads(output_of(api, *place, [*SUPERVISOR, question])) or {"error": NO_AGENT}
        except JobkitError as error:
            return {"error": str(error)}
        except ValueError:
            return {"error": "It did not answer. It may be ending, or its volume may be away."}

    running = tasks.running_tasks(api, job, task)
    with ThreadPoolExecutor(AT_ONCE) as pool:
        answers = pool.map(answer, [pod for _, pod in running])
        return [{"name": it.name, "node": it.node} | found for (it, _), found in zip(running, answers, strict=True)]


def history(volume: FileService, job: Job, task: str | None = None) -> list[Json]:
    """Return the points of each task and attempt. A point sums up the `seconds` before its `time`."""
    offsets: dict[str, int] = {}
    question = {"folder": job.folder, "offsets": offsets, "pattern": f"*/*{STATS_SUFFIX}", "tail": None}
    texts: defaultdict[str, str] = defaultdict(str)
    reply = {"more": True}
    while reply["more"]:
        for chunk in (reply := volume.ask("POST /logs", question))["chunks"]:
            offsets[chunk["log"]] = chunk["offset"]
            texts[chunk["log"]] += chunk["data"]
    found = []
    for path, text in texts.items():
        attempt, name = path.removesuffix(STATS_SUFFIX).split("/")
        if task in (None, name, name.rpartition("-")[0]):
            found.append(
                {"name": name, "attempt": int(attempt), "points": list(filter(None, map(_point, text.splitlines())))}
            )
    return found


def _point(line: str) -> Json | None:
    """A line is cut short if its host lost power or its volume was full."""
    with suppress(ValueError, TypeError):
        point = json.loads(line)
        numbers = {key: point[key] for key in POINT_NUMBERS if key in point and 0 <= point[key] < 1e18}
        return numbers if numbers.keys() >= {"time", "seconds"} else None
    return None
