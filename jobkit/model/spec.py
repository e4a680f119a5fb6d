"""A TrainingJob's spec. To add a setting, add a field here and run `python -m scripts.references`."""

from typing import Annotated, ClassVar

from msgspec import field

from jobkit.model import GPU, Json
from jobkit.model.fields import ApiStruct, Schema, Setting, always_written
from jobkit.model.quantities import container_requests
from jobkit.model.volume import JOB_FOLDER_PATTERN

MAX_TASKS, MAX_ROLES, MAX_SERVERS = 4096, 32, 256
MAX_NAME_LENGTH, MAX_ROLE_NAME_LENGTH, MAX_DISPLAY_NAME_LENGTH = 52, 40, 255
DEFAULT_GRACE_SECONDS, MAX_GRACE_SECONDS = 60, 86_400
DEFAULT_AUTOSAVE_SECONDS = 600
TEN_YEARS = 315_360_000
DEFAULT_VC = "default"
NAME_PATTERN, CHECKSUM_PATTERN = "^[a-z]([-a-z0-9]*[a-z0-9])?$", "^[0-9a-f]{64}$"
MAX_ELEMENTS, MAX_INDEX, MAX_SWEPT_NAMES, MAX_VALUE_LENGTH = 20_000, 9_999_999, 32, 2048
SWEPT_NAME_PATTERN = "^[A-Za-z_][A-Za-z0-9_.-]{0,63}$"
EVENTS = ("end", "fail", "start", "preempt", "never")
CONVENTIONS = ("pytorch", "launchers", "tensorflow")


def _checksum(description: str = "") -> Schema:
    return Schema(description, max_length=64, pattern=CHECKSUM_PATTERN)


class VariableSpec(ApiStruct):
    name: Annotated[str, Schema("The name, with placeholders.", min_length=1, max_length=512, pattern="^[^=]+$")]
    value: Annotated[str, Schema("The text, with placeholders.", max_length=8192)]
    for_each: Annotated[
        str | None, Schema("A role. One variable is made for each of its tasks.", max_length=MAX_ROLE_NAME_LENGTH)
    ] = None
    only_index: Annotated[int | None, Schema("Only the task with this index gets the variable.", 0)] = None


