"""cloud.terraform's inventory needs a Galaxy download, and a provider of its own in every module."""

from pathlib import Path
from typing import Any

from ansible.errors import AnsibleParserError
from ansible.plugins.inventory import BaseInventoryPlugin

from jobkit_ops import terraform
from jobkit_ops.system import OpsError

DOCUMENTATION = """
name: terraform_outputs
short_description: Hosts from a Terraform module's outputs jobkit_hosts and jobkit_variables
options:
  plugin: {description: This plugin., required: true, choices: [terraform_outputs]}
  folder: {description: Where the module was applied. Relative to this file., type: str, required: true}
  program: {description: By default terraform or else tofu., type: str}
"""


class InventoryModule(BaseInventoryPlugin):  # type: ignore[misc]
    NAME = "terraform_outputs"

    def parse(self, inventory: Any, loader: Any, path: str, cache: bool = True) -> None:
        super().parse(inventory, loader, path, cache)
        self._read_config_data(path)
        folder = (Path(path).parent / self.get_option("folder")).resolve()
        try:
            hosts, variables = terraform.inventory(terraform.outputs(folder, self.get_option("program")))
        except OpsError as error:
            raise AnsibleParserError(f"{folder}: {error}") from None
        for variable, value in variables.items():
            inventory.set_variable("all", variable, value)
        for name, host in hosts.items():
            for group in host["groups"]:
                inventory.add_host(name, inventory.add_group(group))
            for variable, value in (host.get("variables") or {}).items():
                inventory.set_variable(name, variable, value)
