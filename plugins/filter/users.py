"""Makes jobkit_ops.users available to the roles users and portal.

It is imported late: Ansible loads every filter plugin in every task's process, and pydantic is slow to load.
"""

import json
from collections.abc import Callable
from typing import Any

from ansible.utils.display import Display


def _with_warnings_shown(plan: dict[str, Any]) -> dict[str, Any]:
    for warning in plan["warnings"]:
        Display().warning(warning)
    return plan


def users_plan(inventory: str) -> dict[str, Any]:
    from jobkit_ops.users import grants

    return _with_warnings_shown(grants.plan(json.loads(inventory)))


def revoked_jobs(listings: list[str], plan: dict[str, Any], longest_grace: int) -> list[dict[str, Any]]:
    from jobkit_ops.users import revocation

    items = [item for listing in listings for item in json.loads(listing)["items"]]
    return revocation.revoked(items, plan, longest_grace)


def folder_limits(listing: str, plan: dict[str, Any], volumes_dir: str) -> dict[str, int]:
    from jobkit_ops.users import quotas

    return quotas.by_folder(json.loads(listing)["items"], plan["quotas"], volumes_dir)


def directories_plan(inventory: str) -> dict[str, Any]:
    from jobkit_ops.users import directories

    return _with_warnings_shown(directories.plan(json.loads(inventory)))


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {each.__name__: each for each in (users_plan, revoked_jobs, folder_limits, directories_plan)}
