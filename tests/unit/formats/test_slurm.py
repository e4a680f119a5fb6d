"""What a Slurm script becomes. tests/lab/test_slurm_judge.py compares what it then does with Slurm itself."""

import base64
import json
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobkit.client.old_site import meaning
from jobkit.errors import InvalidJob, JobkitError
from jobkit.formats import load
from jobkit.model.layout import Layout, Sku
from jobkit.model.slurm import SBATCH, SCRIPT_VARIABLE, expand_hosts, fold_hosts
from jobkit_slurm import installing
from tests.job_files import main_container, roles_of, started
from tests.support import PROGRAMS, run

SCRIPT = "#!/bin/bash\n#SBATCH --nodes=2 --gres=gpu:4\n#SBATCH -t 1:00:00 -J 'my run'\n\nsrun python train.py\n"


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def script(header, body="true"):
    return f"#!/bin/bash\n#SBATCH {header}\n{body}\n"


def size(submission):
    role = submission.new_job().spec.roles[0]
    limits = role.main["resources"]["limits"]
    return role.replicas, role.gpus, limits.get("cpu"), limits.get("memory")


def text_of(submission):
    return zlib.decompress(base64.b64decode(submission.secrets[SCRIPT_VARIABLE])).decode()


@pytest.mark.parametrize(
    ("header", "wanted"),
    [
        ("-J a", (1, 0, None, None)),
        ("-N2 --gres gpu:a100:4 --mem=16GB", (2, 4, None, "16384Mi")),
        ("--gres=gpu --cpus-per-gpu=6 --mem-per-gpu=1G", (1, 1, "6", "1024Mi")),
        ("--gres=tmp:10G,gpu:v100", (1, 1, None, None)),
        ("-n 8 --tasks-per-node 4 -c 3 --gpus-per-task=1 --mem-per-cpu 100", (2, 4, "12", "1200Mi")),
        ("-n 16 --gpus-per-task=h100:1", (2, 8, None, None)),
        ("-G 16", (2, 8, None, None)),
        ("-G 8 --gpus-per-node=2", (4, 2, None, None)),
        ("--nodes=4 --gpus=8 --ntasks-per-gpu=2", (4, 2, None, None)),
        ("-N 3 -n 7", (3, 0, "3", None)),
        ("-N 4 -n 2", (2, 0, None, None)),
        ("-n2 --tres-per-task=cpu=4,gres/gpu:2", (1, 4, "8", None)),
        ("--nodes=2-4 --mem=0", (4, 0, None, None)),
        ("--nodes=3 --nodes=2 # --nodes=9", (2, 0, None, None)),
        ("--cpus-per-t=2 --mem 1#G", (1, 0, "2", "256Mi")),
        ("--image=a/b:1 --module=gpu -G1", (1, 1, None, None)),
    ],
)
def test_each_way_of_asking_for_a_size(loaded, header, wanted):
    assert size(loaded(script(header))) == wanted


@pytest.mark.parametrize(
    ("text", "minutes"),
    [("90", 90), ("10:00", 10), ("0:01", 1), ("2:00:00", 120), ("1-2", 1560), ("1-0:30", 1470), ("1-0:0:1", 1441)],
)
def test_each_way_of_writing_a_time(loaded, text, minutes):
    assert loaded(script(f"-t {text}")).resource["spec"]["timeLimitSeconds"] == minutes * 60


def test_only_the_header_counts(loaded):
    job = loaded("#!/bin/sh\n##SBATCH -N 5\n #SBATCH -N 6\n# SBATCH -N 7\n\n#SBATCH -N 2\necho\n#SBATCH -N 8\n")
    assert size(job)[0] == 2
    assert "file:8: this #SBATCH line is ignored" in job.remarks.warnings[0]


