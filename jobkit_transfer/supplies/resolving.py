"""Has uv install what an image lacks into a folder on this machine.

The folder starts with a stand-in for each of the image's distributions: its metadata, and no code. uv then keeps them
as it would keep any installed package, even at a version that no index has, and believes what they say they require.
"""

import os
import re
import subprocess
import sys
import textwrap
from collections.abc import Iterable
from importlib.metadata import PathDistribution
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from jobkit.errors import InvalidJob, JobkitError, Unavailable
from jobkit.progress import Progress
from jobkit_transfer.supplies import indexes, packing
from jobkit_transfer.supplies.python import ImagePython
from jobkit_transfer.supplies.requirements import Requirements

STAND_IN = "STAND_IN"
# These are large and built for the image's CUDA, so older versions of other packages are taken in order to keep them.
FRAMEWORKS = ("torch", "torchvision", "torchaudio", "tensorflow", "tensorflow-cpu", "jax", "jaxlib")
# `pip freeze` lists the libraries that came with the user's own PyTorch. The image's PyTorch has its own.
PYTORCH_LIBRARY = re.compile(
    r"(nvidia[-_](cublas|cuda[-_]\w+|cudnn|cufft|cufile|curand|cusolver|cusparse(lt)?|nccl|nvjitlink|nvshmem|nvtx)"
    r"([-_]cu\d+)?|cuda[-_](toolkit|bindings)|triton)(\[.*\])?==",
    re.IGNORECASE,
)
NOT_BUILT = re.compile(r"Failed to (?:download and )?build `([\w.-]+)(==| @ )")
NO_ANSWER = re.compile(r"Failed to (fetch|download `)|error sending request|Git operation failed|could not be queried")
NO_WHEEL = re.compile(r"no usable wheels|no\s+wheels\s+with\s+a\s+matching|Wheels are required")
WAYS_OUT = "build the image with a Dockerfile, or add --no-requirements if the image has all that the job needs."
MAX_MESSAGE = 600


class Refusal(Exception):
    """uv has failed, and this is what it said."""


def _why_not_built(said: str) -> str:
    if re.search(r"\bfalse'|/false\b|Broken toolchain|Rust", said):
        return "its source has compiled parts"
    complaints = re.findall(r"(?m)^\s*(\w*(?:Error|error): (?!Failed to).{1,200})", said)
    return "its source does not build here" + "".join(f" ({last.rstrip('.')})" for last in complaints[-1:])


