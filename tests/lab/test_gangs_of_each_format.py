"""The tasks of each Kubernetes format find each other by what its own operator would tell them.

The programs only use sockets and SSH, to be quick. The slow tests run the same formats with their real frameworks.
"""

import re

import pytest

from tests.lab.test_kubernetes_jobs import INDEXED, TRAINJOB, VOLCANO
from tests.lab.test_slurm import succeeds
from tests.support import PROJECT

pytestmark = pytest.mark.side_by_side
MEET = """
import json, os, socket, time
env = os.environ
rank, host, port = %s
if int(rank) == 0:
    server = socket.create_server(("", int(port)))
    peer, _ = server.accept()
    print("heard", peer.recv(99).decode(), flush=True)
    peer.close()
else:
    while (peer := socket.socket()).connect_ex((host, int(port))):
        time.sleep(0.1)
    peer.sendall(f"rank {rank}".encode())
    peer.recv(1)
"""
TFJOB = """
apiVersion: kubeflow.org/v1
kind: TFJob
metadata: {name: strokes}
spec:
  tfReplicaSpecs:
    Worker:
      replicas: 2
      template: {spec: {containers: [{name: tensorflow, command: [python, train.py]}]}}
"""
FORMATS = {
    "TFJob": (TFJOB, "(it := json.loads(env['TF_CONFIG']))['task']['index'], *it['cluster']['worker'][0].split(':')"),
    "TrainJob": (
        TRAINJOB.replace("torchrun", "python"),
        "env['PET_NODE_RANK'], env['PET_MASTER_ADDR'], env['PET_MASTER_PORT']",
    ),
    "Volcano": (VOLCANO, "env['RANK'], env['MASTER_ADDR'], env['MASTER_PORT']"),
    "Job": (
        INDEXED.replace("torchrun,", "python, train.py,"),
        "env['JOB_COMPLETION_INDEX'], 'line-0.peers', 29500",
    ),
}


@pytest.mark.parametrize("kind", FORMATS)
def test_the_second_task_reaches_the_first(lab, tmp_path, kind):
    text, where = FORMATS[kind]
    (tmp_path / "job.yaml").write_text(text)
    (tmp_path / "train.py").write_text(MEET % where)
    assert "heard rank 1" in succeeds(lab, lab.submit(tmp_path / "job.yaml", tmp_path, "--cpus", "0.2"))


def test_an_mpijobs_launcher_runs_a_command_on_each_host_of_its_hostfile(lab, tmp_path):
    (tmp_path / "launch.sh").write_text('while read host slots; do ssh -n "$host" hostname; done </etc/mpi/hostfile')
    text = re.sub(".*runAsUser.*\n", "", (PROJECT / "examples/mpi/mpijob.yaml").read_text())
    (tmp_path / "job.yaml").write_text(text.replace("mpirun, python3, sums.py", "sh, -e, launch.sh"))
    image = lab.client.cluster()["defaultImage"]
    job = lab.submit(tmp_path / "job.yaml", tmp_path, "--image", image, "--cpus", "0.2")
    succeeds(lab, job)
    assert lab.log(job, task="launcher").split() == ["worker-0", "worker-1"]
