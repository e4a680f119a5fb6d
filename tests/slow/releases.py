"""An operator with no clone, who provisions the lab from an installed release."""

import yaml

from jobkit_ops.lab.layout import HOSTS, LAB


def lab_settings(source):
    return yaml.safe_load((source / "inventories/lab/group_vars/all.yml").read_text()) | {"lab_dir": str(LAB)}


def describe_the_lab(install, source, inventory):
    """What `init` writes, and over that what the lab needs: it has its own mount, and its hosts are containers."""
    install.run("jobkit", "cluster", "init", inventory, *(f"{host.name}={host.address}" for host in HOSTS))
    (inventory / "hosts.yml").write_text((source / "inventories/lab/hosts.yml").read_text())
    (inventory / "group_vars/all/the_lab.yml").write_text(yaml.safe_dump(lab_settings(source)))


def bring_up(install, inventory):
    install.run("python", "-m", "jobkit_ops.bundle", "build", "--folder", inventory / "state/bundle")
    install.run("jobkit", "cluster", "up", "--inventory", inventory)
