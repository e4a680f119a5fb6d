"""A format is one module and one entry."""

import sys
from types import SimpleNamespace

import pytest

from jobkit.errors import InvalidJob
from jobkit.formats import load
from jobkit_formats import finding, registry
from jobkit_formats.documents import Document
from jobkit_formats.overlay import assemble
from tests.job_files import roles_of


@pytest.mark.parametrize("entry", registry.FORMATS, ids=lambda entry: entry.module)
def test_each_module_has_what_its_entry_promises(entry):
    assert callable(getattr(entry.reader(), "translate" if entry.converts else "load"))
    assert not entry.opening or callable(entry.reader().parse)


def test_a_script_can_be_a_format(monkeypatch, tmp_path):
    module = SimpleNamespace(
        parse=lambda path, text: Document(path, {"command": text, "replicas": text.split()[2]}, {(): 1}),
        translate=lambda source, request: assemble(source, source.content, request.flags),
    )
    entry = registry.Format("batch", (), (), opening="#!.*\n#TASKS", suffixes=(".sh",), sign="^#TASKS")
    monkeypatch.setitem(sys.modules, "jobkit_formats.batch", module)
    monkeypatch.setattr(finding, "FORMATS", (registry.DEFAULT, entry))
    (tmp_path / "job.sh").write_text("#!/bin/sh\n#TASKS 3\necho a: [\n")
    (tmp_path / "other.sh").write_text("#!/bin/sh\n")
    for path in (tmp_path / "job.sh", tmp_path):
        assert roles_of(load(path))["worker"]["replicas"] == 3
    with pytest.raises(InvalidJob, match="is a program"):
        load(tmp_path / "other.sh")


def test_a_kind_that_two_systems_share_is_told_by_its_api_group(monkeypatch, tmp_path):
    module = SimpleNamespace(translate=lambda source, request: assemble(source, {"command": "a"}, request.flags))
    entry = registry.Format("batch", (), (), kinds=("Task",), api_group="batch.test")
    monkeypatch.setitem(sys.modules, "jobkit_formats.batch", module)
    monkeypatch.setattr(finding, "FORMATS", (*registry.FORMATS, entry))
    (file := tmp_path / "task.yaml").write_text("apiVersion: batch.test/v1\nkind: Task\n")
    assert list(roles_of(load(file))) == ["worker"]
    file.write_text("apiVersion: other.test/v1\nkind: Task\n")
    with pytest.raises(InvalidJob, match="does not run the kind 'Task'"):
        load(file)


def test_a_formats_flag_is_refused_with_another_format(refused):
    assert "--executes is one of TonY's flags" in refused("command: a", executes="a.py")
    assert "--checkpoint-storage-class is for an AdaptDLJob" in refused("command: a", checkpoint_storage_class="a")
