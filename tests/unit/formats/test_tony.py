import http.client
import json
import socket
import subprocess
import sys
import zipfile
from contextlib import suppress

import pytest

from jobkit.formats import load
from jobkit.progress import Progress
from jobkit_formats import tony
from jobkit_transfer.project import snapshot
from tests.job_files import FOLDER, edited, main_container, roles_of, rules_of, started
from tests.support import PROGRAMS, eventually, refusal, run

FILE = FOLDER / "tony.xml"


def with_properties(**properties):
    return load(FILE, conf=[f"tony.{key.replace('__', '-').replace('_', '.')}={it}" for key, it in properties.items()])


def test_roles_sizes_and_the_rule_for_success():
    submission = load(FILE)
    spec = submission.resource["spec"]
    assert (spec["displayName"], spec["timeLimitSeconds"], spec["maxRetries"]) == ("鸟类 Birds", 91, 2)
    assert rules_of(submission) == {
        "evaluator": {"replicas": 1, "maxFailed": 1},
        "ps": {"replicas": 1, "awaited": False},
        "worker": {"replicas": 2, "maxFailed": 2, "failWithFirst": True},
    }
    assert {name: main_container(role)["resources"]["limits"] for name, role in roles_of(submission).items()} == {
        "evaluator": {"cpu": "1", "memory": "2048Mi"},
        "ps": {"cpu": "1", "memory": "4096Mi"},
        "worker": {"cpu": "1", "memory": "4096Mi", "nvidia.com/gpu": "1"},
    }
    strict = with_properties(application_fail__on__worker__failure__enabled="TRUE")
    assert rules_of(strict)["worker"] == {"replicas": 2}
    assert not submission.remarks.warnings


@pytest.mark.parametrize("memory", ["4g", "4G", "4gb", "4Gi", "4096m", "4096M", "4096"])
def test_memory_is_in_mebibytes(memory):
    assert with_properties(worker_memory=memory).resource == load(FILE).resource


def test_what_a_tensorflow_task_sees():
    submission = load(FILE, shell_env=["NOTE=a, $(b)"])
    command, variables = started(submission, "worker", 1)
    cluster = {"ps": ["ps-0.birds:2222"], "worker": ["worker-0.birds:2222", "worker-1.birds:2222"]}
    assert command == ["bash", "-c", "python train.py"]
    assert json.loads(variables["CLUSTER_SPEC"]) == {"evaluator": ["evaluator-0.birds:2222"], **cluster}
    assert json.loads(variables["TF_CONFIG"]) == {"cluster": cluster, "task": {"type": "worker", "index": 1}}
    expected = {"JOB_NAME": "worker", "TASK_INDEX": "1", "TASK_NUM": "3", "ATTEMPT_NUMBER": "1", "NOTE": "a, $(b)"}
    assert variables.items() >= (expected | {"PLACE": "/data/1"}).items()
    assert not variables.keys() & {"IS_CHIEF", "TB_PORT", "MASTER_ADDR"}
    assert started(submission, "worker")[1].items() >= {"IS_CHIEF": "true", "TB_PORT": "6006"}.items()
    command, variables = started(submission, "evaluator")
    assert command[2] == "python evaluate.py && echo done"
    assert "evaluator" in json.loads(variables["TF_CONFIG"])["cluster"]


@pytest.mark.parametrize(
    ("properties", "expected"),
    [
        ({"application_framework": "PyTorch"}, {"INIT_METHOD": "tcp://worker-0.birds:2222", "RANK": "1", "WORLD": "3"}),
        (
            {"application_framework": "mxnet", "scheduler_instances": 1, "server_instances": 3},
            {"DMLC_ROLE": "worker", "DMLC_PS_ROOT_URI": "192.0.2.3", "DMLC_NUM_SERVER": "3", "DMLC_NUM_WORKER": "2"},
        ),
        (
            {"application_framework": "horovod"},
            {"HOROVOD_RANK": "1", "HOROVOD_SIZE": "2", "HOROVOD_GLOO_RENDEZVOUS_ADDR": "driver-0.birds"},
        ),
        ({"application_distributed__mode": "fcfs"}, {"DISTRIBUTED_MODE": "FCFS"}),
    ],
)
def test_other_frameworks_and_modes(properties, expected):
    variables = started(with_properties(**properties), "worker", 1)[1]
    assert variables.items() >= expected.items()
    assert not variables.keys() & {"TF_CONFIG", "WORLD_SIZE"}


