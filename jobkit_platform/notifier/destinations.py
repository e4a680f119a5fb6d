"""Turns a user's address into a URL for Apprise, and holds every request to the operator's list."""

import re
from collections.abc import Sequence
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlencode, urlsplit

MAIL_ADDRESS = re.compile(r"(?:mailto:)?([\w.+-]+(@[a-z0-9.-]+))", re.ASCII | re.IGNORECASE)
# Each of these sends only through the requests library, where `is_allowed` is asked.
SCHEMES = ("slack", "discord", "mmost", "mmosts", "ntfy", "ntfys", "json", "jsons", "form", "forms")
# Some of Apprise's other options read a file on the sender's machine, or fetch one.
OPTIONS = ("channel", "to", "token", "auth", "mode", "priority", "tags", "botname", "thread")


class Refused(Exception):
    pass


def _origin(url: SplitResult) -> tuple[str, str | None, int | None]:
    return url.scheme, url.hostname, url.port or {"http": 80, "https": 443}.get(url.scheme)


def is_allowed(url: str, allowed: Sequence[str]) -> bool:
    """The scheme, the host and the port must be an entry's own, and the path must be below that entry's."""
    wanted = urlsplit(url)
    if ".." in re.split(r"[/\\;]", unquote(wanted.path)) or "\\" in wanted.netloc:
        return False
    return any(
        _origin(entry) == _origin(wanted) and f"{wanted.path}/".startswith(f"{entry.path.rstrip('/')}/")
        for entry in map(urlsplit, allowed)
        if entry.hostname
    )


def not_allowed(what: str, allowed: Sequence[str]) -> Refused:
    return Refused(f"Your operator has not allowed {what}. The cluster may send to: {', '.join(allowed)}")


def to_apprise(address: str, allowed: Sequence[str], mail_server: str) -> str:
    if mail := MAIL_ADDRESS.fullmatch(address):
        if not {mail[2].lower(), "@*"} & {entry.lower() for entry in allowed}:
            raise not_allowed(f"mail to {mail[2]}", allowed)
        return f"{mail_server}{'&' if '?' in mail_server else '?'}to={quote(mail[1])}"
    url = urlsplit(address)
    if url.scheme in ("http", "https") and url.hostname:
        return _from_webhook(url)
    if url.scheme not in SCHEMES:
        raise Refused(f"Give a mail address, a webhook's URL, or one of Apprise's URLs for: {', '.join(SCHEMES)}.")
    for name, _ in parse_qsl(url.query.replace(";", "&"), keep_blank_values=True):
        # A + before a name, which is read as a space, adds a header.
        if name.lower() not in OPTIONS and (name[:1] not in "+ -:" or name[1:].lower() == "host"):
            raise Refused(f"The option {name[:40]!r} is not allowed. These are: {', '.join(OPTIONS)}.")
    return address


def _from_webhook(url: SplitResult) -> str:
    """Take a URL as the service's own settings page shows it."""
    secure, steps = "s" * (url.scheme == "https"), url.path.strip("/").split("/")
    if url.hostname == "hooks.slack.com" and steps[0] == "services":
        return f"slack://{'/'.join(steps[1:])}"
    if url.hostname == "discord.com" and steps[:2] == ["api", "webhooks"]:
        return f"discord://{'/'.join(steps[2:])}"
    if len(steps) > 1 and steps[-2] == "hooks" and re.fullmatch("[a-z0-9]{26}", steps[-1]):
        host = url.netloc if url.port else f"{url.netloc}:{_origin(url)[2]}"
        return f"mmost{secure}://{'/'.join([host, *steps[:-2], steps[-1]])}"
    if len(steps) == 1 and str(url.hostname).split(".")[0] == "ntfy":
        return f"ntfy{secure}://{url.netloc}{url.path}?mode=private"
    # A - before a name makes Apprise pass the parameter on, and not take it as an option of its own.
    query = urlencode([(f"-{name}", value) for name, value in parse_qsl(url.query)], quote_via=quote)
    return f"json{secure}://{url.netloc}{url.path}{'?' * bool(query)}{query}"
