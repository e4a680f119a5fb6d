import pytest

from jobkit.errors import InvalidJob
from jobkit.formats import load
from jobkit.model.job import Job
from tests.job_files import main_container
from tests.support import PROJECT


def test_the_example_becomes_jobs_that_follow_each_other():
    pipeline = load(PROJECT / "examples/pipeline", vc="vision", after=["earlier"])
    jobs = [Job(resource) for resource in pipeline.resource["items"]]
    assert {job.name: job.spec.after for job in jobs} == {
        "spirals-prepare": ["earlier"],
        "spirals-train": ["spirals-prepare"],
        "spirals-evaluate": ["spirals-train"],
        "spirals-serve": ["spirals-evaluate"],
    }
    assert {job.spec.virtual_cluster for job in jobs} == {"vision"}
    assert jobs[-1].spec.serving.model == "${JOBKIT_INPUT_TRAIN}/model.pt2"
    assert [step.code for step in pipeline.steps] == [PROJECT / "examples/pipeline"] * 3 + [None]


def test_a_step_adds_to_the_variables_at_the_top_and_overrides_the_rest(tmp_path):
    (tmp_path / "p.yaml").write_text("env: {A: a}\ngpus: 1\ncommand: x\nsteps: {one: {env: {B: b}, gpus: 2}, two: {}}")
    one, two = (main_container(job["spec"]["roles"][0]) for job in load(tmp_path / "p.yaml").resource["items"])
    assert ([it["name"] for it in one["env"]], [it["name"] for it in two["env"]]) == (["A", "B"], ["A"])
    assert [main["resources"]["limits"]["nvidia.com/gpu"] for main in (one, two)] == ["2", "1"]


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (["a: {after: c}", "b: {after: a}", "c: {after: b}"], r"yaml:3: this is a cycle: a after c after b after a"),
        (["a: {after: a}"], r"yaml:3: this is a cycle: a after a"),
        (["train: {}", "b: {after: trian}"], r"yaml:4: there is no step 'trian'. Did you mean 'train'"),
        (["a: {}", "My_Step: {}"], r"yaml:4: .*Use 'my-step'"),
        (["a: {}", "b: {aftr: a}"], r"yaml:4: .*Did you mean 'after'"),
        (["a: {}", "b: {serve: {model: a}}"], r"yaml:4: .*a step that it comes after"),
        (["a: {}", "b: {after: a, serve: {model: a}}", "c: {after: b}"], r"yaml:5: b serves and never ends"),
        (["a: {}", "b: {after: a, serve: {model: a}, secrets: {A: b}}"], r"yaml:4: secrets is not for a step that"),
        (["a: {}", "b: {replicas: 1, minReplicas: 2}"], r"yaml:4: step b: .*minReplicas"),
    ],
)
def test_mistakes_are_refused_with_their_line(tmp_path, steps, message):
    (tmp_path / "pipeline.yaml").write_text("command: work\nsteps:\n" + "".join(f"  {step}\n" for step in steps))
    with pytest.raises(InvalidJob, match=message):
        load(tmp_path)


def test_another_systems_pipeline_file_does_not_hide_a_projects_job(tmp_path):
    (tmp_path / "pipeline.yaml").write_text("pipelineInfo: {name: other}")
    (tmp_path / "job-file.yaml").write_text((PROJECT / "examples/pytorchjob/pytorchjob.yaml").read_text())
    assert load(tmp_path).resource["kind"] == "TrainingJob"
