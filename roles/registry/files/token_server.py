"""Decides who may pull and push what, by the registry's token protocol. Managed by Ansible: role registry.

Anyone may pull platform/*. A user may pull and push users/NAME/*. Only the administrator may do more.
Usage: token_server.py FOLDER PORT {https,http}
"""

import base64
import hmac
import json
import re
import ssl
import sys
import time
import uuid
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

ADMINISTRATOR = "_admin"
TOKEN_SECONDS = 900
CLOCK_SLACK_SECONDS = 60


def allowed_actions(account: str, repository: str) -> set[str]:
    if account == ADMINISTRATOR or (account and repository.startswith(f"users/{account}/")):
        return {"pull", "push"}
    return {"pull"} if repository.startswith("platform/") else set()


def grants(account: str, scopes: list[str]) -> list[dict[str, object]]:
    access: list[dict[str, object]] = []
    for scope in " ".join(scopes).split():
        if match := re.fullmatch(r"repository:([a-z0-9]+(?:[._/-]+[a-z0-9]+)*):([a-z,*]+)", scope):
            actions = set(match[2].split(",")) & allowed_actions(account, match[1])
            if ".." not in match[1]:
                access.append({"type": "repository", "name": match[1], "actions": sorted(actions)})
    return access


def authenticate(accounts: Path, header: str | None) -> str | None:
    """The account's name, "" for an anonymous request, or None for wrong credentials."""
    if not header:
        return ""
    try:
        name, _, password = base64.b64decode(header.removeprefix("Basic ")).decode().partition(":")
        # Read at every request, so that a removed account stops working at once.
        secret = (accounts / name).read_bytes() if re.fullmatch(r"[a-z0-9_-]+", name) else b""
    except (ValueError, OSError):
        return None
    return name if secret and hmac.compare_digest(secret, password.encode()) else None


def sign(folder: Path, account: str, access: list[dict[str, object]]) -> str:
    import jwt  # installed on the control host only

    now = int(time.time())
    claims = {
        "iss": "jobkit-registry-token",
        "aud": "jobkit-registry",
        "sub": account,
        "iat": now,
        "nbf": now - CLOCK_SLACK_SECONDS,
        "exp": now + TOKEN_SECONDS,
        "jti": uuid.uuid4().hex,
        "access": access,
    }
    certificate = base64.b64encode(ssl.PEM_cert_to_DER_cert((folder / "tls.crt").read_text())).decode()
    return str(jwt.encode(claims, (folder / "tls.key").read_text(), "ES256", {"x5c": [certificate]}))


def main() -> None:
    folder, port, scheme = Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3]

    class Handler(BaseHTTPRequestHandler):
        timeout = 30

        def do_GET(self) -> None:
            account = authenticate(folder / "accounts", self.headers.get("Authorization"))
            if account is None:
                return self.reply(HTTPStatus.UNAUTHORIZED, {"details": "wrong user name or password"})
            access = grants(account, parse_qs(urlsplit(self.path).query).get("scope", []))
            return self.reply(HTTPStatus.OK, {"token": sign(folder, account, access), "expires_in": TOKEN_SECONDS})

        def do_POST(self) -> None:
            """Clients try OAuth first, and take this answer to mean that they should use GET."""
            self.rfile.read(min(int(self.headers.get("Content-Length", 0)), 1 << 16))
            self.reply(HTTPStatus.NOT_FOUND, {})

        def reply(self, status: HTTPStatus, document: dict[str, object]) -> None:
            body = json.dumps(document).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    ThreadingHTTPServer.request_queue_size = 256
    server = ThreadingHTTPServer(("", port), Handler)
    if scheme == "https":
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(folder / "tls.crt", folder / "tls.key")
        # The handshake then happens in each request's thread, where a silent client blocks nobody else.
        server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    server.serve_forever()


if __name__ == "__main__":
    main()
