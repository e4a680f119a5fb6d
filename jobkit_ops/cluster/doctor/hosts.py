"""Judges what the hosts reported. These checks need no API server."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from jobkit_ops.cluster.doctor import maintenance
from jobkit_ops.cluster.doctor.findings import REPAIR, Finding, Level, Problem, Reports, findings_of

Surveys = Mapping[str, Mapping[str, Any]]
REGISTRY_SERVICES = {"docker-registry", "jobkit-registry-token"}
FABRIC_MANAGER = "nvidia-fabricmanager"
# Renewal begins at 90 days, and a kubelet's at 36 at the latest, so fewer than this means that it has failed.
CERTIFICATE_DAYS = 30
# Kubelets delete unused images below this share, and evict pods below 5 GiB.
DISK_FREE_SHARE, DISK_FREE_GIB = 0.15, 10


def examine(reports: Reports) -> list[Finding]:
    surveys = {host: report["survey"] for host, report in reports.items() if report["survey"]}
    found = findings_of("hosts", _hosts(reports), f"{len(surveys)} answer, and their services run.")
    if not surveys:
        return found
    soonest = min((days for survey in surveys.values() for days in survey["certificate_days"].values()), default=0)
    found += findings_of("registry", _registry(surveys), "Every host reaches it and its login service.")
    found += findings_of("dns", _dns(surveys), "Every host resolves the cluster's names.")
    if any(survey["shared_mount_works"] is not None for survey in surveys.values()):
        found += findings_of("shared-mount", _shared_mount(reports), "Every host has it.")
    found += findings_of("certificates", _certificates(surveys), f"The first expires in {soonest:.0f} days.")
    for host in (host for host in surveys if reports[host]["is_control"]):
        found += maintenance.examine(host, reports[host])
    return found


def _hosts(reports: Reports) -> Iterator[Problem]:
    for host, report in reports.items():
        if not (survey := report["survey"]):
            why = " ".join(report["error"].split())[-200:]
            gone = "restore" if report["is_control"] else "remove-node NAME"
            fix = f"Check its power, SSH and sudo. If it is gone for good, run `jobkit cluster {gone}`."
            yield Problem(f"It cannot be examined: {why}", fix, host)
            continue
        if FABRIC_MANAGER in survey["stopped"]:
            fix = f"{REPAIR} It starts the service, or names the version to install."
            yield Problem(
                "It has NVSwitch, and Fabric Manager is not running, so CUDA fails with error 802.", fix, host
            )
        for name in sorted(set(survey["stopped"]) - REGISTRY_SERVICES - {FABRIC_MANAGER}):
            yield Problem(f"{name} is not running.", f"{REPAIR} If it stops again, see `journalctl -u {name}`.", host)
        if survey["disk_free_share"] < DISK_FREE_SHARE or survey["disk_free_gib"] < DISK_FREE_GIB:
            start = "`jobkit cluster clean-registry`" if report["is_control"] else "`docker image prune`"
            left = f"/var/lib has only {survey['disk_free_gib']:.0f} GiB free, or {survey['disk_free_share']:.0%}."
            yield Problem(left, f"Free some space there. Start with {start}.", host, Level.WARNING)


def _registry(surveys: Surveys) -> Iterator[Problem]:
    stopped = [(host, name) for host, own in surveys.items() for name in own["stopped"] if name in REGISTRY_SERVICES]
    for host, name in stopped:
        fix = f"Run `jobkit cluster up --tags registry`. If it stops again, see `journalctl -u {name}`."
        yield Problem(f"{name} is stopped, so no image can be pulled or pushed.", fix, host)
    for host, survey in surveys.items():
        if survey["registry_error"] and not stopped:
            fix = f"{REPAIR} If that does not help, open the port in the control host's firewall."
            yield Problem(f"It cannot reach {survey['registry_error']}", fix, host)


def _dns(surveys: Surveys) -> Iterator[Problem]:
    for host, survey in surveys.items():
        if survey["dns_error"]:
            fix = (
                f"{REPAIR} If that does not help, look at coredns and kube-proxy in `kubectl -n kube-system get pods`."
            )
            yield Problem(f"The cluster's names do not resolve ({survey['dns_error']}).", fix, host)


def _shared_mount(reports: Reports) -> Iterator[Problem]:
    for host, report in reports.items():
        if report["survey"] and report["survey"]["shared_mount_works"] is False:
            mount = report["shared_mount"]
            fix = f"Check that its server is up, and run `mount {mount}` on the host."
            yield Problem(f"The shared file system at {mount} is lost or hangs, so no task can start.", fix, host)


def _certificates(surveys: Surveys) -> Iterator[Problem]:
    for host, survey in surveys.items():
        for path, days in survey["certificate_days"].items():
            if days < CERTIFICATE_DAYS:
                when = f"expires in {math.ceil(days)} day(s)" if days > 0 else "has expired"
                yield Problem(f"{path} {when}.", _certificate_fix(path, days), host)


def _certificate_fix(path: str, days: float) -> str:
    if path.endswith("ca.crt"):
        return "An authority cannot be renewed in place. Plan a `jobkit cluster reset` and a new install."
    if path.startswith("/var/lib/kubelet"):
        if days > 0:
            return "Run `systemctl restart kubelet` there, and see in its journal why it has not renewed it."
        return "Delete /etc/kubernetes/kubelet.conf and /var/lib/kubelet/pki there, and run `jobkit cluster up`."
    return "Run `jobkit cluster renew-certificates`."
