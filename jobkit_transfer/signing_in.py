"""Takes a user from their kubeconfig to the portal, and from the portal to a kubeconfig."""

import base64
import os
import secrets
import socket
import ssl
import tempfile
import time
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

import urllib3
import yaml

from jobkit.api import Api
from jobkit.errors import InvalidJob, JobkitError, NotFound, TimedOut, Unavailable
from jobkit.model import GATEWAY, Json, portal
from jobkit.model.quantities import seconds
from jobkit.model.reports import CONFIG_MAPS
from jobkit.text import read_text

APPROVAL_SECONDS, POLL_SECONDS = 600, 1


def one_time_link(api: Api) -> str:
    url = None
    with suppress(NotFound):
        url = api.call("GET", f"{CONFIG_MAPS}/{GATEWAY}")["data"].get("portalUrl")
    if not url:
        raise NotFound("This cluster has no portal. Ask your operator to run site.yml with `cluster_portal: true`.")
    if not api.namespace.startswith("user-"):
        raise InvalidJob("This kubeconfig is no user's. Use a user's, or add --namespace user-NAME.")
    secret, collection = secrets.token_urlsafe(32), f"{api.namespace_path}/secrets"
    metadata = {"name": portal.link_name(secret), "labels": {portal.LINK_LABEL: "true"}}
    now = seconds(api.call("POST", collection, {"metadata": metadata})["metadata"]["creationTimestamp"])
    for unused in (it["metadata"] for it in api.call("GET", collection, labelSelector=portal.LINK_LABEL)["items"]):
        if seconds(unused["creationTimestamp"]) < now - portal.LINK_SECONDS:
            with suppress(NotFound):
                api.call("DELETE", f"{collection}/{unused['name']}")
    return f"{url}/enter/{api.namespace.removeprefix('user-')}/{secret}"


class Login:
    """The user types a code into the portal, in any browser, so this also works over SSH."""

    def __init__(self, address: str, fingerprint: str | None) -> None:
        parts = urlsplit(address.strip() if "://" in address else f"https://{address.strip()}")
        if parts.scheme != "https" or not parts.hostname:
            raise InvalidJob(f"{address} is not a portal's address. Write it as https://HOST:PORT.")
        self.url, self._secret = f"https://{parts.netloc}", secrets.token_urlsafe(32)
        if fingerprint:
            fingerprint = fingerprint.replace(":", "").lower()
            if len(fingerprint) != 64 or fingerprint.strip("0123456789abcdef"):
                raise InvalidJob("--fingerprint needs 64 hexadecimal digits. Copy the command from the page Profile.")
        trust: Json = {"assert_fingerprint": fingerprint, "cert_reqs": ssl.CERT_NONE} if fingerprint else {}
        self._pool = urllib3.PoolManager(timeout=30, retries=False, **trust)

    @property
    def code(self) -> str:
        code = portal.login_code(self._secret)
        return "-".join(code[start : start + 4] for start in range(0, len(code), 4))

    def ask(self) -> Json | None:
        """Return the credential once the code has been approved, and until then None."""
        question = {"secret": self._secret, "machine": socket.gethostname()}
        try:
            reply = self._pool.request("POST", self.url + portal.LOGIN_PATH, json=question)
        except urllib3.exceptions.SSLError as error:
            raise JobkitError(
                f"The certificate of {self.url} is not one that this machine trusts. Sign in there with a browser, "
                "and copy the command from the page Profile, which has the right --fingerprint."
            ) from error
        except urllib3.exceptions.HTTPError as error:
            raise Unavailable(f"Cannot reach {self.url}. Check the address, and your network or VPN.") from error
        if reply.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            raise Unavailable(f"The portal at {self.url} does not answer. Try again, then tell your operator.")
        with suppress(ValueError, LookupError, TypeError):
            answer = reply.json()
            if reply.status >= HTTPStatus.BAD_REQUEST:
                raise JobkitError(answer["message"])
            return answer["credential"] and dict(answer["credential"])
        raise InvalidJob(f"{self.url} is no jobkit portal. Check the address and its port, which is usually 30444.")

    def wait(self) -> Json:
        for _ in range(APPROVAL_SECONDS // POLL_SECONDS):
            time.sleep(POLL_SECONDS)
            with suppress(Unavailable):
                if credential := self.ask():
                    return credential
        raise TimedOut(f"The code was not typed within {APPROVAL_SECONDS // 60} minutes. Run `jobkit login` again.")


class KubeconfigFile:
    """It is read first, so that a file which cannot be kept whole stops the login before it begins."""

    def __init__(self, named: str | None) -> None:
        files = (named or os.environ.get("KUBECONFIG") or "").split(os.pathsep)
        self.path = Path(next(filter(None, files), "~/.kube/config")).expanduser().resolve()
        self._read()

    def _read(self) -> Json:
        with suppress(yaml.YAMLError, AttributeError, TypeError):
            document: Json = (yaml.safe_load(read_text(self.path)) if self.path.exists() else None) or {}
            entries = [entry for key in ("clusters", "users", "contexts") for entry in document.get(key) or []]
            if (not document or entries or document.get("kind") == "Config") and all(it.get("name") for it in entries):
                return document
        raise InvalidJob(f"{self.path} is no kubeconfig, and is left as it is. Name another file with --kubeconfig.")

    def add(self, credential: Json) -> None:
        """Make the credential the current one. All other clusters and users stay."""
        cluster = f"jobkit-{urlsplit(credential['server']).netloc}"
        user, authority = f"{credential['user']}@{cluster}", base64.b64encode(credential["ca"].encode()).decode()
        document: Json = {"apiVersion": "v1", "kind": "Config"} | self._read() | {"current-context": user}
        for kind, name, content in (
            ("cluster", cluster, {"server": credential["server"], "certificate-authority-data": authority}),
            ("user", user, {"token": credential["token"]}),
            ("context", user, {"cluster": cluster, "user": user, "namespace": f"user-{credential['user']}"}),
        ):
            others = [entry for entry in document.get(f"{kind}s") or [] if entry["name"] != name]
            document[f"{kind}s"] = [*others, {"name": name, kind: content}]
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=self.path.parent, delete=False) as scratch:
            yaml.safe_dump(document, scratch, sort_keys=False)
        os.replace(scratch.name, self.path)
