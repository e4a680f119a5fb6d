"""Upstream's webhook, which also checks what our controller reads."""

from http import HTTPStatus

from adaptdl_sched import validator as upstream
from adaptdl_sched.resources import get_pod_requests

from jobkit.errors import InvalidJob
from jobkit.model import Json, elastic
from jobkit.model.elastic import ANNOTATIONS, ElasticJob
from jobkit.model.job import check_name
from jobkit.model.quantities import parse_quantity
from jobkit.model.spec import MAX_GRACE_SECONDS
from jobkit_platform.adaptdl.api import connect
from jobkit_platform.adaptdl.replicas import with_requests

LIMITS = {"rerun": 1_000_000, "halt_grace_seconds": MAX_GRACE_SECONDS}
# Another value would start the job on other code, or without its checkpoints.
FIXED = ("code", "storage_class", "storage_size")


def _refusal(error: Exception) -> Json:
    status = {"code": HTTPStatus.UNPROCESSABLE_ENTITY, "reason": "Invalid", "message": str(error)}
    return {"allowed": False, "status": status}


def _check_requests(job: ElasticJob) -> None:
    for field, text in job.given.items():
        if field in ("suspend", "kill") and text not in ("true", "false"):
            raise InvalidJob(f'The annotation {ANNOTATIONS[field]} must be "true" or "false".')
        if field in LIMITS and not (text.isdecimal() and len(text) < 10 and int(text) <= LIMITS[field]):
            raise InvalidJob(f"The annotation {ANNOTATIONS[field]} must be a number from 0 to {LIMITS[field]}.")
    if not 0 <= job.spec.halt_grace_seconds <= MAX_GRACE_SECONDS:
        raise InvalidJob(f"terminationGracePeriodSeconds must be from 0 to {MAX_GRACE_SECONDS}.")
    if job.given.get("suspend") == "true" and not job.preemptible:
        raise InvalidJob(f"{job.name} {elastic.NOT_HALTABLE}")


class Validator(upstream.Validator):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self._api = connect()

    async def _validate_create(self, request: Json) -> Json:
        answer: Json = await super()._validate_create(request)
        job = ElasticJob(request["object"])
        try:
            if answer["allowed"]:
                check_name(job.name or request["object"]["metadata"]["generateName"] + "xxxxx")
                _check_requests(job)
                get_pod_requests(with_requests(job.upstream_spec.template)["spec"])  # as the allocator will
                await self._check_storage(job.given)
        except (InvalidJob, ValueError) as error:
            return _refusal(error)
        return answer

    async def _check_storage(self, given: dict[str, str]) -> None:
        if not parse_quantity(given.get("storage_size", "1")):
            raise InvalidJob("The checkpoints' claim cannot be of size 0.")
        if "storage_class" in given:
            classes = await self._api.call("GET", "/apis/storage.k8s.io/v1/storageclasses")
            # A claim of a class without a provisioner would take a volume that was made for someone else.
            usable = [it["metadata"]["name"] for it in classes["items"] if "no-provisioner" not in it["provisioner"]]
            if given["storage_class"] not in usable:
                raise InvalidJob(
                    f"There is no StorageClass {given['storage_class']!r} that makes volumes. Leave it out, or choose "
                    f"from: {', '.join(usable) or 'none'}."
                )

    async def _validate_update(self, request: Json) -> Json:
        new, old = ElasticJob(request["object"]).given, ElasticJob(request["oldObject"]).given
        try:
            if changed := [field for field in FIXED if new.get(field) != old.get(field)]:
                raise InvalidJob(f"The annotation {ANNOTATIONS[changed[0]]} cannot change. Submit a new job.")
            if old.get("kill") == "true" != new.get("kill"):
                raise InvalidJob("A killed job cannot be revived. Submit it again as a new job.")
            if new != old:
                _check_requests(ElasticJob(request["object"]))
        except InvalidJob as error:
            return _refusal(error)
        answer: Json = await super()._validate_update(request)
        return answer
