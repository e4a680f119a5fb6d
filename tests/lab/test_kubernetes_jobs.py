"""MPIJobs with Debian's Open MPI, and TrainJobs, Jobs and Volcano's Jobs with PyTorch."""

import re
import shutil

import pytest

from tests import debian_roots
from tests.lab.test_slurm import succeeds
from tests.support import PROJECT

pytestmark = pytest.mark.slow
MPI, LINE = PROJECT / "examples/mpi", PROJECT / "examples/pytorchjob"
TRAINJOB = """
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata: {name: line}
spec:
  runtimeRef: {name: torch-distributed}
  trainer: {numNodes: 2, command: [torchrun, train.py]}
"""
INDEXED = """
apiVersion: batch/v1
kind: Job
metadata: {name: line}
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 0
  template:
    spec:
      subdomain: peers
      restartPolicy: Never
      containers:
        - name: main
          command: [torchrun, --nnodes=2, --node_rank=$(JOB_COMPLETION_INDEX), --master_addr=line-0.peers, train.py]
"""
VOLCANO = """
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: line}
spec:
  plugins: {pytorch: [--master=master, --worker=worker, --port=23456]}
  tasks:
    - name: master
      replicas: 1
      template: &template
        spec:
          containers:
            - {name: main, command: [sh, -c, "grep worker-0 /etc/volcano/worker.host && python train.py"]}
    - {name: worker, replicas: 1, template: *template}
"""
SHARDS = """
apiVersion: batch/v1
kind: Job
metadata: {name: shards}
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 2
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, command: [echo, shard, $(JOB_COMPLETION_INDEX)]}]
"""
FFDL = """
name: sums
learners: 2
cpus: 0.5
framework: {name: horovod, version: latest, command: python3 sums.py}
"""


@pytest.fixture(scope="module")
def open_mpi(running_lab, tmp_path_factory):
    """The image has no sshd."""
    shutil.copy(debian_roots.open_mpi(), folder := tmp_path_factory.mktemp("open-mpi"))
    account = "RUN useradd --create-home --uid 1000 trainer && rm -f /usr/sbin/sshd"
    (folder / "Dockerfile").write_text(f"FROM scratch\nADD root.tar /\n{account}\n")
    job = running_lab.submit(folder, "--", "mpirun", "--version")
    assert "Open MPI" in succeeds(running_lab, job)
    image = running_lab.client.get(job).spec.roles[0].main["image"]
    running_lab.jobkit("rm", "--purge", job)
    return image


@pytest.mark.parametrize("kind", ["v2beta1", "v1", "FfDL"])
def test_open_mpis_ranks_add_up_across_two_tasks_and_save_in_a_halt(lab, open_mpi, tmp_path, kind):
    text = FFDL if kind == "FfDL" else (MPI / "mpijob.yaml").read_text().replace("v2beta1", kind)
    if kind == "v1":  # Its workers have no command, and most of its images run as root.
        text = re.sub(r".*(sshd|runAsUser).*\n", "", text).replace("[mpirun,", "[mpirun, --allow-run-as-root,")
    (tmp_path / "job").write_text(text)
    job = lab.submit(tmp_path / "job", MPI, "--image", open_mpi)
    lab.once_it_says(job, "sum 3;", 10)
    lab.jobkit("halt", job)
    assert (lab.client.get(job).phase, "step 79 " in lab.log(job)) == ("Halted", False)
    lab.jobkit("resume", job)
    log, role = succeeds(lab, job), "learner" if kind == "FfDL" else "worker"
    for rank in (0, 1):
        assert re.findall(rf"rank {rank} on {role}-{rank} step (\d+) sum 3;", log) == list(map(str, range(80)))


def test_a_rank_that_ends_without_finalizing_neither_cuts_anothers_save_nor_holds_up_the_halt(lab, open_mpi, tmp_path):
    project = shutil.copytree(MPI, tmp_path / "project")
    with (project / "sums.py").open("a") as program:
        program.write("if world.rank == 0:\n    signal.raise_signal(signal.SIGKILL)\n")
    job = lab.submit(project, "--image", open_mpi, "--grace", "1h")
    lab.once_it_says(job, "sum 3;", 10)
    # One kubelet may be well ahead of the others.
    lab.jobkit("exec", job, "--task", "worker-1", "--", "sh", "-c", "kill -TERM 1")
    lab.jobkit("halt", job)
    lab.jobkit("cp", f"{job}:code", saved := tmp_path / "saved")
    assert (saved / "step-of-0").read_text() == (saved / "step-of-1").read_text()


@pytest.mark.parametrize("text", [TRAINJOB, INDEXED, VOLCANO], ids=["TrainJob", "Job", "Volcano"])
def test_two_tasks_train_together(lab, tmp_path, text):
    (tmp_path / "job").write_text(text)
    log = succeeds(lab, lab.submit(tmp_path / "job", LINE))
    assert sorted(re.findall(r"rank (\d) of 2 found y = 3.00x \+ 1.00", log)) == ["0", "1"]


def test_an_indexed_job_whose_pods_do_not_meet_is_an_array(lab, tmp_path):
    (tmp_path / "job").write_text(SHARDS)
    assert sorted(succeeds(lab, lab.submit(tmp_path / "job")).splitlines()) == ["shard 0", "shard 1", "shard 2"]
