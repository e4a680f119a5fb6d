"""Puts the chosen parts into a bundle's folder. Nothing that reads a bundle knows which source was used."""

import hashlib
import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from packaging.version import Version

from jobkit_ops import versions
from jobkit_ops.bundle import cuda, debian, manifest, nvidia, oci, packages_source, pull, upstream_source
from jobkit_ops.bundle.parts import Parts
from jobkit_ops.bundle.pins import PINS
from jobkit_ops.system import OpsError, say, sha256, staged

SOURCES = {"packages": packages_source.kubernetes, "upstream": upstream_source.kubernetes}


@dataclass(frozen=True)
class Choices:
    source: str = "packages"
    kubernetes: str = PINS["kubernetes"]["default"]
    systems: tuple[str, ...] = (debian.DEFAULT_RELEASE,)
    nvidia: bool = False
    images: tuple[str, ...] = ()
    tensorflow: bool = False
    cuda: bool = False

    @classmethod
    def beside(cls, bundle: Path, given: dict[str, Any], fresh: bool = False) -> "Choices":
        """Fill in what is not `given` from the bundle, on which a cluster may depend. Another source starts afresh."""
        earlier = None if fresh else cls._of(bundle)
        if earlier and given.get("source", earlier.source) == earlier.source:
            images = {pull.parse(image).repository: image for image in (*earlier.images, *given.get("images", ()))}
            return replace(earlier._with(given), images=tuple(images.values()))
        upstream = given.get("source") == "upstream"
        return cls(nvidia=upstream, tensorflow=upstream, cuda=upstream)._with(given)

    def _with(self, given: dict[str, Any]) -> "Choices":
        """The CUDA images come and go with NVIDIA's parts, unless their own switch is given."""
        if given.get("nvidia", self.nvidia) != self.nvidia:
            given = {"cuda": not self.nvidia, **given}
        return replace(self, **given)

    @classmethod
    def _of(cls, bundle: Path) -> "Choices | None":
        with suppress(OpsError, OSError, KeyError):
            facts = manifest.read(bundle)
            exact = facts["kubernetes"].removeprefix("v")
            return cls(
                source=facts["source"],
                # `packages` has one patch of each minor version, and a newer release may have another.
                kubernetes=exact if facts["source"] == "upstream" else exact.rpartition(".")[0],
                systems=tuple(name for name in facts["packages"] if name in debian.RELEASES),
                nvidia="nvidia" in facts["packages"],
                images=tuple(facts.get("added_images", ())),
                tensorflow="tensorflow" in facts["images"],
                # A bundle from before there was a CUDA image has made no choice.
                cuda=facts.get("cuda", "nvidia" in facts["packages"]),
            )
        return None

    def __str__(self) -> str:
        switches = [f"--{name}" for name in ("nvidia", "cuda", "tensorflow") if getattr(self, name)]
        switches += ["--no-cuda"] * (self.nvidia and not self.cuda)
        listed = [*(f"--os {name}" for name in self.systems), *(f"--image {name}" for name in self.images)]
        return " ".join([f"--source {self.source} --kubernetes {self.kubernetes}", *switches, *listed])

    def check(self) -> None:
        """Refuse impossible choices before any download, so that a slip costs no time."""
        if not re.fullmatch(r"1\.\d+(\.\d+)?", self.kubernetes):
            raise OpsError(f"{self.kubernetes} is not a version of Kubernetes. Write it like 1.34 or 1.34.3.")
        oldest = PINS["kubernetes"]["oldest"]
        if Version(self.kubernetes) < Version(oldest):
            raise OpsError(f"The roles need Kubernetes {oldest} or newer, not {self.kubernetes}.")
        if self.source == "packages":
            packages_source.environment_for(self.kubernetes)
        for release in self.systems:
            self.check_containerd(release, debian.RELEASES[release].get("versions", {}))
        for reference in self.images:
            pull.parse(reference)
        checks_keys = self.nvidia or any(map(debian.is_ubuntu, self.systems))
        if missing := [name for name in ("mmdebstrap", *["gpg"] * checks_keys) if not shutil.which(name)]:
            raise OpsError(f"Building needs {' and '.join(missing)}. Run `sudo apt-get install {' '.join(missing)}`.")

    def check_containerd(self, release: str, packages: dict[str, str]) -> None:
        if obstacle := versions.containerd_obstacle(self.kubernetes, packages.get("containerd", "")):
            raise OpsError(f"{obstacle} That is what {release} has. Give an older --kubernetes, or another --os.")


def build(bundle: Path, choices: Choices) -> None:
    manifest.check_replaceable(bundle)
    choices.check()
    write(bundle, choices.source, _gather(choices), choices.images)


def _gather(choices: Choices) -> Parts:
    with ThreadPoolExecutor() as background:
        gathering = {
            name: background.submit(debian.gathered, name) for name in {debian.DEFAULT_RELEASE, *choices.systems}
        }
        if choices.source == "packages":
            packages_source.tools()
        packages_source.python_layer("platform")
        others = background.map(packages_source.packages_layer, ("adaptdl", "adaptdl-sched", "workbench", "portal"))
        packages_source.python_layer("pytorch")
        list(others)
        gathered = {name: future.result() for name, future in gathering.items()}
    for release in choices.systems:
        choices.check_containerd(release, debian.versions_in(gathered[release]))
    parts = Parts(repositories={name: gathered[name] for name in sorted(choices.systems)})
    parts |= SOURCES[choices.source](choices.kubernetes) | packages_source.platform(choices.tensorflow)
    if choices.nvidia:
        parts |= nvidia.parts()
    if choices.cuda:
        parts |= cuda.parts()
    for reference in choices.images:
        if (name := pull.parse(reference).repository) in parts.images:
            raise OpsError(f"The bundle has an image called {name} already, so {reference} cannot be added.")
        parts |= pull.image(reference)
    return parts


def write(bundle: Path, source: str, parts: Parts, added_images: tuple[str, ...] = ()) -> None:
    recipe = [*parts.fingerprint(), added_images, sha256(Path(__file__)), sha256(Path(oci.__file__))]
    inputs = hashlib.sha256(json.dumps(recipe, sort_keys=True).encode()).hexdigest()
    if _is_current(bundle, inputs):
        return
    say(f"bundle: assembling {bundle}")
    with staged(bundle) as folder:
        (folder / "bin").mkdir(parents=True)
        for name, program in parts.programs.items():
            shutil.copy(program, folder / "bin" / name)
        (folder / "packages").mkdir()
        for name, repository in parts.repositories.items():
            oci.pack(repository / "packages", folder / "packages" / f"{name}.tar")
        images = oci.write_layout(folder / "images", parts.images)
        facts = {
            "source": source,
            "inputs": inputs,
            "kubernetes": images["kube-apiserver"]["tag"],
            "images": images,
            "cuda": cuda.IMAGE in images,
            "added_images": added_images,
            "packages": {name: debian.versions_in(path) for name, path in parts.repositories.items()},
            "downloads": parts.downloads,
        }
        blobs = {f"images/blobs/sha256/{blob}": blob for image in images.values() for blob in image["blobs"]}
        manifest.write(folder, facts, known=blobs)
    manifest.verify(bundle)


def _is_current(bundle: Path, inputs: object) -> bool:
    if not (bundle / manifest.MANIFEST).exists():
        return False
    try:
        return bool(manifest.verify(bundle, fix="Building it again.").get("inputs") == inputs)
    except OpsError as damage:
        say(f"bundle: {damage}")
        return False