class RoleSpec(ApiStruct):
    rules: ClassVar = (
        (
            "!has(self.minReplicas) || (self.gang && self.minReplicas <= self.replicas)",
            "minReplicas needs a gang, and must not exceed replicas",
        ),
        ("!has(self.minSucceeded) || self.minSucceeded <= self.replicas", "minSucceeded must not exceed replicas"),
    )

    name: Annotated[str, Schema("Its tasks are NAME-INDEX.", max_length=MAX_ROLE_NAME_LENGTH, pattern=NAME_PATTERN)]
    template: Annotated[Json, Schema("A pod template. Its first container is the task.")]
    replicas: Annotated[int, Schema("How many tasks.", 1, MAX_TASKS)] = always_written(1)
    min_replicas: Annotated[
        int | None, Schema("Each attempt runs as many tasks as fit, from this number up to `replicas`.", 1)
    ] = None
    share: Annotated[
        list[Annotated[str, Schema(choices=("cpu", "memory"))]],
        Schema("Of these resources, a task with GPUs gets its GPUs' share of the node.", max_length=2),
    ] = field(default_factory=list)
    sku: Annotated[
        str | None,
        Schema("The kind of hardware, as `jobkit vc ls` names it. Any, if absent.", max_length=253),
        Setting(flag=True),
    ] = None
    pinned_cell: Annotated[
        str | None,
        Schema("A cell that is pinned to the virtual cluster.", max_length=253),
        Setting(flag=True, metavar="ID"),
    ] = None
    group: Annotated[
        str,
        Schema(
            "Each group is placed as a gang of its own. Roles that need each other belong in one group.",
            max_length=63,
            pattern="^[^/]+$",
        ),
        Setting(),
    ] = "main"
    gang: Annotated[bool, Schema("False places each task by itself, as room comes free."), Setting()] = True
    restart_policy: Annotated[
        str,
        Schema(
            "`OnSignal` (exit codes from 128), `OnFailure` or `Always` restarts one task in place. `Always` makes a "
            "service that never ends.",
            choices=("Never", "OnSignal", "OnFailure", "Always"),
        ),
        Setting(),
    ] = "Never"
    max_restarts: Annotated[
        int | None, Schema("Restarts in place that each task may have.", 0), Setting(unset="no limit")
    ] = None
    awaited: Annotated[bool, Schema("False for helpers, which are stopped when the other roles finish."), Setting()] = (
        True
    )
    min_succeeded: Annotated[int | None, Schema("The job succeeds once this many of the role's tasks have.", 1)] = None
    max_failed: Annotated[
        int, Schema("How many of the role's tasks may fail without failing the job.", 0), Setting()
    ] = 0
    succeed_with_first: Annotated[
        bool | None, Schema("The job succeeds when the role's task 0 does."), Setting(unset="false")
    ] = None
    fail_with_first: Annotated[
        bool | None, Schema("The job fails when the role's task 0 does."), Setting(unset="false")
    ] = None
    variables: Annotated[
        list[VariableSpec], Schema("Variables whose placeholders are filled in for each task.", max_length=1024)
    ] = field(default_factory=list)
    aliases: Annotated[
        list[Annotated[str, Schema(max_length=253)]],
        Schema("Other host names for each task, with placeholders. They go in `/etc/hosts`.", max_length=8),
    ] = field(default_factory=list)
    checkpoint_dirs: Annotated[
        list[Annotated[str, Schema(max_length=1024, pattern="^(/|[{][{])")]],
        Schema(
            "Other folders that the program saves in, with placeholders. They are created, and a halt looks there too.",
            max_length=8,
        ),
    ] = field(default_factory=list)
    ssh: Annotated[
        bool | None,
        Schema(
            "Lets the job's tasks log in to this role's, with `ssh ROLE-INDEX`. See docs/jobs.md#ssh-between-tasks."
        ),
        Setting(unset="false"),
    ] = None
    remote_commands: Annotated[
        bool | None,
        Schema("Lets `mpirun` start ranks in this role's tasks, with no SSH. See docs/formats.md#mpi."),
        Setting(unset="false"),
    ] = None
    generated_files: Annotated[
        dict[str, Annotated[str, Schema(max_length=8192)]],
        Schema("Path → text with placeholders. The task gets each file's folder anew, and empty.", max_length=64),
    ] = field(default_factory=dict)
    ssh_keys: Annotated[
        list[Annotated[str, Schema(max_length=4096)]], Schema("Public keys that `ssh` lets in too.", max_length=16)
    ] = field(default_factory=list)

    @property
    def pod(self) -> Json:
        pod: Json = self.template["spec"]
        return pod

    @property
    def main(self) -> Json:
        """The container that is the task."""
        container: Json = self.pod["containers"][0]
        return container

    @property
    def gpus(self) -> int:
        """The number of GPUs of each task."""
        return int(container_requests(self.main).get(GPU, 0))


class ServingSpec(ApiStruct):
    rules: ClassVar = (
        (
            "self.version > oldSelf.version "
            "|| (self.version == oldSelf.version && self.model == oldSelf.model && self.public == oldSelf.public)",
            "another model or access needs a higher version",
        ),
    )

    model: Annotated[str, Schema("The model's path, as tasks see it.", max_length=4096)]
    version: Annotated[int, Schema("Raise it to replace the replicas one by one.", 1)] = 1
    replicas: Annotated[int, Schema("How many servers.", 1, MAX_SERVERS)] = 1
    public: Annotated[bool, Schema("True answers without the token.")] = False


def _indexes(description: str) -> Schema:
    return Schema(description, max_length=32_768, pattern="^([0-9]+(-[0-9]+(:[0-9]+)?)?(,|$))*$")


SweptValues = list[Annotated[str, Schema(max_length=MAX_VALUE_LENGTH, pattern="^[^\\x00-\\x1f]*$")]]


class ArraySpec(ApiStruct):
    rules: ClassVar = (("size(self.indexes) > 0", "an array needs at least one index"),)

    indexes: Annotated[str, _indexes("Numbers and ranges, such as `0-9,20,30-40:2`. At most 20,000 elements.")]
    names: Annotated[
        list[Annotated[str, Schema(pattern=SWEPT_NAME_PATTERN)]],
        Schema("The swept names. Each is a placeholder in commands and variables.", max_length=MAX_SWEPT_NAMES),
    ] = field(default_factory=list)
    grid: Annotated[list[SweptValues], Schema("Each name's values. The last name's change fastest.")] = field(
        default_factory=list
    )
    points: Annotated[list[SweptValues], Schema("In place of a grid, each element's values.")] = field(
        default_factory=list
    )
    at_once: Annotated[int | None, Schema("The most elements that run at a time.", 1)] = None
    metric: Annotated[str | None, Schema("The value that `jobkit status` shows for each.", max_length=200)] = None
    halted: Annotated[str, _indexes("These elements are halted, although the array is not.")] = ""
    killed: Annotated[str, _indexes("These are killed.")] = ""
    removed: Annotated[str, _indexes("These are killed, and no longer count.")] = ""
    rerun_only: Annotated[str, _indexes("A raised `rerun` repeats only these, if they have failed.")] = ""


