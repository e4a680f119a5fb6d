"""Secrets are planted in jobs of every format, and then searched for wherever the cluster keeps anything."""

import hashlib
import re
import time
import uuid

import pytest
import yaml

from tests.folders import packed, private_key, write
from tests.installs import source_of_the_first_release
from tests.lab.operating import cluster
from tests.support import refusal

pytestmark = pytest.mark.slow
PLATFORM = "registry.jobkit.internal:5000/platform"
SMALL = ["--cpus", "0.1", "--gpus", "0", "--image", f"{PLATFORM}/pause:3.10.1"]
PLACES = ("/mnt/shared/jobkit-volumes", "/mnt/shared/jobkit-backups", "/var/lib/docker-registry")
# It runs on the control host, and also looks inside what is compressed. A file that it cannot read fails it.
SEARCH = """
import base64, gzip, io, os, sys, tarfile, zipfile
word, since, *tops = sys.argv[1:]
marks = [word.encode(), *(base64.b64encode(b"x" * n + word.encode())[4:-4] for n in range(3))]
def holds(data):
    if any(mark in data for mark in marks):
        return True
    if data[:2] == b"\\x1f\\x8b":
        return holds(gzip.decompress(data))
    if data[:4] == b"PK\\3\\4":
        archive = zipfile.ZipFile(io.BytesIO(data))
        return any(holds(archive.read(name)) for name in archive.namelist())
    if data[257:262] == b"ustar":
        archive = tarfile.open(fileobj=io.BytesIO(data))
        return any(holds(archive.extractfile(it).read()) for it in archive if it.isreg())
for top in tops:
    assert os.listdir(top)
    for path in (os.path.join(parent, name) for parent, _, names in os.walk(top) for name in names):
        try:
            if not os.path.islink(path) and os.path.isfile(path) and os.stat(path).st_ctime >= float(since):
                if holds(open(path, "rb").read()):
                    print(path)
        except FileNotFoundError:
            pass
"""
# Each job prints its secrets, which its log must hide, and then a checksum to show that it had them.
SHOW = "cat {0}; echo $HF_TOKEN; cat {0} | sha256sum; echo $HF_TOKEN | sha256sum"


@pytest.fixture
def word():
    return f"Planted{uuid.uuid4().hex}"


@pytest.fixture
def search(lab, word):
    """A file that has not changed since the word was made up cannot hold it."""
    since = time.time() - 1
    return lambda *tops: lab.ssh("control1", f"python3 - {word} {since} {' '.join(tops)}", stdin=SEARCH).split()


def shown(files):
    return ["/busybox", "sh", "-c", re.sub(r"\b(cat|sha256sum)\b", r"/busybox \1", SHOW.format(files))]


def kubeflow(kind, container, field, role, password):
    pod = {"containers": [{"name": container, "image": "a", "env": [{"name": "DB_PASSWORD", "value": password}]}]}
    spec = {field: {role: {"restartPolicy": "Never", "template": {"spec": pod}}}}
    return {"apiVersion": "kubeflow.org/v1", "kind": kind, "metadata": {"name": container}, "spec": spec}


def check_it_had(lab, job, *texts, attempt=None):
    log = lab.log(job, attempt=attempt)
    assert all(hashlib.sha256(text.encode()).hexdigest() in log for text in texts), log


