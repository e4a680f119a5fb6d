"""A real OpenLDAP and an OpenID provider, both with TLS. As a program, this file is the provider.

The provider is oidc-provider-mock. Its route for Microsoft Graph is a stand-in of ours.
"""

import shutil
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from urllib.parse import quote

import ldap3
import requests

from jobkit_ops.bundle.cache import built
from tests.support import PROJECT, eventually, run

BASE = "dc=lab,dc=test"
PEOPLE, GROUPS, MANAGER, READER = (f"{it},{BASE}" for it in ("ou=people", "ou=groups", "cn=manager", "cn=reader"))
PASSWORD = "correct horse"
# The provider needs an older Authlib than the portal has, so it gets packages of its own.
PROVIDER_PINS = ["oidc-provider-mock==0.3.4", "authlib==1.6.5"]
SLAPD_CONF = """
include {root}/etc/ldap/schema/core.schema
include {root}/etc/ldap/schema/cosine.schema
include {root}/etc/ldap/schema/inetorgperson.schema
include {root}/etc/ldap/schema/nis.schema
TLSCertificateFile {folder}/tls.crt
TLSCertificateKeyFile {folder}/tls.key
pidfile {folder}/slapd.pid
argsfile {folder}/slapd.args
# Like Active Directory, it takes a name without a password for an anonymous bind.
allow bind_anon_dn
modulepath {root}/usr/lib/ldap
moduleload back_mdb
database mdb
suffix "{base}"
rootdn "{manager}"
rootpw manager
directory {folder}
access to attrs=userPassword by anonymous auth
access to * by users read
"""


def certificate(folder, address):
    """It is its own authority."""
    names = f"subjectAltName=IP:{address},IP:127.0.0.1"
    files = ["-keyout", folder / "tls.key", "-out", folder / "tls.crt"]
    run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=lab", "-addext", names, *files)
    return folder / "tls.crt"


def _unpack_slapd(folder):
    """Installing the package would start a server on this machine."""
    (folder / "archives/partial").mkdir(parents=True)
    run("apt-get", "update", "-qq", check=False)
    options = ["--download-only", "--reinstall", "--no-install-recommends", f"-oDir::Cache::archives={folder}/archives"]
    run("apt-get", "install", "--yes", *options, "slapd")
    for archive in folder.glob("archives/*.deb"):
        run("dpkg", "--extract", archive, folder)
    shutil.rmtree(folder / "archives")
    for documentation in folder.glob("usr/share/*"):
        shutil.rmtree(documentation)


class OpenLdap:
    def __init__(self, folder, address, port, enter=()):
        """`enter` is a command that runs the server in a lab host's network."""
        self._socket, prefix = f"ldapi://{quote(str(folder / 's'), safe='')}", built("slapd", [], _unpack_slapd)
        places = {"root": prefix, "folder": folder, "base": BASE, "manager": MANAGER}
        self.settings = {"url": f"ldap://{address}:{port}", "user_base": PEOPLE}
        self.settings |= {"bind_dn": READER, "bind_password": "reader", "ca_file": str(certificate(folder, address))}
        (folder / "slapd.conf").write_text(SLAPD_CONF.format_map(places))
        addresses = f"{self.settings['url']} {self._socket}"
        self._command = [
            *enter,
            "env",
            f"LD_LIBRARY_PATH={prefix}/usr/lib/x86_64-linux-gnu",
            prefix / "usr/sbin/slapd",
            "-d",
            "0",
            "-f",
            folder / "slapd.conf",
            "-h",
            addresses,
        ]
        self.start()
        self._add(BASE, ["dcObject", "organization"], o="Lab")
        self._add(READER, "person", sn="Reader", userPassword="reader")
        for unit in (PEOPLE, GROUPS):
            self._add(unit, "organizationalUnit")

    def start(self):
        self._server = subprocess.Popen(self._command)

        def connected():
            assert self._server.poll() is None
            with suppress(ldap3.core.exceptions.LDAPSocketOpenError):
                server = ldap3.Server(self._socket, get_info=ldap3.NONE)
                self.manager = ldap3.Connection(server, MANAGER, "manager", auto_bind=True, raise_exceptions=True)
                return True

        eventually(connected, "slapd")

    def stop(self):
        self._server.terminate()
        self._server.wait()

    def _add(self, dn, classes, **attributes):
        self.manager.add(dn, classes, attributes)

    def dn(self, login):
        return f"uid={ldap3.utils.dn.escape_rdn(login)},{PEOPLE}"

    def add_person(self, login, *groups):
        self._add(self.dn(login), "inetOrgPerson", cn=login, sn=login, userPassword=PASSWORD)
        for group in groups:
            self.join(group, self.dn(login))

    def add_posix_group(self, name, *logins):
        self._add(f"cn={name},{GROUPS}", "posixGroup", gidNumber="5000", memberUid=list(logins))

    def join(self, group, member):
        with suppress(ldap3.core.exceptions.LDAPEntryAlreadyExistsResult):
            self._add(f"cn={group},{GROUPS}", "groupOfNames", member=MANAGER)
        self.manager.modify(f"cn={group},{GROUPS}", {"member": [(ldap3.MODIFY_ADD, [member])]})

    def leave(self, group, login):
        self.manager.modify(f"cn={group},{GROUPS}", {"member": [(ldap3.MODIFY_DELETE, [self.dn(login)])]})


