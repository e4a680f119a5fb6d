"""Signing in and out: by a one-time link, an invitation, LDAP or OpenID Connect."""

import json
import secrets
import time
from contextlib import suppress
from urllib.parse import quote, unquote

import tenacity
from aiohttp import web
from yarl import URL

from jobkit.errors import Forbidden, JobkitError, NotFound, Unavailable
from jobkit.model import jobs_path
from jobkit.model.portal import LINK_SECONDS, link_name
from jobkit.model.quantities import seconds
from jobkit_ops.users.accounts import Identity
from jobkit_platform.portal import guards, people, sessions
from jobkit_platform.portal.rendering import url
from jobkit_platform.portal.throttle import TooManyTries
from jobkit_platform.portal.visit import Audience, Visit, checked_user, route

INVITATION, NEWCOMER, FLOW = "invitation", "newcomer", "flow"
RETURN_PATH, FLOW_SECONDS, SET_UP_SECONDS = "/sign-in/oidc/return", 900, 60
SPENT_LINK = "This link has been used, or is too old. Run `jobkit portal` for a new one."


def _wait_until_set_up(visit: Visit, user: str) -> None:
    for attempt in tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(JobkitError),
        wait=tenacity.wait_fixed(0.2),
        stop=tenacity.stop_after_delay(SET_UP_SECONDS),
        reraise=True,
    ):
        with attempt:
            if not visit.portal.has_access(user):
                raise Unavailable(
                    f"The user {user} is still being set up. Try again in a minute, then tell your operator."
                )
            visit.portal.identities.client(user).api.call("GET", jobs_path(f"user-{user}"), limit="1")


def _begin(visit: Visit, user: str, how: str, page: str) -> web.Response:
    _wait_until_set_up(visit, user)
    sessions.begin(visit.portal, visit.request, response := visit.redirect(page), user, how)
    return response


def _welcome(
    visit: Visit, person: Identity, refresh_token: str, page: str, is_new_person: bool = False
) -> web.Response:
    portal = visit.portal
    try:
        user = people.admit(portal, person, is_new_person)
    except people.NameInUse as clash:
        content = {"person": person.to_json(), "token": refresh_token, "page": page}
        ticket = portal.tickets.issue(NEWCOMER, clash.wanted, FLOW_SECONDS, content)
        return visit.page("name_in_use.html", login=person.login, wanted=clash.wanted, free=clash.free, ticket=ticket)
    people.keep_refresh_token(portal, user, person, refresh_token)
    return _begin(visit, user, people.DIRECTORY, page)


def _link(visit: Visit, person: Identity, refresh_token: str = "") -> web.Response:
    if not visit.session:
        raise Forbidden("Your session has ended. Sign in again, and then link your account.")
    people.link(visit.portal, visit.user, person)
    people.keep_refresh_token(visit.portal, visit.user, person, refresh_token)
    return visit.redirect("/profile", f"You can now sign in as {person.login}.")


@route("GET /sign-in", Audience.ANYONE)
def form(visit: Visit) -> web.Response:
    return visit.redirect(visit.way_back("/")) if visit.session else visit.page("sign_in.html")


@route("POST /sign-in/ldap", Audience.ANYONE)
def by_password(visit: Visit) -> web.Response:
    if not (directory := visit.portal.ldap):
        raise NotFound("This cluster has no LDAP directory.")
    throttle = visit.portal.guesses_by_person
    address = visit.request.headers.get("X-Forwarded-For", visit.request.remote or "").rpartition(",")[2][:60]
    try:
        visit.portal.guesses_by_address.spend(address)
        if not (
            person := directory.sign_in(visit.text("login")[:256], visit.given.get("password", ""), throttle.spend)
        ):
            raise Forbidden("That name or password is wrong.")
        visit.portal.guesses_by_address.refund(address)
        throttle.refund(person.id)
        return _link(visit, person) if visit.text("link") else _welcome(visit, person, "", visit.way_back("/"))
    except JobkitError as error:
        if visit.session:
            return visit.redirect("/profile", str(error), is_bad=True)
        status = 429 if isinstance(error, TooManyTries) else 503 if isinstance(error, Unavailable) else 403
        return visit.form_again("sign_in.html", error, status)


