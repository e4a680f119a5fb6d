import json

import pytest

from jobkit.client import Progress
from jobkit.formats import convert, load
from jobkit_transfer.project import snapshot
from tests.job_files import FOLDER, edited, main_container, roles_of, rules_of, started
from tests.support import PROGRAMS, run

FILE = FOLDER / "openpai.yaml"


def test_roles_thresholds_and_sizes():
    submission = load(FILE)
    spec = submission.resource["spec"]
    assert (spec["displayName"], spec["priority"], spec["maxRetries"]) == ("Birds_PAI", 100, 2)
    assert rules_of(submission) == {
        "ps-server": {"replicas": 1, "ssh": True},
        "worker": {"replicas": 3, "minSucceeded": 2, "maxFailed": 1, "ssh": True},
    }
    assert roles_of(submission)["ps-server"]["aliases"] == ["psserver-{{index}}"]
    worker = roles_of(submission)["worker"]
    assert main_container(worker)["resources"]["limits"] == {"cpu": "4", "memory": "8192Mi", "nvidia.com/gpu": "1"}
    assert [mount["mountPath"] for mount in main_container(worker)["volumeMounts"]] == ["/dev/shm", "/data"]
    assert worker["template"]["spec"]["volumes"][0]["emptyDir"]["sizeLimit"] == "256Mi"
    assert (submission.code, submission.remarks.warnings) == (None, [])


def test_the_script_runs_its_parts_in_order_and_text_stays_text():
    command, variables = started(load(FILE), "worker")
    assert run(*command, env=variables).stdout.splitlines() == [
        "prerequisite",
        "0.10 64,32 true /mnt/b",
        "$(HOME) <% $parameters.rate %> /",
        "$t0ken'$(x)",
        "deployment",
        "plugin",
    ]


@pytest.mark.parametrize("failure", ["false | cat", "echo $UNSET"])
def test_a_failure_ends_the_script(loaded, failure):
    command, variables = started(loaded(edited("openpai.yaml", "[cd /]", f"['{failure}']")), "worker")
    result = run(*command, env=variables, check=False)
    assert (result.returncode, result.stdout) == (1, "prerequisite\n")


def test_tensorboard_runs_beside_the_first_roles_first_task(loaded, tmp_path):
    (tmp_path / "tensorboard").write_text('#!/bin/sh\n[ $1 = --help ] && echo --logdir_spec || printf "%s\\n" "$@"')
    (tmp_path / "tensorboard").chmod(0o755)
    command, variables = started(loaded(edited("openpai.yaml", "sleep infinity", "wait")), "ps-server")
    shown = run(*command, env=variables | {"PATH": f"{tmp_path}:/usr/bin:/bin"}).stdout
    assert shown.splitlines() == ["--logdir_spec=path:/mnt/my logs", "--port=6006", "--host=0.0.0.0"]


def test_what_a_task_sees():
    expected = {
        "JOB_NAME": "demo~Birds_PAI",
        "VIRTUAL_CLUSTER": "default",
        "TASK_ROLE_LIST": "ps_server,worker",
        "TASK_ROLE_INSTANCES": "ps_server:0,worker:0,worker:1",
        "TASK_ROLE_TASK_COUNT_worker": "2",
        "RESOURCE_worker": "1,0.5,8192,256",
        "MIN_FAILED_TASK_COUNT_worker": "2",
        "MIN_SUCCEEDED_TASK_COUNT_ps_server": "-1",
        "CURRENT_TASK_ROLE_NAME": "worker",
        "CURRENT_TASK_ROLE_CURRENT_TASK_INDEX": "1",
        "CURRENT_CONTAINER_IP": "192.0.2.3",
        "HOST_IP_psserver_0": "192.0.2.1",
        "PORT_LIST_worker_0_sync": "15002,15003",
        "worker_1_ssh_PORT": "15000",
        "TASK_ROLE_worker_HOST_LIST": "192.0.2.2:15001,192.0.2.3:15001",
        "CONTAINER_HOST_PORT_LIST": "ssh:15000;http:15001;sync:15002,15003;",
        "DEFAULT_FS_URI": "",
    }
    variables = started(load(FILE, replicas=2, cpus=0.5), "worker", 1)[1]
    assert {name: variables[f"PAI_{name}"] for name in expected} == expected


def test_a_pod_of_a_large_job_stays_small():
    variables = started(load(FILE, replicas=2000), "worker")[1]
    assert variables["PAI_PORT_LIST_worker_1999_sync"] == "15002,15003"
    assert len(variables["JOBKIT_SUPERVISOR"]) < 5000


def test_secrets_are_in_neither_a_dry_run_nor_a_conversion():
    result = run(PROGRAMS / "jobkit", "submit", FILE, "--dry-run")
    shown = result.stdout + result.stderr + repr(convert(FILE)) + repr(load(FILE))
    assert "PAI_SECRET_API_TOKEN" in result.stdout
    assert "t0ken" not in shown and "pa55word" not in shown
    logins = json.loads(load(FILE).secrets[".dockerconfigjson"])
    assert logins == {"auths": {"images.test": {"username": "reader", "password": "pa55word"}}}


