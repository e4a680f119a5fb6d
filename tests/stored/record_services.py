"""python -m tests.stored.record_services: a halted notebook and a halted model server, as this release stores them.

It needs the lab, and uses only the command line, so that it also runs in a checkout of an earlier release.
"""

import json
import subprocess
import tarfile
from pathlib import Path

from jobkit import __version__
from jobkit_ops.lab.layout import LAB, SHARED
from tests.lab.shell import Lab
from tests.support import PROGRAMS

TARGET = Path(__file__).with_name("services") / __version__
EXPORT = """
import os, torch
class Double(torch.nn.Module):
    def forward(self, x): return x * 2
program = torch.export.export(Double(), (torch.ones(2, 1),), dynamic_shapes=({0: torch.export.Dim("batch")},))
torch.export.save(program, os.environ["JOBKIT_OUTPUT_DIR"] + "/model.pt2")
"""


def without_owner(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def start_notebook():
    command = [PROGRAMS / "jobkit", "--kubeconfig", LAB / "users/demo.kubeconfig", "notebook", "--name", "notebook"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=LAB) as process:
        assert process.stdout.readline().startswith("http://127.0.0.1:")
        process.terminate()


lab = Lab()
maker = lab.submit("--no-code", "--cpus", "0.5", "--", "python", "-c", EXPORT)
lab.jobkit("wait", maker)
lab.jobkit("serve", f"{maker}:output", "--name", "model")
lab.jobkit("rm", "--purge", "--force", maker)
start_notebook()
TARGET.mkdir(parents=True)
(volume,) = SHARED.glob("jobkit-volumes/user-demo-jobkit-volume-*")
with tarfile.open(TARGET / "volume.tar.gz", "w:gz") as archive:
    for name in ("notebook", "model"):
        lab.jobkit("halt", name)
        stored = lab.admin("--namespace=user-demo", "get", "trainingjob", name, "--output=json")
        (TARGET / f"{name}.json").write_text(stored)
        # The logs are left out, since a notebook's shows its token.
        folder = json.loads(stored)["status"]["folder"]
        archive.add(volume / folder, folder, filter=lambda it: None if "/logs" in it.name else without_owner(it))
