"""Sessions, administrators, and the users whom they add. tests/lab/test_portal.py has the pages."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from jobkit.api import Api
from jobkit.client import Client
from jobkit.errors import Forbidden, NotFound
from jobkit.model import jobs_path
from jobkit.model.portal import login_code
from jobkit.model.submission import Submission
from jobkit_ops.users import grants
from jobkit_ops.users.accounts import ACCOUNTS
from jobkit_platform.portal.pages import ROUTES
from jobkit_platform.portal.visit import Audience
from jobkit_transfer.signing_in import one_time_link
from tests.api.control_plane import GUEST_NAMESPACE, USERS
from tests.api.portal import INVENTORY, works
from tests.support import eventually, training_job


@pytest.fixture(scope="module")
def boss(site):
    return site.visitor("demo")


@pytest.fixture
def add(site, boss):
    """Returns the new user's browser, and a client with a kubeconfig of theirs."""

    def add(name, *groups):
        link = re.search(r"https://\S+/invitation/\S+", boss.post("/admin/users", name=name, group=groups).words)[0]
        visitor = site.stranger()
        assert name in visitor.get(link).words
        assert visitor.user is None
        visitor.request("POST", link, follow=False)
        assert visitor.user == name
        assert site.stranger().post(link).status_code == 403
        return visitor, Client(site.plane.sign_in(f"user-{name}"))

    return add


def address_of(route, name="guest"):
    return re.sub(r"\{\w+:(\w+)\|.*?\}|\{.*?\}", lambda found: found[1] or name, route.path)


def test_a_link_works_once_also_for_two_at_a_time(site, guest):
    link, visitors = one_time_link(guest.api), [site.stranger() for _ in range(6)]
    with ThreadPoolExecutor() as pool:
        replies = list(pool.map(lambda visitor: visitor.get(link, follow=False), visitors))
    assert sorted(reply.status_code for reply in replies) == [303] + [403] * 5
    assert sorted(str(visitor.user) for visitor in visitors) == ["None"] * 5 + ["guest"]
    cookie = next(reply for reply in replies if reply.is_redirect).headers["Set-Cookie"]
    assert all(mark in cookie for mark in ("__Host-", "HttpOnly", "Secure", "SameSite=Lax"))
    assert site.stranger().get(one_time_link(guest.api).replace("/guest/", "/demo/")).status_code == 403


