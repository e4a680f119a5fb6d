"""What a job's template may hold, tried by an ordinary user with plain kubectl."""

import json
from contextlib import suppress

import pytest

from jobkit.api import Api
from jobkit.errors import Forbidden
from jobkit.model import jobs_path
from tests.api.control_plane import NAMESPACE, REGISTRY
from tests.job_files.pods import ACCEPTED, REFUSED
from tests.support import eventually, role, training_job

CONTROL_TAINT = "node-role.kubernetes.io/control-plane"
TERM = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {}}


def job_with(pod=None, container=None, metadata=None):
    """In the second of two roles, so that a rule which looks only at the first is found out."""
    odd = role("odd", pod=pod)
    odd["template"]["spec"]["containers"][0] |= container or {}
    odd["template"]["metadata"] = metadata or {}
    return training_job("job", role("plain"), odd)


def volume(**source):
    return {"volumes": [{"name": "scratch", "emptyDir": {}}, {"name": "data", **source}]}


def anti_affinity(term):
    return {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}


@pytest.fixture
def attempt(control_plane):
    def attempt(job):
        return control_plane.kubectl_as("guest", "create", "--dry-run=server", "-f", "-", stdin=json.dumps(job))

    return attempt


@pytest.mark.parametrize(
    ("pod", "named"),
    [
        ({"nodeName": "a"}, "nodeName"),
        ({"priorityClassName": "system-node-critical", "priority": 0}, "priorityClassName"),
        ({"schedulerName": "mine"}, "schedulerName"),
        ({"serviceAccountName": "jobkit-scheduler"}, "serviceAccountName"),
        ({"serviceAccount": "jobkit-user"}, "serviceAccount"),
        ({"automountServiceAccountToken": True}, "automountServiceAccountToken"),
        ({"hostNetwork": True}, "hostNetwork"),
        ({"hostPID": True}, "hostPID"),
        ({"hostIPC": True}, "hostIPC"),
        ({"subdomain": "jobkit-files"}, "subdomain"),
        ({"resourceClaims": [{"name": "gpu"}]}, "resourceClaims"),
        ({"fieldOfNextYear": {"x": 1}}, "fieldOfNextYear"),
        ({"runtimeClassName": "unconfined"}, "runtime class unconfined"),
        ({"securityContext": {"sysctls": [{"name": "kernel.msgmax", "value": "1"}]}}, "sysctls"),
        ({"securityContext": {"seccompProfile": {"type": "Unconfined"}}}, "profile Unconfined"),
        (volume(hostPath={"path": "/"}), "type hostPath"),
        (volume(nfs={"server": "files.test", "path": "/"}), "type nfs"),
        (volume(csi={"driver": "nfs.csi.k8s.io"}), "type csi"),
        (volume(ephemeral={"volumeClaimTemplate": {}}), "type ephemeral"),
        (volume(image={"reference": "x"}), "type image"),
        (volume(projected={"sources": [{"secret": {}}, {"serviceAccountToken": {}}]}), "serviceAccountToken"),
        ({"tolerations": [{"operator": "Exists"}]}, "every taint"),
        ({"tolerations": [{"key": CONTROL_TAINT, "operator": "Exists"}]}, CONTROL_TAINT),
        (anti_affinity(TERM | {"namespaceSelector": {}}), "namespaceSelector"),
        (anti_affinity(TERM | {"namespaces": ["user-demo"]}), "namespaces"),
        ({"volumes": 5}, "volumes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_pod_that_asks_for_too_much_is_refused_by_name(attempt, pod, named):
    assert named in attempt(job_with(pod)).refusal


@pytest.mark.parametrize("place", ["task", "containers", "initContainers"])
@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"securityContext": {"privileged": True}}, "privileged"),
        ({"securityContext": {"procMount": "Unmasked"}}, "procMount"),
        ({"securityContext": {"capabilities": {"add": ["CHOWN", "SYS_ADMIN"]}}}, "capability SYS_ADMIN,"),
        ({"ports": [{"containerPort": 80, "hostPort": 80}]}, "hostPort"),
        ({"resources": {"limits": {"jobkit.dev/infiniband": 256}}}, "limits may not name jobkit.dev/infiniband"),
        ({"volumeDevices": [{"name": "data", "devicePath": "/dev/x"}]}, "volumeDevices"),
        ({"startupProbe": {"tcpSocket": {"host": "files.test", "port": 2049}}}, "not files.test"),
        ({"lifecycle": {"preStop": {"httpGet": {"host": "files.test", "port": 80}}}}, "not files.test"),
        ({"image": f"{REGISTRY}/users/guest2/model:1"}, "another user's"),
        ({"image": "sha256:ab"}, "ID alone"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_no_container_is_overlooked(attempt, place, settings, named):
    beside = {place: [{"name": "first"}, {"name": "second", **settings}]}
    assert named in attempt(job_with(container=settings) if place == "task" else job_with(beside)).refusal


@pytest.mark.parametrize(
    ("kind", "key", "value"),
    [
        ("labels", "jobkit.dev/uid", "of-another-job"),
        ("labels", "app.kubernetes.io/name", "jobkit-files"),
        ("labels", "io.kubernetes.pod.namespace", "user-demo"),
        ("annotations", "cdi.k8s.io/gpus", "nvidia.com/gpu=all"),
        ("annotations", "nvidia.cdi.k8s.io/container.main", "nvidia.com/gpu=all"),
        ("annotations", "kubernetes.io/config.mirror", "x"),
        ("annotations", "container.apparmor.security.beta.kubernetes.io/main", "unconfined"),
        ("annotations", "k8s.v1.cni.cncf.io/networks", "storage"),
        ("annotations", "cni.projectcalico.org/ipAddrs", "[]"),
    ],
)
def test_a_template_cannot_pass_for_something_else(attempt, kind, key, value):
    assert key in attempt(job_with(metadata={kind: {"team": "x", key: value}})).refusal


def ordinary_job():
    pod = {
        "volumes": [
            {"name": "a", "persistentVolumeClaim": {"claimName": "made-by-the-operator"}},
            {"name": "b", "emptyDir": {"medium": "Memory"}},
            {"name": "c", "configMap": {"name": "c"}},
            {"name": "d", "secret": {"secretName": "d"}},
            {"name": "e", "downwardAPI": {"items": []}},
            {"name": "f", "projected": {"sources": [{"secret": {"name": "d"}}]}},
        ],
        "initContainers": [{"name": "fetch", "image": f"{REGISTRY}/users/guest/fetch:1", "securityContext": None}],
        "securityContext": {"runAsUser": 1000, "fsGroup": 100, "seccompProfile": {"type": "RuntimeDefault"}},
        "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}],
        "runtimeClassName": "nvidia",
        "restartPolicy": "OnFailure",
        # As an export spells "not set".
        "hostNetwork": False,
        "nodeName": "",
        "schedulerName": None,
        **anti_affinity(TERM),
    }
    container = {
        "image": f"{REGISTRY}/platform/pytorch:1",
        "ports": [{"name": "web", "containerPort": 2049, "hostPort": 0}],
        "securityContext": {"privileged": False, "capabilities": {"add": ["CHOWN"], "drop": ["ALL"]}},
        "readinessProbe": {"httpGet": {"path": "/", "port": "web"}, "periodSeconds": 1},
        "lifecycle": {"preStop": {"exec": {"command": ["sync"]}}},
    }
    metadata = {
        "labels": {"app": "x", "app.kubernetes.io/name": "mine", "kueue.x-k8s.io/queue-name": "q"},
        "annotations": {"sidecar.istio.io/inject": "false", "scheduling.k8s.io/group-name": "g"},
    }
    return job_with(pod, container, metadata)


def test_what_ordinary_jobs_hold_is_accepted(attempt):
    assert attempt(ordinary_job()).refusal == ""


def test_the_most_roles_with_a_dozen_containers_each_stay_within_the_api_servers_budget(attempt):
    job = ordinary_job()
    odd = job["spec"]["roles"][1]
    pod = odd["template"]["spec"]
    pod["containers"] = [pod["containers"][0] | {"name": f"c{n}"} for n in range(12)]
    job["spec"]["roles"] = [odd | {"name": f"r{n}"} for n in range(32)]
    assert attempt(job).refusal == ""


def test_a_template_cannot_be_worsened_afterwards(plane):
    job = json.dumps(training_job("job", suspend=True))
    assert not plane.kubectl_as("guest", "create", "-f", "-", stdin=job).refusal
    patch = [{"op": "add", "path": "/spec/roles/0/template/spec/hostPID", "value": True}]
    assert plane.kubectl_as("guest", "patch", "tj/job", "--type=json", "-p", json.dumps(patch)).refusal
    assert "hostPID" not in plane.kubectl_as("guest", "get", "tj/job", "-o", "json").stdout


def job_of(template, **spec):
    return training_job("job", role("plain"), {"name": "odd", "template": template}, **spec)


@pytest.mark.parametrize("template", [template for template, _ in REFUSED], ids=[why for _, why in REFUSED])
def test_a_dry_run_refuses_a_template_of_which_no_pod_could_be_made(control_plane, template):
    with pytest.raises(Forbidden, match="A job"):
        Api(control_plane.user_kubeconfig).call("POST", jobs_path(NAMESPACE), job_of(template), dryRun="All")


def test_no_rule_is_stricter_than_that_for_pods(control_plane):
    for template in ACCEPTED:
        Api(control_plane.user_kubeconfig).call("POST", jobs_path(NAMESPACE), job_of(template), dryRun="All")


def test_kubectl_is_told_which_name_is_invalid(attempt):
    assert "container 'Main_X'" in attempt(job_with(container={"name": "Main_X"})).refusal
    mount = {"volumeMounts": [{"name": "absent", "mountPath": "/data"}]}
    assert "volume absent" in attempt(job_with(container=mount)).refusal


def test_a_stored_job_with_an_invalid_name_can_still_be_halted_and_killed(plane, client):
    binding = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings/jobkit-templates"
    job = job_of(REFUSED[0][0], after=["absent"])

    def create(name, **query):
        with suppress(Forbidden):
            return plane.api.call("POST", jobs_path(NAMESPACE), job | {"metadata": {"name": name}}, **query)
        return None

    plane.api.call("PATCH", binding, {"spec": {"validationActions": ["Audit"]}})
    try:
        eventually(lambda: create("job"), "the rules of an older release")
    finally:
        plane.api.call("PATCH", binding, {"spec": {"validationActions": ["Deny"]}})
        eventually(lambda: not create("other", dryRun="All"), "today's rules")
    assert client.halt("job").phase == "Halted"
    assert client.kill("job").phase == "Killed"
