import pytest


@pytest.mark.parametrize(
    ("name", "on"), [("backup", True), ("copy-backups", True), ("renew-certificates", True), ("clean-registry", False)]
)
def test_backups_and_renewal_are_scheduled_and_the_clean_up_is_not(control, name, on):
    state = control.check_output(f"systemctl show --property=ActiveState,UnitFileState jobkit-{name}.timer").split()
    assert ("ActiveState=active" in state, "UnitFileState=enabled" in state) == (on, on)


def test_the_timers_program_reads_the_certificates_and_the_registry(control):
    assert control.check_output("jobkit-maintenance renew-certificates").count("not due") == 2
    assert "no image to remove" in control.check_output("jobkit-maintenance clean-registry --dry-run")


def test_only_root_can_read_the_backups(control):
    folder = control.file("/mnt/shared/jobkit-backups")
    assert (folder.user, folder.mode) == ("root", 0o700)


def test_the_control_host_reaches_the_copy_on_another_host(control):
    assert control.check_output("jobkit-maintenance copy-backups").startswith("worker1 has a copy")
