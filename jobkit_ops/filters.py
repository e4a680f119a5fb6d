"""Small calculations for the roles, which would be unreadable in Jinja."""

import ipaddress
import json
from collections.abc import Mapping
from typing import Any

from jobkit.model.elastic import is_elastic_node


def merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(base)
    for key, value in over.items():
        both_mappings = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        result[key] = merged(base[key], value) if both_mappings else value
    return result


def docker_settings(
    existing: Mapping[str, Any], wanted: Mapping[str, Any], registry: str, plain_http: bool
) -> dict[str, Any]:
    """Return daemon.json with our settings merged in. Others' entries in `insecure-registries` stay."""
    settings = merged({"live-restore": True}, merged(existing, wanted))
    insecure = list(settings.get("insecure-registries", []))
    if plain_http and registry not in insecure:
        settings["insecure-registries"] = [*insecure, registry]
    elif not plain_http and registry in insecure:
        settings["insecure-registries"] = [other for other in insecure if other != registry]
    return settings


def pod_routes(node_list: str) -> dict[str, dict[str, str]]:
    """Return each node's pod subnet and address, from `kubectl get nodes -o json`."""
    return {
        node["metadata"]["name"]: {"subnet": node["spec"]["podCIDR"], "address": address["address"]}
        for node in json.loads(node_list)["items"]
        for address in node["status"].get("addresses", [])
        if "podCIDR" in node["spec"] and address["type"] == "InternalIP"
    }


def _is_ready(node: Mapping[str, Any]) -> bool:
    return any(c["type"] == "Ready" and c["status"] == "True" for c in node.get("status", {}).get("conditions", []))


def elastic_nodes(node_list: str, wanted: list[str], known: list[str]) -> dict[str, list[str]]:
    """Sort the nodes into elastic and fixed, and find those that change. One that the inventory lacks is left alone."""
    nodes = {node["metadata"]["name"]: node for node in json.loads(node_list)["items"]}
    marked = {name: is_elastic_node(node) for name, node in nodes.items()}
    return {
        # A silent node would never confirm that its pods have gone.
        "fixed": [name for name in marked if name in known and name not in wanted and _is_ready(nodes[name])],
        "elastic": [name for name in marked if name in wanted],
        "joining": [name for name in marked if name in wanted and not marked[name]],
        "leaving": [name for name in marked if name in known and name not in wanted and marked[name]],
    }


def cluster_address(host: Mapping[str, Any]) -> str:
    """Return `cluster_address` for another host, whose variables lack the roles' defaults."""
    return str(host.get("cluster_address") or host.get("ansible_host") or host["inventory_hostname"])


def subject_alt_name(name: str) -> str:
    try:
        return f"IP:{ipaddress.ip_address(name)}"
    except ValueError:
        return f"DNS:{name}"


def dns_address(service_subnet: str) -> str:
    """Return the address that kubeadm gives the cluster's DNS."""
    return str(ipaddress.ip_network(service_subnet)[10])
