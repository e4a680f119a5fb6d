"""A job's life, with a clock that the test turns."""

import json

from jobkit.model.job import Job
from jobkit.model.status import LIVE, TaskStatus
from jobkit_platform.scheduler.lifecycle import grace
from jobkit_platform.scheduler.lifecycle.attempt import Facts
from jobkit_platform.scheduler.lifecycle.phases import StatusBuilder
from jobkit_platform.scheduler.lifecycle.pod_names import pod_name
from tests.support import role, training_job


class Life:
    """It drives one job as the controller does, on a cluster that always has room."""

    def __init__(self, *roles, **spec):
        roles = roles or [role(replicas=2, gpus=4)]
        self.resource = training_job("job", *roles, **spec)
        self.resource["metadata"] |= {"uid": "0123456789", "generation": 1, "resourceVersion": "1"}
        self.resource["status"] = {"images": {each["name"]: {"image": "trainer:1"} for each in roles}}
        self.now, self.pods, self.lost = 1_800_000_000, {}, frozenset()
        self.reconcile()

    @property
    def job(self):
        return Job(self.resource)

    @property
    def status(self):
        """The status as JSON, which is how the API server and its users see it."""
        return self.resource["status"]

    @property
    def grace(self):
        return grace.capped(self.job.spec, self.job.status.stopping.grace_seconds)

    def reconcile(self, seconds=0, tenure=None, **spec):
        self.now += seconds
        self.resource["spec"].update(spec)
        progress = StatusBuilder(self.job, Facts(self.now, dict(self.pods), self.lost), tenure)
        progress.advance()
        if progress.wants_room:
            progress.start({d.role: ["node"] * d.most for group in progress.groups() for d in group})
        self.resource["status"] = json.loads(json.dumps(progress.status.to_json()))
        return self.status["phase"]

    def container(self, place, state, image_id="", **metadata):
        name = pod_name(self.job, self.status["attempt"], TaskStatus.from_json(self.status["tasks"][place]))
        self.pods[name] = {
            "metadata": metadata,
            "spec": {"nodeName": "node", "containers": [{"name": "main"}]},
            "status": {"containerStatuses": [{"name": "main", "state": state, "imageID": image_id}]},
        }

    def run_all(self):
        for place, task in enumerate(self.status["tasks"]):
            if task["state"] in LIVE:
                self.container(place, {"running": {}})
        return self.reconcile()

    def end(self, place, code=0, reason="", **report):
        message = json.dumps({"ran": True, **report})
        self.container(place, {"terminated": {"exitCode": code, "reason": reason, "message": message}})
        return self.reconcile()

    def remove_pods(self):
        self.pods.clear()
        return self.reconcile()
