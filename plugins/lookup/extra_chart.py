"""lookup('extra_chart', ENTRY, inventory=FOLDER, helm=PROGRAM): the packaged chart, in base64."""

import base64
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.lookup import LookupBase

from jobkit_ops import charts
from jobkit_ops.system import OpsError


class LookupModule(LookupBase):  # type: ignore[misc]
    def run(self, terms: list[dict[str, Any]], variables: object = None, *, inventory: str, helm: str) -> list[str]:
        try:
            return [base64.b64encode(charts.archive(entry, Path(inventory), Path(helm))).decode() for entry in terms]
        except OpsError as error:
            raise AnsibleError(str(error)) from None
