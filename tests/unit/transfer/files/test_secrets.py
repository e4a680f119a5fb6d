"""Secrets stay off the volume, out of images and out of a job's settings, and programs still find them."""

import json
import os
from http.server import ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from jobkit.cli import files as commands
from jobkit.cli.main import app
from jobkit.client import Job
from jobkit.errors import InvalidJob
from jobkit.formats import changed, convert, load
from jobkit_platform.supervisor import code, secret_files
from jobkit_transfer import build_context
from jobkit_transfer.project import Snapshot, checksum_of, snapshot
from jobkit_transfer.scrubbing import scrub
from jobkit_transfer.secrets import storing
from tests.folders import holders, job, packed, private_key, write
from tests.job_files import FOLDER
from tests.local_services import Replies, serving, sha256
from tests.support import role, run

PLANTED = "Planted7Secret"
SECRET_FILES = {
    ".env": f"RATE=0.00001\nexport API_TOKEN='{PLANTED}'\n",
    "config/.env.production": f"ANYTHING={PLANTED}",
    "job.yaml": f"command: train\nsecrets:\n  WORD: {PLANTED}\n",
    "windows.yaml": f"command: train\r\nsecrets: {{WORD: {PLANTED}}}\r\n".encode("utf-16"),
    "pipeline.yaml": f"steps:\n  a:\n    secrets: {{WORD: {PLANTED}}}\n",
    "pai.json": json.dumps({"protocolVersion": 2, "secrets": {"a": {"b": PLANTED}}}, indent="\t"),
    "dollar.yml": f"connection:\n  password: ${PLANTED}\n",
    "openpai.yaml": (FOLDER / "openpai.yaml").read_text().replace("pa55word", PLANTED),
    "manifest.yml": (FOLDER / "ffdl.yml").read_text().replace("pa55word", PLANTED),
    "tfjob.yaml": f"env:\n  - name: WANDB_API_KEY\n    value: {PLANTED}\n",
    "tony.xml": f"<property><name>tony.execution.envs</name><value>A=b,HF_TOKEN={PLANTED}</value></property>",
    "site.xml": f"<property><name>fs.s3a.secret.key</name>\n<value>{PLANTED}</value></property>",
    "launch.sh": f"jobkit submit --env HF_TOKEN={PLANTED} -- train\n",
    "deploy/id": private_key(PLANTED),
    "account.json": json.dumps({"type": "service_account", "private_key": private_key(PLANTED)}),
    "requirements.txt": f"--extra-index-url https://me:{PLANTED}@index.test/simple\n",
    "requirements/gpu.txt": f"git+https://me:{PLANTED}@git.test/a\n".encode("utf-16"),
    "pyproject.toml": f'[[tool.uv.index]]\nurl = "https://me:{PLANTED}@index.test/simple"\n',
    ".netrc": f"machine index.test login me password {PLANTED}\n",
    "old.zip": packed("zip", {"a/.env": f"A={PLANTED}"}),
}
PLAIN_FILES = {
    ".env.example": "API_TOKEN=yours\n",
    "train.py": 'token = os.environ["HF_TOKEN"]\n',
    "other.yaml": "command: train\nsecrets: {HF_TOKEN: }\nenv: {API_KEY: $OTHER, DB_PASSWORD: '{{secret HF_TOKEN}}'}",
    "tokenizer_config.json": '{"eos_token": "endoftext", "pad_token": "[PAD]", "max_tokens": 51200}',
    "vocab.json": '{"password": 1234, "secrets": 99, "token": 12345}',
    "model.yaml": "sort_key: length\ntokenizer: gpt2\nuse_auth_token: true\ntoken_file: /mnt/token\n",
    "requirements-dev.txt": "--index-url https://me:${PASSWORD}@index.test/simple\ngit+ssh://git@git.test/a\n",
    "certificate.pem": private_key("public").replace("OPENSSH PRIVATE KEY", "CERTIFICATE"),
    "run.sh": 'export HF_TOKEN="$(cat ~/token)"\n',
    "data.zip": packed("zip", {"a": "b"}),
}


def send(cluster, *what):
    """Return the snapshot, and the working folder that a task makes of it."""
    sent = snapshot(what[0], cluster.notes, *what[1:])
    code.unpack_once(cluster.root, cluster.volume.upload_snapshot(sent), folder := cluster.root / "jobs/a/code")
    return sent, folder


