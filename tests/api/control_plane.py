"""A real etcd and API server on loopback, with the scheduler's chart installed and Node objects for hosts.

There are no kubelets. The tests end containers by writing pod statuses, as a kubelet would.
"""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress

from jobkit.api import Api
from jobkit.errors import Forbidden, JobkitError, NotFound
from jobkit.model.reports import CONFIG_MAPS
from jobkit_ops.bundle import debian, packages_source
from jobkit_ops.users import grants
from tests.support import PROJECT, eventually, run

NAMESPACE, GUEST_NAMESPACE = "user-demo", "user-guest"
PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"
REGISTRY = "registry.test:5000"
# demo may use every virtual cluster, and guest only default and nlp.
USERS = {
    "users": [{"name": "demo", "groups": ["admins"]}, {"name": "guest", "groups": ["nlp"]}],
    "groups": [{"name": "admins", "admin": True}, {"name": "nlp", "virtual_clusters": ["nlp"]}],
    "volumes": [],
    "grouplist_file": "",
    "volumes_dir": "/mnt/shared/jobkit-volumes",
    "virtual_clusters": None,
}
DEFAULT_IMAGE = "images.test/default@sha256:" + "0" * 64


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


class ControlPlane:
    def __init__(self, folder, **settings):
        """`settings` are more for the scheduler's chart to publish."""
        self.folder, self.tools, self._settings = folder, packages_source.tools(), settings
        self.values = {"image": "unused"}
        self.scheduler_variables, self._processes = {}, []
        self._etcd_port, self._peer_port, self._port, metrics_port = free_ports(4)
        self.metrics_address = f"127.0.0.1:{metrics_port}"
        self.etcd = f"http://127.0.0.1:{self._etcd_port}"
        self.kubeconfig = self.kubeconfig_for("admin")
        self.scheduler = None

    def kubeconfig_for(self, token, namespace=NAMESPACE):
        cluster = {"server": f"https://127.0.0.1:{self._port}", "certificate-authority": f"{self.folder}/apiserver.crt"}
        path = self.folder / f"{token[-16:]}.kubeconfig"
        document = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u", "namespace": namespace}}],
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": {"token": token}}],
        }
        path.write_text(json.dumps(document))
        return str(path)

    def spawn(self, name, *command, **environment):
        with (self.folder / f"{name}.log").open("a") as log:
            process = subprocess.Popen(command, stdout=log, stderr=log, env={**os.environ, **environment}, cwd=PROJECT)
        self._processes.append(process)
        return process

    def tool(self, name, *arguments, **options):
        return run(self.tools / name, "--kubeconfig", self.kubeconfig, *arguments, **options)

    def kubectl_as(self, user, *arguments, **options):
        """The result's `refusal` is what kubectl said if it failed, and otherwise empty."""
        kubeconfig = {"demo": self.user_kubeconfig, "guest": self.guest_kubeconfig}[user]
        flags = [f"--kubeconfig={kubeconfig}", f"--cache-dir={self.folder}/cache"]
        result = run(self.tools / "kubectl", *flags, *arguments, check=False, **options)
        result.refusal = result.stderr if result.returncode else ""
        return result

    def start_bare(self):
        """With nothing of ours installed."""
        folder, etcd = self.folder, self.etcd
        debian.unpack(debian.gathered(), "etcd", folder)
        listen = [f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}"]
        listen.append(f"--listen-peer-urls=http://127.0.0.1:{self._peer_port}")
        self.spawn("etcd", folder / "usr/bin/etcd", f"--data-dir={folder}/etcd", "--unsafe-no-fsync", *listen)
        run("openssl", "genrsa", "-out", folder / "accounts.key", "2048")
        (folder / "tokens.csv").write_text('admin,admin,1,"system:masters"\n')
        self.start_api_server()

    def start(self):
        self.start_bare()
        self._install()
        self.start_scheduler()
        eventually(lambda: "jobkit-usage" in str(self.api.call("GET", CONFIG_MAPS)), "the scheduler's reports")

    def api_server_command(self):
        return [self.tools / "kube-apiserver"]

    def start_api_server(self):
        folder = self.folder
        self.api_server = self.spawn(
            "api-server",
            *self.api_server_command(),
            f"--etcd-servers={self.etcd}",
            f"--secure-port={self._port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--cert-dir={folder}",
            f"--token-auth-file={folder}/tokens.csv",
            "--authorization-mode=RBAC",
            "--allow-privileged=true",
            "--service-account-issuer=test",
            f"--service-account-key-file={folder}/accounts.key",
            f"--service-account-signing-key-file={folder}/accounts.key",
            # No controller runs here to take their taints and finalizers off again.
            "--disable-admission-plugins=TaintNodesByCondition,StorageObjectInUseProtection",
        )
        eventually(self._is_ready, "the API server")

    def _is_ready(self):
        with suppress(JobkitError):
            self.api = Api(self.kubeconfig)
            return self.api.send("GET", "/readyz").read() == b"ok"
        return False

    def install(self, chart, values, **options):
        place = ["--install", "--namespace=jobkit-system", "--create-namespace", "--values=-"]
        return self.tool("helm", "upgrade", chart, f"charts/{chart}", *place, stdin=json.dumps(values), **options)

    def set_users(self, check=True, password=lambda _: "x" * 20, **inventory):
        """Install the users' chart from USERS, with the parts given here replaced."""
        plan = grants.plan(USERS | inventory)
        assert not plan["problems"]
        values = {"image": "unused", "storageClass": "none", "closedPorts": [111, 2049]}
        values |= {
            "users": plan["users"],
            "volumes": plan["volumes"],
            "roster": plan["roster"],
            "secrets": {name: password(name) for name in plan["users"]},
        }
        return self.install("users", values, check=check)

    def sign_in(self, namespace, account="jobkit-user"):
        """A new kubeconfig. With no controller to fill in the chart's Secret, its token is asked for directly."""
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        token = self.api.call("POST", path, {"spec": {"expirationSeconds": 7200}})["status"]["token"]
        return self.kubeconfig_for(token, namespace)

    def _install(self):
        cluster = {"defaultImage": DEFAULT_IMAGE, "nodeLostSeconds": 0, "registry": {"host": REGISTRY}}
        self.install("scheduler", self.values | {"cluster": cluster | self._settings})
        self.set_users()
        for namespace in (NAMESPACE, GUEST_NAMESPACE):
            self.api.call("POST", f"/api/v1/namespaces/{namespace}/serviceaccounts", {"metadata": {"name": "default"}})
        self.user_kubeconfig, self.guest_kubeconfig = self.sign_in(NAMESPACE), self.sign_in(GUEST_NAMESPACE)
        self.scheduler_kubeconfig = self.sign_in("jobkit-system", "jobkit-scheduler")
        settings = self.api.call("GET", "/api/v1/namespaces/jobkit-system/configmaps/jobkit-cluster")
        (self.folder / "cluster.json").write_text(settings["data"]["cluster.json"])
        self.tool("kubectl", "wait", "--for=condition=Established", "crd/trainingjobs.jobkit.dev")
        for name in ("a", "b"):
            self.api.call("POST", "/api/v1/nodes", {"metadata": {"name": name}})
            self.set_node(name, "True")
        eventually(self._enforces_policies, "the admission policies")

    def _enforces_policies(self):
        """The API server takes up new ones once a second. The users' chart has the last."""
        path = f"/api/v1/namespaces/{NAMESPACE}/secrets/jobkit-files"
        try:
            Api(self.user_kubeconfig).call("DELETE", path, dryRun="All")
        except Forbidden as error:
            return "belongs to jobkit" in str(error)
        return False

    def set_node(self, name, ready):
        room = {"cpu": "16", "memory": "64Gi", "pods": "110", "nvidia.com/gpu": "4"}
        condition = {"type": "Ready", "status": ready, "lastTransitionTime": "2020-01-01T00:00:00Z"}
        status = {"capacity": room, "allocatable": room, "conditions": [condition]}
        self.api.call("PATCH", f"/api/v1/nodes/{name}/status", {"status": status})

    def start_scheduler(self, **environment):
        command = [sys.executable, "-m", "jobkit_platform.scheduler", self.folder / "cluster.json"]
        settings = {"KUBECONFIG": self.scheduler_kubeconfig, "JOBKIT_METRICS_ADDRESS": self.metrics_address}
        self.scheduler = self.spawn(
            "scheduler", *command, TMPDIR=self.folder, **settings | self.scheduler_variables | environment
        )

    def stop(self, *processes):
        for process in processes or reversed(self._processes):
            process.kill()
            process.wait()

    def pods(self, job=None):
        """Of every user."""
        return self.api.call("GET", "/api/v1/pods", labelSelector="jobkit.dev/job" + (f"={job}" if job else ""))[
            "items"
        ]

    def start_pods(self, job, count):
        """Bind the job's pods to the nodes that they are tied to, and report them running."""
        pods = eventually(lambda: len(found := self.pods(job)) == count and found, f"{count} pods of {job}")
        for pod in pods:
            binding = {"metadata": {"name": pod["metadata"]["name"]}, "target": {"name": node_of(pod)}}
            self.api.call("POST", f"{path_of(pod)}/binding", binding)
            self.report(pod, "Running", {"running": {}})
        return pods

    def end_pods(self, job, code=0, **report):
        for pod in self.pods(job):
            end = {"terminated": {"exitCode": code, "message": json.dumps({"ran": True, **report})}}
            with suppress(NotFound):
                self.report(pod, "Failed" if code else "Succeeded", end)
                self.api.call("DELETE", path_of(pod), {"gracePeriodSeconds": 0})

    def report(self, pod, phase, state):
        container = {"name": "main", "image": "i", "imageID": "", "restartCount": 0, "state": state}
        container["ready"] = "running" in state
        ready = {"type": "Ready", "status": str(container["ready"])}
        status = {"phase": phase, "containerStatuses": [container], "conditions": [ready]}
        self.api.call("PATCH", f"{path_of(pod)}/status", {"status": status})


class OldControlPlane(ControlPlane):
    """Kubernetes 1.16."""

    def api_server_command(self):
        program = packages_source.programs("kubernetes-oldest", ("kube-apiserver",)) / "kube-apiserver"
        return [program, "--insecure-port=0", "--service-cluster-ip-range=10.96.0.0/24"]


def path_of(pod):
    return "/api/v1/namespaces/{namespace}/pods/{name}".format_map(pod["metadata"])


def node_of(pod):
    (term,) = pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][
        "nodeSelectorTerms"
    ]
    return term["matchFields"][0]["values"][0]
