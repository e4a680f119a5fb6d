"""Lets into a tunnel only those who have its link. Everyone who is logged in on a machine can reach its loopback."""

import os
import re
import secrets
import socket
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

MAX_HEAD_BYTES, HEAD_SECONDS = 1 << 17, 60
REQUEST = re.compile(rb"([A-Z]+) (\S+) (HTTP/1\.\d)\r?\n")
REFUSAL = b"Use the whole link that jobkit printed.\n"
CLOSE = b"Connection: close\r\n"
# A browser sends a host's cookies to all of its ports: those of other links, and of a portal that is tunnelled here.
OUR_COOKIES = (b"jobkit-link-", b"__Host-jobkit-")


class Admitted(NamedTuple):
    received: bytes
    """These are the bytes that the client has sent so far, as the task is to get them."""
    reply_headers: bytes


class Gate:
    """The link's path begins with a token. A browser trades it for a cookie, since pages use absolute paths."""

    def __init__(self, port: int, needs_token: bool) -> None:
        self.token = secrets.token_hex(16) if needs_token else ""
        self._cookie_name = b"jobkit-link-%d" % port

    def admit(self, client: socket.socket, is_own: bool) -> Admitted | None:
        """Let a connection in, or refuse it and return None. Only HTTP has a token, so the rest must be `is_own`."""
        received = b""
        if is_own and not re.match(rb"[A-Z]+ /", received := client.recv(1 << 16)):
            return Admitted(received, b"")
        client.settimeout(HEAD_SECONDS)
        while not (end := re.search(rb"\n\r?\n", received)):
            if len(received) > MAX_HEAD_BYTES or not (more := client.recv(1 << 16)):
                return None
            received += more
        client.settimeout(None)
        request = REQUEST.match(received)
        if not request:
            return None
        return self._judge(client, request, received[request.end() : end.start() + 1], received[end.start() + 1 :])

    def _judge(self, client: socket.socket, request: re.Match[bytes], headers: bytes, rest: bytes) -> Admitted | None:
        method, target, version = request.groups()
        token, cookie = self.token.encode(), b""
        if token and secrets.compare_digest(target[1 : len(token) + 1], token):
            target = b"/" + target[len(token) + 1 :].lstrip(b"/")
            cookie = b"Set-Cookie: %b=%b; Path=/; HttpOnly; SameSite=Lax\r\n" % (self._cookie_name, token)
            if method == b"GET" and re.search(rb"(?im)^accept:.*text/html", headers):
                _answer(client, b"303 See Other", b"Location: %b\r\n%b" % (target, cookie), b"")
                return None
        elif token:
            given = re.findall(rb"(?im)^cookie:(?:.*;)? *%b=(\w+)" % self._cookie_name, headers)
            if not any(secrets.compare_digest(each, token) for each in given):
                _answer(client, b"403 Forbidden", b"Content-Type: text/plain\r\n", REFUSAL)
                return None
        headers = re.sub(rb"(?im)^cookie:(.*)\n", _without_our_cookies, headers)
        line = b"%b %b %b\r\n" % (method, target, version)
        if re.search(rb"(?im)^upgrade: *websocket", headers):
            return Admitted(line + headers + rest, cookie)
        # Only a connection's first request is read here, so each request must have a connection of its own.
        return Admitted(line + CLOSE + re.sub(rb"(?im)^connection:.*\n", b"", headers) + rest, cookie + CLOSE)


def _without_our_cookies(header: re.Match[bytes]) -> bytes:
    kept = [cookie for cookie in map(bytes.strip, header[1].split(b";")) if not cookie.startswith(OUR_COOKIES)]
    return b"Cookie: %b\r\n" % b"; ".join(kept) if kept else b""


def _answer(client: socket.socket, status: bytes, headers: bytes, body: bytes) -> None:
    client.sendall(b"HTTP/1.1 %b\r\n%b%bContent-Length: %d\r\n\r\n%b" % (status, headers, CLOSE, len(body), body))


def is_this_users(client: socket.socket) -> bool:
    """Return whether this user owns the other end of the connection, which only Linux can tell."""
    ends = [
        f"{int.from_bytes(socket.inet_aton(host), 'little'):08X}:{port:04X}"
        for host, port in (client.getpeername(), client.getsockname())
    ]
    with suppress(OSError):
        sockets = map(str.split, Path("/proc/net/tcp").read_text().splitlines())
        # A socket that has been closed has no inode, and shows as root's.
        return any(it[1:3] == ends and it[7] == str(os.getuid()) and it[9] != "0" for it in sockets)
    return False
