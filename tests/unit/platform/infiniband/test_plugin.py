"""The plugin's process, with a simulated kubelet and adapter. The lab has it talk to a real kubelet."""

import queue
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc

from tests.hardware import adapter, lay_out
from tests.support import PROJECT


def test_it_follows_the_port_and_registers_again_with_a_new_kubelet(tmp_path):
    (sockets := lay_out(tmp_path, adapter(0)) / "var/lib/kubelet/device-plugins").mkdir(parents=True)
    registrations, kubelet = queue.Queue(), grpc.server(ThreadPoolExecutor(1))
    register = grpc.unary_unary_rpc_method_handler(lambda request, _: registrations.put(request) or b"")
    kubelet.add_registered_method_handlers("v1beta1.Registration", {"Register": register})
    # A socket's path can have only 107 bytes, so both ends reach the folder by a short one.
    plugin = subprocess.Popen(
        [sys.executable, "-m", "jobkit_platform.infiniband", "."], cwd=tmp_path, env={"PYTHONPATH": str(PROJECT)}
    )
    short = f"unix:/proc/{plugin.pid}/cwd/{sockets.relative_to(tmp_path)}"
    try:
        kubelet.add_insecure_port(f"{short}/kubelet.sock")
        kubelet.start()
        assert (
            registrations.get(timeout=60) == b"\n\7v1beta1\x12\x16jobkit-infiniband.sock\x1a\x15jobkit.dev/infiniband"
        )
        with grpc.insecure_channel(f"{short}/jobkit-infiniband.sock") as channel:
            lists = channel.unary_stream("/v1beta1.DevicePlugin/ListAndWatch")(b"", 60)
            assert next(lists).count(b"\x12\7Healthy") == 256
            assert channel.unary_unary("/v1beta1.DevicePlugin/Allocate")(b"", 60).count(b"/dev/infiniband/") == 4
            lay_out(tmp_path, adapter(0, state="1: DOWN"))
            assert next(lists).count(b"\x12\tUnhealthy") == 256
        (sockets / "jobkit-infiniband.sock").unlink()
        assert registrations.get(timeout=60)
    finally:
        plugin.kill()
        plugin.wait()
        kubelet.stop(None)
