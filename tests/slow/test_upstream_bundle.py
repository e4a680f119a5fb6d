"""A whole bundle from the upstream source, by its command line. The server is on loopback, and kubeadm is real."""

import sys

import pytest

from jobkit_ops.bundle import manifest, packages_source
from jobkit_ops.lab import requirements
from tests.support import cannot_run, run
from tests.upstream import Upstream, tar_of

BUNDLE = (sys.executable, "-m", "jobkit_ops.bundle")
EXTRA = "registry.k8s.io/team/tool:1"


@pytest.mark.slow
def test_it_has_all_that_the_packages_source_gives_and_travels_as_one_file(tmp_path):
    if obstacle := requirements.obstacle():
        cannot_run(obstacle)
    kubeadm = packages_source.tools() / "kubeadm"
    tag = run(kubeadm, "version", "--output=short").stdout.strip().partition("-")[0].partition("+")[0]
    images = run(kubeadm, "config", "images", "list", f"--kubernetes-version={tag}").stdout.split()
    built, file, arrived = (tmp_path / name for name in ("built", "bundle.tar", "arrived"))
    with Upstream() as upstream:
        small = dict.fromkeys(["kubelet", "kubectl", "helm"], b"a program")
        upstream.publish_kubernetes(tag, {"kubeadm": kubeadm.read_bytes(), **small}, images)
        upstream.publish_image(EXTRA, tar_of({}))
        build = (*BUNDLE, "build", "--source=upstream", f"--image={EXTRA}", f"--folder={built}")
        mirrors = {"JOBKIT_MIRRORS": " ".join(upstream.mirrors())}
        assert "InRelease answered 404" in run(*build, env=mirrors, check=False).stderr
        run(*build, "--no-nvidia", *(f"--mirror={mirror}" for mirror in upstream.mirrors()))
        again = run(*BUNDLE, "build", f"--folder={built}", env=mirrors).stderr
        assert f"--source upstream --kubernetes {tag[1:]} --tensorflow --os debian-13 --image {EXTRA}" in again
        assert "assembling" not in again
    run(*BUNDLE, "pack", file, f"--folder={built}")
    assert "files are intact" in run(*BUNDLE, "unpack", file, f"--folder={arrived}").stderr

    facts, usual = (
        manifest.read(arrived),
        packages_source.kubernetes(tag[1:]) | packages_source.platform(tensorflow=True),
    )
    assert facts["images"].keys() == {*usual.images, "team/tool"}
    assert {f"bin/{name}" for name in usual.programs} < facts["files"].keys()
    assert (facts["kubernetes"], list(facts["packages"])) == (tag, ["debian-13"])
