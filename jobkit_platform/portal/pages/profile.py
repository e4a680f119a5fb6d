"""The visitor's own settings: the CLI, where they are told of their jobs, and their credentials."""

import re
import secrets
import time
from contextlib import suppress

from aiohttp import web

from jobkit.api import Api
from jobkit.client.notifications import masked
from jobkit.errors import Forbidden, InvalidJob, JobkitError, NotFound
from jobkit.model import Json
from jobkit.model.portal import APPROVAL_PATH, CODE_LETTERS, LOGIN_PATH, login_code
from jobkit.model.quantities import seconds
from jobkit.model.spec import EVENTS
from jobkit_ops.users.accounts import Origin
from jobkit_platform.portal import people
from jobkit_platform.portal.pages.sign_in import INVITATION
from jobkit_platform.portal.sessions import SESSION
from jobkit_platform.portal.state import Portal
from jobkit_platform.portal.visit import Audience, Visit, route

LOGIN_LABEL, MACHINE, EXPIRES = "jobkit.dev/login", "jobkit.dev/machine", "jobkit.dev/expires"
APPROVAL, APPROVAL_SECONDS = "approval", 60
# These are the digits that people type for the letters of a code.
LOOKALIKES = str.maketrans("018", "OIB")


def _logins(visit: Visit) -> list[Json]:
    """Each token from `jobkit login` is bound to a Secret, and is void without it."""
    api, account, found = visit.client.api, visit.portal.identities.account(visit.user) or {}, []
    for secret in api.call("GET", f"{api.namespace_path}/secrets", labelSelector=LOGIN_LABEL)["items"]:
        metadata, notes, expires = secret["metadata"], secret["metadata"].get("annotations", {}), float("inf")
        with suppress(KeyError, ValueError):
            expires = float(notes[EXPIRES])
        is_live = time.time() < expires and metadata["creationTimestamp"] >= account.get("creationTimestamp", "")
        shown = {"name": metadata["name"], "machine": notes.get(MACHINE, ""), "issued": metadata["creationTimestamp"]}
        found += [shown | {"expires": min(expires, 2**33)}] if is_live else []
    return found


@route("GET /profile")
def profile(visit: Visit) -> web.Response:
    portal, notifications = visit.portal, visit.client.notifications
    account, wishes, outcomes = portal.account(visit.user), notifications.wishes(), notifications.outbox().outcomes
    own = (portal.identities.account(visit.user) or {}).get("uid")
    return visit.page(
        "profile.html",
        address=portal.gateway["portalUrl"],
        fingerprint=portal.fingerprint,
        groups=portal.roster.groups_of(visit.user, account),
        identity=account and account.spec.identity,
        sessions=[it for it in portal.tickets.of_user(SESSION, visit.user) if it.content["account"] == own],
        logins=_logins(visit),
        allowed=notifications.allowed(),
        destinations=[(masked(it.address), outcomes.get(it.id)) for it in wishes.destinations] if wishes else [],
        events=wishes.events if wishes else ["end"],
    )


@route("POST /profile/notifications")
def notify(visit: Visit) -> web.Response:
    notifications, addresses = visit.client.notifications, visit.text("addresses").split()
    try:
        if visit.text("off"):
            notifications.turn_off()
            return visit.redirect("/profile", "You are told of nothing.")
        if not (events := [event for event in visit.given.getall("event", []) if event in EVENTS]):
            raise InvalidJob("Tick at least one event.")
        notifications.set(addresses, events, test=bool(addresses))
    except JobkitError as error:
        return visit.redirect("/profile", str(error), is_bad=True)
    return visit.redirect("/profile", "Saved. Each address has had a test message." if addresses else "Saved.")


@route("POST /profile/revoke")
def revoke(visit: Visit) -> web.Response:
    name, api = visit.text("credential"), visit.client.api
    if session := next((it for it in visit.portal.tickets.of_user(SESSION, visit.user) if it.name == name), None):
        visit.portal.tickets.revoke(session)
    elif name in (login["name"] for login in _logins(visit)):
        api.call("DELETE", f"{api.namespace_path}/secrets/{name}")
    else:
        raise NotFound("You have no such credential. It may have been revoked already.")
    return visit.redirect("/profile", "Revoked.")


