"""The queue, driven as the controller drives it, with a clock that the test moves."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import count

from jobkit.model import GPU
from jobkit.model.layout import Layout, Machine
from jobkit_ops import cells
from jobkit_ops.cells import hived
from jobkit_ops.cells.report import Report
from jobkit_platform.scheduler.placement.holdings import Occupancy, PlacedTask
from jobkit_platform.scheduler.placement.needs import UNIT, Demand, Node, Terms
from jobkit_platform.scheduler.placement.queue import Queue
from jobkit_platform.scheduler.placement.tickets import Request


def node(name, gpus=4, cpus=64, **details):
    return Node(name, {GPU: gpus * UNIT, "cpu": cpus * UNIT, "memory": UNIT << 39, "pods": 110 * UNIT}, **details)


def tasks(number, gpus, role="worker", most=None, cpus=1, **details):
    amounts = {GPU: gpus * UNIT, "cpu": int(cpus * UNIT), "pods": UNIT}
    return Demand(role, number, most or number, {name: n for name, n in amounts.items() if n}, **details)


def sweep(number, gpus, **details):
    """A group of tasks that start one by one."""
    return [tasks(1, gpus, most=number, one_by_one=True, **details)]


def hived_layout(config):
    return hived.read(Report(lambda where, message: f"{where}: {message}"), (), config).layout


def divided(shares=None, **gpus):
    """Nodes by name, with their GPUs, or their GPUs and model."""
    machines = [Machine(name, *(n if isinstance(n, tuple) else [n])) for name, n in gpus.items()]
    layout = cells.check_short_form(shares, machines).layout if shares else Layout.undivided(machines)
    return World(layout, [node(machine.name, machine.gpus) for machine in machines])


@dataclass
class Job:
    request: Request
    tasks: list = field(default_factory=list)
    since: float = 0
    stopping: bool = False


class World:
    def __init__(self, layout, nodes):
        self.now, self.layout, self.jobs, self._ages = 1000.0, layout, {}, count()
        self.nodes, self.foreign = {each.name: each for each in nodes}, {}
        self.restart()

    def restart(self):
        """A new scheduler, which knows only what the jobs' statuses say."""
        self.queue = Queue(lambda: self.now)
        for name in sorted(self.jobs):
            self._record(name)
        for each in self.nodes.values():
            self.queue.set_node(each)
        for pod, taken in self.foreign.items():
            self.queue.set_foreign(pod, *taken)
        self.queue.configure(self.layout)
        for job in self.jobs.values():
            self._ask(job)
        self.admit_all()

    def configure(self, layout):
        self.layout = layout
        self.queue.configure(layout)
        self.admit_all()

    def set_node(self, name, **changes):
        self.nodes[name] = replace(self.nodes[name], **changes)
        self.queue.set_node(self.nodes[name])
        self.admit_all()

    def set_foreign(self, pod, where, gpus):
        self.foreign[pod] = (where if gpus else None, {GPU: gpus * UNIT})
        self.queue.set_foreign(pod, *self.foreign[pod])
        self.admit_all()

    def submit(self, name, *demands, vc="default", user="ann", seconds=math.inf, admit=True, **terms):
        """Demands form one gang, unless they come in lists."""
        groups = list(demands) if isinstance(demands[0], list) else [list(demands)]
        request = Request(Terms(name, vc, user, **terms), (next(self._ages), ""), groups, seconds)
        self.jobs[name] = Job(request)
        self.queue.offer(request)
        if admit:
            self.admit_all()
        return self.where(name)

    def reprioritise(self, name, **terms):
        job = self.jobs[name]
        job.request = replace(job.request, terms=replace(job.request.terms, **terms))
        self._record(name)
        self._ask(job)
        self.admit_all()

    def halt(self, name):
        self.jobs[name].stopping = True
        self._ask(self.jobs[name])
        self._record(name)
        self.admit_all()

    def end(self, name):
        self.queue.withdraw(name)
        self.jobs[name].tasks = []
        self._record(name)
        del self.jobs[name]
        self.admit_all()

    def finish_halts(self):
        """The jobs that were told to stop have, and queue again. Returns their names."""
        names = self.stopping()
        for name in names:
            job = self.jobs[name]
            job.tasks, job.stopping = [], False
            self._record(name)
            self.queue.offer(job.request)
        self.admit_all()
        return names

    def admit_all(self):
        for _ in range(1000):
            if not (news := self.queue.admit()):
                return
            for name in sorted(news & self.jobs.keys()):
                self._take_turn(name, self.jobs[name])
        raise AssertionError("the queue never comes to rest")

    def _ask(self, job):
        """For the groups that have no tasks, and the rest of those that start one by one."""
        placed = Counter(task.demand.role for task in job.tasks)
        groups = [
            [replace(first, most=first.most - placed[first.role])] if first.one_by_one else [first, *others]
            for first, *others in job.request.groups
            if placed[first.role] < (first.most if first.one_by_one else 1)
        ]
        if groups and not job.stopping:
            self.queue.offer(replace(job.request, groups=groups))
        else:
            self.queue.withdraw(job.request.terms.job)

    def _take_turn(self, name, job):
        if job.tasks and self.queue.holdings.by_job[name].evicted_by:
            job.stopping = True
        self._ask(job)
        grant = self.queue.tickets[name].grant if name in self.queue.tickets else {}
        roles = {demand.role: demand for group in job.request.groups for demand in group}
        job.since = job.since if job.tasks else self.now
        job.tasks = job.tasks + [PlacedTask(roles[role], where) for role, nodes in grant.items() for where in nodes]
        found = self.queue.holdings.addresses(name, [(task.demand.role, task.node) for task in job.tasks])
        job.tasks = [task._replace(address=found[task.demand.role][task.node].pop(0)) for task in job.tasks]
        self._record(name)
        if grant:
            self.queue.withdraw(name)
            self._ask(job)

    def _record(self, name):
        job = self.jobs[name]
        self.queue.record(
            Occupancy(job.request.terms, job.tasks, job.since, job.since + job.request.seconds, job.stopping)
        )

    def where(self, name):
        return sorted(task.node for task in self.jobs[name].tasks)

    def running(self):
        return {name for name, job in self.jobs.items() if job.tasks}

    def stopping(self):
        return {name for name, job in self.jobs.items() if job.stopping}

    def borrows(self, name):
        return self.queue.holdings.by_job[name].borrowing

    def reason(self, name):
        return self.queue.tickets[name].wait.reason

    def outlook(self):
        return {ticket.request.terms.job: (position, start) for ticket, position, start in self.queue.outlook()}