def test_horovods_rendezvous_keeps_keys():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def ask(method, body=None):
        with suppress(ConnectionRefusedError):
            (connection := http.client.HTTPConnection("127.0.0.1", port)).request(method, "/global/0", body)
            return (reply := connection.getresponse()).status, reply.read()

    with subprocess.Popen([sys.executable, "-c", tony.RENDEZVOUS, "127.0.0.1", str(port)]) as server:
        try:
            assert eventually(lambda: ask("GET")) == (404, b"")
            assert [ask("PUT", b"address"), ask("GET"), ask("DELETE")] == [(200, b""), (200, b"address"), (200, b"")]
        finally:
            server.kill()


def test_a_tensorboard_sidecar_neither_holds_up_nor_fails_the_job():
    submission = load(FILE, sidecar_tensorboard_log_dir="/jobkit/my logs")
    assert rules_of(submission)["tensorboard"] == {"replicas": 1, "awaited": False, "maxFailed": 1}
    assert started(submission, "tensorboard")[1].items() >= {"TB_LOG_DIR": "/jobkit/my logs", "TB_PORT": "6006"}.items()
    assert "tensorboard" not in started(submission, "worker")[1]["TF_CONFIG"]


def test_a_launch_script_keeps_its_flags_and_a_dry_run_notes_what_is_missing(tmp_path):
    flags = f"--conf_file={FILE} -src_dir src -executes=go.py --python_venv env.zip -conf tony.ps.instances=0"
    flags += " --python_binary_path=venv/bin/python --dry-run -o json"
    result = run(PROGRAMS / "jobkit", "submit", "--task_params", "--rate 0.1 --out $HOME", *flags.split(), cwd=tmp_path)
    _, worker = json.loads(result.stdout)["spec"]["roles"]
    assert main_container(worker)["command"][2] == "venv/venv/bin/python go.py --rate 0.1 --out $HOME"
    assert f"missing: {tmp_path}/env.zip does not exist" in result.stderr
    assert "src does not exist" in refusal(run(PROGRAMS / "jobkit", "submit", *flags.split()[:4], check=False))


def test_a_comment_after_a_backslash_is_explained():
    script = f"{PROGRAMS}/jobkit submit --conf_file={FILE} \\ # the file\n"
    assert "Make each backslash the last thing" in refusal(run("sh", "-c", script, check=False))


def test_the_working_directory_has_the_code_the_environment_and_the_resources(tmp_path):
    (tmp_path / "train.py").touch()
    (tmp_path / "venv/stale").mkdir(parents=True)
    with zipfile.ZipFile(tmp_path / "env.zip", "w") as archive:
        archive.writestr("bin/python", "")
    conf = [f"tony.containers.resources={FILE}::settings.xml", "tony.worker.resources=env.zip::lib#archive"]
    given = load(tmp_path, conf_file=str(FILE), python_venv="env.zip", conf=conf)
    listing = json.loads(snapshot(given.code, Progress(), given.files, given.archives).listing)["files"]
    assert {name: next(iter(entry)) for name, entry in listing.items()} == {
        "train.py": "sha256",
        "settings.xml": "sha256",
        "venv": "archive",
        "lib": "archive",
    }


