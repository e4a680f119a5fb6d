"""kubernetes.core.helm compares only versions and values. This also sees edited templates and deleted objects."""

from __future__ import annotations

import base64
import fcntl
import hashlib
import json
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.common.dict_transformations import dict_merge

DOCUMENTATION = """
module: chart_release
short_description: Keep a Helm release equal to a chart and its values, and wait until it is ready
options:
  name: {description: The release., type: str, required: true}
  files: {description: The chart as a mapping from path to text., type: dict}
  archive: {description: Or the chart as Helm packages it in base64., type: str}
  chart_values: {description: Values., type: dict, default: {}}
  secret_values: {description: More values that stay out of logs., type: dict, default: {}}
  namespace: {description: The release's namespace., type: str, default: jobkit-system}
  kubeconfig: {description: An administrator's kubeconfig on the host., type: path, default: /etc/kubernetes/admin.conf}
  wait: {description: Wait until its pods are ready., type: bool, default: true}
  wait_seconds: {description: How long Helm may wait. Playbooks get cluster_wait_seconds., type: int, default: 300}
  state: {description: Whether it should be installed., type: str, choices: [present, absent], default: present}
"""
FINGERPRINT_LABEL = "jobkit.dev/inputs"
# How Helm describes a revision that it applied whole, and that failed only in the wait that follows.
GAVE_UP_WAITING = re.compile(
    r'" failed: (context deadline exceeded|client rate limiter|timed out waiting|resource .*not ready|post-\w+ hooks)'
)
SHOWN_PROBLEMS = 10

Object = dict[str, Any]


