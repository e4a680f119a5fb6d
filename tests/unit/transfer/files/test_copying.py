"""`jobkit cp` and `jobkit rm :PATH`, against the real file service."""

import os
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from jobkit.cli import files as commands
from jobkit.errors import Conflict, JobkitError
from tests.folders import job, tree, write
from tests.support import eventually, role

LARGE = os.urandom(1 << 20) * 12
CHECKPOINTS = "jobs/run-12345678/checkpoints"


@pytest.fixture
def source(tmp_path):
    files = {"step-1/model": "one", "深/a b?.bin": "", "run.sh": "#!", os.fsdecode(b"caf\xe9"): "latin", "own": "x"}
    folder = write(tmp_path / "source", files)
    (folder / "empty").mkdir()
    for name, target in {"latest": "step-1", "best": "step-1/model", "gone": "nowhere", "loop": "."}.items():
        (folder / name).symlink_to(target)
    for name, mode in {"run.sh": 0o750, "own": 0o600, "step-1/model": 0o444, "step-1": 0o755, "empty": 0o700}.items():
        (folder / name).chmod(mode)
    for place, path in enumerate([*folder.iterdir(), folder]):
        os.utime(path, ns=(0, 10**18 + place * 1_234_567_891), follow_symlinks=False)
    return folder


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("jobkit_transfer.copying.download.POLL_SECONDS", 0)
    monkeypatch.setattr("jobkit_transfer.copying.download.PATIENCE_SECONDS", 0)


def after_some_bytes(cluster, action, count=6 << 20):
    """Act once, when that much has been moved."""
    moved = 0

    def advance(size):
        nonlocal moved
        moved += size
        if moved - size < count <= moved:
            action()

    cluster.notes.step = contextmanager(lambda *_: (yield advance))


def interrupt():
    raise KeyboardInterrupt


def test_links_times_and_modes_survive_both_ways_however_often_it_runs(cluster, source, tmp_path):
    for run in range(3):
        sent = cluster.volume.upload(source, "copy"), cluster.volume.download("copy", tmp_path / "back")
        assert tree(cluster.root / "copy") == tree(tmp_path / "back") == tree(source)
        assert sent == ((0, 0) if run else (11, 11))


def test_a_folder_that_was_there_before_gets_the_copy_inside_it(cluster, source, tmp_path):
    write(cluster.root, {"sets/other": ""})
    write(tmp_path, {"mine/own": "kept"})
    for _ in range(2):
        cluster.volume.upload(source, "sets")
        cluster.volume.download("sets/source", tmp_path / "mine")
    assert tree(tmp_path / "mine/source") == tree(source)
    assert (tmp_path / "mine/own").read_text() == "kept"


def test_only_what_has_changed_is_copied_again(cluster, source, tmp_path):
    def copy():
        return cluster.volume.upload(source, "copy"), cluster.volume.download("copy", tmp_path / "back")

    copy()
    write(source, {"own": "y", "step-2/model": "two"})
    (source / "run.sh").chmod(0o700)
    (source / "latest").unlink()
    (source / "latest").symlink_to("step-2")
    assert copy() == (4, 4)
    assert tree(tmp_path / "back") == tree(source)


@pytest.mark.parametrize("name", ["data", "data/large"])
def test_an_interrupted_copy_goes_on_inside_a_large_file(cluster, tmp_path, name):
    source = write(tmp_path, {"data/large": LARGE}) / name
    after_some_bytes(cluster, interrupt)
    with pytest.raises(KeyboardInterrupt):
        cluster.volume.upload(source, "copy")
    eventually(lambda: any(it.stat().st_size > 3 << 20 for it in cluster.root.rglob(".partial-*")), seconds=10)
    assert cluster.volume.upload(source, "copy") < 9 << 20
    after_some_bytes(cluster, interrupt)
    with pytest.raises(KeyboardInterrupt):
        cluster.volume.download("copy", tmp_path / "back")
    assert cluster.volume.download("copy", tmp_path / "back") <= 6 << 20
    assert tree(tmp_path / "back") == tree(cluster.root / "copy") == tree(source)
    assert not list(tmp_path.rglob(".partial-*"))


def test_a_file_that_changed_since_the_interruption_is_copied_from_its_start(cluster, tmp_path):
    source = write(tmp_path / "data", {"large": LARGE})
    after_some_bytes(cluster, interrupt)
    with pytest.raises(KeyboardInterrupt):
        cluster.volume.upload(source, "copy")
    eventually(lambda: list(cluster.root.rglob(".partial-*")), seconds=10)
    write(source, {"large": LARGE[::-1]})
    assert cluster.volume.upload(source, "copy") == len(LARGE)
    after_some_bytes(cluster, interrupt)
    with pytest.raises(KeyboardInterrupt):
        cluster.volume.download("copy", tmp_path / "back")
    write(cluster.root, {"copy/large": LARGE})
    cluster.volume.download("copy", tmp_path / "back")
    assert (tmp_path / "back/large").read_bytes() == LARGE
    assert not list(tmp_path.rglob(".partial-*"))