def _install_provider(folder):
    run(sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--target", folder, *PROVIDER_PINS)


class Provider:
    def __init__(self, folder, address=None, enter=()):
        """It always listens on this machine's loopback, and also at port 9443 of `address`, if that is given."""
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port, descriptor = listener.getsockname()[1], listener.fileno()
            self.authority = str(certificate(folder, address or "127.0.0.1"))
            packages = built("oidc-provider", PROVIDER_PINS, _install_provider)
            command = [
                *enter,
                "env",
                f"PYTHONPATH={packages}",
                "PYTHONDONTWRITEBYTECODE=1",
                sys.executable,
                "-m",
                "tests.directories",
                folder,
                str(descriptor),
                address or "",
            ]
            self._server = subprocess.Popen(command, pass_fds=[descriptor], cwd=PROJECT, stdout=subprocess.PIPE)
        assert self._server.stdout.readline()
        self.local = f"https://127.0.0.1:{self.port}"
        self.settings = {"issuer": f"https://{address}:9443" if address else self.local, "ca_file": self.authority}
        self.settings |= {"client_id": "jobkit", "client_secret": "shared", "title": "the university"}

    def stop(self):
        self._server.kill()
        self._server.wait()

    def _call(self, method, path, **options):
        (
            reply := requests.request(method, self.local + path, verify=self.authority, timeout=60, **options)
        ).raise_for_status()
        return reply

    def set_person(self, subject, **claims):
        self._call("PUT", f"/users/{subject}", json=claims)

    def revoke(self, subject):
        self._call("POST", f"/users/{subject}/revoke-tokens")

    def approve(self, address, subject):
        """Returns where the provider sends the browser back to."""
        path = "/" + address.split("/", 3)[3]
        return self._call("POST", path, data={"sub": subject}, allow_redirects=False).headers["Location"]


@contextmanager
def running(server):
    try:
        yield server
    finally:
        server.stop()


def _serve(folder, descriptor, address):
    import logging

    import flask
    import oidc_provider_mock
    from werkzeug.serving import make_server

    logging.disable(logging.WARNING)
    app = oidc_provider_mock.app(require_nonce=True)

    @app.get("/v1.0/me/transitiveMemberOf")
    def graph():
        """It has one group on each page, out of the person's claim `nicknames`."""
        person = app.test_client().get(
            "/userinfo", headers=dict(flask.request.headers), base_url=flask.request.host_url
        )
        page, names = int(flask.request.args.get("page", 0)), person.json["nicknames"]
        more = {"@odata.nextLink": f"{flask.request.base_url}?page={page + 1}"} if names[page + 1 :] else {}
        return {"value": [{"id": f"id-{page}", "mailNickname": names[page]}], **more}

    options = {"threaded": True, "ssl_context": (f"{folder}/tls.crt", f"{folder}/tls.key")}
    if address:
        threading.Thread(target=make_server(address, 9443, app, **options).serve_forever).start()
    server = make_server("127.0.0.1", 0, app, fd=int(descriptor), **options)
    print("ready", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    _serve(*sys.argv[1:])
