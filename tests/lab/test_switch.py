import pytest

from jobkit_ops.lab.layout import GATEWAY, hardware_address

pytestmark = pytest.mark.side_by_side


def test_the_labs_switch_has_an_address_that_no_lost_host_takes_with_it(running_lab):
    assert hardware_address(GATEWAY) in running_lab.ssh("control1", f"ip neighbour show {GATEWAY}")
