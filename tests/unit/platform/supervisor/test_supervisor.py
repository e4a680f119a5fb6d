"""The supervisor as PID 1 of a namespace of its own, with real programs below it."""

import hashlib
import io
import json
import signal
import tarfile
import zipfile

import pytest

from jobkit_platform.common.portable.storage import blob_path
from jobkit_platform.supervisor import archives, code
from jobkit_platform.supervisor.log import Mask
from tests.support import PROJECT, eventually, run


def test_a_task_that_ends_by_itself_reports_its_code_and_last_lines(start):
    task = start("sh", "-c", "seq 100; echo oops >&2; sleep 600 & exit 3")
    assert task.exit_code() == 3
    assert task.log.endswith("100\noops\n")
    assert task.report == {"ran": True, "lastLines": "\n".join([*map(str, range(90, 101)), "oops"])}


@pytest.mark.parametrize(
    ("attempt", "notice", "setback"), [(1, "", "Superseded"), (2, "", "Superseded"), (3, "killed", "Killed")]
)
def test_after_a_restore_a_task_does_not_run_among_the_leases_of_a_forgotten_attempt(start, attempt, notice, setback):
    forgotten = start("true", attempt=2)
    assert forgotten.exit_code() == 0
    (forgotten.folder / ".leases" / notice).touch()
    task = start("true", attempt=attempt)
    task.exit_code()
    assert (task.report["setback"], "ran" in task.report) == (setback, False)


def test_a_roles_variable_replaces_the_images_but_not_the_templates(start):
    late = [{"name": name, "value": "{{worker-0.ip}}"} for name in ("A", "B")]
    settings = {"variables": late, "keptVariables": ["B"], "sizes": {"worker": 1}}
    task = start("sh", "-c", "echo $A $B", env={"A": "image", "B": "template"}, **settings)
    assert (task.exit_code(), task.log) == (0, "127.0.0.1 template\n")


def test_a_missing_program_is_named(start):
    task = start("pyton", "train.py")
    assert task.exit_code() == 127
    assert "cannot run 'pyton'" in task.report["lastLines"]


@pytest.mark.parametrize(
    "command",
    [
        ["python", "train.py"],
        ["bash", "-c", "echo first; python train.py; echo second command"],
        ["sh", "-c", "bash -c 'python train.py; echo second command'; echo second command"],
        ["bash", "-c", "python train.py 2>&1 | tee copy | grep --line-buffered -v x; echo second command"],
        ["bash", "-c", "python train.py & wait; echo second command"],
        ["bash", "-c", "seq 2 | while read run; do python train.py; echo second command; done"],
        ["bash", "-c", "python train.py | while read line; do echo $(date) $line; done; echo second command"],
        ["timeout", "600", "python", "train.py"],
        ["python", "-c", "import subprocess; subprocess.run(['python', 'train.py']); print('second command')"],
    ],
    ids=[
        "plain",
        "bash",
        "nested shells",
        "pipeline",
        "background",
        "fed loop",
        "stamping loop",
        "timeout",
        "python wrapper",
    ],
)
def test_a_halt_reaches_the_trainer_and_spares_its_worker(start, command):
    task = start(*command).once_it_says("training").signal()
    task.exit_code()
    assert "saved" in task.log
    assert "second command" not in task.log
    assert task.report.keys() == {"ran", "stopped", "signalled", "checkpoint", "checkpointTime", "lastLines"}


def test_a_launcher_cannot_kill_a_rank_that_is_still_saving(start, tmp_path):
    (tmp_path / "launcher.py").write_text("""
import os, signal, subprocess, time
ranks = [
    subprocess.Popen(["python", "train.py"], start_new_session=True, env={
        **os.environ, "TORCHELASTIC_RUN_ID": "x", "RANK": rank, "EXIT_CODE": "143", "SAVE_SECONDS": seconds})
    for rank, seconds in (("0", "2"), ("1", "0"))
]
def kill_all(*_):
    for rank in ranks:
        os.killpg(rank.pid, signal.SIGKILL)
signal.signal(signal.SIGTERM, kill_all)
while not any(rank.poll() for rank in ranks):
    time.sleep(0.1)
time.sleep(0.5)
kill_all()
""")
    task = start("python", "launcher.py").once_it_says("training", 2).signal()
    task.exit_code()
    assert "saved 0" in task.log


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_ranks_started_by_multiprocessing_save_and_the_halt_ends(start, tmp_path, method):
    (tmp_path / "parent.py").write_text(f"""
import multiprocessing, runpy
if __name__ == "__main__":
    rank = multiprocessing.get_context("{method}").Process(target=runpy.run_path, args=["train.py"])
    rank.start()
    rank.join()
""")
    task = start("python", "parent.py").once_it_says("training").signal()
    task.exit_code()
    assert "saved" in task.log
    assert "graceExpired" not in task.report


