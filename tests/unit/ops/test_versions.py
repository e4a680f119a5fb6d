"""Which bundle, Kubernetes and containerd go together, and what kubeadm is told."""

import pytest

from jobkit import __version__
from jobkit_ops import kubeadm, versions
from jobkit_ops.bundle import assemble, manifest
from jobkit_ops.system import OpsError

DEBIAN = "containerd github.com/containerd/containerd 1.7.24~ds1 1.7.24~ds1-6+deb13u1"
DOCKERS_1, DOCKERS_2 = "containerd containerd.io 1.7.27 05044ec0", "containerd containerd.io v2.1.5 fcd43222"


def bundle(kubernetes, containerd="1.7.24~ds1-6", built_by=__version__, files=("bin/cni-plugins.tar",)):
    packages = {"ubuntu-24.04": {"containerd": containerd, "runc": "1.3.0-0ubuntu2", "age": "1.1.1-1"}}
    return {"kubernetes": kubernetes, "packages": packages, "images": {"jobkit": {"tag": built_by}}, "files": files}


@pytest.mark.parametrize(
    ("kubernetes", "bundled", "reported", "is_replaced", "advice"),
    [
        ("v1.37.2", "1.6.20~ds1-1", DEBIAN, False, None),
        ("v1.38.0", "1.7.24~ds1-6", "", False, "older --kubernetes"),
        ("v1.38.0", "1.7.28-0ubuntu1", DEBIAN, True, "not 1.7.28"),
        ("v1.38.0", "2.1.3-0ubuntu3", "", False, None),
        ("v1.38.0", "2.1.3-0ubuntu3", DEBIAN, True, None),
        ("v1.38.0", "2.1.3-0ubuntu3", DEBIAN, False, "jobkit cluster upgrade"),
        ("v1.38.0", "2.1.3-0ubuntu3", DOCKERS_1, False, "Upgrade containerd on this host"),
        ("v1.40.1", "1.7.24~ds1-6", DOCKERS_2, False, None),
        (
            "v1.34.3",
            "1.7.24~ds1-6",
            "containerd github.com/containerd/containerd 1.5.9-0ubuntu3",
            False,
            "1.6 or newer",
        ),
    ],
)
def test_a_host_is_judged_by_the_containerd_that_it_will_have(kubernetes, bundled, reported, is_replaced, advice):
    obstacle = versions.host_obstacle(bundle(kubernetes, bundled), "ubuntu-24.04", reported, is_replaced)
    assert advice in obstacle if advice else not obstacle


def test_the_builder_refuses_a_kubernetes_that_a_systems_containerd_cannot_serve():
    with pytest.raises(OpsError, match=r"1.38 needs containerd 2.0 or newer, not 1.7.24.*debian-13"):
        assemble.Choices("upstream", "1.38").check()


def test_only_engines_that_the_bundle_has_are_upgraded_and_dockers_own_are_kept():
    assert versions.engine_packages(bundle("v1.34.3"), "ubuntu-24.04") == [
        "containerd>=1.7.24~ds1-6|containerd.io",
        "runc>=1.3.0-0ubuntu2|containerd.io",
    ]


def test_a_bundle_of_an_earlier_release_is_refused_with_the_way_to_renew_it():
    assert not manifest.obstacle(bundle("v1.34.3"))
    assert "built by jobkit 0.1.0" in manifest.obstacle(bundle("v1.34.3", built_by="0.1.0", files=()))
    assert manifest.BUILD in manifest.obstacle(bundle("v1.34.3", files=()))


def test_a_join_command_becomes_a_configuration_with_the_inventorys_patience():
    command = "kubeadm join api.test:6443 --token abcdef.0123456789abcdef --discovery-token-ca-cert-hash sha256:00ff \n"
    joining = kubeadm.join_configuration(command, "gpu1", "900")
    assert joining["discovery"]["bootstrapToken"] == {
        "apiServerEndpoint": "api.test:6443",
        "token": "abcdef.0123456789abcdef",
        "caCertHashes": ["sha256:00ff"],
    }
    assert set(joining["timeouts"].values()) == {"900s"}
    assert kubeadm.timeouts(5)["upgradeManifests"] == "300s"
