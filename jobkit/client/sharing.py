"""Reads the reports in which the scheduler publishes how the cluster is shared."""

import time
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import fields
from datetime import date

from jobkit.api import Api
from jobkit.errors import Forbidden, InvalidJob, NotFound
from jobkit.model import Json, elastic, jobs_path
from jobkit.model.job import Job
from jobkit.model.layout import Layout, Machine
from jobkit.model.reports import CONFIG_MAPS, OVERVIEW, USAGE, Account, Ledger, from_config_map, short_id
from jobkit.model.shapes import Shapes


def machines_in(overview: Json) -> list[Machine]:
    return [Machine(*(node[field.name] for field in fields(Machine))) for node in overview["nodes"]]


def shapes_in(overview: Json) -> Shapes:
    return Shapes(Layout.from_json(overview["layout"]), machines_in(overview))


def _hours(total: Counter[str]) -> Json:
    use = round(100 * total["busy"] / total["measured"], 1) if total["measured"] else None
    return {"gpuHours": total["held"], "borrowedGpuHours": total["borrowed"], "gpuUsePercent": use}


class Sharing:
    def __init__(self, api: Api) -> None:
        self._api = api

    def _report(self, name: str) -> Json:
        try:
            return from_config_map(self._api.call("GET", f"{CONFIG_MAPS}/{name}"))
        except NotFound as error:
            raise NotFound("The scheduler has not run on this cluster yet. Ask your operator to check it.") from error

    def overview(self) -> Json:
        """Return the `nodes`, the `virtualClusters`, the `jobs` that hold hardware, and the front of the `queue`."""
        return self._report(OVERVIEW)

    def job_names(self) -> dict[str, str]:
        """Return the name of each job that the user may read, by its `id` in the overview."""
        try:
            jobs = self._api.call("GET", jobs_path())["items"]
        except Forbidden:
            jobs = self._api.call("GET", jobs_path(self._api.namespace))["items"]
        with suppress(NotFound, Forbidden):
            jobs += self._api.call("GET", elastic.jobs_path(self._api.namespace))["items"]
        return {short_id(job.uid): job.title for job in map(elastic.as_job, jobs)}

    def usage(self, since: date | None = None) -> dict[Account, float]:
        """Return the GPU-hours of each account, from the start of the day `since` (UTC) until now."""
        totals = self.ledger().totals(since.isoformat() if since else "")
        return {account: used / 3600 for account, used in totals.items()}

    def ledger(self) -> Ledger:
        ledger = Ledger.from_json(self._report(USAGE))
        ledger.advance(time.time())
        return ledger

    def report(self, since: date | None = None) -> Json:
        """Return the `usage` of each user in each virtual cluster, and the sums of the `virtualClusters`."""
        use = self.use(since)
        users: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        teams: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for account, held in sorted(self.usage(since).items()):
            measured, busy = use.get(account, (0, 0))
            for total in (users[account.user, account.vc], teams[account.vc]):
                total.update({"held": held, "borrowed": held * account.borrowed, "measured": measured, "busy": busy})
        return {
            "usage": [{"user": user, "virtualCluster": name} | _hours(total) for (user, name), total in users.items()],
            "virtualClusters": [{"virtualCluster": name} | _hours(total) for name, total in sorted(teams.items())],
        }

    def use(self, since: date | None = None) -> dict[Account, tuple[float, float]]:
        """Return each account's GPU-hours that were measured, and those of them in which the GPUs were at work."""
        ledger, first_day = Ledger.from_json(self._report(USAGE)), since.isoformat() if since else ""
        measured, busy = ledger.totals(first_day, "measured"), ledger.totals(first_day, "busy")
        return {account: (measured[account] / 3600, busy.get(account, 0) / 3600) for account in measured}

    def check_fit(self, job: Job) -> None:
        """Refuse a job that could never start. A malformed pod template is left to the API server."""
        with suppress(NotFound, LookupError, TypeError, ValueError, AttributeError):
            if problem := shapes_in(self.overview()).why_never(job):
                raise InvalidJob(problem)
