"""Grants, and the walls between users, tried by ordinary users with plain kubectl."""

import json

import pytest

from jobkit.errors import Forbidden, NotFound
from jobkit.model.submission import Submission
from jobkit_ops.users import grants, revocation
from tests.api.control_plane import GUEST_NAMESPACE, NAMESPACE, USERS
from tests.support import eventually, role, training_job

VOLUMES = [{"name": "corpus"}, {"name": "scratch"}, {"name": "faces", "path": "/data/faces"}]
ADMINS = {"name": "admins", "admin": True, "volumes": ["faces"]}
NLP = {"name": "nlp", "virtual_clusters": ["nlp"], "volumes": ["scratch"], "read_only_volumes": ["corpus"]}
GRANTED = {"volumes": VOLUMES, "groups": [ADMINS, NLP]}
WITHDRAWN = {"volumes": VOLUMES, "groups": [ADMINS, {"name": "nlp"}]}


def mounting(claim, **options):
    return role(pod={"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim, **options}}]})


class Person:
    """Each method returns the refusal, which is empty if there was none."""

    def __init__(self, plane, name):
        self._plane, self._name = plane, name

    def kubectl(self, *words, **options):
        return self._plane.kubectl_as(self._name, *words, **options)

    def create(self, resource, *words):
        return self.kubectl("create", "-f", "-", *words, stdin=json.dumps(resource)).refusal

    def tries(self, *roles, **spec):
        return self.create(training_job("trial", *roles, **spec), "--dry-run=server")

    def patch(self, job, **spec):
        return self.kubectl("patch", f"tj/{job}", "--type=merge", "-p", json.dumps({"spec": spec})).refusal


@pytest.fixture(scope="module", autouse=True)
def _volumes(control_plane):
    control_plane.set_users(**GRANTED)
    eventually(lambda: Person(control_plane, "guest").tries(mounting("faces")))
    yield
    control_plane.set_users()


@pytest.fixture
def demo(plane):
    return Person(plane, "demo")


@pytest.fixture
def other(plane):
    return Person(plane, "guest")


def test_virtual_clusters_are_granted_by_group_and_administrators_have_them_all(demo, other):
    assert [other.tries(), other.tries(virtualCluster="nlp"), demo.tries(virtualCluster="VC1")] == [""] * 3
    for spec in ({}, {"priority": -1}, {"suspend": True}):
        refusal = other.tries(virtualCluster="vision", **spec)
        assert "may not use the virtual cluster vision. Choose from: default, nlp. Or ask" in refusal
    assert all(other.tries(virtualCluster=name) for name in ("NLP", "nl", "*", "", "default,nlp"))


def test_jobkit_gives_a_refusal_in_the_policys_own_words(guest):
    with pytest.raises(Forbidden, match=r"^A job's template may not set nodeName"):
        guest.submit(Submission(training_job("job", role(pod={"nodeName": "a"}))))


def test_a_job_cannot_be_moved_to_a_forbidden_virtual_cluster(other):
    assert not other.create(training_job("job", suspend=True))
    assert "may not use the virtual cluster vision" in other.patch("job", virtualCluster="vision")
    assert not other.patch("job", virtualCluster="nlp")


def test_volumes_are_granted_by_group_and_may_be_read_only(demo, other):
    assert other.kubectl("get", "pvc", "-o", "jsonpath={.items[*].metadata.name}").stdout.split() == [
        "corpus",
        "jobkit-volume",
        "scratch",
    ]
    assert not other.tries(mounting("scratch"))
    assert not other.tries(mounting("corpus", readOnly=True))
    assert "may only read the volume corpus" in other.tries(role("first"), mounting("corpus"))
    assert "may not use the volume faces" in other.tries(mounting("faces", readOnly=True))
    assert not demo.tries(mounting("faces"))


def test_a_user_reads_their_grants_and_cannot_change_them(other):
    notes = json.loads(other.kubectl("get", "namespace", GUEST_NAMESPACE, "-o", "json").stdout)["metadata"]
    assert {
        "jobkit.dev/virtual-clusters": "default,nlp",
        "jobkit.dev/volumes": "corpus,scratch",
        "jobkit.dev/read-only-volumes": "corpus",
        "jobkit.dev/default-volumes": "scratch",
    }.items() <= notes["annotations"].items()
    grab = other.kubectl("annotate", "--overwrite", "namespace", GUEST_NAMESPACE, "jobkit.dev/virtual-clusters=*")
    assert "cannot patch" in grab.refusal


def test_a_volume_in_use_is_not_moved(plane):
    moved = [*VOLUMES[:2], {"name": "faces", "path": "/data/elsewhere"}]
    assert "faces is in use and cannot move" in plane.set_users(check=False, **GRANTED | {"volumes": moved}).stderr


def test_a_placed_job_keeps_its_size_and_place_but_can_be_steered(plane, guest, reaches, other):
    assert not other.create(training_job("job", role(gpus=1), timeLimitSeconds=600))
    plane.start_pods("job", 1)
    reaches("job", "Running", guest)
    for change in (role(gpus=4), role(gpus=1, replicas=2), role(gpus=1, sku="A100"), role(gpus=1, pinnedCell="pin")):
        assert "cannot change unless" in other.patch("job", roles=[change])
    assert "Halt it, move it" in other.patch("job", virtualCluster="nlp")
    assert all("time limit raised" in other.patch("job", timeLimitSeconds=limit) for limit in (601, None))
    status = ["patch", "tj/job", "--type=merge", "-p", '{"status": {"phase": "Succeeded"}}']
    assert other.kubectl("auth", "can-i", "patch", "tj", "--subresource=status").stdout == "no\n"
    assert "(Forbidden)" in other.kubectl(*status, "--subresource=status").refusal
    other.kubectl(*status)
    assert guest.get("job").phase == "Running"
    for change in ({"priority": 5, "preempt": False}, {"timeLimitSeconds": 500}, {"suspend": True}, {"kill": True}):
        assert not other.patch("job", **change)


def test_anothers_jobs_logs_secrets_and_files_are_out_of_reach(plane, demo, other):
    assert not demo.create(training_job("job"))
    pod = plane.start_pods("job", 1)[0]["metadata"]["name"]
    theirs = f"/api/v1/namespaces/{NAMESPACE}"
    for words in (
        ["get", "tj"],
        ["get", "tj", "--all-namespaces"],
        ["delete", "tj/job"],
        ["patch", "tj/job", "--type=merge", "-p", '{"spec": {"kill": true}}'],
        ["get", "secret/jobkit-files"],
        ["get", "events"],
        ["get", "namespace", NAMESPACE],
        ["get", "persistentvolumes"],
        ["get", "--raw", f"{theirs}/pods/{pod}/log"],
        ["get", "--raw", f"{theirs}/pods/{pod}/exec?command=id&stdout=1"],
        ["get", "--raw", f"{theirs}/services/jobkit-files/proxy/listing"],
        ["get", "--raw", "/api/v1/nodes/a/proxy/pods"],
    ):
        assert "(Forbidden)" in other.kubectl("--namespace", NAMESPACE, *words).refusal, words
    assert "(Forbidden)" in other.create(training_job("planted"), "--namespace", NAMESPACE)


def test_a_user_can_write_nothing_but_jobs_and_their_own_settings(other):
    """Whatever else could be written might run outside the queue, or mount what is not theirs."""
    review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectRulesReview"}
    body = json.dumps(review | {"spec": {"namespace": GUEST_NAMESPACE}})
    answer = other.kubectl("create", "--validate=false", "-f", "-", "-o", "json", stdin=body)
    rules = json.loads(answer.stdout)["status"]["resourceRules"]
    writable = {name for rule in rules if set(rule["verbs"]) - {"get", "list", "watch"} for name in rule["resources"]}
    assert {name for name in writable if not name.startswith("selfsubject")} == {
        *("trainingjobs", "adaptdljobs", "configmaps", "secrets"),
        *("pods/exec", "pods/portforward", "services/proxy"),
    }
    assert "cannot create" in other.kubectl("run", "mine", "--image=x").refusal
    assert not other.kubectl("get", "events,events.events.k8s.io").refusal


def test_commands_run_beside_a_task_but_not_in_the_file_service(plane, other):
    def refusal(name):
        pod = {"metadata": {"name": name}, "spec": {"containers": [{"name": "main", "image": "x"}]}}
        plane.api.call("POST", f"/api/v1/namespaces/{GUEST_NAMESPACE}/pods", pod)
        return other.kubectl("exec", name, "--", "true").refusal

    assert "would skip the queue" in refusal("jobkit-files-6d5f8c7b9-x2k4q")
    # Admitted, and then found to be on no node.
    assert "does not have a host" in refusal("jobkit-files-too-worker-0-0a1b2c3d")


def test_a_user_keeps_secrets_but_can_neither_mint_tokens_nor_touch_ours(other):
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "mine"}}
    assert not other.create(secret)
    assert not other.kubectl("delete", "secret/mine").refusal
    secret["metadata"]["annotations"] = {"kubernetes.io/service-account.name": "default"}
    assert "outlive your access" in other.create(secret | {"type": "kubernetes.io/service-account-token"})
    assert "cannot create" in other.kubectl("create", "token", "default").refusal
    keep = '{"metadata": {"finalizers": ["example.com/keep"]}}'
    assert "belongs to jobkit" in other.kubectl("patch", "secret/jobkit-user", "-p", keep).refusal
    assert "belongs to jobkit" in other.kubectl("delete", "secret/jobkit-registry").refusal


