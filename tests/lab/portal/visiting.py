"""Ways into the lab's portal."""

import json

from axe_playwright_python.sync_playwright import Axe

from jobkit.model import GATEWAY
from jobkit.model.reports import CONFIG_MAPS
from jobkit_ops.lab.layout import LAB
from tests.lab.browser import new_page, photograph
from tests.visitor import Visitor


def gateway(lab):
    return lab.client.api.call("GET", f"{CONFIG_MAPS}/{GATEWAY}")["data"]


def link_for(lab):
    return lab.jobkit("portal", "--print-link").stdout.strip()


def visitor_for(lab):
    (authority := LAB / "gateway-ca.crt").write_text(gateway(lab)["ca.crt"])
    (visitor := Visitor(gateway(lab)["portalUrl"], str(authority))).get(link_for(lab))
    return visitor


def page_for(lab, browser, *size, **options):
    (page := new_page(browser, *size, base_url=gateway(lab)["portalUrl"], **options)).goto(link_for(lab))
    return page


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()


def shows(page, selector, text):
    page.locator(selector, has_text=text).first.wait_for()


def forget_accounts(lab):
    """Leaves the lab as if the portal had added nobody, but for the run of site.yml that must follow."""
    names = [it["metadata"]["name"] for it in json.loads(lab.admin("get", "accounts.jobkit.dev", "-ojson"))["items"]]
    lab.admin("delete", "accounts.jobkit.dev", "--all")
    if added := [f"user-{name}" for name in names if name not in ("demo", "guest")]:
        lab.admin("delete", "namespace", *added)


def flaws(page, name):
    photograph(page, name, full_page=True)
    found = [
        f"{name}: {flaw['id']} at {[node['target'] for node in flaw['nodes'][:3]]}"
        for flaw in Axe().run(page).response["violations"]
        if flaw["impact"] in ("serious", "critical")
    ]
    return found + [f"{name} is wider than the screen"] * page.evaluate(
        "document.documentElement.scrollWidth > innerWidth"
    )


def check_both_sizes(page, name):
    for look, width in (("narrow", 375), ("wide", 1100)):
        page.set_viewport_size({"width": width, "height": 620})
        assert flaws(page, f"{look}-{name}") == []
