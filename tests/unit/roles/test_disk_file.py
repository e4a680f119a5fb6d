"""What the module decides. tests/vms mounts its file systems and fills them."""

import json
import shutil
import sys

import pytest

from tests.support import PROJECT, run

GIB = 2**30
# The disk beneath, and the loop devices, are simulated. The module's own process is real.
RUN = f"""
import runpy, shutil, sys, types
module = runpy.run_path("{PROJECT}/plugins/modules/disk_file.py")["main"].__globals__
free, module["SYSTEM_FOLDERS"], module["LOOP_CONTROL"] = int(sys.argv.pop()), [sys.argv.pop()], "/"
shutil.disk_usage = lambda _: types.SimpleNamespace(free=free)
def sparse(_, file, size):
    with open(file, "ab") as opened:
        opened.truncate(size)
module["reserve"] = sparse
module["main"]()
"""


@pytest.fixture
def ask(tmp_path):
    assert shutil.which("mkfs.xfs"), "Run `make system-packages`."

    def ask(gib="auto", free_gib=22, system=tmp_path, **more):
        given = {"folder": str(tmp_path / "export"), "gib": gib, "setting": "the_setting", "share": 0.6, **more}
        (tmp_path / "arguments").write_text(json.dumps({"ANSIBLE_MODULE_ARGS": given}))
        answer = run(sys.executable, "-c", RUN, tmp_path / "arguments", system, free_gib * GIB, check=False)
        disk = tmp_path / "export.disk"
        return json.loads(answer.stdout) | {"gib": disk.stat().st_size / GIB if disk.exists() else None}

    return ask


def test_auto_takes_its_share_once_and_then_grows_only_on_request(ask):
    made = ask()
    assert (made["changed"], made["gib"]) == (True, 6)
    again = ask(free_gib=500)
    assert (again["changed"], again["gib"], again["uuid"]) == (False, 6, made["uuid"])
    assert ask(least_bytes=7 * GIB - 1)["gib"] == 7
    assert ask("9")["gib"] == 9
    assert ask("0")["file"] == made["file"]
    assert "It can grow, but not shrink" in ask("8")["msg"]


def test_a_size_that_would_leave_the_system_no_room_is_refused(ask):
    refused = ask("17")
    assert refused["gib"] is None
    assert "Free some space, or set the_setting lower" in refused["msg"]
    assert "Write auto, or a whole number of GiB" in ask("2T")["msg"]


def test_files_that_are_there_are_never_covered(ask, tmp_path):
    (tmp_path / "export").mkdir()
    (tmp_path / "export/checkpoint").touch()
    left = ask()
    assert (left["file"], left["gib"]) == ("", None)
    assert "it already holds files" in str(left["warnings"])


def test_a_folder_on_another_disk_needs_none(ask):
    assert ask(system="/proc")["gib"] is None
    assert ask("0")["gib"] is None