def as_a_task_sees(folder, name, secrets, tmp_path):
    contents = storing.with_files(job("a", "Queued"), {}, secrets)
    write(tmp_path, {"packed": contents[storing.FILES]})
    (tmp_path / "memory").mkdir()
    secret_files.lay_out(tmp_path / "packed", tmp_path / "memory")
    return tmp_path / "memory" / (folder / name).readlink().relative_to(secret_files.FOLDER)


@pytest.mark.parametrize("name", SECRET_FILES)
def test_a_secret_file_reaches_the_task_and_not_the_volume(cluster, tmp_path, name):
    project = write(tmp_path / "project", {name: SECRET_FILES[name]})
    sent, folder = send(cluster, project)
    assert not holders(cluster.root, PLANTED)
    assert as_a_task_sees(folder, name, sent.secrets, tmp_path).read_bytes() == (project / name).read_bytes()
    assert f"in its Secret: {name}" in cluster.notes


@pytest.mark.parametrize("name", [".env", ".env.local", "app/.flaskenv"])
@pytest.mark.parametrize("is_link", [False, True])
def test_a_dotenv_that_git_ignores_reaches_the_task_and_not_the_volume(cluster, tmp_path, name, is_link):
    project = write(tmp_path / "project", {".gitignore": ".env*\n.flaskenv\nprivate/\n", name: f"A={PLANTED}"})
    if is_link:
        (project / "private").mkdir()
        (project / name).symlink_to((project / name).rename(project / "private/values"))
    sent, folder = send(cluster, project)
    assert list(sent.secrets) == [name]
    assert not holders(cluster.root, PLANTED)
    assert as_a_task_sees(folder, name, sent.secrets, tmp_path).read_text() == f"A={PLANTED}"
    assert f"git ignores {name}" in cluster.notes


@pytest.mark.parametrize(
    "files",
    [
        {".env": f"A={PLANTED}", ".jobkitignore": ".env"},
        {".env/pyvenv.cfg": "", ".env/lib/.env": f"A={PLANTED}"},
        {".env/bin/python": PLANTED},
        {"old/.env": f"A={PLANTED}", ".env.production": f"A={PLANTED}", "key.pem": private_key(PLANTED)},
        {"node_modules/a/.env": f"A={PLANTED}", ".env": f"A={PLANTED}\n" * 400_000},
    ],
)
def test_other_ignored_files_stay_on_the_users_machine(cluster, tmp_path, files):
    sent, _ = send(cluster, write(tmp_path / "project", files | {".gitignore": ".env*\nold/\n*.pem\n"}))
    assert not sent.secrets
    assert not holders(cluster.root, PLANTED)


def test_files_that_only_look_alike_are_sent_as_they_are(cluster, tmp_path):
    _, folder = send(cluster, write(tmp_path / "project", PLAIN_FILES))
    assert [name for name in PLAIN_FILES if (folder / name).is_symlink()] == []


def test_logs_hide_a_files_secrets_and_not_its_settings_and_ssh_accepts_its_key(cluster, tmp_path):
    sent, folder = send(cluster, write(tmp_path / "project", {it: SECRET_FILES[it] for it in (".env", "deploy/id")}))
    masked = storing.with_files(job("a", "Queued"), {}, sent.secrets)[storing.MASKED].decode()
    assert masked.splitlines() == [PLANTED, private_key(PLANTED).splitlines()[1]]
    assert not as_a_task_sees(folder, "deploy/id", sent.secrets, tmp_path).stat().st_mode & 0o077


@pytest.mark.parametrize("kind", ["zip", "tgz"])
@pytest.mark.parametrize("place", [".", "env"])
def test_an_archive_is_unpacked_with_links_for_its_secrets(cluster, tmp_path, kind, place):
    archive = write(tmp_path, {"archive": packed(kind, {**SECRET_FILES, "深/plain": "kept"})}) / "archive"
    what = [archive] if place == "." else [None, {}, {place: archive}]
    sent, folder = send(cluster, *what)
    assert not holders(cluster.root, PLANTED)
    assert (folder / place / "深/plain").read_text() == "kept"
    assert as_a_task_sees(folder / place, ".env", sent.secrets, tmp_path).read_text() == SECRET_FILES[".env"]
    assert snapshot(what[0], cluster.notes, *what[1:]).checksum == sent.checksum