def test_a_lost_grant_bites_at_once_and_its_jobs_can_still_be_ended(plane, other):
    # They wait for a job that never runs.
    assert not other.create(training_job("first", suspend=True))
    for name, job_role, cluster in (("a", role(), "nlp"), ("b", role(), "nlp"), ("c", mounting("scratch"), "default")):
        assert not other.create(training_job(name, job_role, virtualCluster=cluster, after=["first"]))
    plane.set_users(**WITHDRAWN)
    try:
        eventually(lambda: other.tries(virtualCluster="nlp"))
        listing = plane.tool("kubectl", "get", "namespaces,pvc,tj", "--all-namespaces", "-o", "json").stdout
        revoked = revocation.revoked(json.loads(listing)["items"], grants.plan(USERS | WITHDRAWN), 60)
        assert [job["name"] for job in revoked] == ["a", "b", "c"]
        assert "may not use" in other.patch("a", priority=9)
        assert not any(other.patch(job["name"], **job["patch"]["spec"]) for job in revoked[::2])
        assert "may not use the virtual cluster nlp" in other.patch("a", suspend=False)
        assert "may not use the volume scratch" in other.patch("c", suspend=False)
        assert not other.patch("a", virtualCluster="default", suspend=False)
        assert not other.kubectl("label", "tj/b", "note=old").refusal
        assert not other.patch("b", kill=True)
        assert not other.kubectl("delete", "tj/b", "tj/c").refusal
    finally:
        plane.set_users(**GRANTED)


