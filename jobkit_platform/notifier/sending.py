"""Sends one message with Apprise. It reads its order on standard input, and prints why it failed.

No address or token may appear in that reason, which is stored outside the user's Secret.
"""

import json
import signal
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import apprise
import certifi
import requests

from jobkit.model import Json
from jobkit.model.notifications import Message
from jobkit_platform.notifier.destinations import Refused, is_allowed, not_allowed, to_apprise


def _guard(allowed: Sequence[str], overrides: Json, causes: list[str]) -> None:
    """Check each request as it leaves, so that neither an option nor a redirect can lead elsewhere."""
    send = requests.adapters.HTTPAdapter.send

    def checked(adapter: Any, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        try:
            if not is_allowed(request.url or "", allowed):
                url = urlsplit(request.url or "")
                raise not_allowed(f"that place at {url.scheme}://{url.netloc.rpartition('@')[2]}", allowed)
            reply = send(adapter, request, **options | overrides)
        except Refused as error:
            causes.append(str(error))
            raise requests.ConnectionError from None
        except requests.RequestException as error:
            causes.append(f"The cluster cannot reach it ({type(error).__name__}).")
            raise
        causes.extend([f"It answered {reply.status_code}."] if reply.status_code >= 400 else [])
        return reply

    requests.adapters.HTTPAdapter.send = checked  # type: ignore[method-assign,assignment]


def send(order: Json, scratch: Path) -> str:
    message, overrides = (
        Message.from_json(order["message"]),
        {"proxies": {"all": order["proxy"]} if order["proxy"] else {}},
    )
    causes: list[str] = []
    (authorities := scratch / "authorities.pem").write_text(
        f"{Path(certifi.where()).read_text()}\n{order['authority']}\n"
    )
    _guard(order["allowed"], overrides | {"verify": str(authorities)}, causes)
    try:
        url = to_apprise(order["address"], order["allowed"], order["mailServer"])
    except (Refused, ValueError) as error:
        return str(error) if isinstance(error, Refused) else "That is no valid address."
    sender = apprise.Apprise(asset=apprise.AppriseAsset(app_id="jobkit", app_desc="jobkit", async_mode=False))
    if not sender.add(url):
        return "That is no valid address for its service."
    body = message.body
    if url.startswith(("mmost", "discord", "slack")):  # These would read a traceback as markup, or call @channel.
        body = "```\n" + body.replace("```", "'''").replace("@", "@\u200b") + "\n```"
    kind = apprise.NotifyType.FAILURE if message.is_failure else apprise.NotifyType.INFO
    # A receiver may refuse one text for its length or its content, and every later message would wait behind that.
    for text in (body, message.body.rpartition("\n")[2]):
        if sender.notify(text, f"jobkit: {message.title}", kind, body_format=apprise.NotifyFormat.TEXT):
            return ""
        if causes[-1:] not in (["It answered 400."], ["It answered 413."], ["It answered 422."]):
            break
    return causes[-1] if causes else "The server refused the message, or cannot be reached."


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        problem = send(json.load(sys.stdin), Path(folder))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # A notifier that has stopped reads no answer, which is no error.
    print(problem)
    sys.exit(bool(problem))
