"""Watches jobs and users' wishes, fills each user's outbox, and delivers what it holds."""

import asyncio
import base64
import json
import logging
import sys
import time
from collections import defaultdict
from contextlib import suppress

from jobkit.errors import InvalidJob, NotFound
from jobkit.model import SYSTEM_NAMESPACE, Json, elastic, jobs_path
from jobkit.model.notifications import KEY, MAX_DESTINATIONS, NAME, Message, Outbox, Outcome, Wishes
from jobkit.model.quantities import seconds
from jobkit_platform.common.informer import Informer
from jobkit_platform.common.kube import AsyncApi
from jobkit_platform.common.work import WorkQueue
from jobkit_platform.notifier import outbox as rules
from jobkit_platform.notifier.events import Event, events_of, events_of_node

log = logging.getLogger(__name__)
WORKERS, MAX_SENDERS, SEND_SECONDS = 4, 8, 45
FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 5, 600
# Users can write anything in their own objects.
DAMAGE = (InvalidJob, LookupError, ValueError, TypeError)
# This is a user's namespace, and the id of one of their destinations.
Route = tuple[str, str]


def _without_templates(job: Json) -> None:
    """Little of a job is needed, and there may be tens of thousands."""
    for role in job["spec"].get("roles", ()):
        main = role["template"]["spec"]["containers"][0]
        role["template"] = {"spec": {"containers": [{"resources": main.get("resources") or {}}]}}
        role.pop("variables", None)
    job["metadata"].pop("annotations", None)


class Notifier:
    def __init__(self, api: AsyncApi, settings: Json) -> None:
        self._api, self._settings = api, settings
        self._work = WorkQueue(self._reconcile)
        self._wishes = Informer(api, f"/api/v1/secrets?fieldSelector=metadata.name={NAME}", self._wishes_changed)
        self._jobs = [
            Informer(api, jobs_path(), self._job_changed, _without_templates),
            Informer(api, f"/apis/{elastic.API_VERSION}/{elastic.PLURAL}", self._job_changed, optional=True),
        ]
        self._nodes = Informer(api, "/api/v1/nodes", self._node_changed, lambda node: node.pop("status", None))
        # These events and outcomes are not yet in an outbox. An event stays here although its job is removed.
        self._events: defaultdict[str, dict[str, tuple[Event, list[str]]]] = defaultdict(dict)
        self._outcomes: dict[Route, Outcome] = {}
        self._sending: dict[Route, asyncio.Task[None]] = {}
        # This holds when a destination that has failed is tried again, and the pause until then.
        self._retries: dict[Route, tuple[float, float]] = {}
        self._senders = asyncio.Semaphore(MAX_SENDERS)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for informer in (self._wishes, *self._jobs, self._nodes):
                tasks.create_task(informer.run())
                await informer.loaded.wait()
            await self._work.run(WORKERS)

    def _wishes_changed(self, old: Json | None, new: Json | None) -> None:
        self._work.add((new or old or {})["metadata"]["namespace"])

    def _job_changed(self, old: Json | None, new: Json | None) -> None:
        if not new or f"{(namespace := new['metadata']['namespace'])}/{NAME}" not in self._wishes.items:
            return
        with suppress(*DAMAGE):
            job = elastic.as_job(new)
            earlier = {event.key for event in events_of(elastic.as_job(old))} if old else set()
            for event in (event for event in events_of(job) if event.key not in earlier):
                self._events[namespace][event.key] = event, job.spec.notify
                self._work.add(namespace)

    def _node_changed(self, old: Json | None, new: Json | None) -> None:
        """The operators' addresses and outbox are in the platform's own namespace."""
        earlier = {event.key for event in events_of_node(old)} if old else set()
        for event in (event for event in events_of_node(new) if event.key not in earlier) if new else ():
            self._events[SYSTEM_NAMESPACE][event.key] = event, []
            self._work.add(SYSTEM_NAMESPACE)

    async def _reconcile(self, namespace: str) -> None:
        path = f"/api/v1/namespaces/{namespace}/configmaps/{NAME}"
        try:
            secret = self._wishes.items[f"{namespace}/{NAME}"]
            wishes = Wishes.from_json(json.loads(base64.b64decode(secret["data"][KEY])))
            wishes.destinations, wishes.tried = wishes.destinations[:MAX_DESTINATIONS], wishes.tried[:MAX_DESTINATIONS]
            stored = await self._api.call("GET", path)
        except (NotFound, *DAMAGE):
            self._events.pop(namespace, None)
            return
        box = Outbox(since=seconds(secret["metadata"]["creationTimestamp"]))
        with suppress(*DAMAGE):
            box = Outbox.from_json(json.loads(stored["data"][KEY]))
        events = dict(self._events[namespace])
        outcomes = {route: outcome for route, outcome in self._outcomes.items() if route[0] == namespace}
        for route, outcome in outcomes.items():
            rules.record(box, route[1], outcome)
        rules.accept(box, wishes, events.values(), time.time())
        if (data := {KEY: json.dumps(box.to_json(), ensure_ascii=False)}) != stored.get("data"):
            await self._api.call("PUT", path, stored | {"data": data})
        for key in events:
            del self._events[namespace][key]
        for route in outcomes:
            del self._outcomes[route], self._sending[route]
        for destination in (*wishes.destinations, *wishes.tried):
            if message := next((message for message in box.messages if destination.id in message.owed), None):
                self._send_when_due((namespace, destination.id), destination.address, message)

    def _send_when_due(self, route: Route, address: str, message: Message) -> None:
        """Each destination gets one message at a time, in order."""
        left = 0 if rules.is_test(message) else self._retries.get(route, (0, 0))[0] - time.monotonic()
        if left > 0:
            self._work.add_after(route[0], left)
        elif route not in self._sending:
            self._sending[route] = asyncio.create_task(self._send(route, address, message))

    async def _send(self, route: Route, address: str, message: Message) -> None:
        try:
            async with self._senders:
                error = await self._run_sender({"address": address, "message": message.to_json(), **self._settings})
        except OSError as problem:
            error = f"The notifier could not start its sender: {problem}"
        if error:
            log.warning("%s: a message was not delivered. %s", route[0], error)
            pause = min(2 * self._retries.get(route, (0, FIRST_RETRY_SECONDS / 2))[1], LAST_RETRY_SECONDS)
            self._retries[route] = time.monotonic() + pause, pause
        else:
            self._retries.pop(route, None)
        self._outcomes[route] = Outcome(message.key, time.time(), error)
        self._work.add(route[0])

    async def _run_sender(self, order: Json) -> str:
        """A process of its own can be ended whatever a receiver does, and gives its memory back."""
        pipe, command = asyncio.subprocess.PIPE, (sys.executable, "-m", "jobkit_platform.notifier.sending")
        sender = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe)
        try:
            said, _ = await asyncio.wait_for(sender.communicate(json.dumps(order).encode()), SEND_SECONDS)
        except TimeoutError:
            sender.kill()
            await sender.wait()
            return f"It did not answer within {SEND_SECONDS} s."
        return (said.decode().strip() or "The sender crashed.") if sender.returncode else ""
