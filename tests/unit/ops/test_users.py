import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobkit_ops.users import grants, quotas, revocation
from tests.support import role, training_job

FOLDER = "/mnt/shared/jobkit-volumes"
VOLUMES = [{"name": "faces"}, {"name": "books", "path": "/data/books/"}, {"name": "maps", "read_only": True}]
GROUPLIST = """\
group-manager:
  admin-group:
    groupname: ops
  default-group:
    groupname: everyone
    extension: {acls: {storageConfigs: [maps]}}
  grouplist:
    - groupname: 视觉  # 计算机视觉
      externalName: cv-team
      extension:
        costCentre: 7
        acls:
          admin: false
          virtualClusters: ["VC1"]
          storageConfigs: ["faces", "azure-share"]
"""


def plan(**parts):
    nothing = {"users": [], "groups": [], "volumes": VOLUMES, "grouplist_file": "", "virtual_clusters": None}
    return grants.plan(nothing | {"inventory_dir": ".", "volumes_dir": FOLDER} | parts)


@pytest.fixture
def with_file(tmp_path):
    def with_file(text, encoding="utf-8", **parts):
        (tmp_path / "groups.yaml").write_bytes(text.encode(encoding))
        return plan(grouplist_file="groups.yaml", inventory_dir=str(tmp_path), **parts)

    return with_file


def test_a_users_rights_are_the_union_of_their_groups():
    groups = [
        {"name": "vision", "virtual_clusters": ["VC1"], "volumes": ["faces", "maps"]},
        {"name": "nlp", "virtual_clusters": "nlp", "read_only_volumes": ["books", "faces"], "volumes": None},
        {"name": "ops", "admin": True},
    ]
    users = [{"name": "ann", "groups": ["nlp", "vision"]}, {"name": "bo"}, {"name": "cy", "groups": "ops"}]
    result = plan(users=users, groups=groups)
    assert (result["problems"], result["warnings"]) == ([], [])
    assert result["users"]["ann"] == {
        "virtualClusters": ["VC1", "default", "nlp"],
        "elastic": False,
        "volumes": ["books", "faces", "maps"],
        "readOnlyVolumes": ["books", "maps"],
        "defaultVolumes": ["books", "faces"],
    }
    assert [result["users"][name]["virtualClusters"] for name in ("bo", "cy")] == [["default"], ["*"]]
    assert result["users"]["bo"]["volumes"] == result["users"]["cy"]["volumes"] == []


def test_everyone_is_in_the_group_default():
    assert plan(users=[{"name": "bo"}], groups=[{"name": "default", "volumes": ["faces"]}])["users"]["bo"]["volumes"]


def test_a_volume_is_a_folder_of_ours_a_folder_of_theirs_or_any_source():
    source = {"nfs": {"server": "files.test", "path": "/x"}}
    result = plan(volumes=[*VOLUMES[:2], {"name": "far", "source": source}])
    assert result["volumes"] == {
        "faces": {"hostPath": {"path": f"{FOLDER}/shared-faces", "type": "Directory"}},
        "books": {"hostPath": {"path": "/data/books", "type": "Directory"}},
        "far": source,
    }
    assert result["folders_to_make"] == [f"{FOLDER}/shared-faces"]


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"users": ["ann"]}, "cluster_users, item 1: write it as `- name: ann`"),
        ({"users": {"ann": {}}}, "cluster_users must be a list"),
        ({"users": [{"name": "Ann"}]}, "'Ann' cannot be a user's name"),
        ({"users": [{"groups": []}]}, "name is missing"),
        ({"users": [{"name": "ann"}] * 2}, "item 2: ann is already declared (cluster_users, item 1)"),
        ({"users": [{"name": "ann", "group": "x"}]}, "group is not a setting. Did you mean groups?"),
        ({"users": [{"name": "ann", "groups": ["NLP"]}], "groups": [{"name": "nlp"}]}, "Did you mean nlp?"),
        ({"users": [{"name": "a", "groups": ["g"]}], "groups": [{"name": "g", "admin": "maybe"}]}, "true or false"),
        ({"groups": [{"name": "g", "virtualClusters": []}]}, "Did you mean virtual_clusters?"),
        ({"groups": [{"name": "g", "virtual_clusters": ["*"]}]}, "`admin: true` grants them all"),
        ({"groups": [{"name": "g", "virtual_clusters": "a,b"}]}, "List each by itself"),
        ({"groups": [{"name": "g", "volumes": ["face"]}]}, "volume face, which does not exist. Did you mean faces?"),
        ({"groups": [{"name": "g", "volumes": [{"name": "faces"}]}]}, "each item of volumes must be text"),
        ({"volumes": [{"name": "jobkit-volume"}]}, "not starting with jobkit-"),
        ({"volumes": [{"name": "v", "path": "data"}]}, "Start it with /"),
        ({"volumes": [{"name": "v", "path": "/mnt/shared"}]}, "holds every user's own files"),
        ({"volumes": [{"name": "v", "path": "//mnt/shared/x/.."}]}, "holds every user's own files"),
        ({"volumes": [{"name": "v", "path": "/d", "source": {"nfs": {}}}]}, "both path and source"),
        ({"volumes": [{"name": "v"}], "volumes_dir": ""}, "Give it a path or a source"),
        ({"grouplist_file": "absent.yaml"}, "Cannot read absent.yaml"),
    ],
)
def test_a_mistake_gets_one_message_with_its_fix(parts, message):
    (problem,) = plan(**parts)["problems"]
    assert message in problem


