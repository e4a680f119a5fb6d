"""The API server, the registry and the shared volume fail under running jobs."""

import time

import pytest

from jobkit.errors import Unavailable
from jobkit_ops.bundle import manifest
from tests.lab.faults import hosts
from tests.lab.faults.arena import WORKERS, End
from tests.lab.faults.rounds import rounds
from tests.support import PROJECT, refusal

OUTAGE_SECONDS = 60


@pytest.mark.slow
def test_training_goes_on_while_the_api_server_is_down_for_a_minute(arena, injected):
    gang, ending = arena.submit(tasks=2, gpus=3), arena.submit(gpus=1)
    arena.trains(gang)
    arena.trains(ending)
    arena.reaches(waiting := arena.submit(tasks=2, gpus=1), "NoRoom")

    def is_down():
        try:
            arena.admin.call("GET", "/version")
        except Unavailable:
            return True
        return False

    with hosts.api_server_down(arena):
        arena.until(is_down, "the API server to stop")
        injected("API server down for a minute")
        arena.finish(ending)
        back = time.monotonic() + OUTAGE_SECONDS
        while time.monotonic() < back:
            arena.trains(gang)
    arena.trains(waiting)
    assert [arena.job(name).status.attempt for name in (gang, ending, waiting)] == [1, 1, 1]
    arena.settle()


@rounds(2, quick=0)
def test_jobs_wait_for_a_registry_that_is_down(arena, injected, round_):
    tag = manifest.read(PROJECT / ".bundle")["images"]["pytorch"]["tag"]
    running, halted = arena.submit(gpus=1), arena.prepare(gpus=1)
    halted.resource["spec"]["roles"][0]["template"]["spec"]["containers"][0]["imagePullPolicy"] = "Always"
    arena.trains(halted := arena.accept(arena.client.submit(halted)))
    arena.client.halt(halted)
    with hosts.registry_down(arena):
        injected("registry down")
        new = arena.submit(gpus=1, image=f"{arena.client.cluster()['registry']['host']}/platform/pytorch:{tag}")
        arena.client.resume(halted)
        arena.reaches(new, "RegistryUnavailable")
        arena.reaches(halted, "ImagePull")
        arena.trains(running)
    arena.settle()


@pytest.mark.parametrize("version", [":nowhere", pytest.param("@sha256:" + "0" * 64, marks=pytest.mark.slow)])
def test_an_image_that_does_not_exist_fails_at_once_and_frees_its_gpus(arena, injected, version):
    image = arena.client.cluster()["registry"]["host"] + "/platform/pause" + version
    submission = arena.prepare(tasks=2, gpus=4, image=image, retries=3)
    arena.ends[submission.resource["metadata"]["name"]] = End("Failed", "ImagePull")
    arena.accept(arena.client.submit(submission))
    injected("image does not exist")
    arena.settle()


@rounds(2, quick=0)
def test_a_job_waits_out_a_full_volume_and_keeps_its_checkpoint(arena, dice, injected, round_):
    host = dice.choice(WORKERS)
    submission = arena.prepare(gpus=1, on=host)
    submission.resource["spec"]["suspend"] = True
    job = arena.accept(arena.client.submit(submission))
    folder = arena.volume_on_hosts / arena.job(job).folder
    with hosts.small_disk(arena, host, folder):
        arena.client.resume(job)
        arena.trains(job)
        with hosts.kept_full(host, folder):
            injected("volume full")
            arena.reaches(job, "VolumeUnavailable")
            if round_:
                arena.until(lambda: arena.job(job).status.attempt > 1, "a start on the full volume")
                arena.until(lambda: arena.job(job).phase == "Queued", "it to wait again")
            assert "volume is full" in arena.job(job).status.message
        arena.trains(job, attempt=2)
        arena.finish(job)
        arena.reaches(job, "Succeeded")
    arena.settle()


@pytest.mark.slow
def test_an_upload_to_a_full_volume_is_refused_and_leaves_no_job(arena, injected, tmp_path):
    def restart_the_file_service():
        arena.lab.admin("--namespace=user-demo", "delete", "pods", "--selector=app.kubernetes.io/name=jobkit-files")
        arena.until(lambda: not arena.lab.jobkit("ls", ":", check=False).returncode, "the file service")

    (tmp_path / "weights").write_bytes(bytes(4 << 20))
    try:
        with hosts.small_disk(arena, "control1", arena.volume_on_hosts / ".jobkit/blobs"):
            restart_the_file_service()
            result = arena.lab.jobkit("submit", tmp_path, "--name", "too-much", "--", "true", check=False)
            injected("volume full")
    finally:
        restart_the_file_service()
    assert "your volume is full" in refusal(result)
    assert "too-much" not in arena.referee.incarnations
    arena.settle()


@pytest.mark.slow
def test_a_task_whose_volume_hangs_is_fenced_and_its_gang_goes_on_at_no_cost(arena, injected):
    # The hang takes up to three probes, 15 s, to show, and the peer's crash would then replace its message.
    arena.trains(gang := arena.submit("--peer-seconds=20", tasks=2, gpus=1))
    with hosts.hanging(arena.job(gang)):
        injected("volume hangs")
        arena.until(lambda: arena.job(gang).status.message.startswith("The volume does not answer"), "the hang to show")
        arena.trains(gang, attempt=2)
    assert arena.job(gang).status.attempts[0].reason == "VolumeUnavailable"
    arena.settle()


@rounds(2, quick=0)
def test_a_host_without_the_mount_writes_nothing_to_its_own_disk(arena, dice, injected, round_):
    host = dice.choice(WORKERS)
    with hosts.without_the_mount(arena, host):
        injected("volume gone")
        gang = arena.submit(tasks=2, gpus=4)
        arena.until(lambda: "hostPath type check" in str(arena.client.start_notices(arena.job(gang))), "the refusal")
        assert hosts.on(host, "ls -A /mnt/shared") == ""
        assert arena.journal(gang) == []
    arena.settle()