def test_an_interrupt_ends_the_other_files_in_flight(cluster, tmp_path):
    write(cluster.root, {"data/a": LARGE * 4, "data/b": LARGE * 4})
    after_some_bytes(cluster, interrupt, count=1)
    with pytest.raises(KeyboardInterrupt):
        cluster.volume.download("data", tmp_path / "back")
    assert all(it.stat().st_size < 4 * len(LARGE) for it in (tmp_path / "back").rglob("*"))
    assert not list((tmp_path / "back").glob("[ab]"))


def test_a_file_that_changes_while_it_is_sent_does_not_arrive(cluster, tmp_path):
    source = write(tmp_path, {"large": LARGE}) / "large"
    after_some_bytes(cluster, lambda: source.write_bytes(LARGE[::-1]))
    with pytest.raises(Conflict, match="changed while"):
        cluster.volume.upload(source, "large")
    assert not (cluster.root / "large").exists()


def test_many_small_files_take_few_requests(cluster, tmp_path, monkeypatch):
    source, requests, send = (
        write(tmp_path / "many", dict.fromkeys(map(str, range(200)), "x")),
        [],
        cluster.volume._send,
    )
    monkeypatch.setattr(cluster.volume, "_send", lambda *words: requests.append(words) or send(*words))
    cluster.volume.upload(source, "many")
    cluster.volume.download("many", tmp_path / "back")
    assert len(requests) < 12
    assert tree(tmp_path / "back") == tree(source)


def test_links_that_would_lead_nowhere_here_are_mended_and_others_can_be_followed(cluster, tmp_path):
    folder = write(cluster.root, {"out/step/model": "model", "logs/1.log": "log"}) / "out"
    for name, target in {"latest": "/jobkit/out/step", "log": "/jobkit/logs/1.log", "up": "../logs"}.items():
        (folder / name).symlink_to(target)
    (folder / "outside").symlink_to(write(tmp_path, {"host": "private"}) / "host")
    cluster.volume.download("out", tmp_path / "a")
    assert [os.readlink(tmp_path / "a" / name) for name in ("latest", "up")] == ["step", "../logs"]
    assert (tmp_path / "a/log").read_text() == "log"
    assert "add --follow-links" in cluster.notes
    cluster.volume.download("out", tmp_path / "b", follow_links=True)
    assert [(tmp_path / "b" / name).read_text() for name in ("latest/model", "up/1.log")] == ["model", "log"]
    assert [path.name for path in (tmp_path / "b").rglob("*") if path.is_symlink()] == ["outside"]


def test_data_never_gives_way_to_a_link_or_a_folder(cluster, source, tmp_path):
    cluster.volume.upload(source, "source")
    for place, files in {"a": {"latest/work": "mine"}, "b": {"empty": "mine"}}.items():
        before = tree(write(tmp_path / place / "source", files)), tree(write(cluster.root / place / "source", files))
        with pytest.raises(Conflict, match="Remove one of them"):
            cluster.volume.download("source", tmp_path / place)
        with pytest.raises(Conflict, match="Remove one of them"):
            cluster.volume.upload(source, place)
        assert (tree(tmp_path / place / "source"), tree(cluster.root / place / "source")) == before


def test_a_download_writes_into_a_pipe_and_a_redirected_stream(cluster, tmp_path):
    write(cluster.root, {"file": "data"})
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        cluster.volume.download("file", tmp_path / "pipe")
        assert pipe.read() == b"data"
    with open(tmp_path / "redirected", "wb") as stream:
        cluster.volume.download("file", Path(f"/dev/fd/{stream.fileno()}"))
    assert (tmp_path / "redirected").read_bytes() == b"data"
    cluster.jobs, cluster.held = [job("run", "Running")], {"file": "run"}
    with pytest.raises(Conflict, match="may be cut short"):
        cluster.volume.download("file", Path(os.devnull))


def test_a_copy_onto_a_link_spares_the_file_behind_it(cluster, tmp_path):
    for folder in (cluster.root, tmp_path):
        write(folder, {"step100": "good", "file": "other"})
        (folder / "latest").symlink_to("step100")
    cluster.volume.download("file", tmp_path / "latest")
    cluster.volume.upload(tmp_path / "file", "latest")
    for folder in (cluster.root, tmp_path):
        assert [(folder / name).read_text() for name in ("step100", "latest")] == ["good", "other"]


