import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobkit.errors import InvalidJob
from jobkit.formats import load
from tests.job_files import FOLDER, main_container, started

SEVERAL_ROLES = """\
name: 实验 Öne
image: trainer:3.10
env: {SEED: 007, DEBUG: no}
grace: 2m
roles:
  PS: &small {command: python ps.py, memory: 512m, awaited: false}
  worker:
    <<: *small
    awaited: true
    command: [python, train.py, --lr, 0.10]
    replicas: "2"
    gpus: 4
    memory: 16gi
    env: {DEBUG: yes}
"""


@pytest.fixture
def read(tmp_path):
    def read(content, **flags):
        (tmp_path / "job.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load(tmp_path, **flags).resource

    return read


def test_several_roles_with_shared_defaults(read):
    job = read(SEVERAL_ROLES)
    ps, worker = job["spec"]["roles"]
    assert (job["metadata"]["name"], job["spec"]["displayName"]) == ("one", "实验 Öne")
    assert job["spec"]["haltGraceSeconds"] == 120
    assert (ps["name"], ps["replicas"], ps["awaited"], worker["replicas"]) == ("ps", 1, False, 2)
    assert main_container(ps)["command"] == ["bash", "-eo", "pipefail", "-c", "python ps.py"]
    assert main_container(ps)["resources"]["limits"] == {"memory": "512M"}
    assert main_container(worker) == {
        "name": "main",
        "image": "trainer:3.10",
        "command": ["python", "train.py", "--lr", "0.10"],
        "env": [{"name": "SEED", "value": "007"}, {"name": "DEBUG", "value": "yes"}],
        "resources": {
            "requests": {"cpu": "1", "memory": "16Gi", "nvidia.com/gpu": "4"},
            "limits": {"memory": "16Gi", "nvidia.com/gpu": "4"},
        },
    }


def test_flags_win_and_replicas_is_for_the_workers(read):
    ps, worker = read(SEVERAL_ROLES, replicas=5, gpus=0, cpus=0.5, image="other")["spec"]["roles"]
    assert (ps["replicas"], worker["replicas"]) == (1, 5)
    assert main_container(worker)["resources"]["limits"] == {"cpu": "500m", "memory": "16Gi"}
    assert main_container(ps)["image"] == "other"


def test_sharing_settings_come_from_the_file_or_from_flags(read):
    written = "sku: V100\npriority: -1\npreempt: no\nlazyPreemption: true\nttl: 1h\nvolumes: [sets, 'out:/o:ro']"
    job = read(f"command: a\n{written}")
    flags = {"priority": -1, "preempt": False, "lazy_preemption": True, "ttl": 3600}
    assert job == read("command: a", sku="V100", volumes=["sets", "out:/o:ro"], **flags)
    (worker,) = job["spec"].pop("roles")
    assert job["spec"] == {"priority": -1, "preempt": False, "lazyPreemption": True, "ttlSecondsAfterFinished": 3600}
    assert worker["sku"] == "V100"
    assert worker["template"]["spec"]["volumes"][1] == {"name": "data-1", "persistentVolumeClaim": {"claimName": "out"}}
    assert main_container(worker)["volumeMounts"] == [
        {"name": "data-0", "mountPath": "/mnt/sets"},
        {"name": "data-1", "mountPath": "/o", "readOnly": True},
    ]


@pytest.mark.parametrize(
    "saved",
    [
        SEVERAL_ROLES.encode("utf-8-sig"),
        SEVERAL_ROLES.encode("utf-16"),
        SEVERAL_ROLES.replace("\n", "\r\n"),
        SEVERAL_ROLES.replace("  ", "\xa0\xa0").replace("grace: ", "grace:\xa0"),
        f"# 注释\n---\n{SEVERAL_ROLES}---\n",
    ],
    ids=["BOM", "UTF-16", "CRLF", "no-break spaces", "document marks"],
)
def test_files_as_people_save_them(read, saved):
    assert read(saved) == read(SEVERAL_ROLES)


def test_json_is_read_too(read):
    as_json = json.dumps({"command": ["a"], "gpus": 2}, indent="\t")
    assert read(as_json) == read("command: [a]\ngpus: 2")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("command: a\nreplica: 2", "job.yaml:2: 'replica' is not a setting. Did you mean 'replicas'?"),
        ("roles:\n  w:\n    command: a\n    gpu: 1", "job.yaml:4: 'gpu' is not a setting. Did you mean 'gpus'?"),
        ("gpus: 1\ncommand: a\ngpus: 2", "job.yaml:3: 'gpus' is already set on line 1"),
        ("roles:\n\tw: {}", "job.yaml:2: a tab is used"),
        ("command: a\nmemory: 16", "job.yaml:2: memory: '16' is under"),
        ("command: a\ngpus: 0.5", "job.yaml:2: gpus: input should be a valid integer"),
        ("command: a\nreplicas: 0", "job.yaml:2: replicas"),
        ("command: a\nimage: My Image", "is not an image name"),
        ("command: a\nreplicas: 2\nminReplicas: 3", "cannot be more"),
        ("command: a\nvariables: {A: '{{indx}}'}", "'indx' is no placeholder. Did you mean 'index'?"),
        ("command: a\nvariables: {A: '{{each ps}}{{end}}'}", "'each ps' is no placeholder"),
        ("command: a\nvolumes: ':../up'", "is not a volume"),
        ("- a\n- b", "must hold `key: value` lines"),
        ("gpus: 1", "has nothing to run"),
        ("%YAML 1.3\n---\na: b", "Is it a YAML or JSON file"),
        ("", "holds 0 documents"),
        ("a: &a [*a]", "nests over"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9)), "expands to over"),
        (b"name: \xd6\xd0", "job.yaml:1: this is not UTF-8"),
    ],
)
def test_a_mistake_is_named_with_its_line(read, content, message):
    with pytest.raises(InvalidJob) as error:
        read(content)
    assert message in str(error.value)


