import pytest

from jobkit_ops.lab import requirements
from tests.lab.shell import Lab
from tests.support import cannot_run


def pytest_collection_modifyitems(items):
    """One test builds a lab anew, and the long scenarios end by taking it down."""
    items.sort(key=lambda item: {"test_first_install.py": -1, "test_long_scenarios.py": 1}.get(item.path.name, 0))


@pytest.fixture(scope="session")
def running_lab():
    if obstacle := requirements.obstacle():
        cannot_run(obstacle)
    return Lab()


@pytest.fixture
def lab(running_lab, request):
    """Jobs that appear during a test are removed after it. Beside other tests, only those from its own CLI are."""
    before = {job.name for job in running_lab.client.jobs()}
    running_lab.submitted.clear()
    yield running_lab
    after = {job.name for job in running_lab.client.jobs()}
    if left := after & running_lab.submitted if request.node.get_closest_marker("side_by_side") else after - before:
        running_lab.jobkit("rm", "--force", "--purge", *left)


@pytest.fixture
def lab_cells(lab, tmp_path):
    """Has site.yml divide the lab, by a HiveD config's text or by short-form shares, until the test ends."""

    def apply(config, check=True):
        if isinstance(config, str):
            (tmp_path / "cells.yaml").write_text(config)
            return lab.site("--tags", "scheduler", check=check, scheduler_cells_file=str(tmp_path / "cells.yaml"))
        return lab.site("--tags", "scheduler", check=check, scheduler_virtual_clusters=config)

    yield apply
    apply({})