def test_placement(loaded):
    def placed(settings, *changes):
        submission = loaded(edited("openpai.yaml", "skuType: null, skuNum: 1", settings, *changes))
        keys = ("sku", "pinnedCell", "group", "gang", "restartPolicy", "maxRestarts")
        return [{key: role[key] for key in keys if key in role} for role in rules_of(submission).values()]

    assert placed("skuType: V100") == [{}, {"sku": "V100"}]
    assert placed("pinnedCellId: Pin-1, affinityGroupName: a") == [
        {"gang": False},
        {"pinnedCell": "Pin-1", "group": "a"},
    ]
    one_by_one = (
        "extras:",
        "extras:\n  gangAllocation: false",
        "data: pictures",
        "data: pictures\n    taskRetryCount: 3",
    )
    assert placed("", *one_by_one)[1] == {"gang": False, "restartPolicy": "OnFailure", "maxRestarts": 3}


@pytest.mark.parametrize(("name", "expected"), [("oppo", (-1, None)), ("test", (10, False)), ("null", (10, False))])
def test_priority_classes(loaded, name, expected):
    spec = loaded(edited("openpai.yaml", "Class: prod", f"Class: {name}")).resource["spec"]
    assert (spec["priority"], spec.get("preempt")) == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("instances: 3", "instance: 3", "file:38: 'instance' is not a setting. Did you mean 'instances'?"),
        ("parameters.fast", "parameters.fsat", "file:50: <% $parameters.fsat %> names nothing. Did you mean 'fast'?"),
        ("    data: pictures\n", "", "Give the role a `data`"),
        ("dockerImage: birds", "dockerImage: bird", "there is no dockerimage prerequisite 'bird'. Did you mean"),
        ("hivedScheduler:", "hiveScheduler:", "Did you mean 'hivedScheduler'?"),
        ("worker: {skuType", "workers: {skuType", "there is no role 'workers'. Did you mean 'worker'?"),
        ("skuType: null", "skuType: a, pinnedCellId: b", "exclude each other"),
        ("Class: prod", "Class: crit", "prod, test, oppo"),
        ("deployment: usual", "deployment: unusual", "there is no deployment 'unusual'"),
        ("plugin: ssh", "plugin: shh", "does not have the plugin 'shh'. Did you mean 'ssh'?"),
        ("jobssh: true", "jobsh: true", "Did you mean 'jobssh'?"),
        ("[sleep infinity]", "[echo a: b]", "must be text. Quote text that has `: `"),
        ("protocolVersion: 2", "jobName: old", "version 1 of OpenPAI's protocol"),
    ],
)
def test_a_mistake_is_named(refused, old, new, message):
    assert message in refused(edited("openpai.yaml", old, new))


def test_a_secret_with_no_space_before_it_is_not_shown_in_the_error(refused):
    assert "t0ken" not in refused(edited("openpai.yaml", """token: "t0ken'$(x)\"""", "token:t0ken"))
    login = "  - {type: dockerimage, name: other, uri: a, auth: {username: b, password:pa55word}}\n  - type: data"
    text = edited("openpai.yaml", "  - type: data", login, "dockerImage: birds", "dockerImage: other")
    assert refused(text) == "file:22: put a space after `password:`."


def test_a_secret_or_a_login_is_not_replaced_in_silence(refused):
    assert "both a secret and a variable" in refused(edited("openpai.yaml"), env={"PAI_SECRET_API_TOKEN": "other"})
    auth = "{username: writer, password: other, registryuri: images.test}"
    image = f"  - {{type: dockerimage, name: other, uri: images.test/a, auth: {auth}}}\n  - type: data"
    text = edited("openpai.yaml", "  - type: data", image, "dockerImage: birds", "dockerImage: other")
    assert "another login for this registry" in refused(text)


def test_a_file_that_has_secrets_is_not_sent_as_code():
    submission = load(FILE, ship_code=True)
    assert submission.remarks.warnings == []
    sent = snapshot(submission.code, Progress())
    assert FILE.name in sent.secrets and FILE not in sent.files.values()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (("$parameters.fast", "parameters.fast"), "file:50: <% parameters.fast %> is left as it is"),
        (("$parameters.fast", "$parameters['fast']"), "<% $parameters['fast'] %> is left as it is"),
        (("prerequisites: [greet]", "script: greet"), "file:41: the plugin of this script is not run"),
        (("jobssh", "sshbarrier", "extras:", "extras:\n  gangAllocation: false"), "sshbarrier is ignored for worker"),
    ],
)
def test_a_setting_with_no_effect_is_named(loaded, changes, message):
    assert message in loaded(edited("openpai.yaml", *changes)).remarks.warnings[-1]
