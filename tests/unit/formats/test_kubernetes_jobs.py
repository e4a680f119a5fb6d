"""MPIJob, TrainJob, Job and Volcano's Job."""

import json

import pytest

from jobkit.formats import load
from jobkit.model.volume import SUPERVISOR
from jobkit_platform.common.portable.placeholders import Placeholders
from tests.job_files import FOLDER, edited, main_container, roles_of, rules_of, started

RUNTIME = """
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainingRuntime
metadata: {name: ours}
spec:
  mlPolicy: {numNodes: 5, mpi: {numProcPerNode: 4}}
  template:
    spec:
      replicatedJobs:
        - name: launcher
          template: {spec: {template: {spec: {containers: [{name: node, image: a}]}}}}
        - name: node
          template: {spec: {template: {spec: {containers: [{name: node, image: a, env: [{name: OWN, value: b}]}]}}}}
"""
POD = "nodeSelector: {disk: fast}, containers: [{name: node, env: [{name: MORE, value: x}]}]"
OVERRIDES = [
    f"podSpecOverrides: [{{targetJobs: [{{name: node}}], {POD}}}]",
    f"podTemplateOverrides: [{{targetJobs: [{{name: node}}], spec: {{{POD}}}}}]",
    "runtimePatches: [{manager: a, trainingRuntimeSpec: {template: {spec: {replicatedJobs: "
    f"[{{name: node, template: {{spec: {{template: {{spec: {{{POD}}}}}}}}}}}]}}}}}}}}]",
]


def sizes(submission):
    return {role.name: (role.replicas, role.gpus) for role in submission.new_job().spec.roles}


def generated(submission, role, path):
    counts = {name: count for name, (count, _) in sizes(submission).items()}
    return Placeholders({"job": "j"}, counts, f"{role}-0").fill(roles_of(submission)[role]["generatedFiles"][path])


def test_an_mpijobs_launcher_decides_and_its_workers_need_no_sshd():
    job = load(FOLDER / "mpijob.yaml")
    rules, worker = rules_of(job), main_container(roles_of(job)["worker"])
    assert (sizes(job), job.resource["spec"]["maxRetries"]) == ({"launcher": (1, 0), "worker": (3, 2)}, 1)
    assert (rules["launcher"]["succeedWithFirst"], rules["worker"]["awaited"]) == (True, False)
    assert (worker["command"], worker.keys() & {"args", "readinessProbe"}) == ([*SUPERVISOR, "idle"], set())
    assert job.remarks.warnings == []


@pytest.mark.parametrize(
    ("changes", "variable", "hosts"),
    [
        ((), "OMPI_MCA_orte_default_hostfile", ["worker-0 slots=2", "worker-1 slots=2", "worker-2 slots=2"]),
        (("  slots", "  mpiImplementation: Intel\n  slots"), "I_MPI_HYDRA_HOST_FILE", ["worker-0:2", "worker-1:2"]),
        (("  slots", "  mpiImplementation: MPICH\n  slots"), "HYDRA_HOST_FILE", ["worker-0:2", "worker-1:2"]),
        (("  slots", "  runLauncherAsWorker: true\n  slots"), "PRTE_MCA_prte_default_hostfile", ["launcher-0 slots=2"]),
        (("v2beta1", "v1"), "OMPI_MCA_orte_default_hostfile", ["worker-0 slots=2"]),
    ],
)
def test_each_mpi_is_told_its_hosts(loaded, changes, variable, hosts):
    job = loaded(edited("mpijob.yaml", *changes))
    assert generated(job, "launcher", started(job, "launcher")[1][variable]).splitlines()[: len(hosts)] == hosts


@pytest.mark.parametrize(
    ("script", "wanted"),
    [
        ("pip install a && /usr/sbin/sshd -De -p 2222", "pip install a && HELPER idle"),
        ("mkdir -p /var/run/sshd; /usr/sbin/sshd; sleep 9", "mkdir -p /var/run/sshd; HELPER ready; sleep 9"),
        ("service ssh start && sleep 9", "HELPER ready && sleep 9"),
        ("test -x /usr/sbin/sshd; cat /etc/ssh/sshd_config", "test -x /usr/sbin/sshd; cat /etc/ssh/sshd_config"),
    ],
)
def test_what_a_worker_does_before_sshd_is_still_done(loaded, script, wanted):
    text = edited(
        "mpijob.yaml", "[/usr/sbin/sshd]", "[bash, -c]", "[-De, -f, /home/trainer/.sshd_config]", f"['{script}']"
    )
    assert main_container(roles_of(loaded(text))["worker"])["args"] == [wanted.replace("HELPER", " ".join(SUPERVISOR))]


