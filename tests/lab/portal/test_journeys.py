"""New people use the portal in Chromium, from their first sign-in to their result."""

import json
import secrets
from contextlib import ExitStack

import pytest

from jobkit_ops.lab.layout import ALL_HOSTS
from tests.directories import PASSWORD, OpenLdap, Provider, running
from tests.lab.browser import chromium, new_page
from tests.lab.operating import in_network_of
from tests.lab.portal.visiting import check_both_sizes, follow, forget_accounts, gateway, page_for, press, shows
from tests.support import eventually

pytestmark = pytest.mark.timeout(900)
HOST = ALL_HOSTS["worker2"]
GROUPS = [
    {
        "name": "vision",
        "elastic": True,
        "virtual_clusters": ["vision"],
        "volumes": ["datasets"],
        "external_names": "images",
    },
    {"name": "nlp", "virtual_clusters": ["nlp"], "read_only_volumes": ["datasets"]},
    {"name": "staff", "portal_admin": True},
]
TRAIN = """
import os, pathlib, signal, sys, time

saved = pathlib.Path(os.environ["JOBKIT_CHECKPOINT_DIR"], "step")
if saved.exists():
    pathlib.Path(os.environ["JOBKIT_OUTPUT_DIR"], "result.txt").write_text(f"went on from {saved.read_text()}")
    sys.exit()
signal.signal(signal.SIGTERM, lambda *_: (saved.write_text("the save"), sys.exit(143)))
for step in range(10000):
    print(f"\\rstep {step}", end="\\nwarmed up\\n" if step == 20 else "", flush=True)
    time.sleep(0.1)
"""


@pytest.fixture(scope="module")
def directories(running_lab, tmp_path_factory):
    with ExitStack() as stack:
        enter = in_network_of(HOST)
        ldap = stack.enter_context(running(OpenLdap(tmp_path_factory.mktemp("ldap"), HOST.address, 3890, enter)))
        provider = stack.enter_context(running(Provider(tmp_path_factory.mktemp("oidc"), HOST.address, enter)))
        settings = {"portal_ldap": ldap.settings, "portal_oidc": provider.settings, "users_groups": GROUPS}
        stack.callback(running_lab.site, "--tags", "users,portal", "--limit", "control")
        stack.callback(forget_accounts, running_lab)
        running_lab.site("--tags", "users,portal", "--limit", "control", **settings)
        yield ldap, provider, settings


@pytest.fixture(scope="module")
def browser(directories):
    with chromium((f"{HOST.address}:9443", directories[1].port)) as browser:
        yield browser


def sign_in(lab, browser, directories, how):
    ldap, provider, _ = directories
    name, page = f"new-{secrets.token_hex(3)}", new_page(browser, base_url=gateway(lab)["portalUrl"])
    eventually(lambda: page.goto("/jobs").ok and page.get_by_label("Password").count(), "the new portal", pause=1)
    if how == "ldap":
        ldap.add_person(name, "images")
        page.get_by_label("Login name").fill(name)
        page.get_by_label("Password").fill(PASSWORD)
        press(page, "Sign in")
    else:
        provider.set_person(name, email=f"{name}@lab.test", groups=["images"])
        press(page, "Sign in with the university")
        page.locator("input[name=sub]").first.fill(name)
        press(page, "Authorize")
    shows(page, "main", "There are no jobs yet")
    shows(page, "header", name)
    return page


def train(page, tmp_path):
    (tmp_path / "train.py").write_text(TRAIN)
    follow(page, "New job")
    page.locator("[name=command]").fill("python train.py")
    page.get_by_label("Or some files").set_input_files(tmp_path / "train.py")
    page.get_by_role("textbox", name="Name By default").fill("first")
    page.get_by_label("GPUs per task").fill("1")

    def is_ready():
        """A new user's file service takes some seconds to start."""
        page.locator("button[value=check]").click()
        page.locator("#outcome h2").wait_for()
        page.locator("button[value=check]:enabled").wait_for()
        return page.locator("#outcome h2").inner_text() == "Ready to submit"

    eventually(is_ready, "the dry run", pause=1)
    press(page, "Submit")
    shows(page, "[role=status]", "Submitted first.")
    follow(page, "Logs")
    shows(page, "pre", "warmed up")
    assert page.locator("pre").inner_text().count("step") <= 2
    press(page, "Halt")
    shows(page, "h1", "Halted")
    press(page, "Resume")
    shows(page, "h1", "Succeeded")
    page.get_by_label("This job").get_by_role("link", name="Files").click()
    follow(page, "output/")
    with page.expect_download() as download:
        follow(page, "Download result.txt")
    assert download.value.path().read_text() == "went on from the save"
    assert page.problems == []


def test_a_new_user_signs_in_and_trains(lab, browser, directories, tmp_path):
    train(sign_in(lab, browser, directories, "ldap"), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["ldap", "oidc"])
