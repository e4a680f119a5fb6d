"""Tells what the nodes' agents and the scheduler have found."""

import time
from collections.abc import Collection, Iterator

from jobkit.api import Api
from jobkit.model import SYSTEM_NAMESPACE, Json
from jobkit.model.health import REPORTS, NodeHealth, NodeReport, Response
from jobkit.model.quantities import seconds
from jobkit_ops.cluster.doctor import kubernetes
from jobkit_ops.cluster.doctor.findings import Finding, Level, Problem, findings_of

# An agent reports every 30 s, and clocks differ.
SILENCE_SECONDS = 300


def reports(api: Api) -> dict[str, NodeReport]:
    return {it["metadata"]["name"]: NodeReport.of(it) for it in api.call("GET", REPORTS)["items"]}


def examine(api: Api, nodes: dict[str, Json], with_gpus: Collection[str] = ()) -> list[Finding]:
    """`with_gpus` names the nodes that have real ones."""
    found = [*problems(nodes, reported := reports(api), time.time())]
    for host in (it for it in with_gpus if it in reported and not reported[it].cards and not reported[it].faults):
        fix = "Check `nvidia-smi` there, the agent's log, and that agent_privileged is true."
        found.append(Problem("Its agent cannot read its GPUs.", fix, host, Level.WARNING))
    return findings_of("hardware", found, "Every node's agent reports, and none has seen a fault.")


def problems(nodes: dict[str, Json], reported: dict[str, NodeReport], now: float) -> Iterator[Problem]:
    for host, node in nodes.items():
        health, test = NodeHealth.of(node), f"`jobkit cluster test-node {host}`"
        for fault in health.faults:
            level = Level.WARNING if fault.response == Response.SUSPECT else Level.FAULT
            yield Problem(f"{fault.message} {health.consequence}", f"{fault.fix} Then run {test}.", host, level)
        if health.testing:
            message = "It gets no jobs, because its test is under way or was cut off."
            yield Problem(message, f"If no test is under way, run {test}.", host, Level.WARNING)
        # A new node has yet to pull the agent's image.
        heard = reported[host].time if host in reported else seconds(node["metadata"]["creationTimestamp"])
        is_silent = abs(now - heard) > SILENCE_SECONDS
        if is_silent and kubernetes.conditions(node).get("Ready") == "True":
            fix = f"Check its clock, and `kubectl -n {SYSTEM_NAMESPACE} logs -l app.kubernetes.io/name=jobkit-agent`."
            yield Problem("Its agent does not report, so hangs and faults go unseen.", fix, host, Level.WARNING)
