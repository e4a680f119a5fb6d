from jobkit.model.health import NodeReport
from jobkit.model.quantities import timestamp
from jobkit_ops.cluster.doctor import hardware

NOW = 1_800_000_000


def node(age, ready="True"):
    conditions = [{"type": "Ready", "status": ready}]
    return {"metadata": {"creationTimestamp": timestamp(NOW - age)}, "status": {"conditions": conditions}}


def test_a_silent_agent_is_named_unless_its_node_is_new_or_down():
    nodes = {
        "well": node(9999),
        "silent": node(9999),
        "never": node(9999),
        "new": node(60),
        "down": node(9999, "False"),
    }
    reported = {"well": NodeReport(NOW - 40), "silent": NodeReport(NOW - 400)}
    found = [(problem.host, problem.level) for problem in hardware.problems(nodes, reported, NOW)]
    assert found == [("silent", "warning"), ("never", "warning")]
