"""python -m tests.lab.faults.broken_scheduler FLAW CONFIG: the scheduler with one deliberate flaw."""

import runpy
import sys

from jobkit.model.status import Phase, Stopping
from jobkit_platform.common import pods
from jobkit_platform.scheduler.cluster import Cluster
from jobkit_platform.scheduler.controller import Controller
from jobkit_platform.scheduler.lifecycle import verdict
from jobkit_platform.scheduler.placement.holdings import Holdings

flaw = sys.argv.pop(1)
record, hold, supervise, reconcile = Holdings.record, Cluster._hold, pods.supervise, Controller._reconcile


def forgets_running_jobs(self, news):
    return record(self, news) if news.terms.job in self.by_job else False


def keeps_cells(self, news):
    if news.tasks:
        hold(self, news)


def does_not_fence(job, main, image, settings, variables, config):
    """Attempts then pass for tasks of one attempt. The very same lease would not do: a supervisor refuses it."""
    disguise = {"attempt": 1, "task": f"{settings['task']}{settings['attempt']}"}
    supervise(job, main, image, settings | disguise, variables, config)


async def drops_halted_jobs(self, uid):
    if (job := self._cluster.jobs.get(uid)) and job.phase == Phase.HALTING:
        await self._api.call("DELETE", job.path)
    await reconcile(self, uid)


match flaw:
    case "forgets-running-jobs":
        Holdings.record = forgets_running_jobs
    case "keeps-cells":
        Cluster._hold = keeps_cells
    case "drops-halted-jobs":
        Controller._reconcile = drops_halted_jobs
    case "takes-a-halt-for-success":
        verdict.success = lambda job, tasks: (
            Stopping(Phase.SUCCEEDED, "Completed", "") if all(it.exit_code == 0 for it in tasks) else None
        )
    case "does-not-fence":
        pods.supervise = does_not_fence
    case _:
        sys.exit(f"there is no flaw {flaw}")
runpy.run_module("jobkit_platform.scheduler", run_name="__main__")
