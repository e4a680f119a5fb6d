"""Defines what a job file becomes, and the little that both its reader and its sender must know."""

import re
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from jobkit.errors import InvalidJob
from jobkit.model import PIPELINE_LABEL, Json
from jobkit.model.elastic import as_job
from jobkit.model.job import Job

# A job's templates call its Secret this, until the client has made one and knows its name.
OWN_SECRET = "jobkit-own-secret"
DOCKER_CONFIG = ".dockerconfigjson"
URL_PASSWORD = r"(?<=://)[^/\s:@]*:(?![$%{<])(?P<secret>[^/\s@]+)@"
KNOWN_TOKEN = (
    r"\b(?:hf_[A-Za-z0-9]{30,}|gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}|sk-(?=[\w-]*\d)[\w-]{32,})"
)
_SECRET_NAME = r".*(passw(or)?d|passphrase|secret|apikey|_pwd|(api|access|secret|private|account)_key)(_\d+)?"
_TOKEN_OF_A_MODEL = r"(.*_)?(eos|bos|pad|unk|sep|cls|mask|start|end|stop|special|image|per|max|min|class)_token"


def looks_secret(name: str, value: str) -> bool:
    """Say whether a variable or a setting holds a credential, by its name or by its value."""
    if ("://" in value and re.search(URL_PASSWORD, value)) or (len(value) > 25 and re.search(KNOWN_TOKEN, value)):
        return True
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|[.-]", "_", name).lower()
    if not any(word in name for word in ("pass", "pwd", "secret", "key", "token")):
        return False
    # A reference to another variable, a path or a switch gives nothing away.
    if re.fullmatch(
        r"(?is)|\$(?-i:[A-Z_\d]+)|\$[({][\w.:-]+[)}]|\{\{.*\}\}|<.*>|(\.{0,2}|~)(/[a-z_.-]+)+|true|false|none|null",
        value,
    ):
        return False
    if re.fullmatch(r"(.*_)?token(_\d+)?", name):
        return len(value) > 3 and not value.isdigit() and not re.fullmatch(_TOKEN_OF_A_MODEL, name)
    if name.endswith("_pass"):  # NUM_PASS counts epochs
        return len(value) > 5 and not value.isdigit()
    is_random = bool(re.fullmatch(r"(?=.*\d)[\w+/=-]{20,}", value))
    return bool(re.fullmatch(_SECRET_NAME, name)) or (name.endswith("_key") and is_random)


def containers(resource: Json) -> list[Json]:
    return [it for pod in pods(resource) for it in (*pod["containers"], *(pod.get("initContainers") or []))]


def pods(resource: Json) -> list[Json]:
    """Return the pod specs of a TrainingJob or an AdaptDLJob."""
    return [role["template"]["spec"] for role in resource["spec"].get("roles") or [resource["spec"]]]


def is_python_project(folder: Path) -> bool:
    """A pyproject.toml that only configures tools declares no project. A damaged one is reported when it is read."""
    try:
        text = (folder / "pyproject.toml").read_bytes().replace(b"\0", b"")  # which UTF-16 has after each letter
    except OSError:
        return False
    return bool(re.search(rb"(?:^|[\r\n])[\s\x80-\xff]*(\[ *(project|tool\.poetry) *[\].]|project\.)", text))


@dataclass
class Remarks:
    """These are the things that the user should be told about a job file."""

    warnings: list[str] = field(default_factory=list)
    """Each warning names a setting that is not honoured."""
    notes: list[str] = field(default_factory=list)
    obstacles: list[str] = field(default_factory=list)
    """Each obstacle names something that is missing. It stops a submission, but not a dry run."""


class SiteName(NamedTuple):
    """This is another site's name for some hardware, such as a partition. It may fit a virtual cluster or a SKU."""

    choices: tuple[str, ...]
    warning: str
    """The user is told this if none of the choices fits."""


@dataclass(frozen=True)
class Submission:
    """Every format ends in this: a TrainingJob or an AdaptDLJob, and what has to reach the cluster before it."""

    resource: Json
    code: Path | None = None
    """A folder or an archive to upload as the working directory."""
    build: Path | None = None
    """A folder whose Dockerfile makes the image of every role that names none."""
    exact_name: bool = True
    """If this is false, a name that is taken gets a number."""
    files: dict[str, Path] = field(default_factory=dict)
    """More files for the working directory, by their names there."""
    archives: dict[str, Path] = field(default_factory=dict)
    """These are like `files`, but each is unpacked, once for all jobs."""
    secrets: dict[str, str] = field(default_factory=dict, repr=False)
    """The contents of the job's own Secret."""
    default_volumes: bool = False
    """Whether the job also mounts the user's default shared data volumes."""
    remarks: Remarks = field(default_factory=Remarks)
    repository: str | None = None
    """Where the user's Docker pushes a built image, in place of the cluster's registry."""
    steps: tuple["Submission", ...] = ()
    """A pipeline's steps, in an order in which they can run. `resource` is then a List of them."""
    requirements: Path | None = None
    """The file that lists the Python packages to add to each role's image."""
    built_roles: frozenset[str] = frozenset()
    """These roles get no packages, because their Dockerfile installs them."""
    settles_packages: bool = False
    """Without `requirements`, a stored job that is given this submission loses the packages that it had."""
    models: tuple[str, ...] = ()
    """Hugging Face models, each as NAME or NAME@REVISION."""
    site_names: tuple[SiteName, ...] = ()
    follows_namesakes: bool = False
    """Whether the job waits for the user's earlier jobs of the same name to end."""

    def new_job(self) -> Job:
        """Return a typed copy of `resource`, which the caller may edit."""
        return as_job(deepcopy(self.resource))

    def steps_as(self, pipeline: str) -> list["Submission"]:
        """Return the steps, named for this pipeline. A leading hyphen in `after` stands for the pipeline's name."""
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
        """Return sentences that say which packages and weights a real submit would send."""
        every = self.steps or (self,)
        sentences = [f"Would install the packages of {each.requirements}." for each in every if each.requirements]
        sentences += [f"Would send the model {model}." for each in every for model in each.models]
        return list(dict.fromkeys(sentences))

    def check(self) -> None:
        if self.remarks.obstacles:
            raise InvalidJob("\n".join(self.remarks.obstacles))
