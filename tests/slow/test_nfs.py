import pytest

from jobkit_ops.lab import requirements
from tests.support import cannot_run, molecule


@pytest.mark.slow
@pytest.mark.timeout(2400)
def test_the_nfs_scenario():
    if obstacle := requirements.obstacle():
        cannot_run(obstacle)
    molecule("nfs")
