"""The CNI plugin and this kernel's nftables, on two simulated hosts that are network namespaces with no way out."""

import itertools
import json
import os
import runpy
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from ctypes import CDLL

import pytest

from tests.support import PROJECT, cannot_run, run

PLUGIN = PROJECT / "roles/pod_network/files/isolation.py"
program = runpy.run_path(str(PLUGIN))
PORT, UDP_SEGMENT, CLONE_NEWNET = 29500, 103, 0x40000000
# What is dropped never answers. What is allowed may take as long as it needs.
SILENCE, PATIENCE = 0.2, 30


class Namespace:
    def __init__(self, stack):
        script = ["unshare", "--net", "sh", "-c", "ip link set lo up; echo; read end"]
        self.pid = (holder := stack.enter_context(subprocess.Popen(script, stdin=-1, stdout=-1))).pid
        holder.stdout.readline()
        self._stack = stack

    def run(self, *command, **options):
        return run("nsenter", f"--target={self.pid}", "--net", *command, **options)

    def ip(self, *lines):
        self.run("ip", "-batch", "-", stdin="\n".join(lines))

    def socket(self, kind, family=socket.AF_INET):
        def inside():
            with open(f"/proc/{self.pid}/ns/net") as namespace:
                assert CDLL(None).setns(namespace.fileno(), CLONE_NEWNET) == 0
            return socket.socket(family, kind)

        with ThreadPoolExecutor(1) as thread:
            return self._stack.enter_context(thread.submit(inside).result())


class Host(Namespace):
    def __init__(self, stack, folder, number):
        super().__init__(stack)
        self.folder, self.number, self._next = folder / str(number), number, itertools.count(2)
        for name in ("addresses", "results"):
            (self.folder / name).mkdir(parents=True)
        self.settings = self.folder / "settings.json"
        settings = {"podSubnet": "10.244.0.0/16", "users": ["ann"], "trustedNamespaces": ["jobkit-system"]}
        places = {"stateDir": "state", "addressDir": "addresses", "resultDir": "results"}
        self.settings.write_text(json.dumps(settings | {key: f"{self.folder}/{it}" for key, it in places.items()}))
        self.ip("link add cni0 up type bridge", f"address add 10.244.{number}.1/24 dev cni0")
        self.run("sh", "-c", "echo 1 >/proc/sys/net/ipv4/ip_forward")

    def connect(self, other):
        self.ip(f"link add wire type veth peer wire netns {other.pid}")
        for near, far in ((self, other), (other, self)):
            route = f"route add 10.244.{far.number}.0/24 via 192.0.2.{far.number}"
            near.ip(f"address add 192.0.2.{near.number}/24 dev wire", "link set wire up gso_max_segs 1", route)

    def pod(self, namespace, with_plugin=True):
        """Do what the bridge plugin and containerd do, and listen on TCP and UDP."""
        pod, last = Namespace(self._stack), next(self._next)
        pod.address, pod.link_local = f"10.244.{self.number}.{last}", f"fe80::{last}"
        self.ip(f"link add v{last} up master cni0 type veth peer eth0 netns {pod.pid}")
        addresses = (f"address add {it} dev eth0" for it in (f"{pod.address}/24", f"{pod.link_local}/64 nodad"))
        pod.ip(*addresses, "link set eth0 up", f"route add default via 10.244.{self.number}.1")
        (self.folder / "addresses" / pod.address).write_text(f"{pod.pid}\r\neth0")
        if with_plugin:
            assert json.loads(self.add(pod, namespace).stdout)["ips"] == [{"address": f"{pod.address}/24"}]
        noted = {"cniArgs": [["K8S_POD_NAMESPACE", namespace]]}
        (self.folder / f"results/jobkit-{pod.pid}-eth0").write_text(json.dumps(noted))
        pod.tcp, pod.udp = pod.socket(socket.SOCK_STREAM, socket.AF_INET6), pod.socket(socket.SOCK_DGRAM)
        pod.tcp.bind(("::", PORT))
        pod.tcp.listen()
        pod.udp.bind(("", PORT))
        return pod

    def add(self, pod, namespace, **options):
        config = {"settings": str(self.settings), "prevResult": {"ips": [{"address": f"{pod.address}/24"}]}}
        env = {"CNI_COMMAND": "ADD", "CNI_CONTAINERID": str(pod.pid), "CNI_ARGS": f"A=1;K8S_POD_NAMESPACE={namespace}"}
        return self.run(sys.executable, "-IS", PLUGIN, env=env, stdin=json.dumps(config), **options)

    def repair(self):
        return self.run(sys.executable, "-IS", PLUGIN, self.settings).stdout


