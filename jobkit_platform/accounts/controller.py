"""Keeps each account's objects equal to what the roster grants it."""

import asyncio
import json
import logging
import time
from contextlib import suppress
from pathlib import Path

from jobkit.errors import JobkitError, NotFound
from jobkit.model import VOLUME_CLAIM, Json, elastic, jobs_path
from jobkit.model.reports import CONFIG_MAPS
from jobkit_ops.users import revocation
from jobkit_ops.users.accounts import ACCOUNTS, Access, Account, AccountStatus, Origin
from jobkit_ops.users.roster import CONFIG_MAP, Roster
from jobkit_platform.accounts.host import ControlHost
from jobkit_platform.accounts.objects import UserObjects
from jobkit_platform.common.informer import Informer
from jobkit_platform.common.kube import AsyncApi

log = logging.getLogger(__name__)
RBAC = "/apis/rbac.authorization.k8s.io/v1"
# A playbook that began before an account changed can put old objects back, so each is reconciled again now and then.
RESYNC_SECONDS, RETRY_SECONDS = 600, 5
# The API server goes on accepting a token for this long, in which its holder must not find the new one.
TOKEN_CACHE_SECONDS = 11
# A claim of this class gets a folder in a moment, which the record must name.
OWN_STORAGE = "jobkit-shared"


