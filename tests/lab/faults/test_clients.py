"""Clients that race each other, are interrupted, or get no sense from the API server."""

import shutil
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

from jobkit.client import Client, Job
from jobkit.errors import Conflict, NotFound
from jobkit.model.submission import OWN_SECRET
from jobkit_ops.lab.layout import LAB
from tests.lab.faults.arena import TRAINER
from tests.lab.faults.meddling import reply_loser
from tests.lab.faults.rounds import rounds
from tests.proxy import Fault
from tests.support import HEARING_CTRL_C, PROGRAMS

KUBECONFIG = str(LAB / "users/demo.kubeconfig")
CLIENTS = 4


@rounds(6, quick=0)
def test_halt_resume_kill_and_rm_race(arena, dice, injected, round_):
    job, clients = arena.submit(tasks=2, gpus=dice.choice([1, 4])), [Client(KUBECONFIG) for _ in range(CLIENTS)]
    arena.trains(job)
    start = threading.Barrier(CLIENTS)

    def ask(client, verb, delay):
        """Returns the verb if the client was told that it is done."""
        start.wait()
        threading.Event().wait(delay)
        try:
            client.remove(job, force=True) if verb == "rm" else getattr(client, verb)(job)
        except (Conflict, NotFound):
            return None
        return verb

    def volley(verbs):
        dice.shuffle(verbs)
        with ThreadPoolExecutor(CLIENTS) as threads:
            done = set(threads.map(ask, clients, verbs, [dice.choice([0, 0, dice.random()]) for _ in verbs]))
        injected("clients race")
        arena.judge()
        return done

    for _ in range(3):
        volley(["halt", "resume", *dice.choices(["halt", "resume"], k=2)])
        if dice.random() < 0.5:
            arena.client.resume(job)
            arena.trains(job)
    last = [["kill", "rm"], ["kill", "kill"], ["rm", "rm"], ["halt", "resume"]][round_ % 4]
    end = arena.ends[job]
    end.phase, end.removed = "Succeeded" if "halt" in last else "Killed", "rm" in last
    done = volley(["halt", "resume", *last])
    assert "rm" in done if end.removed else "kill" in done or end.phase == "Succeeded"
    if end.phase == "Succeeded":
        arena.client.resume(job)
    arena.settle()


@rounds(3)
def test_a_clients_requests_are_refused_and_their_replies_lost(arena, proxy, dice, injected, round_):
    arena.client = Client(proxy.kubeconfig)
    with reply_loser(proxy, dice, injected):
        arena.busy_spell()
        arena.trains(with_secret := arena.accept(arena.client.submit(secretive(arena.prepare()))))
        arena.ends[with_secret].phase, arena.ends[with_secret].removed = "Killed", True
        arena.client.remove(with_secret, force=True)
    arena.settle()


def secretive(submission):
    reference = {"secretKeyRef": {"name": OWN_SECRET, "key": "TOKEN"}}
    Job(submission.resource).spec.roles[0].main["env"] = [{"name": "TOKEN", "valueFrom": reference}]
    submission.secrets["TOKEN"] = "not for the log"
    return submission


@rounds(3)
def test_the_cli_is_interrupted_in_the_middle_of_an_upload(arena, proxy, dice, injected, tmp_path, round_):
    project = shutil.copytree(TRAINER, tmp_path / "project")
    name = arena.prepare().resource["metadata"]["name"]
    # Files that the volume has never seen.
    files = {f"data-{n}": name.encode() + dice.randbytes(8 << 20) for n in range(6)}
    for file, content in files.items():
        (project / file).write_bytes(content)
    words = [PROGRAMS / "jobkit", "--kubeconfig", proxy.kubeconfig, "submit", project, "--name", name]
    words += ["--cpus", "0.5", "--", "python", "train.py"]

    def interrupted(number, limit):
        signalled = []

        def interrupt(request):
            if request.size > limit and not signalled:
                signalled.append(cli.send_signal(number))

        proxy.meddle = lambda _: Fault(during=interrupt)
        cli = subprocess.Popen([*HEARING_CTRL_C, *words], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        output, errors = cli.communicate()
        assert (bool(signalled), cli.returncode != 0, output, "Traceback" in errors) == (True, True, "", False)

    for number in (signal.SIGINT, signal.SIGKILL):
        interrupted(number, dice.randint(1 << 20, 12 << 20))
        injected("CLI interrupted mid-upload")
    proxy.meddle = lambda _: None
    assert subprocess.run(words, capture_output=True, text=True).stdout == f"{name}\n"
    arena.trains(arena.accept(arena.client.get(name)))
    for file, content in files.items():
        assert (arena.folder(name) / "code" / file).read_bytes() == content
    assert not list(arena.volume.glob(".jobkit/blobs/*/.partial-*"))
    arena.settle()