def test_an_exit_trap_runs_after_the_save(start):
    task = start("bash", "-c", "trap 'echo found $(ls $CHECKPOINTS)' EXIT; python train.py; echo second command")
    task.once_it_says("training").signal().exit_code()
    assert "found state" in task.log


def test_a_shell_that_saves_in_a_trap_is_waited_for(start):
    task = start("bash", "-c", "trap 'sleep 0.3; echo saved; exit 0' TERM; echo training; while :; do sleep 9; done")
    assert task.once_it_says("training").signal().exit_code() == 0
    assert "saved" in task.log


def test_a_task_killed_at_the_end_of_the_grace_time_has_already_said_so(start):
    task = start("bash", "-c", "trap '' TERM; echo training; sleep 600").once_it_says("training").signal()
    eventually(lambda: task.report)
    task.signal(signal.SIGKILL).exit_code()
    assert task.report == {"ran": True, "stopped": True, "signalled": True, "graceExpired": True}


def test_a_rank_that_leaves_because_a_peer_was_signalled_has_not_finished(start):
    gang = {"gang": {"worker": 1}}
    first = start("python", "train.py", **gang).once_it_says("training")
    second = start("sh", "-c", "echo up; until [ -e $CHECKPOINTS/state ]; do sleep 0.05; done", task="other-0", **gang)
    second.once_it_says("up")
    first.signal()
    assert second.exit_code() == 0
    assert second.report["stopped"]


def test_a_task_waits_for_its_gang_and_can_be_halted_meanwhile(start):
    task = start("echo", "user code", gang={"worker": 2})
    eventually(lambda: list(task.folder.glob(".leases/*")))
    task.signal().exit_code()
    assert task.report == {"stopped": True, "signalled": True, "lastLines": ""}


def test_a_successor_starts_only_after_the_lost_task_has_been_fenced(start):
    write = "while :; do echo {} >> writes; echo wrote; sleep 0.01; done"
    old = start("sh", "-c", write.format("old"), leaseSeconds=3).once_it_says("wrote")
    new = start("sh", "-c", write.format("new"), attempt=2, leaseSeconds=3, lostAttempts=[1]).once_it_says("wrote", 5)
    old.exit_code()
    assert old.report["fenced"] == "a newer attempt has taken over"
    writes = (new.folder.parent / "writes").read_text().split()
    assert writes == sorted(writes, reverse=True)


def test_a_dead_tasks_lease_runs_out(start):
    start("sh", "-c", "echo up; sleep 600", leaseSeconds=1).once_it_says("up").signal(signal.SIGKILL).exit_code()
    new = start("echo", "resumed", attempt=2, leaseSeconds=1, lostAttempts=[1])
    assert new.exit_code() == 0
    assert "waiting for the lease" in new.log


def test_a_task_that_cannot_renew_is_killed(start):
    task = start("sh", "-c", "echo up; sleep 600", leaseSeconds=1).once_it_says("up")
    (task.folder / ".leases").rename(task.folder / "gone")
    task.exit_code()
    assert "has not answered" in task.report["fenced"]


def test_secrets_reach_neither_the_log_nor_the_report(start):
    secrets = {"TOKEN": "hunter22", "KEY": "first line\nsecond line"}
    task = start("sh", "-c", 'echo "$KEY"; printf "is $TOKEN, hun"; exit 1', env=secrets, secrets=list(secrets))
    task.exit_code()
    assert task.log == task.report["lastLines"] == "***\n***\nis ***, hun"


def test_a_secret_is_hidden_wherever_the_stream_is_cut():
    text = b"a abcabc b\nabcabcabd abca"
    for cut in range(1, len(text)):
        mask = Mask(["abcabc", "abcabcabd", "a"])
        assert b"".join(map(mask.apply, [text[:cut], text[cut:], b""])) == b"a *** b\n*** abca"


