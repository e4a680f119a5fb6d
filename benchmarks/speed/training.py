"""On the lab: the steps of the stock fine-tune under jobkit, against the same script in a plain Job."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.speed import plane as bare
from benchmarks.speed.lab import KUBECONFIG, volume_of
from benchmarks.speed.results import Ratio, Result
from jobkit.api import Api
from jobkit.client import Client
from jobkit.formats import load
from jobkit.model import VOLUME_CLAIM, Json
from jobkit.model.job import Job
from jobkit.model.volume import ENVIRONMENTS, INTERNAL, VOLUME
from jobkit_ops import PROJECT
from jobkit_ops.lab.layout import LAB
from jobkit_platform.common.supplies import READ_ONLY_VIEW
from tests.support import eventually

MODEL, NAME, ROUNDS = "sentence-transformers/all-MiniLM-L6-v2", "benchmark-training", 3
# The two sides take turns at every step, so that a slow spell of the machine slows both.
TIMER = """
import os, pathlib, runpy, sys, time, transformers, transformers.trainer
WARM_UP, STEPS = 10, 200
side, other = sys.argv[1:]
folder, seconds = pathlib.Path("/jobkit/benchmark"), []
mine, theirs = (os.open(folder / name, os.O_RDWR) for name in (side, other))

class Turns(transformers.TrainerCallback):
    began = None

    def on_step_begin(self, *_, **__):
        if self.began:
            seconds.append(time.perf_counter() - self.began)
            os.write(theirs, b".")
        os.read(mine, 1)
        self.began = time.perf_counter()

    def on_train_end(self, *_, **__):
        os.write(theirs, b".")
        (folder / f"{side}.seconds").write_text(str(sum(seconds[WARM_UP:]) / len(seconds[WARM_UP:])))

transformers.trainer.DEFAULT_CALLBACKS.append(Turns)
(folder / f"{side}.started").touch()
if side == "ours":
    os.write(mine, b".")
sys.argv = ["train.py", "--steps", str(STEPS)]
runpy.run_path("train.py", run_name="__main__")
"""


def _plain_job(ours: Job, volume: Path) -> Json:
    """It has the same image, packages, weights and sizes, and none of our programs or hooks."""
    job = bare.indexed_job(NAME, 1, 0, ours.status.images["worker"].image, ["python", "timer.py", "bare", "ours"])
    (cache,) = (volume / ours.folder).glob(".huggingface/hub-*")
    variables = {
        "PYTHONPATH": f"{VOLUME}/{ENVIRONMENTS}/{ours.spec.packages['worker']}",
        "HF_HUB_CACHE": f"{VOLUME}/{cache.relative_to(volume)}",
        "HF_HUB_OFFLINE": "1",
        "OMP_NUM_THREADS": "1",
    }
    pod = job["spec"]["template"]["spec"]
    pod["nodeSelector"] = {"kubernetes.io/hostname": ours.status.tasks[0].node}
    pod["volumes"] = [{"name": "volume", "persistentVolumeClaim": {"claimName": VOLUME_CLAIM}}]
    pod["containers"][0] |= {
        "workingDir": f"{VOLUME}/benchmark/code",
        "resources": ours.spec.roles[0].main["resources"],
        "env": [{"name": name, "value": value} for name, value in variables.items()],
        "volumeMounts": [
            {"name": "volume", "mountPath": VOLUME},
            {"name": "volume", "mountPath": READ_ONLY_VIEW, "subPath": INTERNAL},
        ],
    }
    return job


def _round(admin: Api, client: Client, project: Path) -> tuple[float, float]:
    volume = volume_of(admin)
    shutil.rmtree(folder := volume / "benchmark", ignore_errors=True)
    shutil.copytree(project, folder / "code")
    for side in ("ours", "bare"):
        os.mkfifo(folder / side)
    command = ["python", "timer.py", "ours", "bare"]
    client.submit(load(project, name=NAME, command=command, hf=[MODEL], cpus="1", memory="2Gi"))
    try:
        eventually((folder / "ours.started").exists, "its packages to be installed", 900, pause=1)
        admin.call("POST", bare.STOCK_JOBS, _plain_job(client.get(NAME), volume))
        results = [folder / f"{side}.seconds" for side in ("ours", "bare")]
        eventually(lambda: all(it.exists() and it.read_text() for it in results), "both to finish", 900, pause=1)
        admin.call("DELETE", f"{bare.STOCK_JOBS}/{NAME}", propagationPolicy="Background")
    finally:
        client.remove(NAME, force=True, purge=True)
    return float(results[0].read_text()), float(results[1].read_text())


def measure() -> Iterator[Result]:
    admin, client = Api(str(LAB / "admin.kubeconfig")), Client(str(KUBECONFIG))
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(shutil.copytree(PROJECT / "examples/finetune", Path(scratch, "project")))
        (project / "timer.py").write_text(TIMER)
        ours, plain = zip(*(_round(admin, client, project) for _ in range(ROUNDS)), strict=True)
    yield Ratio("A step of the stock fine-tune", list(ours), list(plain), 1.01)
