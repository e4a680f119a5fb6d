"""Ties the directory's people to accounts, and keeps those true to the directory."""

import logging
import threading
import time
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import count

from msgspec.structs import replace

from jobkit.api import Api
from jobkit.errors import Conflict, Forbidden, JobkitError, NotFound, Unavailable
from jobkit.model import Json
from jobkit.model.job import to_name
from jobkit_ops.users.accounts import ACCOUNTS, Account, AccountSpec, Identity, Metadata, Origin
from jobkit_platform.portal import audit
from jobkit_platform.portal.directories import ldap
from jobkit_platform.portal.state import Portal

log = logging.getLogger(__name__)
DIRECTORY, REFRESH, REFRESH_SECONDS = "the directory", "refresh", 90 * 86400
# If at least this many vanish at once, and most of all, a wrong setting is likelier than that they have all left.
SUSPICIOUS_LOSS = 3
LONG_AGO = 1
# One person who signs in twice at once must still get one account.
_admitting = threading.Lock()


class NameInUse(Exception):
    """A user who has no directory account yet has the name that this person would get. It may be the same person."""

    def __init__(self, wanted: str, free: str) -> None:
        self.wanted, self.free = wanted, free


def accounts(api: Api) -> list[Account]:
    return list(map(Account.from_json, api.call("GET", ACCOUNTS)["items"]))


def amend(api: Api, name: str, spec: Json) -> None:
    """Change a user's account. One whom only the inventory knows gets an account for it."""
    with suppress(Conflict):
        api.call("POST", ACCOUNTS, Account(Metadata(name), AccountSpec(Origin.INVENTORY)).resource)
    api.call("PATCH", f"{ACCOUNTS}/{name}", {"spec": spec})


def is_free(portal: Portal, name: str) -> bool:
    """A name that has ever been used is not, since its files and images are kept."""
    if name in portal.roster.users or name in portal.roster.reserved:
        return False
    for path in (f"{ACCOUNTS}/{name}", f"/api/v1/namespaces/user-{name}"):
        with suppress(NotFound):
            portal.api.call("GET", path)
            return False
    return True


def names_for(login: str) -> Iterator[str]:
    own = unicodedata.normalize("NFKD", login.rpartition("\\")[2].partition("@")[0])
    stem = to_name(f"user {own}", 40).removeprefix("user-")
    yield (stem := (stem if stem[0].isalpha() else f"u{stem}")[:34].rstrip("-"))
    yield from (f"{stem}-{number}" for number in count(2))


def _account_of(portal: Portal, person: Identity) -> Account | None:
    tied = ((account, account.spec.identity) for account in accounts(portal.api))
    return next((account for account, it in tied if it and (it.source, it.id) == (person.source, person.id)), None)


def _vouched(portal: Portal, person: Identity) -> Identity:
    return replace(person, valid_until=time.time() + portal.settings.trust_seconds)


def _update(portal: Portal, account: Account, person: Identity) -> None:
    before, roster = account.spec.identity, portal.roster
    assert before
    if person.gone != before.gone:
        audit.record(portal.api, DIRECTORY, "removed" if person.gone else "gave access back to", account.name)
    elif (groups := roster.mapped(person.groups)) != roster.mapped(before.groups):
        audit.record(portal.api, DIRECTORY, "changed the groups of", account.name, ", ".join(groups) or "none")
    # With this test, an account that has been unlinked or linked anew meanwhile is left alone.
    if (latest := Account.from_json(portal.api.call("GET", account.path))).spec.identity == before:
        patch = {"identity": {"gone": None, "groups": None} | person.to_json()}
        portal.api.call("PATCH", account.path, {"metadata": {"uid": latest.metadata.uid}, "spec": patch})
        account.spec.identity = person


