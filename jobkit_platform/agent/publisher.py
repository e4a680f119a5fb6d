"""Writes the node's report to the API server, which is the only right that the agent has there."""

import json
import logging
import os
from http import HTTPStatus
from pathlib import Path

import urllib3

from jobkit.model.health import REPORT_KEY, REPORTS, NodeReport

log = logging.getLogger(__name__)
ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
REQUEST_SECONDS = 20


class Publisher:
    """It does without the `kubernetes` package, which alone would take all the memory that the agent may have."""

    def __init__(self, node: str) -> None:
        self._node, self._account = node, Path(os.environ.get("JOBKIT_ACCOUNT_DIR", ACCOUNT))
        host, port = os.environ["KUBERNETES_SERVICE_HOST"], int(os.environ["KUBERNETES_SERVICE_PORT"])
        authority = str(self._account / "ca.crt")
        self._server = urllib3.HTTPSConnectionPool(host, port, timeout=REQUEST_SECONDS, retries=1, ca_certs=authority)

    def publish(self, report: NodeReport) -> bool:
        """Return whether the API server has taken it."""
        resource = {"metadata": {"name": self._node}, "data": {REPORT_KEY: json.dumps(report.to_json())}}
        try:
            headers = {"Authorization": f"Bearer {(self._account / 'token').read_text().strip()}"}
            reply = self._server.request("PUT", f"{REPORTS}/{self._node}", json=resource, headers=headers)
            if reply.status == HTTPStatus.NOT_FOUND:
                reply = self._server.request("POST", REPORTS, json=resource, headers=headers)
            problem = reply.data[:300] if reply.status >= HTTPStatus.BAD_REQUEST else None
        except (OSError, urllib3.exceptions.HTTPError) as error:
            problem = str(error).encode()
        if problem is not None:
            log.warning("the report was not written: %s", problem.decode(errors="replace"))
        return problem is None
