"""From a folder's requirements to a task that imports them, with the real uv and an index on loopback."""

import os
import platform
import re
import shutil
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from uv import find_uv_bin

from jobkit.errors import InvalidJob, Unavailable
from jobkit.formats import load
from jobkit_transfer.project import snapshot
from jobkit_transfer.supplies.packages import send_for_python
from jobkit_transfer.supplies.requirements import Requirements
from tests.local_services import Image, index_server, sdist, serving, source_tree, wheel
from tests.support import run

LOGIN = "ada:s3cret-word"
NOBODY_LISTENS = "http://127.0.0.1:1/simple"
SCRIPT = "#!python\nimport tool\nprint('script', tool.about)\n"


@pytest.fixture(scope="module")
def shelf(tmp_path_factory):
    folder, scratch = tmp_path_factory.mktemp("index"), tmp_path_factory.mktemp("sources")
    for version in ("1.0", "2.0", "3.0"):
        wheel(folder, "numbers-lib", version)
        wheel(folder, "small", version)
    for version in ("2.1.0", "2.2.0"):
        wheel(folder, "torch", version, "nvidia-cublas-cu12")
        wheel(folder, "vision", version, f"torch=={version}")
    wheel(folder, "nvidia-cublas-cu12", "12.0")
    files = {"tool-1.0.data/scripts/tool-script": SCRIPT, "tool.pth": "import os; os.environ['PTH'] = 'ran'\n"}
    wheel(
        folder,
        "tool",
        "1.0",
        "torch>=2",
        "numbers-lib",
        "small; extra == 'more'",
        commands="tool = tool:main",
        files=files,
    )
    wheel(folder, "backport", "1.0", files={"argparse.py": "raise SystemExit('from 2010')"})
    for system in ("manylinux_2_17_x86_64", "manylinux_2_28_x86_64", "musllinux_1_2_x86_64", "macosx_11_0_arm64"):
        wheel(folder, "native", "1.0", tag=f"py3-none-{system}")
    wheel(folder, "native", "1.0", tag="cp38-cp38-manylinux_2_17_x86_64")
    wheel(folder, "mac-only", "1.0", tag="py3-none-macosx_11_0_arm64")
    sdist(folder, scratch, "pure", "1.0")
    sdist(folder, scratch, "compiled", "1.0", tag=f"py3-none-linux_{platform.machine()}")
    sdist(folder, scratch, "as_on_a_mac", "1.0", tag="py3-none-macosx_11_0_arm64")
    sdist(folder, scratch, "unbuildable", "1.0", backend="raise OSError('no nvcc')")
    sdist(folder, scratch, "lagging", "2.0", backend="raise SystemExit('no nvcc')")
    wheel(folder, "lagging", "1.0")
    return folder


@pytest.fixture(scope="module")
def index(shelf):
    with serving(index_server(shelf, LOGIN)) as address:
        yield f"http://{LOGIN}@{address}/simple"


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """Its PyTorch is on no index, and lacks a library that it declares, as conda's does."""
    folder = tmp_path_factory.mktemp("image")
    torch = wheel(folder, "torch", "2.1.0+cu128", "numbers-lib>=2", "nvidia-cublas-cu12")
    return Image(folder / "python", torch, wheel(folder, "numbers-lib", "2.0", commands="tool = numbers_lib:main"))


