"""What a task prints, from the supervisor through the file service's reader to the user's lines."""

import os
import resource
import signal
from types import SimpleNamespace

import pytest

from jobkit.cli.screen import ERASE_LINE_ABOVE, NO_WRAP, WRAP, Screen
from jobkit_platform.files import logs
from jobkit_platform.files.volume import ServedVolume
from jobkit_platform.supervisor.log import LogFile, LogLimit
from jobkit_transfer.logs import Redraw, read_logs

BARS = """
import sys, tqdm
print("before")
for _ in tqdm.trange(20000, desc="outer", mininterval=0, miniters=1):
    pass
for _ in tqdm.trange(3, desc="epoch", mininterval=0):
    for _ in tqdm.trange(300, desc="inner", mininterval=0, miniters=1, leave=False):
        pass
sys.exit("the real error")
"""


@pytest.fixture
def read(tmp_path):
    service = SimpleNamespace(ask=lambda _, question: logs.read_logs(ServedVolume(tmp_path), **question))
    return lambda tail=None, more=bool, **options: read_logs(service, "job", "*/*.log", tail, more, **options)


@pytest.fixture
def log_file(tmp_path):
    (tmp_path / "job/logs/1").mkdir(parents=True)
    return tmp_path / "job/logs/1/worker-0.log"


def texts(lines):
    return [line.text for line in lines]


def test_a_progress_bar_is_one_line_and_does_not_use_up_the_log(start, read):
    task = start("python", "-c", BARS, logLimitBytes=20_000)
    assert task.exit_code() == 1
    assert "over its limit" not in task.log
    for lines in (texts(read()), task.report["lastLines"].splitlines()):
        assert (lines[0], lines[1][:11], lines[-2][:11], lines[-1]) == (
            "before",
            "outer: 100%",
            "epoch: 100%",
            "the real error",
        )
        assert len(lines) < 10


def test_lines_that_are_printed_between_inner_bars_are_kept(start, read):
    program = BARS.replace("        pass\nsys", "        pass\n    print('loss', flush=True)\nsys")
    assert start("python", "-c", program).exit_code() == 1
    assert sum(line.text.endswith("loss") for line in read()) == 3


def test_the_first_traceback_outlasts_the_limit(start):
    program = "seq 200000; python -c 'import first_cause'; seq 900000; python -c '1/0'; seq 900000"
    task = start("sh", "-c", program, logLimitBytes=1000)
    assert task.exit_code() == 0
    assert 'Traceback (most recent call last):\n  File "<string>", line 1' in task.log
    assert "No module named 'first_cause'" in task.log and "ZeroDivisionError" in task.log
    assert len(task.log) < 200_000


@pytest.mark.parametrize("size", [1, 7, 100_000])
def test_tracebacks_are_kept_however_they_arrive_and_cannot_fill_the_volume(size):
    error = b"[rank0]: Traceback (most recent call last):\nValueError: first\n"
    limit, data = LogLimit(100), b"noise\n" * 3000 + error + b"noise\n" * 3000
    assert error in b"".join(limit.apply(data[at : at + size]) for at in range(0, len(data), size))
    assert sum(len(limit.apply(error * 1000)) for _ in range(1000)) < 2 << 20


@pytest.mark.parametrize("ending", [b"\n", b""])
def test_tail_gives_as_many_lines_as_were_asked_for_however_far_back_they_lie(read, log_file, ending):
    lines = [b"%d" % number + b"." * 50_000 for number in range(200)]
    bar = b"".join(b"\r%d%%" % (step // 10_000) for step in range(1_000_001))
    log_file.write_bytes(b"\n".join([b"", *lines, bar, b"dos\r", b"last"]) + ending)
    whole = ["", *map(bytes.decode, lines), "100%", "dos", "last"]
    for count in (1, 3, 150, 204, 500):
        assert texts(read(count)) == whole[-count:]
    assert texts(read(0)) == []


def test_a_follower_sees_a_bar_being_drawn_only_if_it_asks(read, log_file, monkeypatch):
    monkeypatch.setattr("jobkit_transfer.logs.POLL_SECONDS", 0)

    def follow(**options):
        log_file.write_bytes(b"")
        writes = iter([b"\r1%", b"\r50%", b"\r100%\ndone\n"])

        def more():
            with log_file.open("ab") as file:
                return bool(file.write(next(writes, b"")))

        return [(line.text, isinstance(line, Redraw)) for line in read(more=more, **options)]

    assert follow() == [("100%", False), ("done", False)]
    assert follow(redraws=True) == [("1%", True), ("50%", True), *follow()]


def test_a_bar_is_redrawn_below_other_tasks_lines(capsys):
    screen = Screen()
    for shown in (("a", "1%", True), ("b", "hello", False), ("a", "100%", False)):
        screen.show(*shown)
    bar = f"{NO_WRAP}a 1%{WRAP}\n"
    assert capsys.readouterr().out == f"{bar}{ERASE_LINE_ABOVE}b hello\n{bar}{ERASE_LINE_ABOVE}a 100%\n"


def write_while_full(path, data, then_room):
    """A limit on the size of files stands in for a full volume, in a process of its own."""
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
        return
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    file = LogFile(path)
    file.write(b"first\n")
    resource.setrlimit(resource.RLIMIT_FSIZE, (6, resource.RLIM_INFINITY))
    file.write(data)
    if then_room:
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    file.close()
    os._exit(0)


def test_lines_wait_out_a_full_volume(read, log_file):
    write_while_full(log_file, b"second\n", then_room=True)
    assert texts(read()) == ["first", "second"]


def test_lines_that_a_full_volume_loses_leave_a_mark(read, log_file):
    write_while_full(log_file, b"many\n" * 300_000 + b"last\n", then_room=True)
    lines = texts(read())
    assert (lines[2], lines[-1]) == ("jobkit: lines are missing here, because the volume was full", "last")


def test_a_log_that_ends_on_a_full_volume_says_so(read, log_file):
    write_while_full(log_file, b"second\n", then_room=False)
    assert texts(read()) == ["first", "jobkit: the end of this log is missing, because the volume was full"]
