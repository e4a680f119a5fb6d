"""Reads OpenPAI's job protocol, version 2."""

from collections.abc import Iterable

from jobkit.model import Json
from jobkit.text import suggestion
from jobkit_formats.documents import Location
from jobkit_formats.native import NativeJob, Role, role_name
from jobkit_formats.openpai import protocol, variables
from jobkit_formats.openpai.plugins import Additions
from jobkit_formats.openpai.protocol import Protocol, TaskRole
from jobkit_formats.openpai.tags import Tags
from jobkit_formats.overlay import Request, assemble
from jobkit_formats.schema import Source

PRIORITIES = {"prod": 100, "test": 10, "oppo": -1}
PLUGINS: Location = ("extras", "com.microsoft.pai.runtimeplugin")
HIVED: Location = ("extras", "hivedScheduler")
START = 'set -o errexit -o nounset -o pipefail\nexport PAI_WORK_DIR="$PWD"'


def translate(source: Source, request: Request) -> NativeJob:
    if "jobName" in source.content:
        raise source.error(("jobName",), "this is version 1 of OpenPAI's protocol. jobkit reads version 2.")
    return _Translation(source, source.parse(Protocol), request).job()


class _Translation:
    def __init__(self, source: Source, file: Protocol, request: Request) -> None:
        self._source, self._file, self._request = source, file, request
        self._tags = Tags(source)
        self._logins: dict[str, str] = {}
        self._default_storages = file.extras.storages == []
        self._checked: dict[Location, protocol.Prerequisite] = {}
        self._prerequisites = self._index_prerequisites()
        self._check_role_names((*HIVED, "taskRoles"), file.extras.hived_scheduler.task_roles)

    def job(self) -> NativeJob:
        file, flags, hived = self._file, self._request.flags, self._file.extras.hived_scheduler
        deployment = self._deployment()
        roles = {spelt: self._role(spelt, role, deployment.get(spelt)) for spelt, role in file.task_roles.items()}
        logins = {host: f"REGISTRY_LOGIN_{place}" for place, host in enumerate(self._logins, start=1)}
        settings: Json = {
            "name": file.name,
            "code": str(self._request.code.absolute()) if self._request.code else "false",
            "conventions": [],
            "vc": file.defaults.virtual_cluster,
            "priority": PRIORITIES[hived.job_priority_class],
            # An ordinary OpenPAI job must not halt the ordinary jobs of other formats, whose priority is 0.
            "preempt": False if hived.job_priority_class == "test" and flags.given("priority") is None else None,
            "lazyPreemption": hived.lazy_preemption_enable,
            "retries": file.job_retry_count or None,
            "secrets": self._tags.secrets | {name: self._logins[host] for host, name in logins.items()} or None,
            "registryLogins": logins or None,
            "defaultVolumes": self._default_storages or None,
            "roles": roles,
        }
        job = assemble(self._source, settings, flags)
        assembled = {spelt: role for spelt, role in (job.roles or {}).items() if role}
        for spelt, role in assembled.items():
            _set_thresholds(file.task_roles[spelt], role)
            role.variables = variables.for_a_role(spelt, file.task_roles[spelt])
        job.variables = variables.for_the_job(file.task_roles, assembled)
        return job

    def _index_prerequisites(self) -> dict[tuple[str, str], Location]:
        """Check each prerequisite, and return where each is, by its type and name."""
        index: dict[tuple[str, str], Location] = {}
        for place, given in enumerate(self._file.prerequisites):
            at = ("prerequisites", place)
            known = {key: value for key, value in given.items() if key in protocol.Prerequisite.model_fields}
            one = self._checked[at] = self._source.part(at, known).parse(protocol.Prerequisite)
            if (key := (one.type.lower(), one.name)) in index:
                raise self._source.error(at, f"there is already a {one.type[:60]} named {one.name[:60]!r}. Keep one.")
            index[key] = at
        return index

    def _find(self, kind: str | None, name: str, at: Location) -> Location:
        """Return where a prerequisite is. With no `kind`, it may be of any type but an image."""
        fits = {
            key[1]: place
            for key, place in self._prerequisites.items()
            if (key[0] == kind if kind else key[0] != "dockerimage")
        }
        if name not in fits:
            what = f"{kind} prerequisite" if kind else "prerequisite"
            raise self._source.error(at, f"there is no {what} {name[:60]!r}. {suggestion(name, fits, f'{what}s')}")
        return fits[name]

    def _check_role_names(self, at: Location, names: Iterable[str]) -> None:
        for name in names:
            if name not in self._file.task_roles:
                advice = suggestion(name, self._file.task_roles, "roles")
                raise self._source.error((*at, name), f"there is no role {name[:60]!r}. {advice}")

    def _deployment(self) -> dict[str, protocol.Around | None]:
        names, wanted = [each.name for each in self._file.deployments], self._file.defaults.deployment
        if len(set(names)) < len(names):
            raise self._source.error(("deployments",), "two deployments have the same name. Rename one.")
        if wanted is None:
            if names:
                self._source.ignore(("deployments",), "defaults.deployment names none of them")
            return {}
        if wanted not in names:
            message = f"there is no deployment {wanted[:60]!r}. {suggestion(wanted, names, 'deployments')}"
            raise self._source.error(("defaults", "deployment"), message)
        chosen = self._file.deployments[names.index(wanted)].task_roles
        self._check_role_names(("deployments", names.index(wanted), "taskRoles"), chosen)
        return chosen

    def _role(self, spelt: str, role: TaskRole, around: protocol.Around | None) -> Json:
        at, size = ("taskRoles", spelt), role.resource_per_instance
        named = {"data": role.data, "script": role.script, "output": role.output}
        roots = {kind: self._find(kind, name, (*at, kind)) for kind, name in named.items() if name}
        additions = self._additions(spelt, role, roots)
        commands: list[tuple[str, Location]] = [
            (it, (*at, "commands", place)) for place, it in enumerate(role.commands)
        ]
        if around:
            elsewhere: Location = ("deployments",)
            before, after = ([(it, elsewhere) for it in part] for part in (around.pre_commands, around.post_commands))
            commands = [*before, *commands, *after]
        own = (
            [] if self._request.flags.command else [self._tags.fill(it, place, roots).strip() for it, place in commands]
        )
        # If more follows, the role's commands get their own shell, so that an `exit 0` does not skip the rest.
        script = [START, *additions.before, *(["(", *own, ")"] if additions.after else own), *additions.after]
        placement = self._placement(spelt, role)
        if additions.ssh and not self._file.extras.gang_allocation:
            additions.ssh = False
            self._source.warn(PLUGINS, "jobssh is ignored: as in OpenPAI, it needs gang allocation.")
        if additions.barrier and placement["gang"] is False:
            self._source.warn(
                PLUGINS, f"sshbarrier is ignored for {spelt}: only the tasks of a gang wait for each other."
            )
        serves_ssh = additions.ssh or bool(additions.ssh_keys)
        alias = variables.host_name(spelt)
        declared = [port for label, ports in variables.ports(role).items() if label in size.ports for port in ports]
        return {
            "image": self._image(role, at),
            "command": ["bash", "-c", "\n".join(script)],
            "replicas": role.instances,
            "gpus": size.gpu,
            "cpus": size.cpu,
            "memory": f"{size.memory_mb}Mi",
            "shm": f"{shm}Mi" if (shm := role.extra_container_options.shm_mb) else None,
            "ports": list(dict.fromkeys([*declared, *additions.ports])) or None,
            "volumes": self._volumes([*(self._file.extras.storages or []), *additions.storages]) or None,
            "ssh": serves_ssh or None,
            "sshKeys": additions.ssh_keys or None,
            "aliases": [alias + "-{{index}}"] if serves_ssh and alias != role_name(spelt) else None,
            **placement,
        }

    def _additions(self, spelt: str, role: TaskRole, roots: dict[str, Location]) -> Additions:
        additions = Additions(self._source, lambda text, at: self._tags.fill(text, at, roots))
        for place, plugin in enumerate(self._file.extras.plugins):
            self._check_role_names((*PLUGINS, place, "taskroles"), plugin.taskroles or [])
            if plugin.taskroles is None or spelt in plugin.taskroles:
                additions.add_plugin(plugin, (*PLUGINS, place), spelt == next(iter(self._file.task_roles)))
        seen: set[Location] = set()

        def apply(at: Location, depth: int) -> None:
            if depth > 64:
                raise self._source.error(at, "prerequisites require each other over 64 deep.")
            if at not in seen:
                seen.add(at)
                one = self._checked[at]
                for name in one.require:
                    apply(self._find(None, name, (*at, "require")), depth + 1)
                if one.plugin:
                    additions.add_prerequisite(one.plugin, at)

        for name in role.prerequisites:
            apply(self._find(None, name, ("taskRoles", spelt, "prerequisites")), 0)
        for kind, at in roots.items():
            if at not in seen and self._checked[at].plugin:
                message = f"the plugin of this {kind} is not run. Name it under the role's prerequisites too."
                self._source.warn(("taskRoles", spelt, kind), message)
        self._default_storages |= additions.default_storages
        return additions

    def _image(self, role: TaskRole, at: Location) -> str:
        place = self._find("dockerimage", role.docker_image, (*at, "dockerImage"))
        image = self._source.parse(protocol.DockerImage, place)
        if image.auth and not self._request.flags.image:
            parts = (image.auth.registryuri, image.auth.username, image.auth.password)
            host, user, password = (self._tags.fill(part, (*place, "auth"), {}, reveal=True) for part in parts)
            if self._logins.setdefault(host, f"{user}:{password}") != f"{user}:{password}":
                raise self._source.error(
                    (*place, "auth"), "another image has another login for this registry. Use one."
                )
        return image.uri

    def _volumes(self, storages: list[protocol.Storage]) -> list[str]:
        if unshared := next((storage for storage in storages if not storage.share), None):
            message = (
                f"{unshared.name[:60]} is not shared, and jobkit mounts whole volumes. Use --volume :FOLDER:/PATH."
            )
            raise self._source.error(("extras", "storages"), message)
        return [f"{storage.name}:{storage.mount_path or f'/mnt/{storage.name}'}" for storage in storages]

    def _placement(self, spelt: str, role: TaskRole) -> Json:
        source, extras, at = self._source, self._file.extras, (*HIVED, "taskRoles", spelt)
        hived = {name: each or protocol.HivedRole() for name, each in extras.hived_scheduler.task_roles.items()}
        own = hived.get(spelt, protocol.HivedRole())
        if own.sku_type and own.pinned_cell_id:
            raise source.error(at, "skuType and pinnedCellId exclude each other. Keep one.")
        if own.sku_num is not None and role.resource_per_instance.gpu not in (0, own.sku_num):
            source.ignore((*at, "skuNum"), "as in OpenPAI, resourcePerInstance gives the size")
        grouped = any(each.affinity_group_name for each in hived.values())
        in_gang = bool(own.affinity_group_name) if grouped else extras.gang_allocation
        retries = 0 if extras.gang_allocation else role.task_retry_count
        if role.task_retry_count != retries:
            source.ignore(("taskRoles", spelt, "taskRetryCount"), "as in OpenPAI, it needs `gangAllocation: false`")
        return {
            "sku": own.sku_type,
            "pinnedCell": own.pinned_cell_id,
            "group": own.affinity_group_name,
            "gang": None if in_gang else False,
            **({"restartPolicy": "OnFailure", "maxRestarts": retries} if retries else {}),
        }


def _set_thresholds(given: TaskRole, role: Role) -> None:
    """-1 is never, and 0 the default. A role that --replicas has shrunk can still reach what it could before."""
    size, completion = role.replicas or 1, given.completion
    failures, successes = completion.min_failed_instances or 1, completion.min_succeeded_instances or size
    role.set(max_failed=(size if failures < 0 else failures - 1) or None)
    role.min_succeeded = min(successes, size) if 0 < successes <= max(size, given.instances) else None
