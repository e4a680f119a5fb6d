"""squeue and sacct."""

import re
from collections.abc import Callable, Iterator
from datetime import datetime
from itertools import groupby

from jobkit.client import Client
from jobkit.model.array import spell_indexes
from jobkit.model.quantities import seconds
from jobkit.model.slurm import Given, Option, UsageError, option_table, parse_options
from jobkit_slurm.records import CODES, Record, lists, select

SQUEUE = option_table(
    "account=A all:a array:r format=o jobs=j long:l me name=n noheader:h partition=p sort=S states=t user=u"
)
SACCT = option_table(
    "allocations:X allusers:a brief:b delimiter= endtime=E format=o jobs=j name= noheader:n parsable:p parsable2:P "
    "partition=r starttime=S state=s units= user=u"
)
USUAL = "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R"
LONG = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R"


def _span(total: int | None, with_hours: bool = False) -> str:
    if total is None:
        return "UNLIMITED"
    days, hours, rest = total // 86400, total // 3600 % 24, f"{total // 60 % 60:02}:{total % 60:02}"
    if days or with_hours:
        return f"{days}-" * bool(days) + f"{hours:02}:{rest}"
    return f"{hours}:{rest}" if hours else rest.removeprefix("0")


def _moment(stamp: str | None, otherwise: str = "Unknown") -> str:
    return datetime.fromtimestamp(seconds(stamp)).isoformat(timespec="seconds") if stamp else otherwise


def _start(record: Record) -> str:
    return record.job.status.attempts[0].started_at if record.job.status.attempts else ""


def _gpus(record: Record) -> int:
    return record.job.spec.roles[0].gpus


Field = Callable[[Record], object]
LETTERS: dict[str, tuple[str, Field]] = {
    "i": ("JOBID", lambda it: it.id),
    "A": ("JOBID", lambda it: it.raw_id),
    "F": ("ARRAY_JOB_ID", lambda it: it.job.number),
    "K": ("ARRAY_TASK_ID", lambda it: "N/A" if it.index is None else it.index),
    "P": ("PARTITION", lambda it: it.job.spec.virtual_cluster),
    "a": ("ACCOUNT", lambda it: it.job.spec.virtual_cluster),
    "j": ("NAME", lambda it: it.name),
    "u": ("USER", lambda it: it.user),
    "t": ("ST", lambda it: CODES[it.state]),
    "T": ("STATE", lambda it: it.state),
    "M": ("TIME", lambda it: _span(it.run_seconds)),
    "l": ("TIME_LIMIT", lambda it: _span(it.job.spec.time_limit_seconds)),
    "L": ("TIME_LEFT", lambda it: _span((most := it.job.spec.time_limit_seconds) and max(0, most - it.run_seconds))),
    "D": ("NODES", lambda it: it.nodes),
    "C": ("CPUS", lambda it: it.cpus),
    "b": ("TRES_PER_NODE", lambda it: f"gres/gpu:{_gpus(it)}" if _gpus(it) else "N/A"),
    "N": ("NODELIST", lambda it: it.hosts),
    "r": ("REASON", lambda it: it.why),
    "R": ("NODELIST(REASON)", lambda it: it.hosts or f"({it.why})"),
    "Q": ("PRIORITY", lambda it: it.job.spec.priority),
    "V": ("SUBMIT_TIME", lambda it: _moment(it.job.metadata.creation_timestamp)),
    "S": ("START_TIME", lambda it: _moment(_start(it), "N/A")),
}
# Each has its width. One that is negative is aligned to the left.
COLUMNS: dict[str, tuple[int, Field]] = {
    "JobID": (-12, lambda it: it.id),
    "JobIDRaw": (-12, lambda it: it.raw_id),
    "JobName": (10, lambda it: it.name),
    **dict.fromkeys(("Partition", "Account"), (10, LETTERS["P"][1])),
    **dict.fromkeys(("AllocCPUS", "NCPUS"), (10, LETTERS["C"][1])),
    "NNodes": (8, lambda it: it.nodes),
    "User": (9, lambda it: it.user),
    "State": (10, lambda it: it.state),
    "Reason": (22, lambda it: it.why),
    "ExitCode": (8, lambda it: f"{it.exit_code}:0"),
    "Elapsed": (10, lambda it: _span(it.run_seconds, True)),
    "ElapsedRaw": (10, lambda it: it.run_seconds),
    "Timelimit": (10, lambda it: _span(it.job.spec.time_limit_seconds, True)),
    "NodeList": (15, lambda it: it.hosts or "None assigned"),
    "Submit": (19, LETTERS["V"][1]),
    "Start": (19, lambda it: _moment(_start(it))),
    "End": (19, lambda it: _moment(it.job.status.finished_at)),
    # Slurm leaves these empty too on the line of a whole job.
    **dict.fromkeys(("MaxRSS", "MaxVMSize", "AveRSS", "AveCPU"), (10, lambda _: "")),
}


