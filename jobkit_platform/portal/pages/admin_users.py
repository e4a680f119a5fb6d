"""For administrators: users and groups. Each change is to an Account, which the playbook honours too."""

import time

from aiohttp import web

from jobkit.errors import Conflict, InvalidJob, JobkitError, NotFound
from jobkit.model import Json
from jobkit_ops.users import USER_NAME
from jobkit_ops.users.accounts import ACCOUNTS, Access, Account, AccountSpec, Metadata, Origin
from jobkit_ops.users.roster import Roster
from jobkit_platform.portal import people
from jobkit_platform.portal.pages.profile import replace_credentials
from jobkit_platform.portal.pages.sign_in import INVITATION
from jobkit_platform.portal.rendering import url
from jobkit_platform.portal.sessions import SESSION
from jobkit_platform.portal.visit import Audience, Visit, checked_user, route

INVITATION_DAYS = 3
QUESTIONS = {
    "remove": (
        "Remove {}?",
        "All their credentials stop working, and their jobs save and halt. Their files and jobs are kept, and an "
        "administrator can give their access back.",
        "Remove",
    ),
    "revoke": (
        "Revoke all credentials of {}?",
        "They must sign in anew everywhere, and a directory account that they have linked is unlinked.",
        "Revoke all",
    ),
    "invite": (
        "Invite {} again?",
        "The link lets its holder in as this user. So all their present credentials are revoked, and they will notice.",
        "Revoke all, and invite",
    ),
    "unlink": (
        "Unlink {} from the directory?",
        "They lose the groups that the directory gave them. A user who came from there is removed for good, "
        "and that person's next sign-in makes a new one.",
        "Unlink",
    ),
}


def _describe(roster: Roster, name: str, account: Account | None) -> Json:
    access, status = roster.access(name, account, time.time()), account and account.status
    is_refused = bool(status and not status.namespace and status.access == Access.REMOVED and status.message)
    return {
        "name": name,
        "account": account,
        "origin": account.spec.origin if account else Origin.INVENTORY,
        "identity": account and account.spec.identity,
        "groups": [it for it in roster.groups_of(name, account) if it not in roster.common_groups],
        "access": Access.REMOVED if is_refused else access,
        "is_pending": bool(status) and not is_refused and getattr(status, "access", None) != access,
        "why": account and (roster.why_removed(account) or account.status.message * is_refused),
    }


def _everyone(visit: Visit) -> dict[str, Json]:
    roster, accounts = visit.portal.roster, {it.name: it for it in people.accounts(visit.as_administrator().api)}
    return {name: _describe(roster, name, accounts.get(name)) for name in sorted({*roster.users, *accounts})}


def _one(visit: Visit) -> Json:
    if not (found := _everyone(visit).get(checked_user(visit.name))):
        raise NotFound(f"There is no user {visit.name}.")
    return found


def _groups(visit: Visit) -> list[str]:
    chosen = list(dict.fromkeys(visit.given.getall("group", [])))
    for name in set(chosen) - set(visit.portal.roster.assignable()):
        raise InvalidJob(f"The group {name!r} cannot be given here. Your operator can give it in the inventory.")
    return chosen


def _may_be_invited(user: Json, roster: Roster) -> bool:
    """An invitation signs its holder in, so none is made for someone who has a way in of the operator's."""
    is_ours = user["origin"] == Origin.PORTAL and user["name"] not in roster.users
    return is_ours and not user["identity"] and user["access"] == Access.ACTIVE


def _invite(visit: Visit, account: Account) -> web.Response:
    visit.portal.tickets.revoke_all(INVITATION, account.name)
    content = {"account": account.metadata.uid}
    secret = visit.portal.tickets.issue(INVITATION, account.name, INVITATION_DAYS * 86400, content)
    link = f"{visit.portal.gateway['portalUrl']}/invitation/{secret}"
    return visit.page("admin_invitation.html", name=account.name, link=link, days=INVITATION_DAYS)


@route("GET /admin/users", Audience.ADMINISTRATORS)
def users(visit: Visit) -> web.Response:
    return visit.page("admin_users.html", users=list(_everyone(visit).values()), roster=visit.portal.roster)


@route("POST /admin/users", Audience.ADMINISTRATORS)
def add(visit: Visit) -> web.Response:
    name = visit.text("name")
    try:
        if not USER_NAME.fullmatch(name):
            raise InvalidJob(
                "A user's name has up to 40 lower-case letters, digits and hyphens, and starts with a letter."
            )
        if not people.is_free(visit.portal, name):
            raise Conflict(f"The name {name} is, or has been, someone's. Choose another.")
        account = Account(Metadata(name), AccountSpec(Origin.PORTAL, _groups(visit)))
        visit.log("added", name, ", ".join(account.spec.groups))
        return _invite(visit, Account.from_json(visit.as_administrator().api.call("POST", ACCOUNTS, account.resource)))
    except JobkitError as error:
        return visit.form_again(
            "admin_users.html", error, users=list(_everyone(visit).values()), roster=visit.portal.roster
        )


@route("GET /admin/users/{name}", Audience.ADMINISTRATORS)
def show(visit: Visit) -> web.Response:
    user, roster = _one(visit), visit.portal.roster
    return visit.page("admin_user.html", user=user, roster=roster, may_be_invited=_may_be_invited(user, roster))


@route("POST /admin/users/{name}", Audience.ADMINISTRATORS)
def change(visit: Visit) -> web.Response:
    user, name, action = _one(visit), visit.name, visit.text("action")
    api, back = visit.as_administrator().api, url(f"/admin/users/{name}")
    if action == "remove" and name == visit.user:
        raise Conflict("You cannot remove yourself. Ask another administrator, or your operator.")
    if action in QUESTIONS and (
        question := visit.confirm(QUESTIONS[action][0].format(name), *QUESTIONS[action][1:], back)
    ):
        return question
    match action:
        case "remove":
            visit.log("removed", name)
            people.amend(api, name, {"removedBy": visit.user})
            for kind in (SESSION, INVITATION):
                visit.portal.tickets.revoke_all(kind, name)
        case "restore":
            visit.log("gave access back to", name)
            people.amend(api, name, {"removedBy": None})
        case "groups" if user["origin"] == Origin.PORTAL:
            visit.log("changed the groups of", name, ", ".join(_groups(visit)) or "none")
            people.amend(api, name, {"groups": _groups(visit)})
        case "revoke" if user["access"] != Access.REMOVED:
            visit.log("replaced the credentials of", name)
            replace_credentials(visit.portal, api, name)
        case "unlink" if user["identity"] and user["access"] != Access.REMOVED:
            visit.log("unlinked", name, f"from {user['identity'].login}")
            people.amend(api, name, {"identity": None})
        case "invite" if _may_be_invited(user, visit.portal.roster):
            visit.log("made a new invitation for", name)
            replace_credentials(visit.portal, api, name)
            return _invite(visit, user["account"])
        case _:
            raise InvalidJob(f"That cannot be done for {name}.")
    return visit.redirect(back, "Done. It takes effect in a few seconds.")
