"""Lists every format. To add one, write its module and give it an entry in FORMATS.

A format's module is imported only when a file needs it. The CLI's help is made from this one, so it imports little.
"""

from importlib import import_module
from types import ModuleType
from typing import NamedTuple


class Flag(NamedTuple):
    """A flag that only one format has. Its name is also a keyword of `jobkit.formats.load`."""

    name: str
    spellings: tuple[str, ...]
    help: str
    metavar: str = "TEXT"
    repeatable: bool = False
    hidden: bool = False
    ignored_switch: bool = False
    """Whether it takes no value and does nothing. It is there so that a launch script runs unchanged."""


class Format(NamedTuple):
    module: str
    """The module in this package. It has `translate(source, request)`, which returns job.yaml's settings."""
    titles: tuple[str, ...]
    """What the help calls its files."""
    names: tuple[str, ...]
    """What the message about an unknown kind of file calls them."""
    converts: bool = True
    """If false, it cannot be written as a job.yaml, and the module has `load(source, request)` for a Submission."""
    foreign: bool = True
    """Another system's job brings its packages in its image, and has no `$NAME` in its variables filled in."""

    kinds: tuple[str, ...] = ()
    """A YAML or JSON document is of this format if it has one of these as its `kind`."""
    api_group: str = ""
    """If another system has a kind of the same name, the document's `apiVersion` must also be in this group."""
    keys: tuple[str, ...] = ()
    """So is a document with no `kind` and one of these keys at its top."""
    opening: str = ""
    """So is a file whose text starts with this pattern. It is not read as YAML, but by the module's `parse`."""

    files: tuple[str, ...] = ()
    """In a folder, a file with one of these names is the job, and no other file is looked at."""
    likely_files: tuple[str, ...] = ()
    """In a folder or a zip file, a file with one of these names is taken for a job."""
    suffixes: tuple[str, ...] = (".yaml", ".yml")
    sign: str = ""
    """In a folder, a file with one of `suffixes` is taken for a job if it has this pattern or one of `kinds`."""
    stem: str = ""
    """If this is set, the sign counts only in a file with this stem. Such a file wins over a Dockerfile."""

    yields: bool = False
    """A file or a folder that also has a job of a format without this mark is taken for that job."""

    flags: tuple[Flag, ...] = ()
    misplaced_flag: str = "{flag} is not for {file}. Remove it."
    """The error for one of its flags with a file of another format."""
    file_flag: str = ""
    """The flag that names the job file, if its flags also describe a job without one. Its `files` are then looked for
    only when one of its flags is given."""

    def reader(self) -> ModuleType:
        """Import and return the format's module."""
        return import_module(f"{__package__}.{self.module}")


def _tony(name: str, meaning: str, metavar: str = "TEXT", **traits: bool) -> Flag:
    """TonY's launch scripts spell a flag with one hyphen or with two."""
    return Flag(name, (f"--{name}", f"-{name}"), f"TonY: {meaning}", metavar, **traits)


def _kubernetes(module: str, title: str, kind: str, group: str) -> Format:
    name = title.partition(" ")[2]
    return Format(f"kubernetes.{module}", (title,), (name,), kinds=(kind,), api_group=group, yields=True)


