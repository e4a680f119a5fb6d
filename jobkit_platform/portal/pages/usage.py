"""GPU-hours by user and by team, over time."""

import csv
import io
from collections import defaultdict
from datetime import UTC, date, datetime, timedelta

from aiohttp import web

from jobkit_platform.portal import charts
from jobkit_platform.portal.visit import Visit, route

PERIODS, DEFAULT_PERIOD, LONGEST_BY_DAY = (7, 30, 90, 365), 30, 90
OTHERS = "all others"


def _period(visit: Visit) -> tuple[int, date]:
    """The ledger keeps older use by the month, so a long period begins with a month."""
    days = given if (given := visit.number("days") or 0) in PERIODS else DEFAULT_PERIOD
    first = datetime.now(UTC).date() - timedelta(days - 1)
    return days, first if days <= LONGEST_BY_DAY else first.replace(day=1)


@route("GET /usage")
def usage(visit: Visit) -> web.Response:
    (days, first), sharing, by_user = _period(visit), visit.client.sharing, visit.text("by") == "user"
    letters, today = 10 if days <= LONGEST_BY_DAY else 7, datetime.now(UTC).date()
    labels = ((first + timedelta(step)).isoformat()[:letters] for step in range((today - first).days + 1))
    columns: dict[str, defaultdict[str, float]] = {label: defaultdict(float) for label in labels}
    spent = [
        (day[:letters], account.user if by_user else account.vc, seconds / 3600)
        for day, used in sharing.ledger().days.items()
        for account, seconds in used.items()
        if day[:letters] in columns
    ]
    totals: defaultdict[str, float] = defaultdict(float)
    for _, name, hours in spent:
        totals[name] += hours
    names = sorted(totals, key=totals.__getitem__, reverse=True)
    names = names if len(names) <= charts.COLOURS else [*names[: charts.COLOURS - 1], OTHERS]
    for label, name, hours in spent:
        columns[label][name if name in names else OTHERS] += hours
    top, bars = charts.stacked(columns, names)
    chart = {"top": top, "bars": bars, "names": names, "first": min(columns), "last": max(columns)}
    return visit.page(
        "usage.html", report=sharing.report(first), chart=chart, days=days, periods=PERIODS, by_user=by_user
    )


def as_text(cell: str) -> str:
    """A spreadsheet would take some beginnings for a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r")) else cell


@route("GET /usage.csv")
def table(visit: Visit) -> web.Response:
    first, ledger, text = _period(visit)[1].isoformat(), visit.client.sharing.ledger(), io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["day", "user", "virtual_cluster", "borrowed", "gpu_hours", "measured_gpu_hours", "busy_gpu_hours"])
    for day in sorted(day for day in ledger.days if day >= first):
        for account in sorted(ledger.days[day]):
            hours = (f"{days[day][account] / 3600:.4f}" for days in (ledger.days, ledger.measured, ledger.busy))
            writer.writerow([day, as_text(account.user), as_text(account.vc), str(account.borrowed).lower(), *hours])
    headers = {"Content-Disposition": "attachment; filename=usage.csv"}
    return web.Response(text=text.getvalue(), content_type="text/csv", headers=headers)