def test_another_site_cannot_sign_a_visitor_in_unasked(site, guest):
    visitor, elsewhere = site.stranger(), {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    link = one_time_link(guest.api)
    assert "Sign in as guest?" in visitor.get(link, headers=elsewhere).words
    assert visitor.user is None
    visitor.request("POST", link, follow=False)
    assert visitor.user == "guest"


@pytest.mark.parametrize("route", ROUTES, ids=lambda route: f"{route.method} {route.path}")
def test_each_route_has_its_guards(site, boss, route):
    address, name = address_of(route), route.audience.name
    if name in ("USERS", "ADMINISTRATORS"):
        assert site.stranger().request(route.method, address, follow=False).headers["Location"].startswith("/sign-in")
    assert (name == "ADMINISTRATORS") == address.startswith("/admin")
    if route.audience == Audience.ADMINISTRATORS:
        assert site.visitor("guest").request(route.method, address).status_code == 403
    if route.audience != Audience.PROGRAMS:
        # A model, and a notebook, are on other ports of the same host.
        for site_kind, origin in (("same-site", "https://127.0.0.1:1"), ("cross-site", "https://elsewhere.test")):
            headers = {"Sec-Fetch-Site": site_kind, "Sec-Fetch-Dest": "empty", "Origin": origin}
            assert "came from another site" in boss.request(route.method, address, headers).words
        if route.method != "GET":
            assert "came from another site" in boss.request(route.method, address, {"Origin": None}).words


@pytest.mark.parametrize(
    "target", ["//elsewhere.test", "/\\elsewhere.test", "https://elsewhere.test", "/\t/elsewhere.test"]
)
def test_signing_in_leads_to_no_other_site(boss, target):
    assert boss.get("/sign-in", params={"next": target}, follow=False).headers["Location"] == "/"


def test_a_session_outlasts_the_portal_and_ends_with_its_time_or_on_request(site):
    first, second, third = (site.visitor("guest") for _ in range(3))
    site.start_portal(sessionSeconds=3)
    assert first.user == "guest"
    (brief := site.stranger()).get(one_time_link(Api(site.plane.guest_kubeconfig)), follow=False)
    assert brief.cookies
    eventually(lambda: brief.user is None)
    site.start_portal()
    stolen = dict(first.cookies)
    first.post("/sign-out")
    first.cookies = stolen
    assert first.user is None
    own = re.search(r'(?s)This browser.*?value="(session-\w+)"', second.get("/profile").text)[1]
    assert site.visitor("demo").post("/profile/revoke", credential=own).status_code == 404
    third.post("/profile/revoke", credential=own)
    assert (second.user, third.user) == (None, "guest")


def test_a_login_for_the_cli_is_given_once_and_can_be_revoked(site):
    visitor, question = site.visitor("guest"), {"secret": "s" * 43, "machine": "<b>laptop"}

    def ask():
        return site.stranger().request("POST", "/api/login", json=question).json()["credential"]

    assert ask() is None
    visitor.post("/cli", code=f" {login_code(question['secret']).lower()} ")
    client = Client(site.plane.kubeconfig_for(ask()["token"], GUEST_NAMESPACE))
    assert works(client)
    assert ask() is None
    page = visitor.get("/profile")
    assert "The CLI on <b>laptop" in page.words
    visitor.post("/profile/revoke", credential=re.search(r"jobkit-login-\w+", page.text)[0])
    eventually(lambda: not works(client))
    assert works(Client(site.plane.guest_kubeconfig))


def test_a_new_user_gets_what_the_playbook_would_give_and_the_playbook_keeps_them(site, boss, add):
    visitor, client = add("nina", "nlp")
    assert (site.grants("nina"), site.grants("nina", "volumes")) == ("default,nlp", "corpus")
    eventually(lambda: "nina" in site.record)

    def objects():
        kinds = "serviceaccounts,secrets,rolebindings,deployments,services,networkpolicies,persistentvolumeclaims"
        shown = "{range .items[*]}{.metadata.name}{.metadata.uid}{.spec}{.data}{.subjects}{end}"
        return site.plane.tool("kubectl", "get", kinds, "-nuser-nina", f"-ojsonpath={shown}").stdout

    before = objects()
    site.run_playbook()
    assert objects() == before
    assert "user-nina" in site.plane.tool("helm", "get", "manifest", "users", "-njobkit-system").stdout
    assert (visitor.user, works(client)) == ("nina", True)
    boss.post("/admin/users/nina", action="groups", group="vision")
    eventually(lambda: site.grants("nina") == "default,vision")
    claims = "/api/v1/namespaces/user-nina/persistentvolumeclaims"
    eventually(lambda: [it["metadata"]["name"] for it in client.api.call("GET", claims)["items"]] == ["jobkit-volume"])


def test_a_removed_user_loses_everything_but_their_data_until_access_is_given_back(site, boss, add, plane):
    visitor, client = add("omar")
    client.submit(Submission(training_job("train", virtualCluster="default", after=[])))
    password, jobs = site.host.password("omar"), jobs_path("user-omar")
    assert "Remove omar?" in boss.post("/admin/users/omar", action="remove").words
    assert works(client)
    boss.post("/admin/users/omar", action="remove", confirmed=1)
    assert visitor.user is None
    site.reaches("omar", "Removed")
    eventually(lambda: not works(client))
    assert plane.api.call("GET", f"{jobs}/train")["spec"]["suspend"]
    assert "omar" not in site.record
    site.run_playbook()
    assert "has been" in boss.post("/admin/users", name="omar").words
    boss.post("/admin/users/omar", action="restore")
    site.reaches("omar", "Active")
    assert "train" in eventually(lambda: (page := site.visitor("omar").get("/jobs")).ok and page.words)
    assert visitor.user is None
    eventually(lambda: not works(client))
    assert site.host.password("omar") != password
    log = boss.get("/admin/log").words
    assert log.index("demo gave access back to omar") < log.index("demo removed omar") < log.index("demo added omar")


def test_the_playbook_undoes_no_removal_and_hands_no_account_to_a_namesake(site, boss, add, plane):
    users = [*INVENTORY["users"], {"name": "pia"}]
    site.run_playbook(users=users)
    client = Client(plane.sign_in("user-pia"))
    eventually(lambda: boss.post("/admin/users/pia", action="remove", confirmed=1).ok)
    site.reaches("pia", "Removed")
    site.run_playbook(users=users)
    eventually(lambda: not works(client))
    with pytest.raises(NotFound):
        plane.sign_in("user-pia")
    add("quinn")
    inventory = USERS | INVENTORY | {"accounts": plane.api.call("GET", ACCOUNTS)["items"]}
    (warning,) = grants.plan(inventory | {"users": users})["warnings"]
    assert "pia is in cluster_users, and has no access. This user was removed by demo." in warning
    (problem,) = grants.plan(inventory | {"users": [{"name": "quinn"}]})["problems"]
    assert "reuse-name quinn --same-person" in problem
    assert not grants.plan(inventory | {"users": [{"name": "quinn"}], "same_person": ["quinn"]})["problems"]
    site.run_playbook()


def test_revoking_all_voids_every_credential_and_leaves_jobs_alone(site, add, plane):
    visitor, client = add("rosa")
    client.submit(Submission(training_job("train")))
    other, link, password = site.visitor("rosa"), one_time_link(client.api), site.host.password("rosa")
    visitor.post("/profile/revoke-all", confirmed=1)
    account, seen = "/api/v1/namespaces/user-rosa/secrets/jobkit-user", set()

    def is_shut_out():
        """A thief keeps asking for the lasting token, in the hope of the new one."""
        with suppress(NotFound):
            seen.add(client.api.call("GET", account)["metadata"]["uid"])

    with pytest.raises(Forbidden):
        eventually(is_shut_out)
    eventually(lambda: plane.api.call("GET", f"{ACCOUNTS}/rosa")["status"].get("renewal"))
    assert plane.api.call("GET", account)["metadata"]["uid"] not in seen
    assert (visitor.user, other.user) == (None, None)
    assert site.stranger().get(link).status_code == 403
    assert site.host.password("rosa") != password
    assert not Client(plane.sign_in("user-rosa")).get("train").spec.suspend


def test_a_second_invitation_cannot_be_used_unnoticed(site, boss, add):
    visitor, client = add("ruth")
    assert "/invitation/" in boss.post("/admin/users/ruth", action="invite", confirmed=1).words
    eventually(lambda: not works(client))
    assert visitor.user is None


def test_a_user_whom_a_restore_has_locked_out_is_not_let_back_in(site, add, plane):
    add("sven")
    site.reaches("sven", "Active")
    plane.tool("kubectl", "delete", "rolebinding/jobkit-user", "serviceaccount/jobkit-user", "-nuser-sven")
    site.reaches("sven", "Removed")


def test_no_account_gets_a_former_users_namespace(site, plane):
    plane.api.call("POST", "/api/v1/namespaces", {"metadata": {"name": "user-tara"}})
    account = {
        "apiVersion": "jobkit.dev/v1",
        "kind": "Account",
        "metadata": {"name": "tara"},
        "spec": {"origin": "portal"},
    }
    made = plane.api.call("GET", "/api/v1/namespaces/user-tara")["metadata"]["creationTimestamp"]
    eventually(lambda: plane.api.call("POST", ACCOUNTS, account, dryRun="All")["metadata"]["creationTimestamp"] > made)
    plane.api.call("POST", ACCOUNTS, account)
    site.reaches("tara", "Removed")
    site.run_playbook()
    with pytest.raises(NotFound):
        plane.sign_in("user-tara")


def test_only_the_operator_makes_administrators(site, boss, add, plane):
    assert "cannot be given here" in boss.post("/admin/users", name="uma", group="staff").words
    assert boss.post("/admin/users/guest", action="invite", confirmed=1).status_code == 400
    visitor, _ = add("uma", "admins")
    plane.api.call("PATCH", f"{ACCOUNTS}/uma", {"spec": {"groups": ["staff", "nlp"]}})
    eventually(lambda: site.grants("uma") == "default,nlp")
    assert visitor.get("/admin/users").status_code == 403


def test_an_administrator_can_stop_and_reorder_jobs_and_close_nodes_and_no_more(site, boss, guest, plane, reaches):
    guest.submit(Submission(training_job("theirs")))
    eventually(lambda: "theirs" in boss.get("/admin/jobs").words)
    boss.post("/admin/jobs", action="priority", priority=7, job="guest/theirs")
    boss.post("/admin/jobs", action="halt", job="guest/theirs")
    assert (guest.get("theirs").spec.suspend, guest.get("theirs").spec.priority) == (True, 7)
    assert "demo halted guest/theirs" in boss.get("/admin/log").words
    api, path = Api(plane.sign_in("user-demo", "jobkit-administrator")), f"{jobs_path(GUEST_NAMESPACE)}/theirs"
    for method, place, body in (
        ("PATCH", path, {"spec": {"maxRetries": 9}}),
        ("PATCH", path, {"metadata": {"labels": {"a": "b"}}}),
        ("PATCH", "/api/v1/nodes/a", {"spec": {"taints": [{"key": "a", "effect": "NoSchedule"}]}}),
        ("DELETE", path, None),
        ("GET", f"/api/v1/namespaces/{GUEST_NAMESPACE}/secrets/jobkit-files", None),
    ):
        with pytest.raises(Forbidden):
            api.call(method, place, body)
    with pytest.raises(Forbidden):
        Client(plane.user_kubeconfig, GUEST_NAMESPACE).get("theirs")


def test_the_portal_itself_can_change_no_job_and_read_no_secret(site, guest, plane):
    guest.submit(Submission(training_job("theirs")))
    api = Api(plane.sign_in("jobkit-system", "jobkit-portal"))
    for method, place, body in (
        ("PATCH", f"{jobs_path(GUEST_NAMESPACE)}/theirs", {"spec": {"kill": True}}),
        ("GET", "/api/v1/namespaces/jobkit-system/secrets", None),
        ("GET", f"/api/v1/namespaces/{GUEST_NAMESPACE}/secrets", None),
        ("POST", "/api/v1/namespaces/jobkit-system/serviceaccounts/jobkit-accounts/token", {"spec": {}}),
    ):
        with pytest.raises(Forbidden):
            api.call(method, place, body)