class ElementSpec(ApiStruct):
    array: Annotated[str, Schema("The array's name.", max_length=MAX_NAME_LENGTH)]
    folder: Annotated[str, Schema("The array's folder.", max_length=100, pattern=f"^{JOB_FOLDER_PATTERN}$")]
    index: Annotated[int, Schema("The element's index.", 0, MAX_INDEX)]
    values: Annotated[dict[str, str], Schema("Its value of each swept name.")] = field(default_factory=dict)
    attempts: Annotated[int, Schema("How many attempts it had before this TrainingJob.", 0)] = 0
    retries: Annotated[int, Schema("The retries that those used.", 0)] = 0
    run_seconds: Annotated[int, Schema("The time on hardware that those used.", 0)] = 0
    lost_attempts: Annotated[list[int], Schema("Those of them that lost a host.")] = field(default_factory=list)


class WorkspaceSpec(ApiStruct):
    name: Annotated[str, Schema("Its folder in `:workspaces`.", max_length=63, pattern=NAME_PATTERN)]
    version: Annotated[int, Schema("This job's code is laid over it, unless code of a higher version has been.")] = 0


ROLES_RULES = (
    (
        "self.map(role, role.name) == oldSelf.map(role, role.name)",
        "a job's roles cannot be added, removed or renamed; submit a new job",
    ),
    ("self.all(role, self.exists_one(other, other.name == role.name))", "role names must differ"),
    (f"self.map(role, role.replicas).sum() <= {MAX_TASKS}", f"a job has at most {MAX_TASKS} tasks"),
    ("self.exists(role, role.awaited)", "at least one role must be awaited"),
)


