"""Folders and jobs to test with."""

import base64
import io
import os
import tarfile
import zipfile

from jobkit.client import Job
from tests.support import training_job


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def tree(top):
    """All that `rsync -a` keeps of a folder, but its owners."""

    def facts(path):
        found = path.lstat()
        content = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        return oct(found.st_mode), found.st_mtime_ns, content

    return {str(path.relative_to(top)): facts(path) for path in (top, *top.rglob("*"))}


def job(name, phase, *roles, **spec):
    resource = training_job(name, *roles, **spec)
    resource["metadata"]["uid"] = "12345678"
    return Job(resource | {"status": {"phase": phase}})


def private_key(body):
    """Return the text of a key whose body begins with the word `body`."""
    label = "OPENSSH PRIVATE KEY"
    return f"-----BEGIN {label}-----\n{body}{base64.b64encode(bytes(range(48))).decode()}\n-----END {label}-----\n"


def packed(kind, files):
    data, files = io.BytesIO(), {name: it.encode() if isinstance(it, str) else it for name, it in files.items()}
    if kind == "zip":
        with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
    else:
        with tarfile.open(fileobj=data, mode="w:gz") as archive:
            for name, content in files.items():
                entry = tarfile.TarInfo(name)
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
    return data.getvalue()


def unpacked(data):
    """Yield the bytes, and those of all that they hold as an archive."""
    yield data
    if data.startswith(b"PK\3\4"):
        archive = zipfile.ZipFile(io.BytesIO(data))
        yield from (inner for name in archive.namelist() for inner in unpacked(archive.read(name)))
    elif data.startswith(b"\x1f\x8b"):
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            yield from (inner for it in archive if it.isreg() for inner in unpacked(archive.extractfile(it).read()))


def holders(top, text):
    """Return the files in which the text can be read."""
    files = (path for path in top.rglob("*") if path.is_file() and not path.is_symlink())
    spellings = (text.encode(), text.encode("utf-16-le"))
    return [path for path in files if any(it in data for data in unpacked(path.read_bytes()) for it in spellings)]
