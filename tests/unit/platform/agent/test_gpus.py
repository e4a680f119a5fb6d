"""The real agent and NVIDIA's real bindings, on a simulated library and a simulated kernel log."""

import re

import pytest

from jobkit.model.health import Card, Response
from jobkit_platform.agent import kernel_log, xids
from jobkit_platform.agent.diagnosis import Diagnosis
from jobkit_platform.agent.driver import Answer, Driver, State, find_library
from jobkit_platform.agent.node import Pace
from tests.simulated_driver import LIBRARY, WORKING
from tests.support import PROJECT

RETIRE, CARD, NODE = Response.RETIRE, Response.CARD, Response.NODE
VERDICT = "GPU recovery action changed from 0x0 (None) to "
ROWS = [
    *((code, "pid=4242, name=python, Ch 00000008", None) for code in (13, 31, 43, 45, 68, 109)),
    (63, "pid=0, Row Remapper: New row marked for remapping, reset gpu to activate.", RETIRE),
    (92, "pid=0, High single-bit ECC error rate", RETIRE),
    (94, "pid=7062, name=python, Contained: SM (0x1). RST: No, D-RST: No", CARD),
    (48, "pid=0, An uncorrectable double bit error (DBE) has been detected", CARD),
    (95, "pid=7062, Uncontained: FBHUB. RST: Yes, D-RST: No", CARD),
    (64, "pid=0, Row Remapper: Error", CARD),
    *((code, "pid='<unknown>', name=<unknown>, Timeout", CARD) for code in (62, 119, 120)),
    (74, "pid=0, NVLink: fatal error detected on link 3", NODE),
    (79, "pid='<unknown>', name=<unknown>, GPU has fallen off the bus.", NODE),
    (154, "GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)", None),
    (154, VERDICT + "0x1 (GPU Reset Required)", CARD),
    (154, VERDICT + "0x2 (Node Reboot Required)", NODE),
    (154, VERDICT + "0x3 (Drain P2P)", NODE),
    (154, VERDICT + "0x4 (Drain and Reset)", RETIRE),
    (140, "pid=0, Unrecovered ECC error", RETIRE),
]


def faults(report):
    return {(fault.card, fault.response) for fault in report.faults}


def test_it_reads_each_card_and_what_a_card_cannot_tell_is_no_fault(host):
    host.driver.change(1, **WORKING, celsius=71)
    host.driver.change(2, errors=-1, slowdowns=0x4)
    host.assign({}, withdrawn=[3])
    report = host.start().until(lambda report: len(report.cards) == 4 and report)
    shown = report.cards[1]
    assert (shown.uuid, shown.index, shown.model, shown.bus) == ("GPU-host-1", 1, "Simulated GPU", "00000000:1B:00.0")
    assert (shown.use_percent, shown.memory_bytes, shown.memory_total_bytes) == (90, 30 << 30, 80 << 30)
    assert (shown.watts, shown.limit_watts, shown.celsius, shown.uncorrectable_errors) == (330, 400, 71, 0)
    assert report.cards[2].uncorrectable_errors is None
    assert [card.is_offered for card in report.cards] == [True, True, True, False]
    assert report.faults == []


@pytest.mark.parametrize(("is_old", "used"), [(False, 0), (True, 480 << 20)])
def test_what_the_driver_reserves_is_not_free_and_is_used_only_if_it_cannot_tell(host, is_old, used):
    if is_old:
        host.driver.set_state("old")
    card = host.start().until(lambda report: report.cards and report).cards[0]
    assert (card.memory_bytes, card.memory_free_bytes) == (used, (80 << 30) - (480 << 20))


@pytest.mark.parametrize(("code", "text", "response"), ROWS)
def test_each_xid_gets_its_response(host, code, text, response):
    host.driver.xid(2, code, text)
    host.driver.xid(0, 48)
    report = host.start().until(
        lambda report: ("GPU-host-0", CARD) in faults(report) and len(report.cards) == 4 and report
    )
    assert faults(report) - {("GPU-host-0", CARD)} == ({("GPU-host-2", response)} if response else set())
    assert report.cards[2].last_xid == code
    assert not response or any(f"GPU 2 (GPU-host-2) reported Xid {code}: " in it.message for it in report.faults)


def test_the_manual_has_each_known_xid():
    rows = re.findall(r"^\| Xid ([\d, ]+)", (PROJECT / "docs/gpu-health.md").read_text(), re.M)
    listed = {int(code) for row in rows for code in re.findall(r"\d+", row)}
    assert listed == {*xids.KNOWN, *xids.PROGRAMS_OWN, *xids.HARMLESS, xids.VERDICT} == {row[0] for row in ROWS} - {140}


