"""lookup('restore_input', KEY_FILE, STATE_DIR): the JSON that `jobkit-maintenance restore` reads.

It holds the key to the backups, so a task that sends it needs no_log.
"""

import json
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleLookupError
from ansible.plugins.lookup import LookupBase

from jobkit.errors import JobkitError
from jobkit_ops.cluster import backup_key
from jobkit_ops.users import record


class LookupModule(LookupBase):  # type: ignore[misc]
    def run(self, terms: list[str], variables: dict[str, Any] | None = None, **options: Any) -> list[str]:
        key_file, state_dir = (Path(term).expanduser() for term in terms)
        try:
            keys = backup_key.private_keys(key_file)
        except JobkitError as error:
            raise AnsibleLookupError(str(error)) from None
        return [json.dumps({"key": "\n".join(keys), "record": record.from_state(state_dir)})]
