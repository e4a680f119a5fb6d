"""Pinned wheels from PyPI, for the Python inside the platform image."""

import json
import sys
import tempfile
from pathlib import Path

from jobkit_ops.bundle.pins import locked_files
from jobkit_ops.system import run

PIP = (sys.executable, "-m", "pip", "install", "--quiet", "--only-binary=:all:")
IMAGE_PYTHON = ("--python-version=3.11", "--platform=manylinux_2_28_x86_64", "--platform=manylinux2014_x86_64")


def resolve(requirements: list[str]) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        report = run(*PIP, *IMAGE_PYTHON, "--target", folder, "--dry-run", "--report=-", *requirements)
    wheels = {}
    for wheel in json.loads(report)["install"]:
        name = "{name}=={version}".format_map(wheel["metadata"])
        wheels[name] = wheel["download_info"]["archive_info"]["hashes"]["sha256"]
    return dict(sorted(wheels.items()))


def install(name: str, site_packages: Path) -> None:
    with tempfile.NamedTemporaryFile("w") as requirements:
        for wheel, checksum in locked_files("pypi", name).items():
            print(f"{wheel} --hash=sha256:{checksum}", file=requirements, flush=True)
        run(*PIP, *IMAGE_PYTHON, "--target", site_packages, "--no-compile", "--no-deps", "-r", requirements.name)
