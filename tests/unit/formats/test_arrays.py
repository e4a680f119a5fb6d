import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobkit.errors import InvalidJob
from jobkit.formats import convert, like, load
from jobkit.model.array import parse_indexes, spell_indexes, values_of
from jobkit_formats.arrays import from_flags
from tests.support import PROGRAMS, run

GRID = "command: train --lr {{lr}} --bs {{bs}}\natOnce: 2\nsweep:\n  lr: [1e-3, 0.10]\n  bs: [010, no, 1_000]\n"


def points(submission):
    array = submission.new_job().spec.array
    return [tuple(values_of(array, index).values()) for index in sorted(parse_indexes(array.indexes))]


@given(st.sets(st.integers(0, 60)))
def test_indexes_are_read_as_they_are_spelt(indexes):
    assert parse_indexes(spell_indexes(indexes)) == indexes


def test_indexes_are_spelt_briefly():
    assert spell_indexes({0, 1, 2, 5, 7, 10, 20, 30, 40}) == "0-2,5,7,10-40:10"


def test_a_dry_run_gives_one_job_with_one_elements_roles(tmp_path):
    flags = ["--sweep", "lr=0.1,1e-3", "--sweep", "bs=8,16", "--at-once", "2", "--replicas", "2"]
    shown = run(
        PROGRAMS / "jobkit", "submit", tmp_path, *flags, "--dry-run", "-o", "json", "--", "t", "{{lr}}", "{{bs}}"
    )
    spec = json.loads(shown.stdout)["spec"]
    assert spec["array"] == {
        "indexes": "0-3",
        "names": ["lr", "bs"],
        "grid": [["0.1", "1e-3"], ["8", "16"]],
        "atOnce": 2,
    }
    assert [role["replicas"] for role in spec["roles"]] == [2]


def test_values_stay_as_typed_and_the_last_name_changes_fastest(loaded):
    assert points(loaded(GRID)) == [(lr, bs) for lr in ("1e-3", "0.10") for bs in ("010", "no", "1_000")]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_gives_the_same_sweep(loaded, encoding):
    assert loaded(GRID.replace("\n", "\r\n").encode(encoding)).resource == loaded(GRID).resource


def test_points_may_list_their_names_in_any_order(loaded):
    assert points(loaded("command: t {{a}} {{b}}\nsweep: [{a: 1, b: x}, {b: y, a: 2}]")) == [("1", "x"), ("2", "y")]


def test_a_flag_replaces_one_names_values_or_the_whole_sweep(loaded):
    assert points(loaded(GRID, sweep={"bs": ["4"]})) == [("1e-3", "4"), ("0.10", "4")]
    assert loaded(GRID, array="1-9:2%3").resource["spec"]["array"] == {"indexes": "1-9:2", "atOnce": 3}


def test_convert_keeps_a_sweep(loaded, tmp_path):
    expected = loaded(GRID).resource
    assert loaded(convert(tmp_path / "file")[0]).resource == expected


def test_a_comma_in_brackets_or_after_a_backslash_is_part_of_a_value():
    assert from_flags(["layers=[1,2],[3]", r"text=a\,b,c=d"]) == {"layers": ["[1,2]", "[3]"], "text": ["a,b", "c=d"]}


def test_a_copy_has_the_elements_and_none_of_the_requests(loaded):
    job = loaded(GRID).new_job()
    job.spec.array.killed = "1"
    assert like(job).new_job().spec.array == loaded(GRID).new_job().spec.array
    assert points(like(job, sweep={"bs": ["4"]})) == [("1e-3", "4"), ("0.10", "4")]


def test_a_pipelines_step_can_be_an_array(loaded):
    pipeline = loaded("steps:\n  a: {command: t, array: 0-3}\n  b: {command: t, after: a}")
    assert ["array" in step.resource["spec"] for step in pipeline.steps] == [True, False]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("array: 0-20000", "at most 20,000 elements"),
        ("array: 0-999999999", "at most 20,000 elements"),
        ("array: 9-0", "is empty"),
        ("array: 0-9%0", "is no array"),
        ("array: all", "is no index or range"),
        ("array: 0-3\nsweep: {lr: [1]}", "not both"),
        ("atOnce: 2", "is for a job with --array or --sweep"),
        ("sweep: {lr: []}", "lr has no value"),
        ("sweep: {lr: [[1, 2]]}", "put it in quotes"),
        ('sweep: {lr: ["a\\nb"]}', "must be one line"),
        ("sweep: [{lr: 1}, {bs: 2}]", "Give all the same names"),
        ("sweep: {lr: [1], LR: [2]}", "differ in their letters"),
        ("sweep: {l r: [1]}", "cannot be swept"),
        ("sweep: {lrr: [1]}", "{{lr}} is not swept. Did you mean 'lrr'?"),
        (f"sweep: {{lr: [hf_{'a' * 32}]}}", "holds a credential"),
        (f"sweep: {{lr: {list(range(200))}, bs: {list(range(200))}}}", "has 40,000 points"),
    ],
)
def test_a_mistake_is_named(refused, settings, message):
    assert message in refused(f"command: train {{{{lr}}}}\n{settings}")


def test_a_space_after_a_comma_in_a_flag_is_named():
    with pytest.raises(InvalidJob, match="no space after a comma"):
        from_flags(["lr=0.1,"])


def test_a_name_that_the_command_does_not_use_is_a_warning(tmp_path):
    (warning,) = load(tmp_path, command="train", sweep={"lr": ["1"]}).remarks.warnings
    assert "JOBKIT_SWEEP_LR" in warning