def test_a_virtual_cluster_that_does_not_exist_is_granted_with_a_warning():
    groups = [{"name": "g", "virtual_clusters": ["vc1", "default"]}]
    result = plan(users=[{"name": "ann", "groups": ["g"]}], groups=groups, virtual_clusters=["VC1"])
    (warning,) = result["warnings"]
    assert "virtual cluster vc1, which does not exist. Did you mean VC1?" in warning
    assert (result["problems"], result["users"]["ann"]["virtualClusters"]) == ([], ["default", "vc1"])


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (GROUPLIST, "utf-8"),
        (GROUPLIST.replace("\n", "\r\n"), "utf-8-sig"),
        (GROUPLIST.replace("false", '"False"'), "utf-16"),
        ("---\ncluster: {}\n---\nauthentication:\n  OIDC: false\n  " + GROUPLIST.replace("\n", "\n  "), "utf-8"),
        (GROUPLIST.replace("\n  ", "\n").removeprefix("group-manager:"), "utf-8"),
    ],
    ids=["plain", "from Notepad", "UTF-16", "whole configuration", "bare"],
)
def test_openpais_groups_are_read_as_people_save_them(with_file, text, encoding):
    users = [{"name": "ann", "groups": ["视觉"]}, {"name": "cy", "groups": ["ops"]}]
    result = with_file(text, encoding, users=users)
    assert result["problems"] == []
    assert result["users"]["ann"] == {
        "virtualClusters": ["VC1", "default"],
        "elastic": False,
        "volumes": ["faces", "maps"],
        "readOnlyVolumes": ["maps"],
        "defaultVolumes": ["faces", "maps"],
    }
    assert result["users"]["cy"]["virtualClusters"] == ["*"]


def test_what_cannot_be_honoured_in_a_grouplist_is_named(with_file):
    (storage,) = with_file(GROUPLIST)["warnings"]
    assert with_file(GROUPLIST)["roster"]["groups"]["视觉"]["external_names"] == ["cv-team"]
    assert "groups.yaml:8: 视觉 is granted the volume azure-share, which does not exist. Declare it" in storage


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("virtualClusters", "virtualCluster", ":14: virtualCluster is not a setting. Did you mean virtualClusters?"),
        ("        acls:", "        acl:", ":12: acl is not a setting. Did you mean acls?"),
        ("grouplist", "groupList", ":7: groupList is not a setting. Did you mean grouplist?"),
        ("admin: false", "admin: [no]", ":13: admin must be true or false"),
        ("groupname: ops", "description: ops", ":2: groupname is missing"),
        ("groupname: everyone", "groupname: ops", ":4: ops is already declared"),
        ("    groupname: ops", "\tgroupname: ops", ":3: a tab is used to indent"),
        ("group-manager", "groups", "has no `group-manager` or `grouplist`"),
    ],
)
def test_a_mistake_in_a_grouplist_is_reported_with_its_line(with_file, old, new, message):
    (problem,) = with_file(GROUPLIST.replace(old, new))["problems"]
    assert message in problem


KEYS = st.sampled_from(["name", "groups", "admin", "volumes", "virtual_clusters", "path", "source", "x"])
SCALARS = st.none() | st.booleans() | st.integers() | st.sampled_from(["a", "default", "/", "", "*"])
ANYTHING = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=6)
ENTRIES = ANYTHING | st.lists(st.dictionaries(KEYS, ANYTHING, max_size=2).map(lambda rest: {"name": "a"} | rest))


@settings(derandomize=True, deadline=None, database=None)
@given(users=ENTRIES, groups=ENTRIES, volumes=ENTRIES)
def test_any_inventory_gives_grants_or_problems(users, groups, volumes):
    result = plan(users=users, groups=groups, volumes=volumes)
    assert result["problems"] or len(result["users"]) == len(users or [])


def job(phase="Running", owner="ann", claim=None, **spec):
    pod = {"volumes": [{"name": "tmp", "emptyDir": {}}, {"name": "v", "persistentVolumeClaim": claim}]} if claim else {}
    defaults = {"virtualCluster": "default", "suspend": False, "kill": False, "haltGraceSeconds": 60}
    resource = training_job("job", role(pod=pod), **defaults | spec)
    resource["metadata"]["namespace"] = f"user-{owner}"
    return resource | {"status": {"phase": phase}}


