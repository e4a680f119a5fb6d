"""What all requests share. None of it is the portal's own: it can be killed at any line."""

import hashlib
import ssl
import time

from jobkit.errors import Unavailable
from jobkit.model import GATEWAY, Json
from jobkit.model.reports import CONFIG_MAPS
from jobkit_ops.users.accounts import ACCOUNTS, Access, Account, Origin
from jobkit_ops.users.roster import CONFIG_MAP, Roster
from jobkit_platform.common.informer import Informer
from jobkit_platform.common.kube import AsyncApi
from jobkit_platform.portal.directories.ldap import Ldap
from jobkit_platform.portal.directories.oidc import Oidc
from jobkit_platform.portal.identities import Identities, own_api
from jobkit_platform.portal.index import JobIndex
from jobkit_platform.portal.settings import Settings
from jobkit_platform.portal.throttle import Throttle
from jobkit_platform.portal.tickets import Tickets


class Portal:
    def __init__(self, watcher: AsyncApi, settings: Settings) -> None:
        self.settings, self.api = settings, own_api()
        self.identities, self.tickets, self.jobs = Identities(self.api, watcher), Tickets(self.api), JobIndex(watcher)
        self.ldap = Ldap(settings.ldap) if settings.ldap else None
        self.oidc = Oidc(settings.oidc) if settings.oidc else None
        # Many people can share an address, as they do behind the cluster's own network.
        self.guesses_by_person, self.guesses_by_address = Throttle(5, seconds_each=60), Throttle(60, seconds_each=1)
        self._accounts, self._roster, self._gateway = (
            Informer(watcher, path, lambda *_: None)
            for path in (ACCOUNTS, *(f"{CONFIG_MAPS}?fieldSelector=metadata.name={it}" for it in (CONFIG_MAP, GATEWAY)))
        )
        self.informers = [self._accounts, self._roster, self._gateway, *self.identities.informers, *self.jobs.informers]

    @staticmethod
    def _data(informer: Informer) -> Json:
        for config_map in list(informer.items.values()):
            return dict(config_map["data"])
        raise Unavailable("The portal is not fully installed. Ask your operator to run site.yml.")

    @property
    def roster(self) -> Roster:
        return Roster.model_validate_json(self._data(self._roster)["roster.json"])

    @property
    def gateway(self) -> Json:
        """It has `portalUrl` and `appsUrl`."""
        return self._data(self._gateway)

    @property
    def fingerprint(self) -> str | None:
        """Return that of the certificate, unless it is the operator's own, which users' machines trust already."""
        gateway = self.gateway
        return hashlib.sha256(ssl.PEM_cert_to_DER_cert(gateway["tls.crt"])).hexdigest() if gateway["ca.crt"] else None

    def account(self, name: str) -> Account | None:
        return Account.from_json(item) if (item := self._accounts.items.get(f"/{name}")) else None

    def has_access(self, name: str) -> bool:
        """A new user has none until they are set up, and nobody has while their credentials are being replaced."""
        if account := self.account(name):
            is_set_up = account.status.access == Access.ACTIVE or account.spec.origin == Origin.INVENTORY
            if not is_set_up or account.spec.renewal > account.status.renewal:
                return False
        return self.roster.access(name, account, time.time()) == Access.ACTIVE and bool(self.identities.account(name))
