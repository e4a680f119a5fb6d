"""A TrainingJob's status, which only the scheduler writes. A field without a description is the scheduler's own."""

from enum import StrEnum
from typing import Annotated, Any

from msgspec import field

from jobkit.model.fields import ApiStruct, Schema, always_written


class Phase(StrEnum):
    QUEUED = "Queued"
    STARTING = "Starting"
    RUNNING = "Running"
    HALTING = "Halting"
    HALTED = "Halted"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    KILLED = "Killed"


FINISHED = (Phase.SUCCEEDED, Phase.FAILED, Phase.KILLED)
# The phases in which a job holds hardware.
PLACED = (Phase.STARTING, Phase.RUNNING, Phase.HALTING)
# A job that halted for this reason stays Halted although `spec.suspend` is false, until `spec.rerun` is raised.
IDLE = "Idle"
# A running job is marked for these reasons.
HUNG, IDLE_GPUS = "Hung", "IdleGpus"


class TaskState(StrEnum):
    WAITING = "Waiting"  # It has no room yet.
    PENDING = "Pending"
    RUNNING = "Running"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    STOPPED = "Stopped"  # It was ended from outside, whatever its exit code.
    LOST = "Lost"  # It may still be running, on a host that does not answer.
    UNKNOWN = "Unknown"  # A newer release has given it a state that this one does not know.

    @classmethod
    def _missing_(cls, value: object) -> "TaskState":
        return cls.UNKNOWN


LIVE = (TaskState.PENDING, TaskState.RUNNING)


class ModelVersion(ApiStruct):
    version: Annotated[int, Schema("As in `spec.serving`.")]
    model: Annotated[str, Schema("As in `spec.serving`.")]
    public: Annotated[bool, Schema("As in `spec.serving`.")]


class TaskStatus(ApiStruct):
    role: Annotated[str, Schema("The task's role.")]
    index: Annotated[int, Schema("Its number within the role.")]
    state: Annotated[TaskState, Schema("Waiting, Pending, Running, Succeeded, Failed, Stopped or Lost.")]
    node: Annotated[str, Schema("Where it is placed.")] = ""
    exit_code: Annotated[int | None, Schema("Set once its program has ended.")] = None
    restarts: Annotated[int, Schema("Restarts in place.")] = 0
    reason: str = ""
    message: Annotated[str, Schema("At most 32 tasks have one: those that failed first.")] = ""
    last_lines: Annotated[str, Schema("The end of its log. At most 8 tasks have this.")] = ""
    cause: Annotated[str, Schema("A common cause of failure that the supervisor found in its log.")] = ""
    failures: int = 0
    placed_at: str = ""
    not_before: str = ""
    stuck_since: str = ""
    ended_at: str = ""
    # These three are for the replicas of a model server.
    release: ModelVersion | None = None
    ready: bool = False
    retiring: bool = False

    @property
    def name(self) -> str:
        return f"{self.role}-{self.index}"


class Stopping(ApiStruct):
    """Why an attempt is ending, and the phase that the job takes once its pods are gone."""

    outcome: Phase
    reason: str
    message: str
    task: str = ""
    grace_seconds: int | None = None


class Crash(ApiStruct):
    task: Annotated[str, Schema("The task's name.")]
    error: Annotated[str, Schema("What happened to it.")]


class Mark(ApiStruct):
    reason: Annotated[str, Schema("`Hung` or `IdleGpus`.")]
    message: Annotated[str, Schema("What was seen, and what follows.")]
    time: Annotated[str, Schema("When the attempt was first marked for this.")]