def revoked(resource):
    items = [{"kind": "Namespace", "metadata": {"name": "user-stranger"}}, resource]
    for name in ("ann", "gone"):
        items.append({"kind": "Namespace", "metadata": {"name": f"user-{name}", "labels": {"jobkit.dev/user": name}}})
    left_behind = {"name": "old", "labels": {"jobkit.dev/shared-volume": "old"}}
    items.append({"kind": "PersistentVolumeClaim", "metadata": left_behind})
    groups = [{"name": "default", "virtual_clusters": ["nlp"], "volumes": ["faces", "maps"]}]
    return revocation.revoked(items, plan(users=[{"name": "ann"}], groups=groups), 120)


@pytest.mark.parametrize(
    ("resource", "reason"),
    [
        (job(owner="gone"), "gone is no longer a user"),
        (job("Queued", virtualCluster="vision"), "use the virtual cluster vision"),
        (job("Failed", virtualCluster="vision", rerun=1), "use the virtual cluster vision"),
        (job(claim={"claimName": "books", "readOnly": True}), "use the volume books"),
        (job(claim={"claimName": "old"}), "use the volume old"),
        (job(claim={"claimName": "maps"}), "write to the volume maps"),
    ],
)
def test_a_job_that_its_owner_may_no_longer_run_is_halted(resource, reason):
    (found,) = revoked(resource)
    assert reason in found["reason"]
    assert found["patch"] == {"spec": {"suspend": True}}


@pytest.mark.parametrize(
    "resource",
    [
        job(virtualCluster="nlp", claim={"claimName": "faces"}),
        job(claim={"claimName": "maps", "readOnly": True}),
        job(claim={"claimName": "made-by-the-operator"}),
        job("Succeeded", owner="gone"),
        job() | {"metadata": {"name": "job", "namespace": "user-gone", "deletionTimestamp": "2020-01-01T00:00:00Z"}},
        job("Halted", owner="gone", suspend=True),
        job(owner="stranger", virtualCluster="vision"),
    ],
)
def test_other_jobs_are_left_alone(resource):
    assert revoked(resource) == []


@pytest.mark.parametrize(("preemptible", "request_"), [(True, "jobkit.dev/halt"), (False, "jobkit.dev/kill")])
def test_an_elastic_job_without_its_grant_is_halted_or_else_killed(preemptible, request_):
    spec = {"template": {"spec": {"containers": []}}, "preemptible": preemptible}
    (found,) = revoked({"kind": "AdaptDLJob", "metadata": {"name": "job", "namespace": "user-ann"}, "spec": spec})
    assert found["reason"] == "ann may no longer use the elastic nodes"
    assert found["patch"]["metadata"]["annotations"][request_] == "true"


def test_a_long_grace_is_cut_and_a_halting_job_is_only_waited_for():
    (slow,) = revoked(job("Halting", owner="gone", suspend=True, haltGraceSeconds=86400))
    (halting,) = revoked(job("Halting", owner="gone", suspend=True))
    assert (slow["patch"]["spec"]["haltGraceSeconds"], halting["patch"]) == (120, None)


def home(user, folder, phase="Bound", claim="jobkit-volume"):
    spec = {"claimRef": {"namespace": f"user-{user}", "name": claim}, "hostPath": {"path": folder}}
    return {"spec": spec, "status": {"phase": phase}}


def test_each_folder_gets_its_owners_quota_or_the_default():
    users = [{"name": "ann", "quota": "2Ti"}, {"name": "bo"}, {"name": "cy", "quota": 0}, {"name": "di"}]
    volumes = [{"name": "faces", "quota": "1.5G"}, {"name": "maps"}, {"name": "books", "path": "/data/books"}]
    result = plan(users=users, volumes=volumes, default_quota="500Gi", serves_files=True)
    found = [
        *(home(name, f"{FOLDER}/of-{name}") for name in ("ann", "bo", "cy", "former")),
        home("ann", f"{FOLDER}/set-aside", phase="Released"),
        home("ann", f"{FOLDER}/shared-maps", claim="maps"),
        home("di", "/another/class"),
        {"spec": {"nfs": {}}, "status": {"phase": "Available"}},
    ]
    assert result["problems"] == []
    assert quotas.by_folder(found, result["quotas"], FOLDER) == {
        "of-ann": 2 * 2**40,
        "of-bo": 500 * 2**30,
        "of-cy": 0,
        "shared-faces": 1_500_000_000,
        "shared-maps": 0,
    }


@pytest.mark.parametrize(
    ("parts", "complaint"),
    [
        ({"users": [{"name": "ann", "quota": 500}]}, "cluster_users, item 1: 500 cannot be a quota. Write a size"),
        ({"users": [{"name": "ann", "quota": "500m"}]}, "'500m' cannot be a quota"),
        ({"users": [{"name": "ann", "quota": "500 GB"}]}, "such as 500Gi"),
        ({"default_quota": "-1Gi"}, "users_default_quota: '-1Gi' cannot be a quota"),
        ({"volumes": [{"name": "books", "path": "/data", "quota": "1Gi"}]}, "Set one where its files are kept."),
        ({"users": [{"name": "ann", "quota": "1Gi"}], "serves_files": False}, "on your own file server"),
    ],
)
def test_a_quota_that_could_not_be_enforced_is_refused(parts, complaint):
    (problem,) = plan(**{"serves_files": True} | parts)["problems"]
    assert complaint in problem
