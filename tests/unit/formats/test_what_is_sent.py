"""The folder, the file and the flags, and which of them decides on the code and the image."""

import pytest

from jobkit.formats import load
from jobkit_formats.uploads import NOT_BUILT

ADAPTDL = "kind: AdaptDLJob\nspec: {template: {spec: {containers: [{name: main, image: mine}]}}}"


@pytest.fixture
def project(tmp_path):
    (tmp_path / "Dockerfile").touch()
    (tmp_path / "other").mkdir()
    return tmp_path


def test_no_code_warns_of_a_dockerfile_that_would_have_been_built(project):
    assert load(project, command="a", ship_code=False).remarks.warnings == [NOT_BUILT]
    assert load(project, image="a", ship_code=False).remarks.warnings == []


def test_an_adaptdl_job_loses_its_image_only_to_a_build(project):
    def outcome(file, **flags):
        file.write_text(ADAPTDL)
        job = load(file, **flags)
        return job.build, job.resource["spec"]["template"]["spec"]["containers"][0].get("image")

    assert outcome(project / "a.yaml", ship_code=False) == (None, "mine")
    assert outcome(project / "a.yaml", code=project / "other") == (None, "mine")
    assert outcome(project / "other/a.yaml", code=project) == (project, None)


def test_files_beside_a_dockerfile_bring_the_code_with_them(project, loaded):
    job = loaded("files: {a: Dockerfile}")
    assert (job.build, job.code) == (project, project)


def test_a_dockerfile_does_not_hide_a_pipeline(project):
    (project / "pipeline.yaml").write_text("steps:\n  a: {command: a}")
    assert [step.build for step in load(project).steps] == [project]


def test_flags_win_over_the_files_code(project, loaded):
    assert loaded("image: a\ncode: false", ship_code=True).code == project
    pipeline = "image: a\ncode: old\nfiles: {a: Dockerfile}\nsteps: {a: {}, b: {}}"
    assert {step.code for step in loaded(pipeline, code=project / "other").steps} == {project / "other"}
    bare = loaded(pipeline, ship_code=False)
    assert not any(step.has_uploads for step in bare.steps)
    assert bare.remarks.warnings == ["No code is sent, and so neither is a."]


def test_a_step_takes_the_defaults_as_a_role_does(loaded):
    text = "command: a\nvolumes: [data]\nsku: A\n%s: {worker: {volumes: [':scratch'], pinnedCell: c}}"
    assert loaded(text % "steps").steps[0].resource["spec"]["roles"] == loaded(text % "roles").resource["spec"]["roles"]
