import json
import os
import subprocess
import sys

import pytest

from jobkit.model.health import NodeReport
from jobkit_platform.agent.assignments import RECORD
from tests.simulated_driver import SimulatedDriver
from tests.support import PROGRAMS, PROJECT, eventually

# This is the agent, reading more often, and reporting to a file.
AGENT = """
import json, pathlib, sys, time
from jobkit_platform.agent.node import Node
root, seconds = pathlib.Path(sys.argv[1]), float(sys.argv[2])
(node := Node(root, seconds)).start()
while not time.sleep(0.05):
    (root / "new").write_text(json.dumps(node.report().to_json()))
    (root / "new").replace(root / "report")
"""


class Host:
    """A folder stands for the host, with a simulated driver and the kubelet's record of devices."""

    def __init__(self, root, cards):
        self.root, self.driver, self.agent = root, SimulatedDriver(root, cards), None
        self.assign({})

    def assign(self, by_pod, withdrawn=()):
        cards = self.driver.cards
        entries = [
            {"PodUID": uid, "ResourceName": "nvidia.com/gpu", "DeviceIDs": {"0": [cards[it].uuid for it in indexes]}}
            for uid, indexes in by_pod.items()
        ]
        offered = {"nvidia.com/gpu": [card.uuid for index, card in enumerate(cards) if index not in withdrawn]}
        (record := self.root / RECORD).parent.mkdir(parents=True, exist_ok=True)
        record.write_text(json.dumps({"Data": {"PodDeviceEntries": entries or None, "RegisteredDevices": offered}}))

    def start(self, seconds=0.3):
        variables = os.environ | {"PATH": f"{PROGRAMS}:{os.environ['PATH']}"}
        command = [sys.executable, "-c", AGENT, self.root, str(seconds)]
        self.agent = subprocess.Popen(command, cwd=PROJECT, env=variables, start_new_session=True)
        return self

    def stop(self):
        if self.agent:
            os.killpg(self.agent.pid, 9)
            self.agent.wait()
        self.agent = None

    def until(self, condition, what="the report"):
        def reported():
            assert self.agent.poll() is None, "the agent has died"
            if (file := self.root / "report").exists():
                return condition(NodeReport.from_json(json.loads(file.read_text())))
            return None

        return eventually(reported, what)


@pytest.fixture
def host(tmp_path):
    yield (host := Host(tmp_path / "host", 4))
    host.stop()
