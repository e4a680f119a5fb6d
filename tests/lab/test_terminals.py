"""`jobkit shell` at a real pseudo-terminal, and OpenSSH's own programs against running jobs."""

import json
import os
import re
import select
import socket
import socketserver
from contextlib import suppress

import pytest
import urllib3

from jobkit_ops.lab.layout import LAB
from tests.local_services import serving
from tests.support import PROGRAMS, eventually, refusal, run
from tests.terminal import Terminal

SERVER = "python -m http.server --bind 127.0.0.1 8000"
STRANGER = {"spec": {"securityContext": {"runAsUser": 4321, "runAsGroup": 4321}, "containers": [{"name": "main"}]}}


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "100% config"))
    (folder := tmp_path / "my project").mkdir()
    (folder / "greeting.py").write_text("WORDS = 'from my code'\n")
    return folder


class Line(socketserver.ThreadingTCPServer):
    """Carries a user's connections to the API server, and can cut them."""

    daemon_threads = True

    def __init__(self, kubeconfig, folder):
        super().__init__(("127.0.0.1", 0), None)
        text, self._open, self.kubeconfig = kubeconfig.read_text(), [], folder / "kubeconfig"
        self._port = re.search(r"127.0.0.1:(\d+)", text)[1]
        self.kubeconfig.write_text(text.replace(f"127.0.0.1:{self._port}", f"127.0.0.1:{self.server_address[1]}"))

    def finish_request(self, near, _):
        self._open.append(near)
        with socket.create_connection(("127.0.0.1", self._port)) as far, suppress(OSError):
            while data := (ready := select.select([near, far], [], [])[0][0]).recv(1 << 16):
                (far if ready is near else near).sendall(data)

    def cut(self):
        for connection in self._open:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


def shell(kubeconfig, project, *flags):
    return Terminal(PROGRAMS / "jobkit", "--kubeconfig", kubeconfig, "shell", *flags, cwd=project)


def test_a_shell_queues_is_a_real_terminal_outlasts_its_connection_and_frees_its_gpus(lab, project, tmp_path):
    blocker = lab.submit("--no-code", "--replicas", "2", "--gpus", "4", "--", "sleep", "600")
    lab.jobkit("wait", blocker, "--for", "running")
    with shell(lab.kubeconfig, project, "--gpus", "1") as terminal:
        terminal.expect("Queued: .*[Ww]aiting for room")
        lab.jobkit("kill", blocker)
        terminal.expect("code# ")
        terminal.type("kept=yes; python -c 'import greeting; print(greeting.WORDS)'; stty size\n")
        terminal.expect(r"from my code\s+30 100")
        terminal.resize(120, 40)
        terminal.type('until [ "$(stty size)" = "40 120" ]; do sleep 0.1; done; sh -c "echo wide $((2)); sleep 600"\n')
        terminal.expect("wide 2")
        terminal.type("\x03")
        terminal.expect("code# ")
        terminal.type("echo code $?; until [ -e go ]; do sleep 0.1; done; echo while $((1)) away\n")
        terminal.expect("code 130")
    lab.jobkit("exec", "my-project-shell", "--", "touch", "go")
    assert "other sizes" in refusal(lab.jobkit("shell", project, "--gpus", "2", check=False))
    with serving(line := Line(lab.kubeconfig, tmp_path)), shell(line.kubeconfig, project, "--gpus", "1") as terminal:
        terminal.expect("while 1 away")
        line.cut()
        terminal.expect("connection has ended")
        terminal.type("echo $kept again; exit 7\n")
        terminal.expect("yes again")
        assert terminal.exit_code() == 7
        assert terminal.screen.count("while 1 away") == 1
    assert lab.client.get("my-project-shell").phase == "Succeeded"
    assert lab.pods("my-project-shell") == []
    assert "from my code" not in lab.log("my-project-shell")


@pytest.mark.slow
def test_an_idle_shell_halts_and_the_same_command_returns_to_its_files(lab, project):
    lab.site("--tags", "scheduler", scheduler_notebook_idle_seconds=15)
    try:
        with shell(lab.kubeconfig, project, "--gpus", "1") as terminal:
            terminal.type("echo mine >note\n")
            terminal.expect("has gone. Halted, because it was idle for 15 s")
        (project / "new.txt").write_text("newer\n")
        result = lab.jobkit("shell", project, "--gpus", "1", stdin="cat note new.txt\n")
        assert re.search(r"mine\s+newer", result.stdout)
    finally:
        lab.site("--tags", "scheduler")


@pytest.mark.parametrize(("template", "uid"), [(None, "0"), (STRANGER, "4321")], ids=["root", "not root"])
@pytest.mark.side_by_side
def test_openssh_and_rsync_reach_a_job_that_did_not_ask_for_it(lab, project, tmp_path, template, uid):
    settings = {"name": "served", "command": SERVER, "env": {"WORD": "its own"}, "template": template}
    (project / "job.yaml").write_text(json.dumps(settings))
    lab.jobkit("wait", job := lab.submit(project), "--for", "running")
    eventually(lambda: lab.jobkit("exec", job, "--", "test", "-e", "greeting.py", check=False).returncode == 0)
    (config := tmp_path / "ssh_config").write_text(lab.jobkit("ssh-config").stdout)
    host, data = f"{job}.jobkit", os.urandom(20 << 20)

    result = run("ssh", "-F", config, host, "echo $WORD $JOBKIT_JOB $(id -u); cat; exit 3", stdin="in", check=False)
    assert (result.returncode, result.stdout, result.stderr) == (3, f"its own {job} {uid}\nin", "")
    assert lab.jobkit("ssh", job, "--task", "worker-0", "--", "cat", "greeting.py").stdout.startswith("WORDS")
    (tmp_path / "data").write_bytes(data)
    run("scp", "-F", config, tmp_path / "data", f"{host}:sent")
    run("sftp", "-F", config, "-b", "-", host, stdin=f"get sent {tmp_path}/by-sftp\n")
    (project / "greeting.py").write_text("edited\n")
    run("rsync", "-az", "-e", f"ssh -F {config}", f"{project}/", f"{host}:synced")
    run("rsync", "-a", "-e", f"ssh -F {config}", f"{host}:sent", tmp_path / "by-rsync")
    assert (tmp_path / "by-sftp").read_bytes() == (tmp_path / "by-rsync").read_bytes() == data

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with Terminal("ssh", "-F", config, "-L", f"127.0.0.1:{port}:localhost:8000", host) as terminal:
        terminal.type("echo ready $((1))\n")
        terminal.expect("ready 1")
        assert urllib3.request("GET", f"http://127.0.0.1:{port}/synced/greeting.py").data == b"edited\n"
        listening = re.findall(r":(\w{4}) \w+:0000 0A", lab.jobkit("exec", job, "--", "cat", "/proc/net/tcp").stdout)
        assert {int(port, 16) for port in listening} == {8000, 61900}

    guest = ("jobkit", "--kubeconfig", LAB / "users/guest.kubeconfig")
    for words, cause in (((), "There is no job"), (("--namespace", "user-demo"), "forbidden")):
        config.write_text(lab.run(*guest, *words, "ssh-config").stdout)
        assert cause in refusal(run("ssh", "-F", config, host, "true", check=False))
