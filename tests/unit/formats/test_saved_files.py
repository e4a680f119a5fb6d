"""Files as people save them, and files that are past the limits."""

import io
import json
import re
import tarfile
import zipfile

import pytest

from jobkit.errors import InvalidJob
from jobkit.formats import load
from jobkit_formats import archives, documents
from tests.job_files import FILES, FOLDER, edited

SERVICE = "apiVersion: v1\nkind: Service\nmetadata: {name: other}\n"
UNKNOWN_KEYS = "".join(f"k{number}: 1\n" for number in range(20_000))
CHAIN = "".join(f"  - {{type: script, name: p{number}, require: p{number + 1}}}\n" for number in range(1200))


def with_properties(names):
    properties = "".join(f"<property><name>{name}</name><value>0</value></property>" for name in names)
    return edited("tony.xml", "<property>", f"{properties}<property>")


def comment(text):
    return f"{text}<!-- 中文注释 -->\n" if text.startswith("<") else f"# 中文注释\n{text}"


def without_chinese(text):
    return text.replace("鸟类 ", "")


ANY_FORMAT = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "UTF-16 with no mark": lambda text: text.encode("utf-16-be"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "blank lines around": lambda text: f"\n\n{text}\n\n",
    "Chinese comments": comment,
    "no-break indents": lambda text: re.sub(r"(?m)^ +", lambda indent: "\xa0" * len(indent[0]), text),
    "units in other cases": lambda text: re.sub(r"(?<=\d)(Gi|Gb|Mi|g)\b", lambda unit: unit[0].swapcase(), text),
}
YAML_ONLY = {
    "document marks": lambda text: f"---\n{text}...\n---\n",
    "another document": lambda text: f"{SERVICE}---\n{text}",
    "quoted numbers": lambda text: re.sub(r": (\d+)(?=[\n,}])", r': "\1"', text),
    "wide letters": lambda text: text.replace("TFJob", "\uff34\uff26Job").replace("type: job", "type: \uff4aob"),
    "roles in capitals": lambda text: re.sub(r"\b(Worker|Master):", lambda role: role[0].upper(), text),
}


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_each_way_of_saving_gives_the_same_job(loaded, file):
    text = file.read_text()
    for way, save in (ANY_FORMAT | ({} if file.suffix == ".xml" else YAML_ONLY)).items():
        assert loaded(save(text)).resource == loaded(text).resource, way
    plain = without_chinese(text)
    assert loaded(comment(plain).encode("gbk")).resource == loaded(plain).resource


@pytest.mark.parametrize("name", ["tfjob.yaml", "pytorchjob.yaml", "ffdl.yml", "job.yaml"])
def test_json_gives_the_same_job(loaded, name):
    as_json = json.dumps(documents.read_all(FOLDER / name)[0].content, indent="\t")
    assert loaded(as_json).resource == load(FOLDER / name).resource


def test_json_may_escape_an_emoji(loaded):
    assert loaded(json.dumps({"name": "a 🐦", "command": "a"})).resource["spec"]["displayName"] == "a 🐦"


def test_tonys_roles_may_be_in_any_case(loaded):
    assert loaded(edited("tony.xml").replace(".worker.", ".Worker.")).resource == load(FOLDER / "tony.xml").resource


def test_one_of_several_jobs_is_chosen_by_name(loaded, refused):
    jobs = [documents.read_all(FOLDER / name)[0].content for name in ("tfjob.yaml", "pytorchjob.yaml")]
    exported = json.dumps({"apiVersion": "v1", "kind": "List", "items": jobs})
    assert "holds 2 jobs: birds-v2, speech. Choose with --name" in refused(exported)
    assert loaded(exported, name="speech").resource == load(FOLDER / "pytorchjob.yaml").resource


def test_a_document_that_is_no_job_is_named(loaded):
    (warning,) = loaded(f"{SERVICE}---\n{edited('pytorchjob.yaml')}").remarks.warnings
    assert "file:2: this Service is no job, and is not created" in warning


