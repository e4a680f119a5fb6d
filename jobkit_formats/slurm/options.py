"""Gathers a job's options as sbatch does: from the script's header, then SBATCH_* variables, then the command line."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from jobkit.errors import InvalidJob
from jobkit.model.slurm import SBATCH, Given, UsageError, parse_options
from jobkit.text import closest
from jobkit_formats import templates
from jobkit_formats.schema import Source

Value = TypeVar("Value")
# The other variables are named after their options.
VARIABLES = {"SBATCH_TIMELIMIT": "time", "SBATCH_ARRAY_INX": "array", "SBATCH_MEM_PER_NODE": "mem"}
_NAMED_ALIKE = """account constraint cpus-per-gpu error export gpus gpus-per-node gpus-per-task gres input job-name
mem-per-cpu mem-per-gpu open-mode output partition qos signal"""
VARIABLES |= {"SBATCH_" + name.upper().replace("-", "_"): name for name in _NAMED_ALIKE.split()}
# A later source's choice of one of these replaces an earlier source's choice of another.
RIVALS = (("mem", "mem-per-cpu", "mem-per-gpu"), ("cpus-per-task", "cpus-per-gpu"), ("requeue", "no-requeue"))
_PIECE = re.compile(r"""\\(.?)|"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'|(\s+)|(#.*)|(["'])|(.)""")


@dataclass(frozen=True)
class Option:
    name: str
    value: str
    line: int = 0
    """An option that is not in the script has none."""


class Options:
    def __init__(self, source: Source, text: str, command_line: list[str]) -> None:
        self._source, self._options = source, dict[str, Option]()
        words, lines = [], []
        for line, word in self._header(text):
            words.append(word)
            lines.append(line)
        self._add(self._parse(words, lines))
        self._add([Option(name, os.environ[it]) for it, name in VARIABLES.items() if os.environ.get(it)])
        self._add(self._parse(command_line, [0] * len(command_line)))

    def _header(self, text: str) -> Iterator[tuple[int, str]]:
        is_over = False
        for number, line in enumerate(text.split("\n"), 1):
            if not re.match(r"#SBATCH(\s|$)", line):
                is_over |= bool(line.strip()) and not line.lstrip().startswith("#")
            elif is_over:
                self._source.warn((number,), "this #SBATCH line is ignored, as by sbatch: it follows a command.")
                return
            else:
                yield from ((number, word) for word in self._words(line.removeprefix("#SBATCH"), number))

    def _words(self, text: str, line: int) -> list[str]:
        words: list[str | None] = [None]
        for escaped, double, single, space, comment, open_quote, plain in _PIECE.findall(text):
            if open_quote:
                raise self._source.error((line,), f"this line opens a quote with {open_quote} and does not close it.")
            if space:
                words.append(None)
            elif not comment:
                words[-1] = (words[-1] or "") + escaped + plain + re.sub(r"\\(.)", r"\1", double + single)
        return [word for word in words if word is not None]

    def _parse(self, words: list[str], lines: list[int]) -> list[Option]:
        given: list[Given]
        try:
            given, rest = parse_options(words, SBATCH)
        except UsageError as error:
            close = closest(words[error.place].partition("=")[0].lstrip("-"), SBATCH, 0.8)
            advice = f"Did you mean --{close}?" if close and "is not" in str(error) else "See `man sbatch`."
            raise self._error_at(lines[error.place], words[error.place], f"{error}. {advice}") from None
        if rest:
            is_het = rest[0].lower() in ("hetjob", "packjob", ":")
            problem = (
                "a heterogeneous job cannot be run. Write its parts as the roles of a job.yaml."
                if is_het
                else f"{rest[0][:60]!r} is not an option. Quote a value that has spaces, or put # before a comment."
            )
            place = len(words) - len(rest)
            beside = " ".join(word for word, line in zip(words, lines, strict=True) if line == lines[place])
            raise self._error_at(lines[place], beside, problem)
        return [Option(it.name, it.value, lines[it.place]) for it in given]

    def _add(self, options: list[Option]) -> None:
        for rivals in RIVALS:
            if named := {it.name: it for it in options if it.name in rivals}:
                if len(named) > 1 and rivals[0] != "requeue":
                    first, *_, last = named.values()
                    raise self.error(last, f"it cannot be given with --{first.name}. Keep one")
                self._options = {name: it for name, it in self._options.items() if name not in rivals}
        self._options |= {option.name: option for option in options}

    def _error_at(self, line: int, text: str, message: str) -> InvalidJob:
        message = templates.complaint(text) or message
        return self._source.error((line,), message) if line else InvalidJob(message)

    def error(self, option: Option | str, message: str) -> InvalidJob:
        option = self._options[option] if isinstance(option, str) else option
        return self._error_at(option.line, option.value, f"--{option.name}: {message}.")

    def sentence(self, name: str, message: str) -> str:
        line, text = self._options[name].line, f"--{name} {message}."
        return self._source.describe((line,), text) if line else text

    def warn(self, name: str, message: str) -> None:
        self._source.keep_warning(self.sentence(name, message))

    def __contains__(self, name: str) -> bool:
        return name in self._options

    def __iter__(self) -> Iterator[str]:
        return iter(self._options)

    def text(self, name: str, default: str = "") -> str:
        return self._options[name].value if name in self else default

    def read(self, name: str, reader: Callable[[str], Value]) -> Value | None:
        """A reader raises ValueError, with a sentence, for a value that it does not take."""
        try:
            return reader(self.text(name).strip()) if name in self else None
        except ValueError as error:
            raise self.error(name, str(error)) from None
