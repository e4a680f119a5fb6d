import pytest

from jobkit_ops.lab.layout import LAB
from tests.installs import Install, copy_of_the_source, requirement
from tests.support import refusal


@pytest.mark.parametrize("way", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
@pytest.mark.side_by_side
def test_a_users_install_submits_halts_and_resumes_and_carries_no_ansible(lab, tmp_path, way):
    install = Install(tmp_path / "user", requirement(way, copy_of_the_source(tmp_path / "source")))
    install.halts_and_resumes(lab, LAB / "users/demo.kubeconfig")
    assert "ansible" not in install.run("pip", "list").stdout
    assert "needs the ops extra" in refusal(install.run("jobkit", "cluster", "up", check=False))
