"""Writes a job's settings as a job.yaml."""

import yaml

from jobkit_formats import shell
from jobkit_formats.native import NativeJob


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = '"' if not data.replace("\n", "").isprintable() else "|" if "\n" in data else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def as_yaml(job: NativeJob) -> str:
    """Return the file's text. Secrets are written without their values, which then come from the shell."""
    settings = job.model_dump(by_alias=True, exclude_none=True)
    for role in filter(None, (settings, *settings.get("roles", {}).values())):
        if "command" in role:
            role["command"] = shell.as_text(role["command"])
        for name, variable in role.get("variables", {}).items():
            role["variables"][name] = variable["value"] if len(variable) == 1 else variable
    if job.secrets:
        settings["secrets"] = dict.fromkeys(job.secrets)
    settings |= {key: False for key in ("code", "requirements") if settings.get(key) == "false"}
    ordered = dict(sorted(settings.items(), key=lambda item: (item[0] != "name", item[0] == "roles")))
    return yaml.dump(ordered, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1 << 20)
