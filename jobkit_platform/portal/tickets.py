"""Sessions, invitations and the like. Each is a Secret, so it outlasts the portal and can be revoked.

A ticket is named by the checksum of its secret, so someone who reads them all can still use none.
"""

import base64
import json
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass

from jobkit.api import Api
from jobkit.errors import NotFound
from jobkit.model import Json
from jobkit.model.portal import digest

NAMESPACE = "/api/v1/namespaces/jobkit-portal"
SECRETS = f"{NAMESPACE}/secrets"
KIND_LABEL, USER_LABEL = "jobkit.dev/ticket", "jobkit.dev/user"
# No user can fill the cluster's database by signing in.
MAX_OF_A_KIND = 30


@dataclass(frozen=True)
class Ticket:
    name: str
    user: str
    issued: float
    expires: float
    content: Json

    @classmethod
    def of(cls, resource: Json) -> "Ticket":
        return cls(resource["metadata"]["name"], **json.loads(base64.b64decode(resource["data"]["ticket"])))


class Tickets:
    def __init__(self, api: Api) -> None:
        self._api = api

    def issue(self, kind: str, user: str, seconds: float, content: Json, secret: str = "") -> str:
        secret, now = secret or secrets.token_urlsafe(32), time.time()
        data = json.dumps({"user": user, "issued": now, "expires": now + seconds, "content": content})
        resource = {
            "metadata": {"name": f"{kind}-{digest(secret)}", "labels": {KIND_LABEL: kind, USER_LABEL: user}},
            "data": {"ticket": base64.b64encode(data.encode()).decode()},
        }
        try:
            self._api.call("PUT", f"{SECRETS}/{kind}-{digest(secret)}", resource)
        except NotFound:
            self._api.call("POST", SECRETS, resource)
        for old in self.of_user(kind, user)[MAX_OF_A_KIND:]:
            self.revoke(old)
        return secret

    def read(self, kind: str, secret: str) -> Ticket | None:
        with suppress(NotFound):
            ticket = Ticket.of(self._api.call("GET", f"{SECRETS}/{kind}-{digest(secret)}"))
            return ticket if time.time() < ticket.expires else None
        return None

    def take(self, kind: str, secret: str) -> Ticket | None:
        """Use a ticket up. Of two who try at once, only one gets it."""
        ticket = self.read(kind, secret)
        return ticket if ticket and self.revoke(ticket) else None

    def revoke(self, ticket: Ticket) -> bool:
        with suppress(NotFound):
            self._api.call("DELETE", f"{SECRETS}/{ticket.name}")
            return True
        return False

    def _listed(self, selector: str) -> list[Ticket]:
        return list(map(Ticket.of, self._api.call("GET", SECRETS, labelSelector=selector)["items"]))

    def of_user(self, kind: str, user: str) -> list[Ticket]:
        """Return the newest first."""
        tickets = self._listed(f"{KIND_LABEL}={kind},{USER_LABEL}={user}")
        return sorted((it for it in tickets if time.time() < it.expires), key=lambda ticket: -ticket.issued)

    def revoke_all(self, kind: str, user: str) -> None:
        for ticket in self.of_user(kind, user):
            self.revoke(ticket)

    def sweep(self) -> None:
        for ticket in self._listed(KIND_LABEL):
            if ticket.expires < time.time():
                self.revoke(ticket)
