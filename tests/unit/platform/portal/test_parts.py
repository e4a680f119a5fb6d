import pytest

from jobkit_ops.users import USER_NAME
from jobkit_platform.portal.pages.submit import remarks_in
from jobkit_platform.portal.pages.usage import as_text
from jobkit_platform.portal.people import names_for
from jobkit_platform.portal.screen import lines_of
from jobkit_platform.portal.throttle import Throttle, TooManyTries
from tests.support import PROGRAMS, run


@pytest.mark.parametrize(
    ("log", "lines"),
    [
        ("a\r\n\r\n  b\n", ["a", "", "  b"]),
        ("\r 10%|# |\r100%|##|\ndone", ["100%|##|", "done"]),
        ("\r 50%|# |\r       \rsaved\n", ["saved"]),
        ("\router 0\n\rinner 1\x1b[A\n\rinner 2\x1b[A\router 1", ["outer 1", "inner 2"]),
        ("1/2 - loss 9\b\b\b\b\b\b\b\b\b\b\b\b\r2/2\n", ["2/2"]),
        ("\x1b[1;31mred\x1b[0m \x1b]8;;https://a.test\x07link\x1b]8;;\x07\x00\tend", ["red link\tend"]),
        ("\x1b[999Atop", ["top"]),
    ],
)
def test_a_log_is_shown_as_a_terminal_would_leave_it(log, lines):
    assert lines_of(log) == lines


@pytest.mark.parametrize(
    ("login", "name"),
    [
        ("Zoë.Müller@a.test", "zoe-muller"),
        ("CORP\\bob", "bob"),
        ("20231234", "u20231234"),
        ("李", "user"),
        ("a" * 99, "a" * 34),
    ],
)
def test_any_login_gives_a_users_name(login, name):
    names = names_for(login)
    assert [next(names), next(names)] == [name, f"{name}-2"]
    assert USER_NAME.fullmatch(f"{name}-99999")


def test_tries_are_earned_back_slowly_and_right_ones_are_free():
    now = [0.0]
    throttle = Throttle(2, seconds_each=60, clock=lambda: now[0])
    for _ in range(5):
        throttle.spend("a")
        throttle.refund("a")
    for key in "aab":
        throttle.spend(key)
    with pytest.raises(TooManyTries, match="Wait 60 s"):
        throttle.spend("a")
    now[0] = 60
    throttle.spend("a")
    with pytest.raises(TooManyTries):
        throttle.spend("a")


def test_no_cell_is_a_formula():
    assert [as_text(cell) for cell in ("=1+1", " @SUM(A1)", "-2", "vision")] == ["'=1+1", "' @SUM(A1)", "'-2", "vision"]


def test_a_dry_run_says_what_the_portal_cannot_do(tmp_path):
    (tmp_path / "Dockerfile").write_text("FROM scratch")
    (tmp_path / "job.yaml").write_text("command: train\nhf: [org/model]")
    remarks = remarks_in(run(PROGRAMS / "jobkit", "submit", tmp_path, "--dry-run").stderr)
    assert [(kind, text.split(".")[0]) for kind, text in remarks] == [
        ("error", "The portal cannot build a Dockerfile"),
        ("error", "The portal cannot fetch a Hugging Face model"),
    ]
