"""Decides which tasks get their hosts' InfiniBand devices."""

from collections.abc import Set

from jobkit.model import INFINIBAND, Json
from jobkit.model.job import Job


def roles_to_connect(job: Job, nodes: Set[str]) -> set[str]:
    """Return the roles whose tasks get them. `nodes` are those that have an active port.

    NCCL fails if only some ranks have InfiniBand, so a gang has it on every host or on none. Tasks with GPUs do not
    go without it for a helper on a host that has none.
    """
    roles, connected = job.roles, set[str]()
    for group in {role.group for role in roles.values()} if nodes else ():
        gang = [task for task in job.status.tasks if roles[task.role].gang and roles[task.role].group == group]
        for tasks in (gang, [task for task in gang if roles[task.role].gpus]):
            if len(tasks) > 1 and all(task.node in nodes for task in tasks):
                connected.update(task.role for task in tasks)
    return connected


def request(container: Json) -> None:
    resources = container.get("resources") or {}
    container["resources"] = resources | {"limits": (resources.get("limits") or {}) | {INFINIBAND: "1"}}
