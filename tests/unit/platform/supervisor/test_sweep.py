import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobkit_platform.supervisor.sweep import fill_command
from tests.support import run

# Each script prints the value between angle brackets.
SCRIPTS = [
    "printf '<%s>' {{v}}",
    'printf %s "<{{ v }}>"',
    "printf %s '<{{v}}>'",
    'printf %s "$(printf "<%s>" {{v}})"',
    "printf %s \"`printf '<%s>' {{v}}`\"",
    "# it's {{v}}\nprintf '<%s>' {{v}} # and isn't",
    ": \\' \"it's\" 'a \"' $((1 << 2)) ${#PATH}; (printf '<%s>' {{v}})",
    "cat <<END\n<{{v}}>\nEND",
    "cat <<'END'\n<{{v}}>\nEND",
    "cat <<-END >/dev/null\n\tit's\n\tEND\nprintf '<%s>' {{v}}",
    'cat <<< "<{{v}}>"',
    "printf '<%s>' {{v}}>out; cat out",
    "printf '%.0s<%s>' {a,{{v}}}",
]
HOSTILE = ["a b", "$(touch pwned)", "`touch pwned`", "'; touch pwned; '", '"; touch pwned; "', "*", "\\", "{{v}}", ""]


def printed(script, value, folder):
    command = fill_command(
        ["timeout", "60", "bash", "-eo", "pipefail", "-c", "-o", "errexit", "--", script], {"v": value}
    )
    return run(*command, env={"JOBKIT_SWEEP_V": value}, cwd=folder).stdout.removesuffix("\n")


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_value_stays_text_wherever_it_stands_in_a_script(script, tmp_path):
    (tmp_path / "file").touch()
    for value in ["1e-3", "2", "b,c", *HOSTILE]:
        assert printed(script, value, tmp_path) == f"<{value}>"
    assert not (tmp_path / "pwned").exists()


@settings(deadline=None, max_examples=60)
@given(st.sampled_from(SCRIPTS), st.text(" !\"#$&'()*;<>?[\\]`{|}~aé-", max_size=8))
def test_any_value_does(tmp_path_factory, script, value):
    assert printed(script, value, tmp_path_factory.getbasetemp()) == f"<{value}>"


def test_other_words_get_the_value_as_it_is_and_keep_other_braces():
    command = ["python", "-c", "print({{v}})", "--lr={{v}}", "{{other}}"]
    assert fill_command(command, {"v": "[1, 2]"}) == ["python", "-c", "print([1, 2])", "--lr=[1, 2]", "{{other}}"]


def test_a_task_gets_its_values_in_its_command_and_variables_and_has_its_own_output(start, tmp_path):
    variables = {"JOBKIT_SWEEP_NAME": "a; $HOME", "RUN": "run-{{name}}-{{element}}", "TOKEN": "{{name}}x"}
    swept = {"element": "3", "name": "a; $HOME"}
    script = 'echo {{name}} "$RUN"; printf %s "$TOKEN" >job/output/token'
    task = start("sh", "-c", script, env=variables, swept=swept, secrets=["TOKEN"], output="array/output/3")
    assert task.exit_code() == 0
    assert task.log == "a; $HOME run-a; $HOME-3\n"
    assert (tmp_path / "array/output/3/token").read_text() == "{{name}}x"
