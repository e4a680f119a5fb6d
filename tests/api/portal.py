"""The portal and the program that sets up its users, each with its own rights, beside a real API server."""

import json
import socket
import sys
from contextlib import suppress

from jobkit.api import Api
from jobkit.errors import Forbidden, NotFound
from jobkit_ops.users import directories
from jobkit_ops.users.accounts import ACCOUNTS
from jobkit_platform.accounts.host import RECORD, ControlHost
from jobkit_transfer.signing_in import one_time_link
from tests.api.control_plane import free_ports
from tests.support import eventually
from tests.visitor import Visitor

INVENTORY = {
    "users": [{"name": "demo", "groups": ["admins", "staff"]}, {"name": "guest", "groups": ["nlp"]}],
    "groups": [
        {"name": "admins", "admin": True},
        {"name": "staff", "portal_admin": True, "external_names": ["gpu-staff"]},
        {"name": "nlp", "virtual_clusters": ["nlp"], "volumes": ["corpus"], "external_names": ["language"]},
        {"name": "vision", "virtual_clusters": ["vision"], "external_names": ["images", "domain:lab.test"]},
    ],
    "volumes": [{"name": "corpus"}],
}


class Site:
    def __init__(self, plane, folder):
        self.plane, self._folder, self.portal = plane, folder, None
        self._port, self._apps_port = free_ports(2)
        self.origin = f"https://127.0.0.1:{self._port}"
        (folder / RECORD).write_text('{"written": 1, "users": {}}')
        self.host = ControlHost(folder, folder)
        ports = {"nodePort": 30444, "port": self._port, "appsNodePort": 30445, "appsPort": self._apps_port}
        plane.install("gateway", {"image": "unused", "routesImage": "unused", "host": "127.0.0.1", "portal": ports})
        plane.install("portal", {"image": "unused"})
        plane.tool("kubectl", "wait", "--for=condition=Established", "crd/accounts.jobkit.dev")
        self.run_playbook()
        variables = {"KUBECONFIG": plane.sign_in("jobkit-system", "jobkit-accounts"), "PATH": plane.tools}
        command = [sys.executable, "-m", "jobkit_platform.accounts", "charts/users", folder, folder]
        self.accounts = plane.spawn("accounts", *command, **variables)

    def run_playbook(self, **changes):
        """Does what role users does to the API server."""
        accounts = self.plane.api.call("GET", ACCOUNTS)["items"]
        self.plane.set_users(password=self.host.password, **INVENTORY | {"accounts": accounts} | changes)

    def start_portal(self, ldap=None, oidc=None, **changes):
        if self.portal:
            self.plane.stop(self.portal)
        planned = directories.plan({"ldap": ldap, "oidc": oidc, "grouplist_file": "", "inventory_dir": "."})
        assert not planned["problems"]
        settings = {"apiUrl": self.plane.api.configuration.host, "sessionSeconds": 3600, "loginSeconds": 3600}
        settings |= {"recheckSeconds": 1, "trustSeconds": 3600, "xtermFolder": str(self._folder)}
        settings |= {"host": "127.0.0.1", "port": self._port, "appsPort": self._apps_port}
        (file := self._folder / "settings.json").write_text(json.dumps(settings | planned["directories"] | changes))
        variables = {"KUBECONFIG": self.plane.sign_in("jobkit-system", "jobkit-portal"), "TMPDIR": self._folder}
        self.portal = self.plane.spawn("portal", sys.executable, "-m", "jobkit_platform.portal", file, **variables)

        def listens():
            assert self.portal.poll() is None, self.log
            with suppress(ConnectionError), socket.create_connection(("127.0.0.1", self._apps_port)):
                return True

        eventually(listens, "the portal")

    @property
    def log(self):
        return "".join((self.plane.folder / f"{name}.log").read_text() for name in ("portal", "accounts"))

    @property
    def record(self):
        return json.loads((self._folder / RECORD).read_text())["users"]

    def close(self):
        self.plane.stop(self.portal, self.accounts)
        self.plane.tool("kubectl", "delete", "accounts.jobkit.dev", "--all")
        self.plane.tool("helm", "uninstall", "gateway", "--namespace=jobkit-system")
        self.plane.set_users()
        assert "Traceback" not in self.log

    def stranger(self):
        return Visitor(self.origin)

    def visitor(self, user):
        (visitor := self.stranger()).get(one_time_link(Api(self.plane.sign_in(f"user-{user}"))), follow=False)
        assert visitor.user == user
        return visitor

    def status(self, name):
        with suppress(NotFound):
            return self.plane.api.call("GET", f"{ACCOUNTS}/{name}").get("status", {}).get("access")

    def reaches(self, name, access):
        eventually(lambda: self.status(name) == access, f"{name} to be {access}")

    def grants(self, name, key="virtual-clusters"):
        return self.plane.api.call("GET", f"/api/v1/namespaces/user-{name}")["metadata"]["annotations"][
            f"jobkit.dev/{key}"
        ]


def works(client):
    with suppress(Forbidden):
        client.jobs()
        return True
    return False
