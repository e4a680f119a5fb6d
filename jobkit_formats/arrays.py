"""Turns `array`, `sweep`, `atOnce` and `metric`, as flags or in job.yaml, into a job's `spec.array`."""

import json
import math
import re
from collections.abc import Iterable

from jobkit.errors import InvalidJob
from jobkit.model import ELEMENT_PLACEHOLDER, Json, sweep_variable
from jobkit.model.array import parse_indexes, spell_indexes
from jobkit.model.spec import MAX_ELEMENTS, MAX_SWEPT_NAMES, MAX_VALUE_LENGTH, SWEPT_NAME_PATTERN
from jobkit.model.submission import Remarks, containers, looks_secret
from jobkit.text import suggestion

Sweep = dict[str, list[str]] | list[dict[str, str]]
# The array's whole spec is stored again with each change of its status.
MAX_SWEEP_BYTES = 128 << 10
_PLACEHOLDER = re.compile(r"\{\{ *([\w.-]+) *\}\}", re.ASCII)


def from_flags(settings: Iterable[str]) -> dict[str, list[str]]:
    """Read each NAME=A,B,C. A comma between brackets, or after a backslash, is part of a value."""
    grid: dict[str, list[str]] = {}
    for setting in settings:
        name, has_values, text = setting.partition("=")
        if not has_values or not text:
            raise InvalidJob(f"--sweep {setting} has no values. Write {name}=A,B,C.")
        if name in grid:
            raise InvalidJob(f"--sweep {name} is given twice. Put all its values in one, with commas between.")
        values, depth = [""], 0
        for piece in re.findall(r"(?s)\\,|.", text):
            depth = max(0, depth + (piece in "([{") - (piece in ")]}"))
            if piece == "," and not depth:
                values.append("")
            else:
                values[-1] += piece[-1]
        if "" in values or depth:
            problem = "a bracket that is not closed" if depth else "an empty value"
            raise InvalidJob(f"--sweep {setting} has {problem}. Write {name}=A,B,C, with no space after a comma.")
        grid[name] = values
    return grid


def read_sweep(given: object) -> object:
    """Check a grid or a list of points. In a grid, one value may stand for a list of one."""
    if isinstance(given, dict):
        given = {name: values if isinstance(values, list) else [values] for name, values in given.items()}
        pairs = [(name, value) for name, values in given.items() for value in values or [None]]
    elif isinstance(given, list) and all(isinstance(point, dict) for point in given):
        pairs = [pair for point in given for pair in point.items()]
        for number, point in enumerate(given):
            if odd := point.keys() ^ given[0].keys():
                raise ValueError(f"point {number} and point 0 differ in having {min(odd)}. Give all the same names")
    else:
        raise ValueError("write `NAME: [A, B]` lines for a grid, or a list of `{NAME: A}` points")
    if not pairs:
        raise ValueError("it is empty")
    for name, value in pairs:
        _check_value(name, value)
    names = list(dict.fromkeys(name for name, _ in pairs))
    if len(names) > MAX_SWEPT_NAMES or len(set(map(sweep_variable, names))) < len(names):
        raise ValueError(f"give at most {MAX_SWEPT_NAMES} names, which differ in their letters or digits")
    return given


def _check_value(name: str, value: object) -> None:
    if not re.fullmatch(SWEPT_NAME_PATTERN, name) or name == ELEMENT_PLACEHOLDER:
        raise ValueError(f"{name[:70]!r} cannot be swept. Use a name of letters, digits, _, - and dots")
    if not isinstance(value, str):
        problem = "has no value" if value is None else "has a list or a mapping as a value"
        raise ValueError(f"{name} {problem}. To mean text such as null or [1, 2], put it in quotes")
    if len(value) > MAX_VALUE_LENGTH or re.search(r"[\0-\x1f]", value):
        raise ValueError(f"a value of {name} must be one line, of at most {MAX_VALUE_LENGTH} characters")
    if looks_secret("", value):
        raise ValueError(f"a value of {name} holds a credential, which every status would show. Use `secrets`")


def to_spec(array: str | None, sweep: Sweep | None, at_once: int | None, metric: str | None) -> Json | None:
    if array is not None and sweep:
        raise InvalidJob("Give an array or a sweep, not both. To repeat each point, sweep a seed too.")
    if array is None and not sweep:
        if at_once or metric:
            raise InvalidJob(f"{'--at-once' if at_once else '--metric'} is for a job with --array or --sweep.")
        return None
    spec = _swept(sweep) if sweep else _numbered(array or "")
    return spec | {key: value for key, value in (("atOnce", at_once), ("metric", metric)) if value}


def _numbered(text: str) -> Json:
    ranges, has_limit, at_once = "".join(text.split()).partition("%")
    if not ranges or (has_limit and not re.fullmatch("[1-9][0-9]{0,5}", at_once)):
        raise InvalidJob(f"{text[:40]!r} is no array. Write 0-99, or 0-99%8 to run eight at once.")
    return {"indexes": spell_indexes(parse_indexes(ranges)), **({"atOnce": int(at_once)} if at_once else {})}


def _swept(sweep: Sweep) -> Json:
    spec: Json
    if isinstance(sweep, dict):
        count, spec = math.prod(map(len, sweep.values())), {"names": list(sweep), "grid": list(sweep.values())}
    else:
        points = [[point[name] for name in sweep[0]] for point in sweep]
        count, spec = len(sweep), {"names": list(sweep[0]), "points": points}
    if count > MAX_ELEMENTS:
        raise InvalidJob(f"The sweep has {count:,} points, and the most is {MAX_ELEMENTS:,}. Submit it in parts.")
    if len(json.dumps(spec, separators=(",", ":"))) > MAX_SWEEP_BYTES:
        raise InvalidJob(
            f"The sweep's values come to over {MAX_SWEEP_BYTES >> 10} KiB. Put them in a file, submit with --array, "
            "and have each element read the line JOBKIT_ARRAY_INDEX."
        )
    return {"indexes": spell_indexes(range(count)), **spec}


def check_placeholders(resource: Json, remarks: Remarks) -> None:
    """A misspelt name would run the same training many times over."""
    names = resource["spec"].get("array", {}).get("names", [])
    known = {*names, ELEMENT_PLACEHOLDER} if "array" in resource["spec"] else set()
    text = json.dumps([[it.get(key) for key in ("command", "args", "env")] for it in containers(resource)])
    found = set(_PLACEHOLDER.findall(text))
    unused = [name for name in names if name not in found and sweep_variable(name) not in text]
    for unknown in sorted(found - known):
        if unused:
            raise InvalidJob(f"{{{{{unknown}}}}} is not swept. {suggestion(unknown, unused, 'unused names')}")
        hint = " An element's index is {{element}}." * (unknown == "index" and bool(known))
        remarks.warnings.append(f"{{{{{unknown}}}}} is not swept, so it stays as it is written.{hint}")
    for name in unused:
        remarks.warnings.append(f"The command has no {{{{{name}}}}}. Its program must read {sweep_variable(name)}.")
