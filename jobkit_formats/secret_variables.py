"""Finds the variables that hold credentials, though nobody has listed them under `secrets`."""

import re
from collections.abc import Collection
from itertools import chain, count

from jobkit.model import Json
from jobkit.model.submission import OWN_SECRET, containers, looks_secret
from jobkit_formats.native import NativeJob
from jobkit_formats.shell import EXPAND_PREFIX


def _references(resource: Json) -> list[tuple[str, Json]]:
    variables = (it for container in containers(resource) for it in container.get("env") or [])
    return [(it["name"], key) for it in variables if (key := (it.get("valueFrom") or {}).get("secretKeyRef"))]


def names_in(resource: Json) -> set[str]:
    return {name.removeprefix(EXPAND_PREFIX) for name, _ in _references(resource)}


def withhold(resource: Json, also: Collection[str] = ()) -> dict[str, str]:
    """Make each credential refer to the job's own Secret, and return what that must hold. `also` names more."""
    secrets: dict[str, str] = {}
    taken = {reference.get("key") for _, reference in _references(resource)}
    for variable in (it for container in containers(resource) for it in container.get("env") or []):
        name, text = variable["name"].removeprefix(EXPAND_PREFIX), variable.get("value") or ""
        value = text.replace("$$", "$")
        # The kubelet fills in $(NAME) only in a value that stands in the template.
        if value and (name in also or looks_secret(name, value)) and not re.search(r"\$\(\w", text.replace("$$", "")):
            stem = re.sub(r"[^\w-]", "_", name, flags=re.ASCII)[:240]
            keys = chain([stem], (f"{stem}.{number}" for number in count(2)))
            key = next(key for key in keys if key not in taken and secrets.setdefault(key, value) == value)
            del variable["value"]
            variable["valueFrom"] = {"secretKeyRef": {"name": OWN_SECRET, "key": key}}
    return secrets


def declare(job: NativeJob) -> None:
    """Move credentials under `secrets`, whose values a conversion leaves out. A name with several values stays."""
    roles = list(filter(None, (job, *(job.roles or {}).values())))
    listed = [role.template["spec"]["containers"][0].get("env", []) for role in roles if role.template]
    pairs = {pair for role in job.each_role().values() for pair in (role.env or {}).items()}
    pairs |= {(it["name"], it["value"]) for variables in listed for it in variables if "value" in it}
    for name, value in sorted(pairs):
        if looks_secret(name, value) and "{{" not in value and sum(other == name for other, _ in pairs) == 1:
            job.secrets = (job.secrets or {}) | {name: value}
            for role in roles:
                role.env = {other: text for other, text in (role.env or {}).items() if other != name} or None
            for variables in listed:
                variables[:] = [it for it in variables if it["name"] != name]
