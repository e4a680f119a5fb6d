"""lookup('bundle', FOLDER, verify=false): a bundle's manifest. `verify` also checks every file."""

from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.lookup import LookupBase

from jobkit_ops.bundle import manifest
from jobkit_ops.system import OpsError


class LookupModule(LookupBase):  # type: ignore[misc]
    def run(self, terms: list[str], variables: object = None, verify: bool = False) -> list[dict[str, Any]]:
        try:
            return [(manifest.verify if verify else manifest.read)(Path(folder)) for folder in terms]
        except OpsError as error:
            raise AnsibleError(str(error)) from None
