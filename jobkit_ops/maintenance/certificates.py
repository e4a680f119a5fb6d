"""Renews the control plane's and the registry's certificates. Kubelets renew their own."""

from __future__ import annotations

import base64
import re
import secrets
import ssl
import time
from collections.abc import Callable
from pathlib import Path

from .host import CTR, DAY, KUBECTL, Failure, Host, Outcome, new_file, run

KUBERNETES = (
    *(f"pki/{name}.crt" for name in ("apiserver", "apiserver-kubelet-client", "apiserver-etcd-client")),
    *(f"pki/{name}.crt" for name in ("front-proxy-client", "etcd/server", "etcd/peer", "etcd/healthcheck-client")),
    *(f"{name}.conf" for name in ("admin", "super-admin", "controller-manager", "scheduler")),
)
REGISTRY, REGISTRY_AUTHORITY = "etc/jobkit/registry/tls.crt", "etc/jobkit/pki/ca.crt"
# etcd reads its certificates at each connection.
READERS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")


def days_left(path: Path) -> float:
    """Return the days until a certificate expires. The file may also be a kubeconfig that holds one."""
    text = path.read_text()
    if embedded := re.search(r"client-certificate-data: (\S+)", text):
        text = base64.b64decode(embedded[1]).decode()
    end = run("openssl", "x509", "-noout", "-enddate", stdin=text).strip().removeprefix("notAfter=")
    return (ssl.cert_time_to_seconds(end) - time.time()) / DAY


def sign_again(certificate: Path, authority: Path, days: int) -> None:
    """Replace a certificate by one with the same key, names and uses, and new dates."""
    signer = ["-CA", str(authority), "-CAkey", str(authority.with_suffix(".key"))]
    serial = f"0x{secrets.token_hex(16)}"
    x509 = ("openssl", "x509", "-copy_extensions", "copy")
    request = run(*x509, "-x509toreq", "-in", certificate, "-key", certificate.with_suffix(".key"))
    signed = run(*x509, "-req", *signer, "-days", str(days), "-set_serial", serial, stdin=request)
    run("openssl", "verify", "-CAfile", authority, stdin=signed)
    with new_file(certificate, 0o644) as file:
        file.write(signed.encode())


def renew(host: Host, within_days: float, registry_days: int, dry_run: bool) -> Outcome:
    kubernetes = [path for name in KUBERNETES if (path := host.kubernetes_dir / name).exists()]
    groups: dict[str, tuple[list[Path], Callable[[], None]]] = {
        "registry": ([host.root / REGISTRY], lambda: _renew_registry(host, registry_days)),
        "control plane": (kubernetes, lambda: _renew_kubernetes(host)),
    }
    changed, lines = False, []
    for title, (files, renew_group) in groups.items():
        # A run leaves this file if it is cut off between writing the files and restarting their readers.
        unfinished = host.root / f"var/lib/jobkit/renewing-{title.replace(' ', '-')}"
        due = unfinished.exists() or any(days_left(file) < within_days for file in files)
        if due and not dry_run:
            unfinished.touch()
            renew_group()
            unfinished.unlink()
        action = "not due" if not due else "would be renewed" if dry_run else "renewed"
        lines.append(f"Certificates of the {title}: {action}, {min(map(days_left, files), default=0):.0f} days left.")
        changed |= due
    return Outcome(changed, "\n".join(lines))


def _renew_registry(host: Host, days: int) -> None:
    sign_again(host.root / REGISTRY, host.root / REGISTRY_AUTHORITY, days)
    run("systemctl", "restart", "jobkit-registry-token", "docker-registry")


def _renew_kubernetes(host: Host) -> None:
    # With --config it does not ask the API server, so this also works once the certificates have expired.
    run("/usr/local/bin/kubeadm", "certs", "renew", "all", "--config=/etc/jobkit/kubeadm.yaml.applied")
    for name in READERS:
        ours = f'labels."io.kubernetes.container.name"=={name},labels."io.kubernetes.pod.namespace"==kube-system'
        running = run(*CTR, "tasks", "list", "--quiet").split()
        # They keep no state, and the kubelet starts them again. Asked politely, the API server lingers a minute.
        for container in set(run(*CTR, "containers", "list", "--quiet", ours).split()) & set(running):
            run(*CTR, "tasks", "kill", "--signal=SIGKILL", container)
    time.sleep(1)
    try:
        host.run_until_it_works(*KUBECTL, "get", "--raw=/readyz", "--request-timeout=5s")
    except Failure as error:
        problem = "The API server has not come back after the renewal. See `journalctl --unit kubelet`."
        raise Failure(f"{problem}\n{error}") from error
