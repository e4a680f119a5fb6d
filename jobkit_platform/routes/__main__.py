"""python -m jobkit_platform.routes FILE

Writes served models' routes to a file for Traefik. Traefik could read Ingresses itself, but only with the right to
read every Secret. This way the program that faces the network has no rights in the cluster at all.
"""

import asyncio
import json
import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from jobkit.model import GATEWAY, UID_LABEL, Json
from jobkit_platform.common.informer import Informer
from jobkit_platform.common.kube import AsyncApi
from jobkit_platform.common.program import serve

INGRESSES = f"/apis/networking.k8s.io/v1/ingresses?labelSelector={UID_LABEL}"
SLICES = f"/apis/discovery.k8s.io/v1/endpointslices?labelSelector={UID_LABEL}"
SERVICE_NAME = "kubernetes.io/service-name"


def configuration(ingresses: Iterable[Json], slices: Iterable[Json]) -> Json:
    """Return Traefik's settings for the Ingresses that `manifests.route` makes."""
    ready: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for each in slices:
        endpoints = (it for it in each.get("endpoints") or [] if it["conditions"].get("ready", True))
        service = each["metadata"]["namespace"], each["metadata"]["labels"].get(SERVICE_NAME)
        ready[service].update(endpoint["addresses"][0] for endpoint in endpoints)
    routers, services = {}, {}
    for ingress in (it for it in ingresses if it["spec"].get("ingressClassName") == GATEWAY):
        name, route = ingress["metadata"]["name"], ingress["spec"]["rules"][0]["http"]["paths"][0]
        backend = route["backend"]["service"]
        addresses = sorted(ready[ingress["metadata"]["namespace"], backend["name"]])
        routers[name] = {"rule": f"PathPrefix(`{route['path']}`)", "service": name}
        # With no servers, Traefik answers 503.
        servers = [{"url": f"http://{address}:{backend['port']['number']}"} for address in addresses]
        services[name] = {"loadBalancer": {"passHostHeader": True, "servers": servers}}
    return {"http": {"routers": routers, "services": services}} if routers else {}


async def keep_current(api: AsyncApi, file: Path) -> None:
    changed, written = asyncio.Event(), ""

    def slice_changed(old: Json | None, new: Json | None) -> None:
        if (new or old or {}).get("ports"):  # Every job has a Service, and only a model's has a port.
            changed.set()

    ingresses, slices = Informer(api, INGRESSES, lambda *_: changed.set()), Informer(api, SLICES, slice_changed, _trim)
    async with asyncio.TaskGroup() as tasks:
        for informer in (ingresses, slices):
            tasks.create_task(informer.run())
            await informer.loaded.wait()
        while True:
            changed.clear()
            text = json.dumps(configuration(ingresses.items.values(), slices.items.values()), sort_keys=True)
            if text != written:
                (draft := file.with_suffix(".new")).write_text(written := text)
                draft.replace(file)
            await changed.wait()


def _trim(endpoint_slice: Json) -> None:
    if not endpoint_slice.get("ports"):
        endpoint_slice.pop("endpoints", None)


if __name__ == "__main__":
    serve(lambda api: keep_current(api, Path(sys.argv[1])))
