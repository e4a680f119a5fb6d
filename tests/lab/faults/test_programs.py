"""The platform's other programs are killed while jobs come and go."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests import receivers
from tests.lab.faults.hosts import kill_program
from tests.lab.notifying import HOOKS, allowed, receiving
from tests.lab.portal.visiting import visitor_for
from tests.support import eventually

pytestmark = pytest.mark.slow
PROGRAMS = ("agent", "portal", "accounts", "notifier", "quota", "provisioner")
LONGEST_PAUSE_SECONDS = 4


@contextmanager
def killing(dice, injected):
    """Each program dies twice, in a seeded order. After more, the kubelet would wait long to start it again."""

    def kill_in_turn():
        for program in dice.sample(PROGRAMS, len(PROGRAMS)) + dice.sample(PROGRAMS, len(PROGRAMS)):
            threading.Event().wait(dice.random() * LONGEST_PAUSE_SECONDS)
            kill_program(program, dice)
            injected(f"{program} killed")

    with ThreadPoolExecutor(1) as thread:
        kills = thread.submit(kill_in_turn)
        yield kills
    kills.result()


def all_pods_are_ready(lab):
    """`kubectl wait` fails if a pod goes away meanwhile, as the former scheduler's does after a change of settings."""
    pods = json.loads(lab.admin("--namespace=jobkit-system", "get", "pods", "--output=json"))["items"]
    conditions = [{it["type"]: it["status"] for it in pod["status"].get("conditions", [])} for pod in pods]
    return {it.get("Ready") for it in conditions} == {"True"}


def test_no_job_message_or_session_is_lost_with_them(lab, arena, dice, injected, tmp_path):
    visitor = visitor_for(lab)
    with allowed(lab), receiving(tmp_path):
        lab.jobkit("notify", f"{HOOKS}/token")
        arena.trains(bystander := arena.submit())
        with killing(dice, injected) as kills:
            while not kills.done():
                arena.busy_spell()
        assert arena.job(bystander).status.attempt == 1
        arena.settle()
        succeeded = {f"jobkit: {name} succeeded" for name in arena.ends if arena.job(name).phase == "Succeeded"}

        def titles():
            return {message["title"] for message in receivers.received(tmp_path, "web")}

        eventually(lambda: succeeded <= titles(), "a message for each job", 300, pause=0.5)
    eventually(lambda: bystander in visitor.get("/jobs").words, "the portal to list the jobs", 300, pause=1)
    eventually(lambda: all_pods_are_ready(lab), "the platform's pods to be ready", 300, pause=1)
