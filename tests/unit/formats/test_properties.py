"""Seeded: any input gives a job or a clean error, and a converted job is the same job."""

import json
import os
from contextlib import suppress
from copy import deepcopy
from unittest import mock
from xml.sax.saxutils import escape

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from jobkit.errors import InvalidJob
from jobkit.formats import convert, load
from jobkit_formats import documents, hadoop_xml
from jobkit_formats.shell import escaped
from tests.job_files import FILES, FOLDER, edited, main_container, roles_of, started
from tests.support import PROJECT

EXAMPLES = int(os.environ.get("PROPERTY_EXAMPLES", 60))
seeded = settings(derandomize=True, deadline=None, max_examples=EXAMPLES, suppress_health_check=list(HealthCheck))
each_file = pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
ODD = [
    "",
    " ",
    "0",
    "1",
    "2",
    "-1",
    "1.5",
    "1e99",
    "9" * 30,
    "true",
    "null",
    "a",
    "A_b",
    "worker",
    "中",
    "²",
    "4g",
    "/",
]
ODD += ["..", "~x", "$(A)", "$$", "{{index}}", "{{", "<% $parameters.rate %>", "<% $secrets %>", "a\nb ", "\xa0a", "'"]
WORDS = st.sampled_from(ODD) | st.text(max_size=8)
VALUES = st.recursive(st.none() | WORDS, lambda it: st.lists(it, max_size=2) | st.dictionaries(WORDS, it, max_size=2))
FLAGS = st.fixed_dictionaries(
    {},
    optional={
        "replicas": st.integers(1, 5),
        "gpus": st.integers(0, 2),
        "memory": st.just("1g"),
        "image": st.just("other:1"),
        "name": st.just("other"),
        "command": st.lists(WORDS, min_size=1, max_size=2),
        "env": st.dictionaries(st.sampled_from(["A", "RANK", "SEED"]), WORDS),
        "volumes": st.just([":own:/data"]),
    },
)


def slots(content):
    for key, value in enumerate(content) if isinstance(content, list) else content.items():
        yield content, key
        if isinstance(value, dict | list):
            yield from slots(value)


@st.composite
def changed(draw, file):
    """The file with a few values swapped, moved, renamed or removed."""
    is_xml = file.suffix == ".xml"
    content = deepcopy((hadoop_xml.parse(file, file.read_text()) if is_xml else documents.read_all(file)[0]).content)
    for _ in range(draw(st.integers(0, 3))):
        places = list(slots(content))
        (owner, key), (other, other_key) = (places[draw(st.integers(0, len(places) - 1))] for _ in range(2))
        match draw(st.sampled_from(["word", "word", "value", "copy", "remove", "rename"])):
            case "value" if not is_xml:
                owner[key] = draw(VALUES)
            case "copy":
                owner[key] = deepcopy(other[other_key])
            case "remove" if len(content) > 1:
                del owner[key]
            case "rename" if isinstance(owner, dict):
                owner[draw(WORDS | st.just(str(other_key)))] = owner.pop(key)
            case _:
                owner[key] = draw(WORDS)
    if not is_xml:
        return json.dumps(content)
    properties = (
        f"<property><name>{escape(k)}</name><value>{escape(v)}</value></property>" for k, v in content.items()
    )
    return f"<configuration>{''.join(properties)}</configuration>"


def same_after_converting(file, scratch, **flags):
    original = load(file, **flags)
    (scratch / "converted.yaml").write_text(convert(file, **flags)[0])
    secrets = {name: value for name, value in original.secrets.items() if name.isidentifier()}
    with mock.patch.dict(os.environ, secrets):
        again = load(scratch / "converted.yaml")
    assert again.resource == original.resource
    assert (again.code, again.files, again.archives) == (original.code, original.files, original.archives)
    assert again.secrets.keys() == original.secrets.keys() and again.secrets.items() >= secrets.items()
    return original


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("properties")


# The other two have no form as a job.yaml.
SINGLE_JOBS = sorted(file for file in PROJECT.glob("examples/*/*.*ml") if file.stem not in ("adaptdljob", "pipeline"))


@pytest.mark.parametrize("file", [*FILES, *SINGLE_JOBS], ids=lambda file: file.name)
def test_convert_then_submit_gives_the_same_job(scratch, file):
    same_after_converting(file, scratch)


@each_file
@seeded
@given(data=st.data(), flags=FLAGS)
def test_a_changed_file_gives_a_clean_error_or_a_job_that_survives_converting(scratch, file, data, flags):
    (scratch / "changed").write_text(data.draw(changed(file)))
    try:
        load(scratch / "changed", **flags)
    except InvalidJob as error:
        assert 0 < len(str(error)) < 10_000
        return
    submission = same_after_converting(scratch / "changed", scratch, **flags)
    for role in roles_of(submission):
        assert started(submission, role)[1]["JOBKIT_ROLE"] == role


@each_file
@seeded
@given(edits=st.lists(st.tuples(st.floats(0, 1), st.integers(0, 40), st.binary(max_size=4)), min_size=1, max_size=3))
def test_damaged_bytes_give_a_job_or_a_clean_error(scratch, file, edits):
    data = file.read_bytes()
    for where, removed, added in edits:
        data = data[: (cut := int(where * len(data)))] + added + data[cut + removed :]
    (scratch / "damaged").write_bytes(data)
    with suppress(InvalidJob):
        assert roles_of(load(scratch / "damaged"))


@seeded
@given(st.lists(st.sampled_from([*ODD, "$", "(", ")", '"', "\\"]), max_size=6).map("".join))
def test_a_users_text_reaches_the_task_unchanged(scratch, text):
    assume(text.strip() == text and text)
    for file in ("job.yaml", "openpai.yaml", "tfjob.yaml", "ffdl.yml", "tony.xml"):
        # In job.yaml, a backslash before $NAME means something.
        value = escaped(text) if file == "job.yaml" and "\\$" in text else text
        submission = load(FOLDER / file, command=["echo", text], env={"NOTE": value})
        command, variables = started(submission, list(roles_of(submission))[-1])
        assert (command, variables["NOTE"]) == (["echo", text], text)
    if "secrets" not in text:
        (scratch / "pai").write_text(edited("openpai.yaml", "0.10", json.dumps(text)))
        submission = load(scratch / "pai")
        assert f"echo {text} 64,32" in started(submission, "worker")[0][2]
        assert main_container(roles_of(submission)["worker"])["command"][:2] == ["bash", "-c"]
