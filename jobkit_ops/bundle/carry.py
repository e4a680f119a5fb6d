"""A bundle as one file, to carry through a firewall."""

from pathlib import Path

from jobkit_ops.bundle import manifest
from jobkit_ops.system import OpsError, remove, run, sha256, staged

COPY_AGAIN = "Copy the file again. The bundle that was there is untouched."


def pack(bundle: Path, file: Path) -> str:
    """Write the bundle as one file, and return that file's checksum."""
    if file.is_dir():
        raise OpsError(f"{file} is a folder. Name the file to write, such as {file / 'jobkit-bundle.tar'}.")
    names = manifest.verify(bundle)["files"]
    with staged(file) as scratch:
        run("tar", "--create", "--file", scratch, "--directory", bundle, manifest.MANIFEST, *names)
    return sha256(file)


def unpack(file: Path, bundle: Path) -> None:
    if not file.is_file():
        raise OpsError(f"There is no file {file}.")
    manifest.check_replaceable(bundle)
    with staged(bundle) as folder:
        folder.mkdir()
        try:
            run("tar", "--extract", "--file", file, "--no-same-owner", "--directory", folder)
            manifest.verify(folder, fix="")
        except OpsError as error:
            detail = str(error).replace(f"{folder}/", "") if (folder / manifest.MANIFEST).exists() else ""
            remove(folder)
            raise OpsError(f"{file} is not a whole bundle. {COPY_AGAIN}\n{detail}".strip()) from None
