"""backup_key: return the `public_key` of the key in `file`, on the machine that runs Ansible.

It makes a key only if none is `in_use`, or with `may_change`. No module could: the private key must stay here.
"""

from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase

from jobkit.errors import JobkitError
from jobkit_ops.cluster import backup_key


class ActionModule(ActionBase):  # type: ignore[misc]
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        given = self._task.args
        try:
            file = Path(given["file"]).expanduser()
            public_key, made = backup_key.choose(file, given["in_use"], given["may_change"], self._task.check_mode)
        except (JobkitError, OSError) as error:
            return {"failed": True, "msg": str(error)}
        return {"changed": made, "public_key": public_key}
