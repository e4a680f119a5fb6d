"""What the operator's machine knows of which credentials are valid. A restore lets no others through."""

import base64
import json
import re
from contextlib import suppress
from pathlib import Path

from jobkit.model import Json
from jobkit_ops.maintenance import credentials

ACCOUNT_CLAIM = "kubernetes.io/serviceaccount/service-account.uid"


def from_state(folder: Path) -> Json:
    """Return the record in the state folder. Release 0.1.0 kept none, so its kubeconfigs stand in."""
    if (record := credentials.read(folder / credentials.RECORD)).written:
        return {"written": record.written, "users": record.users}
    users = {}
    for file in folder.glob("users/*.kubeconfig"):
        # One that cannot be read vouches for no token, so its user gets a new one.
        users[file.stem] = {"account": "unreadable"}
        with suppress(OSError, ValueError, LookupError):
            claims = re.findall(r"token: [\w-]+\.([\w-]+)", file.read_text())[0]
            users[file.stem]["account"] = json.loads(base64.urlsafe_b64decode(claims + "=="))[ACCOUNT_CLAIM]
    return {"written": 0, "users": users}
