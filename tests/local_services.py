"""A package index, an image, a file service and a task, all real and all on this machine."""

import base64
import hashlib
import io
import json
import os
import sys
import tarfile
import threading
import venv
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlencode

import urllib3

from jobkit.api import Api
from jobkit.client import Progress
from jobkit_platform.common.portable.storage import blob_path
from jobkit_platform.files import volume as stored
from jobkit_platform.files.server import FileServer
from jobkit_transfer.supplies import probe
from jobkit_transfer.supplies.python import ImagePython
from jobkit_transfer.volume import Volume
from tests.support import run

# What a task's supervisor does about supplies, and no more.
TASK = """
import json, os, sys
sys.path.append(sys.argv[1])
from jobkit_platform.supervisor import code, settings, supplies
given, environment = settings.Settings(json.loads(sys.argv[2]), ""), dict(os.environ)
if given.code:
    code.unpack_once(given.volume, given.code, given.working_dir)
    os.chdir(given.working_dir)
supplies.prepare(given, environment, lambda note: print(note, file=sys.stderr))
supplies.apply(environment, given)
os.execve("/bin/sh", ["sh", "-ec", sys.argv[3]], environment)
"""
# A build backend that needs nothing from an index. It hands over the wheel that lies beside it.
BACKEND = """
import glob, shutil
def build_wheel(folder, *_, **__):
    (name,) = glob.glob("*.whl")
    shutil.copy(name, folder)
    return name
"""
BUILD_SYSTEM = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


def wheel(folder, name, version, *requires, tag="py3-none-any", files=None, commands=""):
    module = name.replace("-", "_")
    info = f"{module}-{version}.dist-info"
    headers = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {it}" for it in requires)]
    headers += ["Provides-Extra: more"] * any("extra" in it for it in requires)
    contents = {
        f"{module}/__init__.py": f"about = '{name} {version} {tag}'\ndef main(): print(about)\n",
        f"{info}/METADATA": "\n".join(["Metadata-Version: 2.1", *headers, ""]),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{commands}\n",
        **(files or {}),
    }
    contents[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in (*contents, f"{info}/RECORD"))
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(file := folder / f"{module}-{version}-{tag}.whl", "w") as archive:
        for path, text in contents.items():
            entry = zipfile.ZipInfo(path)
            entry.external_attr = 0o100755 << 16 if "/scripts/" in path else 0o100644 << 16
            archive.writestr(entry, text)
    return file


def source_tree(folder, name, version, backend=BACKEND, **options):
    wheel(folder, name, version, **options)
    (folder / "backend.py").write_text(backend)
    (folder / "pyproject.toml").write_text(BUILD_SYSTEM)
    return folder


def sdist(index, scratch, name, version, **options):
    with tarfile.open(index / f"{name}-{version}.tar.gz", "w:gz") as archive:
        archive.add(source_tree(scratch / f"{name}-{version}", name, version, **options), f"{name}-{version}")


@contextmanager
def serving(server):
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    try:
        yield f"127.0.0.1:{server.server_address[1]}"
    finally:
        server.shutdown()
        server.server_close()


class Replies(BaseHTTPRequestHandler):
    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *_):
        pass


def index_server(folder, login):
    class Index(Replies):
        def do_GET(self):
            kind, name = self.path.strip("/").split("/")[-2:]
            if self.headers["Authorization"] != f"Basic {base64.b64encode(login.encode()).decode()}":
                return self.reply(401)
            if kind == "files":
                return self.reply(200, (folder / name).read_bytes())
            files = sorted(folder.glob(f"{name.replace('-', '_')}-[0-9]*"))
            page = "".join(f'<a href="/files/{file.name}">{file.name}</a>' for file in files)
            return self.reply(200 if files else 404, page.encode(), Content_Type="text/html")

    return ThreadingHTTPServer(("127.0.0.1", 0), Index)


class Image:
    def __init__(self, folder, *wheels):
        venv.create(folder, symlinks=True)
        self.bin, (self.site,) = folder / "bin", folder.glob("lib/*/site-packages")
        for file in wheels:
            zipfile.ZipFile(file).extractall(self.site)
        run(self.bin / "python", "-Ic", Path(probe.__file__).read_text(), folder / "answer", env=self.variables)
        self.python = ImagePython(**json.loads((folder / "answer").read_text()))

    @property
    def variables(self):
        return {"PATH": f"{self.bin}:/usr/bin:/bin", "PYTHONPATH": ""}


class Notes(Progress):
    def __init__(self):
        self.said = []

    def note(self, message):
        self.said.append(message)

    def step(self, description, total_bytes=None):
        self.said.append(description)
        return super().step(description, total_bytes)

    def __contains__(self, text):
        return any(text in line for line in self.said)


class StraightToTheFileService(Api):
    """It leaves out the API server's proxy."""

    namespace = "user-test"

    def __init__(self, address):
        self._address = address

    def secret(self, *_):
        return "token"

    def _send_once(self, method, path, query, body, headers):
        url = f"http://{self._address}{path.partition('/proxy')[2]}?{urlencode(query or {})}"
        forwarded = {name: value for name, value in headers.items() if name != "Connection"}
        return urllib3.request(method, url, body=body, headers=forwarded, preload_content=False)


class Cluster:
    def __init__(self, root, runtime):
        self.root, self._runtime, self.notes = root, runtime, Notes()
        root.mkdir()
        self.server = FileServer(("127.0.0.1", 0), stored.ServedVolume(root), "token")
        self.volume = Volume(StraightToTheFileService(f"127.0.0.1:{self.server.server_port}"), self.notes)

    def listing(self, checksum):
        return json.loads(blob_path(self.root, checksum).read_text())

    def blobs(self):
        return {path.name: path.read_bytes() for path in self.root.glob(".jobkit/blobs/*/*")}

    def everything(self):
        """All that is on the volume, also inside archives."""
        found = [path.read_bytes() for path in self.root.rglob("*") if path.is_file()]
        archives = [zipfile.ZipFile(io.BytesIO(data)) for data in found if data.startswith(b"PK")]
        return b"".join([*found, *(archive.read(name) for archive in archives for name in archive.namelist())])

    def task(self, script, variables, code=None, job="job", **supplies):
        supplies = {"view": str(self.root / ".jobkit"), "ownsPython": True} | supplies
        settings = {"volume": str(self.root), "folder": job, "task": "worker-0", "attempt": 1, "code": code}
        settings = json.dumps(settings | {"supplies": supplies})
        variables = {"HOME": str(self.root.with_name("task-home")), **variables}
        words = [f"{name}={value}" for name, value in variables.items()]
        return run("env", "-i", *words, sys.executable, "-ISc", TASK, self._runtime, settings, script, cwd=os.sep)


def sha256(data):
    return hashlib.sha256(data).hexdigest()
