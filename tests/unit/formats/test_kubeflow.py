import json

import pytest
import yaml

from jobkit.formats import load
from jobkit_formats import pod
from tests.job_files import FOLDER, edited, main_container, roles_of, rules_of, started
from tests.support import PROJECT


def test_a_tfjob_keeps_its_policy_and_its_templates():
    submission = load(FOLDER / "tfjob.yaml")
    assert submission.resource["metadata"] == {"name": "birds-v2"}
    assert {key: value for key, value in submission.resource["spec"].items() if key != "roles"} == {
        "displayName": "Birds_v2",
        "conventions": [],
        "haltGraceSeconds": 120,
        "maxTotalRestarts": 3,
        "timeLimitSeconds": 7200,
        "ttlSecondsAfterFinished": 600,
    }
    assert rules_of(submission) == {
        "evaluator": {"replicas": 1, "restartPolicy": "Never", "awaited": False},
        "ps": {"replicas": 2, "restartPolicy": "OnSignal", "awaited": False},
        "worker": {"replicas": 3, "restartPolicy": "OnFailure", "succeedWithFirst": True},
    }
    template = roles_of(submission)["worker"]["template"]["spec"]
    trainer, exporter = template["containers"]
    assert trainer["resources"] == {
        "requests": {"cpu": "500m", "nvidia.com/gpu": "1"},
        "limits": {"memory": "4Gi", "nvidia.com/gpu": "1"},
    }
    assert exporter["readinessProbe"]["httpGet"]["port"] == 9000
    assert template["volumes"][1]["configMap"]["defaultMode"] == 0o644
    assert submission.code is None
    assert [warning.partition(":")[2] for warning in submission.remarks.warnings] == [
        "6: namespace is ignored: the job runs in your own namespace."
    ]


def test_tf_config_lists_the_cluster_and_the_templates_can_refer_to_it():
    command, variables = started(load(FOLDER / "tfjob.yaml"), "worker", 1)
    assert json.loads(variables["TF_CONFIG"]) == {
        "cluster": {
            "evaluator": ["evaluator-0.birds-v2:2222"],
            "ps": ["ps-0.birds-v2:3333", "ps-1.birds-v2:3333"],
            "worker": [f"worker-{index}.birds-v2:2222" for index in range(3)],
        },
        "task": {"type": "worker", "index": 1},
        "environment": "cloud",
    }
    assert command == ["python", "train.py", f"--config={variables['TF_CONFIG']}"]
    assert variables["SEED"] == "007"
    assert "RANK" not in variables


def test_older_operators_left_the_evaluator_out_of_the_cluster(loaded):
    _, variables = started(loaded(edited("tfjob.yaml", "org/v1", "org/v1alpha2")), "evaluator")
    config = json.loads(variables["TF_CONFIG"])
    assert (list(config["cluster"]), config["task"]["type"]) == (["ps", "worker"], "evaluator")


def test_a_lone_task_has_no_tf_config(loaded):
    lone = loaded(edited("tfjob-v1alpha1.yaml", "- template:", "- replicas: 0\n      template:"), replicas=1)
    assert "TF_CONFIG" not in started(lone, "worker")[1]


def test_dynamic_workers_know_only_the_servers_and_may_fail(loaded):
    submission = loaded(edited("tfjob.yaml", "backoffLimit: 4", "enableDynamicWorker: true"))
    assert json.loads(started(submission, "worker", 2)[1]["TF_CONFIG"])["cluster"] == {
        "ps": ["ps-0.birds-v2:3333", "ps-1.birds-v2:3333"],
        "worker": {"2": "worker-2.birds-v2:2222"},
    }
    assert rules_of(submission)["worker"]["maxFailed"] == 3


def test_who_decides_a_tfjobs_success(loaded):
    def deciders(*changes):
        rules = rules_of(loaded(edited("tfjob.yaml", *changes)))
        return [name for name, role in rules.items() if role.get("succeedWithFirst")]

    assert deciders("Evaluator:", "chief:") == ["chief"]
    assert deciders("backoffLimit: 4", "successPolicy: AllWorkers") == []