def test_variables_win_over_the_script_and_flags_over_both(loaded, monkeypatch):
    text = script("--gpus-per-node=1 --mem-per-cpu=1G --ntasks-per-node=2")
    monkeypatch.setenv("SBATCH_GPUS_PER_NODE", "2")
    assert size(loaded(text)) == (1, 2, None, "2048Mi")
    assert size(loaded(text, sbatch=["--gpus-per-node=3", "--mem", "1G"], replicas=5)) == (5, 3, None, "1024Mi")


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("--nodez=2", "file:2: --nodez is not an option. Did you mean --nodes?"),
        ("--ntasks-per=2", "could be any of"),
        ("-J 'open", "does not close it"),
        ("-J two words", "'words' is not an option"),
        ("--mem=4G --mem-per-cpu=1G", "cannot be given with --mem"),
        ("-N1 -n4 --ntasks-per-node=2", "4 tasks do not fit"),
        ("-t 1h", "'1h' is no time"),
        ("--nodes=$NODES", "at $NODES"),
        ("--nodes={{ nodes }}", "at {{ nodes }}"),
        ("--array=0-{last}", "at {last}"),
        ("-d afterok:1?afterok:2", "not for any"),
        ("-N1\n#SBATCH hetjob", "file:3: a heterogeneous job"),
        ("--signal=NOPE", "is no signal"),
    ],
)
def test_a_mistake_is_named_with_its_line(refused, header, message):
    assert message in refused(script(header))


@given(st.sampled_from(sorted(SBATCH)), st.text("0189-:,%@[]gpu_ $", max_size=12))
def test_no_value_gives_a_traceback(tmp_path_factory, name, value):
    (file := tmp_path_factory.getbasetemp() / "fuzzed.sbatch").write_text(script(f"--{name}='{value}'"))
    try:
        assert size(load(file))[0] >= 1
    except InvalidJob as error:
        assert len(str(error)) > 20


def test_arrays_dependencies_mail_and_holding(loaded):
    job = loaded(script("-a 1-9:2%3 -d afterok:12:13,afterany:14,singleton --mail-type=END,BEGIN -H"))
    spec, variables = job.resource["spec"], started(job, "node")[1]
    assert (spec["array"], spec["suspend"]) == ({"indexes": "1-9:2", "atOnce": 3}, True)
    assert (spec["after"], spec["afterWhen"], job.follows_namesakes) == (["12", "13", "14"], {"14": "Ended"}, True)
    assert spec["notify"] == ["end", "fail", "start"]
    assert [variables[f"SLURM_ARRAY_TASK_{name}"] for name in ("COUNT", "MIN", "MAX", "STEP")] == ["5", "1", "9", "2"]


def test_the_job_gets_the_variables_that_its_programs_name_and_no_others(loaded, monkeypatch, tmp_path):
    (tmp_path / "train.py").write_text("import os\nos.environ.get('RUN_ID')")
    for name, value in {"RATE": "$1 $(a) $b", "RUN_ID": "7", "HF_TOKEN": "hunter22", "OTHER": "no"}.items():
        monkeypatch.setenv(name, value)
    body = "echo $RATE $PATH ${HF_TOKEN}; python train.py"
    job = loaded(script("-N1", body))
    variables = started(job, "node")[1]
    assert [variables.get(it) for it in ("RATE", "RUN_ID", "HF_TOKEN", "OTHER", "PATH")] == [
        "$1 $(a) $b",
        "7",
        "hunter22",
        None,
        None,
    ]
    assert "hunter22" not in str(job.resource)
    variables = started(loaded(script("--export=OTHER,NEW=1", body)), "node")[1]
    assert [variables.get(name) for name in ("RATE", "OTHER", "NEW")] == [None, "no", "1"]


