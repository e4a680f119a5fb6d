"""A removed user's namespace and images stay under their name, where a new user of that name would find them."""

from __future__ import annotations

import base64
import json
import shlex
import shutil
import time
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: former_users
short_description: Find the names that hold a former user's things, and set those things aside for a new person
options:
  kubectl: {description: The command that reaches the cluster as its administrator., type: str, required: true}
  names: {description: The inventory's users., type: list, elements: str, required: true}
  same_person: {description: Those who get their things back., type: list, elements: str, default: []}
  new_person: {description: Those who start with nothing., type: list, elements: str, default: []}
  repositories: {description: The registry's folder of repositories. It may be absent., type: path}
  accounts: {description: The folder of registry passwords., type: path, required: true}
  record: {description: The record of valid credentials., type: path, required: true}
"""
ACCOUNT = "jobkit-user"
JOBS = ("trainingjobs.jobkit.dev", "adaptdljobs.adaptdl.petuum.com")
# The platform makes these in every namespace, so they are nobody's own.
PLATFORM = {"Secret": (ACCOUNT, "jobkit-files", "jobkit-registry"), "ConfigMap": ("kube-root-ca.crt",)}


class Names:
    def __init__(self, module: AnsibleModule) -> None:
        self._module = module
        items = self._list("namespaces,serviceaccounts,rolebindings", "--all-namespaces")
        self._namespaces = {item["metadata"]["name"]: item["metadata"] for item in items if item["kind"] == "Namespace"}
        # Removing a user takes both away. Replacing their credentials leaves the binding.
        self._admitted = {item["metadata"].get("namespace") for item in items if item["metadata"]["name"] == ACCOUNT}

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
        return bool(self._images(name)) and not self._never_left(name)

    def _never_left(self, name: str) -> bool:
        """A reset or a restore takes a namespace away from someone who is still a user."""
        record = Path(self._module.params["record"])
        if record.exists():
            return name in json.loads(record.read_text())["users"]
        return Path(self._module.params["accounts"], name).exists()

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
        """Each step can be repeated, and the namespace goes only when all that it held is elsewhere."""
        places = []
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
        self._kubectl("delete", "namespace", f"user-{name}", "--ignore-not-found", "--timeout=300s")


def kept_form(item: dict[str, Any], archive: str) -> dict[str, Any] | None:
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
            "repositories": {"type": "path"},
            "accounts": {"type": "path", "required": True},
            "record": {"type": "path", "required": True},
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
    notes = [] if module.check_mode else [names.set_aside(name) for name in sorted(former & new)]
    module.exit_json(changed=bool(former & new), undecided=sorted(former - same - new), notes=notes)


if __name__ == "__main__":
    main()