def test_v1alpha1_has_a_list_of_roles():
    submission = load(FOLDER / "tfjob-v1alpha1.yaml")
    assert rules_of(submission) == {
        "master": {"replicas": 1, "restartPolicy": "OnFailure"},
        "worker": {"replicas": 2, "restartPolicy": "OnFailure", "succeedWithFirst": True},
    }
    assert json.loads(started(submission, "master")[1]["TF_CONFIG"])["cluster"]["worker"][1] == "worker-1.oldest:4444"


def test_a_pytorchjob_ranks_its_master_first():
    submission = load(FOLDER / "pytorchjob.yaml", replicas=3)
    command, variables = started(submission, "worker", 1)
    assert command == ["torchrun", "--node_rank=2", "train.py"]
    assert variables.items() >= {
        *((name, "master-0.speech") for name in ("MASTER_ADDR", "PET_MASTER_ADDR")),
        *((name, "23456") for name in ("MASTER_PORT", "PET_MASTER_PORT")),
        *{"PET_NODE_RANK": "2", "WORLD_SIZE": "16", "PET_NNODES": "4", "PET_NPROC_PER_NODE": "4"}.items(),
    }
    assert started(submission, "master")[1]["RANK"] == "0"
    assert rules_of(submission)["master"] == {
        "replicas": 1,
        "restartPolicy": "OnFailure",
        "succeedWithFirst": True,
        "share": ["cpu", "memory"],
    }
    assert submission.resource["spec"]["lingerSeconds"] == 30


def test_an_elastic_job_has_bounds_and_a_rendezvous():
    submission = load(FOLDER / "pytorchjob-elastic.yaml")
    assert rules_of(submission)["worker"].items() >= {"replicas": 6, "minReplicas": 2, "minSucceeded": 1}.items()
    variables = started(submission, "worker", sizes={"worker": 4})[1]
    assert {name: value for name, value in variables.items() if name.startswith(("PET_", "MASTER", "RANK"))} == {
        "PET_NNODES": "2:6",
        "PET_NPROC_PER_NODE": "auto",
        "PET_RDZV_BACKEND": "c10d",
        "PET_RDZV_ENDPOINT": "worker-0.stretchy:23456",
        "PET_RDZV_CONF": "join_timeout=900",
        "PET_MAX_RESTARTS": "9",
    }
    assert rules_of(load(FOLDER / "pytorchjob-elastic.yaml", replicas=1))["worker"]["minReplicas"] == 1


def test_flags_win_over_the_template():
    flags = {"image": "lab", "gpus": 0, "memory": "1Gi", "command": ["$(a)"], "volumes": [":birds:/data"]}
    roles = roles_of(load(FOLDER / "tfjob.yaml", **flags))
    main = main_container(roles["worker"])
    assert (main["image"], main["command"], main["resources"]["limits"]) == ("lab", ["$$(a)"], {"memory": "1Gi"})
    assert main["volumeMounts"][0] == {"name": "jobkit-volume", "mountPath": "/data", "subPath": "birds"}
    assert [volume["name"] for volume in roles["worker"]["template"]["spec"]["volumes"]] == ["settings"]
    assert "args" not in main_container(roles["ps"])


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("hostNetwork: true", "hostNetwork"),
        ("serviceAccountName: admin", "serviceAccountName"),
        ("affinity: {podAffinity: {a: b}}", "podAffinity"),
        ("tolerations: [{operator: Exists}]", "this toleration"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_named_and_left_out(loaded, setting, named):
    submission = loaded(edited("tfjob.yaml", "tolerations: [{key: slow}]", setting))
    assert any(f"file:36: {named} is ignored: " in warning for warning in submission.remarks.warnings)
    assert roles_of(submission)["worker"]["template"]["spec"].keys() == {"containers", "volumes"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("replicas: 3", "replica: 3", "file:29: 'replica' is not a setting. Did you mean 'replicas'?"),
        ("Worker:", "Wroker:", "file:28: 'Wroker' is not a role. Did you mean 'Worker'?"),
        ("Evaluator:", "worker:", "already has a worker"),
        ("PS:", "Chief:", "there can be only one Chief"),
        ("ExitCode", "ExitKode", "Did you mean 'ExitCode'?"),
        ("volumeMounts:", "volumeMount:", "file:50: 'volumeMount' is not a setting. Did you mean 'volumeMounts'?"),
        ("nvidia.com/gpu", "nvidia.com/gpus", "Did you mean 'nvidia.com/gpu'?"),
        ("persistentVolumeClaim: {claimName: datasets}", "nfs: {server: a, path: /}", "nfs cannot be honoured"),
        ("{name: data, mountPath", "{name: date, mountPath", "there is no volume 'date'. Did you mean 'data'?"),
        ("cleanPodPolicy: Running", "backoffLimit: 5", "another value under runPolicy"),
        ("kind: TFJob", "kind: PaddleJob", "does not run the kind 'PaddleJob'"),
    ],
)
def test_a_mistake_is_named(refused, old, new, message):
    assert message in refused(edited("tfjob.yaml", old, new))


