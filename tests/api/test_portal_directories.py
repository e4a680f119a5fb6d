"""Signing in with a real OpenLDAP and with an OpenID provider, and what follows when a person changes there."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from jobkit.client import Client
from jobkit.model import jobs_path
from jobkit.model.submission import Submission
from jobkit_ops.users.accounts import ACCOUNTS
from tests.api.control_plane import free_ports
from tests.api.portal import INVENTORY, works
from tests.directories import GROUPS, PASSWORD, PEOPLE, OpenLdap, Provider, certificate, running
from tests.support import eventually, training_job


@pytest.fixture(scope="module")
def ldap(tmp_path_factory):
    with running(OpenLdap(tmp_path_factory.mktemp("ldap"), "127.0.0.1", *free_ports(1))) as server:
        yield server


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    with running(Provider(tmp_path_factory.mktemp("oidc"))) as server:
        yield server


@pytest.fixture(scope="module", autouse=True)
def restart(site, ldap, provider):
    def restart(more_ldap=None, more_oidc=None, **settings):
        site.start_portal(ldap.settings | (more_ldap or {}), provider.settings | (more_oidc or {}), **settings)

    restart()
    return restart


@pytest.fixture
def by_password(site):
    def by_password(login, password=PASSWORD):
        visitor = site.stranger()
        visitor.reply = visitor.post("/sign-in/ldap", login=login, password=password, next="/cli")
        return visitor

    return by_password


@pytest.fixture
def by_provider(site, provider):
    def by_provider(subject, visitor=None, **form):
        visitor = visitor or site.stranger()
        address = visitor.post("/sign-in/oidc", next="/cli", **form).headers["Location"]
        assert "code_challenge_method=S256" in address
        visitor.reply = visitor.get(provider.approve(address, subject))
        return visitor

    return by_provider


def with_a_job(site, name):
    (client := Client(site.plane.sign_in(f"user-{name}"))).submit(Submission(training_job("train")))
    return client


def is_halted(site, name):
    return site.plane.api.call("GET", f"{jobs_path(f'user-{name}')}/train")["spec"]["suspend"]


def test_the_first_sign_in_makes_the_user_and_rights_follow_the_groups(site, ldap, by_password):
    ldap.add_person("ada")
    assert "ada is in no group that may use this cluster" in by_password("ada").reply.words
    assert site.status("ada") is None
    ldap.join("students", ldap.dn("ada"))
    ldap.join("language", f"cn=students,{GROUPS}")
    with ThreadPoolExecutor() as pool:
        visitors = list(pool.map(by_password, ["ada", "ADA ", "ada"]))
    assert [visitor.user for visitor in visitors] == ["ada"] * 3
    assert site.grants("ada") == "default,nlp"
    ldap.add_posix_group("gpu-staff", "ada")
    eventually(lambda: visitors[0].get("/admin/users").ok)
    ldap.manager.delete(f"cn=gpu-staff,{GROUPS}")
    ldap.join("images", ldap.dn("ada"))
    ldap.leave("students", "ada")
    eventually(lambda: site.grants("ada") == "default,vision" and visitors[0].get("/admin/users").status_code == 403)


def test_wrong_and_crafted_logins_fail_alike_and_guessing_is_slowed(site, ldap, by_password):
    ldap.add_person("ben", "images")
    for login, password in (("ben", ""), ("ben", "wrong"), ("b*", PASSWORD), ("ben)(uid=*", PASSWORD), ("nobody", "x")):
        assert "That name or password is wrong." in by_password(login, password).reply.words
    with ThreadPoolExecutor() as pool:
        guesses = [it.reply.status_code for it in pool.map(by_password, ["ben", "BEN"] * 6, ["guess"] * 12)]
    assert 429 in guesses
    assert guesses.count(403) <= 5
    assert site.status("ben") is None


def test_someone_who_has_left_loses_access_and_a_namesake_gets_nothing_of_theirs(site, ldap, by_password, plane):
    ldap.add_person("cleo", "images")
    visitor, client = by_password("cleo"), with_a_job(site, "cleo")
    ldap.manager.modify_dn(ldap.dn("cleo"), "uid=cleo.married")
    ldap.join("images", ldap.dn("cleo.married"))
    assert by_password("cleo.married").user == "cleo"
    ldap.manager.delete(ldap.dn("cleo.married"))
    site.reaches("cleo", "Removed")
    eventually(lambda: not works(client))
    assert (visitor.user, is_halted(site, "cleo")) == (None, True)
    ldap.manager.add(ldap.dn("cleo"), "inetOrgPerson", {"cn": "Cleo", "sn": "Other", "userPassword": PASSWORD})
    assert (namesake := by_password("cleo")).user == "cleo-2"
    assert "train" not in namesake.get("/jobs").words


def test_logins_that_look_alike_get_accounts_of_their_own(ldap, provider, by_password, by_provider):
    for login in ("d.lee", "d_lee", "李"):
        ldap.add_person(login, "images")
    provider.set_person("1", email="d.lee@one.test", groups=["images"])
    provider.set_person("2", email="d.lee@two.test", groups=["/images"])
    users = [by_password(login).user for login in ("d.lee", "d_lee", "李")] + [by_provider(it).user for it in "12"]
    assert users == ["d-lee", "d-lee-2", "user", "d-lee-3", "d-lee-4"]


def test_an_existing_user_is_theirs_only_by_linking(site, ldap, provider, by_password, by_provider):
    site.run_playbook(users=[*INVENTORY["users"], {"name": "emil", "groups": ["nlp"]}])
    ldap.add_person("emil", "images")
    provider.set_person("other-emil", preferred_username="emil", groups=["images"])
    eventually(lambda: site.visitor("demo").get("/admin/users/emil").ok)
    stranger = by_provider("other-emil")
    assert ("There is a user emil already" in stranger.reply.words, stranger.user) == (True, None)
    stranger.post("/sign-in/new", ticket=re.search(r'name="ticket" value="(.*?)"', stranger.reply.text)[1])
    assert stranger.user == "emil-2"
    own = site.visitor("emil")
    assert "signs in as emil-2 already" in by_provider("other-emil", own, link=1).reply.words
    assert "You can now sign in as emil" in own.post("/sign-in/ldap", login="emil", password=PASSWORD, link=1).words
    assert by_password("emil").user == "emil"
    eventually(lambda: site.grants("emil") == "default,nlp,vision")
    own.post("/profile/revoke-all", confirmed=1)
    eventually(
        lambda: site.grants("emil") == "default,nlp" and "a user emil already" in by_password("emil").reply.words,
        pause=1,
    )
    site.visitor("emil").post("/sign-in/ldap", login="emil", password=PASSWORD, link=1)
    site.run_playbook()
    assert (
        "The inventory no longer lists this user"
        in eventually(lambda: not (it := by_password("emil")).user and it).reply.words
    )


def test_a_provider_that_stops_vouching_locks_the_user_and_leaves_their_jobs(site, provider, by_provider, plane):
    provider.set_person("f", preferred_username="fay", groups=["language"])
    visitor, client, password = by_provider("f"), with_a_job(site, "fay"), site.host.password("fay")
    provider.set_person("f", preferred_username="renamed", groups=["language", "images"])
    eventually(lambda: site.grants("fay") == "default,nlp,vision")
    provider.revoke("f")
    site.reaches("fay", "Locked")
    site.run_playbook()
    eventually(lambda: not works(client))
    assert (visitor.user, is_halted(site, "fay")) == (None, False)
    assert site.host.password("fay") != password
    assert by_provider("f").user == "fay"
    assert works(client)
    provider.set_person("f", groups=["alumni"])
    site.reaches("fay", "Removed")
    assert is_halted(site, "fay")


def test_only_the_provider_itself_can_say_that_someone_is_of_a_domain(provider, by_provider):
    provider.set_person("g1", email="gus@lab.test", email_verified=True, groups=["domain:lab.test"])
    provider.set_person("g2", email="gus@lab.test", email_verified=True, hd="lab.test")
    assert [by_provider(subject).user for subject in ("g1", "g2")] == [None, "gus"]


def test_a_code_is_of_use_only_in_the_browser_that_asked_for_it(site, provider):
    provider.set_person("h", preferred_username="hal", groups=["images"])
    own, other = site.stranger(), site.stranger()
    back, others = (provider.approve(it.post("/sign-in/oidc").headers["Location"], "h") for it in (own, other))
    assert site.stranger().get(back).status_code == other.get(back).status_code == 403
    state = re.compile(r"state=[^&]+")
    assert not other.get(state.sub(state.search(others)[0], back)).ok
    assert (other.user, site.status("hal")) == (None, None)


def test_groups_come_from_graph_as_they_do_for_openpai(site, provider, by_provider, restart):
    restart(more_oidc={"groups_from": "graph", "graph_url": provider.local, "scopes": ["profile", "email"]})
    provider.set_person("i", upn="ida@corp.test", groups=["images"], nicknames=["everyone", "Images", "language"])
    assert by_provider("i").user == "ida"
    assert site.grants("ida") == "default,nlp"
    restart()


def test_a_directory_that_cannot_be_asked_costs_nobody_their_jobs(site, ldap, by_password, restart, plane, tmp_path):
    for account in plane.api.call("GET", ACCOUNTS)["items"]:
        plane.api.call("PATCH", f"{ACCOUNTS}/{account['metadata']['name']}", {"spec": {"removedBy": "this test"}})
    names = ("jo", "kim", "lou")
    for name in names:
        ldap.add_person(name, "images")
        by_password(name)
    client = with_a_job(site, "jo")
    for mistake in ({"user_base": GROUPS}, {"group_base": PEOPLE}):
        restart(mistake)
        for name in names:
            site.reaches(name, "Locked")
        restart(trustSeconds=5)
        site.reaches("jo", "Active")
    restart({"ca_file": str(certificate(tmp_path, "127.0.0.1"))})
    assert "cannot be asked just now" in by_password("jo").reply.words
    site.reaches("jo", "Locked")
    restart()
    site.reaches("jo", "Active")
    eventually(lambda: works(client))
    assert not is_halted(site, "jo")