def _options(words: list[str], table: dict[str, Option]) -> list[Given]:
    given, rest = parse_options(words, table)
    if rest:
        raise UsageError(f"{rest[0]} is not an option")
    return given


def _folded(records: list[Record]) -> Iterator[tuple[Record, str]]:
    """An array's pending elements share a line."""
    for (_, is_pending, _), group in groupby(records, lambda it: (it.job.uid, it.state == "PENDING", it.why)):
        alike = list(group)
        if is_pending and alike[0].index is not None:
            yield alike[0], f"{alike[0].job.number}_[{spell_indexes(it.index or 0 for it in alike)}]"
        else:
            yield from ((record, record.id) for record in alike)


def squeue(words: list[str]) -> int:
    given = lists(options := _options(words, SQUEUE))
    form = next((it.value for it in reversed(options) if it.name == "format"), LONG if "long" in given else USUAL)
    pattern = re.compile(r"%(\.?)(\d*)(\w)")
    if unknown := {found[3] for found in pattern.finditer(form)} - LETTERS.keys():
        raise UsageError(f"%{min(unknown)} is not a field here. The fields are {' '.join(LETTERS)}")

    def line(record: Record | None, shown_id: str) -> str:
        def cell(found: re.Match[str]) -> str:
            title, value = LETTERS[found[3]]
            text = title if not record else shown_id if found[3] == "i" else str(value(record))
            width = int(found[2] or 0)
            return (text.rjust if found[1] else text.ljust)(width)[: width or None]

        return pattern.sub(cell, form)

    records = [it for it in select(Client(), given) if "states" in given or not it.has_ended]
    if "noheader" not in given:
        print(line(None, ""))
    for record, shown_id in ((it, it.id) for it in records) if "array" in given else _folded(records):
        print(line(record, shown_id))
    return 0


def sacct(words: list[str]) -> int:
    given = lists(_options(words, SACCT))
    usual = "JobID State ExitCode" if "brief" in given else "JobID JobName Partition Account AllocCPUS State ExitCode"
    columns = []
    for spelt, _, width in (item.partition("%") for item in given.get("format") or usual.split()):
        if not (name := next((it for it in COLUMNS if it.lower().startswith(spelt.lower())), None)):
            raise UsageError(f"{spelt} is not a field here. The fields are {', '.join(COLUMNS)}")
        columns.append((name, int(width) if re.fullmatch(r"-?\d{1,4}", width) else COLUMNS[name][0]))
    records = select(Client(), given | ({"states": given["state"]} if "state" in given else {}))
    rows = [[str(COLUMNS[name][1](record)) for name, _ in columns] for record in records]
    head = [] if "noheader" in given else [[name for name, _ in columns]]
    if given.keys() & {"parsable", "parsable2"}:
        mark = (given.get("delimiter") or ["," if "delimiter" in given else "|"])[0]
        print(*(mark.join(row) + mark * ("parsable" in given) + "\n" for row in head + rows), sep="", end="")
        return 0
    for row in [*head, *([["-" * abs(width) for _, width in columns]] if head else []), *rows]:
        cut = (
            text if len(text) <= abs(it[1]) else text[: abs(it[1]) - 1] + "+"
            for text, it in zip(row, columns, strict=True)
        )
        print(*("%*s " % (it[1], text) for text, it in zip(cut, columns, strict=True)), sep="")  # noqa: UP031
    return 0
