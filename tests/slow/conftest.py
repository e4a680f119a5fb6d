import pytest

from jobkit_ops.lab import control, requirements
from tests.support import cannot_run


@pytest.fixture(scope="module")
def lab_is_ours():
    """Whatever lab the module's tests start is taken down after them."""
    if obstacle := requirements.obstacle():
        cannot_run(obstacle)
    yield
    control.down()


@pytest.fixture
def bare_lab(lab_is_ours):
    control.down()
    control.up()
