"""A real mail server and a webhook receiver: python receivers.py ADDRESS MAIL_PORT WEB_PORT FOLDER

Each writes what it gets to a file in the folder.
"""

import json
import sys
import time
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from aiosmtpd.controller import Controller


def keep(kind, **fields):
    with Path(sys.argv[4], kind).open("a") as file:
        print(json.dumps(fields), file=file)


class Mailbox:
    async def handle_DATA(self, server, session, envelope):
        mail = message_from_bytes(envelope.content, policy=policy.default)
        keep("mail", to=envelope.rcpt_tos, title=mail["Subject"], message=mail.get_body(["plain"]).get_content())
        return "250 OK"


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path.endswith("/hangs"):
            time.sleep(600)
        moved = self.path.endswith("/moved")
        if not moved:
            keep("web", path=self.path, **json.loads(body))
        self.send_response(307 if moved else 200)
        self.send_header("Location", "/inner")
        self.send_header("Content-Length", "0")
        self.end_headers()


def received(folder, kind):
    file = Path(folder, kind)
    return [json.loads(line) for line in file.read_text().split("\n")[:-1]] if file.exists() else []


if __name__ == "__main__":
    Controller(Mailbox(), sys.argv[1], int(sys.argv[2]), server_hostname="mail.test").start()
    server = ThreadingHTTPServer((sys.argv[1], int(sys.argv[3])), Webhook)
    print("listening", flush=True)
    server.serve_forever()
