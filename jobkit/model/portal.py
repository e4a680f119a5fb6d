"""What the CLI and the portal agree on for signing in."""

import base64
import hashlib

# A user proves who they are by making a Secret with this label, whose name only the link's holder can work out.
LINK_LABEL, LINK_SECONDS = "jobkit.dev/link", 300
LOGIN_PATH, APPROVAL_PATH = "/api/login", "/cli"
CODE_LETTERS = 12


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()[:40]


def link_name(secret: str) -> str:
    return f"jobkit-link-{digest(secret)}"


def login_code(secret: str) -> str:
    """Return what a user types to approve `jobkit login`. The code alone is no use to someone who sees it."""
    return base64.b32encode(bytes.fromhex(digest(secret))).decode()[:CODE_LETTERS]
