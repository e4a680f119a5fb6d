"""Turns the inventory and the hosts' surveys into one report of everything that would break an install."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path
from typing import Any

import yaml
from ansible.module_utils.common.validation import check_type_bool, check_type_float, check_type_int

from jobkit.text import closest
from jobkit_ops import gpus, membership, proxies, systems
from jobkit_ops.bundle import manifest
from jobkit_ops.system import OpsError
from jobkit_ops.users import USER_NAME

Facts = Mapping[str, Any]
NODE_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,61}[a-z0-9])?")
DOCKER_BRIDGE = IPv4Network("172.17.0.0/16")
NODE_PREFIX_LENGTH = 24
# Each port has the start of the name of the program that may hold it. The kernel cuts names at 15 characters.
NODE_PORTS = {10248: "kubelet", 10250: "kubelet", 10249: "kube-proxy", 10256: "kube-proxy"}
CONTROL_PORTS = {6443: "kube-apiserver", 2379: "etcd", 2380: "etcd", 10257: "kube-controller", 10259: "kube-scheduler"}
OUR_NETWORK = "/etc/cni/net.d/10-jobkit.conflist"
REGISTRY_PROGRAMS = ("docker-registry", "jobkit-registry-token")
PLAIN_TYPES = {
    "bool": (check_type_bool, "true or false"),
    "int": (check_type_int, "a whole number, with no unit"),
    "float": (check_type_float, "a number, with no unit"),
}


def report(hosts: Mapping[str, Facts], cluster: Facts, settings: Facts | None = None) -> str:
    """Return the report, which is empty if all is well. `settings` are the operator's variables."""
    try:
        bundle, sections = manifest.verify(Path(cluster["bundle_dir"])), {}
    except OpsError as error:
        bundle, sections = None, {"bundle": [" ".join(str(error).splitlines())]}
    sections["inventory"] = [
        *_group_problems(hosts, cluster),
        *_subnet_problems(cluster),
        *_user_problems(cluster["users"]),
        *_misspelt_variables(cluster),
        *_mistyped_variables(cluster, settings or {}),
    ]
    nodes = {name: host for name, host in hosts.items() if name in (*cluster["control"], *cluster["workers"])}
    control = next((host["survey"] for name, host in nodes.items() if name in cluster["control"]), None)
    # kubeadm copies its proxy settings into the control plane, which calls nodes, pods and services.
    called = [cluster["pod_subnet"], cluster["service_subnet"], *(host["address"] for host in nodes.values())]
    for name, host in hosts.items():
        if (name in nodes or name in cluster["storage"]) and not host.get("left_out"):
            found = sections[f"host {name}"] = [*_host_problems(host, bundle)]
            if name in nodes and host["survey"]:
                found += _node_problems(name, host, cluster, bundle)
                found += _membership_problems(host["survey"], control, cluster)
                inside = [cluster["api_name"], *(called if name in cluster["control"] else [])]
                found += proxies.problems(host["survey"]["proxy_exemptions"], cluster["registry_name"], inside)
                found += _link_problems(host, nodes) if cluster["builtin_network"] else []
    count = sum(map(len, sections.values()))
    lines = [f"Preflight found {count} problem(s). Nothing was changed."]
    for title, problems in sections.items():
        lines += [f"{title}:", *(f"  - {problem}" for problem in problems)] if problems else []
    return "\n".join(lines) if count else ""


