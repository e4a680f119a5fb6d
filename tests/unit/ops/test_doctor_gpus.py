"""The doctor's trial of GPUs. Its program runs here on CPUs, and NCCL's lines follow the formats in NCCL's source."""

import json
import os
import subprocess

import pytest

from jobkit_ops.cluster.doctor import gpus
from jobkit_ops.cluster.doctor.gpu_results import Run, all_reduce_finding, sum_problems
from tests.api.control_plane import free_ports
from tests.support import run

HOSTS = {"a": 1, "b": 1}
TCP = ["NET/IB : No device found.", "NET/Socket : Using [0]eth0:10.244.1.2<0>", "Using network Socket"]
INFINIBAND = ["NET/IB : Using [0]mlx5_0:1/IB [1]mlx5_1:1/IB [RO]; OOB eth0:10.244.1.2<0>", "Using network IB"]
ROCE = ["NET/IB : Using [0]mlx5_0:1/RoCE [RO]; OOB eth0:10.244.1.2<0>", "Using network IB"]


def printed(*reports, nccl=()):
    lines = [f"host0-0:7:7 [0] NCCL INFO {line}" for line in nccl]
    return "\n".join([*lines, *(f"jobkit-doctor {json.dumps(report)}" for report in reports)])


@pytest.mark.parametrize(
    ("nccl", "have_infiniband", "level", "way"),
    [
        (TCP, False, "ok", "over TCP."),
        (TCP, True, "warning", "over TCP."),
        (INFINIBAND, True, "ok", "over InfiniBand."),
        ([*INFINIBAND, "Channel 00/0 : 0[0] -> 1[0] [send] via NET/IB/0(1)/GDRDMA"], True, "ok", "with GPUDirect."),
        (ROCE, False, "ok", "over RoCE."),
        (["Using network AWS Libfabric"], False, "ok", "over AWS Libfabric."),
    ],
)
def test_the_slowest_rank_and_the_network_are_reported(nccl, have_infiniband, level, way):
    log = printed({"bytes_per_second": 23.5e9}, {"bytes_per_second": 22.25e9}, nccl=nccl * 2)
    finding = all_reduce_finding(HOSTS, Run(log), have_infiniband)
    assert (finding.level, finding.hosts) == (level, ["a", "b"])
    assert "2 GPUs ran at 22.25 GB/s" in finding.message and finding.message.endswith(way)


def test_a_failed_all_reduce_quotes_nccl_and_a_silent_rank_is_a_fault():
    log = "host0-0:7:7 [0] misc/ibvwrap.cc:94 NCCL WARN Call to ibv_reg_mr failed\nChildFailedError: see above"
    assert "ibv_reg_mr failed" in all_reduce_finding(HOSTS, Run(log, "host0-0 failed."), True).message
    assert all_reduce_finding(HOSTS, Run(printed({"bytes_per_second": 1})), False).level == "fault"


@pytest.mark.parametrize(
    ("ended", "level", "text"),
    [
        (Run(printed({"device": "GPU-1", "error": ""})), "fault", "granted 2 GPUs found 1"),
        (Run(printed({"error": ""}, {"device": "GPU-2", "error": "uncorrectable ECC"})), "fault", "GPU-2: uncorrect"),
        (Run("RuntimeError: Error 802: system not yet initialized", "It failed."), "fault", "nvidia-fabricmanager"),
        (Run(gave_way="No room."), "warning", "less busy"),
    ],
)
def test_each_outcome_of_the_sums_has_its_fix(ended, level, text):
    (problem,) = sum_problems("a", 2, ended)
    assert (problem.level, problem.host) == (level, "a")
    assert text in problem.message + problem.fix


def test_many_hosts_are_divided_so_that_each_has_a_peer():
    assert list(map(len, gpus._gangs({f"gpu{number}": 8 for number in range(33)}))) == [17, 16]
    assert gpus._gangs({"a": 1}) == []


@pytest.mark.slow
def test_the_program_adds_up_and_reduces_on_cpus():
    from tests.trainers.environments import pytorch

    program, (port,) = ["python", "-c", gpus.PROGRAM.read_text()], free_ports(1)
    variables = os.environ | {"PATH": f"{pytorch().parent}:{os.environ['PATH']}", "PYTHONDONTWRITEBYTECODE": "1"}
    assert not list(sum_problems("a", 1, Run(run(*program, "sum", "cpu", env=variables).stdout)))
    (problem,) = sum_problems("a", 1, Run(run(*program, "sum", "cuda", env=variables).stdout))
    assert "has a PyTorch without CUDA" in problem.message

    variables |= {"PET_NNODES": "2", "PET_MASTER_ADDR": "127.0.0.1", "PET_MASTER_PORT": str(port)}
    variables |= {"GLOO_SOCKET_IFNAME": "lo"}
    command, hosts = [*gpus.LAUNCHERS["all-reduce"], *program, "all-reduce", "cpu"], {"a": 2, "b": 1}
    shapes = [{"PET_NODE_RANK": str(rank), "PET_NPROC_PER_NODE": str(it)} for rank, it in enumerate(hosts.values())]
    launchers = [subprocess.Popen(command, env=variables | it, stdout=subprocess.PIPE, text=True) for it in shapes]
    finding = all_reduce_finding(hosts, Run("".join(it.communicate()[0] for it in launchers)), False)
    assert (finding.level, "among 3 GPUs" in finding.message) == ("ok", True)
