"""The manual's links, command lines and quoted messages are true of the product."""

import ast
import re
import shlex
import shutil
from collections import Counter
from functools import cache
from itertools import groupby, pairwise, takewhile
from urllib.parse import unquote, urlsplit

import pytest
import typer
from markdown_it import MarkdownIt
from typer.core import TyperGroup

from scripts.references import command_tree
from tests.support import PROGRAMS, PROJECT, run

PAGES = [PROJECT / "README.md", PROJECT / "CONTRIBUTING.md", *sorted((PROJECT / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(PROJECT)))


@cache
def blocks(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def spans(page):
    return [span for block in blocks(page) for span in block.children or []]


def anchors(page):
    """As GitHub makes them."""
    titles = [title.content for opening, title in pairwise(blocks(page)) if opening.type == "heading_open"]
    slugs = Counter(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles)
    return {f"{slug}-{repeat}" if repeat else slug for slug, count in slugs.items() for repeat in range(count)}


@each_page
def test_links_resolve(page):
    def resolves(link):
        target = page.parent / unquote(link.path) if link.path else page
        return target.exists() and (not link.fragment or link.fragment in anchors(target))

    links = [urlsplit(span.attrs[key]) for span in spans(page) for key in ("href", "src") if key in span.attrs]
    assert [link.geturl() for link in links if not link.scheme and not resolves(link)] == []


def jobkit_calls(line):
    """The words after each `jobkit` that starts a command in a line of shell."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    for _, words in groupby(lexer, key=lambda word: word in ("(", ")", "|", "&&", "||", ";", ">", ">>", "<")):
        program, *arguments = words
        if program == "jobkit":
            yield arguments


def command_lines(page):
    for block in blocks(page):
        if block.type == "fence" and block.info in ("sh", "console"):
            lines = block.content.replace("\\\n", " ").splitlines()
            if block.info == "console":
                lines = [line.removeprefix("$ ") for line in lines if line.startswith("$ ")]
            yield from (call for line in lines if "jobkit " in line for call in jobkit_calls(line))


def mentions(page):
    """Commands in running text, with their [optional] parts. The CLI reference's own usage lines are left out."""
    texts = [span.content for span in spans(page) if span.type == "code_inline" and "[OPTIONS]" not in span.content]
    return [call for text in texts if text.startswith("jobkit ") for call in jobkit_calls(re.sub(r"[][]", "", text))]


def fault_in(words):
    """Asks only the parser, so no command runs and no file need exist."""
    command, rest = command_tree(), list(takewhile(lambda word: word != "--", words))
    while True:
        context = typer.Context(command, **command.context_settings)
        try:
            _, rest, _ = command.make_parser(context).parse_args(rest)
        except Exception as error:  # Typer does not export its parser's errors
            return str(error)
        if not rest:
            return None
        if not isinstance(command, TyperGroup) or rest[0] not in command.commands:
            return f"{rest[0]} is not expected"
        command = command.commands[rest.pop(0)]


@each_page
def test_commands_and_flags_exist(page):
    calls = [*command_lines(page), *mentions(page)]
    assert {shlex.join(words): fault for words in calls if (fault := fault_in(words))} == {}


@pytest.mark.parametrize(
    ("line", "culprit"),
    [
        ("job=$(jobkit sumbit .)", "sumbit"),
        ("cd x && jobkit cluster up --limits a > log", "--limits"),
        ("jobkit status one two  # both", "two"),
    ],
)
def test_a_wrong_command_line_is_noticed(line, culprit):
    (words,) = jobkit_calls(line)
    assert culprit in fault_in(words)


def offline(words):
    """The command, if it needs no cluster, or the dry run of an example's submission."""
    if "--dry-run" in words or words[0] == "convert" or (words[:2] == ["vc", "check"] and "--live" not in words):
        return words
    if words[0] == "submit" and any(word.startswith("examples/") for word in words):
        return ["submit", "--dry-run", *words[1:]]
    return None


@pytest.fixture
def readers_folder(tmp_path):
    """Holds the files that the manual's commands name."""
    (tmp_path / "examples").symlink_to(PROJECT / "examples")
    shutil.copy(PROJECT / "examples/parameter_server/tfjob.yaml", tmp_path)
    shutil.copy(PROJECT / "examples/slurm/train.sbatch", tmp_path)
    samples = [block.content for block in blocks(PROJECT / "docs/virtual-clusters.md") if block.type == "fence"]
    (tmp_path / "cells.yaml").write_text(next(text for text in samples if "physicalCluster" in text))
    return tmp_path


OFFLINE = {shlex.join(words) for page in PAGES for words in map(offline, command_lines(page)) if words}


def test_each_kind_of_offline_command_is_found():
    assert {line.split()[0] for line in OFFLINE} == {"submit", "convert", "vc"}


@pytest.mark.parametrize("line", sorted(OFFLINE))
def test_commands_that_need_no_cluster_run(line, readers_folder):
    no_cluster = {"KUBECONFIG": str(readers_folder / "absent")}
    assert run(PROGRAMS / "jobkit", *shlex.split(line), cwd=readers_folder, env=no_cluster).stdout


def strings_in(path):
    """Without docstrings and comments, which nobody is shown."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        if isinstance(node, ast.JoinedStr):
            yield "".join(part.value if isinstance(part, ast.Constant) else "…" for part in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str | bytes) and node not in docstrings:
            yield node.value if isinstance(node.value, str) else node.value.decode(errors="replace")


@cache
def source_texts():
    programs = [*PROJECT.glob("jobkit*/**/*.py"), *PROJECT.glob("roles/*/files/*.py"), PROJECT / "tests/support.py"]
    patterns = ("Makefile", "playbooks/*.yml", "roles/*/tasks/*.yml", "charts/*/templates/*.yaml")
    others = [path for pattern in patterns for path in PROJECT.glob(pattern)]
    texts = [*(text for path in programs for text in strings_in(path)), *(path.read_text() for path in others)]
    return [" ".join(text.split()) for text in texts]


def is_in_the_source(message):
    pattern = re.compile(".{1,200}".join(map(re.escape, message.strip("… ").split("…"))))
    return any(map(pattern.search, source_texts()))


def test_troubleshooting_quotes_messages_that_exist():
    page = blocks(PROJECT / "docs/troubleshooting.md")
    first_cells = [page[at + 2] for at, row in enumerate(page) if row.type == "tr_open" and page[at + 1].tag == "td"]
    quoted = [[span.content for span in cell.children if span.type == "code_inline"] for cell in first_cells]
    assert quoted and all(quoted), "each row starts with a message, in backquotes"
    assert [message for row in quoted for message in row if not is_in_the_source(message)] == []


def test_a_reworded_message_is_noticed():
    assert is_in_the_source("Port … is taken by …")
    assert not is_in_the_source("Port … is held by …")


def test_reliability_names_every_test_of_the_fault_suite_and_no_other():
    suite = "".join(path.read_text() for path in PROJECT.glob("tests/lab/faults/test_*.py"))
    named = re.findall(r"`(test_\w+)`", (PROJECT / "docs/reliability.md").read_text())
    assert set(named) == set(re.findall(r"^def (test_\w+)", suite, re.M))
