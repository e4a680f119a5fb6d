"""What would fail in the cluster is refused before it gets there."""

import re

import pytest
import yaml

from jobkit.model import VOLUME_CLAIM
from tests.job_files import edited, main_container, pods

OURS = [(pods.mounts({"mountPath": "/jobkit"}), "already a mount"), (pods.pod(volumes=[VOLUME_CLAIM]), "already a")]


@pytest.mark.parametrize(("template", "message"), pods.REFUSED + OURS)
def test_a_bad_template_is_refused_with_its_line(refused, template, message):
    text = yaml.safe_dump({"template": template})
    assert int(re.match(rf"file:(\d+): .*{message}", refused(text))[1]) > 2


@pytest.mark.parametrize("template", pods.ACCEPTED)
def test_an_odd_but_valid_template_loads(loaded, template):
    assert loaded(yaml.safe_dump({"template": template}))


def test_the_container_that_trains_needs_no_image_wherever_it_stands(loaded):
    containers = "[{name: side, image: a}, {name: pytorch, command: [a]}]"
    role = f"{{template: {{spec: {{containers: {containers}}}}}}}"
    assert loaded(f"apiVersion: kubeflow.org/v1\nkind: PyTorchJob\nspec:\n  pytorchReplicaSpecs:\n    Master: {role}")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("variables: {A: '{{worker-2.host}}'}", "The last is worker-1"),
        ("variables: {A: '{{end}}x{{each worker}}'}", "needs an {{end}}"),
        ("variables: {A: '{{each worker}}{{each worker}}{{end}}{{end}}'}", "needs an {{end}}"),
        ("volumes: [':a:/jobkit/']", "would hide /jobkit"),
        ("volumes: [':a://']", "would hide /,"),
        ("shm: 64", "Give a unit"),
        ("secrets: {TOKEN: a}\nenv: {A: '{{secret TOKN}}'}", "Did you mean 'TOKEN'"),
        ("env: {A: '{{ secret TOKEN }}'}", "There are no secrets"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(refused, setting, message):
    assert message in refused(f"command: a\nreplicas: 2\n{setting}")


def test_a_secret_may_have_spaces_in_its_braces(loaded):
    (role,) = loaded("command: ['{{ secret  TOKEN }}']\nsecrets: {TOKEN: a}").resource["spec"]["roles"]
    assert main_container(role)["command"] == ["$(TOKEN)"]


def test_another_systems_file_keeps_text_that_looks_like_a_secret(loaded):
    submission = loaded(edited("openpai.yaml", "sleep infinity", "'echo {{ secret OTHER }}'"))
    assert "{{ secret OTHER }}" in str(submission.resource)


def test_a_step_that_serves_reports_its_obstacles(loaded):
    pipeline = loaded("steps: {a: {command: a}, b: {after: a, image: YOUR_IMAGE, serve: {model: a}}}")
    assert "YOUR_IMAGE" in pipeline.remarks.obstacles[0]
