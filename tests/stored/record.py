"""python -m tests.stored.record: what this release stores, kept for every later one to open. Needs the lab.

Run it once for a release. A folder that has been released is never changed.
"""

import hashlib
import json
import shutil
import tarfile
import tempfile
from pathlib import Path

from jobkit import __version__
from jobkit.api import Api
from jobkit.model import jobs_path
from jobkit.model.reports import CONFIG_MAPS, USAGE
from jobkit_ops import cells
from jobkit_ops.cluster import backup_key
from jobkit_ops.lab.layout import LAB, SHARED
from jobkit_ops.maintenance import backups
from jobkit_ops.maintenance.host import Host
from jobkit_platform.common.portable.storage import blob_path
from tests.lab.shell import Lab
from tests.support import PROGRAMS, run

TARGET = Path(__file__).with_name(__version__)
COUNT = """\
state=${CHECKPOINTS:-$JOBKIT_CHECKPOINT_DIR}/count
count=$(cat "$state" 2>/dev/null || echo 0)
echo "starting after $count"
[ "$count" = 0 ] || exit 0
trap 'echo 42 >"$state"; echo saved; exit' TERM
sleep 1000 & wait
"""
CELLS = """\
physicalCluster:
  skuTypes:
    A100: {gpu: 1, cpu: 2, memory: 8Gi}
  cellTypes:
    PAIR: {childCellType: A100, childCellNumber: 2}
    NODE: {childCellType: PAIR, childCellNumber: 2, isNodeLevel: true}
  physicalCells:
    - {cellType: NODE, cellAddress: a}
    - {cellType: NODE, cellAddress: b, pinnedCellId: kept}
virtualClusters:
  default:
    virtualCells: [{cellType: NODE.PAIR, cellNumber: 1}]
  nlp:
    virtualCells: [{cellType: NODE.PAIR, cellNumber: 1}]
    pinnedCells: [{pinnedCellId: kept}]
"""
SETTINGS = """\
cluster_users: [{name: ada, groups: [vision]}, {name: bo}]
users_groups: [{name: vision, virtual_clusters: [vision], volumes: [datasets]}]
users_volumes: [{name: datasets}]
scheduler_virtual_clusters: {vision: 1 node}
scheduler_keep_logs_days: 30
"""


def plain(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def record_job(scratch):
    lab, admin = Lab(), Api(str(LAB / "admin.kubeconfig"))
    (project := scratch / "count").mkdir()
    (project / "count.sh").write_text(COUNT)
    name = lab.submit(project, "--gpus", "1", "--", "sh", "count.sh")
    lab.once_it_says(name, "starting after 0")
    job = lab.client.halt(name)
    (TARGET / "job.json").write_text(json.dumps(admin.call("GET", f"{jobs_path(job.namespace)}/{name}"), indent=1))
    (TARGET / "usage.json").write_text(json.dumps(admin.call("GET", f"{CONFIG_MAPS}/{USAGE}")["binaryData"]))
    (volume,) = SHARED.glob("jobkit-volumes/user-demo-jobkit-volume-*")
    blobs = [blob_path(volume, checksum) for checksum in (job.spec.code, hashlib.sha256(COUNT.encode()).hexdigest())]
    with tarfile.open(TARGET / "volume.tar.gz", "w:gz") as archive:
        for path in (volume / job.folder, *blobs):
            archive.add(path, path.relative_to(volume), filter=plain)
    lab.client.remove(name, purge=True)


def record_settings():
    (TARGET / "cells.yaml").write_text(CELLS)
    (TARGET / "layout.json").write_text(json.dumps(cells.check_file(TARGET / "cells.yaml").layout.to_json()))
    run(PROGRAMS / "jobkit", "cluster", "init", TARGET / "inventory", "head=192.0.2.10", "gpu1=192.0.2.11")
    (TARGET / "inventory/group_vars/all/teams.yml").write_text(SETTINGS)
    shutil.rmtree(TARGET / "inventory/state")


def record_backup(scratch):
    """In the real layout, with each file's name in place of a key."""
    host = Host("head", "192.0.2.10", scratch / "backups", scratch / "root/registry", scratch / "root")
    layer = hashlib.sha256(b"layer").hexdigest()
    files = {
        host.root / (f"{name}/file" if name.startswith("etc/jobkit") else name): name for name in backups.SECRET_FILES
    }
    files[host.kubernetes_dir / "manifests/kube-apiserver.yaml"] = "    image: kube-apiserver:v1.34.3\n"
    files[host.registry_store / "repositories/users/ada/image/_manifests/tags/v1/current/link"] = f"sha256:{layer}"
    files[host.blob(layer)] = "layer"
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    host.backup_dir.mkdir()
    recipient = backup_key.choose(TARGET / "backup.key", "", False)[0]
    backups.create(host, 1, recipient, lambda _, target: target.write_text("snapshot"))
    with tarfile.open(TARGET / "backups.tar.gz", "w:gz") as archive:
        archive.add(host.backup_dir, "backups", filter=plain)


TARGET.mkdir()
with tempfile.TemporaryDirectory() as folder:
    record_settings()
    record_backup(Path(folder))
    record_job(Path(folder))
