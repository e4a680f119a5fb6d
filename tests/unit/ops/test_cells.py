"""Virtual clusters' configs, and the mistakes in them."""

import json
import random
import re
import textwrap
from contextlib import suppress

import pytest

from jobkit.model.layout import Layout, Machine
from jobkit_ops import cells, virtual_clusters
from jobkit_ops.cells.report import InvalidConfig
from tests.support import PROGRAMS, PROJECT, refusal, run

CONFIG = """\
physicalCluster:
  skuTypes:
    A100: {gpu: 1, cpu: 8, memory: 64Gi}
    CORE: {cpu: 1, memory: 4096Mi}
  cellTypes:
    PAIR: {childCellType: A100, childCellNumber: 2}
    BOX: {childCellType: PAIR, childCellNumber: 2, isNodeLevel: true}
    ROW: {childCellType: BOX, childCellNumber: 2}
    CPU-BOX: {childCellType: CORE, childCellNumber: 16, isNodeLevel: true}
  physicalCells:
  - cellType: ROW
    cellChildren:
    - cellAddress: gpu1
    - cellAddress: gpu2
  - cellType: ROW
    cellChildren:
    - cellAddress: "010"
    - cellAddress: 1.10
      pinnedCellId: demo-box
  - cellType: CPU-BOX
    cellAddress: gpu1
virtualClusters:
  Vision:
    virtualCells:
    - cellType: ROW
      cellNumber: 1
  nlp:
    virtualCells:
    - cellType: ROW.BOX
      cellNumber: 1
    pinnedCells:
    - pinnedCellId: demo-box
  etl:
    virtualCells:
    - cellType: CPU-BOX.CORE
      cellNumber: 16
"""
TOTALS = {"Vision": {"A100": 8}, "nlp": {"A100": 8}, "etl": {"CORE": 16}}
GPU2 = "    - cellAddress: gpu2\n"
WRAPPERS = {
    "bare": lambda text: text,
    "OpenPAI": lambda text: "cluster: {}\nhivedscheduler:\n  config: |\n" + textwrap.indent(text, "    "),
    "ConfigMap": lambda text: "kind: Service\n---\ndata:\n  hivedscheduler.yaml: |\n" + textwrap.indent(text, "    "),
}


