"""Reconciles one job: observe, decide, ask for room, record, and only then act."""

import asyncio
import logging
import math
import time
from contextlib import suppress
from functools import partial

from jobkit.errors import JobkitError, NotFound, Unavailable
from jobkit.model import API_VERSION, KIND, Json
from jobkit.model.job import Job
from jobkit.model.status import HUNG, IDLE_GPUS, PLACED, Allocation, JobStatus, Phase
from jobkit_platform.common.config import Config
from jobkit_platform.common.image_access import PulledImages, pulled_by
from jobkit_platform.common.images import LOOKING_UP, ImagePinner
from jobkit_platform.common.kube import AsyncApi
from jobkit_platform.common.work import WorkQueue
from jobkit_platform.scheduler import expiry, retention
from jobkit_platform.scheduler.arrays import ElementControl
from jobkit_platform.scheduler.cluster import Cluster
from jobkit_platform.scheduler.health.readings import FRESH_SECONDS
from jobkit_platform.scheduler.health.watch import HealthWatch
from jobkit_platform.scheduler.lifecycle import demands, grace
from jobkit_platform.scheduler.lifecycle.attempt import Facts
from jobkit_platform.scheduler.lifecycle.builder import Builder
from jobkit_platform.scheduler.lifecycle.elements import ArrayBuilder
from jobkit_platform.scheduler.lifecycle.phases import StatusBuilder, Tenure
from jobkit_platform.scheduler.lifecycle.pod_names import live_tasks
from jobkit_platform.scheduler.placement import waits
from jobkit_platform.scheduler.placement.tickets import Request
from jobkit_platform.scheduler.pod_control import MALFORMED, PodControl
from jobkit_platform.scheduler.reporting import metrics
from jobkit_platform.scheduler.reporting.events import Events
from jobkit_platform.scheduler.reporting.publisher import Publisher, staleness

log = logging.getLogger(__name__)
WORKERS, JOBS_BETWEEN_PAUSES = 16, 200
FAILING_SECONDS = 10
# Each pod's event asks for a reconcile that reads and writes every task, so a large job rests in between.
LARGE_JOB_TASKS, TASKS_PER_SECOND = 128, 2000
# So does an array, whose status would otherwise be written at every change of every element.
ARRAY_REST_SECONDS, ELEMENTS_PER_SECOND, REFUSAL_SECONDS = 0.1, 25_000, 10


