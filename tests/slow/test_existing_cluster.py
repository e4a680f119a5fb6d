"""playbooks/existing_cluster.yml and extra_charts, on a real API server and registry on loopback. No pod runs."""

import json
import socket

import pytest
import yaml

from jobkit_ops.bundle import debian
from jobkit_ops.lab import requirements
from tests.api.control_plane import ControlPlane, free_ports
from tests.support import PROGRAMS, cannot_run, eventually, molecule, run
from tests.upstream import Upstream

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]
# It names no namespace, as many published charts do not.
CONFIG_MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ .Release.Name }}}\ndata: {{ toJson .Values.data }}\n"


class ManagedCluster(ControlPlane):
    """With nothing of ours installed, and with the controller that issues tokens."""

    def start(self):
        self.start_bare()
        self.spawn(
            "controllers",
            self.tools / "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            f"--service-account-private-key-file={self.folder}/accounts.key",
            "--controllers=serviceaccount,serviceaccount-token,clusterrole-aggregation",
            "--leader-elect=false",
            "--secure-port=0",
        )

    def start_registry(self):
        (port,) = free_ports(1)
        run("dpkg-deb", "--extract", *debian.gathered().glob("packages/docker-registry_*.deb"), self.folder)
        storage = {"filesystem": {"rootdirectory": f"{self.folder}/images"}}
        settings = {"version": 0.1, "storage": storage, "http": {"addr": f"127.0.0.1:{port}"}}
        (self.folder / "registry.yml").write_text(yaml.safe_dump(settings))
        (self.folder / ".config/containers").mkdir(parents=True)
        (self.folder / ".config/containers/registries.conf").write_text(
            f'[[registry]]\nlocation = "127.0.0.1:{port}"\ninsecure = true\n'
        )
        self.spawn("registry", self.folder / "usr/bin/docker-registry", "serve", self.folder / "registry.yml")
        eventually(lambda: "listening" in (self.folder / "registry.log").read_text(), "the registry")
        return f"127.0.0.1:{port}"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    if obstacle := requirements.obstacle():
        cannot_run(obstacle)
    folder = tmp_path_factory.mktemp("existing")
    (folder / "chart/templates").mkdir(parents=True)
    (folder / "chart/Chart.yaml").write_text("apiVersion: v2\nname: sample\nversion: 1.2.3\n")
    (folder / "chart/templates/map.yaml").write_text(CONFIG_MAP)
    cluster = ManagedCluster(folder)
    with Upstream() as repository:
        try:
            cluster.start()
            cluster.tool("helm", "package", folder / "chart", "--destination", folder / "repository")
            cluster.tool("helm", "repo", "index", folder / "repository")
            repository.files |= {f"/{file.name}": file.read_bytes() for file in (folder / "repository").iterdir()}
            sources = {
                "from-folder": {"chart": "chart", "early": True},
                "from-repository": {"chart": "sample", "repository": repository.url, "version": "1.2.3"},
            }
            cluster.settings = {
                "existing_cluster_kubeconfig": cluster.kubeconfig,
                "existing_cluster_image_prefix": f"{cluster.start_registry()}/team",
                "existing_cluster_wait": False,
                "extra_charts": [
                    {
                        "name": name,
                        "values": {"data": {"plain": name}},
                        "secret_values": {"data": {"secret": f"secret-of-{name}"}},
                        **source,
                    }
                    for name, source in sources.items()
                ],
            }
            inventory = {"existing_cluster": {"hosts": {"managed": cluster.settings}}}
            (folder / "hosts.yml").write_text(yaml.safe_dump(inventory))
            cluster.env = {"HOME": str(folder), "JOBKIT_CACHE": f"{folder}/kept"}
            yield cluster
        finally:
            cluster.stop()


def play(cluster, *words, check=True, **variables):
    given = [f"--inventory={cluster.folder}/hosts.yml", "--extra-vars", json.dumps(variables), *words]
    result = run(PROGRAMS / "ansible-playbook", "playbooks/existing_cluster.yml", *given, env=cluster.env, check=check)
    assert check or result.returncode != 0
    return " ".join((result.stdout + result.stderr).split())


def kubeconfig_of(url, folder):
    document = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        "clusters": [{"name": "c", "cluster": {"server": url}}],
    }
    (folder / "kubeconfig").write_text(json.dumps(document))
    return str(folder / "kubeconfig")


def test_too_old_a_cluster_is_refused_before_anything_else_is_asked_of_it(cluster, tmp_path):
    with Upstream() as old:
        old.files["/version"] = b'{"major": "1", "minor": "29+", "gitVersion": "v1.29.15-eks-1"}'
        output = play(cluster, check=False, existing_cluster_kubeconfig=kubeconfig_of(old.url, tmp_path))
    assert "runs Kubernetes 1.29, and jobkit needs 1.30 or newer" in output
    assert {path.partition("?")[0] for path, _ in old.requests} == {"/version"}


def test_a_silent_cluster_and_a_missing_class_are_named(cluster, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        silent = kubeconfig_of(f"http://127.0.0.1:{closed.getsockname()[1]}", tmp_path)
        assert "does not answer" in play(cluster, check=False, existing_cluster_kubeconfig=silent)
    assert "has no StorageClass absent" in play(cluster, check=False, cluster_existing_storage_class="absent")


def test_the_scenario_and_then_repairing_and_removing_an_extra_chart(cluster):
    molecule("existing", JOBKIT_EXISTING=str(cluster.folder), **cluster.env)

    def config_maps():
        return cluster.tool("kubectl", "get", "configmaps", "--all-namespaces", "--output=name").stdout

    cluster.tool("kubectl", "delete", "configmap", "from-folder", "--namespace=from-folder")
    charts = [cluster.settings["extra_charts"][0], {"name": "from-repository", "state": "absent"}]
    assert "secret-of" not in play(cluster, "--tags=extra_charts", "--verbose", extra_charts=charts)
    assert "from-folder" in config_maps()
    assert "from-repository" not in config_maps()
