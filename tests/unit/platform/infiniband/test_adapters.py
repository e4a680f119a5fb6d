import pytest

from jobkit_platform.infiniband.adapters import usable_devices
from tests.hardware import adapter, lay_out

UNUSABLE = adapter(0, "Ethernet") | adapter(1, state="1: DOWN") | adapter(2, state="2: INIT") | adapter(3, vpd="SW_MNG")


@pytest.mark.parametrize(
    ("files", "names"),
    [({}, []), (UNUSABLE, []), (UNUSABLE | adapter(4) | adapter(5), ["uverbs4", "uverbs5", "rdma_cm"])],
)
def test_only_active_infiniband_ports_are_offered(tmp_path, files, names):
    assert usable_devices(lay_out(tmp_path, files)) == [f"/dev/infiniband/{name}" for name in names]
