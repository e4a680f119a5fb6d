"""Whose cluster a host is in. Every cluster has the same names by default, so its authority tells them apart."""

from collections.abc import Mapping
from typing import Any

Survey = Mapping[str, Any]


def other_cluster(survey: Survey, control: Survey | None, api_name: str) -> str:
    """Empty, unless the host is a node of a cluster that is not the control host's."""
    server = survey["api_server"]
    if server and (server not in (api_name, *survey["addresses"]) or not survey["install_begun"]):
        return f"the cluster at {server}"
    if server and control and len({survey["authority"], control["authority"]} - {""}) > 1:
        return "a cluster with another certificate authority than the control host's"
    return ""


def has_lost_its_control_plane(survey: Survey, control: Survey | None) -> bool:
    return bool(survey["api_server"] and survey["authority"] and control and not control["authority"])