def test_a_template_holds_nothing_that_the_cluster_would_refuse():
    rules = {it["name"]: it for it in yaml.safe_load((PROJECT / "charts/scheduler/template-rules.yaml").read_text())}
    checked = {"podFields": pod.Pod, "containerFields": pod.Container, "volumeTypes": pod.PodVolume}
    for rule, model in (checked | {"securityFields": pod.Security}).items():
        kept = {field.alias for field in model.model_fields.values()} - {"nodeName"}
        kept -= {"hostPath"}  # the client puts a granted volume in its place
        assert kept <= set(rules[rule]["allow"])


@pytest.mark.parametrize("off", ["false", "FALSE", "no", "Off"])
def test_a_refused_setting_may_be_switched_off_in_any_spelling(loaded, off):
    text = edited("pytorchjob.yaml", "resources:", f"securityContext: {{privileged: {off}}}\n              resources:")
    assert not loaded(text).remarks.warnings


def test_a_volume_flag_takes_no_name_that_the_template_has(loaded):
    submission = loaded(edited("tfjob.yaml").replace("name: settings", "name: data-0"), volumes=["other"])
    volumes = roles_of(submission)["worker"]["template"]["spec"]["volumes"]
    assert [volume["name"] for volume in volumes] == ["data", "data-0", "data-1"]


def test_a_worker_that_would_never_end_gets_a_note(loaded):
    (note,) = loaded(edited("tfjob.yaml", "OnFailure", "Always", "ExitCode", "Always")).remarks.notes
    assert "a worker that succeeds runs again" in note


def test_an_amount_that_was_left_empty_is_not_asked_for(loaded):
    text = edited("pytorchjob.yaml").replace("nvidia.com/gpu: 4", "nvidia.com/gpu: ")
    assert text != edited("pytorchjob.yaml")
    assert "nvidia.com/gpu" not in str(loaded(text).resource)


@pytest.mark.parametrize("line", ["imagePullPolicy: Always", "labels: {team: a}", "restartPolicyy: Never"])
def test_a_key_in_the_wrong_place_is_dropped_with_a_warning(loaded, line):
    submission = loaded(edited("pytorchjob.yaml", "    Master:\n", f"    Master:\n      {line}\n"))
    assert submission.resource == loaded(edited("pytorchjob.yaml")).resource
    assert [f"{line.partition(':')[0]} is ignored" in it for it in submission.remarks.warnings] == [True]


@pytest.mark.parametrize("line", ["command: [a]", "Replicas: 2", "gpus: 2", "extra: [{resources: {}}]", "arg: [a]"])
def test_a_slip_that_would_change_the_size_or_the_command_is_an_error(refused, line):
    assert "is not a setting" in refused(edited("pytorchjob.yaml", "    Master:\n", f"    Master:\n      {line}\n"))


def test_the_hosts_shared_memory_becomes_the_tasks_own(loaded):
    submission = loaded(
        edited("tfjob.yaml", "persistentVolumeClaim: {claimName: datasets}", "hostPath: {path: /dev/shm/}")
    )
    assert "hostPath" not in str(submission.resource)
    assert {"medium": "Memory"} in [
        it.get("emptyDir") for it in roles_of(submission)["worker"]["template"]["spec"]["volumes"]
    ]


def test_a_folder_of_the_host_names_the_flag_that_takes_its_place(loaded):
    text = edited("tfjob.yaml", "persistentVolumeClaim: {claimName: datasets}", "hostPath: {path: /srv/birds}")
    (note,) = (note for note in loaded(text).remarks.notes if "/srv/birds" in note)
    assert "hostPath" not in str(loaded(text, volumes=[note.rpartition("--volume ")[2]]).resource)