def test_secrets_too_large_for_a_secret_are_refused(cluster, tmp_path):
    with pytest.raises(InvalidJob, match=r"big\.zip holds secrets \(\.env\).*--archive"):
        send(cluster, write(tmp_path / "a", {"big.zip": packed("zip", {".env": "A=b", "data": os.urandom(5 << 20)})}))
    with pytest.raises(InvalidJob, match=r"largest are big\.env.*jobkitignore"):
        storing.with_files(job("a", "Queued"), {}, {"big.env": os.urandom(1 << 20)})


def test_a_link_out_of_the_project_sends_its_file_only_when_asked(cluster, tmp_path):
    write(tmp_path, {"notes": PLANTED, "shared.py": "asked for", "values": f"A={PLANTED}"})
    project = write(tmp_path / "project", {".jobkitignore": "!shared.py\n"})
    for name, target in {"notes": "../notes", "shared.py": "../shared.py", ".env": "../values"}.items():
        (project / name).symlink_to(target)
    sent, folder = send(cluster, project)
    assert not holders(cluster.root, PLANTED)
    assert (folder / "shared.py").read_text() == "asked for"
    assert list(sent.secrets) == [".env"]
    assert "write !notes in .jobkitignore" in cluster.notes


def test_docker_builds_from_a_folder_without_secrets(cluster, tmp_path):
    dockerfile = "COPY . .\nCOPY ./wanted.env /\nRUN --mount=type=secret,id=requirements.txt true\n"
    others = {".dockerignore": "data\n!data/kept\n**/*.tmp", "data/kept": "", "data/.env": "A=b", "a/b.tmp": ""}
    others |= {"Dockerfile": dockerfile, "wanted.env": "A=b", ".git/config": f"url = https://a:{PLANTED}@git.test"}
    project = write(tmp_path / "project", SECRET_FILES | others)
    context = build_context.prepare(project, tmp_path / "context", cluster.notes)
    assert not holders(context.folder, PLANTED)
    assert (context.folder / "requirements.txt").read_text() == "--extra-index-url https://index.test/simple\n"
    assert context.flags == [f"--secret=id=requirements.txt,src={project}/requirements.txt"]
    assert as_a_task_sees(context.folder, ".env", context.secrets, tmp_path).read_text() == SECRET_FILES[".env"]
    assert [name for name in others if not (context.folder / name).is_file()] == ["data/.env", "a/b.tmp"]
    assert "copies wanted.env by name" in cluster.notes
    plain = write(tmp_path / "plain", {"Dockerfile": "COPY . .", **PLAIN_FILES})
    assert build_context.prepare(plain, tmp_path / "unused", cluster.notes).folder == plain


def test_the_history_of_a_tracked_secret_stays_out_of_an_image(cluster, tmp_path):
    project = write(tmp_path / "project", {"Dockerfile": "COPY . .", ".env": "A=b"})
    run("git", "init", cwd=project)
    for name, is_kept in (("Dockerfile", True), (".env", False)):
        run("git", "add", name, cwd=project)
        assert (build_context.prepare(project, tmp_path / name, cluster.notes).folder / ".git").exists() == is_kept


def variables(submission, role=0):
    listed = submission.new_job().spec.roles[role].main["env"]
    return {it["name"]: it.get("value") or submission.secrets[it["valueFrom"]["secretKeyRef"]["key"]] for it in listed}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("HF_TOKEN", PLANTED),
        ("WANDB_API_KEY", f"{PLANTED}$$(x)"),
        ("AWS_SECRET_ACCESS_KEY", f"/{PLANTED}"),
        ("DB_PASSWORD", PLANTED),
        ("OPENAI_KEY", PLANTED * 2),
        ("DATABASE_URL", f"postgres://me:{PLANTED}@db.test/a"),
        ("ANY", f"hf_{PLANTED * 3}"),
    ],
)
@pytest.mark.parametrize("file", ["job.yaml", "tfjob.yaml", "openpai.yaml", "ffdl.yml"])
def test_a_variable_that_holds_a_credential_goes_in_the_secret(file, name, value):
    submission = load(FOLDER / file, env={name: value})
    assert PLANTED not in json.dumps(submission.resource) + convert(FOLDER / file, env={name: value})[0]
    assert submission.secrets[name] == value