@pytest.fixture
def user(tmp_path, cluster, image, index, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", index)
    return User(tmp_path / "my project", cluster, image)


class User:
    def __init__(self, folder, cluster, image):
        self.folder, self.cluster, self.image, self.notes = folder, cluster, image, cluster.notes

    def write(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())

    def submit(self, files=None, **python):
        """Returns what is added to the image."""
        self.write({"requirements.txt": files} if isinstance(files, str | bytes) else files or {})
        self.notes.said.clear()
        requirements = Requirements(load(self.folder, command="true").requirements, self.folder)
        self.checksum = send_for_python(
            self.cluster.volume, self.notes, requirements, replace(self.image.python, **python)
        )
        return sorted(self.cluster.listing(self.checksum)["files"]) if self.checksum else []

    def refusal(self, files, kind=InvalidJob):
        with pytest.raises(kind) as raised:
            self.submit(files)
        assert len(str(raised.value)) < 900
        return str(raised.value)

    def task(self, script, variables=None, **more):
        return self.cluster.task(script, self.image.variables | (variables or {}), packages=self.checksum, **more)


def test_a_task_gets_what_the_image_lacks_with_its_commands_and_bytecode(user):
    assert user.submit("tool[more]\nbackport\nsmall<3\nmac-only; sys_platform == 'darwin'") == [
        *("backport==1.0", "small==2.0", "tool==1.0")
    ]
    check = "import argparse, os, small, torch; print(torch.about, os.environ['PTH'], os.path.exists(small.__cached__))"
    said = user.task(f'tool; tool-script; python -B -c "{check}"').stdout.splitlines()
    assert said == ["tool 1.0 py3-none-any", "script tool 1.0 py3-none-any", "torch 2.1.0+cu128 py3-none-any ran True"]
    assert LOGIN.partition(":")[2].encode() not in user.cluster.everything()


def test_one_of_many_ranks_and_jobs_builds_the_environment(user):
    user.submit("small")
    with ThreadPoolExecutor() as pool:
        tasks = list(pool.map(lambda job: user.task("python -c 'import small'", job=job), "aabb"))
    assert sum("installing 1 package(s)" in task.stderr for task in tasks) == 1


def test_a_second_submit_needs_neither_index_nor_uv_and_another_sends_only_what_is_new(user, monkeypatch, home):
    user.submit("tool")
    first, blobs = user.checksum, user.cluster.blobs()
    with monkeypatch.context() as notebook:
        notebook.setenv("PIP_INDEX_URL", NOBODY_LISTENS)
        notebook.setitem(sys.modules, "uv", None)
        user.folder = user.folder.rename(home / "elsewhere")
        user.submit()
        assert (user.checksum, user.notes.said, user.cluster.blobs()) == (first, [], blobs)
        with pytest.raises(InvalidJob, match=r"once from your own machine.*--no-requirements"):
            user.submit("small")
    user.submit("tool\nsmall")
    assert "Uploading 1 of 2 packages" in user.notes


@pytest.mark.parametrize(
    ("wanted", "is_met"),
    [
        ("torch>=2  # a comment\n--index-url https://index.test\nsmall; sys_platform == 'win32'", True),
        ("torch==2.2.0", False),
        ("torch\nsmall", False),
        ("torch[more]", False),
        ("torch @ https://index.test/torch.whl", False),
        ("./torch.whl", False),
    ],
)
def test_without_uv_new_requirements_pass_only_if_the_image_meets_them(user, monkeypatch, wanted, is_met):
    monkeypatch.setitem(sys.modules, "uv", None)
    if is_met:
        assert user.submit(wanted) == []
        assert "The image has all" in user.notes
    else:
        with pytest.raises(InvalidJob, match="once from your own machine"):
            user.submit(wanted)


def test_packages_that_the_volume_has_lost_are_sent_again(user):
    user.submit("small")
    blobs = user.cluster.blobs()
    shutil.rmtree(user.cluster.root / ".jobkit/blobs")
    user.submit()
    assert user.cluster.blobs() == blobs


@pytest.mark.parametrize(
    ("requirements", "added"),
    [
        ("torch==2.1.0\nnumbers-lib", []),
        (f"torch==2.1.0 \\\n  --hash=sha256:{'0' * 64}\n  # via vision", []),
        ("vision", ["vision==2.1.0"]),
        ("torch==2.1.0\nnvidia-cublas-cu12==12.0\nsmall==1.0", ["small==1.0"]),
    ],
)
def test_the_images_pytorch_stays_where_it_will_do(user, requirements, added):
    assert user.submit(requirements) == added
    assert "warning" not in user.notes


def test_a_second_pytorch_is_announced_and_wins_over_the_images(user):
    assert user.submit("torch>=2.2") == ["nvidia-cublas-cu12==12.0", "torch==2.2.0"]
    assert "excludes the image's torch 2.1.0+cu128, so a second one, 2.2.0," in user.notes
    assert "torch 2.2.0" in user.task("python -c 'import torch; torch.main()'").stdout


def test_a_pin_that_pytorch_cannot_live_with_is_warned_of(user):
    assert user.submit("numbers-lib==1.0") == ["numbers-lib==1.0"]
    assert "torch needs numbers-lib>=2" in user.notes


@pytest.mark.parametrize(
    ("python", "tag"),
    [
        ({"glibc": 27}, b"py3-none-manylinux_2_17"),
        ({"glibc": 99}, b"py3-none-manylinux_2_28"),
        ({"glibc": None}, b"py3-none-musllinux"),
        ({"glibc": 31, "version": "3.8.10"}, b"cp38-cp38"),
    ],
)
def test_wheels_are_chosen_for_the_image_and_not_for_this_machine(user, python, tag):
    user.submit("native", **python)
    assert b"native 1.0 " + tag in user.cluster.everything()


def committed(folder):
    for command in ("init", "add .", "-c user.name=a -c user.email=a@example.com commit -m change"):
        run("git", *command.split(), cwd=folder)
    return folder


def test_pure_sources_are_built_here_also_from_git(user, tmp_path):
    repository = committed(source_tree(tmp_path / "repository", "forked", "0.5"))
    added = user.submit(f"pure\nlagging\n-e git+{repository.as_uri()}#egg=forked")
    assert added == ["forked==0.5", "lagging==1.0", "pure==1.0"]
    assert "Took lagging 1.0, which has a wheel" in user.notes
    assert str(tmp_path).encode() not in user.cluster.everything()


def test_a_local_package_is_sent_again_when_it_changes(user):
    source_tree(user.folder / "vendor", "vendored", "1.0")
    assert user.submit("./vendor") == ["vendored==1.0"]
    next(user.folder.glob("vendor/*.whl")).unlink()
    wheel(user.folder / "vendor", "vendored", "1.1")
    assert user.submit() == ["vendored==1.1"]


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ("small==1.0\nsmall>=2", "small>=2.*Mend or loosen"),
        ("smal", "smal was not found.*Mend or loosen"),
        ("mac-only", "mac-only.*Choose a version that has a wheel.*Dockerfile"),
        ("compiled", "compiled has no wheel for it, and its source has compiled parts.*Dockerfile"),
        ("unbuildable", "unbuildable has no wheel for it.*does not build.*no nvcc.*Dockerfile"),
        ("as-on-a-mac", "as-on-a-mac has no wheel for it.*Dockerfile"),
        ("torch==2.1.0+cpu", "The image has torch 2.1.0.cu128"),
        (f"small==1.0 --hash=sha256:{'0' * 64}", "Hash mismatch"),
        (
            {"requirements.txt": "-r more/b.txt", "more/b.txt": "\nsmall=1.0=py39"},
            "more/b.txt` at line 2.*small=1.0=py39",
        ),
        ("-r absent.txt", "includes absent.txt, which does not exist"),
        ("-e .", "has no pyproject.toml or setup.py"),
        ({"pyproject.toml": "[project]\nname = "}, "not valid TOML"),
        ({"environment.yml": "dependencies: [python=3.9, pytorch::faiss-gpu>=1]"}, "conda for faiss-gpu,.*Dockerfile"),
        ({"environment.yml": "- a list"}, "not a conda environment"),
    ],
)
def test_what_cannot_be_installed_is_refused_with_a_way_out(user, files, said):
    assert re.search(said, user.refusal(files), re.DOTALL)
    assert not user.cluster.blobs()


