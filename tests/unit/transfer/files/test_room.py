import os
import struct
import time

import pytest

from jobkit.errors import Conflict
from jobkit.model.job import Job
from jobkit.model.volume import ENVIRONMENTS
from jobkit_platform.supervisor import code
from jobkit_transfer import checksums, project
from tests.support import run, training_job

MIB = 1 << 20


def upload(cluster, folder, size):
    folder.mkdir()
    (folder / "data").write_bytes(os.urandom(size))
    return cluster.volume.upload_snapshot(project.snapshot(folder, cluster.notes))


def write(path, size):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(os.urandom(size))


def add_job(cluster, name, status=None, **spec):
    resource = training_job(name, **spec) | {"status": status or {"phase": "Succeeded"}}
    resource["metadata"]["uid"] = "0123abcd"
    cluster.jobs.append(Job(resource))
    return cluster.root / cluster.jobs[-1].folder


def in_mib(sizes):
    return {kind: size // MIB for kind, size in sizes.items() if size >= MIB}


@pytest.fixture
def used(cluster, tmp_path):
    """One job that shares a large file, a removed job's folder, and uploads that no job names."""
    kept, old = upload(cluster, tmp_path / "kept", 16 * MIB), upload(cluster, tmp_path / "old", 17 * MIB)
    folder = add_job(cluster, "kept", code=kept, weights=upload(cluster, tmp_path / "weights", 5 * MIB))
    code.unpack_once(cluster.root, kept, folder / "elements/0/code", may_link=True, is_element=True)
    code.unpack_once(cluster.root, old, cluster.root / "jobs/gone-00000000/code", may_link=True, is_element=True)
    write(folder / "elements/0/checkpoints/state", 3 * MIB)
    write(cluster.root / "jobs/gone-00000000/output/model", 2 * MIB)
    write(cluster.root / ENVIRONMENTS / old / "library", 4 * MIB)
    write(cluster.root / "datasets/rows", MIB)
    return folder


def test_du_counts_each_byte_once_by_job_and_by_kind(cluster, used):
    usage = cluster.volume.usage()
    assert in_mib(usage["kinds"]) == {
        "uploaded code": 16,
        "uploaded weights": 5,
        "uploads that no job names": 17,
        "environments": 4,
        "checkpoints": 3,
        "output": 2,
        ":datasets": 1,
    }
    assert [(job["name"], in_mib(job["kinds"])) for job in usage["jobs"]] == [
        ("kept", {"checkpoints": 3}),
        (None, {"output": 2}),
    ]
    assert (usage["bytes"] // MIB, usage["quotaBytes"]) == (48, None)


def test_clean_frees_what_it_said_and_nothing_that_a_job_names_or_wrote(cluster, used):
    before = cluster.volume.usage()["bytes"]
    recent = cluster.volume.clean()
    assert (recent["kinds"], recent["sparedBytes"] // MIB) == ({}, 21)
    plan = cluster.volume.clean(0, dry_run=True)
    assert in_mib(plan["kinds"]) == {"uploaded files": 17, "environments": 4}
    assert cluster.volume.usage()["bytes"] == before
    (cluster.root / ".jobkit/trash").mkdir()
    assert cluster.volume.clean(0) == plan
    assert (before - cluster.volume.usage()["bytes"] + MIB // 2) // MIB == 21
    assert len((used / "elements/0/code/data").read_bytes()) == 16 * MIB
    assert (cluster.root / "jobs/gone-00000000/output/model").exists()


def test_clean_keeps_a_shared_file_whose_link_a_program_has_copied_to_its_output(cluster, used):
    removed = cluster.root / "jobs/gone-00000000"
    run("cp", "-r", removed / "code/data", removed / "output")
    assert in_mib(cluster.volume.clean(0)["kinds"]) == {"environments": 4}
    assert len((removed / "output/data").read_bytes()) == 17 * MIB


def test_only_the_elements_that_can_still_run_are_guarded(cluster):
    groups = [{"indexes": str(it), "phase": phase, "attempts": 1} for it, phase in enumerate(("Succeeded", "Halted"))]
    folder = add_job(cluster, "sweep", {"phase": "Halted", "array": {"groups": groups}}, array={"indexes": "0-1"})
    for index in (0, 1):
        write(folder / f"elements/{index}/checkpoints/state", 1)
    name = cluster.jobs[0].folder
    cluster.volume.delete(f"{name}/elements/0/checkpoints")
    for path in (name, f"{name}/elements/1/checkpoints"):
        with pytest.raises(Conflict, match="needed by sweep"):
            cluster.volume.delete(path)


def test_an_unchanged_file_is_not_read_again_and_a_changed_one_is(cluster, tmp_path, monkeypatch):
    write(file := tmp_path / "project/data.npy", MIB)
    later = time.time_ns() + 2 * checksums.SETTLED_NS
    monkeypatch.setattr(checksums.time, "time_ns", lambda: later)
    first, read, checksum_of = project.snapshot(file.parent, cluster.notes), [], project.checksum_of
    monkeypatch.setattr(project, "checksum_of", lambda path: read.append(path) or checksum_of(path))
    assert (project.snapshot(file.parent, cluster.notes).checksum, read) == (first.checksum, [])
    times = file.stat()
    while file.stat().st_ctime_ns == times.st_ctime_ns:
        write(file, MIB)
    os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert project.snapshot(file.parent, cluster.notes).checksum != first.checksum


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("{'loss': 0.6931, 'grad_norm': 2.1}", "0.6931"),
        ("{'loss': '1e-05', 'epoch': '1'}", "1e-05"),
        ("Epoch 1: 50%|##| 5/10 [loss=0.25, val_loss=0.9]", "0.25"),
        ("step 7 Loss: tensor(-1.5, grad_fn=<Mean>)", "-1.5"),
        ("step 7 loss nan", "nan"),
        ("train loss 0.5, val loss 0.9", "0.5"),
        ("loss=0.5.\nloss 100%|###|", "0.5"),
        ("loss 1,234.5, next", "1,234.5"),
        ("loss=1.e-3", "1.e-3"),
        ("eval_loss: 3, train/loss: 4, lossy 5", "9"),
    ],
)
def test_the_last_printed_value_of_a_metric_is_found(cluster, line, value):
    for attempt, text in ((2, "loss 8\nloss 9"), (10, line)):
        (log := cluster.root / f"job/logs/{attempt}/worker-0.log").parent.mkdir(parents=True)
        log.write_text(text)
    assert cluster.volume.last_values("loss", ["job", "no-such-job"]) == [value, None]


def test_a_value_for_tensorboard_is_found_in_a_file_that_is_still_being_written(cluster):
    """The records are made here, by the format. The lab reads those of PyTorch's own writer."""

    def record(when, tag, number):
        value = b"\x0a" + bytes([len(tag)]) + tag + b"\x15" + struct.pack("<f", number)
        event = (
            b"\x09" + struct.pack("<d", when) + b"\x10\x81\x01\x2a" + bytes([len(value) + 2, 10, len(value)]) + value
        )
        return struct.pack("<Q4x", len(event)) + event + bytes(4)

    write(file := cluster.root / "job/code/runs/events.out.tfevents.1", 0)
    records = [record(1, b"train/loss", 2), record(2, b"train/loss", 0.5), record(3, b"val_loss", 7)]
    file.write_bytes(b"".join(records) + record(4, b"train/loss", 9)[:-9])
    assert cluster.volume.last_values("loss", ["job"]) == ["0.5"]
