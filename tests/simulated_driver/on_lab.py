"""Gives the lab's workers a simulated driver, and a stand-in for NVIDIA's device plugin. Their kubelets are real."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import grpc

from jobkit.model import GPU
from jobkit.model.health import ANNOTATION, REPORTS, NodeReport
from jobkit_ops.lab.layout import ALL_HOSTS, RUNC
from jobkit_platform.infiniband import wire
from tests.simulated_driver import LIBRARY, SimulatedDriver
from tests.support import eventually, run

ENDPOINT = "simulated-gpus.sock"


def _root(host):
    return Path(f"/proc/{json.loads(run(*RUNC, 'state', host).stdout)['pid']}/root")


@contextmanager
def _plugin(host, driver):
    def list_and_watch(_, context):
        told = None
        while context.is_active():
            if (health := {card.uuid: card.uuid not in driver.faulty for card in driver.cards}) != told:
                yield wire.list_and_watch_response(told := health)
            time.sleep(0.1)

    methods = {
        "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: b""),
        "ListAndWatch": grpc.unary_stream_rpc_method_handler(list_and_watch),
        "Allocate": grpc.unary_unary_rpc_method_handler(lambda *_: wire.allocate_response([])),
    }
    # A socket's path may be only 107 bytes long.
    folder = os.open(ALL_HOSTS[host].folder / "kubelet/device-plugins", os.O_RDONLY)
    server = grpc.server(ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)])
    server.add_insecure_port(f"unix:/proc/self/fd/{folder}/{ENDPOINT}")
    server.start()
    try:
        options = [("grpc.default_authority", "localhost")]
        with grpc.insecure_channel(f"unix:/proc/self/fd/{folder}/kubelet.sock", options) as channel:
            channel.unary_unary("/v1beta1.Registration/Register")(wire.register_request(ENDPOINT, GPU), 30)
        yield
    finally:
        server.stop(None).wait()
        os.close(folder)


def restart_agents(lab):
    lab.admin("delete", "pods", "--namespace=jobkit-system", "--selector=app.kubernetes.io/name=jobkit-agent")


def _forget(lab, hosts):
    """The kubelet would go on offering no GPUs for a plugin that has gone."""
    record = "/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint"
    for host in hosts:
        lab.ssh(host, f"ln -sf /dev/null /dev/kmsg; rm -f /{LIBRARY}*")
        lab.ssh(host, f"systemctl stop kubelet; rm -f {record}; systemctl start kubelet")
    restart_agents(lab)
    lab.site("--tags", "simulated_gpus")
    for host in hosts:  # A test that fails leaves its faults behind.
        eventually(lambda host=host: not report_of(lab, host).faults, "a new agent", pause=1)
        lab.admin("annotate", "node", host, f"{ANNOTATION}-")


def report_of(lab, host):
    return NodeReport.of(json.loads(lab.admin("get", "--raw", f"{REPORTS}/{host}")))


@contextmanager
def simulated_drivers(lab, hosts=("worker1", "worker2"), cards=4):
    with ExitStack() as stack:
        stack.callback(_forget, lab, hosts)
        for host in hosts:  # The lab's hosts have a link to /dev/null in place of a kernel log.
            lab.ssh(host, "test -L /dev/kmsg && rm /dev/kmsg")
        drivers = {host: SimulatedDriver(_root(host), cards, host) for host in hosts}
        for host, driver in drivers.items():
            stack.callback(driver.remove)
            stack.enter_context(_plugin(host, driver))
        restart_agents(lab)
        for host in hosts:
            eventually(lambda host=host: sum(it.is_offered for it in report_of(lab, host).cards) == cards, pause=1)
        yield drivers