@pytest.fixture
def hosts(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:/usr/sbin")
    if not shutil.which("nft") or not shutil.which("ip") or not os.path.isdir("/proc/sys/net/bridge") or os.geteuid():
        cannot_run("simulated hosts need root, nftables, iproute2 and the kernel's br_netfilter")
    with ExitStack() as stack:
        first, second = Host(stack, tmp_path, 1), Host(stack, tmp_path, 2)
        first.connect(second)
        yield first, second


def connects(caller, pod, seconds, link_local=False):
    line = caller.socket(socket.SOCK_STREAM, socket.AF_INET6 if link_local else socket.AF_INET)
    line.settimeout(seconds)
    if link_local:
        line.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"eth0")
    return line.connect_ex((pod.link_local if link_local else pod.address, PORT)) == 0


def received(line, seconds):
    line.settimeout(seconds)
    with suppress(TimeoutError):
        return line.recvfrom(1 << 16)
    return None


def check_reaches(caller, pod):
    assert connects(caller, pod, PATIENCE)
    (line := caller.socket(socket.SOCK_DGRAM)).sendto(b"?", (pod.address, PORT))
    pod.udp.sendto(b"!", received(pod.udp, PATIENCE)[1])
    assert received(line, PATIENCE)[0] == b"!"


def check_is_kept_from(caller, pod):
    caller.socket(socket.SOCK_DGRAM).sendto(b"?", (pod.address, PORT))
    assert not connects(caller, pod, SILENCE)
    assert not received(pod.udp, 0.01)


def test_only_a_users_own_pods_the_platform_and_hosts_reach_a_task(hosts):
    task = hosts[0].pod("user-ann")
    for host in hosts:
        check_reaches(host.pod("user-ann"), task)
        check_is_kept_from(stranger := host.pod("user-bob"), task)
        check_is_kept_from(task, stranger)
        check_reaches(platform := host.pod("jobkit-system"), task)
        check_reaches(task, platform)
        check_reaches(host, task)
        check_reaches(task, dns := host.pod("kube-system"))
        check_is_kept_from(dns, task)


def test_pods_from_before_the_upgrade_are_kept_apart_by_every_protocol(hosts):
    task, neighbour = (hosts[0].pod(f"user-{name}", with_plugin=False) for name in ("bob", "cy"))
    peer, stranger = (hosts[1].pod(f"user-{name}", with_plugin=False) for name in ("bob", "cy"))
    check_reaches(stranger, task)
    assert connects(neighbour, task, PATIENCE, link_local=True)
    (shout := neighbour.socket(socket.SOCK_DGRAM)).setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
    shout.sendto(b"?", ("255.255.255.255", PORT))
    assert received(task.udp, PATIENCE)
    assert all(host.repair() for host in hosts)
    shout.sendto(b"?", ("255.255.255.255", PORT))
    check_is_kept_from(stranger, task)
    check_is_kept_from(neighbour, task)
    assert not connects(neighbour, task, SILENCE, link_local=True)
    check_reaches(peer, task)
    assert not hosts[0].repair()
    hosts[0].run("nft", "flush", "ruleset")
    assert hosts[0].repair()
    check_is_kept_from(stranger, task)


def test_an_address_that_goes_to_another_user_takes_no_conversation_with_it(hosts):
    caller, task = (host.pod("user-ann") for host in hosts)
    task.udp.sendto(b"?", (caller.address, PORT))
    caller.udp.sendto(b"!", received(caller.udp, PATIENCE)[1])
    assert received(task.udp, PATIENCE)
    hosts[1].add(task, "user-bob")
    caller.udp.sendto(b"!", (task.address, PORT))
    check_is_kept_from(caller, task)


def test_packets_that_are_cut_up_on_the_way_arrive(hosts):
    caller, task = (host.pod("user-ann") for host in hosts)
    caller.udp.sendto(large := os.urandom(20_000), (task.address, PORT))
    assert received(task.udp, PATIENCE)[0] == large
    caller.udp.setsockopt(socket.SOL_UDP, UDP_SEGMENT, 2)
    caller.udp.sendto(b"aabbcc", (task.address, PORT))
    assert [received(task.udp, PATIENCE)[0] for _ in range(3)] == [b"aa", b"bb", b"cc"]


def test_a_pod_that_cannot_be_kept_apart_does_not_start(hosts):
    pod = hosts[0].pod("user-ann", with_plugin=False)
    hosts[0].settings.unlink()
    result = hosts[0].add(pod, "user-ann", check=False)
    assert result.returncode
    assert "--tags pod_network" in json.loads(result.stdout)["msg"]


def test_no_two_users_share_a_tag_and_a_new_user_changes_none():
    names = [f"user-{number}" for number in range(3000)]
    tags, few = program["user_tags"](names), program["user_tags"](names[:255])
    assert len(set(tags.values())) == len(names)
    assert few.items() <= tags.items()
    assert min(high - low for low, high in itertools.pairwise(sorted(few.values()))) >= program["SPACING"]