def _group_problems(hosts: Mapping[str, Facts], cluster: Facts) -> Iterator[str]:
    control, workers = cluster["control_group"], cluster["worker_group"]
    if len(cluster["control"]) != 1:
        yield f"The group '{control}' must have exactly one host, and has {len(cluster['control'])}."
    if not cluster["workers"]:
        yield f"The group '{workers}' is empty. Add the hosts that run jobs; the control host may be one of them."
    if len(cluster["storage"]) > 1:
        yield f"The group '{cluster['storage_group']}' may have one host, and has {len(cluster['storage'])}."
    if cluster["storage"] and cluster["existing_nfs_server"]:
        yield f"cluster_nfs_server is set, and the group '{cluster['storage_group']}' has a host. Keep one of the two."
    for name in cluster["elastic"]:
        if name in cluster["control"]:
            yield f"{name} is the control host, and cannot be elastic: the cluster's own services run there."
        elif name not in cluster["workers"]:
            yield f"{name} is elastic, and is not in '{workers}'. List it there too."
    for name in hosts:
        is_node = name in (*cluster["control"], *cluster["workers"])
        if not is_node and name not in (*cluster["storage"], *cluster["elastic"]):
            yield f"{name} is in neither '{control}' nor '{workers}'. Add it to one, or leave it out with --limit."
        elif is_node and not NODE_NAME.fullmatch(name):
            yield f"{name} cannot be a node's name. Use lower-case letters, digits, hyphens and dots."
    for address, count in Counter(host["address"] for host in hosts.values()).items():
        if count > 1:
            sharing = " and ".join(name for name, host in hosts.items() if host["address"] == address)
            yield f"{sharing} have the same address, {address}. Each host needs its own."


def _subnets(cluster: Facts) -> dict[str, IPv4Network | None]:
    subnets: dict[str, IPv4Network | None] = {}
    for key in ("pod_subnet", "service_subnet"):
        try:
            subnets[f"cluster_{key}"] = IPv4Network(cluster[key])
        except ValueError:
            subnets[f"cluster_{key}"] = None
    return subnets


def _subnet_problems(cluster: Facts) -> Iterator[str]:
    subnets = _subnets(cluster)
    for name, subnet in subnets.items():
        if not subnet:
            yield f"{name} is not an IPv4 network. Write it like 10.244.0.0/16."
        elif subnet.overlaps(DOCKER_BRIDGE):
            yield f"{name} {subnet} overlaps Docker's own network, {DOCKER_BRIDGE}. Choose another."
    pods, services = subnets.values()
    if pods and services and pods.overlaps(services):
        yield f"cluster_pod_subnet {pods} overlaps cluster_service_subnet {services}. Change one."
    nodes = len({*cluster["control"], *cluster["workers"]})
    if pods and 2 ** (NODE_PREFIX_LENGTH - pods.prefixlen) < nodes:
        yield f"cluster_pod_subnet {pods} is too small for {nodes} hosts, which take a /{NODE_PREFIX_LENGTH} each."


def _user_problems(users: list[Facts]) -> Iterator[str]:
    names = [user.get("name") for user in users]
    for name, count in Counter(map(str, names)).items():
        if name not in names or not USER_NAME.fullmatch(name):
            yield f"cluster_users has the name {name}. Each needs a `name` of lower-case letters, digits and hyphens."
        if count > 1:
            yield f"cluster_users has {name} {count} times. Keep one."


def _misspelt_variables(cluster: Facts) -> Iterator[str]:
    """Report only near misses, because an inventory may hold variables for other roles than ours."""
    defaults = Path(cluster["roles_dir"]).glob("*/defaults/main.yml")
    known = [name for file in defaults for name in yaml.safe_load(file.read_text())]
    for name in sorted(set(cluster["variables"]) - set(known)):
        if not name.startswith(("_", "ansible_")) and (close := closest(name, known, 0.9)):
            yield f"{name} is not a setting. Did you mean {close}?"


def _mistyped_variables(cluster: Facts, settings: Facts) -> Iterator[str]:
    """Ansible checks a role's settings only when the role's turn comes, which can be late in an install."""
    for file in sorted(Path(cluster["roles_dir"]).glob("*/meta/argument_specs.yml")):
        options = yaml.safe_load(file.read_text())["argument_specs"].get("main", {}).get("options", {})
        for name in sorted(options.keys() & set(cluster["variables"])):
            check, wanted = PLAIN_TYPES.get(options[name].get("type"), (None, ""))
            # A value may refer to something that only its role defines. That role then checks it.
            with suppress(Exception):
                try:
                    if check and (value := settings[name]) is not None:
                        check(value)
                except TypeError:
                    yield f"{name} is {str(value)[:40]!r}. Write {wanted}."