class Controller:
    def __init__(self, api: AsyncApi, config: Config) -> None:
        self._api, self._config = api, config
        self._work = WorkQueue(self._reconcile_or_give_way)
        self._cluster = Cluster(api, self._work.add)
        self._pulled = PulledImages()
        self._pods = PodControl(api, self._cluster, config, self._pulled)
        self._elements = ElementControl(api, self._cluster)
        self._images = ImagePinner(api)
        self._health = HealthWatch(api, self._cluster, config, self._work.add)
        self._publisher = Publisher(api, self._cluster, self._health, self._work.add)
        self._events = Events(api)
        self._failing_since: dict[str, float] = {}
        # At a start, these placed jobs showed nothing new, so the jobs that wait for an answer go before them.
        self._undisturbed: set[str] = set()

    async def run(self, elected: asyncio.Event) -> None:
        """Before it is elected it only reads, so that little is left to do when it is."""
        await self._cluster.meter.load(self._cluster.queue.fair_share)
        async with asyncio.TaskGroup() as tasks:
            known: dict[str, Job] = {}
            if not elected.is_set():
                for watch in await self._read_cluster(tasks):
                    watch.cancel()
                await self._put_back_all(but=known)
                await elected.wait()
            # Only a list that is read in our own term is sure to hold the last leader's last placement.
            await self._read_cluster(tasks)
            await self._put_back_all(but=known)
            known.clear()
            self._cluster.admitting = True
            log.info("scheduling %d jobs on %d nodes", len(self._cluster.jobs), len(self._cluster.hardware.machines))
            self._cluster.admit()
            self._work.put_last(self._undisturbed)
            self._undisturbed.clear()
            tasks.create_task(self._publisher.run())
            tasks.create_task(self._health.run())
            tasks.create_task(self._events.run())
            tasks.create_task(retention.enforce(self._api, self._config.keep_seconds))
            await self._work.run(WORKERS)

    async def _read_cluster(self, tasks: asyncio.TaskGroup) -> list[asyncio.Task[None]]:
        """List everything anew, and return the watches that follow it from there."""
        informers = [*self._cluster.informers, self._health.informer]
        for informer in informers:
            informer.loaded.clear()
        watches = [tasks.create_task(informer.run()) for informer in informers]
        for informer in informers:
            await informer.loaded.wait()
        self._cluster.hardware.apply()
        return watches

    async def _put_back_all(self, but: dict[str, Job]) -> None:
        """Every waiting job takes its place before any is admitted. `but` gains the jobs that have done so."""
        for uid in but.keys() - self._cluster.jobs.keys():
            self._cluster.queue.withdraw(uid)
        changed = [uid for uid, job in self._cluster.jobs.items() if but.get(uid) is not job]
        for number, uid in enumerate(changed):
            with suppress(Exception):  # Its own reconcile reports this. One job must not keep us from starting.
                but[uid] = self._cluster.jobs[uid]
                self._put_back(but[uid])
            if not number % JOBS_BETWEEN_PAUSES:
                await asyncio.sleep(0)

    def _put_back(self, job: Job) -> None:
        """A job that merely waits then needs no reconcile, so a long queue does not hold up new jobs after a start."""
        self._pulled.record(job.uid, job.namespace, job.status.pulled_images)
        self._undisturbed.discard(job.uid)
        if not job.finished and not job.spec.array:
            progress, _ = self._decide(job, admit=False)
            if job.status.queue and (ticket := self._cluster.queue.tickets.get(job.uid)):
                ticket.keeps_lead = job.status.queue.keeps_lead
            busy = job.phase in PLACED or progress.deadlines or self._cluster.pods_of[job.uid]
            if progress.status == job.status and not job.metadata.deletion_timestamp:
                if not busy:
                    self._work.discard(job.uid)
                elif job.phase in PLACED:
                    self._undisturbed.add(job.uid)

    async def _reconcile_or_give_way(self, uid: str) -> None:
        try:
            await self._reconcile(uid)
        except Exception:
            # Whatever ails this job, the room that it cannot take up goes to the next.
            if time.monotonic() - self._failing_since.setdefault(uid, time.monotonic()) > FAILING_SECONDS:
                await self._give_up_place(uid)
            raise
        self._failing_since.pop(uid, None)

    async def _give_up_place(self, uid: str) -> None:
        if uid in self._cluster.queue.tickets and (job := self._cluster.jobs.get(uid)):
            # A write that seemed to fail may have taken the room after all.
            stored = await self._api.call("GET", job.path)
            self._cluster.job_informer.remember(stored)
            self._cluster.queue.withdraw(uid)
            self._cluster.admit_soon()

    async def _reconcile(self, uid: str) -> None:
        if job := self._cluster.jobs.get(uid):
            if (size := len(job.status.tasks)) > LARGE_JOB_TASKS:
                self._work.rest(uid, size / TASKS_PER_SECOND)
            await self._pods.confirm_absences(job)
        job = self._cluster.jobs.get(uid)
        if job is None or job.metadata.deletion_timestamp:
            return await self._clean_up(uid)
        if job.spec.array:
            return await self._reconcile_array(job)
        progress, granted = self._decide(job)
        if progress.status != job.status:
            job = await self._record(job, progress.status)
        if granted:
            # The recorded status now holds the room. Whatever is still waiting keeps its place.
            self._cluster.queue.withdraw(uid)
            self._decide(self._cluster.jobs.get(uid, job), admit=False)
            self._cluster.admit_soon()
        await self._pods.remove_unwanted(uid, job, self._lost_nodes(uid))
        for deadline in filter(None, [*progress.deadlines, await self._pods.create_missing(job)]):
            self._work.add_after(uid, deadline - time.time())
        if job.phase in PLACED and job.status.reason in (HUNG, IDLE_GPUS):  # The mark goes if its agent falls silent.
            self._work.add_after(uid, FRESH_SECONDS)
        return await self._remove_if_expired(job)

    async def _reconcile_array(self, job: Job) -> None:
        elements = self._cluster.elements(job.uid)
        progress = ArrayBuilder(job, self._facts(job), elements)
        progress.advance()
        self._work.rest(job.uid, ARRAY_REST_SECONDS + len(progress.states) / ELEMENTS_PER_SECOND)
        if progress.due and not self._ready(job, progress):
            progress.due = []
        elif progress.due and (refusal := self._elements.refusals.get(job.uid)):
            progress.enter(progress.phase, "ElementRefused", f"The next element cannot be made: {refusal}")
        self._pulled.record(job.uid, job.namespace, progress.status.pulled_images)
        if progress.status != job.status:
            job = await self._record(job, progress.status)
        await self._elements.apply(job, progress, elements)
        if job.uid in self._elements.refusals:
            self._work.add_after(job.uid, REFUSAL_SECONDS if job.status.reason == "ElementRefused" else 0)
        await self._remove_if_expired(job)

    def _decide(self, job: Job, admit: bool = True) -> tuple[StatusBuilder, bool]:
        """Return the next status, and whether it takes up a grant of room."""
        queue, facts = self._cluster.queue, self._facts(job)
        progress = StatusBuilder(job, facts, self._tenure(job))
        progress.advance()
        self._note_pulls(job, progress.status, facts.pods)
        # The end of an attempt is recorded, and its reservations freed, before the next asks for any.
        ending = job.phase in PLACED and progress.phase not in PLACED
        wants_room = progress.wants_room and not ending and self._ready(job, progress)
        granted = False
        if request := self._request(job, progress) if wants_room else None:
            queue.offer(request)
            if admit:
                self._cluster.admit()
            ticket = queue.tickets[job.uid]
            if granted := bool(ticket.grant):
                progress.start(ticket.grant)
            elif progress.phase == Phase.QUEUED:
                reason, message = ticket.wait
                never = self._cluster.hardware.why_never(job) if reason == waits.TOO_LARGE else None
                progress.enter(Phase.QUEUED, reason, never or message)
        elif job.uid in queue.tickets:
            queue.withdraw(job.uid)
            self._cluster.admit_soon()
        self._describe_place(job.uid, progress.status)
        return progress, granted

    def _tenure(self, job: Job) -> Tenure | None:
        queue = self._cluster.queue
        if not (holding := queue.holdings.by_job.get(job.uid)):
            return None
        own, waiting = holding.terms, (ticket.request.terms for ticket in queue.tickets.values())
        # The queue is searched only for the rare job to which the answer matters.
        outranked = grace.is_raised(job.spec, job.status) and any(
            other.vc == own.vc and other.preempt and other.priority > own.priority for other in waiting
        )
        return Tenure(holding.borrowing, holding.evicted_by, self._config.preemption_grace_seconds, outranked)

    def _note_pulls(self, job: Job, status: JobStatus, pods: dict[str, Json]) -> None:
        pulled = set(status.pulled_images)
        for name, task in live_tasks(job).items():
            if name in pods:
                pulled |= pulled_by(job, task.role, status.images[task.role], pods[name], self._config)
        status.pulled_images = sorted(pulled)
        self._pulled.record(job.uid, job.namespace, status.pulled_images)

    def _describe_place(self, uid: str, status: JobStatus) -> None:
        """Set status.allocation for a job that holds hardware, and status.queue for one in line."""
        queue = self._cluster.queue
        status.allocation = None
        if (holding := queue.holdings.by_job.get(uid)) and (tasks := status.live_tasks):
            cells = queue.holdings.addresses(uid, ((task.role, task.node) for task in tasks))
            status.allocation = Allocation(holding.borrowing, {} if holding.borrowing else cells)
        if status.phase != Phase.QUEUED or status.reason not in waits.IN_LINE:
            status.queue = None
        elif (place := self._publisher.places.get(uid)) and staleness(status.queue, place):
            status.queue = place

    def _facts(self, job: Job) -> Facts:
        return Facts(
            now=time.time(),
            pods=dict(self._cluster.pods_of[job.uid]),
            lost_nodes=self._lost_nodes(job.uid),
            refusals=self._pods.refusals.get(job.uid, {}),
            predecessors=self._cluster.predecessors(job),
            start_timeout=self._config.start_timeout_seconds,
            observed=self._health.observed(job),
        )

    def _lost_nodes(self, uid: str) -> frozenset[str]:
        """Return those of the job's nodes that were deleted, have not been Ready for too long, or keep its pod."""
        job = self._cluster.jobs.get(uid)
        names = {task.node for task in live_tasks(job).values()} if job else set()
        names |= {pod["spec"]["nodeName"] for pod in self._cluster.pods_of[uid].values() if "nodeName" in pod["spec"]}
        lost = {name for name in names if name not in self._cluster.hardware.machines} - self._cluster.hardware.elastic
        silent = self._cluster.hardware.silent_since
        ends = [(name, silent[name] + self._config.node_lost_seconds) for name in names & silent.keys()]
        for pod in self._cluster.pods_of[uid].values() if self._health.health else ():
            if end := self._health.gives_up_at(pod):
                ends.append((pod["spec"]["nodeName"], end))
        for name, end in ends:
            if (left := end - time.time()) > 0:
                self._work.add_after(uid, left)
            else:
                lost.add(name)
        return frozenset(lost)

    def _ready(self, job: Job, progress: Builder) -> bool:
        """Check what can be checked before the job takes a place in the queue."""
        if progress.phase in PLACED:
            return True
        try:
            if images := self._images.pin(job, self._config, partial(self._work.add, job.uid)):
                progress.status.images = images
                return True
            if progress.status.reason != "RegistryUnavailable":
                progress.enter(Phase.QUEUED, *LOOKING_UP)
        except Unavailable as error:
            progress.enter(Phase.QUEUED, "RegistryUnavailable", str(error))
        except JobkitError as error:
            progress.enter(Phase.FAILED, "ImagePull" if isinstance(error, NotFound) else "InvalidTemplate", str(error))
        except MALFORMED as error:
            progress.enter(Phase.FAILED, "InvalidTemplate", f"A template is malformed: {error!r}")
        return False

    def _request(self, job: Job, progress: StatusBuilder) -> Request | None:
        try:
            if progress.phase not in PLACED:
                progress.status.shares = self._cluster.hardware.shares(job)
            groups = progress.groups()
        except MALFORMED as error:
            progress.enter(Phase.FAILED, "InvalidTemplate", f"A template is malformed: {error!r}")
            return None
        # A job that release 0.1.0 queued has only its time, and was there before all others.
        age = progress.status.queued_version, progress.status.queued_at
        return Request(demands.terms(job), age, groups, demands.longest_stay(job, progress.status))

    async def _record(self, job: Job, status: JobStatus) -> Job:
        """Write the status. That fails if the job has changed since it was read, so no decision rests on old news."""
        metadata = {"name": job.name, **job.preconditions}
        update = {"apiVersion": API_VERSION, "kind": KIND, "metadata": metadata, "status": status.to_json()}
        stored = await self._api.call("PUT", f"{job.path}/status", update)
        self._cluster.job_informer.remember(stored)
        written = Job(stored)
        self._events.observe(job, written)
        metrics.observe(job, written)
        if status.phase != job.phase or not job.status.history:
            log.info("%s/%s: %s. %s", job.namespace, job.name, status.phase, status.message)
        if status.phase not in PLACED:
            self._pods.forget(job.uid)
        if status.phase in (Phase.FAILED, Phase.HALTED):
            self._images.forget(job.uid)
        return written

    async def _remove_if_expired(self, job: Job) -> None:
        if not job.finished or job.spec.element:  # An element's outcome must first reach its array.
            return
        left = expiry.seconds_left(job, self._cluster.successors(job), self._config, time.time())
        if not left:
            with suppress(NotFound):
                await self._api.call("DELETE", job.path, {"preconditions": job.preconditions})
        elif left < math.inf:
            self._work.add_after(job.uid, left)

    async def _clean_up(self, uid: str) -> None:
        self._cluster.queue.withdraw(uid)
        self._pods.forget(uid)
        self._pulled.forget(uid)
        await self._elements.remove_all(uid)
        await self._pods.remove_unwanted(uid, None, self._lost_nodes(uid))
        if not self._cluster.pods_of[uid]:
            del self._cluster.pods_of[uid]
            self._cluster.release(uid)
        self._cluster.admit_soon()
