import re
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path

from jobkit.errors import InvalidJob
from jobkit.model import PIPELINE_LABEL, Json

# What a job's templates call its Secret, until the client has made one and knows its name.
OWN_SECRET = "jobkit-own-secret"
DOCKER_CONFIG = ".dockerconfigjson"


def is_python_project(folder: Path) -> bool:
    """A pyproject.toml that only configures tools declares no project. A damaged one is reported when it is read."""
    try:
        text = (folder / "pyproject.toml").read_bytes().replace(b"\0", b"")  # which UTF-16 has after each letter
    except OSError:
        return False
    return bool(re.search(rb"(?:^|[\r\n])[\s\x80-\xff]*(\[ *(project|tool\.poetry) *[\].]|project\.)", text))


@dataclass
class Remarks:
    """What the user should be told of a job file."""

    warnings: list[str] = field(default_factory=list)
    """Settings that are not honoured."""
    notes: list[str] = field(default_factory=list)
    obstacles: list[str] = field(default_factory=list)
    """What is missing. These stop a submission, but not a dry run."""


@dataclass(frozen=True)
class Submission:
    """A TrainingJob or an AdaptDLJob, and what has to reach the cluster before it. Every format ends in this."""

    resource: Json
    code: Path | None = None
    """A folder or an archive to upload as the working directory."""
    build: Path | None = None
    """A folder whose Dockerfile makes the image of every role that names none."""
    exact_name: bool = True
    """Otherwise a name that is taken gets a number."""
    files: dict[str, Path] = field(default_factory=dict)
    """More files for the working directory, by their names there."""
    archives: dict[str, Path] = field(default_factory=dict)
    """The same, but unpacked, once for all jobs."""
    secrets: dict[str, str] = field(default_factory=dict, repr=False)
    """The contents of the job's own Secret."""
    default_volumes: bool = False
    """Also mount the shared data volumes that are the user's defaults."""
    remarks: Remarks = field(default_factory=Remarks)
    repository: str | None = None
    """Where the user's Docker pushes a built image, in place of the cluster's registry."""
    steps: tuple["Submission", ...] = ()
    """Of a pipeline, each after those that it follows. `resource` is then a List of them."""
    requirements: Path | None = None
    """The file that lists the Python packages to add to each role's image."""
    built_roles: frozenset[str] = frozenset()
    """These roles get no packages, because their Dockerfile installs them."""
    settles_packages: bool = False
    """Without `requirements`, a stored job that is given this submission loses the packages that it had."""
    models: tuple[str, ...] = ()
    """Hugging Face models, each as NAME or NAME@REVISION."""

    def steps_as(self, pipeline: str) -> list["Submission"]:
        """In `steps`, a leading hyphen in `after` stands for the pipeline's name."""
        named = [replace(step, resource=deepcopy(step.resource)) for step in self.steps]
        for metadata, spec in ((step.resource["metadata"], step.resource["spec"]) for step in named):
            metadata["name"], metadata["labels"][PIPELINE_LABEL] = f"{pipeline}-{metadata['name']}", pipeline
            spec["after"] = [pipeline + name if name.startswith("-") else name for name in spec["after"]]
        return named

    @property
    def has_uploads(self) -> bool:
        return bool(self.code or self.files or self.archives)

    @property
    def has_supplies(self) -> bool:
        return bool(self.requirements or self.models)

    def planned(self) -> list[str]:
        """Say which packages and weights a real submit would send."""
        every = self.steps or (self,)
        sentences = [f"Would install the packages of {each.requirements}." for each in every if each.requirements]
        sentences += [f"Would send the model {model}." for each in every for model in each.models]
        return list(dict.fromkeys(sentences))

    def check(self) -> None:
        if self.remarks.obstacles:
            raise InvalidJob("\n".join(self.remarks.obstacles))