def test_a_save_during_the_copy_gives_one_step_and_not_two(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("jobkit_transfer.copying.download.POLL_SECONDS", 0)
    write(cluster.root / CHECKPOINTS, {"a": "step 1", "b": LARGE})
    after_some_bytes(cluster, lambda: write(cluster.root / CHECKPOINTS, {"a": "step 2", "b": LARGE[::-1]}))
    cluster.volume.download(CHECKPOINTS, tmp_path)
    assert tree(tmp_path / "checkpoints") == tree(cluster.root / CHECKPOINTS)


@pytest.mark.parametrize(
    ("age", "held", "sign"), [(0, {}, "was written in the last"), (99, {f"{CHECKPOINTS}/b": "run"}, "still writing")]
)
def test_a_save_that_pauses_leaves_the_last_copy_as_it_was(cluster, tmp_path, impatient, age, held, sign):
    folder = write(cluster.root / CHECKPOINTS, {"a": "step 1", "b": "step 1"})
    cluster.volume.download(CHECKPOINTS, tmp_path)
    cluster.jobs, cluster.held = [job("run", "Running")], held
    for path in write(folder, {"a": "step 2", "b": "st"}).iterdir():
        os.utime(path, (0, path.stat().st_mtime - age))
    with pytest.raises(Conflict, match=f"{sign}.*jobkit halt run"):
        cluster.volume.download(CHECKPOINTS, tmp_path)
    assert [(tmp_path / "checkpoints" / name).read_text() for name in "ab"] == ["step 1", "step 1"]
    cluster.volume.download(CHECKPOINTS, tmp_path, force=True)
    assert (tmp_path / "checkpoints/b").read_text() == "st"


def test_a_running_jobs_logs_and_a_file_that_is_replaced_whole_are_copied_at_once(cluster, tmp_path, impatient):
    folder = write(cluster.root / CHECKPOINTS, {"state": LARGE, "train.log": "one\n", ".partial-attempt1-x": "half"})
    cluster.jobs, cluster.held = [job("run", "Running")], {f"{CHECKPOINTS}/train.log": "run"}

    def save():
        write(folder, {"new": "next", "train.log": "one\ntwo\n"})
        (folder / "new").replace(folder / "state")

    after_some_bytes(cluster, save)
    cluster.volume.download(CHECKPOINTS, tmp_path)
    copied = {path.name: path.read_bytes() for path in (tmp_path / "checkpoints").iterdir()}
    assert copied == {"state": LARGE, "train.log": b"one\n"}


@pytest.mark.parametrize("phase", ["Queued", "Running", "Halted", "Failed"])
@pytest.mark.parametrize("path", ["jobs//", "jobs/run-12345678/", f"{CHECKPOINTS}/state", "short/state", "data"])
def test_what_a_job_that_can_still_run_needs_is_neither_deleted_nor_replaced(cluster, tmp_path, phase, path):
    write(cluster.root, {f"{CHECKPOINTS}/state": "saved", "data/set/a": ""})
    (cluster.root / "short").symlink_to(CHECKPOINTS)
    reader = role()
    reader["template"]["spec"]["containers"][0]["command"] += ["--data=/jobkit/data/set"]
    cluster.jobs, before = [job("run", phase, reader)], tree(cluster.root)
    with pytest.raises(Conflict, match=rf"run \({phase}\).*--force"):
        cluster.volume.delete(path)
    with pytest.raises(Conflict, match="--force to replace"):
        cluster.volume.upload(write(tmp_path, {"state": "older"}) / "state", "short/")
    assert tree(cluster.root) == before
    cluster.volume.delete(path, force=True)
    assert not (cluster.root / path).exists()


def test_what_no_such_job_needs_is_deleted(cluster, tmp_path):
    paths = ["jobs/run-12345678/logs/1", "jobs/done-12345678/checkpoints", "jobs/run-1234567", "short", "archives"]
    write(cluster.root, {f"{path}/file": "" for path in (*paths[:3], "archives", "jobs/done-12345678/output")})
    (cluster.root / "short").symlink_to(CHECKPOINTS)
    cluster.jobs = [job("run", "Running", after=["done"]), job("done", "Succeeded")]
    cluster.volume.upload(write(tmp_path, {"new": ""}) / "new", f"{CHECKPOINTS}/")
    for path in paths:
        cluster.volume.delete(path)
    with pytest.raises(Conflict, match="needed by run"):
        cluster.volume.delete("jobs/done-12345678")
    cluster.jobs = []
    with pytest.raises(Conflict, match="variable was not set"):
        cluster.volume.delete("jobs/")


@pytest.mark.parametrize("answer", [False, True])
def test_a_terminal_is_asked_before_a_folder_goes(cluster, monkeypatch, answer):
    write(cluster.root, {"data/a": ""})
    keyboard, terminal = os.openpty()
    with open(keyboard, "wb", 0) as typed, open(terminal) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        typed.write(b"y\n" if answer else b"\n")
        try:
            commands.delete_files(cluster, ":data", "data", force=False)
        except JobkitError as error:
            assert "was not deleted" in str(error)
    assert (cluster.root / "data").exists() != answer
