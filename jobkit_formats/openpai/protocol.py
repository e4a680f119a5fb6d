"""Declares the fields of OpenPAI's job protocol, version 2."""

from typing import Annotated, Any, ClassVar

from pydantic import Field

from jobkit.model.images import DEFAULT_HOST
from jobkit.model.spec import MAX_ROLES, JobSpec, RoleSpec
from jobkit_formats.generated import checked_as
from jobkit_formats.native import Cpus, Image, Name
from jobkit_formats.schema import MAX_COUNT, Count, Listed, Port, Replicas, Section, one_of

Identifier = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_-]{0,39}$")]
Commands = Annotated[list[str], Listed]
Threshold = Annotated[int, Field(ge=-1, le=MAX_COUNT)]
Mebibytes = Annotated[int, Field(ge=0, le=1 << 30)]
FailurePolicy = Annotated[str, one_of("fail", "ignore")]


class Auth(Section):
    username: str
    password: str = Field(repr=False)
    registryuri: str = DEFAULT_HOST


class Prerequisite(Section):
    """A tag may name any key of a prerequisite, so every key is allowed, and only these are checked."""

    name: str
    type: str
    plugin: str | None = None
    require: Commands = Field(default_factory=list)


class DockerImage(Section):
    remarks_only: ClassVar = ("name", "type", "protocolVersion", "version", "contributor", "description")

    uri: Image
    auth: Auth | None = None


class Completion(Section):
    min_failed_instances: Threshold = 0
    min_succeeded_instances: Threshold = 0


class Resources(Section):
    cpu: Cpus
    memory_mb: Annotated[Mebibytes, Field(ge=32)] = Field(alias="memoryMB")
    gpu: Count
    ports: dict[Identifier, Annotated[int, Field(ge=0, le=100)]] = Field(default_factory=dict, max_length=100)


class ContainerOptions(Section):
    ignored: ClassVar = {"infiniband": "tasks get no InfiniBand devices"}

    shm_mb: Mebibytes = Field(default=0, alias="shmMB")


class TaskRole(Section):
    instances: Replicas = 1
    completion: Completion = Field(default_factory=Completion)
    task_retry_count: Count = 0
    docker_image: str
    data: str | None = None
    script: str | None = None
    output: str | None = None
    prerequisites: Commands = Field(default_factory=list)
    extra_container_options: ContainerOptions = Field(default_factory=ContainerOptions)
    resource_per_instance: Resources
    commands: Annotated[Commands, Field(min_length=1)]


class Around(Section):
    pre_commands: Commands = Field(default_factory=list)
    post_commands: Commands = Field(default_factory=list)


class Deployment(Section):
    name: str
    task_roles: dict[str, Around | None]


class Defaults(Section):
    virtual_cluster: Annotated[str, checked_as(JobSpec, "virtual_cluster")] | None = None
    deployment: str | None = None


class HivedRole(Section):
    sku_type: Annotated[str, checked_as(RoleSpec, "sku")] | None = None
    sku_num: Count | None = None
    pinned_cell_id: Annotated[str, checked_as(RoleSpec, "pinned_cell")] | None = None
    affinity_group_name: Annotated[str, checked_as(RoleSpec, "group")] | None = None


class Hived(Section):
    ignored: ClassVar = {
        "ignoreK8sSuggestedNodes": "tasks are placed only on hosts that can take them",
        "gangReleaseEnable": "each task frees its hardware as it ends",
    }

    job_priority_class: Annotated[str, one_of("prod", "test", "oppo")] = "test"
    lazy_preemption_enable: bool | None = None
    task_roles: dict[str, HivedRole | None] = Field(default_factory=dict)


class Storage(Section):
    name: str
    mount_path: str | None = None
    share: bool = True


class Plugin(Section):
    plugin: str
    parameters: dict[str, Any] = Field(default_factory=dict)
    taskroles: Commands | None = None
    failure_policy: FailurePolicy = "fail"


class Extras(Section):
    remarks_only: ClassVar = ("submitFrom", "tensorBoard", "ssh")  # the web portal's own notes
    open_ended: ClassVar = True

    gang_allocation: bool = True
    hived_scheduler: Hived = Field(default_factory=Hived)
    storages: list[Storage] | None = None
    plugins: list[Plugin] = Field(default_factory=list, alias="com.microsoft.pai.runtimeplugin")


class Protocol(Section):
    remarks_only: ClassVar = ("version", "contributor", "description")

    protocol_version: Annotated[str, Field(pattern=r"^2(\.0)?$")]
    name: Name
    type: Annotated[str, one_of("job")]
    prerequisites: list[dict[str, Any]] = Field(default_factory=list)
    parameters: dict[str, Any] = Field(default_factory=dict)
    secrets: Any = Field(None, repr=False)
    job_retry_count: Count = 0
    task_roles: Annotated[dict[Identifier, TaskRole], Field(min_length=1, max_length=MAX_ROLES)]
    deployments: list[Deployment] = Field(default_factory=list)
    defaults: Defaults = Field(default_factory=Defaults)
    extras: Extras = Field(default_factory=Extras)


class UserKey(Section):
    type: Annotated[str, one_of("custom", "system", "")] = "custom"
    value: str = ""


class SshParameters(Section):
    ignored: ClassVar = {"sshbarrierTimeout": "tasks wait for each other for as long as they are starting"}

    jobssh: bool = False
    sshbarrier: bool = False
    sshbarriertaskroles: Commands = Field(default_factory=list)
    userssh: UserKey = Field(default_factory=UserKey)


class TensorBoardParameters(Section):
    port: Port
    logdir: Annotated[dict[str, str], Field(min_length=1)]


class Callback(Section):
    event: Annotated[str, one_of("taskStarts", "taskSucceeds")]
    commands: Commands


class CommandParameters(Around):
    callbacks: list[Callback] = Field(default_factory=list)


class GitParameters(Section):
    repo_uri: str = Field(alias="repo_uri")
    options: Commands = Field(default_factory=list)
    clone_dir: str | None = Field(None, alias="clone_dir")


class StorageParameters(Section):
    storage_config_names: Commands = Field(default_factory=list)


# A prerequisite that is a plugin has its parameters among its own keys.
PREREQUISITE_KEYS = (*DockerImage.remarks_only, "uri", "plugin", "require")


class CommandPrerequisite(CommandParameters):
    remarks_only: ClassVar = PREREQUISITE_KEYS

    failure_policy: FailurePolicy = "fail"


class StoragePrerequisite(Section):
    remarks_only: ClassVar = (*PREREQUISITE_KEYS, "failurePolicy")

    storage_name: str
    mount_path: str | None = None
