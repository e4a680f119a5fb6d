"""What tasks need and what nodes have, read from their Kubernetes forms."""

from dataclasses import dataclass, field

from jobkit.model import GPU, Json
from jobkit.model.health import NodeHealth
from jobkit.model.quantities import parse_quantity
from jobkit.model.shapes import pod_requests

# Thousandths of each resource's unit, so that fractions of a CPU stay exact.
Amounts = dict[str, int]
UNIT = 1000


def pod_amounts(pod_spec: Json) -> Amounts:
    """Return what kube-scheduler will charge a node for the pod."""
    amounts = {name: int(amount * UNIT) for name, amount in pod_requests(pod_spec).items()}
    return {name: amount for name, amount in amounts.items() if amount > 0} | {"pods": UNIT}


def pod_gpus(pod_spec: Json) -> int:
    return pod_amounts(pod_spec).get(GPU, 0) // UNIT


@dataclass(frozen=True)
class Node:
    name: str
    capacity: Amounts = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    taints: list[Json] = field(default_factory=list)
    usable: bool = True

    @classmethod
    def from_resource(cls, node: Json) -> "Node":
        spec, status = node.get("spec", {}), node.get("status", {})
        ready = any(c["type"] == "Ready" and c["status"] == "True" for c in status.get("conditions", []))
        return cls(
            name=node["metadata"]["name"],
            capacity={k: int(parse_quantity(v) * UNIT) for k, v in status.get("allocatable", {}).items()},
            labels=node["metadata"].get("labels", {}),
            taints=[taint for taint in spec.get("taints", []) if taint["effect"] != "PreferNoSchedule"],
            usable=ready and not spec.get("unschedulable") and not NodeHealth.of(node).closed_at,
        )


@dataclass(slots=True)
class Demand:
    """A demand is for between `least` and `most` tasks of one role."""

    role: str
    least: int
    most: int
    amounts: Amounts
    pod_spec: Json = field(default_factory=dict)
    # The tasks that do not fit now are still wanted. Otherwise the role runs at the size that it got.
    one_by_one: bool = False
    sku: str = ""
    pin: str = ""
    gpus: int = field(init=False)
    size: tuple[int, int, int] = field(init=False)
    # Equal for demands that fit in the same places.
    shape: object = field(init=False)
    _is_choosy: bool = field(init=False)

    def __post_init__(self) -> None:
        amounts, pod = self.amounts, self.pod_spec
        self.gpus = -(-amounts.get(GPU, 0) // UNIT)
        self.size = self.gpus, amounts.get("cpu", 0), amounts.get("memory", 0)
        rules = pod.get("nodeSelector"), pod.get("affinity"), pod.get("tolerations")
        self._is_choosy = any(rules)
        self.shape = (
            self.least,
            self.one_by_one,
            self.sku,
            self.pin,
            self._is_choosy and repr(rules),
            *amounts.items(),
        )

    def accepts(self, node: Node) -> bool:
        if not self._is_choosy:
            return node.usable and not node.taints
        try:
            return self._matches(node)
        except (TypeError, LookupError, ValueError, AttributeError):
            return False  # one job's malformed rule must not stop the search for everybody's room

    def _matches(self, node: Node) -> bool:
        tolerations = self.pod_spec.get("tolerations") or []
        terms = _required_node_terms(self.pod_spec)
        return (
            node.usable
            and (self.pod_spec.get("nodeSelector") or {}).items() <= node.labels.items()
            and all(any(_tolerates(toleration, taint) for toleration in tolerations) for taint in node.taints)
            and (not terms or any(_term_matches(term, node) for term in terms))
        )


@dataclass(frozen=True, slots=True)
class Terms:
    """These say whose job it is, and how it competes."""

    job: str
    vc: str
    user: str = ""
    # Below 0 it borrows.
    priority: int = 0
    preempt: bool = True
    lazy: bool = False
    # It borrows only because its GPUs are idle, and so yields only to a task that has cells on its node.
    idle: bool = False


# Demands that are met together or not at all.
Group = list[Demand]
REQUIRED_AFFINITY = "requiredDuringSchedulingIgnoredDuringExecution"


def _required_node_terms(pod_spec: Json) -> list[Json]:
    affinity = (pod_spec.get("affinity") or {}).get("nodeAffinity") or {}
    return (affinity.get(REQUIRED_AFFINITY) or {}).get("nodeSelectorTerms") or []


def _tolerates(toleration: Json, taint: Json) -> bool:
    return (
        toleration.get("key") in (None, "", taint["key"])
        and toleration.get("effect") in (None, "", taint["effect"])
        and (toleration.get("operator") == "Exists" or toleration.get("value", "") == taint.get("value", ""))
    )


def _term_matches(term: Json, node: Node) -> bool:
    return all(_rule_matches(rule, node.labels) for rule in term.get("matchExpressions") or []) and all(
        _rule_matches(rule, {"metadata.name": node.name}) for rule in term.get("matchFields") or []
    )


def _rule_matches(rule: Json, labels: dict[str, str]) -> bool:
    value, values = labels.get(rule["key"]), rule.get("values") or []
    match rule["operator"]:
        case "In" | "NotIn":
            return bool((value in values) == (rule["operator"] == "In"))
        case "Exists" | "DoesNotExist":
            return bool((value is not None) == (rule["operator"] == "Exists"))
        case "Gt" | "Lt" if value and len(values) == 1 and value.isdecimal() and values[0].isdecimal():
            return bool(int(value) > int(values[0]) if rule["operator"] == "Gt" else int(value) < int(values[0]))
    return False
