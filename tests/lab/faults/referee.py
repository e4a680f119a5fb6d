"""The rules that no fault may break. It takes the scheduler's word for nothing that it can see for itself."""

import hashlib
import re
import threading
import time
from collections import Counter, defaultdict
from contextlib import suppress
from typing import NamedTuple

from jobkit.errors import JobkitError
from jobkit.model import UID_LABEL, jobs_path
from jobkit.model.job import Job
from jobkit.model.spec import RoleSpec
from jobkit.model.status import PLACED

GPUS_PER_WORKER = 4
NO_JOB_LOST = "no accepted job is lost or duplicated"
ONE_WRITER = "two attempts never write at once"
NO_CELL_TWICE = "no cell is given twice"
NO_CELL_LEAKED = "no cell is leaked"
INTACT = "a saved checkpoint is intact"
RIGHT_END = "every job reaches the end that it should"


class Violation(AssertionError):
    def __init__(self, rule, detail):
        super().__init__(f"Broken: {rule}. {detail}")
        self.rule = rule


class Entry(NamedTuple):
    event: str
    attempt: int
    rank: int
    step: int


def read_journal(path):
    lines = (line.split() for line in path.read_text().rpartition("\n")[0].splitlines())
    return [Entry(event, *map(int, numbers)) for event, *numbers in lines]


def judge_journal(name, entries, late_notes=0):
    """`late_notes`: a frozen task may have saved just before it froze, and note that only when it wakes."""
    newest, saved, starts, late = 0, Counter(), Counter(), 0
    for entry in entries:
        newest = max(newest, entry.attempt)
        # A frozen task that wakes finds its successor's checkpoint, as it should.
        if entry.event == "overwritten" and not (late_notes and entry.attempt < newest):
            raise Violation(ONE_WRITER, f"{name} found another's checkpoint in place of its own: {entry}")
        if entry.event == "damaged":
            raise Violation(INTACT, f"{name} could not load its checkpoint: {entry}")
        if entry.event == "start":
            starts[entry.attempt, entry.rank] += 1
            if starts[entry.attempt, entry.rank] > 1:
                raise Violation(NO_JOB_LOST, f"A task of {name} ran twice: {entry}")
            if entry.step < saved[entry.rank]:
                raise Violation(INTACT, f"{name} had saved step {saved[entry.rank]}, and then: {entry}")
        if entry.event == "saved":
            if entry.attempt < newest and (late := late + 1) > late_notes:
                raise Violation(ONE_WRITER, f"{name} saved after attempt {newest} had started: {entry}")
            saved[entry.rank] = max(saved[entry.rank], entry.step)
    return saved


def judge_elements(name, entries, runs):
    """`runs` says how often each element should have run. An entry's rank is its element's index."""
    for index, count in runs.items():
        own = [entry for entry in entries if entry.rank == index]
        if [entry.event for entry in own] != ["failed"] * (count - 1) + ["finished"]:
            raise Violation(NO_JOB_LOST, f"Element {index} of {name} should have run {count} time(s), not so: {own}")


def judge_autosaves(name, log_before, log_after):
    """A stock trainer announces a save once it is whole."""
    saved = max(map(int, re.findall(r"(?:periodic save|halted and saved) at step (\d+)", log_before)))
    resumed = re.search(r"resuming from step (\d+)", log_after)
    if not resumed or int(resumed[1]) < saved:
        raise Violation(INTACT, f"{name} had saved step {saved}, and then said:\n{log_after[:2000]}")


def judge_checkpoints(name, folder, saved):
    for rank, step in saved.items():
        path = folder / f"checkpoints/rank-{rank}"
        checksum, _, state = (path.read_bytes() if path.exists() else b"").partition(b"\n")
        if hashlib.sha256(state).hexdigest().encode() != checksum or int(state.split()[1]) < step:
            raise Violation(INTACT, f"{name}'s rank {rank} had saved step {step}, and its file does not hold that.")


class Referee:
    """Follows every version of the namespace's jobs and pods."""

    def __init__(self, api, namespace):
        self._api, self._stopped = api, False
        self.violations = []
        self.jobs, self.pods = {}, {}
        # Name -> the uids that it has had.
        self.incarnations = defaultdict(set)
        pods = f"/api/v1/namespaces/{namespace}/pods"
        for arguments in ((jobs_path(namespace), "jobs", self._judge_jobs), (pods, "pods", self._judge_pods)):
            threading.Thread(target=self._follow_or_object, args=arguments, daemon=True).start()

    def stop(self):
        self._stopped = True

    def _follow_or_object(self, *arguments):
        """A referee that had died unnoticed would see no rule broken."""
        try:
            self._follow(*arguments)
        except Exception as error:
            self.violations.append(error)

    def _follow(self, path, kind, judge):
        def show(items):
            setattr(self, kind, items)
            judge(items.values())

        while not self._stopped:
            with suppress(JobkitError):
                listing = self._api.call("GET", path)
                show({item["metadata"]["name"]: item for item in listing["items"]})
                for event in self._api.watch(path, resourceVersion=listing["metadata"]["resourceVersion"]):
                    if self._stopped or event["type"] == "ERROR":
                        break
                    items, name = dict(getattr(self, kind)), event["object"]["metadata"]["name"]
                    items[name] = event["object"]
                    if event["type"] == "DELETED":
                        del items[name]
                    show(items)
                continue
            time.sleep(0.2)

    def _judge_jobs(self, resources):
        given = Counter()
        for job in map(Job, resources):
            self.incarnations[job.name].add(job.uid)
            for task in job.status.tasks if job.phase in PLACED else []:
                if task.state in ("Pending", "Running"):
                    given[task.node] += job.roles[task.role].gpus
        self._judge_load("The jobs' statuses", given)

    def _judge_pods(self, pods):
        given, attempts = Counter(), defaultdict(set)
        for pod in pods:
            labels, states = pod["metadata"].get("labels", {}), pod["status"].get("containerStatuses", [])
            if UID_LABEL in labels and not any("terminated" in container["state"] for container in states):
                (terms,) = pod["spec"]["affinity"]["nodeAffinity"].values()
                (node,) = terms["nodeSelectorTerms"][0]["matchFields"][0]["values"]
                given[node] += RoleSpec("", pod).gpus
                attempts[labels["jobkit.dev/job"]].add(labels["jobkit.dev/attempt"])
        self._judge_load("The pods", given)
        for name, numbers in attempts.items():
            if len(numbers) > 1:
                self.violations.append(Violation(ONE_WRITER, f"{name} has pods of attempts {sorted(numbers)}."))

    def _judge_load(self, witness, given):
        for node, gpus in given.items():
            if gpus > GPUS_PER_WORKER:
                self.violations.append(Violation(NO_CELL_TWICE, f"{witness} take {gpus} GPUs of {node}."))
