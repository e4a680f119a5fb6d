"""Upstream's webhook, which also checks what our controller reads."""

from http import HTTPStatus

from adaptdl_sched import validator as upstream
from adaptdl_sched.resources import get_pod_requests

from jobkit.errors import InvalidJob
from jobkit.model import Json, elastic
from jobkit.model.elastic import ANNOTATIONS, ElasticJob
from jobkit.model.job import check_name
from jobkit.model.quantities import parse_quantity
from jobkit_platform.adaptdl.api import Api
from jobkit_platform.adaptdl.pods import with_requests

LIMITS = {"rerun": 1_000_000, "haltGraceSeconds": elastic.MAX_GRACE_SECONDS}
# Another value would start the job on other code, or without its checkpoints.
FIXED = ("code", "storageClass", "storageSize")


def _refusal(error: Exception) -> Json:
    status = {"code": HTTPStatus.UNPROCESSABLE_ENTITY, "reason": "Invalid", "message": str(error)}
    return {"allowed": False, "status": status}


def _given(job: Json) -> dict[str, str]:
    notes = job["metadata"].get("annotations") or {}
    return {field: notes[key] for field, key in ANNOTATIONS.items() if key in notes}


def _check_requests(job: Json) -> None:
    for field, text in _given(job).items():
        if field in ("suspend", "kill") and text not in ("true", "false"):
            raise InvalidJob(f'The annotation {ANNOTATIONS[field]} must be "true" or "false".')
        if field in LIMITS and not (text.isdecimal() and len(text) < 10 and int(text) <= LIMITS[field]):
            raise InvalidJob(f"The annotation {ANNOTATIONS[field]} must be a number from 0 to {LIMITS[field]}.")
    if not 0 <= ElasticJob(job).spec["haltGraceSeconds"] <= elastic.MAX_GRACE_SECONDS:
        raise InvalidJob(f"terminationGracePeriodSeconds must be from 0 to {elastic.MAX_GRACE_SECONDS}.")
    if _given(job).get("suspend") == "true" and not ElasticJob(job).preemptible:
        raise InvalidJob(f"{job['metadata']['name']} {elastic.NOT_HALTABLE}")


class Validator(upstream.Validator):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self._api = Api()

    async def _validate_create(self, request: Json) -> Json:
        answer: Json = await super()._validate_create(request)
        job = request["object"]
        try:
            if answer["allowed"]:
                check_name(job["metadata"].get("name") or job["metadata"]["generateName"] + "xxxxx")
                _check_requests(job)
                get_pod_requests(with_requests(job["spec"]["template"])["spec"])  # as the allocator will
                await self._check_storage(_given(job))
        except (InvalidJob, ValueError) as error:
            return _refusal(error)
        return answer

    async def _check_storage(self, given: dict[str, str]) -> None:
        if not parse_quantity(given.get("storageSize", "1")):
            raise InvalidJob("The checkpoints' claim cannot be of size 0.")
        if "storageClass" in given:
            classes = await self._api.call("GET", "/apis/storage.k8s.io/v1/storageclasses")
            # A claim of a class without a provisioner would take a volume that was made for someone else.
            usable = [it["metadata"]["name"] for it in classes["items"] if "no-provisioner" not in it["provisioner"]]
            if given["storageClass"] not in usable:
                raise InvalidJob(
                    f"There is no StorageClass {given['storageClass']!r} that makes volumes. Leave it out, or choose "
                    f"from: {', '.join(usable) or 'none'}."
                )

    async def _validate_update(self, request: Json) -> Json:
        new, old = _given(request["object"]), _given(request["oldObject"])
        try:
            if changed := [field for field in FIXED if new.get(field) != old.get(field)]:
                raise InvalidJob(f"The annotation {ANNOTATIONS[changed[0]]} cannot change. Submit a new job.")
            if old.get("kill") == "true" != new.get("kill"):
                raise InvalidJob("A killed job cannot be revived. Submit it again as a new job.")
            if new != old:
                _check_requests(request["object"])
        except InvalidJob as error:
            return _refusal(error)
        answer: Json = await super()._validate_update(request)
        return answer
