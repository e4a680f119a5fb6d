"""The image that a job with GPUs gets, and its packages. The images' Pythons are not really examined."""

import threading
from unittest.mock import MagicMock

import pytest

from jobkit import client as client_module
from jobkit import formats
from jobkit.client import Client, Job, Progress, Submission, gpu_images
from jobkit.client.submitting import Submitter
from jobkit.errors import InvalidJob
from jobkit.model import elastic
from jobkit_transfer.sending import Sender
from jobkit_transfer.supplies import packages
from tests.support import role, training_job

CPU, CUDA = (f"own.test/{name}@sha256:{digit * 64}" for name, digit in (("cpu", "1"), ("cuda", "2")))


@pytest.fixture
def client(monkeypatch):
    """A job's packages are named after the image that they were chosen for."""
    monkeypatch.setattr(packages.Prober, "examine", lambda self, job, role, image: (image, image))
    monkeypatch.setattr(packages, "send_for_python", lambda *arguments: f"for {arguments[-1]}")
    settings = {"cluster.return_value": {"defaultImage": CPU, "defaultGpuImage": CUDA}}
    return MagicMock(progress=Progress(), **settings, **{"volume.upload_snapshot.return_value": "0" * 64})


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "project").mkdir()
    (folder / "requirements.txt").write_text("small")
    return folder


def stored(gpus):
    resource = training_job("job", role(gpus=gpus), packages={"worker": f"for {CPU}"})
    resource["spec"]["roles"][0]["template"]["spec"]["containers"][0]["image"] = CPU
    return Job(resource | {"status": {"images": {"worker": {"image": CPU}}}})


def image_and_packages(job):
    return job.spec.roles[0].main["image"], *job.spec.packages.values()


@pytest.mark.parametrize(("gpus", "image"), [(0, CPU), (1, CUDA)])
def test_a_new_job(client, project, gpus, image):
    submission = formats.load(project, command="train", gpus=gpus)
    Sender(client).send(job := submission.new_job(), submission)
    assert image_and_packages(job) == (image, f"for {image}")


def test_a_resume_with_gpus_needs_the_requirements_again(client, project):
    def resume(**flags):
        changes, job = formats.changed(stored(0), gpus=1, **flags), stored(0)
        job.spec = changes.new_job().spec
        gpu_images.for_resume(client, job, changes)
        Sender(client).send(job, changes)
        return job

    with pytest.raises(InvalidJob, match="Add --code"):
        resume()
    assert image_and_packages(resume(code=project)) == (CUDA, f"for {CUDA}")


def test_a_copy_moves_only_with_its_requirements(client, project):
    client.progress = MagicMock()
    assert image_and_packages(gpu_images.for_copy(client, formats.like(stored(1))).new_job()) == (CPU, f"for {CPU}")
    assert "name the project's folder too" in client.progress.note.call_args.args[0]
    submission = gpu_images.for_copy(client, formats.like(stored(1), code=project))
    Sender(client).send(job := submission.new_job(), submission)
    assert image_and_packages(job) == (CUDA, f"for {CUDA}")


def test_a_copy_whose_requirements_added_nothing_moves_at_once(client):
    (job := stored(0)).spec.packages = {}
    assert image_and_packages(gpu_images.for_copy(client, formats.like(job, gpus=1)).new_job()) == (CUDA,)


@pytest.mark.parametrize(("gpus", "image"), [(0, CPU), (1, CUDA)])
def test_an_elastic_job(client, gpus, image):
    client.cluster.return_value = {"elasticImage": CPU, "elasticGpuImage": CUDA}
    client.find.return_value = client.has_pipeline.return_value = None
    client.api.call_with_retries.side_effect = lambda method, path, resource, **_: resource
    resource = {"apiVersion": elastic.API_VERSION, "kind": elastic.KIND, "metadata": {"name": "job"}}
    submission = Submission(resource | {"spec": {"template": role(gpus=gpus)["template"]}})
    assert Submitter(client, Sender(client)).submit(submission).spec.roles[0].main["image"] == image


def test_the_latest_attempts_warning_is_read_unless_the_volume_hangs(cluster, monkeypatch):
    job = Job(training_job("job", role(gpus=1)) | {"status": {"attempt": 2}})
    (folder := cluster.root / job.folder).mkdir(parents=True)
    (folder / ".gpu-warning-1").write_text("mended since")
    monkeypatch.setattr(client_module, "GPU_WARNING_SECONDS", 60)
    assert Client.gpu_warning(cluster, job) is None
    (folder / ".gpu-warning-2").write_text("no CUDA")
    assert Client.gpu_warning(cluster, job) == "no CUDA"
    monkeypatch.setattr(client_module, "GPU_WARNING_SECONDS", 0.01)
    over = threading.Event()
    monkeypatch.setattr(cluster.volume, "read", lambda _: over.wait(60) or b"late")
    assert Client.gpu_warning(cluster, job) is None
    over.set()
