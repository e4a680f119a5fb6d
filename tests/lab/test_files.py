"""A running job's files are safe from `rm`, from `cp` and from other jobs."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from jobkit.errors import Conflict
from tests.folders import packed, tree, write
from tests.support import refusal

pytestmark = pytest.mark.slow
SMALL = ["--cpus", "0.1", "--image", "registry.jobkit.internal:5000/platform/pause:3.10.1"]
# It stops half-way through a save, until it finds the file `go`.
SAVE = """
cd $JOBKIT_CHECKPOINT_DIR; exec 3>state; echo half >&3; echo paused
until [ -e ../go ]; do /busybox sleep 0.2; done
echo whole >&3; exec 3>&-; echo saved; /busybox sleep 1000
"""


def test_a_save_is_not_copied_by_half_nor_deleted_nor_replaced(lab, tmp_path, monkeypatch):
    job = lab.submit("--no-code", *SMALL, "--", "/busybox", "sh", "-c", SAVE)
    lab.once_it_says(job, "paused")
    folder, older = lab.client.get(job).folder, write(tmp_path, {"state": "older"}) / "state"
    monkeypatch.setattr("jobkit_transfer.copying.download.PATIENCE_SECONDS", 0)
    with pytest.raises(Conflict, match=f"{job} is still writing"):
        lab.client.volume.download(f"{folder}/checkpoints", tmp_path)
    lab.jobkit("cp", older, f"{job}:go")
    lab.jobkit("cp", f"{job}:checkpoints", tmp_path)
    assert (tmp_path / "checkpoints/state").read_text() == "half\nwhole\n"
    for phase in ("Running", "Halted"):
        for words in (["rm", f":{folder}/"], ["rm", f"{job}:checkpoints"], ["cp", older, f"{job}:checkpoints"]):
            assert f"{job} ({phase})" in refusal(lab.jobkit(*words, check=False))
        lab.jobkit("halt", job)
    lab.jobkit("rm", "--force", f"{job}:checkpoints")


def test_a_folder_comes_back_as_it_was_however_often_it_is_copied(lab, tmp_path):
    source, place = write(tmp_path / "source", {"step/model": "a" * 9_000_000, "own": ""}), f":{uuid.uuid4().hex}"
    (source / "latest").symlink_to("step")
    (source / "own").chmod(0o600)
    (source / "step").chmod(0o555)
    try:
        for _ in range(2):
            lab.jobkit("cp", source, place)
            lab.jobkit("cp", place, tmp_path / "back")
            assert tree(tmp_path / "back") == tree(source)
    finally:
        lab.jobkit("rm", place)


def test_one_job_cannot_change_an_archive_under_another(lab, tmp_path):
    archive = write(tmp_path, {"data.zip": packed("zip", {"file": (text := uuid.uuid4().hex)})}) / "data.zip"
    for script in ("echo changed > data/file; /busybox rm -f data/file; true", "/busybox cat data/file"):
        job = lab.submit("--no-code", *SMALL, "--archive", f"data={archive}", "--", "/busybox", "sh", "-c", script)
        lab.jobkit("wait", job, check=False)
    assert lab.log(job) == text


def test_the_api_server_cuts_no_reply_of_the_file_service_off(lab):
    """Its proxy has a race that takes about 1 in 300 of the replies which begin at once."""

    def ask(_):
        return [lab.client.volume.sizes(["absent"]) for _ in range(700)]

    with ThreadPoolExecutor(3) as askers:
        assert list(askers.map(ask, range(3))) == [[{"absent": 0}] * 700] * 3
