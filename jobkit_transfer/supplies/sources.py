"""Reads a project that is itself a package. It is never built, and runs from the job's code as after `-e .`."""

import tomllib
from dataclasses import dataclass
from importlib.metadata import EntryPoint, PathDistribution
from pathlib import Path, PurePosixPath
from typing import Any

from jobkit.errors import InvalidJob
from jobkit.text import read_text


@dataclass(frozen=True)
class Identity:
    name: str
    version: str
    entry_points: list[EntryPoint]


class SourceProject:
    def __init__(self, folder: Path, extras: tuple[str, ...] = ()) -> None:
        self.folder, self.extras = folder, extras
        self.file = folder / "pyproject.toml"
        if self.file.is_file():
            try:
                self._settings = tomllib.loads(read_text(self.file))
            except tomllib.TOMLDecodeError as error:
                raise InvalidJob(f"{self.file} is not valid TOML: {error}. Mend it.") from error
        else:
            self.file, self._settings = folder / "setup.py", {}
        if not self.file.is_file():
            raise InvalidJob(f"{folder} is required as a package, and has no pyproject.toml or setup.py.")

    def setting(self, path: str) -> Any:
        """Return the value at a dotted path in pyproject.toml, or None."""
        value: Any = self._settings
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def defining_files(self) -> list[Path]:
        """Return the files that can decide what the project requires."""
        read = self.setting("tool.setuptools.dynamic.dependencies.file") or []
        names = ["pyproject.toml", "setup.py", "setup.cfg", "uv.lock", "uv.toml"]
        names += [read] if isinstance(read, str) else read
        found = {*(self.folder / name for name in names), *self.folder.glob("requirements*.txt")}
        return sorted(filter(Path.is_file, found))

    def import_roots(self) -> list[Path]:
        """Return the folders from which its modules are imported."""
        hatch = self.setting("tool.hatch.build.targets.wheel.packages") or []
        declared = [
            (self.setting("tool.setuptools.package-dir") or {}).get(""),
            *(self.setting("tool.setuptools.packages.find.where") or []),
            *(str(PurePosixPath(package).parent) for package in hatch),
            *(package.get("from", ".") for package in self.setting("tool.poetry.packages") or []),
            *map(self.setting, ("tool.uv.build-backend.module-root", "tool.pdm.build.package-dir")),
        ]
        roots = [self.folder / root for root in declared if root is not None]
        roots = roots or [info.parent for info in self._egg_infos()]
        if not roots:
            source = self.folder / "src"
            roots = [source if source.is_dir() and not (source / "__init__.py").exists() else self.folder]
        return list(dict.fromkeys(roots))

    def identity(self) -> Identity | None:
        """Return what importlib.metadata should say of it. Call this after uv has run its setup.py."""
        table = self.setting("project") or self.setting("tool.poetry") or {}
        built = next(map(PathDistribution, self._egg_infos()), None)
        if "name" not in table:
            return Identity(built.name, built.version, list(built.entry_points)) if built else None
        groups = {"console_scripts": table.get("scripts", {}), **table.get("entry-points", {})}
        entry_points = [
            EntryPoint(name, value, group)
            for group, entries in groups.items()
            for name, value in entries.items()
            if isinstance(value, str)
        ]
        return Identity(table["name"], table.get("version", built.version if built else "0"), entry_points)

    def _egg_infos(self) -> list[Path]:
        """setuptools leaves one beside the modules when it is asked for the project's requirements."""
        below = sorted(self.folder.glob("*/*.egg-info"))
        own = (it for it in below if not any(it.with_name(name).exists() for name in ("setup.py", "pyproject.toml")))
        return [*sorted(self.folder.glob("*.egg-info")), *own][:1]
