"""Reads requirements.txt, pyproject.toml or environment.yml into what uv is then given."""

import hashlib
import os
import re
from collections import defaultdict
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import yaml

from jobkit.errors import InvalidJob
from jobkit.model.submission import is_python_project
from jobkit.text import read_text
from jobkit_transfer.supplies.sources import SourceProject

SHORT_OPTIONS = {"-r": "requirement", "-c": "constraint", "-e": "editable", "-i": "index-url", "-f": "find-links"}
INCLUDING_OPTIONS = ("requirement", "constraint")
# These are settings of pip, which `indexes` translates.
INDEX_OPTIONS = ("index-url", "extra-index-url", "find-links", "no-index", "trusted-host", "pre")
OPTION = re.compile(r"(?P<name>--[a-z-]+|-[a-z])[\s=]*(?P<value>.*)")
LOCAL_PROJECT = re.compile(r"(?P<path>[^\[;]+?)\s*(?:\[(?P<extras>[^\]]*)\])?")
FROM_A_FILE = re.compile(r"(?P<name>[\w.-]+) @ (?P<url>file://\S+)")


class Requirements:
    def __init__(self, file: Path, code: Path | None) -> None:
        """`code` is the folder that becomes the job's working directory, if there is one."""
        self.file = file = file.parent.resolve() / file.name
        self._code = code.resolve() if code and code.is_dir() else None
        # pip is run from the top of a project, and a path such as `-e .` starts there.
        self.folder = self._code if self._code and file.is_relative_to(self._code) else file.parent
        # These are the lines of each requirements file, as uv can read them. The first file includes the others.
        self.lists: dict[Path, list[str]] = {}
        self.projects: list[SourceProject] = []
        self.index_options: defaultdict[str, list[str]] = defaultdict(list)
        # These are the versions of Python that each file asks for.
        self.pythons: dict[Path, str] = {}
        self.notes: list[str] = []
        # Stored memos are named by a checksum of these, so `read_text` must go on giving the same text.
        self._texts: list[str] = []
        self._unpinned: list[str] = []
        if file.suffix.lower() == ".toml" or file.name == "uv.lock":
            self._add_project(file.parent)
        elif file.suffix.lower() in (".yml", ".yaml"):
            self._add_list(file, self._pip_section(file))
        else:
            self._add_list(file, self._read(file))
            if file.parent == self._code and file.name == "requirements.txt" and is_python_project(file.parent):
                self._add_project(file.parent)
        if self._unpinned:
            self.notes.append(
                f"{file.name} takes {len(self._unpinned)} package(s), such as {self._unpinned[0]}, from files that do "
                "not exist, as `pip freeze` writes in conda. Any version is taken. "
                "`pip list --format=freeze` pins them."
            )

    @property
    def checksum(self) -> str:
        """The checksum is the same for the same files in any folder, on any machine."""
        return hashlib.sha256("\0".join([*self._texts, *self.import_roots()]).encode()).hexdigest()

    @property
    def lock(self) -> Path | None:
        lock = self.file.with_name("uv.lock")
        return lock if self.file.name in ("pyproject.toml", "uv.lock") and lock.is_file() else None

    def shipped_projects(self) -> list[SourceProject]:
        return [project for project in self.projects if self._is_shipped(project.folder)]

    def import_roots(self) -> list[str]:
        """Return the folders of the job's code that go on Python's path."""
        roots = (root for project in self.shipped_projects() for root in project.import_roots())
        return [Path(os.path.relpath(root, self._code)).as_posix() for root in roots]

    def copy_name(self, file: Path) -> str:
        """Return the name under which uv is given one of `lists`."""
        return f"requirements-{list(self.lists).index(file)}.txt"

    def _is_shipped(self, path: Path) -> bool:
        return self._code is not None and path.is_relative_to(self._code)

    def _read(self, file: Path) -> str:
        self._texts.append(text := read_text(file))
        return text

    def _add_project(self, folder: Path, extras: tuple[str, ...] = ()) -> None:
        if known := next((project for project in self.projects if project.folder == folder), None):
            known.extras += extras
            return
        self.projects.append(project := SourceProject(folder, extras))
        self._texts += map(read_text, project.defining_files())
        if wanted := project.setting("project.requires-python"):
            self.pythons[project.file] = str(wanted)

    def _add_list(self, file: Path, text: str) -> None:
        lines = self.lists[file] = []
        for whole in re.split(r"(?<!\\)\n", text):
            line = re.sub(r"(?:^|\s)#.*", "", whole).replace("\\\n", " ")
            # Each line keeps its number, for uv's messages.
            lines += [self._translate(file, line.replace("\n", " ").strip()), *[""] * whole.count("\n")]

    def _translate(self, file: Path, line: str) -> str:
        if frozen := FROM_A_FILE.fullmatch(line):
            if os.path.exists(url2pathname(urlsplit(frozen["url"]).path)) or "${" in line:
                return line
            self._unpinned.append(frozen["name"])
            return frozen["name"]
        if not (option := OPTION.fullmatch(line)):
            return self._local(line, editable=False) if line.startswith(".") else line
        name = SHORT_OPTIONS.get(option["name"], option["name"].removeprefix("--"))
        value = os.path.expandvars(option["value"].strip("\"'"))
        if name == "editable":
            return self._local(value, editable=True)
        if name in INDEX_OPTIONS:
            is_folder = name == "find-links" and "://" not in value
            base = file.parent if is_folder and (file.parent / value).exists() else self.folder
            self.index_options[name].append(str(base / value) if is_folder else value or "true")
            return ""
        if name in INCLUDING_OPTIONS and "://" not in value:
            included = Path(os.path.normpath(file.parent / value))
            if not included.is_file():
                raise InvalidJob(f"{file} includes {value}, which does not exist. Mend or remove that line.")
            if included not in self.lists:
                self._add_list(included, self._read(included))
            return f"--{name} {self.copy_name(included)}"
        return line

    def _local(self, wanted: str, editable: bool) -> str:
        """Return the line that installs a copy of the package, or none if it can run from the job's code."""
        if found := LOCAL_PROJECT.fullmatch(wanted):
            folder = (self.folder / found["path"].removeprefix("file:")).resolve()
            if folder.is_dir() and self._is_shipped(folder) and (editable or folder == self._code):
                self._add_project(folder, tuple(re.findall(r"[\w.-]+", found["extras"] or "")))
                return ""
        return wanted

    def _pip_section(self, file: Path) -> str:
        try:
            dependencies = yaml.safe_load(self._read(file)).get("dependencies") or []
            for_pip = [str(line) for it in dependencies if isinstance(it, dict) for line in it["pip"] or []]
        except (yaml.YAMLError, AttributeError, LookupError, TypeError) as error:
            raise InvalidJob(
                f"{file} is not a conda environment with a list of `dependencies`. Mend it, or add --no-requirements."
            ) from error
        for_conda = []
        for dependency in (str(it).rpartition("::")[2] for it in dependencies if not isinstance(it, dict)):
            name = re.split(r"[^\w.-]", dependency)[0]
            if name == "python" and (wanted := re.search(r"(>=|=+| )(\d+(\.\d+)?)", dependency)):
                self.pythons[file] = f">={wanted[2]}" if wanted[1] == ">=" else f"=={wanted[2]}.*"
            elif name not in ("python", "pip", "setuptools", "wheel"):
                for_conda.append(name)
        if for_conda:
            more = f" and {len(for_conda) - 5} more" if len(for_conda) > 5 else ""
            raise InvalidJob(
                f"{file} needs conda for {', '.join(for_conda[:5])}{more}, and jobkit installs only what pip can. "
                "Move them under `pip:` or into a requirements.txt, or build the environment with a Dockerfile. "
                "If the image has them already, add --no-requirements."
            )
        return "\n".join(for_pip)
