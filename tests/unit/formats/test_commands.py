"""Commands, variables and launchers, as people type them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobkit.formats import changed, convert, like, load
from jobkit.model.job import Job
from jobkit_formats import shell
from jobkit_platform.supervisor import expansion
from jobkit_platform.supervisor import shell as task_shell
from tests.job_files import FOLDER, main_container, roles_of, started
from tests.support import PROGRAMS, run

IMAGE = {"PATH": "/usr/bin", "HOME": "/root"}
PYTORCHJOB = """
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: job}
spec:
  %s
  pytorchReplicaSpecs:
    %s
    Worker:
      replicas: 3
      template: &pod
        spec:
          containers: [{name: pytorch, image: torch, command: %s, resources: {limits: %s}}]
"""
MASTER = "Master: {template: {spec: {containers: [{name: pytorch, image: torch, command: [x]}]}}}"


def test_the_client_and_the_supervisor_use_the_same_marks():
    assert (shell.STRICT_BASH, shell.EXPAND_PREFIX) == (task_shell.STRICT_BASH, expansion.PREFIX)


@pytest.mark.parametrize(
    ("words", "command"),
    [
        (["cd src && python train.py"], [*shell.STRICT_BASH, "cd src && python train.py"]),
        (["python\xa0train.py"], [*shell.STRICT_BASH, "python train.py"]),
        (["python", "train.py\xa0--lr", "1"], ["python", "train.py", "--lr", "1"]),
        (["./run.sh"], ["./run.sh"]),
        (["echo", "il dit\xa0: oui", "", "a;b"], ["echo", "il dit\xa0: oui", "", "a;b"]),
    ],
)
def test_the_words_after_two_hyphens(words, command):
    printed = run(PROGRAMS / "jobkit", "submit", "--no-code", "--dry-run", "-o", "json", "--", *words).stdout
    assert main_container(json.loads(printed)["spec"]["roles"][0])["command"] == command


def test_a_pasted_no_break_space_is_a_space_in_text_and_stays_in_a_list(loaded):
    assert started(loaded("command: python\xa0train.py\u202f-v"), "worker")[0][-1] == "python train.py -v"
    assert started(loaded("command: [echo, a\xa0b]"), "worker")[0] == ["echo", "a\xa0b"]


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({"PATH": "$PATH:/opt/bin"}, {"PATH": "/usr/bin:/opt/bin"}),
        ({"A": "${HOME}/a", "B": "$A/b", "C": "$D", "D": "d"}, {"A": "/root/a", "B": "/root/a/b", "C": "d"}),
        ({"OUT": "$JOBKIT_OUTPUT_DIR/run-$RANK"}, {"OUT": "/jobkit/jobs/job-01234567/output/run-0"}),
        ({"LD_LIBRARY_PATH": "/lib$LD_LIBRARY_PATH"}, {"LD_LIBRARY_PATH": "/lib"}),
        ({"A": "${NONE:-x y}", "B": "${HOME:-x}"}, {"A": "x y", "B": "/root"}),
        ({"A": "pa$$word$1$(HOME)", "B": "^x$"}, {"A": "pa$$word$1$(HOME)", "B": "^x$"}),
        ({"A": r"\$HOME", "B": r"\${HOME} $HOME"}, {"A": "$HOME", "B": "${HOME} /root"}),
    ],
)
def test_variables_are_filled_in_from_the_tasks_own(loaded, env, expected):
    variables = started(loaded(json.dumps({"name": "job", "command": "x", "env": env})), "worker", image=IMAGE)[1]
    assert expected.items() <= variables.items()
    assert not [name for name in variables if name.startswith(expansion.PREFIX)]


@given(st.lists(st.sampled_from(["$", "\\", "HOME", "{", "}", ":-", " "]), max_size=8).map("".join))
def test_escaped_text_is_never_filled_in(text):
    environment = IMAGE | {f"{expansion.PREFIX}A": shell.escaped(text)}
    expansion.expand(environment)
    assert not shell.refers_to_variables(shell.escaped(text))
    assert environment["A"] == shell.unescaped(shell.escaped(text)) == text


def test_another_systems_variables_stay_text_also_when_converted(loaded):
    flags = {"env": {"A": "$HOME"}}
    for submission in (load(FOLDER / "tfjob.yaml", **flags), loaded(convert(FOLDER / "tfjob.yaml", **flags)[0])):
        assert started(submission, "worker", image=IMAGE)[1]["A"] == "$HOME"


@pytest.mark.parametrize(
    ("command", "warning"),
    [
        ("torchrun --standalone train.py", "2 lone copies"),
        ("cd src\n/opt/bin/torchrun --nnodes=1 \\\n train.py", "2 lone copies"),
        ("python -m torch.distributed.run --nnodes 1 train.py", "2 lone copies"),
        ("accelerate launch --num_machines 1 train.py", "2 lone copies"),
        ("deepspeed --num_nodes=1 train.py", "2 lone copies"),
        ("torchrun --node-rank 0 train.py", "the same rank"),
        ("torchrun --master_addr=127.0.0.1 train.py", "looks for the others in itself"),
        ("torchrun --nproc_per_node=8 train.py", "more processes than a task has GPUs (4)"),
        ("bash scripts/run.sh", "would wait for ever"),
        ("A=1 uv run torchrun --standalone train.py", "2 lone copies"),
        ("python train.py --strategy deepspeed --num_nodes 4", None),
        ("# torchrun --nnodes 4 a.py\npython a.py  # was: torchrun --nnodes 4 a.py", None),
        ("echo run torchrun --nnodes 4", None),
        ("torchrun -m package.train --nnodes 4; deepspeed --module package.train --num_nodes 4", None),
        ("torchrun train.py --standalone --nnodes 1", None),
        ("torchrun --nnodes=$PET_NNODES --node_rank $RANK train.py", None),
        ("torchrun --nnodes=2 --nproc-per-node 4 train.py  # not --standalone", None),
        ("pip install deepspeed --num_nodes 1; accelerate launch train.py", None),
    ],
)
def test_a_launcher_that_does_not_fit_the_job_is_warned_of(loaded, tmp_path, command, warning):
    (tmp_path / "scripts").mkdir()
    (tmp_path / "scripts/run.sh").write_text("# torchrun --standalone\ntorchrun --nnodes 3 train.py\n")
    warnings = loaded(json.dumps({"command": command, "replicas": 2, "gpus": 4})).remarks.warnings
    assert [warning in each for each in warnings] == ([True] if warning else [])


def test_a_launcher_that_would_wait_for_ever_is_refused(refused):
    assert "--nnodes 3 would wait for ever, as the job has 2" in refused(
        "command: torchrun --nnodes=3 a.py", replicas=2
    )


def test_a_job_that_leaves_its_launchers_alone_is_warned_of_lone_copies(loaded):
    (warning,) = loaded("{command: accelerate launch a.py, replicas: 2, conventions: pytorch}").remarks.warnings
    assert "Add `launchers`" in warning


def test_an_elastic_job_waits_for_as_many_tasks_as_its_command_needs(loaded):
    elastic = "elasticPolicy: {minReplicas: 1, maxReplicas: 3}"
    submission = loaded(PYTORCHJOB % (elastic, "", "[torchrun, --nnodes=3, a.py]", "{}"))
    assert roles_of(submission)["worker"]["minReplicas"] == 3
    assert "needs 3 tasks" in submission.remarks.warnings[0]


def test_a_pytorchjobs_tasks_know_their_node_rank(loaded):
    submission = loaded(PYTORCHJOB % ("", MASTER, "[x]", "{}"))
    tasks = [("master", 0), ("worker", 0), ("worker", 2)]
    assert [started(submission, *task)[1]["NODE_RANK"] for task in tasks] == ["0", "1", "3"]


@pytest.mark.parametrize(
    ("limits", "processes"), [("{cpu: 1}", "1"), ("{cpu: 3500m}", "3"), ("{}", "1"), ("{nvidia.com/gpu: 2}", "auto")]
)
def test_torchrun_counts_the_tasks_cpus_and_not_the_hosts(loaded, limits, processes):
    submission = loaded(PYTORCHJOB % ("", MASTER, "[torchrun, a.py]", limits))
    assert started(submission, "worker")[1]["PET_NPROC_PER_NODE"] == processes


def stored(submission):
    return Job(submission.resource | {"status": {}})


def test_a_variable_that_is_added_to_a_job_can_use_those_that_it_has(loaded):
    job = stored(loaded("{command: x, env: {ROOT: $HOME/run, DATA: $ROOT/data}}"))
    variables = started(changed(job, env={"LOG": "$ROOT/log", "ROOT": "$HOME/new"}), "worker", image=IMAGE)[1]
    assert (variables["LOG"], variables["DATA"]) == ("/root/new/log", "/root/new/data")


@pytest.mark.parametrize(("chosen", "used"), [("gpu.txt", "gpu.txt"), ("false", None), (None, "requirements.txt")])
def test_mended_code_keeps_the_users_choice_of_requirements(loaded, tmp_path, chosen, used):
    for folder in (tmp_path, tmp_path / "moved"):
        folder.mkdir(exist_ok=True)
        for name in ("gpu.txt", "requirements.txt"):
            (folder / name).touch()
    job = stored(loaded(json.dumps({"command": "x", "requirements": chosen})))
    for mended in (changed(job, code=folder), changed(stored(like(job)), code=folder)):
        assert mended.requirements == (used and folder / used)
