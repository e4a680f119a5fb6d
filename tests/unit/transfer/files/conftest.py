import pytest

from tests.local_services import Cluster, serving


@pytest.fixture
def cluster(tmp_path):
    """A real file service on loopback. Its user has the jobs in `jobs`, whose tasks are writing `held`."""
    cluster = Cluster(tmp_path / "volume", None)
    cluster.jobs, cluster.held = [], {}
    cluster.volume.jobs = lambda: cluster.jobs
    cluster.volume.open_for_writing = lambda _: cluster.held
    with serving(cluster.server):
        yield cluster


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in ("XDG_STATE_HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    return home
