import json
import zipfile

import pytest

from jobkit.formats import load
from tests.job_files import FOLDER, edited, main_container, roles_of, rules_of, started
from tests.support import run

FILE = FOLDER / "ffdl.yml"


def test_learners_and_their_stores():
    submission = load(FILE)
    main = main_container(roles_of(submission)["learner"])
    assert main["image"] == "tensorflow/tensorflow:1.10"
    assert main["resources"]["limits"] == {"cpu": "500m", "memory": "2000Mi", "nvidia.com/gpu": "1"}
    assert {mount["mountPath"]: mount["subPath"] for mount in main["volumeMounts"]} == {
        "/mnt/data/pictures": "buckets/pictures",
        "/mnt/results/models": "buckets/models",
    }
    assert submission.code == FOLDER
    assert "DATA_DIR is :buckets/pictures on your volume" in submission.remarks.notes[0]
    assert "The command names train.py, which" in submission.remarks.notes[-1]
    assert "pa55word" not in json.dumps(submission.resource) + repr(submission)


def test_what_a_learner_sees():
    command, variables = started(load(FILE, gpus=2), "learner", 1)
    expected = {
        "LEARNER_ID": "2",
        "NUM_LEARNERS": "2",
        "GPU_COUNT": "2.000000",
        "DATA_DIR": "/mnt/data/pictures",
        "RESULT_DIR": "/mnt/results/models/birds-01234567",
        "CHECKPOINT_DIR": "/mnt/results/models/_wml_checkpoints",
        "MODEL_DIR": "/jobkit/jobs/birds-01234567/code",
        "TRAINING_COMMAND": "python3 train.py --data ${DATA_DIR}   --rate 0.10",
    }
    assert {name: variables[name] for name in expected} == expected
    assert command[2].endswith(f"\n{expected['TRAINING_COMMAND']}")
    assert not variables.keys() & {"TF_CONFIG", "MASTER_ADDR"}


def test_the_first_learner_of_a_horovod_job_starts_mpirun(loaded, tmp_path):
    (tmp_path / "mpirun").write_text('#!/bin/sh\nprintf "%s\\n" "$@"')
    (tmp_path / "mpirun").chmod(0o755)
    submission = loaded(edited("ffdl.yml", "name: tensorflow", "name: horovod", "0.10\n", "'it''s'\n"), gpus=4)
    command, variables = started(submission, "learner")
    local = {"PATH": f"{tmp_path}:/usr/bin:/bin", "RESULT_DIR": str(tmp_path)}
    words = run(*command, env=variables | local).stdout.splitlines()
    assert words[1:5] == ["-np", "8", "-H", "learner-0:4,learner-1:4"]
    assert words[-1] == variables["TRAINING_COMMAND"]
    assert rules_of(submission)["learner"].items() >= {"ssh": True, "succeedWithFirst": True}.items()


def test_the_code_is_a_folder_or_a_zip_that_may_hold_the_manifest(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        archive.write(FILE, "manifest.yml")
    (tmp_path / "manifest.yml").write_text(FILE.read_text())
    ways = [load(tmp_path), load(FILE, code=tmp_path / "model.zip"), load(tmp_path / "model.zip")]
    assert [way.code for way in ways] == [tmp_path, tmp_path / "model.zip", tmp_path / "model.zip"]
    assert all(way.resource == load(FILE).resource for way in ways)


def test_an_unknown_key_is_a_warning_unless_it_is_a_slip(loaded, refused):
    warnings = loaded(edited("ffdl.yml", "gpus: 1", "owner: me")).remarks.warnings
    assert warnings[0].endswith("file:5: owner is ignored: jobkit does not know it.")
    assert "file:5: 'gpu' is not a setting. Did you mean 'gpus'?" in refused(edited("ffdl.yml", "gpus:", "gpu:"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("container: models", "container: ../jobs", "not a place inside"),
        ("name: tensorflow", "name: tensorflw", "Did you mean 'tensorflow'?"),
        ("memory: 2Gb", "memory: 2", "file:7: memory: '2' is not an amount"),
    ],
)
def test_a_mistake_is_named(refused, old, new, message):
    assert message in refused(edited("ffdl.yml", old, new))


def test_a_custom_image_takes_no_tag_of_its_own(loaded):
    warnings = loaded(edited("ffdl.yml", "name: tensorflow", "name: custom\n  image_tag: v2")).remarks.warnings
    assert "image_tag is ignored" in warnings[-1]
