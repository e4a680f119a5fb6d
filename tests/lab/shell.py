"""The lab, used as `. .lab/env` lets a person use it."""

import json
import re
import subprocess
from contextlib import contextmanager

from jobkit.client import Client
from jobkit_ops.lab.layout import LAB, SSH_CONFIG
from tests.support import PROGRAMS, eventually, run

# Whether a task says this depends on the machine's speed alone.
SLOW_PEER = re.compile(r"jobkit: waiting for .* to start")


class Lab:
    def __init__(self, user="demo"):
        assert (LAB / "users").exists(), "The lab is not up. Run `make test-lab`, or `make demo` first."
        self.kubeconfig = LAB / f"users/{user}.kubeconfig"
        self.client = Client(str(self.kubeconfig))
        self.submitted = set()

    def run(self, *command, **options):
        return run("sh", "-c", '. "$0" && exec "$@"', LAB / "env", *command, **options)

    def jobkit(self, *words, **options):
        result = self.run("jobkit", "--kubeconfig", self.kubeconfig, *words, **options)
        if words[:1] == ("submit",):
            self.submitted.update(result.stdout.split())
        return result

    def submit(self, *words):
        (name,) = self.jobkit("submit", *words).stdout.split()
        return name

    def admin(self, *words):
        return self.run("kubectl", "--kubeconfig", LAB / "admin.kubeconfig", *words).stdout

    def ssh(self, host, script, **options):
        return run("ssh", "-F", SSH_CONFIG, host, script, **options).stdout

    def site(self, *words, check=True, **variables):
        """Runs site.yml. The result's `changed` is the number of changes on each host."""
        result = self.run("ansible-playbook", "site.yml", "--extra-vars", json.dumps(variables), *words, check=check)
        result.changed = {
            host: int(n) for host, n in re.findall(r"^(\S+) +: ok=\d+ +changed=(\d+)", result.stdout, re.M)
        }
        return result

    def log(self, job, **selection):
        lines = (line.text for line in self.client.logs(job, **selection))
        return "\n".join(line for line in lines if not SLOW_PEER.fullmatch(line))

    def once_it_says(self, job, text, times=1, **selection):
        def said():
            finished = self.client.get(job).finished
            started = self.client.get(job).status.attempt >= selection.get("attempt", 1)
            log = self.log(job, follow=False, **selection) if started else ""
            assert log.count(text) >= times or not finished, f"{job} ended without saying {text!r}:\n{log}"
            return log.count(text) >= times

        eventually(said, f"{job} to say {text!r}", 300, pause=0.5)

    def containers(self, job):
        """Gives what a restart would change. Readiness is left out, since the first probe comes after the start."""
        statuses = (status for pod in self.pods(job) for status in pod["status"]["containerStatuses"])
        return [(status["containerID"], status["restartCount"], status["state"]) for status in statuses]

    def pods(self, job):
        return json.loads(self.run("kubectl", "get", "pods", "-l", f"jobkit.dev/job={job}", "-o", "json").stdout)[
            "items"
        ]


@contextmanager
def link(*words):
    command = [PROGRAMS / "jobkit", "--kubeconfig", LAB / "users/demo.kubeconfig", *words]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            assert url.startswith("http://127.0.0.1:")
            yield url
        finally:
            process.terminate()
