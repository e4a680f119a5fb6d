"""What users and their tasks can reach on real hosts, and what the playbook takes away."""

import json

import pytest

from jobkit.client import Client
from jobkit.model.submission import Submission
from jobkit_ops.lab.layout import HOSTS, LAB
from tests.support import eventually, refusal, role, training_job

GUEST = LAB / "users/guest.kubeconfig"
CLOSED, OPEN = [111, 2049, 20048], 2050
# Answers on each port, by TCP and UDP, with the address that the caller seems to have.
LISTENER = """
import socket, socketserver as s, sys, threading
class Stream(s.BaseRequestHandler):
    def handle(self): self.request.sendall(self.client_address[0].encode())
class Datagram(s.BaseRequestHandler):
    def handle(self): self.request[1].sendto(self.client_address[0].encode(), self.client_address)
s.TCPServer.allow_reuse_address = True
for port in map(int, sys.argv[1:]):
    for server in s.TCPServer(("", port), Stream), s.UDPServer(("", port), Datagram):
        threading.Thread(target=server.serve_forever).start()
"""
# Prints who answered, of every address and port in its argument.
CALLER = """
import json, socket, sys
from concurrent.futures import ThreadPoolExecutor
def call(target):
    with socket.socket(type=socket.SOCK_STREAM if target[2] == "tcp" else socket.SOCK_DGRAM) as line:
        line.settimeout(2)
        try:
            line.connect(tuple(target[:2])) if target[2] == "tcp" else line.sendto(b"?", tuple(target[:2]))
            return [*target, line.recv(99).decode()]
        except OSError:
            return None
print(json.dumps(list(filter(None, ThreadPoolExecutor(99).map(call, json.loads(sys.argv[1]))))))
"""