def test_a_removed_users_kubeconfig_stays_dead_when_the_name_returns(plane, other):
    assert not other.create(training_job("kept", suspend=True))
    plane.set_users(**GRANTED, users=USERS["users"][:1])
    try:
        eventually(lambda: other.kubectl("get", "tj").refusal)
    finally:
        plane.set_users(**GRANTED)
        renewed = plane.sign_in(GUEST_NAMESPACE)
    try:
        # The API server remembers a good token for ten seconds.
        eventually(lambda: "must be logged in" in other.kubectl("get", "tj").refusal, pause=1)
    finally:
        plane.guest_kubeconfig = renewed
    assert not other.kubectl("get", "tj/kept", "pvc/jobkit-volume").refusal


def test_network_policies_close_the_file_servers_ports_and_no_others(plane):
    path = f"/apis/networking.k8s.io/v1/namespaces/{GUEST_NAMESPACE}/networkpolicies/jobkit-user"
    (anywhere,) = (rule for rule in plane.api.call("GET", path)["spec"]["egress"] if "to" not in rule)
    for protocol in ("TCP", "UDP"):
        spans = [range(span["port"], span["endPort"] + 1) for span in anywhere["ports"] if span["protocol"] == protocol]
        assert set(range(1, 65536)).difference(*spans) == {111, 2049}


def test_a_folder_of_the_host_is_taken_from_a_granted_volume_or_the_flag_is_named(client, guest):
    def mounting_the_hosts(*paths):
        worker = role(pod={"volumes": [{"name": f"v{n}", "hostPath": {"path": it}} for n, it in enumerate(paths)]})
        mounts = [{"name": f"v{n}", "mountPath": f"/data{n}"} for n in range(len(paths))]
        worker["template"]["spec"]["containers"][0]["volumeMounts"] = mounts
        return Submission(training_job("job", worker, suspend=True))

    pod = client.submit(mounting_the_hosts("/data/faces/2020/", "/data/faces")).spec.roles[0].pod
    assert pod["volumes"] == [{"name": "v0", "persistentVolumeClaim": {"claimName": "faces"}}]
    assert [(it["name"], it.get("subPath")) for it in pod["containers"][0]["volumeMounts"]] == [
        ("v0", "2020"),
        ("v0", None),
    ]
    for user, path in ((guest, "/data/faces"), (client, "/data/faces/../secret"), (client, "/data/faces2")):
        with pytest.raises(NotFound, match=f"--volume :{path.rpartition('/')[2]}:/data0"):
            user.submit(mounting_the_hosts(path))
