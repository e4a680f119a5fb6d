"""Someone who uses the portal with a browser that runs no scripts."""

import html
import re
from urllib.parse import urljoin

import requests


class Visitor:
    def __init__(self, origin, authority=None):
        """Without an authority it speaks plain HTTP, as the gateway does to the portal."""
        self.origin, self._authority, self.cookies = origin, authority, {}

    def request(self, method, address, headers=None, follow=True, **options):
        """The reply's `words` are its text without the markup."""
        url = urljoin(self.origin, address)
        assert url.startswith("https://127.0.0.1:")
        given = {"Cookie": "; ".join(f"{name}={value}" for name, value in self.cookies.items())}
        given |= {} if method == "GET" else {"Origin": self.origin}
        url = url if self._authority else url.replace("https:", "http:", 1)
        options = {"verify": self._authority, "timeout": 300, "allow_redirects": False} | options
        reply = requests.request(method, url, headers=given | (headers or {}), **options)
        for name, value in re.findall(r"(__Host-[\w-]+)=([^;]*)", reply.headers.get("Set-Cookie", "")):
            self.cookies[name] = value.strip('"')
        if follow and reply.is_redirect and urljoin(self.origin, reply.headers["Location"]).startswith(self.origin):
            return self.get(reply.headers["Location"])
        if not options.get("stream"):
            reply.words = " ".join(html.unescape(re.sub(r"<[^>]*>", " ", reply.text)).split())
        return reply

    def get(self, address, **options):
        return self.request("GET", address, **options)

    def post(self, address, **form):
        return self.request("POST", address, data=form)

    @property
    def user(self):
        """Who the portal takes this visitor for, or None."""
        found = re.search(r"Profile of (\S+)", self.get("/cli").words)
        return found and found[1]
