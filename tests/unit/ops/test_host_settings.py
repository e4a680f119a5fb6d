"""What the roles write into hosts' files, and conclude from them."""

import json
import tomllib

import pytest

from jobkit_ops import gpus, systems
from jobkit_ops.system import OpsError
from jobkit_ops.toml_settings import CRI, CRI_IMAGES, CRI_RUNTIME, containerd_overrides, containerd_settings, to_toml
from plugins.modules import host_survey

WANTED = {"root": "", "pause": "ours/pause", "cni_dir": "/cni", "systemd_cgroup": True, "cri": {}, "nvidia": True}


def test_containerd_keeps_its_own_settings_and_gains_the_runtime():
    runtimes = {"runc": {"options": {"NoPivotRoot": True}}, "kata": {"runtime_type": "kata"}}
    existing = {"version": 2, "root": "/data", "plugins": {CRI: {"containerd": {"runtimes": runtimes}}}}
    settings = containerd_settings(existing, WANTED)
    containerd = settings["plugins"][CRI]["containerd"]
    assert (settings["root"], containerd["runtimes"]["kata"]) == ("/data", {"runtime_type": "kata"})
    assert containerd["default_runtime_name"] == "nvidia"
    assert containerd["runtimes"]["nvidia"]["options"] == {
        "BinaryName": "/usr/bin/nvidia-container-runtime",
        "NoPivotRoot": True,
        "SystemdCgroup": True,
    }
    written = tomllib.loads(to_toml(settings))
    assert containerd_settings(written, WANTED) == written
    assert containerd_settings(written, WANTED | {"nvidia": False}) == written


@pytest.mark.parametrize(("version", "table"), [(2, CRI), (3, CRI_IMAGES)])
def test_a_pulled_image_is_flushed_unless_the_hosts_file_says_otherwise(version, table):
    assert containerd_settings({"version": version}, WANTED)["plugins"][table]["image_pull_with_sync_fs"] is True
    existing = {"version": version, "plugins": {table: {"image_pull_with_sync_fs": False}}}
    assert containerd_settings(existing, WANTED)["plugins"][table]["image_pull_with_sync_fs"] is False


def test_dockers_package_of_containerd_gets_its_cri_back():
    assert containerd_settings({"disabled_plugins": ["cri", "zfs"]}, WANTED)["disabled_plugins"] == ["zfs"]


def test_containerd_2_gets_the_tables_of_version_3():
    existing = {"version": 3, "plugins": {CRI_RUNTIME: {"cni": {"bin_dirs": ["/opt/cni/bin"]}}}}
    settings = containerd_settings(existing, WANTED)
    assert settings["plugins"].keys() == {CRI_RUNTIME, CRI_IMAGES}
    assert settings["plugins"][CRI_IMAGES]["pinned_images"] == {"sandbox": "ours/pause"}
    assert settings["plugins"][CRI_RUNTIME]["cni"] == {
        "bin_dirs": ["/cni", "/opt/cni/bin"],
        "conf_dir": "/etc/cni/net.d",
    }
    assert containerd_settings(settings, WANTED) == settings


@pytest.mark.parametrize(
    ("existing", "message"),
    [
        ({"plugins": {"cri": {}}}, "version 1"),
        ({"version": 2, "plugins": {CRI: {"registry": {"mirrors": {"a.test": {}}}}}}, "hosts.toml"),
    ],
)
def test_a_file_that_containerd_would_refuse_after_the_merge_is_left_alone(existing, message):
    with pytest.raises(OpsError, match=message):
        containerd_settings(existing, WANTED)


def test_an_import_that_hides_our_settings_is_found():
    settings = containerd_settings({}, WANTED)
    assert containerd_overrides(settings, to_toml(settings)) == []
    dump = to_toml({"plugins": {CRI: {"enable_cdi": True}}})
    assert containerd_overrides(settings, dump) == ["registry.config_path", "containerd.runtimes"]


@pytest.mark.parametrize(
    ("release", "names"),
    [
        ("debian-13", ["docker.io|docker-ce", "docker-cli|docker-ce-cli", "age"]),
        ("debian-12", ["docker.io|docker-ce", "age"]),
        ("rocky-9.6", ["docker-ce", "docker-ce-cli", "age"]),
    ],
)
def test_packages_have_each_systems_names(release, names):
    assert systems.package_names(["docker.io|docker-ce", "docker-cli|docker-ce-cli", "age"], release) == names


@pytest.mark.parametrize(
    ("products", "label"),
    [
        (["NVIDIA A100-SXM4-80GB"] * 8, "NVIDIA-A100-SXM4-80GB"),
        (["NVIDIA TITAN X (Pascal)"], "NVIDIA-TITAN-X-Pascal"),
        (["NVIDIA T400", "Tesla T4", "Tesla T4"], "Tesla-T4"),
    ],
)
def test_a_product_becomes_a_label(products, label):
    assert gpus.product_label(products) == label


@pytest.mark.parametrize(
    ("hook", "cgroup", "devices", "loses"),
    [
        ("nvidia-container-runtime-hook", "system.slice:docker:abc", [], True),
        ("nvidia-container-runtime-hook", "system.slice:docker:abc", ["/dev/nvidia0"], False),
        ("nvidia-container-runtime-hook", "/docker/abc", [], False),
        ("nvidia-cdi-hook", "system.slice:docker:abc", [], False),
    ],
)
def test_which_containers_a_reload_would_rob_of_their_gpus(hook, cgroup, devices, loses):
    linux = {"cgroupsPath": cgroup, "devices": [{"path": path} for path in devices]}
    specification = {"hooks": {"prestart": [{"path": f"/usr/bin/{hook}"}]}, "linux": linux}
    assert host_survey.loses_gpus(json.dumps(specification)) is loses
