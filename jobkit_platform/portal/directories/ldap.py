"""Signs people in with OpenLDAP or Active Directory."""

import logging
import re
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import ldap3
from ldap3.core.exceptions import LDAPException
from ldap3.utils.conv import escape_bytes, escape_filter_chars

from jobkit.errors import Unavailable
from jobkit_ops.users.accounts import Identity
from jobkit_platform.portal.settings import LdapSettings

log = logging.getLogger(__name__)
SOURCE, SECONDS, MAX_NESTING = "ldap", 10, 10
# One of these names an entry for good, whatever it is renamed to.
ID_ATTRIBUTES = ("entryUUID", "objectGUID", "nsUniqueId")
DISABLED = "(userAccountControl:1.2.840.113556.1.4.803:=2)(nsAccountLock=true)(pwdAccountLockedTime=000001010000Z)"
# Active Directory counts tenths of microseconds, from so many seconds before 1970.
WINDOWS_EPOCH = 11_644_473_600
Entry = dict[str, Any]


def _values(entry: Entry, name: str) -> list[bytes]:
    return next((list(found) for key, found in entry["raw_attributes"].items() if key.lower() == name.lower()), [])


def _texts(entry: Entry, name: str) -> list[str]:
    return [value.decode(errors="replace") for value in _values(entry, name)]


class Ldap:
    def __init__(self, settings: LdapSettings) -> None:
        self._settings = settings

    def sign_in(self, login: str, password: str, on_guess: Callable[[str], None]) -> Identity | None:
        """`on_guess` gets the person's id before their password is tried, since they may have several logins."""
        # Many servers take an empty password for an anonymous bind, and report success.
        if not login or not password:
            return None
        text = escape_filter_chars(login)
        with self._searching() as connection:
            entry = self._person(connection, "".join(f"({name}={text})" for name in self._settings.login_attributes))
            on_guess(self._id(entry) if entry else login.casefold())
            if not entry:
                return None
            with self._connected(entry["dn"], password.encode()) as own:
                return self._identity(connection, entry) if own.bind() else None

    def look_up(self, identity: Identity) -> Identity | None:
        """Return the person as they are now, or None if they are deleted or disabled."""
        attribute, _, value = identity.id.partition(":")
        wanted = escape_bytes(bytes.fromhex(value)) if attribute == "objectGUID" else escape_filter_chars(value)
        with self._searching() as connection:
            entry = self._person(connection, f"({attribute}={wanted})")
            return self._identity(connection, entry) if entry else None

    @contextmanager
    def _connected(self, user: str, password: bytes) -> Iterator[ldap3.Connection]:
        """A password never travels in the clear: ldap:// gets StartTLS."""
        tls, failure = ldap3.Tls(validate=ssl.CERT_REQUIRED, ca_certs_data=self._settings.ca or None), None
        login: dict[str, Any] = {"user": user, "password": password} if user else {}
        for url in self._settings.url:
            server = ldap3.Server(url.rstrip("/"), tls=tls, get_info=ldap3.NONE, connect_timeout=SECONDS)
            connection = ldap3.Connection(server, auto_referrals=False, receive_timeout=SECONDS, **login)
            try:
                connection.open()
                if server.ssl or connection.start_tls():
                    break
            except LDAPException as error:
                failure = error
            with suppress(LDAPException):
                connection.unbind()
        else:
            raise _unavailable(f"no server could be reached with TLS: {failure}")
        try:
            yield connection
        except LDAPException as error:
            raise _unavailable(str(error)) from error
        finally:
            with suppress(LDAPException):
                connection.unbind()

    @contextmanager
    def _searching(self) -> Iterator[ldap3.Connection]:
        with self._connected(self._settings.bind_dn, self._settings.bind_password.encode()) as connection:
            if not connection.bind():
                raise _unavailable(f"it refuses bind_dn and bind_password: {connection.result['description']}")
            yield connection

    def _search(self, connection: ldap3.Connection, base: str, wanted: str, attributes: list[str]) -> list[Entry]:
        connection.search(base, wanted, attributes=attributes)
        if connection.result["result"]:
            raise _unavailable(f"a search under {base} gave {connection.result['description']}")
        return [entry for entry in connection.response or [] if entry["type"] == "searchResEntry"]

    def _person(self, connection: ldap3.Connection, any_of: str) -> Entry | None:
        """A login that fits two people is nobody's."""
        base, wanted = self._settings.user_base, f"(&{self._settings.user_filter}(|{any_of}))"
        found = self._search(connection, base, wanted, [*ID_ATTRIBUTES, "uid", *self._settings.login_attributes])
        if len(found) != 1:
            return None
        expired = f"(&(accountExpires>=1)(accountExpires<={int(time.time() + WINDOWS_EPOCH) * 10**7}))"
        # This is a search of its own, because the opposite of a test that a server does not know is never true.
        return None if self._search(connection, base, f"(&{wanted}(|{DISABLED}{expired}))", ["1.1"]) else found[0]

    @staticmethod
    def _id(entry: Entry) -> str:
        for name in ID_ATTRIBUTES:
            for value in _values(entry, name):
                return f"{name}:{value.hex() if name == 'objectGUID' else value.decode()}"
        raise _unavailable(f"bind_dn may read none of {', '.join(ID_ATTRIBUTES)}")

    def _identity(self, connection: ldap3.Connection, entry: Entry) -> Identity:
        logins = [text for name in self._settings.login_attributes for text in _texts(entry, name)]
        return Identity(SOURCE, self._id(entry), next(iter(logins), entry["dn"]), self._groups(connection, entry))

    def _groups(self, connection: ldap3.Connection, person: Entry) -> list[str]:
        """Return the full and the short name of each group, and of each group that holds such a group."""
        base = self._settings.group_base or re.sub(r"(?i)^.*?(?=(?<![^,])dc=)", "", self._settings.user_base)
        tests = "".join(f"(memberUid={escape_filter_chars(uid)})" for uid in _texts(person, "uid"))
        members, names = [person["dn"]], set[str]()
        for _ in range(MAX_NESTING):
            tests += "".join(f"(member={dn})(uniqueMember={dn})" for dn in map(escape_filter_chars, members))
            groups = [it for it in self._search(connection, base, f"(|{tests})", ["cn"]) if it["dn"] not in names]
            if not groups:
                break
            members, tests = [group["dn"] for group in groups], ""
            # Whoever may name a group must not pass it off as another's full name.
            names |= {*members, *(cn for group in groups for cn in _texts(group, "cn") if "=" not in cn)}
        return sorted(names)


def _unavailable(cause: str) -> Unavailable:
    log.warning("The LDAP directory cannot be used: %s", cause)
    return Unavailable("The directory cannot be asked just now. Your operator finds the cause in the portal's log.")