@pytest.fixture
def check(tmp_path):
    def check(text, machines=None, **options):
        (tmp_path / "vc.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return cells.check_file(tmp_path / "vc.yaml", machines, **options)

    return check


def edited(old, new):
    assert old in CONFIG
    return CONFIG.replace(old, new, 1)


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_every_wrapper_gives_the_same_cells_and_the_files_own_lines(check, wrap):
    checked = check(wrap(CONFIG))
    assert (checked.layout.totals(), checked.warnings) == (TOTALS, [])
    assert checked.layout.leaves_by_node().keys() == {"gpu1", "gpu2", "010", "1.10"}
    assert Layout.from_json(json.loads(json.dumps(checked.layout.to_json()))) == checked.layout
    wrong = wrap(edited("ROW.BOX", "ROW.BOXX"))
    with pytest.raises(InvalidConfig, match=rf"vc.yaml:{wrong[: wrong.index('BOXX')].count(chr(10)) + 1}: "):
        check(wrong)


def test_older_key_names_and_files_as_people_save_them(check):
    older = CONFIG.replace("skuTypes", "gpuTypes").replace("pinnedCellId", "reservationId")
    older = "---\n# 虚拟集群\n" + older.replace("pinnedCells", "reservedCells").replace("Number: 2", 'Number: "2"')
    assert check(older.replace("\n", "\r\n").encode("utf-16")).layout == check(CONFIG).layout


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("- cellType: CPU-BOX\n", "- cellType: CPU-BOXX\n", 20, "no cell type CPU-BOXX. Did you mean CPU-BOX?"),
        ("- cellType: CPU-BOX\n", "- cellType: PAIR\n", 20, "PAIR holds no node"),
        ("    cellAddress: gpu1\n", "    cellAddress: x\n    cellChildren: [{cellAddress: one}]\n", 22, "device index"),
        ("ROW.BOX", "BOX", 29, "Write ROW.BOX."),
        ("ROW.BOX", "ROW.BOXX", 29, "Did you mean ROW.BOX?"),
        ("ROW.BOX", "ROW.NONSENSE.BOX", 29, "NONSENSE is not a level of ROW"),
        ("ROW.BOX", "ROW.CPU-BOX", 29, "CPU-BOX is not a level of ROW"),
        ("ROW.BOX\n      cellNumber: 1", "ROW.BOX\n      cellNumber: 2", 30, "Lower cellNumber by 1"),
        (GPU2, GPU2 + "      pinnedCellId: demo-box\n", 20, "labelled demo-box too"),
        ("    - pinnedCellId: demo-box", "    - pinnedCellId: demo-bx", 32, "Did you mean demo-box?"),
        ("  etl:\n", "  etl:\n    pinnedCells: [{pinnedCellId: demo-box}]\n", 34, "already pinned to nlp"),
        ("{childCellType: A100", "{childCellType: ROW", 6, "PAIR > ROW > BOX > PAIR never ends"),
        ("{childCellType: PAIR", "{childCellType: PAIRS", 7, "Did you mean PAIR?"),
        ("cellAddress: gpu2", "cellAddress: gpu1", 14, "listed twice"),
        ("cellAddress: gpu2", "cellAddress: GPU_2", 14, "cannot be a node's name"),
        ("    cellAddress: gpu1\n", "", 20, "has no name"),
        (GPU2, GPU2 + "      cellChildren: [{}]\n", 15, "1 children are listed"),
        (GPU2, GPU2 + "      cellChildren: [{}, {}, {}]\n", 14, "gpu2 (6 leaves) is not built like gpu1"),
        (GPU2, GPU2 + "    - cellAddress: gpu3\n", 26, "not alike (12, 8 leaves)"),
        ("cellNumber: 16", "cellNumber: -1", 36, "whole number of 0 or more"),
        ("cellNumber: 16", "cellNumbr: 16", 36, "Did you mean cellNumber?"),
        ("      cellNumber: 16\n", "", 35, "cellNumber is missing"),
        ("    pinnedCells:\n    -", "      pinnedCells:\n      -", 31, "Indent it to stand directly under"),
        ("    pinnedCells:\n    -", "  pinnedCells:\n    -", 31, "would have no effect here"),
        ("64Gi", "64G", 3, "reads as bytes"),
        ("childCellNumber: 16", "childCellNumber: 9999999", 20, "over 200000"),
        ("  etl:", "  e,t l:", 33, "cannot name a virtual cluster"),
    ],
)
def test_a_mistake_is_refused_with_its_line_and_fix(check, old, new, line, words):
    with pytest.raises(InvalidConfig) as error:
        check(edited(old, new))
    assert any(f"vc.yaml:{line}: " in each and words in each for each in str(error.value).splitlines()), error.value


def test_pins_that_leave_no_whole_row_are_refused_though_the_count_adds_up(check):
    text = edited(GPU2, GPU2 + "      pinnedCellId: other\n").replace(
        "ROW.BOX\n      cellNumber: 1", "ROW.BOX\n      cellNumber: 0"
    )
    with pytest.raises(InvalidConfig, match=r"1 ROW cells of ROW are granted \(Vision 1\), but only 0"):
        check(text.replace("  etl:\n", "  etl:\n    pinnedCells: [{pinnedCellId: other}]\n"))


