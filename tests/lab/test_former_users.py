"""A name that is given out again."""

import json

import pytest

from jobkit_ops.lab.layout import LAB, SHARED
from tests.lab.operating import PAUSE

pytestmark = pytest.mark.slow
USERS = [{"name": "demo", "groups": ["vision"]}, {"name": "guest", "groups": ["nlp"]}]
REPOSITORIES = "/var/lib/docker-registry/docker/registry/v2/repositories"


def test_a_former_users_things_go_to_a_namesake_only_if_the_operator_says_so(lab):
    def apply(*names, **options):
        users = [*USERS, *({"name": name} for name in names)]
        return lab.site("--tags", "users", "--limit", "control", cluster_users=users, **options)

    def belongings():
        files = lab.jobkit("--kubeconfig", kubeconfig, "ls", ":").stdout
        objects = lab.run("kubectl", "--kubeconfig", kubeconfig, "get", "secrets,tj", "-o", "name").stdout
        images = lab.ssh("control1", f"ls {REPOSITORIES}/users/kim", check=False)
        return ["diary" in files, "secret/diary" in objects, "dev/diary" in objects, "diary" in images]

    kubeconfig, image = LAB / "users/kim.kubeconfig", PAUSE.replace("platform/pause", "users/kim/diary")
    try:
        apply("kim")
        lab.jobkit("--kubeconfig", kubeconfig, "cp", "README.md", ":diary")
        lab.jobkit("--kubeconfig", kubeconfig, "submit", "--no-code", "--name", "diary", "--cpus", "0.1", "--", "true")
        lab.run("kubectl", "--kubeconfig", kubeconfig, "create", "secret", "generic", "diary", "--from-literal=a=b")
        docker, host = "docker --config /tmp/kim", PAUSE.partition("/")[0]
        login = f"{docker} login --username kim --password-stdin {host} </etc/jobkit/registry/accounts/kim"
        push = f"{docker} pull {PAUSE} && {docker} tag {PAUSE} {image} && {docker} push {image}"
        lab.ssh("control1", f"{login} && {push} && {docker} rmi {image} && rm -r /tmp/kim")
        assert belongings() == [True] * 4
        apply()

        unasked = apply("kim", check=False)
        assert not kubeconfig.exists(), belongings()
        assert unasked.returncode and "reuse-name" in unasked.stdout
        apply("kim", users_same_person="kim")
        assert belongings() == [True] * 4
        apply()

        apply("kim", users_new_person="kim")
        assert belongings() == [False] * 4
        (kept,) = lab.admin("get", "namespaces", "-l", "jobkit.dev/former-user=kim", "-o", "name").split()
        listed = json.loads(lab.admin("-n", kept.partition("/")[2], "get", "secrets,pvc", "-o", "json"))["items"]
        assert [item["metadata"]["name"] for item in listed] == ["diary", "trainingjob.diary", "jobkit-volume"]
        lab.admin("-n", kept.partition("/")[2], "wait", "pvc/jobkit-volume", "--for=jsonpath={.status.phase}=Bound")
        assert list(SHARED.glob(f"jobkit-volumes/user-kim-*{listed[-1]['spec']['volumeName'][4:]}/diary"))
        assert lab.ssh("control1", f"ls {REPOSITORIES}/former/kim/*") == "diary\n"
    finally:
        apply()
        for label in ("user", "former-user"):
            lab.admin("delete", "namespaces", "-l", f"jobkit.dev/{label}=kim")
        lab.ssh("control1", f"rm -rf {REPOSITORIES}/users/kim {REPOSITORIES}/former/kim")
        lab.site("--tags", "users")
