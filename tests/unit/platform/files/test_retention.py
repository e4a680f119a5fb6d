"""What the retention rule deletes from a volume, and above all what it does not."""

import hashlib
import json
import os
import time

import pytest

from jobkit.model.job import Job
from jobkit.model.quantities import timestamp
from jobkit.model.volume import MEMOS
from jobkit_platform.common.portable.storage import blob_path
from jobkit_platform.files.retention import REMOVED
from jobkit_platform.files.volume import ServedVolume
from jobkit_platform.scheduler.retention import needs
from tests.support import training_job

DAY = 86400


def make_old(path, days):
    os.utime(path, (time.time() - days * DAY,) * 2)


class Shelf:
    def __init__(self, root):
        self.root, self.volume, self.jobs = root, ServedVolume(root), []

    def add(self, name, phase, days_ago=0, inputs=(), **spec):
        resource = training_job(name, **spec)
        resource["metadata"]["uid"] = hashlib.sha256(name.encode()).hexdigest()
        resource["status"] = {"phase": phase, "finishedAt": timestamp(time.time() - days_ago * DAY)}
        resource["status"]["inputs"] = dict(inputs)
        job = Job(resource)
        for part in (".leases", "logs", "checkpoints"):
            (self.root / job.folder / part).mkdir(parents=True)
        self.jobs.append(job)
        return job

    def upload(self, content, days_ago):
        checksum = hashlib.sha256(content).hexdigest()
        self.volume.store_blob(checksum, [content])
        make_old(blob_path(self.root, checksum), days_ago)
        return checksum

    def sweep(self, **days):
        keep = {what: count * DAY for what, count in days.items()}
        return self.volume.apply_retention({"keep": keep, **needs(self.jobs, time.time())})


@pytest.fixture
def shelf(tmp_path):
    (tmp_path / "volume").mkdir()
    return Shelf(tmp_path / "volume")


def test_each_part_goes_at_its_own_age_and_only_if_the_rule_names_it(shelf):
    young, middling, old = (shelf.add(f"aged-{days}", "Succeeded", days) for days in (1, 20, 200))
    assert shelf.sweep() == shelf.sweep(uploads=1) == []
    assert shelf.sweep(logs=10, files=100) == [f"{middling.folder}/logs", old.folder]
    assert (shelf.root / young.folder / "logs").is_dir()
    assert (shelf.root / middling.folder / "checkpoints").is_dir()


def test_a_job_that_has_not_finished_keeps_its_folder_and_those_that_it_needs(shelf):
    before, model, _ = (shelf.add(name, "Succeeded", 200) for name in ("before", "model", "awaited"))
    shelf.add("halted", "Halted", 200, {"before": before.folder})
    shelf.add("server", "Running", serving={"model": f"/jobkit/{model.folder}/output"})
    shelf.add("next", "Queued", after=["awaited"])
    shelf.add("resumed", "Failed", 200, rerun=1)
    assert shelf.sweep(logs=1, files=1) == []


def test_a_pipeline_keeps_all_earlier_steps_for_one_that_can_still_run(shelf):
    first = shelf.add("first", "Succeeded", 200)
    second = shelf.add("second", "Succeeded", 200, {"first": first.folder})
    third = shelf.add("third", "Failed", 5, after=["second"])
    assert shelf.sweep(files=10) == []
    assert shelf.sweep(files=4) == [first.folder, second.folder, third.folder]
    assert list(shelf.root.glob(".jobkit/trash/*")) == []


def test_a_removed_jobs_folder_ages_from_when_it_was_missed(shelf):
    job = shelf.add("removed", "Halted")
    make_old(shelf.root / job.folder, 200)
    shelf.jobs.clear()
    assert shelf.sweep(files=10) == []
    make_old(shelf.root / job.folder / REMOVED, 11)
    shelf.jobs.append(job)  # as after restoring a backup
    assert shelf.sweep(files=10) == []
    shelf.jobs.clear()
    assert shelf.sweep(files=10) == []
    make_old(shelf.root / job.folder / REMOVED, 11)
    assert shelf.sweep(files=10) == [job.folder]


def test_a_users_own_folders_and_links_are_left_alone(shelf, tmp_path):
    (shelf.root / "jobs/mine-0123abcd/logs").mkdir(parents=True)
    for part in (".leases", "logs"):
        (tmp_path / "elsewhere" / part).mkdir(parents=True)
    (shelf.root / "jobs/link-0123abcd").symlink_to(tmp_path / "elsewhere")
    assert shelf.sweep(logs=-1, files=-1) == []


def test_uploads_stay_while_a_job_names_them_or_a_submit_asks_after_them(shelf):
    named, asked, unused, fresh = (shelf.upload(bytes([n]), days) for n, days in enumerate((50, 50, 50, 1)))
    listing = shelf.upload(json.dumps({"files": {"train.py": {"sha256": named}, "empty": {}}}).encode(), 50)
    shelf.add("halted", "Halted", code=listing)
    assert shelf.volume.missing_blobs([asked]) == []
    assert shelf.sweep(uploads=10) == ["1 uploaded files"]
    assert shelf.volume.missing_blobs([named, asked, unused, fresh, listing]) == [unused]


def test_packages_weights_and_environments_stay_while_a_job_names_them(shelf, monkeypatch):
    def listed(number):
        content = shelf.upload(bytes([number]), 50)
        listing = shelf.upload(json.dumps({"files": {"one": {"archive": content}}}).encode(), 50)
        shelf.volume.remember(listing, {"listing": listing, "blobs": [listing, content]})
        make_old(shelf.root / MEMOS / listing, 50)
        return listing

    packages, weights, mended, recalled, unused = map(listed, range(5))
    environments = shelf.root / ".jobkit/environments"
    for name in (packages, recalled, unused, f".{unused}.partial"):
        (environments / name / "module").mkdir(parents=True)
    shelf.add("ended", "Succeeded", 200, packages={"worker": packages}, weights=weights, mendedCode=mended)
    assert shelf.volume.recall(recalled)
    assert shelf.sweep(uploads=10) == ["2 uploaded files"]  # A job that has just begun may be building it.
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + DAY)
    assert shelf.sweep(uploads=10) == ["1 environments"]
    assert {path.name for path in environments.iterdir()} == {packages, recalled}
    assert all(map(shelf.volume.recall, (packages, weights, mended, recalled)))
    assert not (shelf.root / MEMOS / unused).exists()