def running(*command, claim=None, pod=None):
    """A role of one small task."""
    result = role(pod=pod)
    spec = result["template"]["spec"]
    spec["containers"][0]["command"] = list(command)
    if claim:
        spec["volumes"] = [{"name": "data", "persistentVolumeClaim": claim}]
        spec["containers"][0]["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
    return result


def output_of(client, name, job_role):
    client.submit(Submission(training_job(name, job_role)))
    job = client.wait(name)
    log = "\n".join(line.text for line in client.logs(name))
    client.remove(name, purge=True)
    assert job.phase == "Succeeded", f"{job.status.message}\n{log}"
    return log


@pytest.fixture
def guest(lab):
    yield Client(str(GUEST))
    client = Client(str(GUEST))
    for job in client.jobs():
        client.remove(job.name, force=True, purge=True)


@pytest.fixture
def listeners(lab):
    """On the control host, and on worker1, where the task will be. The result is their addresses."""
    hosts = {host.name: str(host.address) for host in HOSTS[:2]}
    for host in hosts:
        ports = " ".join(map(str, [*CLOSED, OPEN]))
        start = f"systemd-run --collect --unit=listener python3 /run/listener.py {ports}"
        lab.ssh(host, f"cat >/run/listener.py && {start}", stdin=LISTENER)
        eventually(lambda host=host: lab.ssh(host, f"ss -Hlun sport = {OPEN}"))
    yield hosts
    for host in hosts:
        lab.ssh(host, "systemctl stop listener; rm /run/listener.py")


def check_that_only_hosts_reach_the_closed_ports(lab, listeners):
    targets = [[a, port, kind] for a in listeners.values() for port in [*CLOSED, OPEN] for kind in ("tcp", "udp")]
    from_a_host = json.loads(lab.ssh("worker1", f"python3 - '{json.dumps(targets)}'", stdin=CALLER))
    assert [answer[:3] for answer in from_a_host] == targets
    on_worker1 = {"nodeSelector": {"kubernetes.io/hostname": "worker1"}}
    caller = running("python", "-c", CALLER, json.dumps(targets), pod=on_worker1)
    from_a_task = json.loads(output_of(lab.client, "caller", caller))
    assert [answer[:3] for answer in from_a_task] == [target for target in targets if target[1] == OPEN]
    # This is why they must be closed.
    assert from_a_task[0][3] == listeners["worker1"]


def test_tasks_cannot_reach_the_file_servers_ports_but_may_use_those_numbers_themselves(lab, listeners):
    check_that_only_hosts_reach_the_closed_ports(lab, listeners)
    server = running("python", "-c", LISTENER, "2049", pod={"nodeSelector": {"kubernetes.io/hostname": "worker2"}})
    ask = 'until python -c "$0" "$1" | grep tcp; do :; done'
    target = json.dumps([["server-0.peers", 2049, "tcp"]])
    client = running("sh", "-c", ask, CALLER, target, pod={"nodeSelector": {"kubernetes.io/hostname": "worker1"}})
    lab.client.submit(Submission(training_job("peers", client, server | {"name": "server", "awaited": False})))
    assert lab.client.wait("peers", timeout=120).phase == "Succeeded"


def test_one_group_writes_a_shared_volume_and_another_only_reads_it(lab, guest):
    write = running("sh", "-c", "echo pixels >/data/sample", claim={"claimName": "datasets"})
    write["template"]["spec"]["securityContext"] = {"runAsUser": 1234}
    output_of(lab.client, "writer", write)
    read = running("sh", "-c", "cat /data/sample; ! rm /data/sample", claim={"claimName": "datasets", "readOnly": True})
    log = output_of(guest, "reader", read)
    assert "pixels" in log
    assert "Read-only file system" in log


@pytest.mark.slow
def test_the_playbook_halts_jobs_that_lost_their_grant_or_their_owner(lab, guest, tmp_path):
    script = ["sh", "-c", "echo attempt $JOBKIT_ATTEMPT `cat /data/kept`; echo data >/data/kept; exec sleep 10000"]
    lab.client.submit(Submission(training_job("loses", running(*script, claim={"claimName": "datasets"}))))
    lab.client.submit(Submission(training_job("keeps", running("sleep", "10000"))))
    guest.submit(Submission(training_job("orphan", running("sleep", "10000"))))
    lab.once_it_says("loses", "attempt 1")
    guest.wait("orphan", "Running")
    old = tmp_path / "old.kubeconfig"
    old.write_text(GUEST.read_text())
    try:
        lab.site("--tags", "users", cluster_users=[{"name": "demo"}])
        phases = lab.admin("get", "tj", "-A", "-o", "jsonpath={range .items[*]}{.metadata.name}={.status.phase} {end}")
        assert {"loses=Halted", "keeps=Running", "orphan=Halted"} <= set(phases.split())
        assert "may not use the volume datasets" in refusal(lab.jobkit("resume", "loses", check=False))
        assert not GUEST.exists()
        assert refusal(lab.jobkit("--kubeconfig", old, "ls", check=False))
    finally:
        lab.site("--tags", "users", users_same_person="guest")
    assert "does not accept your kubeconfig" in refusal(lab.jobkit("--kubeconfig", old, "ls", check=False))
    assert Client(str(GUEST)).get("orphan").phase == "Halted"
    lab.client.resume("loses")
    lab.once_it_says("loses", "attempt 2 data")


@pytest.mark.slow
def test_the_ports_stay_closed_under_another_network_plugin(lab, listeners):
    """A stand-in, since none can be had offline: no bridge, and it accepts all traffic ahead of other rules."""
    subnet = lab.admin("get", "node/worker1", "-o", "jsonpath={.spec.podCIDR}").replace(".0/24", ".128/25")
    addresses = {"type": "host-local", "dataDir": "/run/other", "subnet": subnet, "routes": [{"dst": "0.0.0.0/0"}]}
    other = {"cniVersion": "1.0.0", "name": "other", "plugins": [{"type": "ptp", "ipMasq": True, "ipam": addresses}]}
    lab.ssh("worker1", "cat >/etc/cni/net.d/20-other.conflist", stdin=json.dumps(other))
    lab.ssh("worker1", "systemctl stop jobkit-pod-network; iptables -t mangle -F; iptables -I FORWARD -j ACCEPT")
    try:
        lab.site("--tags", "pod_network", "--limit", "control1,worker1", cluster_network="other")
        assert lab.ssh("worker1", "ls /etc/cni/net.d") == "20-other.conflist\n"
        check_that_only_hosts_reach_the_closed_ports(lab, listeners)
        assert lab.ssh("worker1", "ls /run/other") == "other\n"
    finally:
        lab.ssh("worker1", "iptables -D FORWARD -j ACCEPT; rm -rf /etc/cni/net.d/20-other.conflist /run/other")
        lab.site("--tags", "pod_network")
        lab.admin("wait", "--for=condition=Ready", "nodes", "--all", "--timeout=120s")