class Release:
    def __init__(self, module: AnsibleModule) -> None:
        self._module, self._name = module, module.params["name"]
        self._values = dict_merge(module.params["chart_values"], module.params["secret_values"])
        inputs = json.dumps([module.params["files"] or module.params["archive"], self._values], sort_keys=True)
        self._kubeconfigs = module.params["kubeconfig"]
        self._fingerprint = hashlib.sha256(inputs.encode()).hexdigest()[:32]
        self._timeout = f"--timeout={module.params['wait_seconds']}s"
        self._lock = self._take_lock()

    def _take_lock(self) -> int:
        """Take a lock that Helm inherits, so that a Helm left by an interrupted run finishes before this run looks."""
        folder = Path.home() / ".cache/jobkit/releases"
        folder.mkdir(parents=True, exist_ok=True)
        lock = os.open(folder / f"{self._module.params['namespace']}.{self._name}", os.O_CREAT | os.O_RDWR, 0o600)
        fcntl.flock(lock, fcntl.LOCK_EX)
        return lock

    def release_lock(self) -> None:
        os.close(self._lock)

    def _run(self, program: str, *arguments: str, data: str | None = None, check: bool = True) -> tuple[int, str]:
        command = [self._module.get_bin_path(program, True, ["/usr/local/bin"]), *arguments]
        scope = {"KUBECONFIG": self._kubeconfigs, "HELM_NAMESPACE": self._module.params["namespace"]}
        code, output, errors = self._module.run_command(command, data=data, environ_update=scope, pass_fds=[self._lock])
        if code and check:
            problem = f"{program} {arguments[0]} failed for {self._name}: {errors.strip()}"
            advice = self._explain_failure() if arguments[0] == "upgrade" else []
            self._module.fail_json(msg="\n".join([problem, *advice]))
        return code, output

    def records(self) -> list[Object]:
        """Return the metadata of the Secrets in which Helm keeps the revisions, oldest first."""
        selector = f"--selector=owner=helm,name={self._name}"
        namespace = f"--namespace={self._module.params['namespace']}"
        listed = json.loads(self._run("kubectl", "get", "secrets", namespace, selector, "--output=json")[1])
        records = [secret["metadata"] for secret in listed["items"]]
        return sorted(records, key=lambda record: int(record["labels"]["version"]))

    def is_current(self, record: Object) -> bool:
        labels = record["labels"]
        if labels["status"] != "deployed" or labels.get(FINGERPRINT_LABEL) != self._fingerprint:
            return False
        manifest = self._run("helm", "get", "manifest", self._name)[1]
        if self._module.params["archive"]:
            self._default_to_own_namespace()
        diff = ["diff", "--server-side", "--force-conflicts", "--concurrency=8", "--filename=-"]
        return not manifest.strip() or self._run("kubectl", *diff, data=manifest, check=False)[0] == 0

    def _default_to_own_namespace(self) -> None:
        """Other people's charts may name no namespace, or several. `--namespace` would refuse the latter."""
        (context,) = json.loads(self._run("kubectl", "config", "view", "--minify", "--output=json")[1])["contexts"]
        context["context"]["namespace"] = self._module.params["namespace"]
        overlay = Path(self._module.tmpdir, "context.json")
        overlay.write_text(json.dumps({"apiVersion": "v1", "kind": "Config", "contexts": [context]}))
        self._kubeconfigs = f"{overlay}:{self._kubeconfigs}"

    def remove(self) -> None:
        self._run("helm", "uninstall", self._name, self._timeout)

    def apply(self, records: list[Object]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            chart = folder
            if archive := self._module.params["archive"]:
                chart = f"{folder}/chart.tgz"
                Path(chart).write_bytes(base64.b64decode(archive))
            for name, text in (self._module.params["files"] or {}).items():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_text(text)
            if records:
                self._mend(records, chart)
            self._upgrade(chart, self._fingerprint, *(["--wait"] if self._module.params["wait"] else []))

    def _upgrade(self, chart: str, fingerprint: str, *more: str) -> None:
        flags = ["--install", "--create-namespace", "--history-max=5", "--reset-values", "--values=-", self._timeout]
        label = f"--labels={FINGERPRINT_LABEL}={fingerprint}"
        self._run("helm", "upgrade", self._name, chart, *flags, *more, label, data=json.dumps(self._values))

    def _mend(self, records: list[Object], chart: str) -> None:
        """Put right what an earlier run left half-done, where a plain upgrade would not."""
        labels = records[-1]["labels"]
        other_inputs = labels.get(FINGERPRINT_LABEL) != self._fingerprint
        if labels["status"] == "pending-upgrade" and other_inputs:
            # Only a rollback takes away what an interrupted run made, and this run no longer wants.
            self._run("helm", "rollback", self._name, self._timeout)
        elif labels["status"].startswith("pending"):
            # Helm would take the interrupted run for one that is still going.
            self._forget(records[-1:])
        elif all(record["labels"]["status"] == "failed" for record in records):
            # An upgrade would never run the chart's install hooks. A new install adopts the objects that are there.
            if other_inputs:
                self._upgrade(chart, "unfinished", "--no-hooks")
            self._forget(self.records())
        elif other_inputs and self._gave_up_waiting():
            # Helm compares with the last good revision, so it would leave in place whatever the failed one added.
            self._run("helm", "rollback", self._name, labels["version"], "--no-hooks", self._timeout)

    def _forget(self, records: list[Object]) -> None:
        names = [record["name"] for record in records]
        self._run("kubectl", "delete", "secret", *names, f"--namespace={self._module.params['namespace']}")

    def _latest_revision(self) -> Object:
        history = self._run("helm", "history", self._name, "--max=1", "--output=json", check=False)[1]
        return dict(json.loads(history)[-1]) if history.strip() else {}

    def _gave_up_waiting(self) -> bool:
        return bool(GAVE_UP_WAITING.search(self._latest_revision().get("description", "")))

    def _get(self, *arguments: str, data: str | None = None) -> list[Object]:
        """Return what kubectl finds. It serves to explain another failure, so its own is ignored."""
        command = ["get", *arguments, "--ignore-not-found", "--output=json", "--request-timeout=60s"]
        found = json.loads(self._run("kubectl", *command, data=data, check=False)[1] or '{"items": []}')
        return list(found.get("items", [found]))

    def _explain_failure(self) -> list[str]:
        """Say what is not ready and why, since Helm says only that it has waited too long."""
        if self._latest_revision().get("status") != "failed":
            return []
        self._default_to_own_namespace()
        parts = [self._run("helm", "get", part, self._name, check=False)[1] for part in ("manifest", "hooks")]
        objects = self._get("--filename=-", data="\n---\n".join(parts))
        warnings = self._get("events", "--all-namespaces", "--field-selector=type=Warning")
        lines = list(what_is_not_ready(objects, self._get("pods", "--all-namespaces"), warnings))
        if len(lines) > SHOWN_PROBLEMS:
            lines[SHOWN_PROBLEMS:] = [f"{len(lines) - SHOWN_PROBLEMS} more are not ready."]
        if self._gave_up_waiting():
            waited = f"Helm waited {self._module.params['wait_seconds']} s."
            lines.append(
                f"{waited} Mend the cause, or raise cluster_wait_seconds if the hosts are slow. Then run again."
            )
        return lines


def what_is_not_ready(objects: list[Object], pods: list[Object], warnings: list[Object]) -> Iterator[str]:
    """Yield a line for each of a release's pods, workloads and claims that keeps it from being ready."""
    warnings = sorted(warnings, key=lambda event: event.get("lastTimestamp") or event.get("eventTime") or "")
    last_warning = {event["involvedObject"].get("uid"): event.get("message", "") for event in warnings}

    def line(item: Object, *reasons: str) -> str:
        metadata = item["metadata"]
        why = dict.fromkeys(filter(None, [*reasons, last_warning.get(metadata["uid"])]))
        return f"{item['kind']} {metadata['namespace']}/{metadata['name']} is not ready: {'; '.join(why)}"

    for item in objects:
        status = item.get("status", {})
        if item["kind"] == "PersistentVolumeClaim" and status.get("phase") != "Bound":
            yield line(item, "it has no volume")
        elif item["kind"] in ("Pod", "Deployment", "DaemonSet", "StatefulSet", "Job"):
            own = [item] if item["kind"] == "Pod" else [pod for pod in pods if selects(item, pod)]
            yield from (line(pod, *reasons) for pod in own if (reasons := why_not_ready(pod)))
            wanted = status.get("desiredNumberScheduled", item["spec"].get("replicas", 0))
            refused = [c["message"] for c in status.get("conditions", []) if c["type"] == "ReplicaFailure"]
            if refused or len(own) < wanted:
                yield line(item, f"it has {len(own)} of {wanted} pods", *refused)


def selects(workload: Object, pod: Object) -> bool:
    labels = workload["spec"]["template"]["metadata"].get("labels", {})
    selector = workload["spec"]["selector"].get("matchLabels", labels)
    same_namespace = pod["metadata"]["namespace"] == workload["metadata"]["namespace"]
    return bool(same_namespace and selector.items() <= pod["metadata"].get("labels", {}).items())


def why_not_ready(pod: Object) -> list[str]:
    """Return nothing for a pod that is ready, or that has done its work."""
    status = pod["status"]
    conditions = {condition["type"]: condition for condition in status.get("conditions", [])}
    if status["phase"] == "Succeeded" or conditions.get("Ready", {}).get("status") == "True":
        return []
    if not (node := pod["spec"].get("nodeName")):
        return ["it has no node", conditions.get("PodScheduled", {}).get("message", "")]
    reasons = [f"{status['phase']} on {node}", status.get("message", "")]
    for container in status.get("initContainerStatuses", []) + status.get("containerStatuses", []):
        if container["ready"]:
            continue
        if waiting := container["state"].get("waiting"):
            reasons.append(
                f"{container['name']} waits with {waiting.get('reason')} {waiting.get('message', '')}".strip()
            )
        if ended := container["state"].get("terminated") or container.get("lastState", {}).get("terminated"):
            reasons.append(f"{container['name']} ended with code {ended['exitCode']} ({ended.get('reason')})")
    return reasons


def converge(module: AnsibleModule, release: Release) -> bool:
    records = release.records()
    if module.params["state"] == "absent":
        if records and not module.check_mode:
            release.remove()
        return bool(records)
    changed = not (records and release.is_current(records[-1]))
    if changed and not module.check_mode:
        release.apply(records)
    return changed


def main() -> None:
    module = AnsibleModule(
        {
            "name": {"type": "str", "required": True},
            "files": {"type": "dict"},
            "archive": {"type": "str"},
            "chart_values": {"type": "dict", "default": {}},
            "secret_values": {"type": "dict", "default": {}, "no_log": True},
            "namespace": {"type": "str", "default": "jobkit-system"},
            "kubeconfig": {"type": "path", "default": "/etc/kubernetes/admin.conf"},
            "wait": {"type": "bool", "default": True},
            "wait_seconds": {"type": "int", "default": 300},
            "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
        },
        required_if=[("state", "present", ("files", "archive"), True)],
        supports_check_mode=True,
    )
    if module.params["wait_seconds"] < 1:
        module.fail_json(msg=f"cluster_wait_seconds is {module.params['wait_seconds']}. Set it to 1 or more.")
    release = Release(module)
    try:
        changed = converge(module, release)
    finally:
        release.release_lock()  # Under Mitogen, this process lives on.
    module.exit_json(changed=changed)


if __name__ == "__main__":
    main()