def replace_credentials(portal: Portal, api: Api, user: str, keep_link: bool = False) -> None:
    """Whoever had the old credentials could have linked a directory account of their own, so that link goes too."""
    for kind in (SESSION, APPROVAL, INVITATION):
        portal.tickets.revoke_all(kind, user)
    account = portal.account(user)
    unlinks = account and account.spec.origin != Origin.DIRECTORY and not keep_link
    people.amend(api, user, {"renewal": time.time_ns() // 10**6} | ({"identity": None} if unlinks else {}))


@route("POST /profile/revoke-all")
def revoke_all(visit: Visit) -> web.Response:
    consequence = (
        "Every kubeconfig, login and session of yours stops working, this one too, and so does your registry password. "
        "Your jobs run on. "
    )
    if came_by_directory := bool(visit.session and visit.session.content["how"] == people.DIRECTORY):
        consequence += "To come back, sign in with the directory."
    else:
        consequence += "A linked directory account is unlinked. To come back, ask your operator or an administrator."
    if question := visit.confirm("Revoke all your credentials?", consequence, "Revoke all", "/profile"):
        return question
    visit.log("replaced the credentials of", visit.user)
    replace_credentials(visit.portal, visit.portal.api, visit.user, keep_link=came_by_directory)
    return visit.redirect("/sign-in", "All your credentials are revoked.")


@route(f"GET {APPROVAL_PATH}")
def code_form(visit: Visit) -> web.Response:
    return visit.page("approve.html")


@route(f"POST {APPROVAL_PATH}")
def approve(visit: Visit) -> web.Response:
    code = re.sub(r"[\s-]", "", visit.text("code")).upper().translate(LOOKALIKES)
    if not re.fullmatch(f"[A-Z2-7]{{{CODE_LETTERS}}}", code):
        return visit.form_again("approve.html", InvalidJob(f"A code has {CODE_LETTERS} letters and digits. Check it."))
    assert visit.session
    visit.portal.tickets.issue(APPROVAL, visit.user, APPROVAL_SECONDS, visit.session.content, code)
    return visit.redirect("/profile", "Approved. If the code was right, your terminal is signed in now.")


def _issue(portal: Portal, secret: str, machine: str) -> Json | None:
    if not (ticket := portal.tickets.take(APPROVAL, login_code(secret))):
        return None
    user, account = ticket.user, portal.identities.account(ticket.user) or {}
    if not portal.has_access(user) or account.get("uid") != ticket.content["account"]:
        raise Forbidden("The session that approved this code has ended. Run `jobkit login` again.")
    api, lifetime = portal.identities.client(user).api, portal.settings.login_seconds
    metadata: Json = {"name": f"jobkit-login-{secrets.token_hex(6)}", "labels": {LOGIN_LABEL: "true"}}
    metadata["annotations"] = {MACHINE: machine[:100], EXPIRES: str(int(time.time() + lifetime))}
    uid = api.call("POST", f"{api.namespace_path}/secrets", {"metadata": metadata})["metadata"]["uid"]
    bound = {"apiVersion": "v1", "kind": "Secret", "name": metadata["name"], "uid": uid}
    token = portal.identities.token(user, seconds=lifetime, boundObjectRef=bound)
    cluster = {"server": portal.settings.api_url, "ca": portal.identities.authority}
    return {"user": user, "token": token["token"], "expires": seconds(token["expirationTimestamp"]), **cluster}


@route(f"POST {LOGIN_PATH}", Audience.PROGRAMS)
async def login(visit: Visit) -> web.Response:
    """Nothing is stored until a user has approved the code, so a stranger who asks costs nothing."""
    try:
        question = await visit.request.json()
        secret, machine = str(question["secret"]), str(question["machine"])
    except (ValueError, LookupError, TypeError) as error:
        raise InvalidJob("That request is not from `jobkit login`.") from error
    return web.json_response({"credential": await visit.run(_issue, visit.portal, secret, machine)})