def test_a_misspelt_child_is_found_without_sku_types_too(check):
    bare = CONFIG[: CONFIG.index("  skuTypes")] + CONFIG[CONFIG.index("  cellTypes") :]
    with pytest.raises(InvalidConfig, match="If one kind is CPUs, say so"):
        check(bare)
    bare = bare.replace("CPU-BOX\n    cellAddress: gpu1", "CPU-BOX\n    cellAddress: cpu1")
    assert check(bare).layout.totals() == TOTALS
    with pytest.raises(InvalidConfig, match="Did you mean PAIR"):
        check(bare.replace("{childCellType: PAIR", "{childCellType: PAIRS"))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("BOX, childCellNumber: 2}", "BOX, childCellNumber: 3}", "The 2 listed are used"),
        ("BOX, childCellNumber: 2}", "BOX, childCellNumber: 2, isNodeLevel: true}", "The lower one is the node"),
        (GPU2, GPU2 + "      pinnedCellId: spare\n", "has no effect"),
        ("virtualClusters:", "owner: us\nwebServerAddress: ':1'\nvirtualClusters:", "owner is not a setting"),
        ("ROW.BOX\n      cellNumber: 1", "ROW.PAIR\n      cellNumber: 2", "not particular devices"),
        ("virtualClusters:", "  - {cellType: BOX, cellAddress: unclaimed}\nvirtualClusters:", None),
        ("  etl:\n    virtualCells:\n", "  etl:\n    virtualCells:\n    - {cellType: ROW, cellNumber: 0}\n", None),
    ],
)
def test_a_harmless_oddity_gets_a_warning_at_most(check, old, new, words):
    checked = check(edited(old, new))
    assert checked.layout.totals() == TOTALS
    assert all(words in warning for warning in checked.warnings) and bool(checked.warnings) == bool(words)


def test_any_damage_gives_a_layout_or_a_clean_error(check):
    rng, lines = random.Random(0), CONFIG.splitlines(keepends=True)
    for _ in range(150):
        damaged, place = list(lines), rng.randrange(len(lines))
        key = lines[place].split(":")[0]
        damaged[place] = rng.choice(
            ["", lines[place] * 2, "  " + lines[place], *(f"{key}: {v}\n" for v in ("", "[1]", "{a: b}", "x"))]
        )
        with suppress(InvalidConfig):
            layout = check("".join(damaged)).layout
            assert all(spare >= 0 for chain in layout.chains for spare in layout.spare(chain).values())


def test_a_config_is_compared_with_the_real_nodes(check):
    def machines(**changed):
        sound = {name: Machine(name, 4, cpu=64, memory=1 << 40) for name in ("gpu1", "gpu2", "010", "1.10")}
        return [machine for machine in (sound | changed).values() if machine]

    assert check(CONFIG, machines()).warnings == []
    assert "has not joined" in check(CONFIG, machines(gpu2=None), coming=["gpu2"]).warnings[0]
    warnings = " ".join(check(CONFIG, machines(gpu2=Machine("gpu2", 8, cpu=4), extra=Machine("extra", 1))).warnings)
    assert "only 4 are listed" in warnings and "add up to 32 CPUs" in warnings and "GPUs of extra" in warnings
    for wrong, words in [(None, "no node gpu2"), (Machine("gpu2", 3), "has 3"), (Machine("gpu2", amd_gpus=4), "AMD")]:
        with pytest.raises(InvalidConfig, match=f"vc.yaml:14: .*{words}"):
            check(CONFIG, machines(gpu2=wrong))


