"""Asks the registry itself, so that images which have been lost are pushed again."""

import json
import ssl
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: registry_images
short_description: Find which of the bundle's images the registry lacks
options:
  images: {description: The images from the bundle's manifest., type: dict, required: true}
  url: {description: The registry., type: str, required: true}
  token_url: {description: Its login service., type: str, required: true}
  ca_file: {description: The authority of both., type: path, required: true}
"""
MANIFEST = "application/vnd.oci.image.manifest.v1+json"


def main() -> None:
    types = {"images": "dict", "url": "str", "token_url": "str", "ca_file": "path"}
    module = AnsibleModule(
        {name: {"type": kind, "required": True} for name, kind in types.items()}, supports_check_mode=True
    )
    images: dict[str, Any] = module.params["images"]
    opener = build_opener(
        ProxyHandler({}), HTTPSHandler(context=ssl.create_default_context(cafile=module.params["ca_file"]))
    )
    scopes = urlencode([("scope", f"repository:platform/{name}:pull") for name in images])
    token = json.load(opener.open(f"{module.params['token_url']}?{scopes}", timeout=30))["token"]

    def digest_at(name: str, path: str) -> str | None:
        headers = {"Authorization": f"Bearer {token}", "Accept": MANIFEST}
        request = Request(f"{module.params['url']}/v2/platform/{name}/{path}", headers=headers, method="HEAD")
        try:
            return str(opener.open(request, timeout=30).headers["Docker-Content-Digest"])
        except HTTPError as error:
            if error.code != 404:
                raise
            return None

    missing = [
        name for name, image in images.items() if digest_at(name, f"manifests/{image['tag']}") != image["digest"]
    ]
    # skopeo reads an image's manifest and settings, which come first, and only those layers that it must send.
    blobs = {
        blob
        for name in missing
        for place, blob in enumerate(images[name]["blobs"])
        if place < 2 or not digest_at(name, f"blobs/sha256:{blob}")
    }
    module.exit_json(changed=False, missing=missing, blobs=sorted(blobs))


if __name__ == "__main__":
    main()