def test_a_task_learns_its_peers_addresses_and_follows_one_that_restarts(start, tmp_path):
    leases, hosts = tmp_path / "job/.leases", tmp_path / "hosts"
    leases.mkdir(parents=True)
    (leases / "1_0_ps-0_127.0.0.2_held").touch()
    hosts.write_text("127.0.0.1 localhost\n")
    task = start(
        *("sh", "-c", "echo $IP_0 $IP_1; sleep 600"),
        facts={"job": "job"},
        sizes={"ps": 2, "worker": 1},
        variables=[{"name": "IP_{{index}}", "value": "{{ip}}", "forEach": "ps"}],
        aliases={"ps": ["old-ps-{{index}}"]},
        hostsFile=str(hosts),
        leaseSeconds=3,
    )
    task.once_it_says("127.0.0.2 ps-1.job")
    assert hosts.read_text() == "127.0.0.1 localhost\n# jobkit\n127.0.0.2 old-ps-0\n"
    (leases / "1_1_ps-0_127.0.0.3_held").touch()
    eventually(lambda: hosts.read_text() == "127.0.0.1 localhost\n# jobkit\n127.0.0.3 old-ps-0\n")


def test_a_checkpoint_is_found_in_a_folder_that_the_role_names(start, tmp_path):
    task = start("touch", "results/7/model", facts={"id": 7}, checkpointDirs=[f"{tmp_path}/results/{{{{id}}}}"])
    assert task.exit_code() == 0
    assert "checkpointTime" in task.report


def zipped(files, links=()):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, destination in links:
            link = zipfile.ZipInfo(name)
            link.external_attr = 0o120777 << 16
            archive.writestr(link, destination)
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def test_an_archive_is_unpacked_once_for_all_jobs(tmp_path):
    def store(data):
        path = blob_path(tmp_path, checksum := hashlib.sha256(data).hexdigest())
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return checksum

    with tarfile.open(fileobj=(tarred := io.BytesIO()), mode="w:gz") as archive:
        archive.add(PROJECT / "LICENSE", "训练.py")
    venv = zipped({"bin\\tool": "#!/bin/sh\necho ran"}, [("bin/alias", "tool")])
    files = {".": {"archive": store(tarred.getvalue())}, "venv": {"archive": store(venv)}}
    listing, notes = store(json.dumps({"files": files}).encode()), []
    for job in ("a", "b"):
        code.unpack_once(tmp_path, listing, tmp_path / job / "code", notes.append)
    assert len(notes) == 1
    assert run(tmp_path / "b/code/venv/bin/alias").stdout == "ran\n"
    assert (tmp_path / "a/code/venv").samefile(tmp_path / "b/code/venv")
    assert not (tmp_path / "a/code/训练.py").samefile(tmp_path / "b/code/训练.py")


@pytest.mark.parametrize(
    "data",
    [
        zipped({"../outside": ""}),
        zipped({"up/outside": ""}, [("up", "..")]),
        zipped({}, [("a", ".."), ("a/outside", "x")]),
    ],
    ids=["dots", "a file through a link", "a link through a link"],
)
def test_an_archive_cannot_write_outside_its_folder(tmp_path, data):
    (tmp_path / "archive").write_bytes(data)
    (tmp_path / "folder").mkdir()
    with pytest.raises(OSError):
        archives.extract(tmp_path / "archive", tmp_path / "folder")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["archive", "folder"]


def test_a_log_over_its_limit_keeps_its_beginning_and_its_end(start):
    task = start("sh", "-c", "echo first; seq 3000000; echo last; exit 3", logLimitBytes=100_000)
    assert task.exit_code() == 3
    lines = task.log.splitlines()
    assert (lines[0], lines[-2:], task.report["lastLines"][-4:]) == ("first", ["3000000", "last"], "last")
    assert "bytes are left out" in task.log
    assert len(task.log) < 200_000


def test_a_log_over_its_limit_still_shows_what_a_quiet_task_says(start):
    start("sh", "-c", "seq 100000; echo calm again; sleep 600", logLimitBytes=1000).once_it_says("calm again")