def shares(value, **gpus):
    machines = [Machine(name, *(n if isinstance(n, tuple) else [n])) for name, n in gpus.items()]
    return cells.check_short_form(value, machines).layout


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"vision": "2 nodes", "nlp": "4 GPUs"}, {"vision": 15, "nlp": 4, "default": 1}),
        ("vision: 2 nodes, nlp: 4 GPUs", {"vision": 15, "nlp": 4, "default": 1}),
        ({"vision": ["five", "seven"], "nlp": "3gpus", "default": "2 GPUs"}, {"vision": 12, "nlp": 3, "default": 2}),
        ({"vision": "pinned five + 3 GPUs on eight", "nlp": "1 Node and 1 GPU"}, {"vision": 8, "nlp": 8, "default": 4}),
        ({"vision": "1 node", "nlp": "15 GPUs"}, {"vision": 5, "nlp": 15, "default": 0}),
        ({"vision": "20 GPUs", "nlp": "0 nodes"}, {"vision": 20, "nlp": 0, "default": 0}),
    ],
)
def test_the_short_form(value, expected):
    layout = shares(value, eight=8, seven=7, five=5)
    assert {vc: sum(leaves.values()) for vc, leaves in layout.totals().items()} == expected
    assert {name: leaves.total() for name, leaves in layout.leaves_by_node().items()} == {
        "five": 5,
        "seven": 7,
        "eight": 8,
    }


@pytest.mark.parametrize(
    ("share", "words"),
    [
        ("2 nodes of A100", "leave only 1 whole node"),
        ("9 A100 GPUs", "leave only 8 GPU"),
        ("1 node", "could be NVIDIA-A100-80GB or Tesla-T4"),
        ("1 node of H100", "no such GPU model"),
        ("bigg", "Did you mean big?"),
        ("4", "is not a share"),
        (None, "is not a share"),
    ],
)
def test_a_share_that_cannot_be_had_is_refused(share, words):
    with pytest.raises(InvalidConfig, match=words):
        shares({"vision": share}, big=(8, "NVIDIA-A100-80GB"), small=(2, "Tesla-T4"))


def test_the_playbook_names_the_inventorys_line_and_cuts_the_oldest_node(tmp_path):
    (tmp_path / "group_vars").mkdir()
    (tmp_path / "group_vars/all.yml").write_text("---\nscheduler_virtual_clusters:\n  nlp: 9 GPUs\n")
    nodes = [
        {"metadata": {"name": name, "creationTimestamp": year}, "status": {"capacity": {"nvidia.com/gpu": "4"}}}
        for name, year in (("a", "2026"), ("b", "2025"))
    ]

    def plan(**settings):
        given = {"inventory_dir": str(tmp_path), "shares": {}, "file": "", "hosts": []} | settings
        return virtual_clusters.plan(given, json.dumps({"items": nodes}))

    assert plan(shares={"nlp": "9 GPUs"})["problems"][0].startswith(f"{tmp_path}/group_vars/all.yml:3: nlp asks for 9")
    assert json.loads(plan(shares={"nlp": "3 GPUs"})["layout"])["chains"]["3 x GPU"]["cells"][0]["node"] == "b"
    assert "Keep one" in plan(shares={"nlp": "1 GPU"}, file="vc.yaml")["problems"][0]
    assert f"Cannot read {tmp_path}/vc.yaml" in plan(file="vc.yaml")["problems"][0]


def test_the_command_needs_no_cluster(tmp_path):
    def vc_check(text):
        (tmp_path / "vc.yaml").write_text(text)
        words = ["vc", "check", tmp_path / "vc.yaml", "-o", "json"]
        return run(PROGRAMS / "jobkit", *words, env={"KUBECONFIG": str(tmp_path / "none")}, check=False)

    assert json.loads(vc_check(CONFIG).stdout) == {"virtualClusters": TOTALS}
    assert "defines no virtual clusters" in refusal(vc_check("name: job\n"))


def test_the_manuals_examples_are_sound(check):
    short, hived = re.findall(r"```yaml\n(.*?)```", (PROJECT / "docs/virtual-clusters.md").read_text(), re.DOTALL)
    assert check(hived).layout.totals() == {"vision": {"A100": 16}, "default": {"A100": 16}}
    totals = check(short, [Machine(f"gpu{number}", 8) for number in range(4, 9)]).layout.totals()
    assert [leaves["GPU"] for leaves in totals.values()] == [16, 4, 16, 4]
