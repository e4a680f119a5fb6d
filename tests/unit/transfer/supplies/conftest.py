import os

import pytest

from jobkit_ops.bundle import layers
from tests.local_services import Cluster, serving


@pytest.fixture(scope="session")
def runtime(tmp_path_factory):
    """The supervisor and jobkit_task, laid out as in the bundle."""
    layers.platform_code(root := tmp_path_factory.mktemp("runtime"))
    return root / layers.RUNTIME


@pytest.fixture
def cluster(tmp_path, runtime):
    cluster = Cluster(tmp_path / "volume", runtime)
    with serving(cluster.server):
        yield cluster


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """The user has no settings but those that a test gives them."""
    for name in os.environ:
        if name.startswith(("PIP_", "UV_", "HF_", "XDG_", "SSL_")) or name.lower().endswith(("_proxy", "_ca_bundle")):
            monkeypatch.delenv(name)
    (home := tmp_path / "home").mkdir()
    for name, value in {"HOME": home, "XDG_CONFIG_DIRS": home / "system", "PIP_CONFIG_FILE": os.devnull}.items():
        monkeypatch.setenv(name, str(value))
    return home
