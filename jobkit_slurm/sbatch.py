"""sbatch."""

import os
import sys
import tempfile
from pathlib import Path

from jobkit import formats
from jobkit.client import Client, Job, Phase, Progress, Submission
from jobkit.model import SERVICE_LABEL
from jobkit.model.slurm import SBATCH, UsageError, parse_options
from jobkit_slurm.records import records_of


class Warnings(Progress):
    """Launch scripts expect sbatch to be quiet."""

    def note(self, message: str) -> None:
        if message.startswith("warning"):
            print(f"sbatch: {message}", file=sys.stderr)


def _load(options: dict[str, str], flags: list[str], rest: list[str]) -> Submission:
    if rest and "wrap" in options:
        raise UsageError("give a script or --wrap, not both")
    if rest:
        return formats.load(rest[0], sbatch=flags, arguments=rest[1:])
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "wrap" if "wrap" in options else "sbatch")
        script.write_bytes(f"#!/bin/sh\n{options['wrap']}\n".encode() if "wrap" in options else sys.stdin.buffer.read())
        return formats.load(script, sbatch=flags, ship_code=None if Path.cwd() != Path.home() else False)


def _take_surroundings(submission: Submission, own: Job) -> None:
    """A job that is submitted from a notebook or a shell has its image, packages, weights and volumes."""
    spec, given = submission.resource["spec"], own.spec.roles[0]
    pod = spec["roles"][0]["template"]["spec"]
    main = pod["containers"][0]
    main.setdefault("image", own.status.images[given.name].image)
    if packages := own.spec.packages.get(given.name):
        spec["packages"] = {spec["roles"][0]["name"]: packages}
    spec |= {"weights": own.spec.weights} if own.spec.weights else {}
    spec.setdefault("virtualCluster", own.spec.virtual_cluster)
    # The notebook's credentials are not among them.
    secret = {volume["name"] for volume in given.pod.get("volumes", []) if "secret" in volume}
    for owner, source, key in ((pod, given.pod, "volumes"), (main, given.main, "volumeMounts")):
        if kept := [item for item in source.get(key, []) if item["name"] not in secret]:
            owner[key] = kept


def run(words: list[str]) -> int:
    given, rest = parse_options(words, SBATCH)
    options = {option.name: option.value for option in given}
    flags = [f"--{it.name}={it.value}" if it.value else f"--{it.name}" for it in given if it.name != "wrap"]
    submission, progress = _load(options, flags, rest), Warnings()
    for warning in submission.remarks.warnings:
        progress.note(f"warning: {warning}")
    submission.check()
    if "test-only" in options:
        print("sbatch: the script can be submitted", file=sys.stderr)
        return 0
    client = Client(progress=progress)
    own = client.find(os.environ.get("JOBKIT_JOB", ""))
    if own and SERVICE_LABEL in own.labels and not submission.code:
        _take_surroundings(submission, own)
    job = client.submit(submission)
    print(job.number if "parsable" in options else f"Submitted batch job {job.number}", flush=True)
    if "wait" not in options or (job := client.wait(job.name)).phase == Phase.SUCCEEDED:
        return 0
    return max(1, *(record.exit_code for record in records_of(job)))
