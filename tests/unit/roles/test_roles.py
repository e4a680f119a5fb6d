import importlib.util

import pytest
import yaml

from jobkit_ops.filters import docker_settings
from tests.support import PROJECT

ROLES = sorted((PROJECT / "roles").iterdir())
_spec = importlib.util.spec_from_file_location("token_server", PROJECT / "roles/registry/files/token_server.py")
token_server = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(token_server)


@pytest.mark.parametrize("role", ROLES, ids=lambda role: role.name)
def test_every_default_is_declared_and_documented_in_the_same_words(role):
    defaults = (role / "defaults/main.yml").read_text()
    (entry,) = yaml.safe_load((role / "meta/argument_specs.yml").read_text())["argument_specs"].values()
    assert entry["options"].keys() == yaml.safe_load(defaults).keys()
    for name, option in entry["options"].items():
        assert f"# {option['description']}\n{name}:" in defaults


def test_docker_settings_are_merged_and_plain_http_can_be_taken_back():
    existing = {"runtimes": {"nvidia": {"path": "x"}}, "insecure-registries": ["theirs"], "live-restore": False}
    plain = docker_settings(existing, {"runtimes": {"other": {}}}, "ours", plain_http=True)
    assert plain["runtimes"] == {"nvidia": {"path": "x"}, "other": {}}
    assert plain["insecure-registries"] == ["theirs", "ours"]
    assert docker_settings(plain, {}, "ours", plain_http=True) == plain
    assert docker_settings(plain, {}, "ours", plain_http=False) == {**existing, "runtimes": plain["runtimes"]}


@pytest.mark.parametrize(
    ("account", "repository", "actions"),
    [
        ("demo", "users/demo/model", ["pull", "push"]),
        ("demo", "users/demo2/model", []),
        ("demo", "users/demo/../guest/model", []),
        ("demo", "platform/jobkit", ["pull"]),
        ("", "platform/jobkit", ["pull"]),
        ("", "users/demo/model", []),
        ("_admin", "platform/jobkit", ["pull", "push"]),
    ],
)
def test_who_may_do_what_in_the_registry(account, repository, actions):
    granted = token_server.grants(account, [f"repository:{repository}:pull,push,delete", "registry:catalog:*"])
    assert [action for grant in granted for action in grant["actions"]] == actions
