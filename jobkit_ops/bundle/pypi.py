"""Pinned packages from PyPI, for the Python inside the images."""

import json
import sys
import tempfile
from pathlib import Path

from jobkit_ops.bundle.pins import locked_files
from jobkit_ops.system import OpsError, run

PIP = (sys.executable, "-m", "pip", "install", "--quiet")
IMAGE_PYTHON = (
    "--python-version=3.11",
    *(f"--platform=manylinux{glibc}_x86_64" for glibc in ("_2_28", "_2_27", "2014")),
)
# Some that AdaptDL pins have no wheel for this Python. They are built as pure Python.
PURE = ("env", "AIOHTTP_NO_EXTENSIONS=1")


def resolve(name: str, requirements: list[str]) -> dict[str, str]:
    has_sources = name == "adaptdl-sched"
    if has_sources and sys.version_info[:2] != (3, 11):
        raise OpsError(f"pip can resolve {name} only for its own Python. Use `make lock PYTHON=python3.11`.")
    target = () if has_sources else ("--only-binary=:all:", *IMAGE_PYTHON)
    with tempfile.TemporaryDirectory() as folder:
        report = run(*PURE, *PIP, *target, "--target", folder, "--dry-run", "--report=-", *requirements)
    wheels = {}
    for wheel in json.loads(report)["install"]:
        pin = "{name}=={version}".format_map(wheel["metadata"])
        wheels[pin] = wheel["download_info"]["archive_info"]["hashes"]["sha256"]
    return dict(sorted(wheels.items()))


def install(name: str, site_packages: Path) -> None:
    install_wheels(locked_files("pypi", name), site_packages)


def install_wheels(wheels: dict[str, str], site_packages: Path) -> None:
    with tempfile.NamedTemporaryFile("w") as requirements:
        for wheel, checksum in wheels.items():
            print(f"{wheel} --hash=sha256:{checksum}", file=requirements, flush=True)
        options = ("--target", site_packages, "--no-compile", "--no-deps", "--requirement", requirements.name)
        run(*PURE, *PIP, *IMAGE_PYTHON, *options)
