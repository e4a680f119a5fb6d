"""Makes jobkit_ops' functions available to the roles."""

from collections.abc import Callable
from typing import Any

from jobkit_ops import filters, gpus, kubeadm, membership, preflight, systems, toml_settings


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {
            "cluster_address": filters.cluster_address,
            "containerd_overrides": toml_settings.containerd_overrides,
            "containerd_settings": toml_settings.containerd_settings,
            "dns_address": filters.dns_address,
            "docker_settings": filters.docker_settings,
            "elastic_nodes": filters.elastic_nodes,
            "from_toml": toml_settings.from_toml,
            "gpu_product_label": gpus.product_label,
            "join_configuration": kubeadm.join_configuration,
            "kubeadm_timeouts": kubeadm.timeouts,
            "other_cluster": membership.other_cluster,
            "pod_routes": filters.pod_routes,
            "preflight_report": preflight.report,
            "subject_alt_name": filters.subject_alt_name,
            "system_settings": systems.settings,
            "to_toml": toml_settings.to_toml,
        }