def test_privileged_and_a_wait_for_the_operators_files_are_left_out(loaded):
    waiter = "initContainers: [{name: w, image: a, volumeMounts: [{name: mpi-job-config, mountPath: /etc/mpi}]}]"
    changes = (
        "containers:",
        f"{waiter}\n          containers:",
        "command:",
        "securityContext: {privileged: true}\n              command:",
    )
    job = loaded(edited("mpijob.yaml", *changes))
    assert "privileged" not in str(job.resource)
    assert "initContainers" not in str(job.resource)
    assert "privileged is ignored" in job.remarks.warnings[0]


def test_a_trainjob_tells_torchrun_its_place():
    job = load(FOLDER / "trainjob.yaml")
    command, variables = started(job, "node", 2)
    assert (sizes(job), command) == ({"node": (3, 2)}, ["torchrun", "train.py"])
    told = [variables[f"PET_{name}"] for name in ("NNODES", "NODE_RANK", "NPROC_PER_NODE", "MASTER_ADDR")]
    assert (told, variables["SEED"], "RANK" in variables) == (["3", "2", "auto", "node-0.tune"], "7", False)


@pytest.mark.parametrize("override", OVERRIDES, ids=lambda text: text.partition(":")[0])
def test_each_spelling_of_a_trainjobs_overrides_is_merged(loaded, override):
    job = loaded(edited("trainjob.yaml", "  trainer:", f"  {override}\n  trainer:"))
    assert roles_of(job)["node"]["template"]["spec"]["nodeSelector"] == {"disk": "fast"}
    assert {name: started(job, "node")[1][name] for name in ("MORE", "SEED")} == {"MORE": "x", "SEED": "7"}


def test_under_deepspeeds_runtime_the_launcher_is_one_of_the_nodes(loaded):
    job = loaded(edited("trainjob.yaml", "torch-", "deepspeed-"))
    assert sizes(job) == {"launcher": (1, 2), "node": (2, 2)}
    assert generated(job, "launcher", "/etc/mpi/hostfile") == "launcher-0 slots=2\nnode-0 slots=2\nnode-1 slots=2\n"


def test_a_runtime_is_read_from_the_file_or_from_beside_it(loaded, refused, tmp_path):
    text = edited("trainjob.yaml", "torch-distributed", "ours")
    assert "file:7: the runtime 'ours' is not built in. Save it beside this file" in refused(text)
    together = loaded(f"{RUNTIME}---\n{text}")
    assert (sizes(together), together.remarks.warnings) == ({"launcher": (1, 0), "node": (3, 2)}, [])
    assert started(together, "node")[1]["OWN"] == "b"
    (tmp_path / "runtime.yaml").write_text(RUNTIME)
    assert loaded(text).resource == together.resource


def test_an_mpi_runtimes_workers_may_have_another_name(loaded):
    runtime = RUNTIME.replace("- name: node\n", "- name: worker\n          replicas: 2\n")
    assert sizes(loaded(f"{runtime}---\n{edited('trainjob.yaml', 'torch-distributed', 'ours')}"))["node"] == (2, 2)


@pytest.mark.parametrize(
    ("changes", "tasks", "array"),
    [
        ((), 4, None),
        (("subdomain: peers", ""), 1, {"indexes": "0-3", "atOnce": 4}),
        (("subdomain: peers", "", "--rank", "--master_addr"), 4, None),
        (("parallelism: 4", "parallelism: 2"), 1, {"indexes": "0-3", "atOnce": 2}),
        (("completionMode: Indexed", "", "completions: 4", "", "subdomain: peers", ""), 4, None),
        (("completions: 4", "completions: 1"), 1, None),
    ],
)
def test_a_job_is_a_gang_only_if_its_pods_find_each_other(loaded, changes, tasks, array):
    job = loaded(edited("indexed.yaml", *changes))
    assert (sizes(job), job.resource["spec"].get("array")) == ({"worker": (tasks, 1)}, array)
    label = "element" if array else "index"
    assert (f"jobkit.dev/{label}" in json.dumps(job.resource)) == ("completionMode: Indexed" not in changes)