def test_a_folders_only_job_file_is_found(tmp_path):
    (tmp_path / "settings.yaml").write_text("rate: [")
    (tmp_path / "speech.yaml").write_text(edited("pytorchjob.yaml"))
    assert (load(tmp_path).resource["metadata"]["name"], load(tmp_path).code) == ("speech", tmp_path)
    (tmp_path / "tony.xml").write_text(edited("tony.xml"))
    with pytest.raises(InvalidJob, match=r"several job files: speech\.yaml, tony\.xml"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("#" * (documents.MAX_BYTES + 1), "is over 4 MiB"),
        ("[" * 1_000_000, "nests over 64 deep"),
        ("[" + "1," * 1_000_000, "expands to over 200000 values"),
        (f"a: &a {'x' * 1_000_000}\nb: [{'*a,' * 100}]", "or 16 MiB"),
        ("<configuration>" + "<a>" * 100_000, "<a> does not belong here"),
        (edited("tfjob.yaml", "replicas: 3", "replicas: 4095"), "has 4098 tasks, and the most is 4096"),
        (edited("openpai.yaml", "0.10", "x" * 200_000), "over 120 kB"),
        (edited("ffdl.yml") + UNKNOWN_KEYS, "over 2000 settings cannot be honoured"),
        (edited("openpai.yaml") + UNKNOWN_KEYS, "'k9' is not a setting"),
        (with_properties(f"k{number}" for number in range(20_000)), "over 2000 settings cannot be honoured"),
        (with_properties(f"tony.{'a' * size}.instances" for size in range(1, 31)), "33 roles, and the most is 32"),
        (edited("openpai.yaml", "  - type: data", f"{CHAIN}  - type: data", "greet]", "p0," * 1200 + "]"), "64 deep"),
        (edited("tfjob.yaml", "    PS:", "\tPS:"), "file:17: a tab is used to indent"),
        ("name: a\ncommand\uff1a b\ngpus: 1", "file:2: this line has a full-width colon"),
        (edited("ffdl.yml").encode("gbk"), "file:1: this is not UTF-8"),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_past_a_limit_or_with_a_slip_is_refused(refused, content, message):
    assert message in refused(content)


def tarred(*members):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for name, link in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = (tarfile.SYMTYPE, link) if link else (tarfile.REGTYPE, "")
            archive.addfile(member)
    return data.getvalue()


def zipped(*names, size=None):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, "")
            archive.getinfo(name).file_size = size or 0
    return data.getvalue()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        *((zipped(name), "leads out of its folder") for name in ("../a", "/a", "a/../../b", "..\\a", "C:\\a")),
        (tarred(("a", "../b")), "leads out of its folder"),
        (tarred(("a", "/tmp"), ("a/b", None)), "leads out of its folder"),
        (zipped("a", size=archives.MAX_UNPACKED_BYTES + 1), "unpacks to over"),
        (zipped("a")[:-10], "is not a whole zip"),
        (b"text", "is not a whole zip"),
    ],
    ids=lambda value: "archive" if isinstance(value, bytes) else value,
)
def test_a_bad_archive_is_refused_before_it_is_sent(tmp_path, data, message):
    (tmp_path / "code").write_bytes(data)
    with pytest.raises(InvalidJob, match=message):
        load(FOLDER / "ffdl.yml", code=tmp_path / "code")


def test_an_environments_interpreter_may_be_a_link_into_the_image(tmp_path):
    (tmp_path / "venv").write_bytes(tarred(("bin/python", "/usr/bin/python3"), ("lib64", "lib"), ("lib/a", None)))
    assert archives.check(tmp_path / "venv") == {"bin/python", "lib64", "lib/a"}


def test_a_hard_link_stays_in_its_archive_and_counts_as_a_copy(tmp_path, monkeypatch):
    def check(target):
        (tmp_path / "a").write_text("text")
        with tarfile.open(tmp_path / "code", "w") as archive:
            archive.add(tmp_path / "a", "./a")
            link = tarfile.TarInfo("b")
            link.type, link.linkname = tarfile.LNKTYPE, target
            archive.addfile(link)
        return archives.check(tmp_path / "code")

    assert check("a") == {"a", "b"}
    with pytest.raises(InvalidJob, match="leads out of its folder"):
        check("../a")
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 7)
    with pytest.raises(InvalidJob, match="unpacks to over"):
        check("a")
