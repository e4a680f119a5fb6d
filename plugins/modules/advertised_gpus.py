"""A node is Ready whether or not its device plugin works."""

import json
import time
from typing import Any

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: advertised_gpus
short_description: Wait until each node advertises its GPUs, or name those that do not
options:
  expected: {description: Each node's number of GPUs., type: dict, required: true}
  seconds: {description: How long to wait., type: int, required: true}
"""
KUBECTL = ("/usr/local/bin/kubectl", "--kubeconfig=/etc/kubernetes/admin.conf")
PLUGIN = ("--namespace=jobkit-system", "--selector=app.kubernetes.io/name=nvidia-device-plugin")
HINT = (
    "See `kubectl --namespace jobkit-system logs {pod}`. The plugin never takes back a card that it has marked "
    "unhealthy, so once the card is mended, run `kubectl --namespace jobkit-system delete pod {pod}`."
)


def listed(module: AnsibleModule, *what: str) -> Any:
    return json.loads(module.run_command([*KUBECTL, "get", *what, "--output=json"], check_rc=True)[1])["items"]


def shortfalls(module: AnsibleModule) -> dict[str, str]:
    advertised = {
        node["metadata"]["name"]: int(node["status"].get("allocatable", {}).get("nvidia.com/gpu", 0))
        for node in listed(module, "nodes")
    }
    return {
        name: f"{name} has {count} GPUs and advertises {advertised.get(name, 0)}."
        for name, count in module.params["expected"].items()
        if advertised.get(name, 0) < count
    }


def main() -> None:
    module = AnsibleModule(
        {"expected": {"type": "dict", "required": True}, "seconds": {"type": "int", "required": True}},
        supports_check_mode=True,
    )
    deadline = time.monotonic() + module.params["seconds"]
    while (short := shortfalls(module)) and time.monotonic() < deadline:
        time.sleep(2)
    if short:
        hints = {
            pod["spec"].get("nodeName"): HINT.format(pod=pod["metadata"]["name"])
            for pod in listed(module, "pods", *PLUGIN)
        }
        lines = [f"{fault} {hints.get(name, 'It runs no device plugin.')}" for name, fault in short.items()]
        module.fail_json(
            msg="\n".join([*lines, "If a card is out of use on purpose, set the host's cluster_gpu_count."])
        )
    module.exit_json(changed=False)


if __name__ == "__main__":
    main()
