"""Keeps where, and of what, the user wants to be told. The cluster's notifier does the sending."""

import base64
import json
import re
import time
import uuid
from contextlib import suppress

from jobkit.client.store import JobStore
from jobkit.errors import Conflict, InvalidJob, JobkitError, NotFound, TimedOut
from jobkit.model import notifications
from jobkit.model.notifications import DEFAULT_EVENTS, KEY, MAX_DESTINATIONS, NAME, Destination, Outbox, Wishes

TEST_SECONDS, POLL_SECONDS = 90, 0.25


def masked(address: str) -> str:
    """Return enough of an address to know it by, and none of its token."""
    scheme, is_url, rest = address.partition("://")
    if not is_url:
        return address
    host = re.split("[/?#]", rest)[0].rpartition("@")[2]
    # In these two, a token or a topic's name can stand where a host would.
    is_host = scheme.lower() not in ("slack", "discord") and (not scheme.lower().startswith("ntfy") or "." in host)
    return f"{scheme}://{host}/…" if is_host else f"{scheme}://…"


class Notifications:
    def __init__(self, client: JobStore) -> None:
        self._client, self._api = client, client.api
        self._secrets, self._maps = (f"{client.api.namespace_path}/{kind}" for kind in ("secrets", "configmaps"))

    def allowed(self) -> list[str]:
        return list(self._client.cluster().get("notifyAllowed", []))

    def wishes(self) -> Wishes | None:
        with suppress(NotFound):
            return Wishes.from_json(json.loads(self._api.secret(NAME, KEY)))
        return None

    def outbox(self) -> Outbox:
        with suppress(NotFound, KeyError):
            return Outbox.from_json(json.loads(self._api.call("GET", f"{self._maps}/{NAME}")["data"][KEY]))
        return Outbox()

    def set(self, addresses: list[str] | None = None, events: list[str] | None = None, test: bool = False) -> None:
        """Replace the addresses or the events. With `test`, do so only if each address gets a test message."""
        if not self.allowed():
            raise NotFound("This cluster sends no messages. Ask your operator to set `scheduler_notify_allowed`.")
        before, addresses = self.wishes(), [address.strip() for address in addresses or []]
        known = {it.address: it for it in before.destinations} if before else {}
        if not (addresses or known):
            raise InvalidJob("Name where you want to be told: jobkit notify ADDRESS")
        if len(addresses) > MAX_DESTINATIONS:
            raise InvalidJob(f"Give at most {MAX_DESTINATIONS} addresses.")
        chosen = [known.get(it) or Destination(uuid.uuid4().hex[:8], it) for it in dict.fromkeys(addresses or known)]
        before = before or Wishes([], list(DEFAULT_EVENTS))
        if test and (errors := self._test(before, chosen)):
            self._store(Wishes(before.destinations, before.events)) if before.destinations else self.turn_off()
            problems = [f"{masked(it.address)}: {errors[it.id]}" for it in chosen if it.id in errors]
            raise JobkitError("\n".join([*problems, "Nothing was changed."]))
        self._store(Wishes(chosen, list(events or before.events)))

    def _store(self, wishes: Wishes) -> None:
        with suppress(Conflict):  # The notifier may change this object, but may not create one.
            self._api.call_with_retries("POST", self._maps, {"metadata": {"name": NAME}})
        secret = {
            "metadata": {"name": NAME},
            "data": {KEY: base64.b64encode(json.dumps(wishes.to_json()).encode()).decode()},
        }
        try:
            self._api.call_with_retries("PUT", f"{self._secrets}/{NAME}", secret)
        except NotFound:
            self._api.call_with_retries("POST", self._secrets, secret)

    def _test(self, wishes: Wishes, tried: list[Destination]) -> dict[str, str]:
        """Have the cluster send a message to each destination. Return the error of each that failed, by its id."""
        test, deadline = uuid.uuid4().hex[:8], time.monotonic() + TEST_SECONDS
        self._store(Wishes(wishes.destinations, wishes.events, test, tried))
        key = notifications.test_key(test)
        while time.monotonic() < deadline:
            answered = {name: it.error for name, it in self.outbox().outcomes.items() if it.key == key}
            if answered.keys() >= {it.id for it in tried}:
                return {name: error for name, error in answered.items() if error}
            time.sleep(POLL_SECONDS)
        raise TimedOut("The cluster's notifier has not answered, so nothing was changed. Tell your operator.")

    def turn_off(self) -> None:
        for collection in (self._secrets, self._maps):
            with suppress(NotFound):
                self._api.call_with_retries("DELETE", f"{collection}/{NAME}")