class AttemptStatus(ApiStruct):
    number: Annotated[int, Schema("Attempts are counted from 1.")]
    started_at: Annotated[str, Schema("When the attempt was placed.")]
    ended_at: Annotated[str, Schema("When its last pod was gone.")] = ""
    outcome: Annotated[Phase | None, Schema("The phase that it led to.")] = None
    reason: Annotated[str, Schema("Why it ended.")] = ""
    message: Annotated[str, Schema("The same, as a sentence.")] = ""
    task: Annotated[str, Schema("The task that made it fail.")] = ""
    grace_expired: Annotated[bool, Schema("Tasks were killed before they had stopped.")] = False
    checkpoint_time: Annotated[str, Schema("When its newest checkpoint was written.")] = ""
    crashed: Annotated[Crash | None, Schema("A task that crashed while it was being halted.")] = None
    unfinished: Annotated[str, Schema("The files that were being written when it ended.")] = ""
    marks: Annotated[list[Mark], Schema("What it was marked for as it ran.")] = field(default_factory=list)
    peak_memory_bytes: Annotated[int, Schema("The most memory that one of its ended tasks used.")] = 0
    gpu_measured_seconds: Annotated[int, Schema("The time on GPUs of its ended tasks that was measured.")] = 0
    gpu_busy_seconds: Annotated[int, Schema("How much of that time the GPUs were at work.")] = 0
    checkpoint: str = ""
    ran: bool = False
    succeeded_at: str = ""
    grace_seconds: int | None = None
    promised_grace_seconds: int | None = None
    # Only an elastic job's attempts have this.
    replicas: int = 0


class QueuePlace(ApiStruct):
    position: Annotated[int, Schema("The head of the line is 1.")]
    estimated_start: Annotated[str, Schema("Known if the jobs ahead have time limits.")] = ""
    keeps_lead: Annotated[
        bool, Schema("Whether cells are kept for it, so that fair share puts no job ahead of it.")
    ] = False


class Allocation(ApiStruct):
    borrowing: Annotated[bool, Schema("Whether it runs on hardware that its virtual cluster does not own.")]
    # Role -> node -> the address of each task's cell.
    cells: dict[str, dict[str, list[str]]] = field(default_factory=dict)


class PhaseChange(ApiStruct):
    phase: Annotated[Phase, Schema("The phase that the job entered.")]
    reason: Annotated[str, Schema("Why it did.")]
    time: Annotated[str, Schema("When it did.")]


class HaltWarning(ApiStruct):
    reason: Annotated[str, Schema("`SaveFailed`, `GraceExpired`, `UnfinishedCheckpoint` or `NoCheckpoint`.")]
    message: Annotated[str, Schema("What happened, and what a resume starts from.")]


class PinnedImage(ApiStruct):
    image: Annotated[str, Schema("The image, by its digest once that is known.")]
    # These lists are looked up only for a role that has no command. Release 0.1.0 stored whatever the image had.
    entrypoint: Any = None
    cmd: Any = None


class FailedVersion(ApiStruct):
    version: Annotated[int, Schema("The version that could not load.")]
    message: Annotated[str, Schema("How it failed.")]
    last_lines: Annotated[str, Schema("The end of its log.")] = ""


class ServingStatus(ApiStruct):
    live: Annotated[ModelVersion | None, Schema("The last version that was ready.")] = None
    failed: Annotated[FailedVersion | None, Schema("Set if the wanted version could not load.")] = None
    next_index: int = 0


class ElementGroup(ApiStruct):
    indexes: Annotated[str, Schema("The elements that are in this state, as in `0-9,20`.")]
    phase: Annotated[Phase, Schema("As a job's.")]
    reason: Annotated[str, Schema("As a job's.")] = ""
    message: Annotated[str, Schema("As a job's. Only the first 200 groups have one.")] = ""
    attempts: Annotated[int, Schema("How many attempts each has begun.")] = 0
    has_job: Annotated[bool, Schema("Whether each has a TrainingJob, named `ARRAY--INDEX`.")] = False
    # An element's next TrainingJob goes on from these.
    retries: int = 0
    run_seconds: int = 0
    lost_attempts: list[int] = field(default_factory=list)
    checkpoint_time: str = ""
    warnings: list[HaltWarning] = field(default_factory=list)


