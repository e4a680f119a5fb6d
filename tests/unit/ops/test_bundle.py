import hashlib
import os
from dataclasses import replace

import pytest

from jobkit_ops.bundle import assemble, conda, manifest
from jobkit_ops.bundle.cache import built
from jobkit_ops.system import OpsError


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("JOBKIT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_damage_is_named_even_when_size_and_time_are_kept(tmp_path):
    for name in ("sound", "damaged", "missing"):
        (tmp_path / name).write_text("content")
    manifest.write(tmp_path, {})
    manifest.verify(tmp_path)
    before = (tmp_path / "damaged").stat()
    while (tmp_path / "damaged").stat().st_ctime_ns == before.st_ctime_ns:
        (tmp_path / "damaged").write_text("cOntent")
    os.utime(tmp_path / "damaged", ns=(before.st_atime_ns, before.st_mtime_ns))
    (tmp_path / "missing").unlink()
    with pytest.raises(OpsError) as error:
        manifest.verify(tmp_path)
    assert [line.split(":")[0] for line in str(error.value).splitlines()[:-1]] == [
        f"{tmp_path}/damaged is damaged",
        f"{tmp_path}/missing is missing.",
    ]


def test_a_cached_download_is_checked_against_its_pin(cache):
    file = cache / "conda/noarch/a-1-0.conda"
    file.parent.mkdir(parents=True)
    file.write_bytes(b"whole")
    pins = {"noarch/a-1-0.conda": hashlib.sha256(b"whole").hexdigest()}
    assert conda.fetch(pins) == [file]
    file.write_bytes(b"who")
    with pytest.raises(OpsError, match=f"{file} is damaged"):
        conda.fetch(pins)


def test_a_build_runs_once_for_its_inputs_and_an_interrupted_one_does_not_count():
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        built("part", 1, interrupted)
    folder = built("part", 1, lambda folder: (folder / "whole").touch())
    assert built("part", 1, interrupted) == folder
    assert list(manifest.read(folder)["files"]) == ["whole"]


def test_a_folder_that_is_not_a_bundle_is_never_replaced(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(OpsError, match="not a bundle"):
        assemble.build(tmp_path, assemble.Choices())


def test_a_build_keeps_what_the_bundle_was_built_with(tmp_path):
    added = ("images.example.com/cuda:12",)
    facts = {"packages": {"debian-12": {}, "nvidia": {}}, "images": {}, "added_images": added}
    manifest.write(tmp_path, {"source": "upstream", "kubernetes": "v1.34.2", **facts})
    earlier = assemble.Choices("upstream", "1.34.2", ("debian-12",), nvidia=True, images=added, cuda=True)
    assert assemble.Choices.beside(tmp_path, {}) == earlier
    assert assemble.Choices.beside(tmp_path, {"source": "upstream"}) == earlier
    assert assemble.Choices.beside(tmp_path, {"kubernetes": "1.35"}) == replace(earlier, kubernetes="1.35")
    newer, other = ("images.example.com/cuda:13",), ("images.example.com/tool:1",)
    assert assemble.Choices.beside(tmp_path, {"images": newer}).images == newer
    assert assemble.Choices.beside(tmp_path, {"images": other}).images == added + other
    assert assemble.Choices.beside(tmp_path, {}, fresh=True) == assemble.Choices()


def test_the_cuda_images_follow_nvidias_parts_unless_they_are_chosen(tmp_path):
    def has_cuda(**given):
        return assemble.Choices.beside(tmp_path, given).cuda

    assert [has_cuda(), has_cuda(nvidia=True), has_cuda(cuda=True)] == [False, True, True]
    assert has_cuda(source="upstream")
    assert not has_cuda(source="upstream", nvidia=False) and not has_cuda(source="upstream", cuda=False)
    facts = {"source": "upstream", "kubernetes": "v1.34.2", "packages": {"nvidia": {}}, "images": {}}
    manifest.write(tmp_path, {**facts, "cuda": False})
    assert [has_cuda(), has_cuda(nvidia=True), has_cuda(cuda=True)] == [False, False, True]


def test_a_bundle_for_real_servers_takes_nothing_over_from_the_labs(tmp_path):
    manifest.write(tmp_path, {"source": "packages", "kubernetes": "v1.34.3", "packages": {}, "images": {}})
    assert assemble.Choices.beside(tmp_path, {}).kubernetes == "1.34"
    expected = assemble.Choices("upstream", nvidia=True, tensorflow=True, cuda=True)
    assert assemble.Choices.beside(tmp_path, {"source": "upstream"}) == expected
