"""Debian's Chromium, which may reach only this machine's loopback."""

import os
import shutil
from contextlib import contextmanager

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def chromium(*mappings):
    """Each mapping is a lab host's address and port, and the port on loopback that stands for it."""
    from playwright.sync_api import sync_playwright

    rules = [*(f"MAP {address} 127.0.0.1:{port}" for address, port in mappings), "MAP * ~NOTFOUND", "EXCLUDE 127.0.0.1"]
    flags = [*QUIET, "--no-proxy-server", f"--host-resolver-rules={','.join(rules)}"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


def new_page(browser, width=1100, height=620, **options):
    """The page's `problems` are the errors of its scripts, and whatever its security policy has refused."""
    page = browser.new_context(
        viewport={"width": width, "height": height}, ignore_https_errors=True, **options
    ).new_page()
    page.set_default_timeout(120_000)
    page.problems = []
    page.on("pageerror", lambda error: page.problems.append(str(error)))
    page.on("console", lambda line: "Content Security Policy" in line.text and page.problems.append(line.text))
    return page


def photograph(page, name, **options):
    """Set SCREENSHOTS to a folder to keep the pictures."""
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png", **options)