def _host_problems(host: Facts, bundle: Facts | None) -> Iterator[str]:
    survey = host["survey"]
    release = survey["release"] if survey else host["release"]
    if release and (refusal := systems.refusal(release)):
        yield refusal
    elif not survey:
        yield f"It cannot be examined: {' '.join(host['error'].split())[-300:]} It needs SSH, root and Python."
    elif bundle and not _uses_dnf(survey) and (host["packages"] or release) not in bundle["packages"]:
        yield f"It runs {release}, and the bundle has no packages for that. Build it with --os {release} as well."
    if not survey:
        return
    if survey["architecture"] != "x86_64":
        yield f"It is {survey['architecture']}, and the bundle is for x86_64."
    if not survey["systemd"]:
        yield "It does not run systemd, which the roles need."
    if host["address"] not in survey["addresses"]:
        own = ", ".join(a for a in survey["addresses"] if not IPv4Address(a).is_loopback)
        yield (
            f"{host['address']} is not one of its addresses ({own}). "
            "Set cluster_address to the one that other hosts reach."
        )


def _uses_dnf(survey: Facts) -> bool:
    return (systems.settings(survey["release"]) or {}).get("packages_from") == "dnf"


def _node_problems(name: str, host: Facts, cluster: Facts, bundle: Facts | None) -> Iterator[str]:
    survey = host["survey"]
    if bundle and name in cluster["control"] and _uses_dnf(survey) and "bin/registry" not in bundle["files"]:
        yield f"{survey['release']} has no package of the registry. Build the bundle with --source upstream."
    # A host that is installed, or half so, has already spent that space.
    if survey["free_gib"] < host["free_gib"] and not (survey["was_node"] or survey["install_begun"]):
        yield f"/var/lib has {survey['free_gib']:.0f} GiB free and needs {host['free_gib']}. Free some space."
    if abs(survey["clock_offset"]) > host["clock_skew_seconds"]:
        yield f"Its clock is {survey['clock_offset']:+.0f} s from this machine's. Turn on NTP on both."
    if survey["docker_settings_error"]:
        yield f"/etc/docker/daemon.json is not a JSON object ({survey['docker_settings_error']}). Mend or remove it."
    if survey["hosts_file_managed"] and host["edits_hosts_file"]:
        yield "cloud-init's manage_etc_hosts would drop the cluster's names from /etc/hosts at boot. Turn that off."
    if cluster["forward_dns"] and not survey["nameservers"]:
        yield (
            "It has no nameserver that a pod could reach, so the cluster's DNS would not start. Name one in "
            "/etc/resolv.conf, or set `kubernetes_control_forward_dns: false`."
        )
    if not re.fullmatch(r"auto|\d+", host["gpus"]["setting"]):
        yield f"cluster_gpu_count is {host['gpus']['setting']}. Write auto or a number."
    yield from gpus.problems(survey["gpus"], host["gpus"], bundle)
    yield from _mount_problems(name, survey, cluster)
    yield from _network_problems(survey, cluster)
    yield from _port_problems(survey["listeners"], cluster, is_control=name in cluster["control"])
    yield from _installed_problems(survey, cluster, bundle)


def _mount_problems(name: str, survey: Facts, cluster: Facts) -> Iterator[str]:
    path, wanted, source = cluster["shared_mount"], cluster["nfs_source"], survey["shared_source"]
    if not path:
        return
    if not wanted:
        if not survey["shared_mounted"] and {*cluster["control"], *cluster["workers"]} != {name}:
            yield (
                f"Nothing is mounted at {path}. Mount the shared file system there, or for NFS put a host in the "
                f"group '{cluster['storage_group']}' or set cluster_nfs_server."
            )
    elif survey["shared_has_files"]:
        yield f"{path} holds files, which the NFS mount would hide. Move them to {wanted} or elsewhere."
    # The storage host binds its own folder there, and the kernel then names only the disk.
    elif source and source.rstrip("/") != wanted.rstrip("/") and name not in cluster["storage"]:
        yield f"{source} is mounted at {path}, where {wanted} belongs. Unmount it, or change cluster_shared_mount."