def test_no_secret_of_any_format_rests_on_the_volume_in_the_registry_or_in_a_backup(lab, tmp_path, word, search):
    dotenv, key, token = f"API_KEY={word}a\n", private_key(word), f"{word}b"
    planted = {".env": dotenv, "keys/deploy": key, "requirements.txt": f"-i https://me:{word}c@index.test/simple\n"}
    planted["old.tar.gz"] = packed("tgz", {".env": dotenv})
    write(tmp_path, {"outside": word, "env.zip": packed("zip", {".env": dotenv, "plain": ""})})
    command, flags = shown(".env keys/deploy env/.env"), [*SMALL, "--no-requirements", "--env", f"HF_TOKEN={token}"]
    job_files = {
        "job.yaml": f"secrets:\n  WORD: {word}\n",
        "tfjob.yaml": kubeflow("TFJob", "tensorflow", "tfReplicaSpecs", "Worker", word),
        "torch.yaml": kubeflow("PyTorchJob", "pytorch", "pytorchReplicaSpecs", "Master", word),
        "manifest.yml": {
            "name": "a",
            "framework": {"name": "pytorch", "version": "1", "command": "a"},
            "data_stores": [{"connection": {"user_name": "me", "password": word}}],
        },
        "openpai.yaml": {
            "protocolVersion": 2,
            "name": "a",
            "type": "job",
            "secrets": {"word": word},
            "prerequisites": [{"type": "dockerimage", "name": "a", "uri": "a"}],
            "taskRoles": {
                "worker": {
                    "dockerImage": "a",
                    "resourcePerInstance": {"cpu": 1, "memoryMB": 256, "gpu": 0},
                    "commands": ["echo <% $secrets.word %>"],
                }
            },
        },
        "tony.xml": "<configuration><property><name>tony.worker.instances</name><value>1</value></property><property>"
        f"<name>tony.execution.envs</name><value>WANDB_API_KEY={word}</value></property></configuration>",
    }
    project = write(tmp_path / "project", planted)
    write(project, {name: it if isinstance(it, str) else yaml.safe_dump(it) for name, it in job_files.items()})
    (project / "link").symlink_to(tmp_path / "outside")
    flags += ["--memory", "256Mi", "--archive", f"env={tmp_path}/env.zip"]
    jobs = [lab.submit(project / name, project, *flags, "--", *command) for name in job_files]

    steps = {"steps": {"a": {"command": shown(".env")}}, "secrets": {"WORD": word}}
    pipeline = write(tmp_path / "pipeline", {"pipeline.yaml": yaml.safe_dump(steps), **planted})
    step = lab.submit(pipeline, *SMALL, "--no-requirements", "--env", f"HF_TOKEN={token}") + "-a"
    dockerfile = f"FROM {PLATFORM}/pause:3.10.1\nWORKDIR /app\nCOPY . .\nENTRYPOINT []\n"
    built = write(tmp_path / "built", {"Dockerfile": dockerfile, "job.yaml": job_files["job.yaml"], **planted})
    image_job = lab.submit(built, "--cpus", "0.1", "--env", f"HF_TOKEN={token}", "--", *shown(".env"))
    for job in (*jobs, step, image_job):
        lab.jobkit("wait", job)
        check_it_had(lab, job, dotenv + key + dotenv if job in jobs else dotenv, f"{token}\n")

    copy = lab.submit("--from", jobs[0], "--env", f"HF_TOKEN={word}d")
    lab.jobkit("rm", "--purge", jobs[0])
    lab.jobkit("wait", copy)
    check_it_had(lab, copy, dotenv + key + dotenv, f"{word}d\n")

    assert word not in lab.run("kubectl", "get", "trainingjobs,pods", "-o", "json").stdout
    cluster("backup")
    assert search(*PLACES) == []
    lab.jobkit("cp", tmp_path / "env.zip", ":asked-for.zip")
    try:
        assert [path.rpartition("/")[2] for path in search(*PLACES)] == ["asked-for.zip"]
    finally:
        lab.jobkit("rm", ":asked-for.zip")


def test_a_resume_with_changes_brings_new_secrets_and_keeps_the_others(lab, tmp_path, word, search):
    write(tmp_path, {".env": f"API_KEY={word}1\n", "job.yaml": f"secrets: {{WORD: {word}}}"})
    *shell, script = shown(".env")
    script += "; echo $WORD | /busybox sha256sum; exit 1"
    job = lab.submit(tmp_path, *SMALL, "--env", f"HF_TOKEN={word}1", "--", *shell, script)
    lab.jobkit("wait", job, check=False)
    write(tmp_path, {".env": f"API_KEY={word}2\n"})
    lab.jobkit("resume", job, "--code", tmp_path, "--env", f"HF_TOKEN={word}2")
    lab.jobkit("wait", job, check=False)
    check_it_had(lab, job, f"API_KEY={word}2\n", f"{word}2\n", f"{word}\n", attempt=2)
    assert lab.run("kubectl", "get", "secrets", "-o", "name").stdout.count(f"/{job}-secrets-") == 1
    assert search(PLACES[0]) == []


def test_scrub_removes_what_the_first_release_left_and_a_halted_job_goes_on(lab, tmp_path, word, search):
    source = source_of_the_first_release(tmp_path / "first")

    def old(*words):
        program = f"import sys; sys.path.insert(0, '{source}'); from jobkit.cli.main import main; main()"
        return lab.run("python", "-c", program, *words).stdout.strip()

    dotenv = f"API_KEY={word}\n"
    project = write(tmp_path / "project", {".env": dotenv, "plain": "kept"})
    write(tmp_path, {"env.zip": packed("zip", {".env": dotenv})})
    script = "/busybox cat .env env/.env plain | /busybox sha256sum; [ -z $STAY ] || /busybox sleep 1000"
    flags = [project, *SMALL, "--archive", f"env={tmp_path}/env.zip"]
    ended, halted = (
        old("submit", *flags, "-e", f"STAY={it}", "--", "/busybox", "sh", "-c", script) for it in ("", "1")
    )
    lab.jobkit("wait", ended)
    lab.once_it_says(halted, "  -")
    old("cp", f"{ended}:code", tmp_path / "fetched")
    assert (tmp_path / "fetched/.env").read_text() == dotenv
    assert f"{halted} is using its copies" in lab.jobkit("scrub", check=False).stderr
    old("halt", halted)
    assert search(PLACES[0])

    assert {".env", "env/.env"} <= set(lab.jobkit("scrub").stdout.split())
    assert search(PLACES[0]) == []
    old("resume", halted)
    lab.once_it_says(halted, "  -", attempt=2)
    check_it_had(lab, halted, f"{dotenv}{dotenv}kept", attempt=2)
    assert "Name the project's folder" in refusal(lab.jobkit("submit", "--from", ended, check=False))
