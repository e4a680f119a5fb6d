"""The module that keeps Helm releases, with real Helm."""

import json
import os
import sys

from tests.support import run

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
