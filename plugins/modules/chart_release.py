"""kubernetes.core.helm compares only versions and values. This also sees edited templates and deleted objects."""

import hashlib
import json
import tempfile
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: chart_release
short_description: Keep a Helm release equal to a chart and its values, and wait until it is ready
options:
  name: {description: The release., type: str, required: true}
  files: {description: The chart as a mapping from path to text., type: dict, required: true}
  chart_values: {description: Values., type: dict, default: {}}
  secret_values: {description: More values that stay out of logs., type: dict, default: {}}
  namespace: {description: The release's namespace., type: str, default: jobkit-system}
  kubeconfig: {description: An administrator's kubeconfig on the host., type: path, default: /etc/kubernetes/admin.conf}
"""
FINGERPRINT_LABEL = "jobkit.dev/inputs"


class Release:
    def __init__(self, module: AnsibleModule) -> None:
        self._module, self._name = module, module.params["name"]
        self._values = {**module.params["chart_values"], **module.params["secret_values"]}
        inputs = json.dumps([module.params["files"], self._values], sort_keys=True)
        self._fingerprint = hashlib.sha256(inputs.encode()).hexdigest()[:32]

    def _run(self, program: str, *arguments: str, data: str | None = None, check: bool = True) -> tuple[int, str]:
        command = [self._module.get_bin_path(program, True, ["/usr/local/bin"]), *arguments]
        scope = {"KUBECONFIG": self._module.params["kubeconfig"], "HELM_NAMESPACE": self._module.params["namespace"]}
        code, output, errors = self._module.run_command(command, data=data, environ_update=scope)
        if code and check:
            problem = f"{program} {arguments[0]} failed for {self._name}: {errors.strip()}"
            self._module.fail_json(msg=problem + self._pods_in_trouble())
        return code, output

    def latest_record(self) -> dict[str, Any] | None:
        """The metadata of the Secret in which Helm keeps the newest revision."""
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
        diff = ["diff", "--server-side", "--force-conflicts", "--concurrency=8", "--filename=-"]
        return not manifest.strip() or self._run("kubectl", *diff, data=manifest, check=False)[0] == 0

    def apply(self, record: dict[str, Any] | None) -> None:
        if record and record["labels"]["status"].startswith("pending"):
            # An interrupted run left this, and Helm would take it for one that is still going.
            self._run("kubectl", "delete", "secret", record["name"], f"--namespace={record['namespace']}")
        with tempfile.TemporaryDirectory() as folder:
            for name, text in self._module.params["files"].items():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_text(text)
            flags = ["--install", "--create-namespace", "--wait", "--history-max=5", "--values=-"]
            label = f"--labels={FINGERPRINT_LABEL}={self._fingerprint}"
            self._run("helm", "upgrade", self._name, folder, *flags, label, data=json.dumps(self._values))

    def _pods_in_trouble(self) -> str:
        """Helm says only that it has waited too long."""
        pods = self._run("kubectl", "get", "pods", "--all-namespaces", "--no-headers", check=False)[1]
        return "".join(f"\n{line}" for line in pods.splitlines() if " 0/" in line and "jobkit-" in line)


def main() -> None:
    module = AnsibleModule(
        {
            "name": {"type": "str", "required": True},
            "files": {"type": "dict", "required": True},
            "chart_values": {"type": "dict", "default": {}},
            "secret_values": {"type": "dict", "default": {}, "no_log": True},
            "namespace": {"type": "str", "default": "jobkit-system"},
            "kubeconfig": {"type": "path", "default": "/etc/kubernetes/admin.conf"},
        },
        supports_check_mode=True,
    )
    release = Release(module)
    record = release.latest_record()
    changed = not (record and release.is_current(record))
    if changed and not module.check_mode:
        release.apply(record)
    module.exit_json(changed=changed)


if __name__ == "__main__":
    main()
