import pytest

from tests.support import molecule


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_the_gpu_scenario(running_lab):
    molecule("gpus")
