"""Names that are given out again, and credentials across a restore, on a real API server and its etcd."""

import json
import sys

import pytest

from jobkit_ops.maintenance import credentials
from jobkit_ops.maintenance.etcd import Database
from tests.api.control_plane import USERS
from tests.support import PROJECT, run

NAMES = ["kept", "leaked", "left", "namesake"]


@pytest.fixture(scope="module")
def plane(control_plane):
    control_plane.set_users(users=[*USERS["users"], *({"name": name} for name in NAMES)])
    yield control_plane
    control_plane.set_users()
    # No controller runs here to empty a namespace, so they only stop being users'.
    control_plane.tool("kubectl", "label", "namespaces", *(f"user-{name}" for name in NAMES), "jobkit.dev/user-")


@pytest.fixture
def module(plane, tmp_path):
    def module(name, **given):
        kubectl = f"{plane.tools}/kubectl --kubeconfig {plane.kubeconfig} --cache-dir {plane.folder}/cache"
        given |= {"kubectl": kubectl, "accounts": str(tmp_path), "record": str(tmp_path / "record.json")}
        program = PROJECT / f"plugins/modules/{name}.py"
        return json.loads(
            run(sys.executable, program, stdin=json.dumps({"ANSIBLE_MODULE_ARGS": given}), check=False).stdout
        )

    return module


def test_a_restored_database_admits_only_what_the_record_still_has_and_hands_nothing_to_a_namesake(plane, module):
    """The database stands for the backup, and the record is changed as later runs of role users would have."""
    tokens = {name: plane.sign_in(f"user-{name}") for name in NAMES}
    record = credentials.Record(**json.loads(module("credential_record", names=["demo", "guest", *NAMES])["text"]))
    record.users["leaked"]["account"] = "a later one"
    record.users["namesake"] = {"account": "a later one", "namespaces": ["another"]}
    del record.users["left"]
    secrets = "/api/v1/namespaces/user-kept/secrets"
    for name in ("jobkit-login-1", "own"):
        plane.api.call("POST", secrets, {"metadata": {"name": name}})

    report = record.revoke_others(Database((str(plane.folder / "usr/bin/etcdctl"), f"--endpoints={plane.etcd}")))
    assert "New credentials: leaked." in report and "locked out: left, namesake." in report
    answers = {
        name: run(plane.tools / "kubectl", "--kubeconfig", file, "get", "--raw=/api", check=False).returncode
        for name, file in tokens.items()
    }
    assert answers == {"kept": 0, "leaked": 1, "left": 1, "namesake": 1}
    assert {it["metadata"]["name"] for it in plane.api.call("GET", secrets)["items"]} & {"jobkit-login-1", "own"} == {
        "own"
    }

    assert module("former_users", names=NAMES)["undecided"] == ["left", "namesake"]
    assert module("former_users", names=NAMES, same_person="left")["undecided"] == ["namesake"]


def test_images_alone_make_a_former_user_and_are_set_aside(module, tmp_path):
    for name in ("gone", "reinstalled"):
        (tmp_path / f"repositories/users/{name}/model").mkdir(parents=True)
    (tmp_path / "record.json").write_text(json.dumps({"written": 1, "users": {"reinstalled": {}}}))
    given = {"names": ["gone", "reinstalled", "new"], "repositories": str(tmp_path / "repositories")}
    assert module("former_users", **given)["undecided"] == ["gone"]
    assert module("former_users", **given, new_person="gone")["undecided"] == []
    assert [path.name for path in tmp_path.glob("repositories/users/*")] == ["reinstalled"]
    assert list(tmp_path.glob("repositories/former/gone/*/model"))


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"new_person": "demo"}, "demo is a user now, so nothing was set aside"),
        ({"same_person": "dmeo"}, "dmeo is not in cluster_users"),
        ({"same_person": "demo", "new_person": "demo"}, "Keep one"),
    ],
)
def test_a_choice_that_cannot_be_meant_is_refused(module, choice, message):
    assert message in module("former_users", names=["demo"], **choice)["msg"]
