import pytest

from jobkit_ops import terraform
from jobkit_ops.system import OpsError


def test_another_module_needs_only_groups():
    hosts = {"one.example.com": {"groups": ["control", "workers"]}}
    assert terraform.inventory({"jobkit_hosts": hosts, "its_own": 1}) == (hosts, {})


@pytest.mark.parametrize(
    ("hosts", "message"),
    [
        (None, "Run `terraform apply`"),
        (["head"], "must be maps"),
        ({"head": {"groups": "control"}}, "needs a list of `groups`"),
        ({"head": {"groups": ["control"], "variables": {"ansible_host": ""}}}, "head has no address"),
    ],
)
def test_outputs_of_the_wrong_shape_are_named(hosts, message):
    with pytest.raises(OpsError, match=message):
        terraform.inventory({"jobkit_hosts": hosts})
