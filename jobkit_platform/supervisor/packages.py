"""Builds an environment from the uploaded packages, once for all of the user's jobs and ranks."""

import os
from pathlib import Path

from jobkit.model.volume import ENVIRONMENTS, INTERNAL
from jobkit_platform.common.portable import nfs
from jobkit_platform.common.portable.storage import blob_path

from .code import Note, compile_bytecode, make_once, read_listing
from .settings import Settings

ANY_PYTHON = b"#!python\n"


class Packages:
    """An environment as tasks see it, which is read-only."""

    def __init__(self, settings: Settings) -> None:
        self.checksum: str = settings.supplies["packages"]
        self.folder = Path(settings.supplies["view"], Path(ENVIRONMENTS).relative_to(INTERNAL), self.checksum)
        listing = read_listing(settings.volume, self.checksum)
        self.archives: list[str] = [entry["archive"] for entry in listing["files"].values()]
        # These describe the image's Python, for which the packages were chosen.
        self.python: str = listing["python"]
        self.sites: list[str] = listing["sites"]
        self.search_path: list[str] = listing["searchPath"].split(":")
        # A project that is itself a package is imported from the job's code.
        self.sources: list[Path] = [settings.code_folder / source for source in listing["sources"]]


def find(settings: Settings) -> Packages | None:
    return Packages(settings) if "packages" in settings.supplies else None


def build_once(settings: Settings, note: Note) -> None:
    try:
        packages = Packages(settings)
    except FileNotFoundError as error:
        raise OSError("the job's packages are no longer on your volume; submit it again") from error

    def fill(folder: Path) -> None:
        from . import archives  # It is slow to import, and most tasks find their environment built.

        note(f"installing {len(packages.archives)} package(s), once for all jobs with these requirements")
        for checksum in packages.archives:
            archives.extract(blob_path(settings.volume, checksum), folder)
        for script in filter(Path.is_file, folder.glob("bin/*")):
            with script.open("rb") as file:
                text = file.read() if file.read(len(ANY_PYTHON)) == ANY_PYTHON else None
            if text is not None:
                script.write_bytes(b"#!" + os.fsencode(packages.python) + b"\n" + text)
        compile_bytecode(packages.python, folder)

    make_once(settings.volume / ENVIRONMENTS / packages.checksum, fill)
    nfs.refresh(packages.folder)
