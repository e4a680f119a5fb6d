"""What the doctor found."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

Reports = Mapping[str, Mapping[str, Any]]
"""What role `health` reported, by host."""
REPAIR = "Run `jobkit cluster up`."


class Level(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAULT = "fault"


@dataclass(frozen=True)
class Finding:
    check: str
    level: Level
    message: str
    fix: str = ""
    hosts: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Problem:
    message: str
    fix: str
    host: str | None = None
    level: Level = Level.FAULT


def control_report(reports: Reports) -> Mapping[str, Any]:
    return next((report for report in reports.values() if report["is_control"]), next(iter(reports.values())))


def findings_of(check: str, problems: Iterable[Problem], all_well: str) -> list[Finding]:
    """Return one finding for each problem, however many hosts have it."""
    alike: defaultdict[tuple[Level, str, str], list[str]] = defaultdict(list)
    for problem in problems:
        alike[problem.level, problem.message, problem.fix] += [problem.host] if problem.host else []
    found = [Finding(check, *problem, sorted(hosts)) for problem, hosts in alike.items()]
    return found or [Finding(check, Level.OK, all_well)]


def as_text(findings: list[Finding]) -> str:
    lines = []
    for finding in findings:
        hosts = f"{', '.join(finding.hosts)}: " if finding.hosts else ""
        lines.append(
            f"{finding.level.upper() if finding.fix else finding.level:8}{finding.check:14}{hosts}{finding.message}"
        )
        lines += [f"{'':22}Fix: {finding.fix}"] if finding.fix else []
    return "\n".join(lines)
