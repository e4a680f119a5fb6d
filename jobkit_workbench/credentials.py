"""Lets a notebook or a shell act as its owner. As a program, it adds Slurm's commands and runs its arguments."""

import json
import os
import subprocess
import sys
from pathlib import Path

CREDENTIALS = Path("/var/run/jobkit")
SERVER = "https://kubernetes.default.svc"
SLURM_COMMANDS = "/tmp/jobkit-slurm"


def write_kubeconfig() -> None:
    user = {"tokenFile": f"{CREDENTIALS}/token"}
    context = {"cluster": "jobkit", "user": "me", "namespace": (CREDENTIALS / "namespace").read_text()}
    cluster = {"server": SERVER, "certificate-authority": f"{CREDENTIALS}/ca.crt"}
    document = {
        "current-context": "jobkit",
        "contexts": [{"name": "jobkit", "context": context}],
        "clusters": [{"name": "jobkit", "cluster": cluster}],
        "users": [{"name": "me", "user": user}],
    }
    os.environ["KUBECONFIG"] = "/tmp/jobkit.kubeconfig"
    Path(os.environ["KUBECONFIG"]).write_text(json.dumps({"apiVersion": "v1", "kind": "Config", **document}))


if __name__ == "__main__":
    write_kubeconfig()
    subprocess.run(["jobkit", "slurm", "install", SLURM_COMMANDS], check=True, stderr=subprocess.DEVNULL)
    os.environ["PATH"] = f"{SLURM_COMMANDS}:{os.environ['PATH']}"
    os.execvp(sys.argv[1], sys.argv[1:])
