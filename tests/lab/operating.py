"""`jobkit cluster`, used on the lab."""

import json

from jobkit_ops.lab.layout import RUNC
from tests.support import PROJECT, run

PAUSE = "registry.jobkit.internal:5000/platform/pause:3.10.1"
ELASTIC = ("-i", "inventories/lab", "-i", "inventories/lab-elastic")
ELASTIC_ROLES = "--tags=adaptdl,scheduler,users"
DEMO_IMAGES = "registry.jobkit.internal:5000/users/demo"


def in_network_of(host):
    """The words that run a program of this machine's at a lab host's address."""
    pid = next(line.split()[1] for line in run(*RUNC, "list").stdout.splitlines() if host.name in line.split()[0])
    return ["nsenter", f"--target={pid}", "--net"]


def cluster(*words, inventory=PROJECT / "inventories/lab", **options):
    command = ["jobkit", "cluster", *words, "--inventory", inventory]
    return run("sh", "-c", '. .lab/env && exec "$@"', "sh", *command, **options)


def faults(*words, **options):
    """The doctor's faults, after making sure that its exit code agrees."""
    result = cluster("doctor", "--output", "json", *words, check=False, **options)
    assert result.stdout, result.stderr
    found = [finding for finding in json.loads(result.stdout)["findings"] if finding["level"] == "fault"]
    assert result.returncode == bool(found)
    return found


def make_expire(lab, certificate, authority, days):
    """Has the control host's real authority sign the certificate again, for a few days."""
    x509, key = "openssl x509 -copy_extensions copy", certificate.replace(".crt", ".key")
    request = f"{x509} -x509toreq -in {certificate} -key {key}"
    sign = f"{x509} -req -CA {authority}.crt -CAkey {authority}.key -set_serial 1 -days {days}"
    lab.ssh("control1", f"{request} | {sign} -out /tmp/crt && cp /tmp/crt {certificate}")


def project_with_image(folder, word):
    """A project whose own image says `word` and then waits."""
    folder.mkdir()
    script = f"echo {word} in attempt $JOBKIT_ATTEMPT; exec /busybox sleep 10000"
    (folder / "Dockerfile").write_text(f"FROM {PAUSE}\nENTRYPOINT {json.dumps(['/busybox', 'sh', '-c', script])}\n")
    return folder