class Resolver:
    def __init__(
        self, uv: str, requirements: Requirements, python: ImagePython, scratch: Path, progress: Progress
    ) -> None:
        self._uv, self._requirements, self._python = uv, requirements, python
        self._scratch, self._target, self._progress = scratch, scratch / "packages", progress
        self._flags, self._variables = indexes.uv_settings(requirements.folder, requirements.index_options, scratch)
        # What is compiled here would not run on the hosts, so such a build had better fail at once.
        self._variables |= dict.fromkeys(("CC", "CXX", "FC", "CARGO", "RUSTC"), "false")
        self._variables.setdefault("UV_PYTHON_DOWNLOADS", "never")
        self._keep_frameworks = True
        # This says why each of these packages cannot come from its source.
        self._wheels_only: dict[str, str] = {}

    def install(self) -> list[PathDistribution]:
        """Return the distributions that the image lacks."""
        self._note_other_pythons()
        self._write_stand_ins()
        try:
            self._flags += self._locked_versions()
            while not self._try_to_install():
                pass
            if local := [it.name for it in self._added() if (place := packing.origin(it)) and place.is_dir()]:
                # uv would take an earlier build of the folder, unless its pyproject.toml had changed.
                self._pip_install(*(f"--reinstall-package={name}" for name in local))
        except Refusal as refusal:
            raise self._explain(str(refusal)) from None
        added = self._added()
        self._note_consequences({canonicalize_name(it.name): it.version for it in added})
        return added

    def _try_to_install(self) -> bool:
        """Return False after changing the terms for another try."""
        try:
            self._pip_install()
        except Refusal as refusal:
            said = str(refusal)
            if (unbuilt := NOT_BUILT.search(said)) and not NO_ANSWER.search(said):
                if unbuilt[2] != "==" or unbuilt[1] in self._wheels_only:
                    raise
                self._wheels_only[unbuilt[1]] = _why_not_built(said)
            elif "No solution found" in said and self._keep_frameworks and self._frameworks():
                self._give_up_frameworks()
            else:
                raise
            return False
        compiled = [it for it in self._added() if packing.was_compiled_here(it)]
        for distribution in compiled:
            if distribution.name in self._wheels_only or distribution.read_text("direct_url.json"):
                raise InvalidJob(
                    f"{distribution.name} has compiled parts, and no wheel for the hosts. Name a wheel, or {WAYS_OUT}"
                )
            self._wheels_only[distribution.name] = "its source has compiled parts"
        if compiled:
            self._run("pip", "uninstall", *self._where(), *(it.name for it in compiled))
        return not compiled

    def _frameworks(self) -> dict[str, str]:
        return {name: str(own.version) for name in FRAMEWORKS if (own := self._python.installed.get(name))}

    def _give_up_frameworks(self) -> None:
        """Allow a second copy of a framework, and warn before its download, which can be of several GB."""
        self._keep_frameworks = False
        plan = dict(re.findall(r"(?m)^ \+ ([\w.-]+)(?:==| @ )(\S+)", self._pip_install("--dry-run").stderr))
        named = (self._requirements.lock or self._requirements.file).name
        for name, version in self._frameworks().items():
            if name in plan:
                self._progress.note(
                    f"warning: {named} excludes the image's {name} {version}, so a second one, {plan[name]}, is "
                    f"fetched and sent. With CUDA that is several GB. To keep the image's, press Ctrl-C and allow "
                    f"{name}=={version.partition('+')[0]}, or name another --image."
                )

    def _pip_install(self, *more: str) -> "subprocess.CompletedProcess[str]":
        requirements, kept = self._requirements, self._frameworks() if self._keep_frameworks else {}
        flags = [f"--python-version={self._python.version}", f"--python-platform={self._python.platform}"]
        flags += [f"--constraints={self._write('image.txt', (f'{name}=={it}' for name, it in kept.items()))}"]
        is_frozen = any(line.startswith("torch==") for lines in requirements.lists.values() for line in lines)
        for place, (file, lines) in enumerate(requirements.lists.items()):
            needed = ("" if is_frozen and "torch" in kept and PYTORCH_LIBRARY.match(line) else line for line in lines)
            copy = self._write(requirements.copy_name(file), needed)
            flags += [f"--requirements={copy}"] if place == 0 else []
        for project in requirements.projects:
            flags += [f"--requirements={project.file}", *(f"--extra={extra}" for extra in project.extras)]
        flags += [f"--only-binary={name}" for name in self._wheels_only]
        options = ("--no-editable", "--no-compile-bytecode", "--no-upgrade")
        return self._run("pip", "install", *self._where(), *options, *self._flags, *flags, *more)

    def _where(self) -> list[str]:
        return [f"--target={self._target}", f"--python={sys.executable}"]

    def _locked_versions(self) -> list[str]:
        """The lock only limits versions. Installing all that it lists would bring the libraries of another PyTorch."""
        if not (lock := self._requirements.lock):
            return []
        options = ("--frozen", "--no-hashes", "--no-dev", "--no-emit-local", "--no-header", "--no-annotate")
        pins = self._run("export", f"--project={lock.parent}", *options).stdout.splitlines()
        return [
            f"--constraints={self._write('locked.txt', (pin for pin in pins if ' @ ' not in pin))}",
            f"--overrides={self._write('commits.txt', (pin for pin in pins if ' @ ' in pin))}",
        ]

    def _write(self, name: str, lines: Iterable[str]) -> str:
        (file := self._scratch / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        return file.as_uri()  # uv splits some lists of paths at spaces

    def _run(self, *arguments: str) -> "subprocess.CompletedProcess[str]":
        result = subprocess.run(
            [self._uv, "--color=never", "--no-progress", *arguments],
            cwd=self._requirements.folder,
            env=self._variables | {"UV_NO_WRAP": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        if result.returncode:
            raise Refusal(result.stderr)
        return result

    def _write_stand_ins(self) -> None:
        python = self._python
        self._target.mkdir()
        for name, own in python.installed.items():
            # The image works without whatever it lacks, as conda's PyTorch does without the nvidia-* packages.
            requires = [it for it in own.requires if python.satisfies(it) or not python.applies(it)]
            extras = {extra for it in own.requires for extra in re.findall(r'extra == "(.+?)"', str(it.marker))}
            more = [*(f"Requires-Dist: {it}" for it in requires), *(f"Provides-Extra: {it}" for it in sorted(extras))]
            packing.write_dist_info(self._target, name, str(own.version), more, {STAND_IN: ""})

    def _added(self) -> list[PathDistribution]:
        found = sorted(self._target.glob("*.dist-info"))
        return [PathDistribution(folder) for folder in found if not (folder / STAND_IN).exists()]

    def _note_other_pythons(self) -> None:
        for file, wanted in self._requirements.pythons.items():
            try:
                if self._python.version not in SpecifierSet(wanted):
                    self._progress.note(
                        f"warning: {file.name} asks for Python {wanted}, and the job gets the image's, which is "
                        f"{self._python.version}. For another, name an --image."
                    )
            except InvalidSpecifier as error:
                raise InvalidJob(f"{file}: {wanted!r} is not a range of Python versions. Write >=3.10.") from error

    def _note_consequences(self, added: dict[str, str]) -> None:
        for name, cause in self._wheels_only.items():
            if version := added.get(canonicalize_name(name)):
                self._progress.note(f"Took {name} {version}, which has a wheel. In a newer version {cause}.")
        python = self._python
        broken = [
            f"{name} needs {it.name}{it.specifier}"
            for name, own in python.installed.items()
            for it in own.requires
            if name not in added and (version := added.get(canonicalize_name(it.name)))
            if python.applies(it) and python.satisfies(it) and not it.specifier.contains(version, prereleases=True)
        ]
        if broken:
            self._progress.note(
                f"warning: the requirements replace what the image's own packages need: {'; '.join(broken[:5])}. "
                "If the job uses those, add them to its requirements."
            )

    def _explain(self, said: str) -> JobkitError:
        requirements = self._requirements
        for file in requirements.lists:
            copy = rf"[^\s`]*{re.escape(requirements.copy_name(file))}"
            if slip := re.search(rf"{copy}` (at position (\d+))", said):
                line = (self._scratch / requirements.copy_name(file)).read_bytes()[: int(slip[2])].count(b"\n") + 1
                said = said.replace(slip[1], f"at line {line}:")
            said = re.sub(copy, os.path.relpath(file, requirements.folder).replace("\\", "/"), said)
        start = re.search(r"(?m)^\s*(error:|\u00d7)", said)
        words = re.sub("[\u00d7\u2500-\u25ff]|error:|cause:|\\^+\\s*$", " ", said[start.start() if start else 0 :])
        words = re.sub(r"\s+", " ", words.replace("No solution found when resolving dependencies", "")).strip(" :")
        cause = textwrap.shorten(words, MAX_MESSAGE).rstrip(".") + "."
        title = f"Cannot install {(requirements.lock or requirements.file).name}"
        target = f"the image's Python {self._python.version} on {self._python.platform}"
        for name, version in self._frameworks().items():
            if re.search(rf"(?<![\w-]){name}[=<>~]", said):
                cause += f" The image has {name} {version}, which `{name}` without a version would take."
        if NO_ANSWER.search(said) and "Hash mismatch" not in said:
            return Unavailable(f"{title}: {cause}\nCheck your network, and the index settings of pip or uv.")
        if NO_WHEEL.search(said) and self._wheels_only:
            name, reason = list(self._wheels_only.items())[-1]
            cause = f"{name} has no wheel for it, and {reason}."
        if NO_WHEEL.search(said) or NOT_BUILT.search(said):
            return InvalidJob(f"{title} for {target}: {cause}\nChoose a version that has a wheel, {WAYS_OUT}")
        if "No solution found" in said:
            fix = "Mend pyproject.toml and run `uv lock`" if requirements.lock else "Mend or loosen those requirements"
            return InvalidJob(f"{title} for {target}: {cause}\n{fix}, {WAYS_OUT}")
        return InvalidJob(f"{title}: {cause}\nMend that, or add --no-requirements.")