def test_ordinary_variables_stay_and_each_role_keeps_its_own_secret(tmp_path):
    plain = {"TOKENIZERS_PARALLELISM": "false", "MAX_TOKENS": "4096", "EOS_TOKEN": "stop", "HF_TOKEN_PATH": "/a/b"}
    roles = {name: {"env": {"API_KEY": f"{PLANTED}{name}"}} for name in "ab"}
    submission = load(write(tmp_path, {"job.yaml": json.dumps({"command": "a", "roles": roles})}), env=plain)
    assert sorted(submission.secrets.values()) == [f"{PLANTED}a", f"{PLANTED}b"]
    assert [variables(submission, role) for role in (0, 1)] == [it["env"] | plain for it in roles.values()]


def test_a_pipelines_steps_and_a_changed_job_keep_credentials_in_their_secrets(tmp_path):
    write(tmp_path, {"pipeline.yaml": "steps: {a: {command: a, secrets: {WORD: old}}}"})
    pipeline = load(tmp_path / "pipeline.yaml", env={"HF_TOKEN": PLANTED})
    changes = changed(Job(pipeline.steps[0].resource), env={"WORD": f"{PLANTED}2"})
    assert PLANTED not in json.dumps([pipeline.resource, changes.resource])
    assert (pipeline.steps[0].secrets["HF_TOKEN"], changes.secrets) == (PLANTED, {"WORD": f"{PLANTED}2"})


def client_of(cluster, registry=None):
    login = {"auths": {"registry.test": {"username": "ada", "password": "word"}}}
    api = SimpleNamespace(secret=lambda *_: json.dumps(login))
    facts = {"registry": registry or {}}
    return SimpleNamespace(api=api, volume=cluster.volume, progress=cluster.notes, cluster=lambda: facts)


def upload_as_the_first_release(cluster, tmp_path, name, files, archives):
    project = write(tmp_path / name, files | archives)
    listed = {it: {"archive" if it in archives else "sha256": checksum_of(project / it)} for it in files | archives}
    blobs = {checksum_of(project / it): project / it for it in listed}
    checksum = cluster.volume.upload_snapshot(Snapshot(json.dumps({"format": 1, "files": listed}).encode(), blobs))
    code.unpack_once(cluster.root, checksum, cluster.root / f"jobs/{name}-12345678/code")
    return checksum


def test_scrub_removes_old_uploads_secrets_but_those_of_a_running_job(cluster, tmp_path):
    archives = {"env": packed("tgz", {".env": f"B={PLANTED}", "plain": "kept"})}
    ended = upload_as_the_first_release(cluster, tmp_path, "ended", SECRET_FILES | PLAIN_FILES, archives)
    running = upload_as_the_first_release(cluster, tmp_path, "run", {".env": "A=InUse"}, {})
    upload_as_the_first_release(cluster, tmp_path, "removed", {".env": "A=Edited"}, {})
    write(cluster.root, {"jobs/removed-12345678/code/.env": "A=Edited\nB=1"})
    jobs = [job("ended", "Succeeded", code=ended), job("run", "Running", code=running)]
    cluster.jobs, client = jobs, client_of(cluster)
    before = holders(cluster.root, PLANTED)
    assert scrub(client, dry_run=True).files == sorted([*SECRET_FILES, "env/.env"])
    assert holders(cluster.root, PLANTED) == before

    result = scrub(client, dry_run=False)
    assert (result.busy_jobs, result.edited) == (["run"], ["jobs/removed-12345678/code/.env"])
    assert not holders(cluster.root, PLANTED)
    assert len(holders(cluster.root, "InUse")) == 2
    code.unpack_once(cluster.root, ended, again := tmp_path / "again")
    for folder in (again, cluster.root / "jobs/ended-12345678/code"):
        assert [(folder / name).read_text() for name in ("train.py", "env/plain")] == [PLAIN_FILES["train.py"], "kept"]
    jobs.pop()
    assert scrub(client, dry_run=False).files == [".env"]
    assert not holders(cluster.root, "InUse")


