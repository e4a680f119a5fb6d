"""The module that keeps Helm releases, with real Helm."""

import json
import os
import sys

import pytest

from tests.support import PROGRAMS, PROJECT, run

TEMPLATE = """
apiVersion: v1
kind: ConfigMap
metadata: {name: note, namespace: notes}
data:
  word: {{ .Values.word }}
"""
FILES = {
    "Chart.yaml": "{apiVersion: v2, name: note, version: 1.0.0}",
    "values.yaml": "word: default",
    "templates/note.yaml": TEMPLATE,
}


def test_a_value_that_is_taken_out_returns_to_its_default(plane, tmp_path):
    def converge(**values):
        place = {"name": "note", "namespace": "notes", "kubeconfig": str(plane.kubeconfig)}
        arguments = {"ANSIBLE_MODULE_ARGS": {**place, "files": FILES, "chart_values": values}}
        environment = {"PATH": f"{plane.tools}:{os.environ['PATH']}", "HOME": str(tmp_path)}
        result = run(sys.executable, "plugins/modules/chart_release.py", stdin=json.dumps(arguments), env=environment)
        word = plane.api.call("GET", "/api/v1/namespaces/notes/configmaps/note")["data"]["word"]
        return json.loads(result.stdout)["changed"], word

    assert converge(word="chosen") == (True, "chosen")
    assert converge() == (True, "default")
    assert converge() == (False, "default")


# With no controllers here, a Deployment never becomes ready.
STUCK = """
{{ if .Values.stuck }}
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: main, image: missing}]}
{{ end }}
"""
HOOK = "{apiVersion: v1, kind: ConfigMap, metadata: {name: hook, annotations: {helm.sh/hook: post-install}}}"
SLOW_FILES = {"Chart.yaml": FILES["Chart.yaml"], "templates/stuck.yaml": STUCK, "templates/hook.yaml": HOOK}


def install(plane, folder, stuck):
    """Runs the module from a playbook, in a namespace named after the test's folder."""
    place = {"name": "slow", "namespace": namespace_of(folder), "kubeconfig": str(plane.kubeconfig)}
    files = {name: "{% raw %}" + text + "{% endraw %}" for name, text in SLOW_FILES.items()}
    task = {"chart_release": {**place, "files": files, "chart_values": {"stuck": stuck}}}
    variables = {"ansible_python_interpreter": sys.executable, "cluster_wait_seconds": "{{ 1 + 1 }}"}
    (folder / "play.yml").write_text(json.dumps([{"hosts": "all", "vars": variables, "tasks": [task]}]))
    environment = {"PATH": f"{plane.tools}:{os.environ['PATH']}", "HOME": str(folder)}
    environment["ANSIBLE_CONFIG"] = str(PROJECT / "ansible.cfg")
    words = ["--inventory=localhost,", "--connection=local", folder / "play.yml"]
    result = run(PROGRAMS / "ansible-playbook", *words, env=environment, check=not stuck)
    assert bool(result.returncode) == stuck
    return " ".join(result.stdout.split())


def namespace_of(folder):
    return folder.name.replace("_", "-").lower()


def objects_in(plane, folder):
    return plane.tool("kubectl", "get", "deployments,configmaps", "-n", namespace_of(folder), "-oname").stdout.split()


@pytest.mark.slow
def test_a_time_out_names_the_pod_and_its_trouble_and_a_rerun_finishes_the_install(plane, tmp_path):
    name = namespace_of(tmp_path)
    plane.api.call("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
    plane.api.call("POST", f"/api/v1/namespaces/{name}/serviceaccounts", {"metadata": {"name": "default"}})
    for app in ("web", "bystander"):
        spec = {"nodeName": "a", "containers": [{"name": "main", "image": "missing"}]}
        pod = {"metadata": {"name": f"{app}-1", "labels": {"app": app}}, "spec": spec}
        pod = plane.api.call("POST", f"/api/v1/namespaces/{name}/pods", pod)
        plane.report(pod, "Pending", {"waiting": {"reason": "ImagePullBackOff", "message": "no such image"}})
        about = {"kind": "Pod", "namespace": name, "name": f"{app}-1", "uid": pod["metadata"]["uid"]}
        event = {"metadata": {"name": app}, "involvedObject": about, "type": "Warning", "message": "The pull failed"}
        plane.api.call("POST", f"/api/v1/namespaces/{name}/events", event)

    said = install(plane, tmp_path, stuck=True)
    why = "Pending on a; main waits with ImagePullBackOff no such image; The pull failed"
    assert f"Pod {name}/web-1 is not ready: {why}" in said
    assert f"Deployment {name}/web is not ready: it has 1 of 2 pods" in said
    assert "Helm waited 2 s" in said and "raise cluster_wait_seconds" in said and "bystander" not in said

    install(plane, tmp_path, stuck=False)
    assert objects_in(plane, tmp_path) == ["configmap/hook"]


@pytest.mark.slow
def test_going_back_after_a_time_out_takes_away_what_the_failed_upgrade_added(plane, tmp_path):
    install(plane, tmp_path, stuck=False)
    for _ in range(2):
        assert "it has 0 of 2 pods" in install(plane, tmp_path, stuck=True)
    install(plane, tmp_path, stuck=False)
    assert objects_in(plane, tmp_path) == ["configmap/hook"]
    assert "changed=0" in install(plane, tmp_path, stuck=False)