class JobSpec(ApiStruct):
    rules: ClassVar = (
        (
            "has(self.code) == has(oldSelf.code) && (!has(self.code) || self.code == oldSelf.code)",
            "a job's code cannot change; set mendedCode",
        ),
        ("has(self.serving) == has(oldSelf.serving)", "a job cannot begin or cease to serve; submit a new job"),
        (
            "has(self.array) == has(oldSelf.array) && has(self.element) == has(oldSelf.element)",
            "a job cannot begin or cease to be an array or an element; submit a new job",
        ),
        (
            "[has(self.array), has(self.element), has(self.serving)].filter(it, it).size() <= 1",
            "a job is at most one of an array, an element and a model server",
        ),
        (
            "!has(self.serving) || (size(self.roles) == 1 && !self.roles[0].gang "
            f"&& self.roles[0].restartPolicy == 'Always' && self.roles[0].replicas <= {MAX_SERVERS})",
            f"a job that serves has one role, of at most {MAX_SERVERS} tasks, with gang: false and "
            "restartPolicy: Always",
        ),
    )

    roles: Annotated[
        list[RoleSpec],
        Schema("They can change only while the job is Halted or Failed.", None, None, 1, MAX_ROLES, rules=ROLES_RULES),
    ]
    display_name: Annotated[
        str | None,
        Schema("The name as its author wrote it, if that is no Kubernetes name.", max_length=MAX_DISPLAY_NAME_LENGTH),
    ] = None
    suspend: Annotated[bool, Schema("True halts the job, or submits it halted. False resumes it."), Setting()] = False
    kill: Annotated[
        bool,
        Schema(
            "True ends the job for good. A halt that has begun keeps its grace time, which only `jobkit kill` cuts.",
            rules=(("self || !oldSelf", "a killed job cannot be revived"),),
        ),
    ] = False
    rerun: Annotated[int, Schema("Raise it above `status.rerun` to run a Failed job again.", 0)] = 0
    virtual_cluster: Annotated[
        str, Schema("The virtual cluster. See docs/virtual-clusters.md.", max_length=63), Setting("vc", flag=True)
    ] = DEFAULT_VC
    priority: Annotated[
        int, Schema("Up to 1000. Higher starts first. -1 borrows idle hardware.", -1, 1000), Setting(flag=True)
    ] = 0
    preempt: Annotated[
        bool, Schema("Whether jobs of lower priority are halted to make room for this one."), Setting(flag=True)
    ] = True
    lazy_preemption: Annotated[
        bool, Schema("When preempted, the job runs on as a borrower while that is possible."), Setting(flag=True)
    ] = False
    after: Annotated[
        list[Annotated[str, Schema(max_length=MAX_NAME_LENGTH)]],
        Schema("Jobs of the same user that must succeed first.", max_length=256),
        Setting(flag=True, metavar="JOB"),
    ] = field(default_factory=list)
    after_when: Annotated[
        dict[str, Annotated[str, Schema(choices=("Started", "Ended", "Failed"))]],
        Schema("For some of those jobs, what to wait for in place of their success.", max_length=256),
    ] = field(default_factory=dict)
    halt_grace_seconds: Annotated[
        int, Schema("The time to save in a halt, up to a day.", 0, MAX_GRACE_SECONDS), Setting("grace", flag=True)
    ] = DEFAULT_GRACE_SECONDS
    autosave_seconds: Annotated[
        int | None,
        Schema(
            "How often a stock trainer saves. 0 or off leaves it alone, in a halt too. See docs/trainers.md.",
            0,
            TEN_YEARS,
        ),
        Setting("autosave", flag=True, unset=f"{DEFAULT_AUTOSAVE_SECONDS // 60}m", can_be_off=True),
    ] = None
    hang_after_seconds: Annotated[
        int | None,
        Schema(
            "How long nothing may move before the job counts as hung. 0 or off means never. See docs/watching.md.",
            0,
            TEN_YEARS,
        ),
        Setting("hang_after", flag=True, unset="the cluster's, 5m", can_be_off=True),
    ] = None
    restart_hung: Annotated[
        bool | None,
        Schema("Whether a hung job is restarted. Turn it on if your program resumes from its own checkpoints."),
        Setting(flag=True, unset="if its work is known to be saved"),
    ] = None
    linger_seconds: Annotated[
        int | None,
        Schema("Once the job has succeeded, the time that its other awaited tasks have to end.", 0, MAX_GRACE_SECONDS),
        Setting("linger", unset="0"),
    ] = None
    max_retries: Annotated[
        int,
        Schema("How often the whole job restarts after a failure. Halts and lost hosts cost none.", 0),
        Setting("retries", flag=True),
    ] = 0
    max_total_restarts: Annotated[
        int | None,
        Schema("Restarts in place that an attempt's tasks may have between them.", 0),
        Setting("total_restarts", unset="no limit"),
    ] = None
    time_limit_seconds: Annotated[
        int | None,
        Schema("The most time on hardware, over all attempts.", 1, TEN_YEARS),
        Setting("time_limit", flag=True, unset="no limit"),
    ] = None
    ttl_seconds_after_finished: Annotated[
        int | None,
        Schema("The job is removed this long after it has finished. Its files stay.", 0, TEN_YEARS),
        Setting("ttl", flag=True, unset="never"),
    ] = None
    share_files: Annotated[
        bool | None,
        Schema(
            "Whether the job gets links to a large project's files, and no copies. See docs/files.md#large-projects."
        ),
        Setting(flag=True, unset="true"),
    ] = None
    notify: Annotated[
        list[Annotated[str, Schema(choices=EVENTS)]],
        Schema("When to tell you of this job, in place of your usual choice. See docs/notifications.md.", max_length=8),
        Setting(flag=True, metavar="EVENT"),
    ] = field(default_factory=list)
    conventions: Annotated[
        list[Annotated[str, Schema(choices=CONVENTIONS)]],
        Schema(
            "The frameworks whose usual variables each task gets. With `pytorch`, `launchers` makes one group of the "
            "tasks under accelerate, DeepSpeed and Lightning. See docs/jobs.md#launchers.",
            max_length=8,
        ),
        Setting(),
    ] = field(default_factory=lambda: list(CONVENTIONS))
    code: Annotated[str | None, _checksum("The checksum of the uploaded working directory. It cannot change.")] = None
    mended_code: Annotated[
        str | None, _checksum("The checksum of a later upload, which is laid over the working directory.")
    ] = None
    packages: Annotated[
        dict[str, Annotated[str, _checksum()]],
        Schema("For each role, the checksum of its uploaded Python packages.", max_length=MAX_ROLES),
    ] = field(default_factory=dict)
    weights: Annotated[str | None, _checksum("The checksum of the uploaded Hugging Face models.")] = None
    serving: Annotated[
        ServingSpec | None, Schema("Makes the job a model server on port 8080, with a route at the gateway.")
    ] = None
    workspace: Annotated[
        WorkspaceSpec | None, Schema("A working directory that the job shares with others, in place of its own.")
    ] = None
    array: Annotated[
        ArraySpec | None, Schema("Makes the job an array. Its other settings are each element's. See docs/arrays.md.")
    ] = None
    element: Annotated[ElementSpec | None, Schema("The scheduler sets this in the job that runs one element.")] = None
