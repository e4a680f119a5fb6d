import json
import os
from pathlib import Path

import pytest
import testinfra
import yaml

from jobkit import __version__
from tests.support import PROGRAMS, PROJECT

FOLDER = Path(os.environ["JOBKIT_EXISTING"])
SETTINGS = yaml.safe_load((FOLDER / "hosts.yml").read_text())["existing_cluster"]["hosts"]["managed"]


@pytest.fixture
def machine():
    return testinfra.get_host("local://")


@pytest.fixture
def get(machine):
    command = f"{PROJECT}/.bundle/bin/kubectl --kubeconfig {SETTINGS['existing_cluster_kubeconfig']} get --output json"
    return lambda what: json.loads(machine.check_output(f"{command} {what}"))


def test_every_pod_runs_an_image_that_is_in_the_given_registry(machine, get):
    deployments = get("deployments --all-namespaces")["items"]
    assert {"jobkit-scheduler", "jobkit-provisioner"} < {found["metadata"]["name"] for found in deployments}
    (image,) = {found["spec"]["template"]["spec"]["containers"][0]["image"] for found in deployments}
    assert image.startswith(f"{SETTINGS['existing_cluster_image_prefix']}/jobkit@")
    assert json.loads(machine.check_output(f"skopeo inspect --raw docker://{image}"))["layers"]
    repository, _, digest = image.partition("@")
    assert (
        machine.check_output(f"skopeo inspect --format={{{{.Digest}}}} docker://{repository}:{__version__}") == digest
    )


def test_the_cluster_keeps_its_own_default_class(get):
    notes = get("storageclass jobkit-shared")["metadata"]["annotations"]
    assert notes["storageclass.kubernetes.io/is-default-class"] == "false"


def test_the_users_kubeconfig_is_private_and_works(machine, get):
    kubeconfig = FOLDER / "state/users/trainer.kubeconfig"
    assert machine.file(str(kubeconfig)).mode == 0o600
    machine.check_output(f"KUBECONFIG={kubeconfig} {PROGRAMS}/jobkit submit --no-code --name first -- true")
    assert get("trainingjob first --namespace user-trainer")["spec"]["roles"]


@pytest.mark.parametrize("name", ["from-folder", "from-repository"])
def test_extra_charts_get_their_values(get, name):
    assert get(f"configmap {name} --namespace {name}")["data"] == {"plain": name, "secret": f"secret-of-{name}"}