def test_an_attempt_that_was_superseded_in_mid_save_cannot_replace_the_checkpoint(start, tmp_path):
    """Its supervisor would notice only at the next renewal, which here is an hour away."""
    program = """
import os, time, jobkit_task
def write(path):
    path.write_text(os.environ["JOBKIT_ATTEMPT"])
    print("writing", flush=True)
    while os.environ["JOBKIT_ATTEMPT"] == "1" and not os.path.exists("woken"):
        time.sleep(0.01)
    path.write_text(os.environ["JOBKIT_ATTEMPT"])
jobkit_task.atomic_save(os.environ["CHECKPOINTS"] + "/state", write)
"""
    old = start("python", "-c", program, env={"JOBKIT_ATTEMPT": "1"}, leaseSeconds=43200).once_it_says("writing")
    new = start("python", "-c", program, env={"JOBKIT_ATTEMPT": "2"}, attempt=2, lostAttempts=[1], leaseSeconds=1)
    assert new.exit_code() == 0
    assert [path.name for path in (new.folder / "checkpoints").iterdir()] == ["state"]
    (tmp_path / "woken").touch()
    assert (old.exit_code(), (new.folder / "checkpoints/state").read_text()) == (1, "2")
    assert "A newer attempt has taken over" in old.log


def test_a_gang_finds_its_names_in_the_hosts_file_without_waiting_for_dns(start, tmp_path):
    def member(task):
        (hosts := tmp_path / task).write_text(f"127.0.0.1\t{task}.job.user-a.svc.cluster.invalid\t{task}\n")
        names = {"gang": {"worker": 2}, "domain": "job.user-a.svc", "ownsHostsFile": True, "hostsFile": str(hosts)}
        return start("cat", hosts, task=task, **names)

    first, second = member("worker-0"), member("worker-1")
    assert (first.exit_code(), second.exit_code()) == (0, 0)
    endings = ("job.user-a.svc.cluster.invalid", "job.user-a.svc", "job.user-a", "job")
    assert first.log.splitlines()[-1].split() == ["127.0.0.1", *(f"worker-1.{ending}" for ending in endings)]


RELAY = """
import subprocess, sys
trainer = subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
for line in trainer.stdout:
    print(line, end="", flush=True)
print("second command")
"""


@pytest.mark.parametrize(
    "command",
    [
        ["python", "-c", RELAY, "python", "train.py"],
        ["python", "-c", RELAY, "bash", "-c", "python train.py | cat"],
        ["bash", "-c", 'while read -r line; do echo "$line"; done < <(python train.py); echo second command'],
    ],
    ids=["wrapper", "wrapper above a pipeline", "shell"],
)
def test_a_trainer_that_prints_much_as_it_saves_is_not_held_up_by_a_frozen_reader(start, tmp_path, command):
    trainer = tmp_path / "train.py"
    trainer.write_text(trainer.read_text().replace("def save(*_):", "def save(*_):\n    print('hunter22\\n' * 50_000)"))
    task = start(*command, env={"TOKEN": "hunter22"}, secrets=["TOKEN"]).once_it_says("training").signal()
    task.exit_code()
    assert task.report["checkpoint"] == "checkpoints/state"
    assert "saved" in task.log and "second command" not in task.log
    assert task.log.count("***") > 49_000


@pytest.mark.parametrize("ends", ["os.openpty()", "[it.detach() for it in socket.socketpair()]"])
def test_a_wrapper_that_reads_a_terminal_or_a_socket_does_not_hold_up_the_save(start, tmp_path, ends):
    wrapper = f"""
import os, socket, subprocess
ours, theirs = {ends}
trainer = subprocess.Popen(["python", "train.py"], stdout=theirs, stderr=theirs)
os.close(theirs)
try:
    while data := os.read(ours, 1 << 16):
        os.write(1, data)
finally:
    print("second command")
"""
    trainer = tmp_path / "train.py"
    trainer.write_text(trainer.read_text().replace("def save(*_):", "def save(*_):\n    print('saving\\n' * 100_000)"))
    task = start("python", "-c", wrapper).once_it_says("training").signal()
    task.exit_code()
    assert task.report["checkpoint"] == "checkpoints/state"
    assert "saving" in task.log and "second command" not in task.log


def test_a_halt_leaves_alone_a_pipe_that_feeds_the_trainer(start):
    feeder = "import signal, time; signal.signal(15, lambda *_: print('data', flush=True) or exit()); time.sleep(600)"
    task = start("bash", "-c", f'python -c "{feeder}" | (sleep 1; python train.py; true)').once_it_says("training")
    task.signal().exit_code()
    assert "saved" in task.log and "data" not in task.log
