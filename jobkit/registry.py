"""A client for image registries, with as much of the OCI protocol as pushing, pulling and pinning need."""

import base64
import hashlib
import json
from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import urljoin, urlsplit

import requests

from jobkit.errors import Forbidden, JobkitError, NotFound, Unavailable
from jobkit.model import Json

OCI = "application/vnd.oci.image"
MANIFEST_TYPES = (
    f"{OCI}.manifest.v1+json",
    f"{OCI}.index.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
)
AMD64 = {"os": "linux", "architecture": "amd64"}
TIMEOUT = (5, 120)
# requests applies the time for connecting to sending too, and a registry may stall while it writes.
SENDING_TIMEOUT = (300, 300)


def digest_of(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def login_for(docker_config: Json, host: str) -> tuple[str, str] | None:
    """Return the user and password that a Docker config.json holds for a registry."""
    for server, entry in docker_config.get("auths", {}).items():
        if urlsplit(server if "://" in server else f"//{server}").netloc.removeprefix("index.") != host:
            continue
        if entry.get("auth"):  # `docker login` writes only this.
            user, _, password = base64.b64decode(entry["auth"]).decode().partition(":")
            return user, password
        if "password" in entry:
            return entry["username"], entry["password"]
    return None


def entry_for_amd64(index: Json) -> Json | None:
    """Return the entry for Linux on x86-64 from an image that lists several platforms."""
    return next((entry for entry in index["manifests"] if AMD64.items() <= entry.get("platform", {}).items()), None)


class RegistrySession(requests.Session):
    """A session that logs in whenever the registry asks, since a long transfer can outlast a token."""

    def __init__(self, login: tuple[str, str] | None = None, token_url: str | None = None) -> None:
        """`token_url` replaces the one that the registry names, for clients that reach it by another address."""
        super().__init__()
        self._login, self._token_url = login, token_url
        self.headers["Accept"] = ", ".join(MANIFEST_TYPES)

    def request(self, *arguments: Any, body: Callable[[], Any] = lambda: None, **options: Any) -> requests.Response:
        """`body` is a function because a request that was refused is sent again."""
        send: Callable[..., requests.Response] = partial(super().request, *arguments, **options)
        reply = send(data=body())
        if reply.status_code != requests.codes.unauthorized:
            return reply
        scheme, _, challenge = reply.headers.get("WWW-Authenticate", "").partition(" ")
        if scheme.lower() != "bearer":
            self.auth = self._login
        else:
            fields = requests.utils.parse_dict_header(challenge)
            query = {"service": fields.get("service"), "scope": (fields.get("scope") or "").split()}
            url = self._token_url or str(fields["realm"])
            grant = requests.get(url, query, auth=self._login, timeout=TIMEOUT, verify=options.get("verify"))
            if not grant.ok:
                return grant
            self.auth = partial(_with_token, grant.json().get("token") or grant.json()["access_token"])
        return send(data=body())


def _with_token(token: str, request: requests.PreparedRequest) -> requests.PreparedRequest:
    request.headers["Authorization"] = f"Bearer {token}"
    return request


class Repository:
    def __init__(
        self,
        url: str,
        name: str,
        login: tuple[str, str] | None = None,
        ca_file: str | None = None,
        token_url: str | None = None,
    ) -> None:
        self._url, self._name = f"{url}/v2/{name}/", name
        self._verify: str | bool = ca_file or True
        self._session = RegistrySession(login, token_url)

    def manifest(self, version: str) -> tuple[str, Json]:
        """Return an image's digest, and its manifest for x86-64."""
        reply = self._request("GET", f"manifests/{version}")
        manifest = reply.json()
        if "manifests" in manifest:
            entry = entry_for_amd64(manifest) or manifest["manifests"][0]
            manifest = self._request("GET", f"manifests/{entry['digest']}").json()
        return digest_of(reply.content), manifest

    def blob(self, digest: str) -> requests.Response:
        """Request a blob, and leave the reply's body for the caller to read."""
        return self._request("GET", f"blobs/{digest}", stream=True)

    def inspect(self, version: str) -> tuple[str, Json]:
        """Return an image's digest, and its settings such as Entrypoint and Cmd."""
        digest, manifest = self.manifest(version)
        return digest, self.blob(manifest["config"]["digest"]).json().get("config") or {}

    def push_blob(self, digest: str, open_blob: Callable[[], object], borrow_from: str) -> bool:
        """Send a blob unless this repository or `borrow_from` has it already. Return whether it was sent."""
        try:
            self._request("HEAD", f"blobs/{digest}")
            return False
        except NotFound:
            upload = self._request("POST", "blobs/uploads/", params={"mount": digest, "from": borrow_from})
        if upload.status_code == requests.codes.created:
            return False
        self._request("PUT", upload.headers["Location"], body=open_blob, params={"digest": digest})
        return True

    def push_manifest(self, tag: str, manifest: Json) -> str:
        data = json.dumps(manifest).encode()
        self._request("PUT", f"manifests/{tag}", body=lambda: data, headers={"Content-Type": manifest["mediaType"]})
        return digest_of(data)

    def _request(self, method: str, path: str, **options: Any) -> requests.Response:
        url, timeout = urljoin(self._url, path), SENDING_TIMEOUT if "body" in options else TIMEOUT
        try:
            return self._checked(self._session.request(method, url, timeout=timeout, verify=self._verify, **options))
        except requests.RequestException as error:
            cause = "its certificate is not trusted" if "SSL" in type(error).__name__ else "no answer"
            # The request that failed may be the one to the login service.
            place = urlsplit(getattr(error.request, "url", None) or url).netloc
            raise Unavailable(f"Cannot reach the registry at {place}: {cause}.") from error

    def _checked(self, reply: requests.Response) -> requests.Response:
        if reply.ok:
            return reply
        if reply.status_code == requests.codes.not_found:
            raise NotFound(f"The registry has no such image in {self._name}.")
        if reply.status_code in (requests.codes.unauthorized, requests.codes.forbidden):
            raise Forbidden(f"The registry refuses access to {self._name}.")
        retryable = reply.status_code >= 500 or reply.status_code == requests.codes.too_many_requests
        raise (Unavailable if retryable else JobkitError)(f"The registry answered {reply.status_code} {reply.reason}.")
