"""Debian's Slurm, in namespaces of its own, judges what a script does on the lab."""

import subprocess
from pathlib import Path

import pytest

from jobkit.formats import load
from jobkit_slurm.records import records_of
from tests import debian_roots
from tests.lab.real_slurm.scripts import CASES, SHOW
from tests.support import eventually, run

pytestmark = pytest.mark.slow
NAMESPACES = ("--mount", "--net", "--uts", "--ipc", "--pid")


class Slurm:
    def __init__(self, root, first_process):
        self.work, self._pid = root / "work", first_process

    def run(self, *command):
        enter = ["nsenter", f"--target={self._pid}", *NAMESPACES, "--root", f"--wd={self.work}"]
        return run(*enter, "env", "-i", "PATH=/usr/bin", "sh", "-c", 'cd /work; exec "$@"', "sh", *command, check=False)

    def outcome(self, text):
        (self.work / "show.sh").write_text(SHOW)
        (self.work / "job").write_text(text)
        result = self.run("sbatch", "--parsable", "--wait", "job")
        assert result.stdout, result.stderr
        outputs = self.work.glob(f"slurm-{result.stdout.strip()}*.out")
        return result.returncode, sorted(line for path in outputs for line in path.read_text().splitlines())


@pytest.fixture(scope="module")
def slurm(running_lab, tmp_path_factory):
    run("tar", "-xf", debian_roots.slurm(), "-C", root := tmp_path_factory.mktemp("slurm"))
    boot = ["unshare", *NAMESPACES, "--fork", "--kill-child", "sh", Path(__file__).parent / "real_slurm/boot.sh", root]
    with subprocess.Popen(boot) as process:
        try:
            eventually((root / "run/node-1.pid").exists, "Slurm to start")
            judge = Slurm(root, Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().strip())
            eventually(lambda: judge.run("sinfo", "-ho", "%D %T").stdout == "2 idle\n", "Slurm's nodes", pause=1)
            yield judge
        finally:
            process.kill()


@pytest.mark.parametrize("case", CASES)
def test_each_rank_has_the_same_place_variables_and_outcome(lab, slurm, tmp_path, monkeypatch, case):
    text = "#!/bin/bash\n#SBATCH -p main\n#SBATCH {}\n{}\n".format(*CASES[case])
    (tmp_path / "show.sh").write_text(SHOW)
    (tmp_path / "job").write_text(text)
    monkeypatch.chdir(tmp_path)
    job = lab.client.submit(load("job"))
    code, printed = slurm.outcome(text)
    if "--gpus-per-task=2" in text:  # Slurm's manual promises this variable, and 24.11 leaves it out.
        printed = [line.replace(" GPUS_PER_TASK= ", " GPUS_PER_TASK=2 ") for line in printed]
    job = lab.client.wait(job.name, timeout=120)
    lab.jobkit("cp", f"{job.name}:code", results := tmp_path / "results")
    lines = sorted(line for path in results.glob("slurm-*.out") for line in path.read_text().splitlines())
    assert printed or code
    assert (max(record.exit_code for record in records_of(job)), lines) == (code, printed)