def test_a_variable_is_passed_on_however_the_project_reads_it(loaded, monkeypatch, tmp_path):
    files = {"conf/run.yaml": "rate: ${oc.env:RATE}", "model/sizes.py": "get('DEPTH')", "venv/lib/a.py": "OTHER"}
    for name, text in (files | {"venv/pyvenv.cfg": ""}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    passed = dict.fromkeys(("SIZE", "RATE", "DEPTH", "PYTHONHASHSEED", "WANDB_PROJECT"), "3")
    kept_back = {"OTHER": "3", "SIZ": "3", "TORCH_HOME": "/Users/ann/torch"}
    for name, value in (passed | kept_back).items():
        monkeypatch.setenv(name, value)
    variables = started(loaded(script("-N1", "echo $((SIZE * 2))")), "node")[1]
    assert {name: variables[name] for name in variables.keys() & (passed | kept_back)} == passed


def test_a_path_of_the_old_site_is_named_with_its_volume(loaded, tmp_path):
    text = script("-N1", f"cd {tmp_path}/sub; python a.py --data /scratch/birds --out /tmp/a")
    (warning,) = loaded(text).remarks.warnings
    assert "/scratch/birds" in warning
    assert warning.endswith("--volume :scratch:/scratch")
    assert loaded(text, volumes=[":scratch:/scratch"]).remarks.warnings == []


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: f"\n\n{text}\n\n",
        lambda text: text.strip(),
        lambda text: text.replace(" --", "\xa0--").replace("srun ", "srun\xa0"),
        lambda text: text.replace("--", "\u2013"),
    ],
)
def test_each_way_of_saving_gives_the_same_job(loaded, save):
    job = loaded(save(SCRIPT))
    assert (job.resource, text_of(job)) == (loaded(SCRIPT).resource, SCRIPT)


def test_a_comment_in_another_encoding_does_no_harm_and_a_command_in_one_is_refused(loaded, refused):
    assert loaded(f"{SCRIPT}# 中文\n".encode("gbk")).resource == loaded(SCRIPT).resource
    assert "file:6: this is not UTF-8" in refused(f"{SCRIPT}echo 中文\n".encode("gbk"))


def test_the_words_after_a_script_are_its_arguments(tmp_path):
    (tmp_path / "run.sh").write_text(SCRIPT)
    words = ["submit", "--dry-run", "-o", "json", "run.sh", "one", "two words", "--", "--lr", "$(id)"]
    spec = json.loads(run(PROGRAMS / "jobkit", *words, cwd=tmp_path).stdout)["spec"]
    job = load("run.sh", arguments=["one", "two words", "--lr", "$(id)"])
    assert main_container(spec["roles"][0]) == main_container(roles_of(job)["node"])
    assert (started(job, "node")[0][-4:], job.code) == (["one", "two words", "--lr", "$(id)"], tmp_path)


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("vision", {"vc": "vision"}),
        ("gpu-a100", {"sku": "NVIDIA-A100-SXM4-40GB"}),
        ("a100_80gb", {"sku": "NVIDIA-A100-SXM4-80GB"}),
        ("long", {"priority": -1}),
        ("a10", None),
        ("gpu", None),
    ],
)
def test_an_old_name_fits_a_virtual_cluster_a_model_or_the_operators_map(name, wanted):
    layout = Layout(("default", "vision"), {f"NVIDIA-A100-SXM4-{memory}GB": Sku() for memory in (40, 80)})
    assert meaning(name, layout, {"long": {"priority": -1}}) == wanted


@given(st.lists(st.from_regex(r"(node-|gpu0?)[0-9]{1,2}|head", fullmatch=True), max_size=8))
def test_a_folded_list_of_hosts_expands_to_the_same_hosts(hosts):
    assert expand_hosts(fold_hosts(hosts)) == hosts


def test_the_commands_never_hide_or_replace_real_ones(tmp_path, monkeypatch):
    (real := tmp_path / "real").mkdir()
    (real / "squeue").write_text("#!/bin/sh\n")
    (real / "squeue").chmod(0o755)
    monkeypatch.setenv("PATH", f"{real}:/bin")
    for folder, cause in ((real, "is another program"), (tmp_path / "ours", "has Slurm's own")):
        with pytest.raises(JobkitError, match=cause):
            installing.install(folder)
    installing.uninstall(real)
    assert [path.name for path in tmp_path.glob("*/*")] == ["squeue"]
    installing.install(tmp_path / "ours", beside_slurm=True)
    assert run(tmp_path / "ours/sbatch", "--version").stdout.startswith("slurm ")
