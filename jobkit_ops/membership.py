"""Finds which cluster a host is in. Clusters have the same names by default, so their authorities tell them apart."""

from collections.abc import Mapping
from typing import Any

Survey = Mapping[str, Any]


def other_cluster(survey: Survey, control: Survey | None, api_name: str) -> str:
    """Describe the host's cluster if that is not the control host's, and otherwise return nothing."""
    server = survey["api_server"]
    if server and (server not in (api_name, *survey["addresses"]) or not survey["install_begun"]):
        return f"the cluster at {server}"
    if server and control and len({survey["authority"], control["authority"]} - {""}) > 1:
        return "a cluster with another certificate authority than the control host's"
    return ""


def has_lost_its_control_plane(survey: Survey, control: Survey | None) -> bool:
    return bool(survey["api_server"] and survey["authority"] and control and not control["authority"])
