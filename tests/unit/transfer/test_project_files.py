"""A project's way from the user's folder, through the volume's store, to a job's working directory."""

import hashlib
import json

import pytest

from jobkit.client import Progress
from jobkit_platform.files.volume import ServedVolume
from jobkit_platform.supervisor.code import unpack_once
from jobkit_transfer.project import snapshot


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.fixture
def volume(tmp_path):
    (tmp_path / "volume").mkdir()
    return ServedVolume(tmp_path / "volume")


def test_ignore_files_work_as_in_git(tmp_path):
    ignore_files = {
        ".gitignore": "*.log\n",
        "project/.gitignore": "/data/\n*.pt\n",
        "project/.jobkitignore": "\ufeff!small.pt\r\n",
        "project/src/.gitignore": "secret\n",
    }
    ignored = ["a.log", "data/x", "big.pt", "src/secret", "src/__pycache__/x.pyc", "env/pyvenv.cfg", "env/lib"]
    kept = ["train.py", "small.pt", "secret", "src/data/x"]
    write(tmp_path, {".git/HEAD": "", **ignore_files, **{f"project/{name}": "" for name in ignored + kept}})
    listed = json.loads(snapshot(tmp_path / "project", Progress()).listing)["files"]
    assert {name for name, entry in listed.items() if entry and "ignore" not in name} == set(kept)


def test_each_job_gets_a_copy_of_its_own_that_later_attempts_keep(tmp_path, volume):
    project = tmp_path / "project"
    write(project, {"run.sh": "first", "配置/a b.txt": "text"})
    (project / "run.sh").chmod(0o755)
    (project / "empty").mkdir()
    (project / "link").symlink_to(project / "run.sh")
    code = snapshot(project, Progress())
    for checksum, path in code.files.items():
        volume.store_blob(checksum, [path.read_bytes()])
    volume.store_blob(code.checksum, [code.listing])

    def unpack(job):
        (tmp_path / job).mkdir(exist_ok=True)
        unpack_once(tmp_path / "volume", code.checksum, tmp_path / job / "code")
        return tmp_path / job / "code"

    (unpack("one") / "run.sh").write_text("edited")
    assert (unpack("one") / "link").read_text() == "edited"
    assert snapshot(unpack("two"), Progress()).checksum == code.checksum


def test_a_blob_that_differs_from_its_checksum_is_not_kept(volume):
    checksum = hashlib.sha256(b"whole").hexdigest()
    with pytest.raises(ValueError, match="changed while"):
        volume.store_blob(checksum, [b"who"])
    assert volume.missing_blobs([checksum]) == [checksum]


@pytest.mark.parametrize("path", ["../outside", "escape/outside", ".jobkit/runtime"])
def test_paths_stay_on_the_volume(tmp_path, volume, path):
    (tmp_path / "volume/escape").symlink_to(tmp_path)
    with pytest.raises(PermissionError):
        volume.store(path, [b""], executable=False)


@pytest.mark.parametrize("path", ["/", "a/..", "."])
def test_the_whole_volume_cannot_be_deleted(tmp_path, volume, path):
    write(tmp_path / "volume", {"a/file": ""})
    with pytest.raises(PermissionError):
        volume.delete(path)


def test_deleting_a_link_keeps_what_it_points_to(tmp_path, volume):
    write(tmp_path / "volume", {"data/file": ""})
    (tmp_path / "volume/link").symlink_to("data")
    volume.delete("link")
    assert [entry["name"] for entry in volume.listing("", recursive=True)] == [".", "data", "data/file"]


@pytest.mark.parametrize(
    ("ignore_files", "sent"),
    [
        ({".gitignore": ".*\n!.git*\n"}, {"m/a.pt", "m/key"}),
        ({".jobkitignore": "!.git\nm\n"}, {".git/config"}),
        ({".jobkitignore": "!a.pt\nkey\n", "m/.gitignore": "*.pt\n!key\n"}, {"m/a.pt"}),
        ({".jobkitignore": "!m/a.pt\n", ".gitignore": "m/\n"}, set()),
    ],
)
def test_only_jobkitignore_wins_over_the_rest(tmp_path, ignore_files, sent):
    write(tmp_path, {".git/config": "", "m/a.pt": "", "m/key": "", **ignore_files})
    listed = json.loads(snapshot(tmp_path, Progress()).listing)["files"]
    assert {name for name, entry in listed.items() if entry and "ignore" not in name} == sent
