"""scancel."""

from itertools import groupby

from jobkit.client import Client
from jobkit.model import SERVICE_LABEL
from jobkit.model.array import spell_indexes
from jobkit.model.slurm import Given, UsageError, option_table, parse_options
from jobkit_slurm.records import lists, own_names, select

SCANCEL = option_table("batch:b full:f jobname= me name=n partition=p quiet:Q signal=s state=t user=u verbose:v")


def run(words: list[str]) -> int:
    options, jobs = list[Given](), list[str]()
    while words:  # Options may follow the ids.
        found, words = parse_options(words, SCANCEL)
        options, jobs, words = options + found, jobs + words[:1], words[1:]
    given = lists(options + [Given("jobs", job, 0) for job in jobs])
    if given.get("signal", ["KILL"])[0].upper().removeprefix("SIG") not in ("KILL", "9", "TERM", "15"):
        raise UsageError("a signal cannot be sent. To have a job save and stop, use `jobkit halt`")
    if not given.keys() & {"jobs", "me", "user", "name", "jobname", "state", "partition"}:
        raise UsageError("No job identification provided")
    client = Client()
    if set(given.get("user", [])) - own_names(client):
        raise UsageError("you can cancel only your own jobs")
    chosen = select(
        client, given | {new: given[old] for old, new in (("state", "states"), ("jobname", "name")) if old in given}
    )
    if jobs and not chosen and "quiet" not in given and given.keys() <= {"jobs", "verbose", "signal"}:
        raise UsageError(f"Invalid job id {jobs[0]}")
    # `scancel --me` is typed in a notebook or a shell, which must outlive it.
    running = (it for it in chosen if not it.has_ended and (jobs or SERVICE_LABEL not in it.job.labels))
    for name, group in groupby(running, lambda record: record.job.name):
        indexes = [record.index for record in group if record.index is not None]
        client.kill(f"{name}.{spell_indexes(indexes)}" if indexes else name, wait=False)
    return 0
