"""Asks the registry itself, so that images which have been lost are pushed again. It needs only the host's Python."""

from __future__ import annotations

import base64
import json
import ssl
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode, urljoin
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: registry_images
short_description: Find which of the bundle's images the registry lacks, or push them
options:
  images: {description: The images from the bundle's manifest., type: dict, required: true}
  url: {description: The registry., type: str, required: true}
  token_url: {description: Its login service., type: str, required: true}
  ca_file: {description: The authority of both., type: path, required: true}
  push_from: {description: Push from this folder of the blobs that an earlier call listed., type: path}
  login: {description: "NAME:PASSWORD of an account that may push.", type: str}
  wait_seconds: {description: How long the registry may stay silent., type: int, default: 300}
"""
MANIFEST = "application/vnd.oci.image.manifest.v1+json"


class Registry:
    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings, self._token = settings, ""
        trust = ssl.create_default_context(cafile=settings["ca_file"])
        self._opener = build_opener(ProxyHandler({}), HTTPSHandler(context=trust))

    def log_in(self) -> None:
        login = self._settings["login"]
        actions = "pull,push" if login else "pull"
        scopes = urlencode([("scope", f"repository:platform/{name}:{actions}") for name in self._settings["images"]])
        headers = {"Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"} if login else {}
        with self._open(Request(f"{self._settings['token_url']}?{scopes}", headers=headers)) as reply:
            self._token = json.load(reply)["token"]

    def digest_at(self, name: str, path: str) -> str | None:
        try:
            return str(self._ask("HEAD", name, path, Accept=MANIFEST).headers["Docker-Content-Digest"])
        except HTTPError as error:
            if error.code != 404:
                raise
            return None

    def push_blob(self, name: str, file: Path, holder: str | None) -> None:
        """Send a blob, or borrow it from the repository `holder`."""
        digest = f"sha256:{file.name}"
        borrow = f"?{urlencode({'mount': digest, 'from': f'platform/{holder}'})}" if holder else ""
        upload = self._ask("POST", name, f"blobs/uploads/{borrow}")
        if upload.status == 201:
            return
        place = upload.headers["Location"]
        headers = {"Content-Length": str(file.stat().st_size), "Content-Type": "application/octet-stream"}
        with file.open("rb") as content:
            # In blocks that are larger than the 8 KiB of http.client.
            blocks = iter(lambda: content.read(1 << 20), b"")
            self._ask("PUT", name, f"{place}{'&' if '?' in place else '?'}digest={digest}", blocks, **headers)
        self.log_in()  # A large layer may have outlasted the token.

    def push_manifest(self, name: str, tag: str, file: Path) -> None:
        self._ask("PUT", name, f"manifests/{tag}", file.read_bytes(), **{"Content-Type": MANIFEST})

    def _ask(self, method: str, name: str, path: str, body: Any = None, **headers: str) -> Any:
        url = urljoin(f"{self._settings['url']}/v2/platform/{name}/", path)
        with self._open(
            Request(url, body, {"Authorization": f"Bearer {self._token}", **headers}, method=method)
        ) as reply:
            return reply

    def _open(self, request: Request) -> Any:
        return self._opener.open(request, timeout=self._settings["wait_seconds"])


def lacking(registry: Registry, images: dict[str, Any]) -> dict[str, list[str]]:
    """Return each missing image with the blobs that it needs, of which the first is its manifest."""
    return {
        name: [image["blobs"][0], *(b for b in image["blobs"][1:] if not registry.digest_at(name, f"blobs/sha256:{b}"))]
        for name, image in images.items()
        if registry.digest_at(name, f"manifests/{image['tag']}") != image["digest"]
    }


def push(registry: Registry, images: dict[str, Any], missing: dict[str, list[str]], folder: Path) -> None:
    holders: dict[str, str] = {}
    for name, (manifest, *blobs) in missing.items():
        for blob in blobs:
            registry.push_blob(name, folder / blob, holders.get(blob))
            holders[blob] = name
        registry.push_manifest(name, images[name]["tag"], folder / manifest)


def main() -> None:
    required = {"images": "dict", "url": "str", "token_url": "str", "ca_file": "path"}
    module = AnsibleModule(
        {
            **{name: {"type": kind, "required": True} for name, kind in required.items()},
            "push_from": {"type": "path"},
            "login": {"type": "str", "no_log": True},
            "wait_seconds": {"type": "int", "default": 300},
        },
        required_together=[("push_from", "login")],
        supports_check_mode=True,
    )
    registry, images, folder = Registry(module.params), module.params["images"], module.params["push_from"]
    try:
        registry.log_in()
        missing = lacking(registry, images)
        if folder and not module.check_mode:
            push(registry, images, missing, Path(folder))
    except OSError as error:
        detail = f" {error.read(500).decode(errors='replace').strip()}" if isinstance(error, HTTPError) else ""
        module.fail_json(
            msg=f"The registry at {module.params['url']} failed: {error}.{detail} "
            "Check that its disk has room, and see `journalctl -u docker-registry -u jobkit-registry-token`."
        )
    blobs = sorted({blob for needed in missing.values() for blob in needed})
    module.exit_json(changed=bool(folder and missing), missing=list(missing), blobs=blobs)


if __name__ == "__main__":
    main()
