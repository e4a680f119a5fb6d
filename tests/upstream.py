"""A server on loopback with the layout of upstream's sites and registries, and stand-ins for NVIDIA's software."""

import gzip
import hashlib
import io
import json
import re
import tarfile
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from jobkit_ops.bundle import debian
from jobkit_ops.bundle.pins import PINS
from tests.support import run

DOCKER = "application/vnd.docker"
# It records which containers come through it, and hands them to runc.
RUNTIME = '#!/bin/sh\necho "$@" >>/var/log/stand-in-runtime.log\nexec runc "$@"\n'
CTK_ARGUMENTS = "system create-dev-char-symlinks --create-all --load-kernel-modules --create-device-nodes"
CTK = f'#!/bin/sh\n[ "$*" = "{CTK_ARGUMENTS}" ] || exit 1\n'
CTK += "mkdir -p /dev/char && ln -sf ../nvidiactl /dev/char/195:255 && touch /dev/nvidiactl\n"
TOOLKIT_FILES = {
    "usr/bin/nvidia-container-runtime": RUNTIME,
    "usr/bin/nvidia-ctk": CTK,
    "etc/nvidia-container-runtime/config.toml": '[nvidia-container-runtime]\nlog-level = "info"\nmode = "legacy"\n',
}


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def tar_of(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(content), 0o755
            tar.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def make_deb(repository, name, version, files=None, depends=""):
    root = repository / "roots" / name
    control = f"Package: {name}\nVersion: {version}\nArchitecture: amd64\nMaintainer: none\nDescription: Stand-in\n"
    for path, text in {"DEBIAN/control": control + (depends and f"Depends: {depends}\n"), **(files or {})}.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
        (root / path).chmod(0o755)
    (repository / "packages").mkdir(exist_ok=True)
    run("dpkg-deb", "--build", "--root-owner-group", root, repository / "packages" / f"{name}_{version}_amd64.deb")


class Upstream(ThreadingHTTPServer):
    """It also acts as a proxy for the same files, under any host's name."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.requests = {}, []
        # Path -> after how many bytes each of its next replies breaks off.
        self.cuts = defaultdict(list)
        self.honours_ranges = True

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def mirrors(self, url=None):
        sites = [*PINS["upstream"]["sites"], "registry.k8s.io", PINS["nvidia"]["device_plugin"].partition("/")[0]]
        return [f"{site}={url or self.url}/{site}" for site in sites]

    def publish(self, path, content, checksum_suffix):
        self.files[path] = content
        self.files[path + checksum_suffix] = f"{sha256(content)}  {path.rpartition('/')[2]}\n".encode()

    def publish_image(self, reference, layer, architectures=("arm64", "amd64")):
        """In Docker's format, with a list of platforms, as upstream's are."""
        repository, _, tag = reference.rpartition(":")

        def store(kind, media_type, data):
            self.files[f"/v2/{repository}/{kind}/sha256:{sha256(data)}"] = data
            return {"mediaType": f"{DOCKER}.{media_type}", "digest": f"sha256:{sha256(data)}", "size": len(data)}

        listed = []
        for architecture in architectures:
            platform = {"os": "linux", "architecture": architecture}
            config = {**platform, "config": {}, "rootfs": {"type": "layers", "diff_ids": [f"sha256:{sha256(layer)}"]}}
            manifest = {
                "schemaVersion": 2,
                "config": store("blobs", "container.image.v1+json", json.dumps(config).encode()),
                "layers": [store("blobs", "image.rootfs.diff.tar.gzip", gzip.compress(layer, mtime=0))],
            }
            entry = store("manifests", "distribution.manifest.v2+json", json.dumps(manifest).encode())
            listed.append({**entry, "platform": platform})
        self.files[f"/v2/{repository}/manifests/{tag}"] = json.dumps({"schemaVersion": 2, "manifests": listed}).encode()

    def publish_kubernetes(self, tag, programs, images):
        self.files[f"/kubernetes/release/stable-{tag[1:].rpartition('.')[0]}.txt"] = tag.encode()
        for name in ("kubeadm", "kubelet", "kubectl"):
            self.publish(f"/kubernetes/release/{tag}/bin/linux/amd64/{name}", programs[name], ".sha256")
        helm, registry = PINS["upstream"]["helm"], PINS["upstream"]["registry"]
        archive = gzip.compress(tar_of({"linux-amd64/helm": programs["helm"]}), 1, mtime=0)
        self.publish(f"/helm/helm-v{helm}-linux-amd64.tar.gz", archive, ".sha256sum")
        archive = gzip.compress(tar_of({"registry": b"the registry"}), mtime=0)
        self.publish(f"/distribution/v{registry}/registry_{registry}_linux_amd64.tar.gz", archive, ".sha256")
        for reference in images:
            self.publish_image(reference, tar_of({"name": reference.encode()}))

    def publish_nvidia(self, scratch, plugin_files):
        """Returns the fingerprint of the key that signs it."""
        versions = PINS["nvidia"]["packages"]
        parts = [name for name in versions if name not in ("nvidia-container-toolkit", "nvidia-docker2")]
        depends = {"nvidia-container-toolkit": ", ".join(parts), "nvidia-docker2": "nvidia-container-toolkit"}
        for name, version in versions.items():
            make_deb(scratch, name, version, name.endswith("-base") and TOOLKIT_FILES, depends.get(name, ""))
        debian.write_index(scratch)
        folder = "/nvidia/stable/deb/amd64"
        self.files |= {f"{folder}/{file.name}": file.read_bytes() for file in (scratch / "packages").iterdir()}
        self.publish_image(PINS["nvidia"]["device_plugin"], tar_of(plugin_files))

        index = self.files[f"{folder}/Packages"]
        release = f"SHA512:\n {hashlib.sha512(index).hexdigest()} {len(index)} Packages\n"
        gpg = ("gpg", "--homedir", scratch, "--batch", "--passphrase=")
        try:
            run(*gpg, "--quick-generate-key", "Stand-in", "ed25519")
            self.files[f"{folder}/InRelease"] = run(*gpg, "--clear-sign", stdin=release).stdout.encode()
            self.files["/nvidia/gpgkey"] = run(*gpg, "--armor", "--export").stdout.encode()
            return re.search(r"fpr:+(\w+)", run(*gpg, "--list-keys", "--with-colons").stdout)[1]
        finally:
            run("gpgconf", "--homedir", scratch, "--kill", "gpg-agent")


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, path = self.server, unquote(urlsplit(self.path).path)
        server.requests.append((self.path, self.headers["Range"]))
        if path == "/token":
            return self._reply(200, b'{"token": "granted"}')
        if path.startswith("/v2/") and self.headers["Authorization"] != "Bearer granted":
            return self._reply(401, b"", {"WWW-Authenticate": f'Bearer realm="http://{self.headers["Host"]}/token"'})
        if path not in server.files:
            return self._reply(404, b"")
        content, cut = server.files[path], server.cuts[path].pop(0) if server.cuts[path] else None
        if not (self.headers["Range"] and server.honours_ranges):
            return self._reply(200, content, cut=cut)
        rest = content[int(self.headers["Range"].removeprefix("bytes=").rstrip("-")) :]
        return self._reply(206 if rest else 416, rest, cut=cut)

    def _reply(self, status, body, headers=None, cut=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[:cut])

    def log_message(self, *_):
        pass
