"""A setting is declared once, on the job's types."""

import sys
from typing import Annotated

import pytest

from jobkit.errors import InvalidJob
from jobkit.formats import changed, like
from jobkit.model.fields import ApiStruct, Schema, Setting
from jobkit.model.job import Job
from jobkit_formats.generated import Settings
from jobkit_formats.schema import Source
from tests.support import run


class Spec(ApiStruct):
    idle_seconds: Annotated[int | None, Schema("", 1, 600), Setting("idle")] = None
    colours: Annotated[tuple[str, ...], Schema()] = ()
    weight: Annotated[int, Schema("", 0, 9), Setting()] = 0


class File(Settings, spec=Spec, after="name"):
    name: str | None = None


def parsed(**content):
    return Source(content, lambda _, message: message).parse(File)


def test_a_marked_field_becomes_a_setting_with_its_limits():
    assert parsed(idle="2m", weight="9").model_dump() == {"name": None, "idle": 120, "weight": 9}
    for content, message in (({"idle": "1h"}, "600"), ({"weight": "10"}, "9"), ({"colours": []}, "not a setting")):
        with pytest.raises(InvalidJob, match=message):
            parsed(**content)


def test_an_unknown_keyword_is_refused(refused):
    assert "'timelimit' is not a keyword for a job. Did you mean 'time_limit'?" in refused("command: a", timelimit=None)


@pytest.mark.parametrize("amended", [changed, like])
def test_a_newer_releases_fields_survive_a_change(loaded, amended):
    resource = loaded("{command: a, sku: old, replicas: 2}").resource
    resource["spec"]["future"] = resource["spec"]["roles"][0]["future"] = {"a": 1}
    spec = amended(Job(resource), replicas=3, gpus=1, pinned_cell="cell", time_limit="1h").resource["spec"]
    (role,) = spec["roles"]
    assert spec["future"] == role["future"] == {"a": 1}
    assert (spec["timeLimitSeconds"], role["replicas"], role["pinnedCell"], "sku" in role) == (3600, 3, "cell", False)


def test_the_flags_are_made_without_the_slow_libraries():
    program = "import sys, jobkit.cli.submit; print(*{'pydantic', 'yaml'} & sys.modules.keys())"
    assert run(sys.executable, "-c", program).stdout.strip() == ""