def test_a_gangs_headless_service_gives_it_names_and_no_warning(loaded):
    service = "apiVersion: v1\nkind: Service\nmetadata: {name: peers}\nspec: {clusterIP: None}\n---\n"
    job = loaded(service + edited("indexed.yaml"))
    assert job.remarks.warnings == []
    assert {"shards-{{index}}.peers", "peers"} <= set(roles_of(job)["worker"]["aliases"])


def test_a_gpu_that_is_named_by_its_model_is_a_gpu(loaded):
    assert sizes(loaded(edited("indexed.yaml", "nvidia.com/gpu", "nvidia.com/a100"))) == {"worker": (4, 1)}


def test_volcanos_plugins_and_policies():
    job = load(FOLDER / "volcano.yaml")
    variables = started(job, "big-worker", 1)[1]
    names = (
        "RANK",
        "WORLD_SIZE",
        "MASTER_ADDR",
        "MASTER_PORT",
        "VC_TASK_INDEX",
        "VC_BIG_WORKER_NUM",
        "VC_MASTER_HOSTS",
    )
    assert [variables[name] for name in names] == ["2", "3", "master-0.erupt", "1234", "1", "2", "master-0.erupt"]
    assert generated(job, "master", "/etc/volcano/big_worker.host") == "big-worker-0.j\nbig-worker-1.j\n"
    assert (rules_of(job)["master"]["minSucceeded"], job.resource["spec"]["maxRetries"]) == (1, 3)
    assert job.remarks.warnings == []


def test_volcanos_tensorflow_plugin_names_roles_by_their_part(loaded):
    plugin = ("pytorch: [--master=master,", "tensorflow: [--chief=master,")
    config = json.loads(started(loaded(edited("volcano.yaml", *plugin)), "big-worker", 1)[1]["TF_CONFIG"])
    assert config["task"] == {"type": "worker", "index": 1}
    assert config["cluster"]["chief"] == ["master-0.erupt:1234"]


@pytest.mark.parametrize(("kind", "advice"), [("RayJob", "ray start --head"), ("JobSet", "as a role")])
def test_a_kind_that_is_not_run_says_what_to_do(refused, kind, advice):
    assert advice in refused(f"apiVersion: a/v1\nkind: {kind}\n")


@pytest.mark.parametrize(
    ("old", "new", "place", "tool"),
    [
        ("completions: 4", "completions: {{ .Values.pods }}", "file:7:", "helm template"),
        ("  backoff", "  {{- if .Values.retry }}\n  backoff", "file:9:", "helm template"),
        ("  backoff", "{% if retry %}\n  backoff", "file:9:", "Jinja"),
        ("completions: 4", "completions: ${PODS}", "file:7:", "envsubst"),
        ("example.test/shards:1", '"{{ image }}"', "file:16:", "Jinja"),
        ("example.test/shards:1", "$REGISTRY/shards", "file:16:", "envsubst"),
    ],
)
def test_a_template_is_called_so_and_its_place_is_named(refused, old, new, place, tool):
    message = refused(edited("indexed.yaml", old, new))
    assert message.startswith(f"{place} this looks like a template")
    assert tool in message
    assert message.partition(", at ")[2].partition(". Fill")[0] in new


def test_a_job_beside_a_tfjob_gives_way_to_it(loaded, tmp_path):
    wanted = load(FOLDER / "tfjob.yaml").resource["metadata"]["name"]
    assert loaded(f"{edited('indexed.yaml')}---\n{edited('tfjob.yaml')}").resource["metadata"]["name"] == wanted
    for name in ("indexed.yaml", "tfjob.yaml"):
        (tmp_path / name).write_text(edited(name))
    assert load(tmp_path).resource["metadata"]["name"] == wanted