class Controller:
    def __init__(self, api: AsyncApi, chart: Path, host: ControlHost) -> None:
        self._api, self._chart, self._host, self._changed = api, chart, host, asyncio.Event()
        self._accounts, self._roster, self._bindings = (
            Informer(api, path, lambda *_: self._changed.set())
            for path in (
                ACCOUNTS,
                f"{CONFIG_MAPS}?fieldSelector=metadata.name={CONFIG_MAP}",
                f"{RBAC}/rolebindings?fieldSelector=metadata.name=jobkit-user",
            )
        )
        # For each account, this has what it was last reconciled for, and when it is next due.
        self._done: dict[str, tuple[object, float]] = {}

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for informer in (self._accounts, self._roster, self._bindings):
                tasks.create_task(informer.run())
                await informer.loaded.wait()
            while True:
                self._changed.clear()
                if due := self._most_urgent():
                    await self._attend(*due)
                else:
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._changed.wait(), RETRY_SECONDS)

    def _most_urgent(self) -> tuple[Account, object] | None:
        """Someone who waits to be let in, or must be kept out, comes before a routine check."""
        if not (published := next(iter(self._roster.items.values()), None)):
            return None
        roster, now, due = Roster.model_validate_json(published["data"]["roster.json"]), time.time(), []
        for account in map(Account.from_json, self._accounts.items.values()):
            binding = self._bindings.items.get(f"user-{account.name}/jobkit-user")
            inputs = (
                *(account.metadata.uid, account.spec.renewal, roster.grants(account.name, account, now)),
                *(published["metadata"]["resourceVersion"], binding and binding.get("subjects", [])),
            )
            earlier, due_at = self._done.get(account.name, (None, 0))
            if inputs != earlier or now >= due_at:
                is_settled = account.status.access == roster.access(account.name, account, now)
                due.append(((is_settled, earlier in (None, inputs), due_at), account, inputs))
        return min(due, key=lambda entry: entry[0])[1:] if due else None

    async def _attend(self, account: Account, inputs: object) -> None:
        try:
            is_complete = await self._reconcile(account.path)
        except (JobkitError, OSError) as error:
            log.warning("%s: %s", account.name, error)
            is_complete = False
        self._done[account.name] = inputs, time.time() + (RESYNC_SECONDS if is_complete else RETRY_SECONDS)

    async def _find(self, path: str) -> Json | None:
        with suppress(NotFound):
            return await self._api.call("GET", path)
        return None

    async def _reconcile(self, path: str) -> bool:
        """Return False if more is to be done soon. All is read anew, because a stale copy could let someone back in."""
        account = Account.from_json(await self._api.call("GET", path))
        name, status = account.name, account.status
        binding = await self._find(f"{RBAC}/namespaces/user-{name}/rolebindings/jobkit-user")
        namespace = await self._find(f"/api/v1/namespaces/user-{name}")
        published = (await self._api.call("GET", f"{CONFIG_MAPS}/{CONFIG_MAP}"))["data"]
        roster = Roster.model_validate_json(published["roster.json"])
        if status.namespace and status.namespace != (namespace and namespace["metadata"]["uid"]):
            if namespace or not account.spec.removed_by:  # A removal outlasts the deletion of its user's things.
                await self._api.call("DELETE", path, {"preconditions": {"uid": account.metadata.uid}})
            return True
        if _is_someone_elses(account, namespace, roster):
            await self._report(account, AccountStatus(Access.REMOVED, "This name has been someone else's."))
            return True
        grants = roster.grants(name, account, now := time.time())
        if grants and not binding and status.access in (Access.ACTIVE, Access.LOCKED):
            # A restore deletes the binding of a user who was removed after the backup was made.
            await self._api.call("PATCH", path, {"spec": {"removedBy": "a restore from a backup"}})
            return False
        access, objects = roster.access(name, account, now), UserObjects(self._api, self._chart, published, name)
        await self._revoke_credentials(account, access, objects)
        wanted = await objects.render(grants, self._host.password(name)) if grants else []
        stored = await objects.apply(wanted)
        namespace = stored.get(f"/api/v1/namespaces/user-{name}", namespace)
        claims = await self._shared_claims(name)
        await self._halt_revoked_jobs(name, grants, [*filter(None, [namespace]), *claims], objects.values)
        await objects.prune(wanted, claims)
        entry = await self._record_entry(name, stored) if grants else None
        self._host.record(name, entry)
        uid = namespace["metadata"]["uid"] if namespace else ""
        await self._report(account, AccountStatus(access, roster.why_removed(account), account.spec.renewal, uid))
        return not entry or entry["folder"] != "" or objects.values["storageClass"] != OWN_STORAGE

    async def _revoke_credentials(self, account: Account, access: Access, objects: UserObjects) -> None:
        """A user who is locked cannot read the new registry password that takes the place of theirs."""
        is_renewed = account.spec.renewal > account.status.renewal
        if is_renewed or access == Access.REMOVED or (access == Access.LOCKED != account.status.access):
            self._host.drop_password(account.name)
        if is_renewed:
            home = f"/api/v1/namespaces/user-{account.name}"
            await objects.delete(f"{home}/{kind}/jobkit-user" for kind in ("serviceaccounts", "secrets"))
            await asyncio.sleep(TOKEN_CACHE_SECONDS)

    async def _shared_claims(self, name: str) -> list[Json]:
        path = f"/api/v1/namespaces/user-{name}/persistentvolumeclaims"
        listed = await self._api.call("GET", path, labelSelector=revocation.VOLUME_LABEL)
        return [claim | {"apiVersion": "v1", "kind": "PersistentVolumeClaim"} for claim in listed["items"]]

    async def _halt_revoked_jobs(self, name: str, grants: Json | None, items: list[Json], values: Json) -> None:
        plan = {"users": {name: grants} if grants else {}, "volumes": values["volumes"]}
        for collection in (jobs_path(f"user-{name}"), elastic.jobs_path(f"user-{name}")):
            jobs = (await self._find(collection) or {}).get("items", [])
            for job in revocation.revoked([*items, *jobs], plan, values["haltGraceSeconds"]):
                if job["patch"]:
                    log.info("halting %s: %s", job["name"], job["reason"])
                    await self._api.call("PATCH", f"{collection}/{job['name']}", job["patch"])

    async def _record_entry(self, name: str, stored: dict[str, Json]) -> Json:
        home = f"/api/v1/namespaces/user-{name}"
        claim = await self._api.call("GET", f"{home}/persistentvolumeclaims/{VOLUME_CLAIM}")
        bound = claim["spec"].get("volumeName")
        volume = await self._api.call("GET", f"/api/v1/persistentvolumes/{bound}") if bound else {"spec": {}}
        return {
            "account": stored[f"{home}/serviceaccounts/jobkit-user"]["metadata"]["uid"],
            "namespaces": [stored[home]["metadata"]["uid"]],
            "cluster": (await self._api.call("GET", "/api/v1/namespaces/kube-system"))["metadata"]["uid"],
            "folder": Path(volume["spec"].get("hostPath", {}).get("path", "")).name,
        }

    async def _report(self, account: Account, status: AccountStatus) -> None:
        if status != account.status:
            log.info("%s: %s", account.name, json.dumps(status.to_json()))
            await self._api.call("PATCH", f"{account.path}/status", {"status": {"message": None} | status.to_json()})


def _is_someone_elses(account: Account, namespace: Json | None, roster: Roster) -> bool:
    """Return whether a new account would get what a former user has left under its name."""
    if account.status.namespace or account.spec.origin == Origin.INVENTORY:
        return False
    is_older = (
        namespace is not None and namespace["metadata"]["creationTimestamp"] < account.metadata.creation_timestamp
    )
    return is_older or account.name in roster.reserved or account.name in roster.users
