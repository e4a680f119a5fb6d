"""Two users' tasks on the lab's hosts."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from jobkit.model.submission import Submission
from tests.lab.shell import Lab
from tests.support import eventually, role, training_job

WORKERS, PORT = ("worker1", "worker2"), 29500
# Listens by TCP and UDP. Each argument is an address to call, and it prints those that answered.
PROGRAM = f"""
import json, socket, socketserver as s, sys, threading
from concurrent.futures import ThreadPoolExecutor
class Echo(s.BaseRequestHandler):
    def handle(self): self.request[1].sendto(b"!", self.client_address)
def call(target):
    with socket.socket(type=socket.SOCK_STREAM if target[1] == "tcp" else socket.SOCK_DGRAM) as line:
        line.settimeout(2)
        try:
            line.connect((target[0], {PORT}))
            return target if target[1] == "tcp" or (line.send(b"?") and line.recv(9)) else None
        except OSError:
            return None
if targets := [(address, kind) for address in sys.argv[1:] for kind in ("tcp", "udp")]:
    socket.gethostbyname("kubernetes.default")
    print(json.dumps(list(filter(None, ThreadPoolExecutor(99).map(call, targets)))))
else:
    threading.Thread(target=s.UDPServer(("", {PORT}), Echo).serve_forever, daemon=True).start()
    server = socket.create_server(("", {PORT}))
    print("listening", flush=True)
    while True: server.accept()
"""


@pytest.fixture
def users(lab):
    """Each has a task that listens on each worker."""
    both = {"demo": lab, "guest": Lab("guest")}
    roles = [role(host, pod={"nodeSelector": {"kubernetes.io/hostname": host}}, gang=False) for host in WORKERS]
    for each in roles:
        each["template"]["spec"]["containers"][0]["command"] = ["python", "-c", PROGRAM]
    for user in both.values():
        user.client.submit(Submission(training_job("listeners", *roles, haltGraceSeconds=1)))
    for user in both.values():
        user.once_it_says("listeners", "listening", times=len(WORKERS))
    yield both
    list(ThreadPoolExecutor().map(lambda user: user.client.remove("listeners", force=True, purge=True), both.values()))


def running_pods(lab):
    selection = ("--selector=jobkit.dev/job=listeners", "--field-selector=status.phase=Running")
    pods = json.loads(lab.admin("get", "pods", "--all-namespaces", *selection, "--output=json"))["items"]
    return len(pods) == 2 * len(WORKERS) and pods


def check_that_each_reaches_only_their_own(lab):
    pods = eventually(lambda: running_pods(lab), "the listeners", 300, pause=0.3)
    owners = {pod["status"]["podIP"]: pod["metadata"]["namespace"] for pod in pods}

    def answers(pod):
        place = (f"--namespace={pod['metadata']['namespace']}", pod["metadata"]["name"])
        return json.loads(lab.admin("exec", *place, "--", "python", "-c", PROGRAM, *owners))

    for pod, found in zip(pods, ThreadPoolExecutor().map(answers, pods), strict=True):
        own = [address for address, owner in owners.items() if owner == pod["metadata"]["namespace"]]
        assert found == [[address, kind] for address in own for kind in ("tcp", "udp")]


@pytest.mark.side_by_side
def test_two_users_tasks_cannot_reach_each_other_on_one_node_or_across_two(lab, users):
    check_that_each_reaches_only_their_own(lab)


@pytest.mark.slow
def test_the_playbook_keeps_apart_pods_of_which_the_hosts_have_no_record(lab, users):
    """That is how an upgrade finds them."""
    for host in WORKERS:
        lab.ssh(host, "systemctl stop jobkit-pod-network; nft delete table inet jobkit; rm -r /run/jobkit-isolation")
    lab.site("--tags", "pod_network")
    check_that_each_reaches_only_their_own(lab)


@pytest.mark.slow
def test_users_are_apart_after_a_reboot(lab, users):
    for action in ("stop", "start"):
        lab.run("python", "-m", "jobkit_ops.lab", action, "worker2")
    for user in users.values():
        user.once_it_says("listeners", "listening", times=len(WORKERS) + 1)
    check_that_each_reaches_only_their_own(lab)
