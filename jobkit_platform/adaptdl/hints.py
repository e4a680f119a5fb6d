"""Upstream's supervisor, which takes a job's performance hints only from that job's own pods."""

from typing import Any

from adaptdl_sched import supervisor as upstream
from aiohttp import web

from jobkit.model import elastic


class Supervisor(upstream.Supervisor):  # type: ignore[misc]
    async def _handle_report(self, request: web.Request) -> Any:
        """Hints decide a job's share, so anyone who could send them could shrink another user's job."""
        namespace, name = request.match_info["namespace"], request.match_info["name"]
        pods = await self._core_api.list_namespaced_pod(namespace, label_selector=elastic.JOB_LABEL)
        own = (pod for pod in pods.items if pod.metadata.labels[elastic.JOB_LABEL] == name)
        # An ended pod still shows its address, which another pod may have by now.
        if not any(pod.status.pod_ip == request.remote and pod.status.phase in ("Pending", "Running") for pod in own):
            raise web.HTTPForbidden(text="Only a job's own pods may send its hints.")
        return await super()._handle_report(request)
