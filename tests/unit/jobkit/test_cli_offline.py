"""The CLI with no cluster."""

import json
import socket
import sys

import pytest

from tests.support import PROGRAMS, refusal, run


def jobkit(*words, **environment):
    return run(PROGRAMS / "jobkit", *words, check=False, env={"KUBECONFIG": "/nowhere", **environment})


def test_a_dry_run_prints_the_job_and_keeps_the_commands_own_flags():
    result = jobkit(
        "submit", "examples/ddp", "--gpus", "2", "--dry-run", "-o", "json", "--", "python", "-u", "--gpus", "9"
    )
    (worker,) = json.loads(result.stdout)["spec"]["roles"]
    (container,) = worker["template"]["spec"]["containers"]
    assert (worker["name"], worker["replicas"]) == ("worker", 2)
    assert container["resources"]["limits"]["nvidia.com/gpu"] == "2"
    assert container["command"] == ["python", "-u", "--gpus", "9"]


@pytest.mark.parametrize("words", [["--help"], ["submit", "examples/ddp", "--dry-run"]])
def test_help_and_dry_runs_import_nothing_that_only_requests_need(words):
    imports = run(sys.executable, "-X", "importtime", PROGRAMS / "jobkit", *words).stderr
    assert "typer" in imports
    assert "kubernetes" not in imports
    assert "tenacity" not in imports


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("submit nowhere -- a", "nowhere does not exist"),
        ("submit examples/ddp/train.py", "jobkit submit examples/ddp -- python train.py"),
        ("submit examples/ddp --memory lots", "--memory: 'lots' is not an amount of memory"),
        ("submit examples/ddp --time-limit soon", "--time-limit: 'soon' is not a length of time"),
        ("submit examples/ddp --replicas 0", "--replicas"),
        ("submit examples/ddp --name My_Job", "such as 'my-job'"),
        ("submit examples/ddp --env A", "A=VALUE"),
        ("submit examples/ddp --gpu 1", "--gpus"),
        ("submit examples/ddp python train.py --lr 1", "Your program's options go after --"),
        ("submit examples/ddp python train.py", "as in `-- python train.py`"),
        ("submit examples/ddp --sweep lr=1 2 -- a", "2 belongs to no flag"),
        ("submit a.sbatch --nodes=4", "--sbatch=--nodes=4"),
        ("resume job -- python a.py", "jobkit submit --from job -- python a.py"),
        ("halt job --grace long", "--grace: 'long' is not"),
        ("ls", "Set KUBECONFIG"),
    ],
)
def test_bad_input_gets_the_cause_and_the_fix(words, message):
    assert message in refusal(jobkit(*words.split()))


@pytest.mark.parametrize(("flags", "name"), [([], "{{lr}}"), ([], "{{element}}"), (["--array=0-1"], "{{index}}")])
def test_a_placeholder_that_nothing_fills_is_pointed_out(flags, name):
    assert f"{name} is not swept" in jobkit("submit", "--no-code", "--dry-run", *flags, "--", "echo", name).stderr


def test_an_unreachable_cluster_is_named(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = f"https://127.0.0.1:{closed.getsockname()[1]}"
        kubeconfig = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            "clusters": [{"name": "c", "cluster": {"server": server}}],
        }
        (tmp_path / "config").write_text(json.dumps(kubeconfig))
        assert f"Cannot reach the cluster at {server}" in refusal(jobkit("ls", KUBECONFIG=str(tmp_path / "config")))


def test_commands_complete_in_a_shell():
    result = jobkit(_JOBKIT_COMPLETE="complete_bash", COMP_WORDS="jobkit re", COMP_CWORD="1")
    assert result.stdout.split() == ["resume"]