def test_an_index_that_does_not_answer_is_no_fault_of_the_requirements(user, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", NOBODY_LISTENS.replace("//", f"//{LOGIN}@"))
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    said = user.refusal("small", Unavailable)
    assert "Check your network" in said
    assert "s3cret" not in said


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_files_are_read_as_people_save_them(user, encoding):
    frozen = "# by Andr\xe9\r\n-c ../pins.txt\r\nsmall @ file:///croot/small_1/work\r\n"
    files = {"requirements.txt": "-r lists/frozen.txt", "lists/frozen.txt": frozen, "pins.txt": "small \\\r\n <2 # old"}
    assert user.submit({name: text.encode(encoding) for name, text in files.items()}) == ["small==1.0"]
    assert "such as small, from files that do not exist" in user.notes


def test_a_conda_file_that_needs_only_pip_is_enough(user):
    file = "name: x\ndependencies:\n- python=3.7\n- pip\n- pip:\n  - small==2.0\n"
    assert user.submit({"environment.yml": file}) == ["small==2.0"]
    assert "asks for Python ==3.7.*" in user.notes


PROJECT = """
[project]
name = "my-model"
version = "0.3"
dependencies = ["tool", "small"]
optional-dependencies.extra = ["backport"]
scripts.train = "my_model:main"
"""


def test_a_project_that_is_a_package_runs_from_the_jobs_own_code(user):
    files = {"pyproject.toml": PROJECT, "requirements.txt": "-e .[extra]"}
    assert user.submit(files) == ["backport==1.0", "my-model==0.3", "small==3.0", "tool==1.0"]
    checksums = set()
    for job in ("first", "mended"):
        text = f"from importlib.metadata import version\ndef main(): print('{job}', version('my-model'))"
        user.submit({"src/my_model/__init__.py": text})
        checksums.add(user.checksum)
        assert (
            user.task(
                "cd /; train", code=user.cluster.volume.upload_snapshot(snapshot(user.folder, user.notes)), job=job
            ).stdout
            == f"{job} 0.3\n"
        )
    assert len(checksums) == 1


def test_a_lock_sets_the_versions_but_brings_no_libraries_of_another_pytorch(user, index, home):
    repository = committed(source_tree(home / "repository", "forked", "0.5"))
    more = f'[dependency-groups]\ndev = ["pure"]\n[tool.uv.sources]\nforked.git = "{repository.as_uri()}"'
    user.write({"pyproject.toml": PROJECT.replace('"small"', '"small", "forked"') + more, "requirements.txt": "stale"})
    pins = [f"--upgrade-package={pin}" for pin in ("small==1.0", "torch==2.1.0", "numbers-lib==3.0")]
    run(find_uv_bin(), "lock", f"--default-index={index}", f"--python={sys.executable}", *pins, cwd=user.folder)
    assert "nvidia-cublas-cu12" in (user.folder / "uv.lock").read_text()
    next(repository.glob("*.whl")).unlink()
    committed(source_tree(repository, "forked", "0.6"))
    assert user.submit() == ["forked==0.5", "my-model==0.3", "numbers-lib==3.0", "small==1.0", "tool==1.0"]


@pytest.mark.parametrize("place", ["pip.conf", "uv.toml", "pyproject.toml", "requirements.txt", "find-links"])
def test_the_users_own_index_settings_are_followed(user, index, shelf, home, monkeypatch, place):
    monkeypatch.setenv("PIP_INDEX_URL", NOBODY_LISTENS)
    files = {"requirements.txt": "small"}
    if place == "pip.conf":
        monkeypatch.delenv("PIP_INDEX_URL")
        monkeypatch.setenv("PIP_CONFIG_FILE", str(home / place))
        wheel(home / "private/small", "small", "0.1")
        (home / "private/small/index.html").write_text('<a href="small-0.1-py3-none-any.whl">small</a>')
        more = f"extra-index-url =\n  {home.as_uri()}/private\n  {home.as_uri()}/missing"
        (home / place).write_text(f"[global]\nindex_url = {NOBODY_LISTENS}\n[install]\nindex-url = {index}\n{more}")
    elif place == "uv.toml":
        (home / ".config/uv").mkdir(parents=True)
        (home / ".config/uv/uv.toml").write_text(f'[[index]]\nurl = "{index}"\ndefault = true')
    elif place == "pyproject.toml":
        files[place] = f'[[tool.uv.index]]\nurl = "{index}"\ndefault = true'
    elif place == "requirements.txt":
        monkeypatch.setenv("LOGIN", LOGIN)
        files[place] = f"-i {index.replace(LOGIN, '${LOGIN}')}\nsmall"
    else:
        shutil.copytree(shelf, user.folder / "wheels")
        files["requirements.txt"] = "--no-index\n--find-links wheels\nsmall"
    assert user.submit(files) == ["small==3.0"]


def test_an_index_is_trusted_by_pips_certificate(user, shelf, home, monkeypatch):
    def certificate(name, *options):
        files = ("-keyout", f"{name}.key", "-out", f"{name}.crt", "-subj", f"/CN={name}")
        key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes")
        run("openssl", "req", "-x509", *key, *files, *options, cwd=home)

    certificate("firm")
    extensions = ("-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE")
    certificate("index", "-CA", "firm.crt", "-CAkey", "firm.key", *extensions)
    server, tls = index_server(shelf, LOGIN), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(home / "index.crt", home / "index.key")
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    with serving(server) as address:
        requirements = f"--index-url https://{LOGIN}@{address}/simple\nsmall"
        assert "certificate" in user.refusal(requirements, Unavailable)
        monkeypatch.setenv("PIP_CERT", str(home / "firm.crt"))
        assert user.submit() == ["small==3.0"]
    user.cluster.volume.upload_snapshot(snapshot(user.folder, user.notes))
    assert LOGIN.encode() not in user.cluster.everything()


HOOKS = "import sys, jobkit_task, small; print(sum(type(it).__module__ == 'sitecustomize' for it in sys.meta_path))"


@pytest.mark.parametrize("start", ["python", "PYTHONPATH=. python", "PYTHONPATH=/src:$PYTHONPATH python"])
def test_the_path_survives_a_scripts_own_pythonpath(user, start):
    user.submit("small")
    assert user.task(f'{start} -c "{HOOKS}"', {"JOBKIT_AUTOSAVE_SECONDS": 600}).stdout == "1\n"


def test_a_job_without_packages_keeps_jobkit_task_too(cluster, tmp_path):
    image = Image(tmp_path / "plain")
    assert cluster.task("PYTHONPATH=. python -c 'import jobkit_task'", image.variables).stderr == ""


def test_a_python_that_cannot_be_written_to_gets_the_packages_and_its_own_sitecustomize(user, tmp_path):
    user.image = Image(tmp_path / "read-only")
    (user.image.site / "sitecustomize.py").write_text("print('own')")
    user.submit("small")
    (tmp_path / "first").mkdir()
    shutil.copy(user.image.site / "sitecustomize.py", tmp_path / "first")
    task = user.task("python -c 'import small; small.main()'", {"PYTHONPATH": tmp_path / "first"}, ownsPython=False)
    assert task.stdout == "own\nsmall 3.0 py3-none-any\n"
    assert not list(user.image.site.glob("*.pth"))


def test_a_python_that_the_job_brings_is_left_alone(user, tmp_path):
    own = Image(tmp_path / "own", wheel(tmp_path, "small", "0.1"))
    (own.bin / "tool").write_text("#!/bin/sh\necho own tool")
    (own.bin / "tool").chmod(0o755)
    user.submit("small\ntool")
    path = {"PATH": f"{own.bin}{os.pathsep}{user.image.variables['PATH']}"}
    task = user.task("tool; python -c 'import jobkit_task, small; small.main()'", path)
    assert task.stdout == "own tool\nsmall 0.1 py3-none-any\n"