def test_scrub_masks_secrets_in_the_logs_of_jobs_that_do_not_run(cluster, tmp_path):
    upload_as_the_first_release(cluster, tmp_path, "removed", {".env": f"API_KEY={PLANTED}\nRATE=0.00001"}, {})
    (exposed := role())["template"]["spec"]["containers"][0]["env"] = [{"name": "DB_PASSWORD", "value": "FromAFlag"}]
    cluster.jobs = [job("ended", "Succeeded", exposed), job("run", "Running")]
    said = f"key {PLANTED} rate 0.00001\r\xff\nFromAFlag hf_{'a' * 34} https://me:word@a.test\n".encode("latin-1")
    logs = [f"jobs/{name}-12345678/logs/1/worker-0.log" for name in ("ended", "removed", "run")]
    write(cluster.root, dict.fromkeys(logs, said) | {"jobs/ended-12345678/logs/2/worker-0.log": "plain"})
    assert scrub(client_of(cluster), dry_run=True).logs == logs[:2]
    assert (cluster.root / logs[0]).read_bytes() == said

    result = scrub(client_of(cluster), dry_run=False)
    masked = b"key *** rate 0.00001\r\xff\n*** *** https://me:***@a.test\n"
    assert [(cluster.root / log).read_bytes() for log in logs] == [masked, masked, said]
    assert (result.logs, result.busy_logs) == (logs[:2], logs[2:])
    assert scrub(client_of(cluster), dry_run=False).logs == []


def registry_with(images):
    """Each image is a repository's name and the files that its Dockerfile copied."""
    paths = {}
    for name, files in images.items():
        history = [{"created_by": "RUN install"}, {"empty_layer": True}, {"created_by": "COPY . . # buildkit"}]
        blobs = [json.dumps({"history": history}).encode(), packed("tgz", {"key": private_key("a")}), files]
        parts = [{"digest": f"sha256:{sha256(blob)}", "size": len(blob)} for blob in blobs]
        found = {f"blobs/{part['digest']}": blob for part, blob in zip(parts, blobs, strict=True)}
        found["tags/list"] = json.dumps({"tags": ["0123456789ab"]}).encode()
        found["manifests/0123456789ab"] = json.dumps({"config": parts[0], "layers": parts[1:]}).encode()
        paths |= {f"/v2/users/ada/{name}/{path}": data for path, data in found.items()}

    class Registry(Replies):
        def do_GET(self):
            self.reply(200 if self.path in paths else 404, paths.get(self.path, b""))

    return ThreadingHTTPServer(("127.0.0.1", 0), Registry), paths


def test_scrub_names_the_images_that_hold_secrets_and_how_to_remove_them(cluster, monkeypatch):
    leaky, clean = packed("tgz", {"app/.env": f"A={PLANTED}"}), packed("tgz", {"app/train.py": "pass"})
    server, paths = registry_with({"used": leaky, "removed": leaky, "clean": clean, "zstd": b"\x28\xb5\x2f\xfd"})
    pinned = f"registry.test/users/ada/used@sha256:{sha256(paths['/v2/users/ada/used/manifests/0123456789ab'])}"
    (built := role())["template"]["spec"]["containers"][0]["image"] = pinned
    cluster.jobs = [job("copy", "Halted", built), job("clean", "Succeeded"), job("zstd", "Killed")]
    write(cluster.root, {"jobs/removed-2-12345678/output/a": ""})
    with serving(server):
        url = f"http://127.0.0.1:{server.server_port}"
        client = client_of(cluster, {"host": "registry.test", "pushUrl": url, "tokenUrl": url})
        client.scrub = lambda dry_run: scrub(client, dry_run)
        monkeypatch.setattr(commands, "connect", lambda _: client)
        said = CliRunner().invoke(app, ["scrub"]).stderr
    for name in ("used", "removed"):
        assert f"registry.test/users/ada/{name}:0123456789ab holds app/.env" in said
    assert "zstd:0123456789ab may hold secrets" in said
    assert "ada/clean" not in said
    assert "jobkit rm copy\n" in said
    assert "jobkit cluster clean-registry --keep-days 0" in said
