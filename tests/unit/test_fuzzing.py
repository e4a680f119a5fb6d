"""Seeded fuzzing of the parsers that we wrote. Any input gives a result or a clean error, and nothing gets out."""

import io
import os
import stat
import tarfile
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from jobkit.errors import InvalidJob
from jobkit.formats import load
from jobkit.model.job import Job
from jobkit.model.slurm import SBATCH
from jobkit_formats import archives
from jobkit_platform.common.portable.placeholders import Placeholders
from jobkit_platform.files import excerpts, trees
from jobkit_platform.files.volume import ServedVolume
from jobkit_platform.portal.screen import lines_of
from jobkit_platform.scheduler.lifecycle.size_limits import why_too_big
from jobkit_platform.supervisor.archives import extract
from tests.job_files import FOLDER
from tests.support import role, training_job

LENGTHS = pytest.mark.parametrize("examples", [150, pytest.param(5000, marks=pytest.mark.slow)])


def fuzz(examples, *strategies):
    """Runs the function at once."""
    seeded = settings(derandomize=True, deadline=None, max_examples=examples, suppress_health_check=list(HealthCheck))
    return lambda check: seeded(given(*strategies)(check))()


def made_of(pieces, most=6, joint=""):
    return st.lists(st.sampled_from(pieces), max_size=most).map(joint.join)


VALUES = made_of(
    [*"0129-:,%=.@*&|[]/\\\"' #²", "9" * 30, "G", "gpu", "a100", "afterok", "B:", "USR1", "ALL", "%j", "{{", "nan"], 5
)
NAMES = made_of(["a", "b", "out", "..", ".", "", ".jobkit", "kept", "\\", "C:", "\udcff"], 4, "/")
TARGETS = NAMES | st.just("OUTSIDE")


@LENGTHS
def test_sbatch_headers(tmp_path, monkeypatch, examples):
    monkeypatch.chdir(tmp_path)
    option = st.tuples(st.sampled_from(sorted(SBATCH)), st.sampled_from(["=", " "]), VALUES)

    @fuzz(examples, st.lists(option, max_size=3))
    def check(options):
        header = "".join(f"#SBATCH --{''.join(parts)}\n" for parts in options)
        (script := tmp_path / "job.sbatch").write_text(f"#!/bin/bash\n#SBATCH -J job\n{header}srun true\n")
        try:
            assert load(script).new_job().spec.roles
        except InvalidJob as error:
            assert 0 < len(str(error)) < 2000


@LENGTHS
def test_placeholders(examples):
    pieces = [
        "{{",
        "}}",
        "{{each w}}",
        "{{lines w}}",
        "{{end}}",
        "index",
        "ip",
        "w.",
        "count",
        "+",
        "*",
        "-",
        "9" * 900,
        " ",
        "job",
    ]
    placeholders = Placeholders({"job": "j"}, {"w": 3}, "w-1")

    @fuzz(examples, made_of(pieces, 14))
    def check(text):
        filled = placeholders.fill(text)
        assert len(filled) <= 4 * len(text)
        assert "{{" in text or filled == text


def test_variables_that_would_swell_are_refused_before_they_are_filled_in():
    swelling = {"name": "A_{{index}}", "forEach": "worker", "value": "{{each worker}}" + "x" * 8000 + "{{end}}"}
    assert "could take over 16 MiB" in why_too_big(Job(training_job("job", role(replicas=1000, variables=[swelling]))))
    for file in ("tfjob.yaml", "openpai.yaml", "tony.xml", "mpijob.yaml"):
        assert why_too_big(load(FOLDER / file, replicas=1000).new_job()) is None


@LENGTHS
def test_logs(examples):
    @fuzz(examples, made_of([*"\n\r\b\x1b[];0A9K \tx\x07\x7f", "\x1b[A", "\x1b]"], 30))
    def check(text):
        assert "".join(lines_of(text)).replace("\t", "").isprintable()


class Fenced:
    """A folder, and beside it a file that must stay as it is."""

    def __init__(self, top):
        self.top, self.inside, self.outside = Path(top), Path(top, "inside"), Path(top, "out")
        for folder in (self.inside, self.outside):
            folder.mkdir()
        (self.outside / "kept").write_text("private")
        self._before = self._state()

    def _state(self):
        found = (it for it in (self.outside, *self.outside.iterdir()))
        return sorted(os.listdir(self.top)), [(it, it.lstat().st_mtime_ns, it.lstat().st_mode) for it in found]

    def target(self, name):
        return str(self.outside) if name == "OUTSIDE" else name

    def check(self):
        assert self._state() == self._before


def _archive(kind, members, fenced):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") if kind == "zip" else tarfile.open(fileobj=data, mode="w:gz") as archive:
        for name, what, target in members:
            if kind == "zip":
                info = zipfile.ZipInfo(name.replace("\udcff", "é") + "/" * (what == tarfile.DIRTYPE) or "x")
                info.external_attr = (stat.S_IFLNK if what == tarfile.SYMTYPE else stat.S_IFREG) << 16
                archive.writestr(info, os.fsencode(fenced.target(target)))
            else:
                info = tarfile.TarInfo(name)
                info.type, info.linkname = what, fenced.target(target)
                archive.addfile(info)
    return data.getvalue()


@LENGTHS
@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_archives(tmp_path, examples):
    kinds = st.sampled_from([tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE])
    damage = st.lists(st.tuples(st.floats(0, 1), st.binary(min_size=1, max_size=4)), max_size=2)

    @fuzz(examples, st.sampled_from(["zip", "tar"]), st.lists(st.tuples(NAMES, kinds, TARGETS), max_size=4), damage)
    def check(kind, members, edits):
        with tempfile.TemporaryDirectory(dir=tmp_path) as top:
            data = _archive(kind, members, fenced := Fenced(top))
            for where, changed in edits:
                data = data[: (cut := int(where * len(data)))] + changed + data[cut + len(changed) :]
            (file := tmp_path / "archive").write_bytes(data)
            with suppress(InvalidJob):
                archives.check(file)
            # The task checks again, since an archive need not come through the client. It reports such an error.
            with suppress(OSError):
                extract(file, fenced.inside)
            fenced.check()


@LENGTHS
def test_the_file_services_paths(tmp_path, examples):
    def link(volume, name, target):
        trees.Writer(volume, "").apply({"kind": "link", "name": name, "link": target}, None)

    requests = {
        "link": link,
        "store": lambda volume, name, _: volume.store(name, [b"new"], False),
        "delete": lambda volume, name, _: volume.delete(name),
        "list": lambda volume, name, _: [
            "private" for it in volume.listing(name, True) if it["size"] == len("private")
        ],
        "part": lambda volume, name, _: excerpts.part(volume, name, 99, None),
        "stamp": lambda volume, name, _: trees.Writer(volume, "").apply(
            {"kind": "file", "name": name, "mode": 0, "mtime": 1}, None
        ),
        "folder": lambda volume, name, _: trees.Writer(volume, name).apply(
            {"kind": "folder", "name": ".", "mtime": 1}, None
        ),
    }

    @fuzz(examples, st.lists(st.tuples(st.sampled_from(sorted(requests)), NAMES, TARGETS), max_size=6))
    def check(steps):
        with tempfile.TemporaryDirectory(dir=tmp_path) as top:
            volume = ServedVolume((fenced := Fenced(top)).inside)
            (fenced.inside / "out").symlink_to(fenced.outside)
            for request, name, target in steps:
                with suppress(OSError, ValueError):  # The server answers these with their message.
                    assert "private" not in str(requests[request](volume, name, fenced.target(target)))
            fenced.check()
