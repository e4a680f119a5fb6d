"""Gives each claim of our StorageClass a folder on the shared mount.

python -m jobkit_platform.provisioner FOLDER {archive,delete}, where FOLDER has the same path on every host.
"""

import asyncio
import logging
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from jobkit.errors import Conflict, NotFound
from jobkit.model import Json
from jobkit_platform.common.informer import Informer, key_of
from jobkit_platform.common.kube import AsyncApi
from jobkit_platform.common.program import serve
from jobkit_platform.common.work import WorkQueue

log = logging.getLogger(__name__)
PROVISIONER = "jobkit.dev/shared-folder"
PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"
VOLUMES = "/api/v1/persistentvolumes"


class Provisioner:
    def __init__(self, api: AsyncApi, root: Path, delete_data: bool) -> None:
        self._api, self._root, self._delete_data = api, root, delete_data
        self._claim_work, self._volume_work = WorkQueue(self._provide), WorkQueue(self._reclaim)
        self._claims = self._watch("/api/v1/persistentvolumeclaims", self._claim_work)
        self._volumes = self._watch(VOLUMES, self._volume_work)

    def _watch(self, path: str, work: WorkQueue) -> Informer:
        return Informer(self._api, path, lambda _, new: work.add(key_of(new)) if new else None)

    async def run(self) -> None:
        await asyncio.gather(self._claims.run(), self._volumes.run(), self._claim_work.run(4), self._volume_work.run(1))

    async def _provide(self, key: str) -> None:
        claim = self._claims.items.get(key)
        if not claim or claim["spec"].get("volumeName") or claim["spec"].get("volumeMode") == "Block":
            return
        metadata = claim["metadata"]
        if metadata.get("annotations", {}).get("volume.kubernetes.io/storage-provisioner") != PROVISIONER:
            return
        path = f"/apis/storage.k8s.io/v1/storageclasses/{claim['spec']['storageClassName']}"
        storage_class = await self._api.call("GET", path)
        folder = self._root / f"{metadata['namespace']}-{metadata['name'][:100]}-{metadata['uid']}"
        await asyncio.to_thread(_make_shared_folder, folder)
        with suppress(Conflict):
            await self._api.call("POST", VOLUMES, _persistent_volume(claim, storage_class, folder))
            log.info("%s: made %s", key, folder)

    async def _reclaim(self, key: str) -> None:
        volume = self._volumes.items.get(key)
        if not volume or volume["status"].get("phase") != "Released":
            return
        notes = volume["metadata"].get("annotations", {})
        if notes.get(PROVISIONED_BY) != PROVISIONER or volume["spec"]["persistentVolumeReclaimPolicy"] != "Delete":
            return
        folder = Path(volume["spec"]["hostPath"]["path"])
        if folder.parent != self._root:
            log.warning("%s is outside %s, and is left as it is", folder, self._root)
            return
        await asyncio.to_thread(_retire, folder, self._delete_data)
        with suppress(NotFound):
            await self._api.call("DELETE", f"{VOLUMES}/{volume['metadata']['name']}")


def _make_shared_folder(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    # Such volumes ignore fsGroup. The parent folder is what keeps the hosts' own users out.
    folder.chmod(0o777)


def _retire(folder: Path, delete: bool) -> None:
    with suppress(FileNotFoundError):
        if delete:
            shutil.rmtree(folder)
        else:
            folder.rename(folder.with_name(f"archived-{folder.name}"))
        log.info("%s %s", "deleted" if delete else "archived", folder)


def _persistent_volume(claim: Json, storage_class: Json, folder: Path) -> Json:
    metadata, spec = claim["metadata"], claim["spec"]
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": f"pvc-{metadata['uid']}", "annotations": {PROVISIONED_BY: PROVISIONER}},
        "spec": {
            "capacity": {"storage": spec["resources"]["requests"]["storage"]},
            "accessModes": spec["accessModes"],
            "storageClassName": spec["storageClassName"],
            "persistentVolumeReclaimPolicy": storage_class["reclaimPolicy"],
            "claimRef": {key: metadata[key] for key in ("namespace", "name", "uid")},
            # `Directory` makes a host that has lost the mount refuse the pod, not write to its own disk.
            "hostPath": {"path": str(folder), "type": "Directory"},
        },
    }


if __name__ == "__main__":
    serve(lambda api: Provisioner(api, Path(sys.argv[1]), sys.argv[2] == "delete").run())
