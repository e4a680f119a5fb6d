"""The parts of kubeadm's configuration that the roles compute."""

from itertools import pairwise
from typing import Any

# Each has kubeadm's own default, in seconds.
TIMEOUTS = {
    "controlPlaneComponentHealthCheck": 240,
    "discovery": 300,
    "etcdAPICall": 120,
    "kubeletHealthCheck": 240,
    "kubernetesAPICall": 60,
    "tlsBootstrap": 300,
    "upgradeManifests": 300,
}


def timeouts(seconds: int | str) -> dict[str, str]:
    """Return kubeadm's timeouts. None is cut short, because kubeadm undoes an upgrade that takes too long."""
    return {name: f"{max(int(seconds), least)}s" for name, least in TIMEOUTS.items()}


def join_configuration(command: str, node: str, seconds: int | str) -> dict[str, Any]:
    """Turn what `kubeadm token create --print-join-command` prints into a file, since no flag sets the timeouts."""
    words = command.split()
    after = dict(pairwise(words))
    token = {
        "apiServerEndpoint": after["join"],
        "token": after["--token"],
        "caCertHashes": [word for word in words if word.startswith("sha256:")],
    }
    return {
        "apiVersion": "kubeadm.k8s.io/v1beta4",
        "kind": "JoinConfiguration",
        "discovery": {"bootstrapToken": token},
        "nodeRegistration": {"name": node, "criSocket": "unix:///run/containerd/containerd.sock"},
        "timeouts": timeouts(seconds),
    }
