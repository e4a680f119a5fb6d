"""Decides who gets the things that are kept under a user's name.

A removed user's namespace and images stay, where a new user of that name would find them. A restore or a new install
can also leave a user's folder without its claim.
"""

from __future__ import annotations

import base64
import json
import re
import shlex
import shutil
import time
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: former_users
short_description: Find the names that hold a former user's things, and give them back or set them aside
options:
  kubectl: {description: The command that reaches the cluster as its administrator., type: str, required: true}
  names: {description: The inventory's users., type: list, elements: str, required: true}
  same_person: {description: Those who get their things back., type: list, elements: str, default: []}
  new_person: {description: Those who start with nothing., type: list, elements: str, default: []}
  with_account: {description: The names that have an Account., type: list, elements: str, default: []}
  repositories: {description: The registry's folder of repositories. It may be absent., type: path}
  volumes: {description: The `folder` of volumes and a new claim's `storage_class` and `size`., type: dict}
  accounts: {description: The folder of registry passwords., type: path, required: true}
  record: {description: The record of valid credentials., type: path, required: true}
  wait_seconds: {description: How long a deletion may take., type: int, default: 300}
"""
ACCOUNT, CLAIM = "jobkit-user", "jobkit-volume"
JOBS = ("trainingjobs.jobkit.dev", "adaptdljobs.adaptdl.petuum.com")
# The platform makes these in every namespace, so they are nobody's own.
PLATFORM = {"Secret": (ACCOUNT, "jobkit-files", "jobkit-registry"), "ConfigMap": ("kube-root-ca.crt",)}


class Names:
    def __init__(self, module: AnsibleModule) -> None:
        self._module = module
        items = self._list("namespaces,serviceaccounts,rolebindings,persistentvolumes", "--all-namespaces")
        self._namespaces = {item["metadata"]["name"]: item["metadata"] for item in items if item["kind"] == "Namespace"}
        # Removing a user takes both away. Replacing their credentials leaves the binding.
        self._admitted = {item["metadata"].get("namespace") for item in items if item["metadata"]["name"] == ACCOUNT}
        self._volumes = [item for item in items if item["kind"] == "PersistentVolume"]
        claims = self._list("persistentvolumeclaims", "--all-namespaces", f"--field-selector=metadata.name={CLAIM}")
        self._with_claim = {claim["metadata"]["namespace"] for claim in claims}
        self._timeout = f"--timeout={module.params['wait_seconds']}s"
        record = Path(module.params["record"])
        self._record = json.loads(record.read_text())["users"] if record.exists() else None

    def _kubectl(self, *words: str, data: object = None) -> str:
        command = [*shlex.split(self._module.params["kubectl"]), *words]
        code, output, errors = self._module.run_command(command, data=json.dumps(data) if data else None)
        if code:
            self._module.fail_json(msg=f"kubectl {words[0]} failed: {errors.strip()}\nMend that, and run this again.")
        return str(output)

    def _list(self, *words: str) -> list[dict[str, Any]]:
        return list(json.loads(self._kubectl("get", *words, "--output=json"))["items"])

    def is_current(self, name: str) -> bool:
        return f"user-{name}" in self._admitted

    def is_former(self, name: str) -> bool:
        if self.is_current(name):
            return False
        if f"user-{name}" in self._namespaces and self._belongings(name):
            return True
        if self.lost_folders(name) and not self._recorded_folder(name):
            return True
        return bool(self._images(name)) and not self._never_left(name)

    def reserved(self) -> set[str]:
        """Return the names that have files or images and no namespace, which the portal must give to nobody."""
        root, images = (self._module.params["volumes"] or {}).get("folder"), self._module.params["repositories"]
        folders = [path.name for path in Path(root).glob(f"user-*-{CLAIM}-*")] if root else []
        names = {folder.removeprefix("user-").rpartition(f"-{CLAIM}-")[0] for folder in folders}
        names |= {path.name for path in Path(images).glob("users/*")} if images else set()
        return {name for name in names if f"user-{name}" not in self._namespaces}

    def amend_account(self, name: str, is_same_person: bool) -> None:
        """Lift a removal that was made in the portal, or delete the account of a former person."""
        if is_same_person:
            patch = json.dumps({"spec": {"removedBy": None}})
            self._kubectl("patch", "accounts.jobkit.dev", name, "--type=merge", f"--patch={patch}")
        else:
            self._kubectl("delete", "accounts.jobkit.dev", name, "--ignore-not-found")

    def _never_left(self, name: str) -> bool:
        """Say whether this is still a user, who has only lost their namespace in a reset or a restore."""
        if self._record is not None:
            return name in self._record
        return Path(self._module.params["accounts"], name).exists()

    def _reservations(self, name: str) -> list[dict[str, Any]]:
        """Return the volumes that `give_back` has made, and that no claim has been bound to yet."""
        waiting = {"namespace": f"user-{name}", "name": CLAIM}
        return [volume for volume in self._volumes if volume["spec"].get("claimRef") == waiting]

    def lost_folders(self, name: str) -> list[Path]:
        """Return the folders that earlier claims of this name have left, unless the name has a claim now."""
        root = (self._module.params["volumes"] or {}).get("folder")
        if not root or f"user-{name}" in self._with_claim:
            return []
        reserved, prefix = self._reservations(name), f"user-{name}-{CLAIM}-"
        in_use = {folder_of(volume) for volume in self._volumes if volume not in reserved}
        found = set(Path(root).glob(f"{prefix}*")) - in_use
        return sorted(folder for folder in found if re.fullmatch(prefix + r"[-0-9a-f]{36}", folder.name))

    def _recorded_folder(self, name: str) -> Path | None:
        """Return the lost folder that the record proves to be this user's. A new install's users may be others."""
        user = (self._record or {}).get(name, {})
        if user.get("cluster") != self._namespaces["kube-system"]["uid"]:
            return None
        return next((folder for folder in self.lost_folders(name) if folder.name == user.get("folder")), None)

    def folder_to_give_back(self, name: str, is_same_person: bool) -> Path | None:
        if (recorded := self._recorded_folder(name)) or not is_same_person:
            return recorded
        if len(folders := self.lost_folders(name)) > 1:
            self._module.fail_json(
                msg=f"Several folders have been {name}'s, perhaps for different people: {', '.join(map(str, folders))}."
                " Put archived- before the name of each but the one to give back, and run this again. "
                "Nothing was changed."
            )
        return folders[0] if folders else None

    def give_back(self, name: str, folder: Path) -> str:
        """Make the volume that the provisioner once made. Kubernetes binds the user's new claim to it."""
        self._cancel_reservations(name)
        settings = self._module.params["volumes"]
        provisioner = {"pv.kubernetes.io/provisioned-by": "jobkit.dev/shared-folder"}
        spec = {
            "capacity": {"storage": settings["size"]},
            "accessModes": ["ReadWriteMany"],
            "storageClassName": settings["storage_class"],
            "persistentVolumeReclaimPolicy": "Delete",
            "claimRef": {"namespace": f"user-{name}", "name": CLAIM},
            "hostPath": {"path": str(folder), "type": "Directory"},
        }
        metadata = {"name": f"pvc-{folder.name[-36:]}", "annotations": provisioner}
        volume = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec}
        self._kubectl("create", "--filename=-", data=volume)
        return f"{name} gets their files back, from {folder}."

    def _cancel_reservations(self, name: str) -> None:
        """Undo an interrupted `give_back`. The provisioner leaves the folder of a volume that was never bound."""
        for volume in self._reservations(name):
            self._kubectl("delete", "persistentvolume", volume["metadata"]["name"], self._timeout)

    def _images(self, name: str) -> Path | None:
        repositories = self._module.params["repositories"]
        return folder if repositories and (folder := Path(repositories, "users", name)).is_dir() else None

    def _belongings(self, name: str) -> list[dict[str, Any]]:
        defined = self._kubectl("get", "customresourcedefinitions", *JOBS, "--ignore-not-found", "--output=name")
        kinds = ["secrets", "configmaps", "persistentvolumeclaims", *(kind for kind in JOBS if kind in defined)]
        return [
            item
            for item in self._list(",".join(kinds), f"--namespace=user-{name}")
            if item["metadata"]["name"] not in PLATFORM.get(item["kind"], ())
            and item.get("type") != "kubernetes.io/service-account-token"
            and "jobkit.dev/shared-volume" not in item["metadata"].get("labels", {})
        ]

    def set_aside(self, name: str) -> str:
        """Move a former user's things away. Each step can be repeated, and the namespace is deleted last."""
        places = [str(folder) for folder in self.lost_folders(name)]
        self._cancel_reservations(name)
        if images := self._images(name):
            target = images.parents[1] / "former" / name / time.strftime("%Y%m%d-%H%M%S", time.gmtime())
            for folder in (target.parents[1], target.parent):
                folder.mkdir(exist_ok=True)
                shutil.chown(folder, images.stat().st_uid, images.stat().st_gid)
            images.rename(target)
            places.append(f"the registry under former/{name}/{target.name}")
        if namespace := self._namespaces.get(f"user-{name}"):
            archive = f"former-{name}-{namespace['uid'][:8]}"
            if "deletionTimestamp" not in namespace:
                self._copy(name, namespace["uid"], archive)
            self._delete_namespace(name)
            places.append(f"the namespace {archive}")
        return f"The former {name}'s things are kept in {' and in '.join(reversed(places))}."

    def _copy(self, name: str, uid: str, archive: str) -> None:
        belongings = self._belongings(name)
        marks = {"labels": {"jobkit.dev/former-user": name}, "annotations": {"jobkit.dev/former-uid": uid}}
        namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": archive, **marks}}
        items = [namespace, *filter(None, (kept_form(item, archive) for item in belongings))]
        listed = {"apiVersion": "v1", "kind": "List", "items": items}
        self._kubectl("apply", "--server-side", "--force-conflicts", "--filename=-", data=listed)
        for claim in belongings:
            if claim["kind"] == "PersistentVolumeClaim" and (volume := claim["spec"].get("volumeName")):
                owner = {"namespace": archive, "name": claim["metadata"]["name"], "uid": None, "resourceVersion": None}
                patch = json.dumps({"spec": {"persistentVolumeReclaimPolicy": "Retain", "claimRef": owner}})
                self._kubectl("patch", "persistentvolume", volume, "--type=merge", f"--patch={patch}")

    def _delete_namespace(self, name: str) -> None:
        # A finalizer that the former user put on something of theirs would keep the namespace for ever.
        for item in self._belongings(name):
            if item["metadata"].get("finalizers") and item["kind"] != "PersistentVolumeClaim":
                where = [item["kind"], item["metadata"]["name"], f"--namespace=user-{name}"]
                self._kubectl("patch", *where, "--type=merge", '--patch={"metadata": {"finalizers": null}}')
        self._kubectl("delete", "namespace", f"user-{name}", "--ignore-not-found", self._timeout)


def folder_of(volume: dict[str, Any]) -> Path:
    return Path(volume["spec"].get("hostPath", {}).get("path", ""))


def kept_form(item: dict[str, Any], archive: str) -> dict[str, Any] | None:
    """Return the object that stands for `item` in the namespace `archive`, or None if there is nothing to keep."""
    metadata = {"name": item["metadata"]["name"], "namespace": archive}
    if item["kind"] == "PersistentVolumeClaim":
        spec = {key: value for key, value in item["spec"].items() if not key.startswith("dataSource")}
        return {**item, "metadata": metadata, "spec": spec, "status": {}} if spec.get("volumeName") else None
    if item["kind"] in PLATFORM:
        return {**item, "metadata": {**metadata, "annotations": item["metadata"].get("annotations", {})}}
    # A job made anew would run again. Its variables may be secret, so its record is a Secret.
    metadata["name"] = f"{item['kind'].lower()}.{metadata['name']}"
    data = {"job.json": base64.b64encode(json.dumps(item).encode()).decode()}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}


def main() -> None:
    module = AnsibleModule(
        {
            "kubectl": {"type": "str", "required": True},
            "names": {"type": "list", "elements": "str", "required": True},
            "same_person": {"type": "list", "elements": "str", "default": []},
            "new_person": {"type": "list", "elements": "str", "default": []},
            "with_account": {"type": "list", "elements": "str", "default": []},
            "repositories": {"type": "path"},
            "volumes": {"type": "dict"},
            "accounts": {"type": "path", "required": True},
            "record": {"type": "path", "required": True},
            "wait_seconds": {"type": "int", "default": 300},
        },
        supports_check_mode=True,
    )
    listed, same, new = (set(module.params[key]) for key in ("names", "same_person", "new_person"))
    names = Names(module)
    for name in sorted((same | new) - listed):
        module.fail_json(msg=f"{name} is not in cluster_users. Add the name there first. Nothing was changed.")
    for name in sorted(same & new):
        module.fail_json(msg=f"{name} is given as the same person and as a new one. Keep one. Nothing was changed.")
    for name in filter(names.is_current, sorted(new)):
        module.fail_json(
            msg=f"{name} is a user now, so nothing was set aside. To hand the name on, first remove it from "
            "cluster_users and run `jobkit cluster up --tags users`."
        )
    former = set(filter(names.is_former, listed))
    undecided = former - same - new
    leaving = sorted(name for name in new if name in former or names.lost_folders(name))
    folders = {name: names.folder_to_give_back(name, name in same) for name in sorted(listed - undecided - new)}
    returning = {name: folder for name, folder in folders.items() if folder}
    amended = sorted((same | new) & set(module.params["with_account"]))
    notes = []
    if not module.check_mode:
        notes += [names.set_aside(name) for name in leaving]
        notes += [names.give_back(name, folder) for name, folder in returning.items()]
        for name in amended:
            names.amend_account(name, name in same)
    changed, reserved = bool(leaving or returning or amended), sorted(names.reserved() - listed)
    module.exit_json(changed=changed, undecided=sorted(undecided), reserved=reserved, notes=notes)


if __name__ == "__main__":
    main()