class ElementFailure(ApiStruct):
    index: int
    task: TaskStatus
    attempt: AttemptStatus


class ArrayStatus(ApiStruct):
    counts: Annotated[dict[str, int], Schema("How many elements are in each phase.")] = field(default_factory=dict)
    groups: Annotated[list[ElementGroup], Schema("Every element, by its state.")] = field(default_factory=list)
    # When its elements began to run, since it was last at rest.
    began_at: str = ""
    # The first few, with their last lines.
    failures: list[ElementFailure] = field(default_factory=list)


class JobStatus(ApiStruct):
    phase: Annotated[Phase, Schema("Queued, Starting, Running, Halting, Halted, Succeeded, Failed or Killed.")] = (
        always_written(Phase.QUEUED)
    )
    reason: Annotated[str, Schema("Why it is in that phase. See docs/training-job.md.")] = always_written("")
    message: Annotated[str, Schema("The same, as a sentence.")] = always_written("")
    observed_generation: Annotated[int, Schema("The status answers the spec once this is `metadata.generation`.")] = 0
    attempt: Annotated[int, Schema("How many attempts have begun.")] = always_written(0)
    retries: Annotated[int, Schema("How many of them were charged to `maxRetries`.")] = always_written(0)
    rerun: Annotated[int, Schema("The `spec.rerun` that has been carried out.")] = always_written(0)
    run_seconds: Annotated[int, Schema("Time on hardware, added as attempts end.")] = always_written(0)
    gpu_seconds: Annotated[int, Schema("Time on GPUs, added as tasks end.")] = always_written(0)
    folder: Annotated[str, Schema("The job's folder on its user's volume.")] = ""
    tasks: Annotated[list[TaskStatus], Schema("The tasks of the latest attempt.")] = field(default_factory=list)
    attempts: Annotated[list[AttemptStatus], Schema("The last 50 attempts.")] = field(default_factory=list)
    history: Annotated[list[PhaseChange], Schema("The last 100 changes of phase.")] = field(default_factory=list)
    warnings: Annotated[list[HaltWarning], Schema("What went wrong in the latest halt.")] = field(default_factory=list)
    queue: Annotated[QueuePlace | None, Schema("Set while the job is in line. It can lag by some seconds.")] = None
    allocation: Annotated[Allocation | None, Schema("Set while the job holds hardware.")] = None
    images: Annotated[dict[str, PinnedImage], Schema("Each role's image.")] = field(default_factory=dict)
    pulled_images: Annotated[list[str], Schema("The outside images that its tasks have pulled.")] = field(
        default_factory=list
    )
    shares: Annotated[
        dict[str, dict[str, str]], Schema("For each role, the `cpu` and `memory` that come with a task's GPUs.")
    ] = field(default_factory=dict)
    inputs: Annotated[dict[str, str], Schema("The folder of each job or step that it came after.")] = field(
        default_factory=dict
    )
    serving: Annotated[ServingStatus | None, Schema("A model server's versions.")] = None
    array: Annotated[ArrayStatus | None, Schema("An array's elements.")] = None
    # While its GPUs are idle, the job has no more right to them than a borrower.
    yields: bool = False
    queued_at: str = ""
    # The API server numbers all writes in order, which a time in whole seconds cannot do. Release 0.1.0 stored none.
    queued_version: int = 0
    finished_at: str = ""
    stopping: Stopping | None = None
    lost_attempts: list[int] = field(default_factory=list)
    rerun_after: int = 0
    predecessors_succeeded: bool = False

    @property
    def last_attempt(self) -> AttemptStatus | None:
        return self.attempts[-1] if self.attempts else None

    @property
    def live_tasks(self) -> list[TaskStatus]:
        """The tasks that hold hardware."""
        return [task for task in self.tasks if task.state in LIVE] if self.phase in PLACED else []
