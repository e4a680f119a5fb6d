"""The upstream source and the carried bundle, against a server on loopback."""

import json
import os
import random
import socket

import pytest

from jobkit_ops.bundle import assemble, carry, download, manifest, mirrors, nvidia, pull, upstream_source
from jobkit_ops.bundle.pins import PINS
from jobkit_ops.system import OpsError
from tests.support import run
from tests.upstream import Upstream, sha256, tar_of

LARGE = random.Random(0).randbytes(10 * download.CHUNK_BYTES)
IMAGES = ["registry.k8s.io/kube-apiserver:v1.34.9", "registry.k8s.io/coredns/coredns:v1.12.1"]
PROGRAMS = {
    "kubeadm": f"#!/bin/sh\necho {' '.join(IMAGES)}\n".encode(),
    **{name: name.encode() for name in ("kubelet", "kubectl", "helm")},
}
KUBELET = "/kubernetes/release/v1.34.9/bin/linux/amd64/kubelet"


@pytest.fixture(autouse=True)
def upstream(tmp_path, monkeypatch):
    kept = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    monkeypatch.setattr(os, "environ", kept | {"JOBKIT_CACHE": str(tmp_path / "cache"), "JOBKIT_MIRRORS": ""})
    monkeypatch.setattr(download, "PAUSES", (0, 0))
    with Upstream() as server:
        server.files["/large"] = LARGE
        server.publish_kubernetes("v1.34.9", PROGRAMS, IMAGES)
        mirrors.configure(server.mirrors(), None)
        yield server


@pytest.fixture
def bundle(tmp_path):
    assemble.write(tmp_path / "bundle", "upstream", upstream_source.kubernetes("1.34"))
    return tmp_path / "bundle"


def fetch_large(upstream):
    return download.file(f"{upstream.url}/large", sha256(LARGE)).read_bytes()


def test_a_bundle_has_the_newest_patch_and_records_what_upstream_published(bundle):
    facts = manifest.verify(bundle)
    assert facts["kubernetes"] == "v1.34.9"
    assert {name: image["tag"] for name, image in facts["images"].items()} == {
        "kube-apiserver": "v1.34.9",
        "coredns": "v1.12.1",
    }
    assert (bundle / "bin/helm").read_bytes() == b"helm"
    assert facts["downloads"][KUBELET[1:]] == facts["files"]["bin/kubelet"] == sha256(b"kubelet")
    settings, layer = (bundle / "images/blobs/sha256" / blob for blob in facts["images"]["coredns"]["blobs"][1:])
    assert json.loads(settings.read_text())["architecture"] == "amd64"
    assert run("tar", "--extract", "--to-stdout", "--file", layer).stdout == IMAGES[1]


def test_a_second_build_downloads_and_rewrites_nothing(upstream, bundle, capsys):
    capsys.readouterr()
    assemble.write(bundle, "upstream", upstream_source.kubernetes("1.34.9"))
    assert capsys.readouterr().err == ""


def test_a_broken_download_goes_on_from_where_it_stopped(upstream):
    upstream.cuts["/large"] = [2 * download.CHUNK_BYTES] * 4
    assert fetch_large(upstream) == LARGE
    assert [asked for _, asked in upstream.requests] == [None] + [
        f"bytes={n * download.CHUNK_BYTES}-" for n in (2, 4, 6, 8)
    ]


def test_the_next_run_goes_on_from_where_the_last_gave_up(upstream):
    upstream.cuts["/large"] = [download.CHUNK_BYTES, 0, 0, 0]
    with pytest.raises(OpsError, match="The next run goes on"):
        fetch_large(upstream)
    assert fetch_large(upstream) == LARGE
    assert upstream.requests[-1] == ("/large", f"bytes={download.CHUNK_BYTES}-")


def test_a_server_that_cannot_resume_is_read_again_from_the_start(upstream):
    upstream.honours_ranges, upstream.cuts["/large"] = False, [download.CHUNK_BYTES]
    assert fetch_large(upstream) == LARGE


@pytest.mark.parametrize(
    ("suffix", "content"), [(".part", b"rubbish"), (".part", LARGE * 2), ("", b"rubbish")], ids=range(3)
)
def test_damage_in_the_cache_is_mended(upstream, tmp_path, suffix, content):
    (tmp_path / "cache/downloads").mkdir(parents=True)
    (tmp_path / "cache/downloads" / f"{sha256(LARGE)}{suffix}").write_bytes(content)
    assert fetch_large(upstream) == LARGE


