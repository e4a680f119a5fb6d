"""Users' jobs on the lab, each with the end that it should reach, under the referee's eye."""

import random
import shutil
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from jobkit.api import Api
from jobkit.errors import JobkitError
from jobkit.formats import load
from jobkit.model import UID_LABEL, jobs_path
from jobkit.model.job import Job
from jobkit.model.status import PLACED
from jobkit_ops.lab.layout import LAB, SHARED
from tests.lab.faults import referee as rules
from tests.lab.faults.referee import Referee, Violation

NAMESPACE, WORKERS = "user-demo", ("worker1", "worker2")
TRAINER = Path(__file__).with_name("trainer")
# A job that nothing has happened to for this long is taken to be stuck.
PATIENCE_SECONDS = 180


@dataclass
class End:
    phase: str = "Succeeded"
    reason: str | None = None
    retries: int = 0
    removed: bool = False
    late_notes: int = 0


class Arena:
    def __init__(self, lab, dice):
        # Its own dice, as a proxy throws the test's from another thread.
        self.lab, self.dice, self.client = lab, random.Random(dice.random()), lab.client
        self.admin = Api(str(LAB / "admin.kubeconfig"), NAMESPACE)
        claim = self.admin.call("GET", f"/api/v1/namespaces/{NAMESPACE}/persistentvolumeclaims/jobkit-volume")
        volume = self.admin.call("GET", f"/api/v1/persistentvolumes/{claim['spec']['volumeName']}")
        self.volume_on_hosts = Path(volume["spec"]["hostPath"]["path"])
        self.volume = SHARED / self.volume_on_hosts.relative_to("/mnt/shared")
        self.referee = Referee(self.admin, NAMESPACE)
        self.patience = PATIENCE_SECONDS
        self.ends, self._accepted, self._prefix = {}, {}, f"f{uuid.uuid4().hex[:6]}"

    def enrol(self):
        """The name for a new job that runs the trainer."""
        name = f"{self._prefix}-{len(self.ends)}"
        self.ends[name] = End()
        self._journal(name).parent.mkdir(parents=True)
        self._journal(name).touch()
        return name

    def prepare(self, *flags, tasks=1, gpus=0, on=None, **settings):
        """The submission of a trainer, which is yet to be sent."""
        name = self.enrol()
        sizes = {"replicas": tasks, "gpus": gpus, "cpus": "0.05", "memory": "200Mi"}
        submission = load(TRAINER, name=name, command=["python", "train.py", *map(str, flags)], **sizes | settings)
        pod = submission.resource["spec"]["roles"][0]["template"]["spec"]
        del pod["containers"][0]["resources"]["limits"]["cpu"]
        if on:
            pod["nodeSelector"] = {"kubernetes.io/hostname": on}
        return submission

    def accept(self, job):
        self._accepted[job.name] = job
        return job.name

    def submit(self, *flags, **settings):
        return self.accept(self.client.submit(self.prepare(*flags, **settings)))

    def job(self, name):
        """As the referee last saw it."""
        return Job(self.referee.jobs[name]) if name in self.referee.jobs else self._accepted[name]

    def folder(self, name):
        return self.volume / self._accepted[name].folder

    def nodes(self, name):
        return [task.node for task in self.job(name).status.tasks]

    def _journal(self, name):
        return self.volume / "faults" / name / "journal"

    def journal(self, name):
        return rules.read_journal(self._journal(name))

    def until(self, condition, what, rule=rules.RIGHT_END):
        """The rules are checked all the while."""
        deadline = time.monotonic() + self.patience
        while True:
            result = condition()
            self.judge()
            if result:
                return result
            if time.monotonic() > deadline:
                seen = {name: self.job(name).status.message for name in self._accepted}
                raise Violation(rule, f"Gave up waiting for {what}. The jobs: {seen}")
            time.sleep(0.1)

    def judge(self):
        if self.referee.violations:
            raise self.referee.violations[0]
        for name in self._accepted:
            rules.judge_journal(name, self.journal(name), self.ends[name].late_notes)
            seen = self.referee.incarnations.get(name) and name not in self.referee.jobs
            if seen and not self.ends[name].removed:
                raise Violation(rules.NO_JOB_LOST, f"{name} is gone, and nobody removed it.")
            if (job := self.job(name)).finished and job.phase != self.ends[name].phase and job.phase != "Killed":
                raise Violation(rules.RIGHT_END, f"{name} is {job.phase}: {job.status.message}")

    def trains(self, name, attempt=1):
        """Waits for new steps of this attempt or a later one."""
        known = len(self.journal(name))

        def steps():
            return sum(entry.event == "saved" and entry.attempt >= attempt for entry in self.journal(name)[known:])

        self.until(lambda: steps() >= 4, f"{name} to train in attempt {attempt}")

    def reaches(self, name, *states):
        self.until(lambda: {self.job(name).phase, self.job(name).status.reason} & set(states), f"{name}: {states}")

    def finish(self, *names):
        for name in names:
            self._journal(name).with_name("finish").touch()

    def hold(self, name, moment):
        """Its ranks stand still in the middle of their next save, or of the one in a halt."""
        self._journal(name).with_name("hold").write_text(moment)

    def is_held(self, name):
        self.until(lambda: any(entry.event == "held" for entry in self.journal(name)), f"{name} to stand still")

    def release(self, name):
        self._journal(name).with_name("hold").unlink(missing_ok=True)

    def kill(self, name):
        self.ends[name].phase = "Killed"
        self.client.kill(name, wait=False)

    def spanning_gang(self):
        """Two tasks on two hosts, which would also fit on either."""
        fillers = [self.submit(gpus=2, on=worker) for worker in WORKERS]
        for filler in fillers:
            self.reaches(filler, "Starting", "Running")
        gang = self.submit(tasks=2, gpus=2)
        self.trains(gang)
        self.finish(*fillers)
        for filler in fillers:
            self.reaches(filler, "Succeeded")
        assert sorted(self.nodes(gang)) == list(WORKERS)
        return gang

    def busy_spell(self):
        """Jobs that want more than there is queue, train, halt, resume, preempt and are killed."""
        first = self.submit(tasks=2, gpus=self.dice.choice([3, 4]))
        self.trains(first)
        second = self.submit(tasks=self.dice.choice([1, 2]), gpus=self.dice.choice([2, 4]))
        self.reaches(second, "NoRoom")
        self.client.halt(first, wait=False)
        self.trains(second)
        self.client.resume(first)
        urgent = self.submit(tasks=2, gpus=4, priority=5)
        self.trains(urgent)
        self.dice.choice([self.kill, self.finish])(urgent)
        self.finish(first, second)
        self.until(lambda: all(self.job(name).finished for name in (first, second, urgent)), "the jobs to end")

    def settle(self):
        """Lets every job end, and checks the rules that only the end can show."""
        self.finish(*self._accepted)
        present = [name for name in self._accepted if not self.ends[name].removed]
        self.until(lambda: all(self.job(name).finished for name in present), "every job to end")
        stored = {job.name: job for job in self.client.jobs() if job.name.startswith(self._prefix)}
        if {name: job.uid for name, job in stored.items()} != {name: self._accepted[name].uid for name in present}:
            raise Violation(rules.NO_JOB_LOST, f"Accepted: {present}. Stored: {list(stored)}.")
        for name, end in self.ends.items():
            if self.referee.incarnations[name] - {self._accepted[name].uid if name in self._accepted else ""}:
                raise Violation(rules.NO_JOB_LOST, f"{name} was created more often than it was accepted.")
            if name in stored:
                self._judge_end(stored[name], end)
        self.until(lambda: not self._pods(), "the pods to go", rules.NO_CELL_LEAKED)
        for name in self._accepted:
            saved = rules.judge_journal(name, self.journal(name), self.ends[name].late_notes)
            rules.judge_checkpoints(name, self.folder(name), saved)
        whole = self.submit(tasks=2, gpus=4)
        self.until(lambda: self.job(whole).phase in PLACED, "a job to get every GPU", rules.NO_CELL_LEAKED)

    def _judge_end(self, job, end):
        found = job.phase, job.status.reason, job.status.retries
        if found != (end.phase, end.reason or found[1], end.retries):
            raise Violation(rules.RIGHT_END, f"{job.name} should end as {end}, not {found}: {job.status.message}")
        finished = {entry.rank for entry in self.journal(job.name) if entry.event == "finished"}
        if job.phase == "Succeeded" and len(finished) != job.spec.roles[0].replicas:
            raise Violation(rules.RIGHT_END, f"{job.name} is Succeeded, but only ranks {finished} had finished.")

    def _pods(self):
        return [pod for pod in self.referee.pods.values() if UID_LABEL in pod["metadata"].get("labels", {})]

    def clear(self):
        self.referee.stop()
        for job in self.lab.client.jobs():
            with suppress(JobkitError):
                if job.name.startswith(self._prefix):
                    self.admin.call("DELETE", f"{jobs_path(NAMESPACE)}/{job.name}")
        path, deadline = f"/api/v1/namespaces/{NAMESPACE}/pods", time.monotonic() + PATIENCE_SECONDS
        while self.admin.call("GET", path, labelSelector=UID_LABEL)["items"] and time.monotonic() < deadline:
            time.sleep(0.1)
        for folder in self.volume.glob(f"*/{self._prefix}-*"):
            shutil.rmtree(folder, ignore_errors=True)
