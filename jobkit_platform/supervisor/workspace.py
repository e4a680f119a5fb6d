"""Keeps a working directory that several jobs share up to date with the code that was submitted last."""

from jobkit_platform.common.portable import nfs
from jobkit_platform.common.portable.storage import replacing

from . import mending
from .settings import Settings


def update(settings: Settings) -> None:
    """A job that was submitted earlier, and starts or resumes later, must not bring its older code back."""
    folder, checksum = settings.code_folder, settings.mended_code or settings.code
    nfs.make_folders(folder)
    record, version = folder.with_name(".version"), settings.workspace["version"]
    with nfs.locked(record.with_suffix(".lock")):
        if checksum and (not nfs.exists(record) or int(record.read_text()) < version):
            mending.mend(settings.volume, None, checksum, folder)
            with replacing(record) as scratch:
                scratch.write_text(str(version))
                nfs.flush(scratch)
