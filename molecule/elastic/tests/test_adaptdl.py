import json

import pytest
import testinfra

from jobkit_ops.lab.layout import SSH_CONFIG

KUBECTL = "kubectl --kubeconfig /etc/kubernetes/admin.conf"


@pytest.fixture
def control():
    return testinfra.get_host("ssh://control1", ssh_config=str(SSH_CONFIG))


def test_only_the_elastic_host_is_tainted(control):
    nodes = json.loads(control.check_output(f"{KUBECTL} get nodes worker1 worker2 --output=json"))["items"]
    assert [[taint["key"] for taint in node["spec"].get("taints", [])] for node in nodes] == [
        [],
        ["petuum.com/nodegroup"],
    ]


@pytest.mark.parametrize(("most", "answer"), [(2, "created"), (1, "maxReplicas must be greater")])
def test_the_webhook_judges_jobs(control, most, answer):
    template = {"spec": {"containers": [{"name": "main", "image": "any"}]}}
    job = {"apiVersion": "adaptdl.petuum.com/v1", "kind": "AdaptDLJob", "metadata": {"name": "job"}}
    job["spec"] = {"minReplicas": 2, "maxReplicas": most, "template": template}
    result = control.run(f"echo %s | {KUBECTL} create --namespace=user-demo --dry-run=server -f -", json.dumps(job))
    assert answer in result.stdout + result.stderr