def test_what_is_for_hadoop_is_named():
    submission = with_properties(yarn_queue="research", am_memory="1g", chief_memory="1g")
    named = [warning.split()[1] for warning in submission.remarks.warnings]
    assert named == ["tony.yarn.queue", "tony.am.memory", "tony.chief.memory"]
    assert "not on this machine" in load(FILE, python_venv="hdfs://files.test/venv.zip").remarks.obstacles[0]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "worker.gpus<",
            "worker.gpu<",
            "file:25: 'tony.worker.gpu' is not a setting. Did you mean 'tony.worker.gpus'?",
        ),
        ("worker.gpus<", "worker.cpus<", "Did you mean 'tony.worker.vcores'?"),
        ("worker.memory", "wroker.memory", "Did you mean 'tony.worker.memory'?"),
        ("ps.instances", "ps.instance", "Did you mean 'tony.ps.instances'?"),
        ("worker.gpus<", "worker.memory<", "file:25: 'tony.worker.memory' is already set on line 21"),
        (">4g<", ">lots<", "file:21: tony.worker.memory: 'lots' is not an amount of memory"),
        ("<value>2<", "<value>99999<", "not a whole number from 0 to 4096"),
        ("&amp;&amp;", "&&", "file:34: not well-formed (invalid token). Check that each tag is closed, and write &"),
        ("<value>2</value>", "<valeu>2</valeu>", "file:18: <valeu> does not belong here. Did you mean 'value'?"),
        ("${tony.worker.gpus}", "${tony.execution.envs}", "references never end"),
        ("<configuration>", '<!DOCTYPE a [<!ENTITY b "c">]><configuration>', "file:2: XML entities are refused"),
        ("<configuration>", '<!DOCTYPE a [<!ENTITY b SYSTEM "absent">]><configuration>', "XML entities are refused"),
    ],
)
def test_a_mistake_is_named(refused, old, new, message):
    assert message in refused(edited("tony.xml", old, new))


def test_without_src_dir_only_a_folder_that_has_the_program_is_sent(tmp_path, monkeypatch):
    (project := tmp_path / "project").mkdir()
    (file := project / "tony.xml").write_text(FILE.read_text())
    monkeypatch.chdir(tmp_path)
    assert load(conf_file=str(file)).code is None
    (tmp_path / "go").touch()
    assert load(conf_file=str(file), executes="go --fast").code == tmp_path
    (project / "train.py").touch()
    assert load(conf_file=str(file)).code == load(file).code == project


@pytest.mark.parametrize("flag", ["--executes=train.py", "--shell_env=A=b"])
def test_a_launch_script_that_is_run_at_home_does_not_send_the_home_folder(tmp_path, flag):
    (tmp_path / "train.py").touch()
    (tmp_path / "tony.xml").write_text(FILE.read_text())
    words = ["submit", flag, "--python_venv=env.zip", "--dry-run"]
    said = run(PROGRAMS / "jobkit", *words, cwd=tmp_path, env={"HOME": str(tmp_path)}).stderr.splitlines()
    assert [line for line in said if "upload" in line] == [f"Would upload {tmp_path}/env.zip."]


def test_a_driver_or_a_tensorboard_with_no_command_does_not_run_the_training_program():
    sizes = {"driver_instances": 1, "driver_vcores": 3, "tensorboard_instances": 1}
    submission = with_properties(application_framework="horovod", application_tensorboard__log__dir="/logs", **sizes)
    assert "serve_forever" in started(submission, "driver")[0][2]
    assert "tensorboard.main" in started(submission, "tensorboard")[0][2]
    assert rules_of(submission)["driver"] == {"replicas": 1, "awaited": False}
    assert main_container(roles_of(submission)["driver"])["resources"]["limits"]["cpu"] == "3"


@pytest.mark.parametrize("flags", [{"executes": "./go.sh a"}, {"conf": ["tony.worker.command=./go.sh a"]}])
def test_a_commands_first_word_is_made_executable(tmp_path, flags):
    (tmp_path / "go.sh").write_text("echo ran $1")
    assert run(*started(load(FILE, **flags), "worker")[0], cwd=tmp_path).stdout == "ran a\n"


def test_an_unused_interpreter_and_a_reference_to_no_property_are_named(loaded):
    text = edited("tony.xml", "${tony.worker.gpus}", "${user.name}${HOME}")
    reference, interpreter = loaded(text, python_binary_path="python").remarks.warnings
    assert "${user.name} in tony.execution.envs is left as it is" in reference
    assert interpreter.startswith("--python_binary_path is ignored")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("</configuration>", "<property><name>tony.worker.instances</name></property></configuration>"),
        ("</value>", "</value><source>tony.xml</source><source>tony-final.xml</source>"),
        ("</configuration>", "<configuration></configuration></configuration>"),
    ],
    ids=["no value", "two sources", "nested"],
)
def test_what_hadoop_accepts_gives_the_same_job(loaded, old, new):
    assert loaded(edited("tony.xml", old, new)).resource == loaded(edited("tony.xml")).resource
