"""Starts notebooks, TensorBoard and model servers, and reaches them."""

from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING

from jobkit.client.attachments import aliased, resolve_image_aliases
from jobkit.client.control import JobControl
from jobkit.errors import Conflict, InvalidJob, NotFound
from jobkit.model import GATEWAY, SERVICE_LABEL, TOKENS, Json
from jobkit.model.images import WORKBENCH, is_same_image
from jobkit.model.job import Job
from jobkit.model.reports import CONFIG_MAPS
from jobkit.model.status import Phase
from jobkit.model.submission import Submission
from jobkit_transfer.sending import Sender

if TYPE_CHECKING:
    from jobkit_transfer.tunnel import Tunnel

# A model server has one of these reasons once an update has ended.
UPDATE_ENDS = ("Serving", "UpdateFailed")


def _main(job: Job) -> Json:
    return job.spec.roles[0].main


def _is_public(job: Job) -> bool:
    """Return whether the last version that was ready answers without the token."""
    version = (job.status.serving and job.status.serving.live) or job.spec.serving
    return bool(version and version.public)


class Services:
    def __init__(self, client: JobControl) -> None:
        self._client = client

    def existing(self, name: str, kind: str) -> Job | None:
        """Return the service of that name. One that has ended for good is removed."""
        if not (job := self._client.find(name)):
            return None
        if job.labels.get(SERVICE_LABEL) != kind:
            raise Conflict(f"There is already a job {job.name}, of another kind. Choose another --name.")
        if (job.finished and not (job.status.serving and job.status.serving.live)) or job.phase == Phase.KILLED:
            self._client.remove(job.name)
            return None
        return job

    def start(self, submission: Submission, keep: Collection[str] = (), wait: bool = True) -> Job:
        """Submit or resume a service, and return once it runs. The settings in `keep` stay as they were."""
        wanted = submission.new_job()
        job = self.existing(wanted.name, wanted.labels[SERVICE_LABEL])
        if job and any([self._differences(job, wanted, keep), self._update_supplies(job, wanted, submission, keep)]):
            if job.phase != Phase.HALTED and job.labels[SERVICE_LABEL] == "notebook":
                raise Conflict(f"{job.name} is {job.phase} with other settings. Halt it first, or choose a --name.")
            self._client.sharing.check_fit(wanted)
            self._client.remove(job.name, force=True)
            job = None
        submission = replace(submission, resource=wanted.resource)
        job = self._client.resume(job.name) if job else self._client.submit(submission)
        return self._client.wait(job.name, Phase.RUNNING) if wait else job

    def _differences(self, job: Job, wanted: Job, keep: Collection[str]) -> list[str]:
        """Copy the settings in `keep` from the job to `wanted`, and return the names of those that still differ."""
        old, new = job.spec.roles[0].pod, wanted.spec.roles[0].pod
        own, main = _main(job), _main(wanted)
        if "volumes" in keep and "volumes" in old:
            new["volumes"], main["volumeMounts"] = old["volumes"], own["volumeMounts"]
        for kind, amounts in main["resources"].items():
            amounts.update({name: amount for name, amount in own["resources"][kind].items() if name in keep})
        if "vc" in keep:
            wanted.spec.virtual_cluster = job.spec.virtual_cluster
        images = self._client.cluster().get("images", {})
        if "image" in keep:
            needs_cuda = wanted.has_gpus and not job.has_gpus and is_same_image(own["image"], images.get(WORKBENCH, ""))
            main["image"] = WORKBENCH if needs_cuda else own["image"]
        image = aliased(wanted, main["image"], images)
        same = {key: own.get(key) == main.get(key) for key in ("command", "resources", "volumeMounts")}
        same["image"] = is_same_image(own["image"], image)
        same["virtual cluster"] = job.spec.virtual_cluster == wanted.spec.virtual_cluster
        return [key for key, is_same in same.items() if not is_same]

    def _update_supplies(self, job: Job, wanted: Job, submission: Submission, keep: Collection[str]) -> bool:
        """Give `wanted` the submission's packages and weights, or else the job's. Return whether they have changed."""
        wanted.spec.packages, wanted.spec.weights, note = (
            job.spec.packages,
            job.spec.weights,
            self._client.progress.note,
        )
        resolve_image_aliases(wanted, self._client.cluster().get("images", {}))
        if "packages" in keep and job.phase != Phase.HALTED:
            # The user may only want the link again, from whichever folder they are in.
            if submission.requirements:
                note(f"{job.name} is {job.phase}, so its packages stay as they are until it is halted.")
            submission = replace(submission, requirements=None, settles_packages=False)
        if job.spec.packages and not submission.settles_packages:
            if is_same_image(_main(job)["image"], _main(wanted)["image"]):
                _main(wanted)["image"] = _main(job)["image"]
            else:
                note(f"{job.name}'s packages are for its old image. Name them again with --requirements.")
                wanted.spec.packages = {}
        Sender(self._client).send(wanted, submission)
        return (job.spec.packages, job.spec.weights) != (wanted.spec.packages, wanted.spec.weights)

    def serve(self, submission: Submission, keep: Collection[str] = (), update: bool = True, wait: bool = True) -> Job:
        """Publish the model, or make it the next version. The settings in `keep` stay as the last version had them."""
        self._gateway()
        wanted = submission.new_job()

        def next_version(job: Job) -> None:
            serving, given = job.spec.serving, wanted.spec.serving
            assert serving and given
            serving.public = _is_public(job) if "public" in keep else given.public
            serving.replicas = serving.replicas if "replicas" in keep else given.replicas
            serving.model, serving.version = given.model, serving.version + 1

        if not (job := self.existing(wanted.name, "model")):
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
        return self._client.until(job, lambda it: it.up_to_date and (it.finished or it.status.reason in UPDATE_ENDS))

    def token(self, job: Job) -> str | None:
        name = TOKENS.get(job.labels.get(SERVICE_LABEL, ""))
        found = (it["valueFrom"]["secretKeyRef"] for it in _main(job).get("env", []) if it["name"] == name)
        return next((self._client.api.secret(reference["name"], reference["key"]) for reference in found), None)

    def _gateway(self) -> Json:
        try:
            found: Json = self._client.api.call("GET", f"{CONFIG_MAPS}/{GATEWAY}")["data"]
        except NotFound as error:
            raise NotFound("This cluster has no gateway to serve models through. Ask your operator.") from error
        return found

    def endpoint(self, name: str) -> Json:
        """Return a served model's `url` and `token`, and the gateway's `ca` if that is not a public authority."""
        job, gateway = self._client.get(name), self._gateway()
        if not job.spec.serving:
            raise InvalidJob(f"{name} serves no model. Reach a port of it with `jobkit open {name}`.")
        url = f"{gateway['url']}{job.route}v1/models/{name}:predict"
        # While any replica answers without the token, the model is public.
        public = any(task.release and task.release.public for task in job.status.tasks) or _is_public(job)
        return {"url": url, "token": self.token(job), "public": public, "ca": gateway["ca.crt"]}

    def open(self, name: str, port: int | None = None, task: str | None = None, local_port: int = 0) -> "Tunnel":
        """Start a tunnel to a port that the job declares. Its `url` is the link, and `shutdown` ends it."""
        from jobkit_transfer.tunnel import open_tunnel

        job = self._client.get(name)
        is_notebook = job.labels.get(SERVICE_LABEL) == "notebook"  # Jupyter asks for a token of its own.
        tunnel = open_tunnel(self._client, job, port, task, local_port, needs_token=not is_notebook)
        if is_notebook:
            tunnel.url += f"/lab?token={self.token(job)}"
        return tunnel
