"""Decides which of a folder's files are the project: what git would say, unless a .jobkitignore says otherwise."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from jobkit.errors import InvalidJob
from jobkit.progress import Progress
from jobkit.text import read_text
from jobkit_transfer.secrets import recognising

GITS, OURS = ".gitignore", ".jobkitignore"
# Nobody needs to be told that these are left out.
ALWAYS_IGNORED = {".git", "__pycache__"}
# Programs load these without being told to. Git usually ignores them, because they hold secrets.
LOADED_DOTENVS = {".env", ".env.local", ".flaskenv"}


class Rule(NamedTuple):
    kind: str
    folder: Path
    patterns: GitIgnoreSpec


class Member(NamedTuple):
    path: Path
    is_named: bool
    """A .jobkitignore asks for it, with `!`."""
    is_ignored_dotenv: bool = False
    """Git ignores it, so it may reach the job only in its Secret."""


def _rule(kind: str, folder: Path, file: Path) -> list[Rule]:
    if not file.is_file():
        return []
    try:
        return [Rule(kind, folder, GitIgnoreSpec.from_lines(read_text(file).splitlines()))]
    except ValueError as error:
        raise InvalidJob(f"{file}: {error}. Mend or remove that line.") from error


def _own_rules(folder: Path) -> list[Rule]:
    return [rule for kind in (GITS, OURS) for rule in _rule(kind, folder, folder / kind)]


def _verdict(kind: str, path: Path, is_folder: bool, rules: list[Rule]) -> bool | None:
    """Return whether the innermost rule that speaks of the path ignores it."""
    found = (
        rule.patterns.check_file(path.relative_to(rule.folder).as_posix() + "/" * is_folder).include
        for rule in reversed(rules)
        if rule.kind == kind
    )
    return next((each for each in found if each is not None), None)


class Project:
    def __init__(self, folder: Path, progress: Progress) -> None:
        self._folder, self._progress = folder, progress
        self._tracked: set[Path] = set()
        self.left_out: list[str] = []

    def members(self) -> Iterator[Member]:
        """Each folder comes before what it holds."""
        above = [self._folder, *self._folder.parents]
        depth = next((place for place, folder in enumerate(above) if (folder / ".git").exists()), None)
        rules = [] if depth is None else self._read_repository(above[depth])
        rules += [rule for folder in reversed(above[1 : (depth or 0) + 1]) for rule in _own_rules(folder)]
        # The user has named this folder, so rules that leave all of it out do not count.
        if depth and any(_verdict(kind, self._folder, True, rules) for kind in (GITS, OURS)):
            rules = []
        return self._walk(self._folder, rules, False)

    def _read_repository(self, top: Path) -> list[Rule]:
        """Note the files that git tracks, and return the rules that it keeps outside the project."""
        names = self._git(top, "ls-files", "-z", "--recurse-submodules", "--", os.path.relpath(self._folder, top))
        if names is None:
            self._progress.note(f"warning: git cannot list {top}, so files that it tracks may be left out.")
            return []
        for path in (top / name for name in names.split("\0") if name):
            while path != top and path not in self._tracked:
                self._tracked.add(path)
                path = path.parent
        usual = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git/ignore")
        files = (
            self._git(top, "config", "--path", "core.excludesFile") or str(usual),
            self._git(top, "rev-parse", "--git-path", "info/exclude") or "",
        )
        return [rule for file in files for rule in _rule(GITS, top, top / file.rstrip("\n"))]

    @staticmethod
    def _git(top: Path, *words: str) -> str | None:
        command = ["git", "--literal-pathspecs", "-c", "core.fsmonitor=false", *words]
        try:
            return os.fsdecode(subprocess.run(command, cwd=top, capture_output=True, check=True).stdout)
        except (OSError, subprocess.CalledProcessError):
            return None

    def _is_loaded_dotenv(self, path: Path) -> bool:
        """A file that is not searched for secrets does not count, because it would be put on the volume."""
        is_readable = path.name in LOADED_DOTENVS and os.path.isfile(path) and os.access(path, os.R_OK)
        return is_readable and recognising.is_worth_reading(
            path.relative_to(self._folder).as_posix(), path.stat().st_size
        )

    def _walk(self, folder: Path, rules: list[Rule], only_tracked: bool) -> Iterator[Member]:
        rules = [*rules, *_own_rules(folder)]
        if folder != self._folder and (folder / ".git").exists() and folder not in self._tracked:
            self._read_repository(folder)
        for path in sorted(folder.iterdir()):
            is_folder = path.is_dir() and not path.is_symlink()
            ours = _verdict(OURS, path, is_folder, rules)
            is_clutter = path.name in ALWAYS_IGNORED or (is_folder and (path / "pyvenv.cfg").exists())
            is_ignored = ours is None and (only_tracked or is_clutter or bool(_verdict(GITS, path, is_folder, rules)))
            if ours or (is_ignored and path not in self._tracked):
                if not ours and not only_tracked and self._is_loaded_dotenv(path):
                    yield Member(path, False, is_ignored_dotenv=True)
                elif path.name not in ALWAYS_IGNORED:
                    self.left_out.append(path.relative_to(self._folder).as_posix() + "/" * is_folder)
                continue
            yield Member(path, ours is False)
            if is_folder:
                yield from self._walk(path, rules, is_ignored)