def test_only_the_kernels_recent_words_and_a_switchs_fatal_errors_count(host):
    host.driver.xid(1, 79, level=12)
    host.driver.say("systemd[1]: NVRM: Xid (PCI:0000:1b:00): 79, said a program")
    host.driver.say("nvidia-nvswitch3: SXid (PCI:0000:c1:00.0): 28006, Non-fatal, Link 46 MC TS crumbstore")
    host.driver.say("nvidia-nvswitch3: SXid (PCI:0000:c1:00.0): 20034, Fatal, Link 30 LTSSM Fault Up")
    (fault,) = host.start().until(lambda report: report.faults)
    assert fault.response == NODE
    assert fault.message == "The device at 0000:c1:00 reported SXid 20034: a fatal error of an NVSwitch."


@pytest.mark.parametrize(
    ("change", "response", "words"),
    [
        ({"errors": 2}, CARD, "2 uncorrectable"),
        ({"failed": 1}, CARD, "more faulty memory"),
        ({"pending": 1}, RETIRE, "waits to be replaced"),
        ({"slowdowns": 0x40}, Response.SUSPECT, "slows itself down"),
        ({"lost": 2}, CARD, "needs a reset"),
        ({"lost": 1}, NODE, "no longer answers"),
    ],
)
def test_a_state_of_one_card_is_a_fault_while_it_lasts(host, change, response, words):
    host.start(0.1).until(lambda report: len(report.cards) == 4)
    host.driver.change(3, **change)
    (fault,) = host.until(lambda report: [it for it in report.faults if it.card])
    assert (fault.card, fault.response, fault.lasting) == ("GPU-host-3", response, True)
    assert words in fault.message
    host.driver.change(3, **dict.fromkeys(change, 0))
    host.until(
        lambda report: (
            [it.is_slowed for it in report.cards] == [False] * 4 if response == Response.SUSPECT else not report.faults
        )
    )


def test_a_card_that_is_gone_from_the_start_is_missed(host):
    host.driver.change(0, lost=1)
    assert "Only 3 of its 4 GPUs" in host.start().until(lambda report: report.faults)[0].message


@pytest.mark.parametrize(
    ("state", "words"), [("blocked", "has not answered"), ("unloaded", "fails: Driver Not Loaded")]
)
def test_a_driver_that_blocks_or_fails_is_a_fault_and_the_agent_goes_on(host, state, words):
    host.start(0.1).until(lambda report: report.cards)
    host.driver.set_state(state)
    host.until(
        lambda report: any(words in it.message and it.response == NODE for it in report.faults) and not report.cards
    )
    host.driver.xid(1, 119)
    host.until(lambda report: ("GPU-host-1", CARD) in faults(report))
    host.driver.set_state(state, on=False)
    host.until(lambda report: faults(report) == {("GPU-host-1", CARD)} and len(report.cards) == 4)


def test_the_loaded_drivers_own_library_is_chosen(host):
    real = host.root / LIBRARY
    real.with_name("libnvidia-ml.so.580.1.2").touch()
    real.with_name("libnvidia-ml.so.999.1").symlink_to("/etc/alternatives/nvidia")
    (version := host.root / "sys/module/nvidia/version").parent.mkdir(parents=True)
    version.write_text("570.86.15\n")
    assert find_library(host.root) == real
    assert find_library(host.root / "no-driver") is None


@pytest.fixture
def diagnosis(tmp_path, monkeypatch):
    monkeypatch.setattr("time.monotonic", lambda: 10_000)
    driver = Driver(tmp_path, 5)
    driver.state = State(Answer(1, [Card("GPU-a", 0, bus="00000000:1A:00.0")]), 10_000, 1)
    (diagnosis := Diagnosis(driver, "boot", 5)).faults()
    return diagnosis


def xid(code, seconds_since_boot=9_999):
    return kernel_log.parse(f"4,1,{seconds_since_boot}000000,-;NVRM: Xid (PCI:0000:1a:00): {code}, simulated")


def test_an_error_from_long_before_the_agent_started_is_old_news(diagnosis):
    diagnosis.hear(xid(79, seconds_since_boot=5_000), {})
    assert diagnosis.faults() == []


def test_programs_errors_make_a_card_suspect_only_if_several_users_have_them(diagnosis):
    for pod in "abcde":
        diagnosis.hear(xid(31), {"GPU-a": ("user-ann", pod)})
    assert diagnosis.faults() == []
    diagnosis.hear(xid(13), {"GPU-a": ("user-bob", "f")})
    assert [fault.response for fault in diagnosis.faults()] == [Response.SUSPECT]


@pytest.mark.parametrize(("has_news", "least", "most"), [(False, 6.6, 6.8), (True, 6.8, 10)])
def test_200_agents_write_under_ten_times_a_second_even_if_all_have_news_all_the_time(has_news, least, most):
    paces = [Pace(0) for _ in range(200)]
    writes = sum(pace.is_due(now, has_news) for now in range(3600) for pace in paces)
    assert least < writes / 3600 < most
