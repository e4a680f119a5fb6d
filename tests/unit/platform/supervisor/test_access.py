"""The terminal's keeper and the SSH server, on the bundle's own runtime. The lab adds the API server between."""

import base64
import json
import os
import shlex
import socket
import subprocess
import threading
from http.server import ThreadingHTTPServer

import pytest
import urllib3

from jobkit.model import frames
from tests.local_services import Replies, serving
from tests.support import eventually, run
from tests.terminal import Terminal


def helper(runtime, name):
    return [str(runtime / "bin/busybox"), "sh", str(runtime / "supervisor/start.sh"), name]


@pytest.fixture
def config(runtime, tmp_path):
    """The task's image has nothing but the runtime, and its uid has no account."""
    (root := tmp_path / "image").mkdir()
    for folder in ("runtime", "proc", "dev", "job/code"):
        (root / folder).mkdir(parents=True)
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key := tmp_path / "key")
    (tmp_path / "known_hosts").write_text(f"task {(tmp_path / 'key.pub').read_text()}")
    settings = {"volume": "/", "folder": "job", "task": "worker-0", "attempt": 1, "code": "unused"}
    variables = [f"JOBKIT_SUPERVISOR={json.dumps(settings)}", "JOBKIT_POD_IP=127.0.0.1", "WORD=from the task"]
    mounts = f"mount --bind {runtime}/ runtime && mount --rbind /proc proc && mount --rbind /dev dev"
    server = ["env", "-i", *variables, "/usr/sbin/chroot", ".", *helper(root.joinpath("/runtime"), "sshd")]
    as_stranger = ["unshare", "--map-user=4321", "--map-group=4321", "--keep-caps", *server]
    inside = shlex.join(
        ["unshare", "--map-root-user", "--mount", "sh", "-c", f'{mounts} && exec "$@"', "sh", *as_stranger]
    )
    first_line = base64.b64encode(key.read_bytes()).decode()
    (tmp_path / "proxy").write_text(f"cd {root}; exec {inside} < <(echo {first_line}; exec cat)")
    options = [f"ProxyCommand bash {tmp_path}/proxy", f"UserKnownHostsFile {tmp_path}/known_hosts", "BatchMode yes"]
    (tmp_path / "config").write_text("\n".join([*options, "StrictHostKeyChecking yes"]))
    return tmp_path / "config"


def test_a_command_has_the_tasks_variables_streams_and_exit_code(config):
    result = run(
        "ssh", "-F", config, "task", "echo $WORD $(pwd) $(id -u); cat; echo bad >&2; exit 7", check=False, stdin="in"
    )
    assert (result.returncode, result.stdout, result.stderr) == (7, "from the task /job/code 4321\nin", "bad\n")


def test_scp_sftp_and_rsync_work_although_the_image_has_none_of_them(config, tmp_path):
    (local := tmp_path / "local").mkdir()
    (local / "data").write_bytes(data := os.urandom(3 << 20))
    run("scp", "-F", config, local / "data", "task:by-scp")
    run("scp", "-O", "-F", config, "task:by-scp", tmp_path / "by-old-scp")
    run("sftp", "-F", config, "-b", "-", "task", stdin=f"rename by-scp moved\nget moved {tmp_path}/by-sftp\n")
    run("rsync", "-rlptz", "-e", f"ssh -F {config}", f"{local}/", "task:by-rsync")
    for copy in ("by-old-scp", "by-sftp", "image/job/code/by-rsync/data"):
        assert (tmp_path / copy).read_bytes() == data


def test_a_port_is_forwarded(config):
    class Hello(Replies):
        def do_GET(self):
            self.reply(200, b"hello")

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with (
        serving(ThreadingHTTPServer(("127.0.0.1", 0), Hello)) as address,
        Terminal("ssh", "-F", config, "-L", f"127.0.0.1:{port}:{address}", "task", "echo ready; cat") as terminal,
    ):
        terminal.expect("ready")
        assert urllib3.request("GET", f"http://127.0.0.1:{port}/").data == b"hello"


def test_a_login_has_a_terminal(config):
    with Terminal("ssh", "-F", config, "task") as terminal:
        terminal.type("stty size\n")
        terminal.expect("30 100")
        terminal.resize(120, 40)
        terminal.type('until [ "$(stty size)" = "40 120" ]; do sleep 0.1; done; echo wide $((1+1)); sleep 600\n')
        terminal.expect("wide 2")
        terminal.type("\x03")
        terminal.expect(r"\^C")
        terminal.type("exit 5\n")
        assert terminal.exit_code() == 5


