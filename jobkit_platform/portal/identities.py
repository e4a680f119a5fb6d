"""Gives the portal a client with one user's token, so that the API server decides what each visitor may do."""

import os
import threading
import time
from collections.abc import Callable
from pathlib import Path

from kubernetes import config
from kubernetes.client import Configuration

from jobkit.api import Api
from jobkit.client import Client
from jobkit.errors import Forbidden
from jobkit.model import Json
from jobkit.model.job import Job
from jobkit_platform.common.informer import Informer
from jobkit_platform.common.kube import AsyncApi

USER, ADMINISTRATOR = "jobkit-user", "jobkit-administrator"
TOKEN_SECONDS, PATIENCE_SECONDS, MAX_CLIENTS = 1800, 10, 1000


def own_api() -> Api:
    if "KUBECONFIG" in os.environ:
        return Api()
    config.load_incluster_config(configuration := Configuration())
    return Api(configuration)


class PageClient(Client):
    """A page cannot wait as long as a command does."""

    def until(
        self, job: Job, reached: Callable[[Job], bool], timeout: float | None = None, quietly: bool = False
    ) -> Job:
        return super().until(job, reached, timeout or PATIENCE_SECONDS, quietly)


class Identities:
    def __init__(self, api: Api, watcher: AsyncApi) -> None:
        self._api, self._lock = api, threading.Lock()
        self._accounts = {
            name: Informer(watcher, f"/api/v1/serviceaccounts?fieldSelector=metadata.name={name}", lambda *_: None)
            for name in (USER, ADMINISTRATOR)
        }
        self.informers = list(self._accounts.values())
        self._clients: dict[tuple[str, str], Client] = {}

    @property
    def authority(self) -> str:
        return Path(str(self._api.configuration.ssl_ca_cert)).read_text()

    def account(self, user: str, name: str = USER) -> Json | None:
        """Return the metadata of a service account. It gets a new uid when its user's credentials are replaced."""
        found = self._accounts[name].items.get(f"user-{user}/{name}")
        return found and found["metadata"]

    def token(self, user: str, name: str = USER, seconds: int = TOKEN_SECONDS, **spec: Json) -> Json:
        path = f"/api/v1/namespaces/user-{user}/serviceaccounts/{name}/token"
        return dict(self._api.call("POST", path, {"spec": {"expirationSeconds": seconds, **spec}})["status"])

    def client(self, user: str, name: str = USER, owner: str | None = None) -> Client:
        """Return a client that acts as `user`, on the jobs of `owner` or else on their own."""
        if not (account := self.account(user, name)):
            raise Forbidden("Only administrators may do that." if name == ADMINISTRATOR else "You have no access.")
        key = account["uid"], owner or user
        with self._lock:
            if key not in self._clients:
                if len(self._clients) >= MAX_CLIENTS:
                    self._clients.clear()
                self._clients[key] = PageClient(self._configuration(user, name, account["uid"]), f"user-{key[1]}")
            return self._clients[key]

    def _configuration(self, user: str, name: str, uid: str) -> Configuration:
        configuration, renew_at = Configuration(), 0.0
        configuration.host, configuration.ssl_ca_cert = (
            self._api.configuration.host,
            self._api.configuration.ssl_ca_cert,
        )

        def renew(_: Configuration) -> None:
            nonlocal renew_at
            if (self.account(user, name) or {}).get("uid") != uid:
                raise Forbidden("Your credentials have been replaced. Sign in again.")
            if time.monotonic() > renew_at:
                configuration.api_key["authorization"] = f"Bearer {self.token(user, name)['token']}"
                renew_at = time.monotonic() + TOKEN_SECONDS / 2

        configuration.refresh_api_key_hook = renew  # type: ignore[assignment]
        return configuration

    def login(self, user: str) -> Json:
        """Return what a program in the cluster needs to act as the user, for half an hour."""
        cluster = {"server": self._api.configuration.host, "authority": self.authority}
        return {"token": self.token(user)["token"], "namespace": f"user-{user}", **cluster}
