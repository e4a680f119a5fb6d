"""These tests need one real GPU, and JOBKIT_GPU_PYTHON: a Python with PyTorch for CUDA. They need no cluster."""

import itertools
import os
from pathlib import Path

import pytest

from tests.gpu.jobs import GpuJob
from tests.trainers.jobs import compare_with_unbroken


@pytest.fixture(scope="session", autouse=True)
def python():
    if not (path := os.environ.get("JOBKIT_GPU_PYTHON")):
        pytest.skip("NOT TESTED: JOBKIT_GPU_PYTHON names no Python with PyTorch for CUDA")
    return Path(path).absolute()


@pytest.fixture
def new_job(tmp_path, python):
    numbers = itertools.count(1)
    return lambda command: GpuJob(tmp_path / f"job-{next(numbers)}", python, command)


@pytest.fixture
def same_as_unbroken(new_job):
    def check(command, places, tasks=1):
        return compare_with_unbroken(lambda: new_job(command), places, ranks=tasks, tasks=tasks)

    return check
