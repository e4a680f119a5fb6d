"""Mended code goes over a working folder that the program has written in."""

import pytest

from jobkit.client import Progress
from jobkit_platform.common.portable.storage import blob_path
from jobkit_platform.supervisor import code, mending
from jobkit_transfer.project import snapshot


@pytest.fixture
def upload(tmp_path_factory, tmp_path):
    def upload(added=None, **files):
        folder = tmp_path_factory.mktemp("project")
        for name, text in files.items():
            (path := folder / name.replace("__", "/")).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        taken = snapshot(folder, Progress(), added)
        blobs = {checksum: path.read_bytes() for checksum, path in taken.files.items()}
        for checksum, data in (blobs | {taken.checksum: taken.listing}).items():
            (blob := blob_path(tmp_path, checksum)).parent.mkdir(parents=True, exist_ok=True)
            blob.write_bytes(data)
        return taken.checksum

    return upload


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "job").mkdir()
    return tmp_path / "job/code"


def contents(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_only_what_the_user_changed_is_replaced(tmp_path, upload, folder):
    first = upload(train="bug", state="0", lib__old="old", out__keep="")
    code.unpack_once(tmp_path, first, folder)
    (folder / "state").write_text("42")
    (folder / "out/checkpoint").write_text("weights")
    mended = upload(train="fixed", state="0", lib__new="new")
    mending.mend(tmp_path, first, mended, folder)
    assert contents(folder) == {"train": "fixed", "state": "42", "lib/new": "new", "out/checkpoint": "weights"}

    (folder / "train").write_text("rewritten by the program")
    mending.mend(tmp_path, first, mended, folder)
    assert (folder / "train").read_text() == "rewritten by the program"
    mending.mend(tmp_path, first, first, folder)
    (edited,) = folder.glob("train.before-mending-*")
    assert contents(folder) == {
        edited.name: "rewritten by the program",
        "train": "bug",
        "state": "42",
        "lib/old": "old",
        "out/keep": "",
        "out/checkpoint": "weights",
    }


def test_a_folder_of_results_is_kept_when_a_file_takes_its_name(tmp_path, upload, folder):
    (folder / "out").mkdir(parents=True)
    (folder / "out/checkpoint").write_text("weights")
    mending.mend(tmp_path, None, upload(out="a file"), folder)
    assert sorted(contents(folder).values()) == ["a file", "weights"]


def test_a_mend_that_was_cut_short_is_made_good_by_the_next(tmp_path, upload, folder, monkeypatch):
    first = upload(a="1", b="1")
    code.unpack_once(tmp_path, first, folder)
    with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):
        patched.setattr(mending.shutil, "rmtree", lambda _, **options: options or 1 / 0)
        mending.mend(tmp_path, first, upload(a="2", b="1", c="2"), folder)
    assert contents(folder)["a"] == "2"
    mending.mend(tmp_path, first, upload(a="1", b="3"), folder)
    assert contents(folder) == {"a": "1", "b": "3"}


def test_a_file_that_was_added_to_the_code_outlasts_mends(tmp_path, upload, folder):
    (extra := tmp_path / "labels.csv").write_text("cat")
    first = upload({"labels": extra}, a="1")
    code.unpack_once(tmp_path, first, folder)
    for text in "23":
        mending.mend(tmp_path, first, upload(a=text), folder)
        assert contents(folder) == {"a": text, "labels": "cat"}


def test_a_link_that_the_program_put_in_a_folders_place_stays(tmp_path, upload, folder):
    first = upload(a="1", out__keep="")
    code.unpack_once(tmp_path, first, folder)
    (folder / "out").rename(tmp_path / "checkpoints")
    (folder / "out").symlink_to(tmp_path / "checkpoints")
    mending.mend(tmp_path, first, upload(a="2", out__keep=""), folder)
    assert ((folder / "out").is_symlink(), sorted(path.name for path in folder.iterdir())) == (True, ["a", "out"])
