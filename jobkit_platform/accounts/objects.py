"""Makes and deletes one user's objects. They come from the users' chart, with the marks by which Helm adopts them."""

import asyncio
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import yaml

from jobkit.errors import Conflict, JobkitError, NotFound
from jobkit.model import SYSTEM_NAMESPACE, VOLUME_CLAIM, Json
from jobkit_platform.common.kube import REQUEST_SECONDS, AsyncApi

# These kinds belong to one user, and are made in this order. The chart's other objects are the playbook's alone.
PLURALS = {
    "Namespace": "namespaces",
    "NetworkPolicy": "networkpolicies",
    "ServiceAccount": "serviceaccounts",
    "Secret": "secrets",
    "PersistentVolume": "persistentvolumes",
    "PersistentVolumeClaim": "persistentvolumeclaims",
    "Service": "services",
    "Deployment": "deployments",
    "ClusterRoleBinding": "clusterrolebindings",
    "RoleBinding": "rolebindings",
}
# These cannot change once they are made.
FIXED = ("PersistentVolume", "PersistentVolumeClaim")


def collection_of(item: Json) -> str:
    group = "/api" if item["apiVersion"] == "v1" else "/apis"
    scope = f"/namespaces/{namespace}" if (namespace := item["metadata"].get("namespace")) else ""
    return f"{group}/{item['apiVersion']}{scope}/{PLURALS[item['kind']]}"


def path_of(item: Json) -> str:
    return f"{collection_of(item)}/{item['metadata']['name']}"


class UserObjects:
    def __init__(self, api: AsyncApi, chart: Path, published: Json, name: str) -> None:
        """`published` is the data of the roster's ConfigMap."""
        self._api, self._chart, self._name = api, chart, name
        self._release, self.values = published["release"], json.loads(published["values.json"])

    async def render(self, grants: Json, password: str) -> list[Json]:
        values = self.values | {"users": {self._name: grants}, "secrets": {self._name: password}}
        flags = [f"--namespace={SYSTEM_NAMESPACE}", "--kube-version=1.33.0", "--values=-"]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
        helm = await asyncio.create_subprocess_exec("helm", "template", self._release, self._chart, *flags, **pipes)  # type: ignore[arg-type]
        output, errors = await helm.communicate(json.dumps(values).encode())
        if helm.returncode:
            raise JobkitError(f"The users' chart cannot be rendered: {errors.decode()[:500]} Run site.yml.")
        items = [item for item in yaml.load_all(output, yaml.CSafeLoader) if item and item["kind"] in PLURALS]
        owner = {"meta.helm.sh/release-name": self._release, "meta.helm.sh/release-namespace": SYSTEM_NAMESPACE}
        for metadata in (item["metadata"] for item in items):
            metadata["labels"] = metadata.get("labels", {}) | {"app.kubernetes.io/managed-by": "Helm"}
            metadata["annotations"] = metadata.get("annotations", {}) | owner
        return sorted(items, key=lambda item: list(PLURALS).index(item["kind"]))

    async def apply(self, items: list[Json]) -> dict[str, Json]:
        """Return the objects that can change, as they are now stored, by their paths."""
        options = {"params": {"fieldManager": "jobkit-accounts", "force": "true"}}
        options["headers"] = {"Content-Type": "application/apply-patch+yaml"}
        stored = {}
        for item in items:
            if item["kind"] in FIXED:
                with suppress(Conflict):
                    await self._api.call("POST", collection_of(item), item)
            else:
                stored[path_of(item)] = await self._api.request(
                    "PATCH", path_of(item), item, REQUEST_SECONDS, **options
                )
        return stored

    async def prune(self, wanted: list[Json], claims: list[Json]) -> None:
        """Delete all that a user can have and that is not wanted. Their namespace and their own volume always stay."""
        possible = await self.render({"administrator": True}, "x" * 20)
        paths = [path_of(item) for item in reversed(possible) if item["kind"] not in ("Namespace", *FIXED)]
        for claim in (it for it in claims if it["metadata"]["name"] != VOLUME_CLAIM):
            paths += [path_of(claim), f"/api/v1/persistentvolumes/{claim['metadata']['name']}.user-{self._name}"]
        await self.delete(path for path in paths if path not in set(map(path_of, wanted)))

    async def delete(self, paths: Iterable[str]) -> None:
        for path in paths:
            with suppress(NotFound):
                await self._api.call("DELETE", path)
