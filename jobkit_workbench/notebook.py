"""Runs JupyterLab with the user's kubeconfig, and halts its own job when the notebook is idle."""

import asyncio
import json
import os
import ssl
import time
import urllib.request
from datetime import datetime
from pathlib import Path
from typing import Any

from jobkit_task import nfs
from jobkit_workbench.credentials import CREDENTIALS, SERVER, write_kubeconfig

PORT, CHECK_SECONDS = 8888, 10


def call(method: str, path: str, body: object = None) -> Any:
    headers = {"Authorization": f"Bearer {(CREDENTIALS / 'token').read_text()}"}
    headers["Content-Type"] = "application/merge-patch+json"
    request = urllib.request.Request(SERVER + path, json.dumps(body).encode() if body else None, headers, method=method)
    trust = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=CREDENTIALS / "ca.crt"))
    with urllib.request.build_opener(urllib.request.ProxyHandler({}), trust).open(request, timeout=30) as reply:
        return json.load(reply)


def halt_if_idle_for(seconds: float) -> bool:
    info = call("GET", "/api/v1/namespaces/jobkit-system/configmaps/jobkit-cluster")
    if not 0 < json.loads(info["data"]["cluster.json"])["notebookIdleSeconds"] <= seconds:
        return False
    jobs = f"/apis/jobkit.dev/v1/namespaces/{(CREDENTIALS / 'namespace').read_text()}/trainingjobs"
    call("PATCH", f"{jobs}/{os.environ['JOBKIT_JOB']}", {"spec": {"suspend": True}})
    return True


class IdleMonitor:
    """Jupyter's own measure counts the polling of an open tab, so a forgotten one would hold a GPU for ever."""

    def __init__(self, server: Any) -> None:
        self._server, self._active = server, time.time()
        server.contents_manager.register_post_save_hook(self._mark_active)

    def _mark_active(self, **_: object) -> None:
        self._active = time.time()

    async def check(self) -> None:
        kernels = self._server.kernel_manager.list_kernels()
        if any(kernel["execution_state"] == "busy" for kernel in kernels):
            self._mark_active()
        times = [datetime.fromisoformat(kernel["last_activity"].replace("Z", "+00:00")) for kernel in kernels]
        times += filter(None, [self._server.web_app.settings.get("terminal_last_activity")])
        self._active = max([self._active, *(moment.timestamp() for moment in times)])
        idle = time.time() - self._active
        try:
            if idle > CHECK_SECONDS and await asyncio.to_thread(halt_if_idle_for, idle):
                self._server.log.warning("Halting after %d idle seconds. `jobkit notebook` resumes it.", idle)
        except OSError as error:
            self._server.log.warning("Cannot ask the cluster whether to halt: %s", error)


def _load_jupyter_server_extension(server: Any) -> None:
    from tornado.ioloop import PeriodicCallback

    PeriodicCallback(IdleMonitor(server).check, 1000 * CHECK_SECONDS).start()


def main() -> None:
    write_kubeconfig()
    nfs.make_folders(Path.home())
    os.environ["JUPYTER_RUNTIME_DIR"] = "/tmp/jupyter"
    from jupyterlab.labapp import LabApp

    LabApp.launch_instance(
        [
            # Only `jobkit open`, which comes through the API server, reaches a pod's loopback.
            *("--ip=127.0.0.1", f"--port={PORT}", "--port-retries=0", "--no-browser", "--allow-root"),
            f"--ServerApp.root_dir={os.environ['JOBKIT_VOLUME']}",
            "--ServerApp.jpserver_extensions=jobkit_workbench.notebook=True",
            # These would call out of a firewalled room.
            *("--LabApp.news_url=", "--LabApp.extension_manager=readonly"),
            "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        ]
    )


if __name__ == "__main__":
    main()