class Client:
    def __init__(self, runtime, keeper, session="", offset=0):
        enter = ["nsenter", f"--target={keeper.pid}", "--user", "--net", "--preserve-credentials"]
        self.process = subprocess.Popen([*enter, *helper(runtime, "attach")], stdin=-1, stdout=-1, bufsize=0)
        self.shown, self.hello, self.exit_code = b"", None, None
        hello = {"session": session, "offset": offset, "columns": 80, "rows": 24, "term": "dumb"}
        hello |= {"client": "me", "typed": 0}
        self.send(json.dumps(hello), frames.HELLO)
        (reader := threading.Thread(target=self._read, daemon=True)).start()
        self.until_gone = reader.join

    def send(self, text, kind=frames.DATA):
        self.process.stdin.write(frames.pack(kind, text.encode()))

    def _read(self):
        parser = frames.Parser()
        while data := self.process.stdout.read(1 << 16):
            for kind, payload in parser.feed(data):
                self.shown += payload * (kind == frames.DATA)
                self.hello = json.loads(payload) if kind == frames.HELLO else self.hello
                if kind == frames.EXIT:
                    self.exit_code = json.loads(payload)
                    self.send("", frames.EXIT)
                    self.process.stdin.close()


@pytest.fixture
def keeper(runtime, tmp_path):
    variables = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "SHELL": "/bin/sh"}
    command = ["unshare", "--map-root-user", "--net", *helper(runtime, "shell")]
    with subprocess.Popen(command, env=variables, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as keeper:
        eventually(lambda: os.readlink(f"/proc/{keeper.pid}/ns/net") != os.readlink("/proc/self/ns/net"))
        yield keeper
        keeper.kill()


def test_a_client_that_returns_gets_exactly_what_it_missed(runtime, keeper, tmp_path):
    first = Client(runtime, keeper)
    first.send("echo one$((1)); until [ -e go ]; do sleep 0.05; done; seq 300000; touch printed\n")
    eventually(lambda: b"one1" in first.shown)
    first.process.kill()
    first.until_gone()
    (tmp_path / "go").touch()
    eventually((tmp_path / "printed").exists)
    second = Client(runtime, keeper, first.hello["session"], len(first.shown))
    second.send("exit 3\n")
    second.until_gone()
    assert (first.shown + second.shown).count(b"one1") == 1
    assert "".join(f"{number}\r\n" for number in range(1, 300001)).encode() in second.shown
    assert (second.exit_code, keeper.wait()) == (3, 0)
    assert keeper.stdout.read() == "jobkit: the shell ended with code 3\n"


def test_a_client_that_returns_learns_what_arrived_and_its_old_connection_types_no_more(runtime, keeper):
    first = Client(runtime, keeper)
    first.send(typed := "echo one$((1))\n")
    eventually(lambda: b"one1" in first.shown)
    second = Client(runtime, keeper)
    assert eventually(lambda: second.hello)["typed"] == len(typed)
    first.send("exit 1\n")
    first.process.stdin.close()
    first.until_gone()
    second.send("exit 2\n")
    second.until_gone()
    assert second.exit_code == 2


def test_a_client_that_was_away_when_the_shell_ended_gets_its_last_words_and_its_code(runtime, keeper, tmp_path):
    first = Client(runtime, keeper)
    first.send("echo $$ >pid; echo one$((1)); until [ -e go ]; do sleep 0.05; done; echo last$((1)); exit 3\n")
    eventually(lambda: b"one1" in first.shown)
    first.process.kill()
    first.until_gone()
    (tmp_path / "go").touch()
    eventually(lambda: not os.path.exists(f"/proc/{int((tmp_path / 'pid').read_text())}"))
    second = Client(runtime, keeper, first.hello["session"], len(first.shown))
    second.until_gone()
    assert b"last1" in second.shown
    assert (second.exit_code, keeper.wait()) == (3, 0)


def test_more_output_than_is_kept_reaches_a_client_whole(runtime, keeper):
    client = Client(runtime, keeper)
    client.send("head -c 20000000 /dev/zero; exit\n")
    client.until_gone()
    assert client.shown.count(0) == 20_000_000


@pytest.mark.parametrize(
    "work",
    ["while time.monotonic() < end: pass", "while time.monotonic() < end: time.sleep(0.1); open('saved', 'w').close()"],
    ids=["computing", "saving files"],
)
def test_a_task_is_stopped_when_it_is_idle_and_not_before(start, tmp_path, work):
    (tmp_path / "job/code").mkdir(parents=True)
    script = f"import time\nend = time.monotonic() + 3\n{work}\nprint('done', flush=True)\ntime.sleep(600)"
    own_terminals = "mount -t devpts -o newinstance devpts /dev/pts"
    task = start("python", "-c", script, idleSeconds=1.5, code="unused", before=own_terminals)
    task.exit_code()
    assert "done" in task.log
    assert (task.report["stopped"], task.report["setback"]) == (True, "Idle")
