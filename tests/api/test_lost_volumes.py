"""Users whose folders have outlived their claims, as after a restore or a new install."""

import json
import uuid
from functools import partial

import pytest

from tests.control_host import run_module


@pytest.fixture
def name():
    return f"kim-{uuid.uuid4().hex[:6]}"


@pytest.fixture
def module(control_plane, tmp_path, name):
    yield partial(run_module, control_plane, tmp_path, names=[name])
    lose_the_volume(control_plane, name)


@pytest.fixture
def admit(module, tmp_path):
    volumes = {"folder": str(tmp_path / "volumes"), "storage_class": "jobkit-shared", "size": "1Ti"}
    return partial(module, "former_users", volumes=volumes)


@pytest.fixture
def folder(tmp_path, name):
    return folder_of(tmp_path, name)


def folder_of(tmp_path, name):
    folder = tmp_path / f"volumes/user-{name}-jobkit-volume-{uuid.uuid4()}"
    folder.mkdir(parents=True)
    (folder / "diary").write_text("mine")
    return folder


def volumes(plane, name):
    listed = json.loads(plane.tool("kubectl", "get", "persistentvolumes", "--output=json").stdout)["items"]
    return [volume for volume in listed if volume["spec"].get("claimRef", {}).get("namespace") == f"user-{name}"]


def given_to(plane, name):
    return [volume["spec"]["hostPath"]["path"] for volume in volumes(plane, name)]


def lose_the_volume(plane, name):
    for volume in volumes(plane, name):
        plane.tool("kubectl", "delete", "persistentvolume", volume["metadata"]["name"])


def test_a_folder_goes_to_nobody_until_the_operator_says_that_it_is_the_same_person(control_plane, admit, name, folder):
    assert admit()["undecided"] == [name]
    assert admit(same_person=name, _ansible_check_mode=True)["changed"] and not given_to(control_plane, name)
    assert folder.name in admit(same_person=name)["notes"][0]
    (volume,) = volumes(control_plane, name)
    assert volume["spec"]["claimRef"] == {"namespace": f"user-{name}", "name": "jobkit-volume"}
    assert volume["spec"]["hostPath"] == {"path": str(folder), "type": "Directory"}


def test_a_restore_gives_a_user_who_was_added_since_their_own_folder(control_plane, module, admit, name, folder):
    admit(same_person=name)
    module("credential_record")
    lose_the_volume(control_plane, name)
    folder_of(folder.parents[1], name)  # An earlier user of that name has left this one.
    assert admit()["undecided"] == []
    assert given_to(control_plane, name) == [str(folder)]


def test_another_clusters_record_proves_nothing(control_plane, module, admit, name, folder, tmp_path):
    admit(same_person=name)
    record = json.loads(module("credential_record")["text"])
    lose_the_volume(control_plane, name)
    record["users"][name]["cluster"] = "the one before the new install"
    (tmp_path / "record.json").write_text(json.dumps(record))
    assert (admit()["undecided"], given_to(control_plane, name)) == ([name], [])


def test_a_new_person_gets_no_folder_even_after_an_interrupted_return(control_plane, admit, name, folder):
    admit(same_person=name)
    assert admit()["undecided"] == [name]
    result = admit(new_person=name)
    assert (result["undecided"], given_to(control_plane, name)) == ([], [])
    assert str(folder) in result["notes"][0] and (folder / "diary").read_text() == "mine"


def test_among_several_folders_the_operator_chooses(control_plane, admit, name, folder, tmp_path):
    other = folder_of(tmp_path, name)
    folder_of(tmp_path, f"{name}-2")
    message = admit(same_person=name)["msg"]
    assert folder.name in message and other.name in message and not given_to(control_plane, name)
    other.rename(other.with_name(f"archived-{other.name}"))
    admit(same_person=name)
    assert given_to(control_plane, name) == [str(folder)]


def test_a_user_who_has_a_volume_keeps_it(control_plane, admit, tmp_path):
    folder_of(tmp_path, "demo")
    before = given_to(control_plane, "demo")
    result = admit(names=["demo"], same_person="demo")
    assert (result["changed"], given_to(control_plane, "demo")) == (False, before)