def admit(portal: Portal, person: Identity, is_new_person: bool = False) -> str:
    """Return the user whom this person is. The first sign-in makes one."""
    person = _vouched(portal, person)
    with _admitting:
        if account := _account_of(portal, person):
            _update(portal, account, person)
            if why := portal.roster.why_removed(account):
                raise Forbidden(f"{account.name} has no access. {why} Ask an administrator.")
            return account.name
        if not portal.roster.mapped(person.groups):
            log.info("%r is in none of the mapped groups, but in %r", person.login, person.groups)
            raise Forbidden(f"{person.login} is in no group that may use this cluster. Ask an administrator.")
        wanted, name = next(names_for(person.login)), next(it for it in names_for(person.login) if is_free(portal, it))
        holder = portal.account(wanted)
        if not is_new_person and portal.has_access(wanted) and not (holder and holder.spec.identity):
            raise NameInUse(wanted, name)
        audit.record(portal.api, DIRECTORY, "added", name, f"signed in as {person.login}")
        portal.api.call(
            "POST", ACCOUNTS, Account(Metadata(name), AccountSpec(Origin.DIRECTORY, identity=person)).resource
        )
        return name


def link(portal: Portal, user: str, person: Identity) -> None:
    """Let a user who is signed in come as this person from now on."""
    with _admitting:
        if other := _account_of(portal, person):
            raise Conflict(f"{person.login} signs in as {other.name} already. An administrator can unlink that user.")
        if any(account.name == user and account.spec.identity for account in accounts(portal.api)):
            raise Conflict(f"{user} is linked to the directory already. An administrator can unlink it.")
        audit.record(portal.api, user, "linked", user, f"to {person.login}")
        amend(portal.api, user, {"identity": _vouched(portal, person).to_json()})


def keep_refresh_token(portal: Portal, user: str, person: Identity, token: str) -> None:
    if token:
        portal.tickets.issue(REFRESH, user, REFRESH_SECONDS, {"token": token}, f"{person.source} {person.id}")


def recheck(portal: Portal) -> None:
    """Ask the directories about everyone. Someone of whom there is no answer is locked when their time runs out."""
    roster, present, losses = portal.roster, 0, []
    for account in accounts(portal.api):
        if not (known := account.spec.identity) or account.spec.removed_by:
            continue
        present += not roster.why_removed(account)
        with suppress(JobkitError):
            person = _look_up(portal, account)
            is_loss = person.gone or (roster.mapped(known.groups) and not roster.mapped(person.groups))
            if is_loss and not roster.why_removed(account):
                losses.append((account, known, person))
            elif person != known:
                _update(portal, account, person)
    if is_suspicious := len(losses) >= SUSPICIOUS_LOSS and 2 * len(losses) > present:
        log.warning("Most users, or their groups, have gone from the directory at once. They are only locked.")
    for account, known, person in losses:
        _update(portal, account, replace(known, valid_until=LONG_AGO) if is_suspicious else person)


def _look_up(portal: Portal, account: Account) -> Identity:
    known = account.spec.identity
    assert known
    if known.source == ldap.SOURCE and portal.ldap:
        person = portal.ldap.look_up(known)
        return _vouched(portal, person) if person else replace(known, gone=True)
    if known.source != ldap.SOURCE and portal.oidc and known.source == portal.oidc.source:
        if ticket := portal.tickets.read(REFRESH, f"{known.source} {known.id}"):
            try:
                keep = partial(keep_refresh_token, portal, account.name, known)
                return _vouched(portal, portal.oidc.look_up(known, ticket.content["token"], keep))
            except Forbidden:
                audit.record(portal.api, DIRECTORY, "locked", account.name, "the provider no longer vouches for them")
                _update(portal, account, replace(known, valid_until=LONG_AGO))
                portal.tickets.revoke(ticket)
                raise
    elif account.spec.origin != Origin.DIRECTORY and not known.gone and time.time() < known.valid_until:
        audit.record(portal.api, DIRECTORY, "unlinked", account.name, "that directory is no longer in use")
        amend(portal.api, account.name, {"identity": None})
    raise Unavailable("Nobody can be asked about this user.")