def _network_problems(survey: Facts, cluster: Facts) -> Iterator[str]:
    for variable, subnet in _subnets(cluster).items():
        for route in survey["routes"]:
            network = IPv4Network(route["network"])
            is_pod_route = route["device"] == "cni0" or (route["gateway"] and network.prefixlen == NODE_PREFIX_LENGTH)
            if not cluster["builtin_network"] and subnet:  # Another CNI's routes have shapes of their own.
                is_pod_route = network.subnet_of(subnet)
            if subnet and subnet.overlaps(network) and not (survey["was_node"] and is_pod_route):
                yield f"{variable} {subnet} overlaps its route to {network} on {route['device']}. Choose another."


def _link_problems(host: Facts, hosts: Mapping[str, Facts]) -> Iterator[str]:
    links = [
        IPv4Network(route["network"]) for route in (host["survey"] or {}).get("routes", []) if not route["gateway"]
    ]
    sound = {n: h["address"] for n, h in hosts.items() if h["survey"] and h["address"] in h["survey"]["addresses"]}
    far = [n for n, a in sound.items() if a != host["address"] and not any(IPv4Address(a) in link for link in links)]
    if far and host["survey"]:
        yield f"It reaches {', '.join(far[:5])} only through a router. The pod network needs all hosts on one subnet."


def _port_problems(listeners: list[Facts], cluster: Facts, is_control: bool) -> Iterator[str]:
    ports = dict(NODE_PORTS)
    if is_control:
        ports |= CONTROL_PORTS | dict(zip(cluster["registry_ports"], REGISTRY_PROGRAMS, strict=True))
    for listener in listeners:
        ours = ports.get(listener["port"])
        if ours and not listener["program"].startswith(ours) and listener["unit"] != f"{ours}.service":
            yield f"Port {listener['port']} is taken by {listener['program']}, and {ours} needs it. Stop or move that."


def _membership_problems(survey: Facts, control: Facts | None, cluster: Facts) -> Iterator[str]:
    # A restore replaces the control host's authority.
    control = None if cluster["restoring"] else control
    if other := membership.other_cluster(survey, control, cluster["api_name"]):
        yield f"It belongs to {other}. Take it out of that cluster, and run `kubeadm reset` on it."
    elif membership.has_lost_its_control_plane(survey, control):
        yield (
            "It is a node of a cluster whose control plane is gone, and this would make a new, empty one. "
            "Run `jobkit cluster restore` to get that cluster back, or `jobkit cluster reset` to give it up."
        )
    # The first network in the alphabet is the one that is used.
    networks = [file for file in survey["networks"] if file < OUR_NETWORK and cluster["builtin_network"]]
    if leftovers := survey["kubelet_drop_ins"] + networks:
        yield f"{', '.join(leftovers)}, from another install, would override jobkit's settings. Remove that."


def _installed_problems(survey: Facts, cluster: Facts, bundle: Facts | None) -> Iterator[str]:
    wanted = {
        "podSubnet": cluster["pod_subnet"],
        "serviceSubnet": cluster["service_subnet"],
        "controlPlaneEndpoint": f"{cluster['api_name']}:6443",
        "kubernetesVersion": not cluster["version_may_differ"] and bundle and bundle["kubernetes"],
    }
    for key, value in wanted.items():
        installed = survey["control_plane"].get(key, value)
        if value and installed != value:
            upgrade = "Use the bundle that it was installed from, or run playbooks/upgrade.yml."
            fix = upgrade if key == "kubernetesVersion" else "Set it back."
            yield f"Its control plane has {key} {installed}, and site.yml cannot change that to {value}. {fix}"
