"""What is known of a node's hardware. The scheduler keeps it in an annotation of the Node."""

import json
from contextlib import suppress
from enum import StrEnum

from msgspec import field

from jobkit.errors import InvalidJob
from jobkit.model import Json
from jobkit.model.fields import ApiStruct

ANNOTATION = "jobkit.dev/health"
TAINT = {"key": "jobkit.dev/sick", "effect": "NoSchedule"}
# Each node's agent writes a ConfigMap here, with the node's name. It has the report as JSON, under REPORT_KEY.
REPORTS, REPORT_KEY = "/api/v1/namespaces/jobkit-nodes/configmaps", "report.json"


class Response(StrEnum):
    SUSPECT = "Suspect"  # The operator is told, and nothing else happens.
    RETIRE = "Retire"  # The card gets no new jobs, or the node, if the fault names no card.
    CARD = "Card"  # The card's job moves too.
    NODE = "Node"  # The node gets no new jobs, and all jobs on its GPUs move.


class Fault(ApiStruct):
    # A fault that happens again has another id.
    id: str
    response: Response
    message: str
    fix: str
    time: float
    # This is the card's UUID, which outlasts its index.
    card: str = ""
    # Whether it is a state that the driver shows until it is mended, and not an event.
    lasting: bool = False
    # Whether it ends by itself once it is no longer seen. Any other fault stays until the node has been tested.
    passes: bool = False

    def strikes(self, cards: list[str]) -> bool:
        """Say whether a task on these cards has to move."""
        return bool(cards) and (
            self.response == Response.NODE or (self.response == Response.CARD and self.card in cards)
        )


class NodeHealth(ApiStruct):
    faults: list[Fault] = field(default_factory=list)
    # From this time on, the node has got no new jobs.
    closed_at: float = 0
    # The breaker keeps the node open, although its faults would close it.
    held_open: bool = False
    # `jobkit cluster test-node` is at work, and only its jobs are let on.
    testing: bool = False
    # What came before that test is forgiven: failed jobs by their time, and the agent's faults by their ids.
    tested_at: float = 0
    forgiven: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, node: Json) -> "NodeHealth":
        with suppress(KeyError, ValueError, InvalidJob):
            return cls.from_json(json.loads(node["metadata"]["annotations"][ANNOTATION]))
        return cls()

    @property
    def consequence(self) -> str:
        if self.closed_at:
            return "The node gets no new jobs."
        if self.held_open:
            return "The breaker keeps the node open, because too few others would be left. Drain it if it is broken."
        if all(fault.response == Response.SUSPECT for fault in self.faults):
            return "The node stays in use."
        return "That card gets no new jobs, and the node's other cards stay in use."

    def patch(self, node: Json) -> Json:
        """Return the merge patch that records this. It fails if the node has changed since it was read."""
        taints = [taint for taint in node.get("spec", {}).get("taints") or [] if taint["key"] != TAINT["key"]]
        note = None if self == NodeHealth() else json.dumps(self.to_json())
        return {
            "metadata": {"resourceVersion": node["metadata"]["resourceVersion"], "annotations": {ANNOTATION: note}},
            "spec": {"taints": [*taints, TAINT] if self.closed_at or self.testing else taints},
        }


class Card(ApiStruct):
    """One GPU, as NVML shows it. What the card cannot tell is None."""

    uuid: str
    index: int
    model: str = ""
    bus: str = ""
    use_percent: int | None = None
    memory_use_percent: int | None = None
    memory_bytes: int | None = None
    memory_free_bytes: int | None = None
    memory_total_bytes: int | None = None
    watts: float | None = None
    limit_watts: float | None = None
    celsius: int | None = None
    is_slowed: bool | None = None
    uncorrectable_errors: int | None = None
    repair_pending: bool | None = None
    repair_failed: bool | None = None
    needs_reset: bool = False
    last_xid: int = 0
    # Whether the kubelet may give it to a new pod.
    is_offered: bool = True


class TaskReport(ApiStruct):
    uid: str
    namespace: str
    pod: str
    container: str
    cards: list[str] = field(default_factory=list)
    cpu_cores: float = 0
    memory_bytes: int = 0
    # These are GPU-seconds since the last report: those that were measured, and those in which a kernel ran.
    measured_seconds: float = 0
    busy_seconds: float = 0
    idle_seconds: float = 0
    # The task's supervisor says these two.
    is_hung: bool = False
    is_saved: bool = False


class NodeReport(ApiStruct):
    time: float = 0
    cards: list[Card] = field(default_factory=list)
    tasks: list[TaskReport] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)

    @classmethod
    def of(cls, config_map: Json) -> "NodeReport":
        with suppress(KeyError, ValueError, InvalidJob):
            return cls.from_json(json.loads(config_map["data"][REPORT_KEY]))
        return cls()
