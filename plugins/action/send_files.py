"""send_files: copy `names` from the folder `src` into the host's existing folder `dest`.

It is meant for image layers, whose names are their checksums and which the registry checks. `copy` would hash each of
them three more times, which takes as long as sending them.
"""

import shlex
from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase


class ActionModule(ActionBase):  # type: ignore[misc]
    TRANSFERS_FILES = True
    _supports_check_mode = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        arguments, scratch = self._task.args, self._connection._shell.tmpdir
        try:
            for name in arguments["names"]:
                sent = self._transfer_file(str(Path(arguments["src"], name)), f"{scratch}/{Path(name).name}")
                moved = self._low_level_execute_command(shlex.join(["mv", sent, f"{arguments['dest']}/{name}"]))
                if moved["rc"]:
                    return {"failed": True, "msg": moved["stderr"] or moved["stdout"]}
        finally:
            self._remove_tmp_path(scratch)
        return {"changed": True}
