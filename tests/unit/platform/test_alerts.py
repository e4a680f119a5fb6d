"""Prometheus' own promtool judges the alert rules."""

import pytest
import yaml

from tests.prometheus import promtool
from tests.support import PROJECT, run

pytestmark = pytest.mark.slow
RULES = PROJECT / "monitoring/alerts.yml"
JOB = 'user="ann",job_name="train"'
# Each alert has series that make it fire, and others that come close and do not.
CASES = {
    "JobkitNodeClosed": ({'jobkit_node_closed{node="a"}': 1}, {'jobkit_node_closed{node="a"}': 0}),
    "JobkitBreakerTripped": ({'jobkit_node_held_open{node="a"}': 1}, {'jobkit_node_held_open{node="a"}': 0}),
    "JobkitCardOutOfService": (
        {'jobkit_node_faults{node="a",response="Card"}': 1, 'jobkit_node_closed{node="a"}': 0},
        {'jobkit_node_faults{node="a",response="Card"}': 1, 'jobkit_node_closed{node="a"}': 1},
    ),
    "JobkitNodeSuspected": (
        {'jobkit_node_faults{node="a",response="Suspect"}': 1},
        {'jobkit_node_faults{node="a",response="Card"}': 1},
    ),
    "JobkitAgentSilent": ({'jobkit_agent_up{node="a"}': 0}, {'jobkit_agent_up{node="a"}': 1}),
    "JobkitGpuHot": (
        {'DCGM_FI_DEV_GPU_TEMP{Hostname="a",gpu="0"}': 90},
        {'DCGM_FI_DEV_GPU_TEMP{Hostname="a",gpu="0"}': 80},
    ),
    "JobkitJobHung": (
        {f'jobkit_task_hung{{{JOB},pod="0"}}': 1, f'jobkit_task_hung{{{JOB},pod="1"}}': 1},
        {f'jobkit_task_hung{{{JOB},pod="0"}}': 1, f'jobkit_task_hung{{{JOB},pod="1"}}': 0},
    ),
    "JobkitGpusIdle": (
        {f'jobkit_task_gpu_idle_seconds{{{JOB},pod="0"}}': 20_000},
        {f'jobkit_task_gpu_idle_seconds{{{JOB},pod="0"}}': 20_000, f'jobkit_task_gpu_idle_seconds{{{JOB},pod="1"}}': 5},
    ),
    "JobkitSchedulerAbsent": ({"up": 0}, {'jobkit_gpus{usable="true"}': 8}),
}


@pytest.mark.parametrize("alert", [rule["alert"] for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]])
def test_an_alert_fires_when_it_should_and_only_then(tmp_path, alert):
    count = f'count(ALERTS{{alertname="{alert}",alertstate="firing"}}) or vector(0)'
    tests = [
        {
            "interval": "1m",
            "input_series": [{"series": name, "values": f"{value}+0x30"} for name, value in series.items()],
            "promql_expr_test": [
                {"expr": count, "eval_time": "20m", "exp_samples": [{"labels": "{}", "value": firing}]}
            ],
        }
        for series, firing in zip(CASES[alert], (1, 0), strict=True)
    ]
    (tmp_path / "test.yml").write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": tests}))
    run(promtool(), "test", "rules", tmp_path / "test.yml")