def test_kubernetes_does_not_expand_the_users_text(read):
    (worker,) = read("command: echo $$ $(RANK) $HOME")["spec"]["roles"]
    assert main_container(worker)["command"][-1] == "echo $$$ $$(RANK) $HOME"


def test_placeholders_and_secrets_are_filled_in_for_each_task():
    submission = load(FOLDER / "job.yaml")
    first, second = (started(submission, "worker", index)[1] for index in (0, 1))
    expected = {"SERVER": "server-0.native:7000", "WORKER_2": "192.0.2.3", "URL": "http://pa55word@store.test"}
    assert second.items() >= expected.items()
    assert (first["FIRST"], second.get("FIRST")) == ("yes", None)
    assert "pa55word" not in json.dumps(submission.resource)


def test_a_secret_with_no_value_comes_from_the_shell(loaded, monkeypatch):
    assert "The secret ABSENT has no value" in loaded("command: a\nsecrets: {ABSENT: }").remarks.obstacles[0]
    monkeypatch.setenv("PRESENT", "pa55word")
    assert loaded("command: a\nsecrets: {PRESENT: }").secrets == {"PRESENT": "pa55word"}


@pytest.mark.parametrize(("gpus", "expected"), [(0, "void"), (1, None)])
def test_only_the_device_plugin_grants_gpus(loaded, gpus, expected):
    submission = loaded("command: a\nenv: {NVIDIA_VISIBLE_DEVICES: all}", gpus=gpus)
    assert started(submission, "worker")[1].get("NVIDIA_VISIBLE_DEVICES") == expected


def test_a_dockerfile_is_built_unless_an_image_is_named(tmp_path):
    (tmp_path / "Dockerfile").touch()
    assert (load(tmp_path).build, load(tmp_path).code) == (tmp_path, None)
    assert (load(tmp_path, image="x").build, load(tmp_path, image="x").code) == (None, tmp_path)


WORDS = ["command", "roles", "env", "gpus", "memory", "cpus", "grace", "name", "after", "code", "<<", "1", "&a", "*a"]


@settings(derandomize=True, deadline=None, max_examples=400)
@given(
    st.lists(st.sampled_from([*WORDS, ": ", ": ", "\n", "\n  ", "- ", "[", "]", "{", "}", "."]) | st.text(max_size=3))
)
def test_any_text_gives_a_job_or_a_clean_error(tmp_path_factory, pieces):
    file = tmp_path_factory.getbasetemp() / "any.yaml"
    file.write_text("".join(pieces))
    with suppress(InvalidJob):
        assert load(file, command=["a"]).resource["spec"]["roles"]


def test_with_no_code_an_archive_flag_is_kept_and_what_the_file_sends_is_named(loaded, tmp_path):
    text = "command: a\nfiles: {words.txt: words.txt}"
    submission = loaded(text, ship_code=False, archives={"data": str(tmp_path / "data.zip")})
    assert (submission.code, submission.files, submission.archives) == (None, {}, {"data": tmp_path / "data.zip"})
    assert submission.remarks.warnings == ["No code is sent, and so neither is words.txt."]
