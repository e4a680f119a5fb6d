"""The commands that lead to the portal and back: portal and login."""

import os
import sys
import time
from typing import Annotated

import typer
from typer import Argument, Option

from jobkit.cli.common import connect, say
from jobkit.model.portal import APPROVAL_PATH, LINK_SECONDS


def _open_in_browser(url: str) -> bool:
    """Over SSH, Python would start a text browser, or one on a screen that nobody sees."""
    import webbrowser

    has_screen = sys.platform != "linux" or "DISPLAY" in os.environ or "WAYLAND_DISPLAY" in os.environ
    return ("BROWSER" in os.environ or (has_screen and "SSH_CONNECTION" not in os.environ)) and webbrowser.open(url)


def portal(
    context: typer.Context,
    print_link: Annotated[bool, Option("--print-link", help="Print the link, and open no browser.")] = False,
) -> None:
    """Open the web portal, signed in as you."""
    from jobkit_transfer.signing_in import one_time_link

    link = one_time_link(connect(context).api)
    if print_link or not _open_in_browser(link):
        print(link)
        say(f"This link signs you in once, within {LINK_SECONDS // 60} minutes. Give it to nobody.")


def login(
    context: typer.Context,
    url: Annotated[str, Argument(metavar="URL", help="The portal's address.")],
    fingerprint: Annotated[
        str | None, Option(metavar="SHA256", help="Of the portal's certificate. Its page Profile shows it.")
    ] = None,
) -> None:
    """Sign in through the portal, and add the credential to your kubeconfig."""
    from jobkit_transfer.signing_in import KubeconfigFile, Login

    file, attempt = KubeconfigFile(context.obj.kubeconfig), Login(url, fingerprint)
    attempt.ask()
    say(f"Open {attempt.url}{APPROVAL_PATH} in any browser, and type this code: {attempt.code}")
    _open_in_browser(attempt.url + APPROVAL_PATH)
    file.add(credential := attempt.wait())
    until = time.strftime("%Y-%m-%d", time.localtime(credential["expires"]))
    say(f"You are signed in as {credential['user']} until {until}. The credential is in {file.path}.")
