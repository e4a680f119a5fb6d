import pytest

from jobkit.errors import InvalidJob
from jobkit.formats import convert, load
from jobkit_platform.adaptdl import compat
from tests.support import PROJECT

HELLO, BERT = PROJECT / "examples/adaptdl_hello", PROJECT / "examples/adaptdl_bert"


def written(folder, spec):
    (folder / "adaptdljob.yaml").write_text(f"kind: AdaptDLJob\nspec: {spec}\n")
    return folder


def test_a_project_with_a_dockerfile_is_built_and_stays_upstreams_resource():
    submission = load(HELLO)
    assert (submission.build, submission.code, submission.exact_name) == (HELLO, None, False)
    resource = submission.resource
    assert (resource["apiVersion"], resource["kind"]) == ("adaptdl.petuum.com/v1", "AdaptDLJob")
    assert (resource["metadata"], list(resource["spec"])) == ({"name": "hello"}, ["template"])


def test_a_project_without_one_is_sent_and_takes_the_usual_flags():
    submission = load(BERT, replicas=8, gpus=2, grace="5m", env={"A": "b"})
    spec = submission.resource["spec"]
    pod = spec["template"]["spec"]
    assert (submission.code, spec["maxReplicas"], pod["terminationGracePeriodSeconds"]) == (BERT, 8, 300)
    assert pod["containers"][0]["resources"]["limits"] == {"nvidia.com/gpu": "2"}
    assert pod["containers"][0]["env"] == [{"name": "A", "value": "b"}]


def test_what_would_keep_a_replica_from_starting_is_dropped_with_a_warning(tmp_path):
    main = "{name: main, command: [x], volumeMounts: [{name: shm, mountPath: /dev/shm}]}"
    pod = f"{{nodeSelector: {{a: b}}, volumes: [{{name: shm, emptyDir: {{}}}}], containers: [{main}]}}"
    submission = load(written(tmp_path, f"{{template: {{spec: {pod}}}}}"))
    assert list(submission.resource["spec"]["template"]["spec"]) == ["containers"]
    first, second = submission.remarks.warnings
    assert "nodeSelector is ignored" in first and "/dev/shm is ignored" in second


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("{maxReplica: 2, template: {}}", r":2.*Did you mean 'maxReplicas'"),
        ("{minReplicas: 3, maxReplicas: 2, template: {}}", "minReplicas is above maxReplicas"),
        ("{template: {spec: {containers: []}}}", "containers"),
    ],
)
def test_mistakes_are_named(tmp_path, spec, message):
    with pytest.raises(InvalidJob, match=message):
        load(written(tmp_path, spec))


@pytest.mark.parametrize(
    ("path", "flags", "message"),
    [
        (BERT, {"vc": "vision"}, "--vc is not for an AdaptDLJob"),
        (BERT, {"checkpoint_storage_size": "1Gi"}, "Add --checkpoint-storage-class"),
        (PROJECT / "examples/ddp", {"checkpoint_storage_class": "nfs"}, "is for an AdaptDLJob"),
    ],
)
def test_flags_that_would_do_nothing_are_refused(path, flags, message):
    with pytest.raises(InvalidJob, match=message):
        load(path, **flags)


def test_it_has_no_native_form():
    with pytest.raises(InvalidJob, match="--dry-run"):
        convert(HELLO)


@pytest.mark.parametrize(("given", "seconds"), [("off", "0"), ("2m", "120")])
def test_autosave_reaches_the_trainer(given, seconds):
    (main,) = load(PROJECT / "examples/adaptdl_bert", autosave=given).resource["spec"]["template"]["spec"]["containers"]
    assert {"name": compat.AUTOSAVE_VARIABLE, "value": seconds} in main["env"]
