"""Programs that behave badly, and jobs that should never have been sent."""

import json

import pytest

from jobkit.model import jobs_path
from jobkit.model.job import Job
from tests.lab.faults.arena import NAMESPACE, End
from tests.lab.faults.rounds import rounds


@rounds(4)
def test_a_program_ignores_sigterm(arena, dice, injected, round_):
    arena.trains(job := arena.submit("--deaf", tasks=dice.choice([1, 2]), gpus=4, grace=dice.choice([1, 2, 3])))
    halted = arena.client.halt(job)
    injected("program ignores SIGTERM")
    assert (halted.phase, halted.status.warnings[0].reason) == ("Halted", "GraceExpired")
    arena.client.resume(job)
    arena.trains(job, attempt=2)
    arena.settle()


@rounds(4)
def test_a_program_dies_in_the_middle_of_a_save(arena, dice, injected, round_):
    deaths, survives = dice.randint(1, 3), round_ != 3
    submission = arena.prepare(
        "--die-saving", deaths, tasks=dice.choice([1, 2]), gpus=2, retries=deaths - (not survives)
    )
    arena.ends[submission.resource["metadata"]["name"]] = (
        End(retries=deaths) if survives else End("Failed", "Error", deaths - 1)
    )
    job = arena.accept(arena.client.submit(submission))
    arena.trains(job, attempt=deaths + 1) if survives else arena.reaches(job, "Failed")
    for _ in range(deaths):
        injected("program dies mid-save")
    arena.settle()
    assert len(list(arena.folder(job).glob("checkpoints/.partial-*"))) == (not survives)


@rounds(2, quick=0)
def test_a_program_prints_gigabytes(arena, injected, round_):
    loud, quiet = arena.submit("--print-mib", 2048 << round_), arena.submit(gpus=1)
    injected("program prints gigabytes")
    arena.trains(quiet)
    arena.trains(loud)
    arena.settle()
    log = (arena.folder(loud) / "logs/1/worker-0.log").read_text()
    limit = arena.client.cluster()["logLimitMiB"] << 20
    assert limit * 0.99 < len(log) < limit * 1.1
    assert "bytes are left out" in log
    assert log.splitlines()[-1].startswith("stopped after step")


def container(role):
    return role["template"]["spec"]["containers"][0]


def many_variables(kib):
    return lambda role: container(role).update(env=[{"name": f"V{n}", "value": "x" * 1000} for n in range(kib)])


def thousands_of_tasks(role):
    role.update(replicas=4096, gang=False)
    container(role)["resources"]["limits"]["nvidia.com/gpu"] = "4"


# What is done to a good job's role -> the phase or the reason that it must reach.
BAD_JOBS = {
    "no quantity": (lambda role: container(role).update(resources={"requests": {"cpu": "lots"}}), "InvalidTemplate"),
    "a list for resources": (lambda role: container(role).update(resources=[1]), "InvalidTemplate"),
    "text for variables": (lambda role: container(role).update(env="A=1"), "InvalidTemplate"),
    "a mount of nothing": (lambda role: container(role).update(volumeMounts=[{}, 7]), "InvalidTemplate"),
    "no image name": (lambda role: container(role).update(image="@@ ::"), "Failed"),
    "endless memory": (lambda role: container(role).update(resources={"requests": {"memory": "9e999"}}), "TooLarge"),
    "a gang of thousands": (lambda role: role.update(replicas=4096), "TooLarge"),
    "thousands one by one": (thousands_of_tasks, "NoRoom"),
    "thousands of big pods": (lambda role: [thousands_of_tasks(role), many_variables(100)(role)], "InvalidTemplate"),
    "over a megabyte": (many_variables(1200), "InvalidTemplate"),
}
QUICK = ("text for variables", "over a megabyte")


@pytest.mark.parametrize(
    "kind", [pytest.param(kind, marks=[pytest.mark.slow] * (kind not in QUICK)) for kind in BAD_JOBS]
)
def test_a_bad_job_from_kubectl_stalls_no_other(arena, injected, kind):
    spoil, state = BAD_JOBS[kind]
    main = {"name": "main", "command": ["sleep", "1000"], "resources": {"limits": {"nvidia.com/gpu": "1"}}}
    role = {"name": "worker", "template": {"spec": {"containers": [main]}}}
    spoil(role)
    spec = {"roles": [role], "priority": 1000, "preempt": False}
    resource = {"apiVersion": "jobkit.dev/v1", "kind": "TrainingJob", "metadata": {"name": "bad"}, "spec": spec}
    arena.trains(before := arena.submit(gpus=1))
    arena.lab.run("kubectl", "create", "--filename=-", stdin=json.dumps(resource))
    injected("malformed or enormous job")
    try:

        def reached():
            bad = Job(arena.referee.jobs.get("bad", {}))
            return state in (bad.phase, bad.status.reason)

        arena.until(reached, f"the bad job to be {state}")
        # One that is merely large has every right to the GPUs.
        after = arena.submit(gpus=0 if state == "NoRoom" else 2)
        arena.trains(after)
        arena.finish(before, after)
        arena.reaches(before, "Succeeded")
        arena.reaches(after, "Succeeded")
    finally:
        arena.admin.call("DELETE", f"{jobs_path(NAMESPACE)}/bad")
    arena.settle()
