"""kubernetes.core.helm compares only versions and values. This also sees edited templates and deleted objects."""

from __future__ import annotations

import base64
import fcntl
import hashlib
import json
import os
import tempfile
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
  state: {description: Whether it should be installed., type: str, choices: [present, absent], default: present}
"""
FINGERPRINT_LABEL = "jobkit.dev/inputs"


class Release:
    def __init__(self, module: AnsibleModule) -> None:
        self._module, self._name = module, module.params["name"]
        self._values = dict_merge(module.params["chart_values"], module.params["secret_values"])
        inputs = json.dumps([module.params["files"] or module.params["archive"], self._values], sort_keys=True)
        self._kubeconfigs = module.params["kubeconfig"]
        self._fingerprint = hashlib.sha256(inputs.encode()).hexdigest()[:32]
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
            self._module.fail_json(msg=problem + self._pods_in_trouble())
        return code, output

    def latest_record(self) -> dict[str, Any] | None:
        """Return the metadata of the Secret in which Helm keeps the newest revision."""
        selector = f"--selector=owner=helm,name={self._name}"
        namespace = f"--namespace={self._module.params['namespace']}"
        listed = json.loads(self._run("kubectl", "get", "secrets", namespace, selector, "--output=json")[1])
        records = [secret["metadata"] for secret in listed["items"]]
        return max(records, key=lambda record: int(record["labels"]["version"]), default=None)

    def is_current(self, record: dict[str, Any]) -> bool:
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
        self._run("helm", "uninstall", self._name)

    def apply(self, record: dict[str, Any] | None) -> None:
        if record and record["labels"]["status"].startswith("pending"):
            # An interrupted run left this, and Helm would take it for one that is still going.
            other_inputs = record["labels"].get(FINGERPRINT_LABEL) != self._fingerprint
            # Only a rollback takes away what it made, and this run no longer wants.
            if other_inputs and record["labels"]["status"] == "pending-upgrade":
                self._run("helm", "rollback", self._name)
            else:
                self._run("kubectl", "delete", "secret", record["name"], f"--namespace={record['namespace']}")
        with tempfile.TemporaryDirectory() as folder:
            chart = folder
            if archive := self._module.params["archive"]:
                chart = f"{folder}/chart.tgz"
                Path(chart).write_bytes(base64.b64decode(archive))
            for name, text in (self._module.params["files"] or {}).items():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_text(text)
            flags = ["--install", "--create-namespace", "--history-max=5", "--reset-values", "--values=-"]
            flags += ["--wait"] if self._module.params["wait"] else []
            label = f"--labels={FINGERPRINT_LABEL}={self._fingerprint}"
            self._run("helm", "upgrade", self._name, chart, *flags, label, data=json.dumps(self._values))

    def _pods_in_trouble(self) -> str:
        """List the pods that are not ready, since Helm says only that it has waited too long."""
        pods = self._run("kubectl", "get", "pods", "--all-namespaces", "--no-headers", check=False)[1]
        ours = ("jobkit-", self._name)
        return "".join(f"\n{line}" for line in pods.splitlines() if " 0/" in line and any(n in line for n in ours))


def converge(module: AnsibleModule, release: Release) -> bool:
    record = release.latest_record()
    if module.params["state"] == "absent":
        if record and not module.check_mode:
            release.remove()
        return bool(record)
    changed = not (record and release.is_current(record))
    if changed and not module.check_mode:
        release.apply(record)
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
            "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
        },
        required_if=[("state", "present", ("files", "archive"), True)],
        supports_check_mode=True,
    )
    release = Release(module)
    try:
        changed = converge(module, release)
    finally:
        release.release_lock()  # Under Mitogen, this process lives on.
    module.exit_json(changed=changed)


if __name__ == "__main__":
    main()
