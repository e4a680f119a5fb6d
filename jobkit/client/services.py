"""Starting notebooks, TensorBoard and model servers, and reaching them."""

import threading
import time
from collections.abc import Collection
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING

import urllib3

from jobkit.api import Api
from jobkit.client import attachments
from jobkit.client.submitting import Submitter
from jobkit.errors import Conflict, InvalidJob, JobkitError, NotFound, TimedOut
from jobkit.model import GATEWAY, SERVICE_LABEL, SYSTEM_NAMESPACE, TOKENS, Json
from jobkit.model.job import Job, main_container
from jobkit.model.status import Phase
from jobkit.model.submission import Submission
from jobkit.progress import Progress

if TYPE_CHECKING:
    from jobkit.client import Client
    from jobkit.client.tunnel import Tunnel

ANSWER_SECONDS = 600
SUPPLIES = ("packages", "weights")
SETTLED = ("Serving", "UpdateFailed")


def _main(job: Job) -> Json:
    return main_container(next(iter(job.roles.values())))


def _live(job: Job) -> Json:
    release: Json = job.status.get("serving", {}).get("live", job.spec["serving"])
    return release


class Services:
    def __init__(self, client: "Client", api: Api, progress: Progress | None = None) -> None:
        self._client, self._api, self._progress = client, api, progress or Progress()

    def _existing(self, wanted: Job) -> Job | None:
        """The service of that name, unless it has ended for good."""
        try:
            job = self._client.get(wanted.name)
        except NotFound:
            return None
        if job.labels.get(SERVICE_LABEL) != wanted.labels[SERVICE_LABEL]:
            raise Conflict(f"There is already a job {job.name}, of another kind. Choose another --name.")
        if (job.finished and "live" not in job.status.get("serving", {})) or job.phase == Phase.KILLED:
            self._client.remove(job.name)
            return None
        return job

    def start(self, submission: Submission, keep: Collection[str] = ()) -> Job:
        """Submits or resumes it, and returns once it runs. What `keep` names stays as an existing one has it."""
        submission = replace(submission, resource=deepcopy(submission.resource))
        job = self._existing(wanted := Job(submission.resource))
        if job and [*self._differences(job, wanted, keep), *self._other_supplies(job, wanted, submission, keep)]:
            if job.phase != Phase.HALTED and job.labels[SERVICE_LABEL] == "notebook":
                raise Conflict(f"{job.name} is {job.phase} with other settings. Halt it first, or choose a --name.")
            self._client.sharing.check_fit(wanted)
            self._client.remove(job.name, force=True)
            job = None
        job = self._client.resume(job.name) if job else self._client.submit(submission)
        return self._client.wait(job.name, Phase.RUNNING)

    def _differences(self, job: Job, wanted: Job, keep: Collection[str]) -> list[str]:
        """First gives `wanted` the job's own image, vc, volumes or amount of a resource, where `keep` names those."""
        old, new = (next(iter(each.roles.values()))["template"]["spec"] for each in (job, wanted))
        own, main = _main(job), _main(wanted)
        if "volumes" in keep and "volumes" in old:
            new["volumes"], main["volumeMounts"] = old["volumes"], own["volumeMounts"]
        for kind, amounts in main["resources"].items():
            amounts.update({name: amount for name, amount in own["resources"][kind].items() if name in keep})
        if "vc" in keep:
            wanted.spec["virtualCluster"] = job.spec["virtualCluster"]
        if "image" in keep:
            main["image"] = own["image"]
        image = self._client.cluster().get("images", {}).get(main["image"], main["image"])
        same = {key: own.get(key) == main.get(key) for key in ("command", "resources", "volumeMounts")}
        same["image"] = own["image"].partition("@")[0] == image.partition("@")[0]
        same["virtual cluster"] = job.spec["virtualCluster"] == wanted.spec.get("virtualCluster", "default")
        return [key for key, is_same in same.items() if not is_same]

    def _other_supplies(self, job: Job, wanted: Job, submission: Submission, keep: Collection[str]) -> list[str]:
        """Gives `wanted` the submission's packages and weights. Where it has none, the job's own stay."""
        wanted.spec.update({field: job.spec[field] for field in SUPPLIES if field in job.spec})
        attachments.settle_images(wanted, self._client.cluster().get("images", {}))
        if "packages" in keep and job.phase != Phase.HALTED:
            # The user may only want the link again, from whichever folder they are in.
            if submission.requirements:
                self._progress.note(f"{job.name} is {job.phase}, so its packages stay as they are until it is halted.")
            submission = replace(submission, requirements=None, settles_packages=False)
        if "packages" in job.spec and not submission.settles_packages:
            own = _main(job)["image"]
            if own.partition("@")[0] == _main(wanted)["image"].partition("@")[0]:
                _main(wanted)["image"] = own
            else:
                self._progress.note(
                    f"{job.name}'s packages are for its old image. Name them again with --requirements."
                )
                del wanted.spec["packages"]
        Submitter(self._client, self._api, self._progress).supply(wanted, submission)
        return [field for field in SUPPLIES if job.spec.get(field) != wanted.spec.get(field)]

    def serve(self, submission: Submission, keep: Collection[str] = (), update: bool = True, wait: bool = True) -> Job:
        """Publishes the model, or makes it the next version. What `keep` names stays as the last version had it."""
        self._gateway()
        wanted = Job(deepcopy(submission.resource))

        def next_version(job: Job) -> Json:
            before = job.spec["serving"] | {"public": _live(job)["public"]}
            given = {key: value for key, value in wanted.spec["serving"].items() if key not in keep}
            return {"serving": before | given | {"version": before["version"] + 1}}

        if not (job := self._existing(wanted)):
            job = self._client.submit(submission)
        elif not update:
            raise Conflict(f"{job.name} serves a model already. Replace it with --name {job.name}, or name another.")
        elif differences := self._differences(job, wanted, keep):
            raise Conflict(f"An update cannot change {job.name}'s {differences[0]}. Remove it, or choose a --name.")
        else:
            self._client.change(job.name, next_version)
            job = self._client.resume(job.name)
        if not wait:
            return job
        return self._client.until(job, lambda it: it.up_to_date and (it.finished or it.status["reason"] in SETTLED))

    def token(self, job: Job) -> str | None:
        name = TOKENS.get(job.labels.get(SERVICE_LABEL, ""))
        found = (it["valueFrom"]["secretKeyRef"] for it in _main(job).get("env", []) if it["name"] == name)
        return next((self._api.secret(reference["name"], reference["key"]) for reference in found), None)

    def _gateway(self) -> Json:
        try:
            found: Json = self._api.call("GET", f"/api/v1/namespaces/{SYSTEM_NAMESPACE}/configmaps/{GATEWAY}")["data"]
        except NotFound as error:
            raise NotFound("This cluster has no gateway to serve models through. Ask your operator.") from error
        return found

    def endpoint(self, name: str) -> Json:
        """A served model's `url` and `token`, and the `ca` that vouches for the gateway, if it is no public one."""
        job, gateway = self._client.get(name), self._gateway()
        if "serving" not in job.spec:
            raise InvalidJob(f"{name} serves no model. Reach a port of it with `jobkit open {name}`.")
        url = f"{gateway['url']}{job.route}v1/models/{name}:predict"
        # While any replica answers without the token, the model is public.
        public = any(task["release"]["public"] for task in job.status.get("tasks", [])) or _live(job)["public"]
        return {"url": url, "token": self.token(job), "public": public, "ca": gateway["ca.crt"]}

    def open(self, name: str, port: int | None = None, task: str | None = None, local_port: int = 0) -> "Tunnel":
        """Starts a tunnel to a port that the job declares. Its `url` is the link; `shutdown` ends it."""
        from jobkit.client.tunnel import Tunnel

        job = self._client.get(name)
        ports = {
            declared["containerPort"]: role_name
            for role_name, role in reversed(job.roles.items())
            for container in role["template"]["spec"]["containers"]
            for declared in container.get("ports", [])
            if not task or task.rpartition("-")[0] == role_name
        }
        if not ports:
            raise InvalidJob(f"{task or name} declares no port. List them under `ports` in its job file.")
        if port not in ports and (port or len(ports) > 1):
            raise InvalidJob(f"{name} declares the ports {', '.join(map(str, sorted(ports)))}. Choose with --port.")
        port = port or next(iter(ports))

        def pod() -> str:
            return str(self._client.pod_of(name, task or ports[port])["metadata"]["name"])

        is_notebook = job.labels.get(SERVICE_LABEL) == "notebook"  # Jupyter asks for a token of its own
        tunnel = Tunnel(self._api, pod, port, local_port, gated=not is_notebook)
        threading.Thread(target=tunnel.serve_forever, daemon=True).start()
        if SERVICE_LABEL in job.labels:
            self._await_answer(tunnel.url, job)
        if is_notebook:
            tunnel.url += f"/lab?token={self.token(job)}"
        return tunnel

    def _await_answer(self, url: str, job: Job) -> None:
        deadline = time.monotonic() + ANSWER_SECONDS
        while time.monotonic() < deadline:
            with suppress(urllib3.exceptions.HTTPError):
                urllib3.request("GET", url, retries=False, timeout=30)
                return
            if (job := self._client.get(job.name)).finished or job.spec["suspend"]:
                raise JobkitError(f"{job.name} is {job.phase}. See `jobkit status {job.name}`.")
            time.sleep(0.5)
        raise TimedOut(f"{job.name} runs, and does not answer. See `jobkit logs {job.name}`.")
