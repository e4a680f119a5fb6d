"""A job file of each format, and what a task of one would be started with."""

import re
from copy import deepcopy
from pathlib import Path

from jobkit.model.job import Job
from jobkit.model.status import TaskStatus
from jobkit_platform.common.config import Config
from jobkit_platform.scheduler import manifests
from jobkit_platform.supervisor import expansion
from jobkit_platform.supervisor.settings import Settings

FOLDER = Path(__file__).parent
FILES = sorted(path for path in FOLDER.iterdir() if path.suffix in (".yaml", ".yml", ".xml"))


def edited(name, *changes):
    """The file's text, with each pair of old and new text swapped in."""
    text = (FOLDER / name).read_text()
    for old, new in zip(changes[::2], changes[1::2], strict=True):
        assert old in text
        text = text.replace(old, new, 1)
    return text


def roles_of(submission):
    return {role["name"]: role for role in submission.resource["spec"]["roles"]}


def main_container(role):
    return role["template"]["spec"]["containers"][0]


def rules_of(submission):
    """Each role, without what it runs."""
    left_out = ("name", "template", "variables", "aliases")
    return {name: {k: v for k, v in role.items() if k not in left_out} for name, role in roles_of(submission).items()}


def started(submission, role, index=0, sizes=None, image=None):
    """The task's command and variables, with the kubelet's part simulated. The Nth task is at 192.0.2.N.

    `image` holds the image's own variables.
    """
    resource = deepcopy(submission.resource)
    resource["metadata"] |= {"namespace": "user-demo", "uid": "0123456789"}
    job = Job(resource)
    sizes = {name: each.replicas for name, each in job.roles.items()} | (sizes or {})
    placed = {"node": "a", "state": "Running"}
    tasks = [{"role": name, "index": place, **placed} for name, size in sizes.items() for place in range(size)]
    images = {name: {"image": "image"} for name in job.roles}
    resource["status"] = {"attempt": 3, "retries": 1, "tasks": tasks, "images": images}
    task = TaskStatus.from_json({"role": role, "index": index, **placed})
    main = manifests.pod(job, task, Config("image"))["spec"]["containers"][0]
    environment = {}

    def expand(text):
        return re.sub(r"\$\$|\$\((\w+)\)", lambda it: environment.get(it[1], it[0]) if it[1] else "$", text)

    for variable in main["env"]:
        key = variable.get("valueFrom", {}).get("secretKeyRef", {}).get("key")
        environment[variable["name"]] = submission.secrets[key] if key else expand(variable.get("value", ""))
    settings = Settings.from_environment(environment)
    addresses = {f"{each['role']}-{each['index']}": f"192.0.2.{place}" for place, each in enumerate(tasks, start=1)}
    environment = (image or {}) | settings.placeholders(addresses).variables(settings.variables) | environment
    expansion.expand(environment)
    return list(map(expand, main["args"])), environment
