"""What each release has stored still opens. tests/stored/record.py made these files, which never change."""

import base64
import json
import tarfile
from importlib.util import find_spec

import pytest
import requests
import yaml

from jobkit import __version__
from jobkit.model import jobs_path
from jobkit.model.job import Job
from jobkit.model.layout import Layout
from jobkit.model.reports import Ledger, from_config_map
from jobkit_ops import cells
from jobkit_ops.cluster import backup_key
from jobkit_ops.maintenance import backups, restoring
from jobkit_ops.maintenance.credentials import Record
from jobkit_ops.maintenance.host import Host
from jobkit_ops.users import grants
from jobkit_platform.files.logs import read_logs
from jobkit_platform.files.volume import ServedVolume
from jobkit_platform.supervisor.code import unpack_once
from tests.api.control_plane import USERS
from tests.supervised import Task
from tests.support import PROGRAMS, PROJECT, eventually, run

RELEASES = sorted({PROJECT / "tests/stored" / __version__, *PROJECT.glob("tests/stored/*.*.*/")})
SERVICES = sorted(PROJECT.glob("tests/stored/services/*/*.json"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request):
    return request.param


def release_and_name(path):
    return f"{path.parent.name}/{path.stem}"


def without_blanks(content):
    """A field that is false, zero or empty means the same as one that is absent."""
    if isinstance(content, dict):
        return {key: without_blanks(value) for key, value in content.items() if value}
    return list(map(without_blanks, content)) if isinstance(content, list) else content


def unpack(archive, folder):
    with tarfile.open(archive) as packed:
        packed.extractall(folder, filter="data")


def put_in_etcd(plane, job):
    """As the API server had it, with its uid and its status."""
    stored = job.resource | {"metadata": {k: v for k, v in job.resource["metadata"].items() if k != "resourceVersion"}}
    entry = {"key": f"/registry/jobkit.dev/trainingjobs/{job.namespace}/{job.name}", "value": json.dumps(stored)}
    encoded = {name: base64.b64encode(text.encode()).decode() for name, text in entry.items()}
    requests.post(f"{plane.etcd}/v3/kv/put", json=encoded, timeout=30).raise_for_status()


def test_a_halted_job_resumes_from_its_folder(plane, client, reaches, tmp_path, release):
    job = Job(json.loads((release / "job.json").read_text()))
    unpack(release / "volume.tar.gz", tmp_path)
    put_in_etcd(plane, job)
    assert job.resource["spec"].items() <= reaches(job.name, "Halted").resource["spec"].items()
    shown = run(PROGRAMS / "jobkit", "--kubeconfig", plane.user_kubeconfig, "status", job.name).stdout
    assert "The newest checkpoint was written" in shown
    (log,) = read_logs(ServedVolume(tmp_path), job.folder, {}, "*/*.log", None)["chunks"]
    assert log["data"].startswith("starting after 0\n")
    unpack_once(tmp_path, job.spec.code, tmp_path / "code")
    assert (tmp_path / "code/count.sh").read_text() == (tmp_path / job.folder / "code/count.sh").read_text()

    assert client.resume(job.name).status.attempts[0] == job.status.attempts[0]
    (pod,) = eventually(lambda: plane.pods(job.name))
    (main,) = pod["spec"]["containers"]
    settings = json.loads(main["env"][-1]["value"])
    assert (main["image"], settings["attempt"]) == (job.status.images["worker"].image, 2)
    # The test's supervisor has the volume elsewhere, and calls the folder `job`.
    (tmp_path / settings["folder"]).rename(tmp_path / "job")
    task = Task(tmp_path, main["args"], attempt=2, code=settings["code"])
    assert (task.exit_code(), task.log) == (0, "starting after 42\n")


@pytest.mark.parametrize("file", [*(it / "job.json" for it in RELEASES), *SERVICES], ids=release_and_name)
def test_the_types_and_the_crd_know_every_field_of_a_stored_job(plane, file):
    stored = json.loads(file.read_text())
    job = Job(stored)
    assert without_blanks(job.status.to_json()) == without_blanks(stored["status"])
    fresh = stored | {"metadata": {"name": job.name}}
    accepted = plane.api.call("POST", jobs_path(job.namespace), fresh, dryRun="All", fieldValidation="Strict")
    assert accepted["spec"] == stored["spec"]


@pytest.mark.parametrize("file", SERVICES, ids=release_and_name)
def test_a_halted_service_resumes_with_a_program_that_this_release_has(plane, client, reaches, tmp_path, file):
    job = Job(json.loads(file.read_text()))
    unpack(file.with_name("volume.tar.gz"), tmp_path)
    put_in_etcd(plane, job)
    reaches(job.name, "Halted")
    client.resume(job.name)
    (pod,) = eventually(lambda: plane.pods(job.name))
    (main,) = pod["spec"]["containers"]
    variables = {variable["name"]: variable.get("value") for variable in main["env"]}
    assert main["args"][:2] == ["python", "-m"] and find_spec(main["args"][2])
    assert (main["image"], variables["JOBKIT_ATTEMPT"]) == (job.spec.roles[0].main["image"], "2")
    assert (tmp_path / json.loads(variables["JOBKIT_SUPERVISOR"])["folder"]).is_dir()
    if job.spec.serving:
        assert list((tmp_path / job.folder / "versions" / variables["JOBKIT_MODEL_VERSION"]).rglob("model.pt2"))


def test_virtual_clusters_and_the_ledger_open(release):
    totals = {"default": {"A100": 2}, "nlp": {"A100": 6}}
    assert cells.check_file(release / "cells.yaml").layout.totals() == totals
    assert Layout.from_json(json.loads((release / "layout.json").read_text())).totals() == totals
    ledger = Ledger.from_json(from_config_map({"binaryData": json.loads((release / "usage.json").read_text())}))
    assert ledger.totals()["demo", "default", False] > 0


def test_an_inventory_still_means_what_it_did(release):
    listed = json.loads(run(PROGRAMS / "ansible-inventory", "--inventory", release / "inventory", "--list").stdout)
    assert [listed[group]["hosts"] for group in ("control", "storage", "workers")] == [["head"], ["head"], ["gpu1"]]
    given = listed["_meta"]["hostvars"]["gpu1"]
    known = {name for path in PROJECT.glob("roles/*/defaults/main.yml") for name in yaml.safe_load(path.read_text())}
    assert {name for name in given if not name.startswith("ansible_")} <= known
    people = {"users": given["cluster_users"], "groups": given["users_groups"], "volumes": given["users_volumes"]}
    plan = grants.plan(USERS | people)
    assert (plan["problems"], plan["users"]["ada"]["volumes"]) == ([], ["datasets"])
    assert "vision" in cells.check_file(release / "inventory/group_vars/all/teams.yml").virtual_clusters


def test_a_backup_is_restored(tmp_path, release):
    unpack(release / "backups.tar.gz", tmp_path)
    host = Host("head", "192.0.2.10", tmp_path / "backups", tmp_path / "root/registry", tmp_path / "root")
    host.registry_data_dir.mkdir(parents=True)
    key = "\n".join(backup_key.private_keys(release / "backup.key"))
    backup = restoring.choose(host, "latest", "v1.34.3", key)
    restoring.restore_files(host, backup, key, Record(0, {}))
    assert restoring.extract(backup, backups.SNAPSHOT, key, tmp_path).read_text() == "snapshot"
    assert (host.kubernetes_dir / "pki/ca.key").read_text() == "etc/kubernetes/pki/ca.key"
    link = host.registry_store / "repositories/users/ada/image/_manifests/tags/v1/current/link"
    assert host.blob(link.read_text().removeprefix("sha256:")).read_text() == "layer"
