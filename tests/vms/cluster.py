"""The example inventory, installed on two virtual machines: python -m tests.vms.cluster"""

import hashlib
import json
import shutil
import subprocess
from pathlib import Path

import yaml

from jobkit.client import Client
from jobkit.formats import load
from jobkit_ops.bundle import manifest
from tests.lab.shell import Lab
from tests.support import PROGRAMS, PROJECT, eventually, run
from tests.vm import CLUSTER, SUBNET

HERE = Path(__file__).parent
INVENTORY = CLUSTER.folder / "inventory"
STATE = INVENTORY / "state"
# The storage host is also a worker, as the manual recommends for a small cluster.
HOSTS = {
    "control": {"hosts": {"head": {"ansible_host": f"{SUBNET}.2"}}},
    "workers": {"hosts": {"head": {}, "gpu1": {"ansible_host": f"{SUBNET}.3"}}},
    "storage": {"hosts": {"head": {}}},
}
SITE = [PROGRAMS / "ansible-playbook", "--inventory", INVENTORY, "site.yml"]
PATIENCE_SECONDS = 3600


def _fingerprint():
    """It changes with anything that site.yml would install."""
    sources = [PROJECT / name for name in ("roles", "playbooks", "plugins", "charts", "jobkit_ops")]
    files = [path for folder in (*sources, INVENTORY / "group_vars") for path in sorted(folder.rglob("*"))]
    contents = [path.read_bytes() for path in files if path.is_file() and path.suffix != ".pyc"]
    given = json.dumps([manifest.read(PROJECT / ".bundle")["inputs"], CLUSTER.ports()])
    return hashlib.sha256(b"".join([given.encode(), *contents])).hexdigest()


def install():
    """Runs site.yml, unless the disks already hold what it would install."""
    CLUSTER.up()
    shutil.copytree(PROJECT / "inventories/example/group_vars", INVENTORY / "group_vars", dirs_exist_ok=True)
    shutil.copy(HERE / "settings.yml", INVENTORY / "group_vars/all/vms.yml")
    (INVENTORY / "hosts.yml").write_text(yaml.safe_dump(HOSTS))
    record = CLUSTER.folder / "installed"
    if not record.exists():
        # Ubuntu's installer turns swap on.
        make_swap = "fallocate -l 1G /swap && chmod 600 /swap && mkswap /swap && echo /swap none swap >>/etc/fstab"
        CLUSTER.ssh("gpu1", f"test -e /swap || {{ {make_swap}; }} && swapon --all")
        CLUSTER.ssh("head", f"cat >/run/patience.sh <<'END'\n{(HERE / 'patience.sh').read_text()}END")
        CLUSTER.ssh("head", "systemctl is-active patience || systemd-run --unit=patience --collect sh /run/patience.sh")
    if not record.exists() or record.read_text() != _fingerprint():
        subprocess.run(SITE, cwd=PROJECT, stdin=subprocess.DEVNULL, check=True)
        record.write_text(_fingerprint())


class User(Lab):
    """One user's view of the cluster."""

    def __init__(self, name):
        self.name, self.kubeconfig = name, STATE / f"users/{name}.kubeconfig"
        self.client = Client(str(self.kubeconfig))

    def run(self, *command, **options):
        return run("sh", "-c", f'PATH="{PROGRAMS}:{PROJECT}/.bundle/bin:$PATH" exec "$@"', "sh", *command, **options)

    def admin(self, *words, **options):
        return self.run("kubectl", "--kubeconfig", STATE / "admin.kubeconfig", *words, **options).stdout

    def is_served(self):
        ready = self.admin("get", "nodes,deployments", "--all-namespaces", "--output=json", check=False)
        conditions = [
            each for item in json.loads(ready or "{}").get("items", []) for each in item["status"]["conditions"]
        ]
        healthy = all(each["status"] == "True" for each in conditions if each["type"] in ("Ready", "Available"))
        return conditions and healthy and self.jobkit("ls", ":", check=False).returncode == 0

    def remove_jobs(self):
        if jobs := [job.name for job in self.client.jobs()]:
            self.jobkit("rm", "--force", "--purge", *jobs)

    def serve_files_from(self, host):
        service = (f"--namespace=user-{self.name}", "deployment/jobkit-files")
        place = {"kubernetes.io/hostname": host}
        self.admin("patch", *service, "--patch", json.dumps({"spec": {"template": {"spec": {"nodeSelector": place}}}}))
        self.admin("rollout", "status", *service)
        pods = (service[0], "get", "pods", "--selector=app.kubernetes.io/name=jobkit-files", "--output=name")
        eventually(lambda: len(self.admin(*pods).split()) == 1, "the old service to end", PATIENCE_SECONDS, pause=2)

    def start(self, folder, command, hosts, memory="300Mi", **settings):
        """Submits a gang with one task on each of the hosts, in that order of ranks."""
        # PyTorch's image would take each emulated host many minutes to unpack.
        image = self.admin(
            "-njobkit-system", "get", "deployment/jobkit-scheduler", "-ojsonpath={..containers[0].image}"
        )
        submission = load(folder, command=command, image=image, cpus="0.1", memory=memory, **settings)
        (role,) = submission.resource["spec"]["roles"]
        del role["template"]["spec"]["containers"][0]["resources"]["limits"]["cpu"]
        submission.resource["spec"]["roles"] = roles = [json.loads(json.dumps(role)) | {"name": host} for host in hosts]
        for each in roles:
            each["template"]["spec"]["nodeSelector"] = {"kubernetes.io/hostname": each["name"]}
        return self.client.submit(submission).name

    def until(self, job, condition, what):
        def holds():
            found = self.client.get(job)
            result = condition(found)
            assert result or not found.finished, (
                f"{job} ended before {what}: {found.status}\n{self.log(job, follow=False)}"
            )
            return result and found

        return eventually(holds, what, PATIENCE_SECONDS, pause=2)


if __name__ == "__main__":
    install()
