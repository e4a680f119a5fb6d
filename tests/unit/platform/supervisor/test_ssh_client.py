import shlex

import pytest

from jobkit_platform.supervisor.ssh import CLIENT
from tests.support import run

REMOTE = ["worker-1", "echo", "-n", "a  b", "$HOME; `x` \"'"]


@pytest.mark.parametrize(
    ("given", "passed", "reads"),
    [
        ("", "", True),
        ("-n", "", False),
        ("-qnt", "-q -t", False),
        ("-o 'A=b $(c) \"' -n -p22", "-o 'A=b $(c) \"' -p 22", False),
        ("-l -n -x", "-l -n -x", True),
    ],
)
def test_only_the_option_n_is_taken_out_and_it_leaves_the_input_unread(runtime, given, passed, reads):
    script = f'{CLIENT}printf "%s\\n" "$@"; cat'
    said = run(runtime / "bin/busybox", "sh", "-c", script, "ssh", *shlex.split(given), *REMOTE, stdin="input\n")
    assert said.stdout.splitlines() == [*shlex.split(passed), *REMOTE, *["input"] * reads]
