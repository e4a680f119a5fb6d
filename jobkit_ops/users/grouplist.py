"""Reads OpenPAI's groups: `group-manager`, by itself or within a whole services-configuration.yaml."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import ConfigDict, Field

from jobkit.errors import JobkitError
from jobkit_formats.documents import Document, Location, read_all
from jobkit_ops.users.settings import ClusterName, Findings, Group, GroupName, Settings, Several, parse

PLACES: tuple[Location, ...] = (("authentication", "group-manager"), ("group-manager",))


class Acls(Settings):
    admin: bool = False
    virtual_clusters: Several[ClusterName] = Field([], alias="virtualClusters")
    storage_configs: Several[str] = Field([], alias="storageConfigs")


class Extension(Settings):
    # Sites keep their own notes here.
    model_config = ConfigDict(extra="allow")

    acls: Acls = Acls.model_validate({})


class Entry(Settings):
    groupname: GroupName
    description: str = ""
    external_name: str = Field("", alias="externalName")
    extension: Extension = Extension()


class GroupManager(Settings):
    # The rest is for Azure AD.
    model_config = ConfigDict(extra="allow")

    grouplist: list[Entry] = Field([])
    admin_group: Entry | None = Field(None, alias="admin-group")
    default_group: Entry | None = Field(None, alias="default-group")

    def entries(self) -> Iterator[tuple[Location, Entry]]:
        for key, entry in (("admin-group", self.admin_group), ("default-group", self.default_group)):
            if entry:
                yield (key,), entry
        for index, entry in enumerate(self.grouplist):
            yield ("grouplist", index), entry


def read(path: Path, findings: Findings) -> tuple[list[tuple[str, Group]], str | None]:
    """Return each group with its file and line, and the name of the group that everyone is in."""
    try:
        document, top, content = _group_manager(path)
    except JobkitError as error:
        findings.problems.append(str(error))
        return [], None
    manager, faults = parse(GroupManager, content)
    findings.problems += [document.problem(top + location, text) for location, text in faults]
    if not manager:
        return [], None
    groups = []
    for location, entry in manager.entries():
        acls = entry.extension.acls
        group = Group(
            name=entry.groupname,
            external_names=list(filter(None, [entry.external_name.strip()])),
            admin=acls.admin or entry is manager.admin_group,
            virtual_clusters=acls.virtual_clusters,
            volumes=acls.storage_configs,
        )
        groups.append((f"{path}:{document.line(top + location)}", group))
    return groups, manager.default_group.groupname if manager.default_group else None


def azure_settings(path: Path) -> object:
    """Return the section `AAD` of a services-configuration.yaml that signs people in with it, or else None."""
    document, top, _ = _group_manager(path)
    section = document.content["authentication"] if top == PLACES[0] else document.content
    return section.get("AAD") or {} if str(section.get("OIDC")).lower() == "true" else None


def _group_manager(path: Path) -> tuple[Document, Location, object]:
    found: list[tuple[Document, Location, object]] = []
    for document in read_all(path):
        if ("grouplist",) in document.lines:
            found.append((document, (), document.content))
        for place in filter(document.lines.__contains__, PLACES):
            content = document.content
            for key in place:
                content = content[key]
            found.append((document, place, content or {}))
    if len(found) != 1:
        raise JobkitError(
            f"{path} has {len(found) or 'no'} `group-manager` or `grouplist` sections. It needs exactly one, "
            "as in OpenPAI's services-configuration.yaml."
        )
    return found[0]