def test_a_new_user_trains_and_opens_each_app(lab, browser, directories, tmp_path, how):
    train(page := sign_in(lab, browser, directories, how), tmp_path)
    follow(page, "Home")
    press(page, "Open a notebook")
    page.locator(".jp-LauncherCard[data-category=Notebook]").first.click()
    assert page.url.startswith(gateway(lab)["appsUrl"] + "/app/notebook/")
    shows(page, ".jp-StatusBar-Widget", "Idle")
    page.locator(".jp-Notebook .jp-Cell .cm-content").last.fill("!cat jobs/first-*/output/result.txt")
    page.keyboard.press("Shift+Enter")
    shows(page, ".jp-OutputArea-output", "went on from the save")
    assert page.evaluate("[...document.images].every(it => !it.src.includes('kernelspecs') || it.naturalWidth)")
    # What runs in a notebook is of another origin, and can neither see the session nor use it.
    assert page.evaluate("document.cookie") == ""
    portal = gateway(lab)["portalUrl"]
    attempt = "fetch(address, {credentials: 'include', ...options}).then(it => it.text(), () => 'refused')"
    attempt = f"([address, options]) => {attempt}"
    assert page.evaluate(attempt, [f"{portal}/jobs", {}]) == "refused"
    page.evaluate(attempt, [f"{portal}/sign-out", {"method": "POST", "mode": "no-cors"}])
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto("/jobs/notebook")
    press(page, "Halt")
    page.goto("/jobs/first")
    press(page, "TensorBoard")
    shows(page, "body", "No dashboards are active")
    page.goto("/jobs/tb-first")
    press(page, "Halt")
    page.goto("/apps")
    press(page, "Open a terminal")
    shows(page, "#connection", "Connected")
    page.keyboard.type("kept=$((6 * 7)); echo set\n")
    shows(page, ".xterm-rows div", "set")
    page.reload()
    shows(page, "#connection", "Connected")
    page.keyboard.type("echo is-$kept\n")
    shows(page, ".xterm-rows", "is-42")
    page.keyboard.type("exit\n")
    shows(page, "#connection", "has ended")


@pytest.mark.slow
def test_an_administrator_adds_a_user_and_drains_a_node(lab, guest, browser, directories):
    page, name = page_for(lab, browser), f"added-{secrets.token_hex(3)}"
    follow(page, "Users")
    page.get_by_role("textbox", name="Name").fill(name)
    page.get_by_role("checkbox", name="nlp").check()
    press(page, "Add user")
    (newcomer := new_page(browser)).goto(page.locator("pre").inner_text())
    check_both_sizes(page, "invitation")
    check_both_sizes(newcomer, "invited")
    press(newcomer, f"Sign in as {name}")
    shows(newcomer, "main", "Your groups: nlp")
    job = guest.submit("--no-code", "--cpus", "0.1", "--", "sleep", "1000")
    node = guest.client.wait(job, "Running").status.tasks[0].node
    try:
        follow(page, "Nodes")
        press(page, f"Drain {node}")
        press(page, "Drain")
        moved = guest.client.until(guest.client.get(job), lambda it: it.status.attempt == 2 and it.phase == "Running")
        assert (moved.status.tasks[0].node != node, moved.status.retries) == (True, 0)
        shows(page, "tr", "Drained")
        press(page, f"Undrain {node}")
        follow(page, "Audit log")
        shows(page, "tbody", f"undrained {node}")
    finally:
        assert "already uncordoned" in lab.admin("uncordon", node)


@pytest.mark.slow
def test_a_namesake_of_a_user_is_asked_first(lab, browser, directories):
    directories[0].add_person("guest", "images")
    (page := new_page(browser, base_url=gateway(lab)["portalUrl"])).goto("/")
    check_both_sizes(page, "sign-in")
    page.get_by_label("Login name").fill("guest")
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Sign in")
    page.get_by_role("button", name="Go on as the new user guest-2").wait_for()
    check_both_sizes(page, "namesake")


@pytest.mark.slow
def test_a_name_passes_between_the_portal_and_the_inventory_only_as_the_operator_says(lab, browser, directories):
    name = (page := sign_in(lab, browser, directories, "ldap")).locator(".name").text_content().split()[-1]
    settings, words = directories[2], ("--tags", "users", "--limit", "control")
    listed = {
        "cluster_users": [
            {"name": "demo", "groups": ["vision", "staff"]},
            {"name": "guest", "groups": "nlp"},
            {"name": name},
        ]
    }
    assert f"reuse-name {name} --same-person" in " ".join(
        lab.site(*words, check=False, **settings | listed).stdout.split()
    )
    lab.site(*words, users_same_person=name, **settings | listed)
    log = lab.admin("logs", "-njobkit-system", "deployment/jobkit-accounts")
    assert (f'{name}: {{"access": "Removed"' in log, page.goto("/jobs").url.endswith("/jobs")) == (False, True)
    lab.site(*words, **settings)
    assert "was given no access" in " ".join(lab.site(*words, check=False, **settings | listed).stdout.split())
    assert (
        name
        not in json.loads(
            json.loads(lab.admin("get", "-njobkit-system", "cm/jobkit-roster", "-ojson"))["data"]["roster.json"]
        )["users"]
    )
    assert lab.admin("get", "serviceaccount/jobkit-user", f"-nuser-{name}", "--ignore-not-found") == ""
    lab.site(*words, **settings)


@pytest.mark.slow
def test_the_playbook_keeps_those_whom_the_portal_added(lab, browser, directories):
    page = sign_in(lab, browser, directories, "ldap")
    lab.site("--tags", "users,portal", **directories[2])
    assert set(lab.site("--tags", "users,portal", **directories[2]).changed.values()) == {0}
    page.goto("/files")
    shows(page, "main", "What takes the room?")
