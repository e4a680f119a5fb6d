"""A control host that is a folder, and a key to its backups."""

import hashlib
import json
import sys
import time
from dataclasses import replace

from pyrage import x25519

from jobkit_ops.maintenance import backups, restoring
from jobkit_ops.maintenance.credentials import Record
from jobkit_ops.maintenance.host import Host
from tests.support import PROJECT, run

REGISTRY, KUBERNETES = "registry.jobkit.internal:5000", "v1.33.4"
_identity = x25519.Identity.generate()
KEY, PUBLIC_KEY = str(_identity), str(_identity.to_public())
# Every account in these tests has its file's path for a password.
RECORD = Record(1, {"file": {"password": hashlib.sha256(backups.ACCOUNTS.encode()).hexdigest()}})


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def add_blob(host, text):
    checksum = hashlib.sha256(text.encode()).hexdigest()
    write(host.blob(checksum), text)
    return checksum


def add_image(host, repository, *tags, parts=()):
    content = {
        "annotations": [repository, *tags, time.monotonic()],
        "manifests": [{"digest": f"sha256:{p}"} for p in parts],
    }
    digest = add_blob(host, json.dumps(content))
    manifests = host.registry_store / "repositories" / repository / "_manifests"
    for link in (f"revisions/sha256/{digest}/link", *(f"tags/{tag}/current/link" for tag in tags)):
        write(manifests / link, f"sha256:{digest}")
    return digest


def installed_host(folder):
    host = Host("head", "192.0.2.10", folder / "the backups", folder / "root/registry", folder / "root")
    host.backup_dir.mkdir()
    for name in backups.SECRET_FILES:
        write(host.root / name / "file" if name.startswith("etc/jobkit") else host.root / name, name)
    (host.kubernetes_dir / "pki/ca.key").chmod(0o600)
    write(host.kubernetes_dir / "manifests/kube-apiserver.yaml", f"    image: {REGISTRY}/kube-apiserver:{KUBERNETES}\n")
    add_image(host, "users/demo/first", "v1")
    return host


def bare_copy_of(host, tmp_path):
    (tmp_path / "new/registry").mkdir(parents=True)
    return replace(host, root=tmp_path / "new", registry_data_dir=tmp_path / "new/registry")


def choose(host, name="latest", kubernetes=KUBERNETES, key=KEY):
    return restoring.choose(host, name, kubernetes, key)


def restore(host, record=RECORD, **choice):
    return restoring.restore_files(host, choose(host, **choice), choice.get("key", KEY), record)


def contents(root):
    return {str(p.relative_to(root)): (p.read_bytes(), p.stat().st_mode) for p in root.rglob("*") if p.is_file()}


def readable(folder, *words):
    """The files that hold any of the words in the clear."""
    return [name for name, (data, _) in contents(folder).items() if any(word.encode() in data for word in words)]


def run_module(plane, folder, module, **given):
    """Run one of the users' Ansible modules against a real API server, with its files in `folder`."""
    kubectl = f"{plane.tools}/kubectl --kubeconfig {plane.kubeconfig} --cache-dir {plane.folder}/cache"
    given |= {"kubectl": kubectl, "accounts": str(folder), "record": str(folder / "record.json")}
    arguments = json.dumps({"ANSIBLE_MODULE_ARGS": given})
    result = run(sys.executable, PROJECT / f"plugins/modules/{module}.py", stdin=arguments, check=False)
    assert result.stdout, result.stderr
    return json.loads(result.stdout)
