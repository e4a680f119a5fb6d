"""What the modules find on hosts with simulated hardware."""

import json
import os
import sys

import pytest

from tests.hardware import adapter, lay_out, seeing
from tests.supervised import UNSHARE
from tests.support import cannot_run, run

SURVEY = """
import json, subprocess
from plugins.modules import host_health, host_survey
class Module:
    def run_command(self, words):
        result = subprocess.run(words, capture_output=True, text=True)
        return result.returncode, result.stdout, result.stderr
more = {"infiniband": host_survey.has_infiniband(), "doctor_sees_nvswitch": host_health.has_nvswitch(60)}
print(json.dumps(host_survey.gpus(Module()) | more))
"""
# A driver before 510 does not know compute_cap.
OLD_DRIVER = (
    "#!/bin/sh\ncase $1 in *=name) echo A100;; *=driver_version) echo 470.82.01;; *) echo no 1.0; exit 2;; esac"
)
DRIVER = OLD_DRIVER.replace("*) echo no 1.0; exit 2", "*) printf '8.0\\n9.0\\n8.0\\n'")
MANAGER = "#!/bin/sh\necho 'Fabric Manager version is : 470.82.01'"


def pci(kind, vendor="0x10de"):
    return {"sys/bus/pci/devices/0000:01/vendor": vendor, "sys/bus/pci/devices/0000:01/class": kind}


@pytest.fixture
def survey(tmp_path):
    if run(*UNSHARE, "true", check=False).returncode:
        cannot_run("this machine refuses user and pid namespaces")

    def survey(files):
        path = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
        return json.loads(
            run(*UNSHARE, *seeing(lay_out(tmp_path, files)), sys.executable, "-c", SURVEY, env=path).stdout
        )

    return survey


@pytest.mark.parametrize(
    ("files", "nvswitch", "infiniband"),
    [
        (pci("0x068000") | adapter(0), True, True),
        (adapter(0, vpd="SMDL=SW_MNG"), True, False),
        (pci("0x068000", vendor="0x8086") | adapter(0, "Ethernet") | {"dev/nvidia-nvswitchctl": ""}, False, False),
    ],
)
def test_nvswitch_and_infiniband_are_told_from_their_likenesses(survey, files, nvswitch, infiniband):
    found = survey(files)
    assert (found["nvswitch"], found["doctor_sees_nvswitch"], found["infiniband"]) == (nvswitch, nvswitch, infiniband)


@pytest.mark.parametrize(
    ("programs", "architectures", "manager"),
    [
        ({"bin/nvidia-smi": DRIVER, "bin/nv-fabricmanager": MANAGER}, ["8.0", "9.0"], "470.82.01"),
        ({"bin/nvidia-smi": OLD_DRIVER}, [], ""),
    ],
)
def test_the_versions_are_read(survey, programs, architectures, manager):
    found = survey(programs | {"dev/nvidia-nvswitch0": ""})
    assert (found["products"], found["driver_version"]) == (["A100"], "470.82.01")
    assert (found["architectures"], found["fabric_manager"]) == (architectures, manager)
