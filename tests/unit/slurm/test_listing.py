"""What squeue and sacct print, with a stand-in for the cluster."""

from types import SimpleNamespace

import pytest

from jobkit.client import Job
from jobkit.model.slurm import UsageError
from jobkit_slurm import listing


def job(name, uid, status, **spec):
    role = {"name": "node", "replicas": 2, "template": {"spec": {"containers": [{"name": "main"}]}}}
    metadata = {"name": name, "uid": uid, "namespace": "user-ann"}
    return Job({"metadata": metadata, "spec": {"roles": [role], **spec}, "status": status})


RUNNING = job("pretraining", "0000002a", {"phase": "Running", "runSeconds": 3725})
WAITING = job("sweep", "0000003b", {"phase": "Queued"}, array={"indexes": "1-3"})
LATE = job("late", "0000004c", {"phase": "Failed", "reason": "TimeLimit", "runSeconds": 90061})


@pytest.fixture
def lines(monkeypatch, capsys):
    client = SimpleNamespace(jobs=lambda: [RUNNING, WAITING, LATE], api=SimpleNamespace(namespace="user-ann"))
    monkeypatch.setattr(listing, "Client", lambda: client)

    def lines(command, words=""):
        assert command(words.split()) == 0
        return capsys.readouterr().out.splitlines()

    return lines


def test_squeue_has_slurms_columns_and_folds_waiting_elements(lines):
    assert lines(listing.squeue) == [
        "             JOBID PARTITION     NAME     USER ST       TIME  NODES NODELIST(REASON)",
        f"{RUNNING.number:>18}   default pretrain      ann  R    1:02:05      2 node-[0-1]",
        f"{WAITING.number:>12}_[1-3]   default    sweep      ann PD       0:00      2 (Resources)",
    ]
    assert lines(listing.squeue, "-h -r -t PD -o %K") == ["1", "2", "3"]


def test_your_jobs_are_not_passed_off_as_another_users(lines):
    assert lines(listing.squeue, "-u ann") == lines(listing.squeue)
    with pytest.raises(UsageError, match="only your own jobs, and you are ann"):
        lines(listing.squeue, "-u bo")


@pytest.mark.parametrize(("option", "end"), [("-P", ""), ("--parsable2", ""), ("-p", "|"), ("--parsable", "|")])
def test_sacct_gives_the_forms_that_programs_read(lines, option, end):
    printed = lines(listing.sacct, f"{option} -o jobid,state,elapsed -j {LATE.number} -j {WAITING.number}_2")
    rows = ["JobID|State|Elapsed", f"{WAITING.number}_2|PENDING|00:00:00", f"{LATE.number}|TIMEOUT|1-01:01:01"]
    assert printed == [row + end for row in rows]


def test_sacct_marks_a_value_that_it_cuts(lines):
    assert lines(listing.sacct, "-n -s R -o JobName,JobName%-12") == ["pretraini+ pretraining  "]


def test_an_unknown_field_is_named(lines):
    with pytest.raises(UsageError, match="Energy is not a field here"):
        lines(listing.sacct, "-o Energy")
