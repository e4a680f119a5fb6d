"""What git calls the project is sent, and what all jobs share cannot be changed by one."""

import json
import sys

import pytest

from jobkit.formats import like
from jobkit_platform.common import supplies
from jobkit_platform.supervisor import code, mending
from jobkit_transfer.project import snapshot
from tests.folders import job, packed, write
from tests.support import run


@pytest.mark.parametrize("inner", [".", "project"])
def test_tracked_files_are_sent_whatever_git_ignores(cluster, tmp_path, home, inner):
    tracked = ["src/logs/__init__.py", "data/深.py", "a.pt", "tools/env/pyvenv.cfg", "big.bin"]
    untracked = ["src/logs/run.txt", "data/set/x", "b.pt", "mine.swp", "scratch", "__pycache__/a.pyc"]
    top = write(tmp_path / "repository", {".gitignore": "logs/\ndata\n*.pt\n"})
    folder = write(top / inner, {**dict.fromkeys([*tracked, *untracked, "new.py"], ""), ".jobkitignore": "big.bin"})
    run("git", "init", cwd=top)
    run("git", "add", "--force", *tracked, cwd=folder)
    write(top, {".git/info/exclude": "scratch\n"})
    write(home, {".config/git/ignore": "*.swp\n"})
    listed = json.loads(snapshot(folder, cluster.notes).listing)["files"]
    assert {name for name, entry in listed.items() if entry and "ignore" not in name} == {*tracked[:-1], "new.py"}
    assert "Left out as ignored: b.pt, big.bin, mine.swp, scratch, data/set/, src/logs/run.txt." in cluster.notes


def test_a_job_with_code_can_only_read_the_unpacked_archives():
    supplies.attach(job("a", "Starting", code="0" * 64), "worker", pod := {"containers": [{}]})
    mounts = {it["mountPath"]: it for it in pod["containers"][0]["volumeMounts"]}
    assert mounts["/jobkit/archives"].items() >= {"subPath": "archives", "readOnly": True}.items()


def test_an_environment_is_compiled_as_it_is_unpacked_and_outlasts_mended_code(cluster, tmp_path):
    python = f'#!/bin/sh\nexec {sys.executable} "$@"\n'
    archive = write(tmp_path, {"env.zip": packed("zip", {"bin/python": python, "lib/a.py": ""})}) / "env.zip"
    first, mended = (
        cluster.volume.upload_snapshot(snapshot(write(tmp_path / "project", {"a": text}), cluster.notes, {}, archives))
        for text, archives in (("first", {"env": archive}), ("mended", {}))
    )
    code.unpack_once(cluster.root, first, folder := cluster.root / "jobs/a/code")
    mending.mend(cluster.root, first, mended, folder)
    assert (folder / "a").read_text() == "mended"
    assert list(folder.glob("env/lib/__pycache__/a.*.pyc"))
    copy = like(job("a", "Halted", code=first, mendedCode=mended)).resource["spec"]
    assert (copy["code"], copy.get("mendedCode")) == (first, mended)
