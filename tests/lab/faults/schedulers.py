"""The lab's scheduler, run on this machine instead, where a proxy sees each of its requests."""

import json
import os
import subprocess
import sys

from jobkit_ops.lab.layout import LAB
from jobkit_platform.scheduler.leadership import LEASES, NAME
from tests.proxy import Proxy
from tests.support import PROJECT


class Replica:
    def __init__(self, identity, arena, folder):
        self.identity, self._admin, self._folder = identity, arena.admin, folder
        account = "/api/v1/namespaces/jobkit-system/serviceaccounts/jobkit-scheduler/token"
        token = self._admin.call("POST", account, {"spec": {"expirationSeconds": 3600}})["status"]["token"]
        self.proxy = Proxy(LAB / "admin.kubeconfig", folder, token)
        # The registry's address is the lab's own, so images are not looked up from here.
        (folder / "cluster.json").write_text(json.dumps(arena.client.cluster() | {"registry": {}}))
        self.log = folder / f"{identity}.log"
        self.process = None

    def start(self, *program):
        command = [sys.executable, "-m", *(program or ["jobkit_platform.scheduler"]), self._folder / "cluster.json"]
        settings = {"KUBECONFIG": self.proxy.kubeconfig, "JOBKIT_IDENTITY": self.identity, "TMPDIR": str(self._folder)}
        with self.log.open("a") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | settings, cwd=PROJECT)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self, *program):
        self.kill()
        self.start(*program)

    def leads(self):
        return self._admin.call("GET", f"{LEASES}/{NAME}")["spec"].get("holderIdentity") == self.identity

    def close(self):
        self.proxy.meddle = lambda _: None
        self.process.terminate()
        try:
            self.process.wait(10)
        finally:
            self.kill()
            self.proxy.close()