@pytest.mark.parametrize(
    ("path", "content", "message"),
    [
        (KUBELET, b"tampered", "kubelet differs from its published checksum"),
        (f"{KUBELET}.sha256", b"<html>Please log in</html>", "not a checksum. A proxy"),
        ("/kubernetes/release/stable-1.34.txt", b"<html>", "names no release of 1.34"),
        ("/v2/registry.k8s.io/kube-apiserver/manifests/v1.34.9", b"<html>", "not an image's manifest"),
    ],
)
def test_a_wrong_file_is_refused(upstream, path, content, message):
    upstream.files[path] = content
    with pytest.raises(OpsError, match=message):
        upstream_source.kubernetes("1.34")


@pytest.mark.parametrize(("kind", "message"), [("blobs", "published checksum"), ("manifests", "from its digest")])
def test_a_tampered_image_is_refused(upstream, kind, message):
    upstream.files |= {path: data + b" " for path, data in upstream.files.items() if f"/{kind}/sha256:" in path}
    with pytest.raises(OpsError, match=message):
        pull.image(IMAGES[0])


def test_an_image_for_another_processor_is_refused(upstream):
    upstream.publish_image("registry.k8s.io/arm:1", tar_of({}), architectures=["arm64"])
    with pytest.raises(OpsError, match="not built for linux/amd64"):
        pull.image("registry.k8s.io/arm:1")


def test_a_missing_version_is_named_without_the_mirrors_password(upstream, capsys):
    mirrors.configure(upstream.mirrors(upstream.url.replace("//", "//me:secret@")), None)
    with pytest.raises(OpsError, match=r"v1\.34\.99/.* answered 404") as error:
        upstream_source.kubernetes("1.34.99")
    assert "secret" not in str(error.value) + capsys.readouterr().err


def test_every_download_goes_through_the_proxy(upstream):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        unreachable = f"http://127.0.0.1:{closed.getsockname()[1]}"
        mirrors.configure(upstream.mirrors(unreachable), None)
        with pytest.raises(OpsError, match="give --proxy"):
            upstream_source.kubernetes("1.34")
        mirrors.configure([], upstream.url)
        assert "coredns" in upstream_source.kubernetes("1.34").images
    assert all(path.startswith(unreachable) for path, _ in upstream.requests)


@pytest.mark.parametrize(("mirror", "message"), [("hlem=http://127.0.0.1", "NAME=URL"), ("helm=nearby", "http://")])
def test_a_misspelt_mirror_is_refused(mirror, message):
    with pytest.raises(OpsError, match=message):
        mirrors.configure([mirror], None)


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"kubernetes": "latest"}, "Write it like 1.34"),
        ({"kubernetes": "1.29", "source": "upstream"}, "need Kubernetes 1.33 or newer"),
        ({"kubernetes": "1.35"}, "For 1.35, use --source upstream"),
        ({"images": ("busybox",)}, "not a full image name"),
    ],
)
def test_an_impossible_choice_is_refused(choice, message):
    with pytest.raises(OpsError, match=message):
        assemble.Choices(**choice).check()


def test_nvidias_packages_are_taken_only_on_the_word_of_the_pinned_key(upstream, tmp_path_factory, monkeypatch):
    key = upstream.publish_nvidia(tmp_path_factory.mktemp("gpg"), {})
    with pytest.raises(OpsError, match="not signed by NVIDIA's key"):
        nvidia.parts()
    monkeypatch.setitem(PINS["nvidia"], "key", key)
    parts = nvidia.parts()
    assert json.loads((parts.repositories["nvidia"] / "versions.json").read_text()) == PINS["nvidia"]["packages"]
    assert list(parts.images) == ["nvidia-device-plugin"]
    upstream.files["/nvidia/stable/deb/amd64/Packages"] += b"\n"
    with pytest.raises(OpsError, match="not the one that NVIDIA signed"):
        nvidia.parts()
    signed = "/nvidia/stable/deb/amd64/InRelease"
    upstream.files[signed] = upstream.files[signed].replace(b"Packages", b"Parcels")
    with pytest.raises(OpsError, match="not signed by NVIDIA's key"):
        nvidia.parts()


def test_a_bundle_travels_as_one_file(bundle, tmp_path):
    assert carry.pack(bundle, tmp_path / "file") == sha256((tmp_path / "file").read_bytes())
    carry.unpack(tmp_path / "file", tmp_path / "arrived")
    assert manifest.verify(tmp_path / "arrived") == manifest.verify(bundle)
    assert os.access(tmp_path / "arrived/bin/kubelet", os.X_OK)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: data.replace(b"the registry", b"the regisTry"),
        lambda _: b"text",
    ],
    ids=["cut short", "altered", "no archive"],
)
def test_a_damaged_file_leaves_the_old_bundle(bundle, tmp_path, damage):
    file, before = tmp_path / "file", manifest.verify(bundle)
    carry.pack(bundle, file)
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(OpsError, match="not a whole bundle"):
        carry.unpack(file, bundle)
    assert manifest.verify(bundle) == before
    assert not list(tmp_path.glob(".partial-*"))