# A file that no other format claims is a job.yaml.
DEFAULT = Format("job_yaml", ("a job.yaml",), ("job.yaml",), foreign=False, files=("job.yaml", "job.yml"))
# Where two formats would claim a file, the earlier one has it.
FORMATS = (
    DEFAULT,
    Format(
        "kubernetes.kubeflow",
        ("a TFJob", "a PyTorchJob"),
        ("TFJob", "PyTorchJob"),
        kinds=("TFJob", "PyTorchJob"),
        keys=("apiVersion", "spec"),
    ),
    Format(
        "adaptdl",
        ("an AdaptDLJob",),
        ("AdaptDLJob",),
        converts=False,
        kinds=("AdaptDLJob",),
        files=("adaptdljob.yaml", "adaptdljob.yml"),
        flags=(
            Flag(
                "checkpoint_storage_class",
                ("--checkpoint-storage-class",),
                "AdaptDL: keep checkpoints on a claim of the job's own.",
                "CLASS",
            ),
            Flag("checkpoint_storage_size", ("--checkpoint-storage-size",), "AdaptDL: the size of that claim.", "SIZE"),
        ),
        misplaced_flag="{flag} is for an AdaptDLJob. Other jobs save to your volume.",
    ),
    Format(
        "tony",
        ("a tony.xml",),
        ("tony.xml",),
        opening=r"\s*<[^<]",
        files=("tony.xml",),
        suffixes=(".xml",),
        sign=r"<name>\s*tony\.",
        flags=(
            _tony("conf_file", "the job's tony.xml.", "FILE"),
            _tony("conf", "a property. Repeatable.", "KEY=VALUE", repeatable=True),
            _tony("src_dir", "the code, as a folder or an archive.", "PATH"),
            _tony("executes", "the program."),
            _tony("task_params", "its arguments."),
            _tony("python_venv", "a zip to unpack into venv/.", "FILE"),
            _tony("python_binary_path", "the interpreter.", "PATH"),
            _tony("shell_env", "as --env.", "NAME=VALUE", repeatable=True),
            _tony("container_env", "as --env.", "NAME=VALUE", repeatable=True),
            _tony("sidecar_tensorboard_log_dir", "adds a TensorBoard on this folder.", "DIR"),
            _tony("hdfs_classpath", "ignored.", hidden=True),
            _tony("debug", "ignored, as it is for Java.", hidden=True, ignored_switch=True),
        ),
        misplaced_flag="{flag} is one of TonY's flags, and {file} is not a tony.xml.",
        file_flag="conf_file",
    ),
    Format(
        "openpai", ("an OpenPAI job",), ("OpenPAI",), keys=("protocolVersion", "taskRoles"), sign="^protocolVersion *:"
    ),
    Format(
        "ffdl",
        ("an FfDL manifest",),
        ("FfDL",),
        keys=("framework", "data_stores", "learners"),
        likely_files=("manifest.yml", "manifest.yaml"),
        sign="^(data_stores|learners) *:",
    ),
    Format(
        "slurm",
        ("a Slurm script",),
        ("Slurm",),
        converts=False,
        opening=r"\s*(?:#!(?=(?s:.*)\n#SBATCH\s|\S*[ /](?:env +)?[a-z]*sh\b)|(?:#.*\n\s*)*#SBATCH\s)",
        suffixes=(".sbatch", ".slurm", ".sh", ".py"),
        sign=r"^#SBATCH\s",
        yields=True,
        flags=(
            Flag("sbatch", ("--sbatch",), "Slurm: an option, as in --sbatch=--nodes=2. Repeatable.", "OPTION", True),
            Flag("arguments", ("--argument",), "Slurm: a word for the script.", repeatable=True, hidden=True),
        ),
        misplaced_flag="{flag} is for a Slurm script, and {file} is not one.",
    ),
    _kubernetes("mpijob", "an MPIJob", "MPIJob", "kubeflow.org"),
    _kubernetes("trainjob", "a TrainJob", "TrainJob", "trainer.kubeflow.org"),
    _kubernetes("batch", "a Job", "Job", "batch"),
    _kubernetes("volcano", "a Volcano Job", "Job", "batch.volcano.sh"),
    # The files of CI systems have steps too, so in a folder the name matters.
    Format(
        "pipeline",
        ("a pipeline",),
        (),
        converts=False,
        foreign=False,
        keys=("steps",),
        sign="^steps *:",
        stem="pipeline",
    ),
)
# These kinds are not run, and this is what to do instead.
REFUSED_KINDS = {
    "RayJob": "Write a job.yaml with a role that runs `ray start --head` and your entrypoint, and a role of workers "
    "that join it. See docs/formats.md#rayjob-and-jobset.",
    "JobSet": "Write each of its replicatedJobs as a role of a job.yaml, with the pod as that role's `template`. If it "
    "has only one, submit that as an Indexed Job. See docs/formats.md#rayjob-and-jobset.",
}
FLAGS = {flag.name: flag for each in FORMATS for flag in each.flags}


def titles() -> str:
    return _listed([title for each in FORMATS for title in each.titles], "or")


def names() -> str:
    return _listed([name for each in FORMATS for name in each.names], "and")


def _listed(words: list[str], conjunction: str) -> str:
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}"


def chosen_by(keywords: dict[str, object]) -> Format | None:
    """Return the format, if any, whose own flags are among these and describe a job without a file."""
    given = (each for each in FORMATS if any(keywords.get(flag.name) is not None for flag in each.flags))
    return next((each for each in given if each.file_flag), None)