@route("POST /sign-in/oidc", Audience.ANYONE)
def to_the_provider(visit: Visit) -> web.Response:
    if not (provider := visit.portal.oidc):
        raise NotFound("This cluster has no OpenID provider.")
    home = visit.portal.gateway["portalUrl"]
    if URL(home).origin() != URL(f"https://{visit.request.host}").origin():  # The provider sends people back to there.
        return visit.redirect(home + url("/sign-in", next=visit.way_back("/")))
    address, kept = provider.begin(home + RETURN_PATH)
    kept |= {"page": visit.way_back("/")[:500], "link": visit.user if visit.text("link") else ""}
    sessions.set_cookie(response := visit.redirect(address), FLOW, quote(json.dumps(kept), safe=""), FLOW_SECONDS)
    return response


@route(f"GET {RETURN_PATH}", Audience.ANYONE)
def from_the_provider(visit: Visit) -> web.Response:
    kept, state = {}, visit.text("state").encode(errors="replace")
    with suppress(ValueError, TypeError, LookupError):
        stored = json.loads(unquote(sessions.cookie(visit.request, FLOW)))
        kept = {key: str(stored[key]) for key in ("state", "nonce", "code_verifier", "page", "link")}
    if not (provider := visit.portal.oidc) or not kept or not secrets.compare_digest(kept["state"].encode(), state):
        raise Forbidden("This sign-in was not begun in this browser, or it took too long. Sign in again.")
    if refusal := visit.text("error_description") or visit.text("error"):
        raise Forbidden(f"The provider has refused: {refusal[:300]}")
    person, token = provider.finish(visit.portal.gateway["portalUrl"] + RETURN_PATH, visit.text("code"), kept)
    visit.given["next"] = kept["page"]
    is_linking = kept["link"] and kept["link"] == visit.user
    response = _link(visit, person, token) if is_linking else _welcome(visit, person, token, visit.way_back("/"))
    sessions.set_cookie(response, FLOW, "", 0)
    return response


@route("POST /sign-in/new", Audience.ANYONE)
def as_a_new_user(visit: Visit) -> web.Response:
    if not (ticket := visit.portal.tickets.take(NEWCOMER, visit.text("ticket"))):
        raise Forbidden("That took too long. Sign in again.")
    content = ticket.content
    return _welcome(visit, Identity.from_json(content["person"]), content["token"], content["page"], is_new_person=True)


@route("GET /enter/{name}/{secret}", Audience.ANYONE)
@route("POST /enter/{name}/{secret}", Audience.ANYONE)
def by_link(visit: Visit) -> web.Response:
    user, portal = checked_user(visit.name), visit.portal
    # Another site must not sign a visitor in as someone else, whose volume would then get their uploads.
    if visit.request.method == "GET" and guards.comes_from_elsewhere(visit.request):
        return visit.page("enter.html", user=user, is_invitation=False)
    if not portal.has_access(user) or not (account := portal.identities.account(user)):
        raise Forbidden(SPENT_LINK)
    api = portal.identities.client(user).api
    path = f"{api.namespace_path}/secrets/{link_name(visit.request.match_info['secret'])}"
    try:
        made = api.call("GET", path)["metadata"]["creationTimestamp"]
        api.call("DELETE", path)
    except NotFound as error:
        raise Forbidden(SPENT_LINK) from error
    if time.time() > seconds(made) + LINK_SECONDS or made < account["creationTimestamp"]:
        raise Forbidden(SPENT_LINK)
    return _begin(visit, user, "`jobkit portal`", "/")


@route("GET /invitation/{secret}", Audience.ANYONE)
@route("POST /invitation/{secret}", Audience.ANYONE)
def by_invitation(visit: Visit) -> web.Response:
    """A chat program that looks at the link does not use it up."""
    tickets = visit.portal.tickets
    ticket = tickets.read(INVITATION, visit.request.match_info["secret"])
    account = visit.portal.account(ticket.user) if ticket else None
    if ticket and account and account.metadata.uid == ticket.content["account"] and not account.spec.removed_by:
        if visit.request.method == "GET":
            return visit.page("enter.html", user=ticket.user, is_invitation=True)
        _wait_until_set_up(visit, ticket.user)
        if tickets.revoke(ticket):
            return _begin(visit, ticket.user, "an invitation", "/profile")
    raise Forbidden("This invitation has been used, or is too old. Ask an administrator for a new one.")


@route("POST /sign-out")
def sign_out(visit: Visit) -> web.Response:
    visit.portal.tickets.take(sessions.SESSION, sessions.cookie(visit.request, sessions.SESSION))
    sessions.set_cookie(response := visit.redirect("/sign-in", "You are signed out."), sessions.SESSION, "", 0)
    return response
