import json
import subprocess
import time

import pytest
from typer.testing import CliRunner

from jobkit.cli.main import app
from jobkit.client import Client
from jobkit.model.quantities import timestamp
from jobkit_transfer.volume import Volume
from tests.support import PROGRAMS, refusal, role
from tests.terminal import Terminal


@pytest.fixture
def three(submit, reaches):
    """They stay in the queue, since they come after a job that is halted."""
    submit("first", suspend=True)
    for name in ("exp-a", "exp-b", "other"):
        submit(name, role(), after=["first"])
        reaches(name, "Queued")


def phases(client):
    return {job.name: job.phase for job in client.jobs() if job.name != "first"}


def test_halt_and_resume_take_names_patterns_and_phases(client, jobkit, three):
    result = jobkit("halt", "exp-a", "missing", "other", check=False)
    assert (result.returncode, "There is no job 'missing'" in result.stderr) == (1, True)
    assert phases(client) == {"exp-a": "Halted", "exp-b": "Queued", "other": "Halted"}
    resumed = json.loads(jobkit("resume", "exp-*", "-o", "json").stdout)
    assert [job["metadata"]["name"] for job in resumed["items"]] == ["exp-a"]
    jobkit("halt", "--phase", "queued")
    assert set(phases(client).values()) == {"Halted"}
    assert jobkit("wait", "--all", "--for", "halted").returncode == 0
    assert jobkit("wait", "exp-a", "exp-b", "--timeout", "1s", check=False).returncode == 3
    assert "No job's name matches 'epx-*'" in refusal(jobkit("halt", "epx-*", check=False))
    assert "Name a job" in refusal(jobkit("halt", check=False))


def test_a_selection_is_shown_before_it_is_destroyed_and_needs_a_yes(plane, client, jobkit, three):
    for verb in ("kill", "rm"):
        unasked = refusal(jobkit(verb, "exp-*", check=False))
        assert "exp-b  Queued  it cannot be resumed" in unasked
        assert "other" not in unasked
        assert "add --yes" in unasked
        assert "exp-a" in jobkit(verb, "exp-*", "--dry-run").stdout
    for answer, code in (("n", 1), ("y", 0)):
        assert set(phases(client).values()) == {"Queued"}
        with Terminal(PROGRAMS / "jobkit", "--kubeconfig", plane.user_kubeconfig, "kill", "exp-*") as terminal:
            terminal.expect(r"(?s)exp-a.*exp-b.*Kill these 2 job\(s\)\?")
            terminal.type(f"{answer}\n")
            assert terminal.exit_code() == code
    assert jobkit("wait", "exp-*", check=False).returncode == 1
    assert "no such job" in jobkit("rm", "--phase", "killed", "--older-than", "1d", "--yes").stderr
    jobkit("rm", "--phase", "killed", "--yes")
    assert phases(client) == {"other": "Queued"}


def test_ls_leaves_out_old_jobs_unless_asked(plane, client, submit, jobkit):
    for number in range(12):
        job = client.wait(submit(f"old-{number}", kill=True).name)
        ended = timestamp(time.time() - (30 - number) * 86400)
        plane.api.call("PATCH", f"{job.path}/status", {"status": {"finishedAt": ended}})

    def listed(*words):
        return {line.split()[0] for line in jobkit("ls", *words).stdout.splitlines()[1:]}

    assert listed("--all") - listed() == {"old-0", "old-1"}
    assert "2 more finished over 7 days ago" in jobkit("ls").stderr
    assert len(json.loads(jobkit("ls", "-o", "json").stdout)["items"]) == 12
    assert listed("old-1*", "--older-than", "20d") == {"old-1", "old-10"}
    assert listed("--newer-than", "20d") == {"old-11"}


def test_ls_watches(plane, client, three):
    command = [PROGRAMS / "jobkit", "--kubeconfig", plane.user_kubeconfig, "ls", "exp-*", "--watch"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watcher:
        try:
            assert sorted(watcher.stdout.readline().split()[0] for _ in range(3)) == ["NAME", "exp-a", "exp-b"]
            client.halt("other")
            client.halt("exp-b")
            assert watcher.stdout.readline().split()[:2] == ["exp-b", "Halted"]
            client.remove("exp-a")
            assert watcher.stdout.readline().split() == ["exp-a", "Removed"]
        finally:
            watcher.kill()


def test_a_purge_of_many_lists_the_jobs_once_and_spares_what_another_needs(plane, client, submit, three, monkeypatch):
    """This control plane has no file service, so the deletions are only recorded."""
    submit("reader", role(), suspend=True, after=["exp-b"])
    folders, deleted, listings = {job.name: job.folder for job in client.jobs()}, [], []
    monkeypatch.setattr(Volume, "sizes", lambda *_: {})
    monkeypatch.setattr(Volume, "delete", lambda _, path, force: deleted.append(path))
    monkeypatch.setattr(Client, "jobs", lambda self, jobs=Client.jobs: listings.append(1) or jobs(self))

    def purge(*names):
        listings.clear()
        return CliRunner().invoke(app, ["--kubeconfig", plane.user_kubeconfig, "rm", "--purge", *names]).exception

    refused = str(purge("exp-a", "exp-b", "first", "other"))
    assert f"{folders['exp-b']} is needed by reader" in refused
    assert f"{folders['first']} is needed by exp-b (Queued), other (Queued), which" in refused
    assert (deleted, len(listings)) == ([folders["exp-a"], folders["other"]], 2)  # One is for the preview.
    assert purge("reader", "exp-b", "first") is None
    assert (deleted[2:], client.jobs()) == ([folders[name] for name in ("reader", "exp-b", "first")], [])
