"""Writes the CRD and docs/reference/ from the job's types, the CLI and the roles. Run: python -m scripts.references"""

import ast
import inspect
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any, get_args, get_origin

import typer
import yaml
from pydantic.alias_generators import to_camel
from typer.core import TyperArgument, TyperGroup, TyperOption
from typer.main import get_command

from jobkit.cli import main as user_cli
from jobkit.model.fields import ApiStruct, declarations
from jobkit.model.spec import JobSpec, RoleSpec
from jobkit.model.status import JobStatus
from jobkit_formats import declared, native, pod
from jobkit_formats.schema import Section
from jobkit_ops.cluster import cli as cluster_cli
from scripts import crd

PROJECT = Path(__file__).resolve().parent.parent
FOLDER = PROJECT / "docs/reference"
CRD = PROJECT / "charts/scheduler/templates/crd.yaml"
COMMAND = "python -m scripts.references"
SELF_EXPLAINING_ARGUMENTS = ("JOB", "-- COMMAND")
Blocks = Iterator[str]


class Undescribed(Exception):
    pass


def _described(text: str | None, what: str, remedy: str) -> str:
    if not text or not re.sub(r"\[default: .*\]", "", text).strip():
        raise Undescribed(f"{what} has no description. Give it {remedy}, then run `{COMMAND}`.")
    return text


def _table(heads: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    def line(cells: tuple[str, ...]) -> str:
        return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"

    return "\n".join([line(heads), "|" + "---|" * len(heads), *map(line, rows)])


def _code(words: Iterable[str]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def _linked(text: str) -> str:
    return re.sub(r"docs/([\w-]+\.md(#[\w-]+)?)", r"[\g<0>](../\1)", text)


def command_tree() -> TyperGroup:
    """Return every command, with `jobkit cluster` too. The CLI itself loads that one only when it is called."""
    root = get_command(user_cli.app)
    assert isinstance(root, TyperGroup)
    root.commands["cluster"] = get_command(cluster_cli.app)
    return root


def _commands(command: Any, path: str) -> Iterator[tuple[str, typer.Context]]:
    yield path, typer.Context(command)
    for name, child in getattr(command, "commands", {}).items():
        yield from _commands(child, f"{path} {name}")


def _flags(path: str, context: typer.Context) -> Iterator[tuple[str, str]]:
    for flag in context.command.params:
        assert isinstance(flag, TyperArgument | TyperOption)
        if isinstance(flag, TyperOption) or flag.metavar not in SELF_EXPLAINING_ARGUMENTS:
            _described(flag.help, f"{flag.opts[0]} of `{path}`", "help=")
        flag.hidden = False  # --help leaves out a few, and the reference none
        if flag.help and (record := flag.get_help_record(context)):
            yield f"`{record[0]}`", record[1]


def cli() -> Blocks:
    yield "# The CLI"
    yield "Each command takes `--help`. See them in use by [users](../jobs.md) and [operators](../operations.md)."
    for path, context in _commands(command_tree(), "jobkit"):
        command = context.command
        yield f"## {path}"
        yield inspect.cleandoc(_described(command.help, f"`{path}`", "a docstring"))
        yield f"`{' '.join([path, *command.collect_usage_pieces(context)])}`"
        if rows := list(_flags(path, context)):
            yield _table(("Argument or flag", "Meaning"), rows)
        if isinstance(command, TyperGroup):
            links = (f"[{name}](#{path.replace(' ', '-')}-{name})" for name in command.commands)
            yield f"Commands: {', '.join(links)}."


def _field_docstrings(model: type[Section]) -> dict[str, str]:
    """pydantic can read these too, but only as it defines a class, which would slow every start of the CLI."""
    (definition,) = ast.parse(inspect.getsource(model)).body
    found = {}
    for pair in pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))) if name in model.model_fields:
                found[name] = " ".join(text.split())
    return found


def _settings(model: type[Section], spec: type[ApiStruct] | None = None) -> str:
    """Return the table of a model's own fields, those made from `spec` included, and without the inherited ones."""
    docstrings, rows = _field_docstrings(model), []
    for name, declaration in declared.settings_of(spec).items() if spec else ():
        meaning = _described(declaration.schema.description, declaration.name, "one in its Schema")
        docstrings[name] = f"{_linked(meaning)} [default: {declared.shown_default(declaration)}]"
    for name in inspect.get_annotations(model):
        text = _described(docstrings.get(name), f"{model.__name__}.{name}", "a docstring on the next line")
        meaning, _, default = text.partition(" [default: ")
        field = model.model_fields[name]
        rows.append((f"`{field.alias}`", "required" if field.is_required() else default.removesuffix("]"), meaning))
    return _table(("Setting", "Default", "Meaning"), rows)


def _models_in(annotation: Any) -> Iterator[type[Section]]:
    if inspect.isclass(annotation) and issubclass(annotation, Section):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)


def _places(model: type[Section], key: str) -> Iterator[tuple[type[Section], str]]:
    yield model, key
    for name, field in model.model_fields.items():
        for inner in _models_in(field.annotation):
            yield from _places(inner, field.alias or name)


def _pod_template() -> Blocks:
    places: dict[type[Section], dict[str, None]] = {}
    for model, key in _places(pod.Template, "template"):
        places.setdefault(model, {})[key] = None
    taken, differences = [], []
    for model, keys in places.items():
        aliases = {name: field.alias or name for name, field in model.model_fields.items()}
        taken.append((_code(keys), _code(aliases.values())))
        notes = {aliases[name]: text for name, text in _field_docstrings(model).items()}
        notes |= dict.fromkeys(model.remarks_only, "Dropped without a warning.")
        notes |= {key: f"Ignored: {why}." for key, why in model.ignored.items()}
        notes |= {key: f"Refused: {why}." for key, why in model.refused.items()}
        for note in dict.fromkeys(notes.values()):
            differences.append((_code(keys), _code(key for key in notes if notes[key] == note), note))
    yield "These keys are taken, and mean what they do in Kubernetes: see `kubectl explain pod.spec`."
    yield _table(("Under", "Keys"), taken)
    yield "These differ. One that is ignored gets a warning, and a key in neither table is an error."
    yield _table(("Under", "Keys", "What happens"), differences)


def job_file() -> Blocks:
    yield "# job.yaml"
    yield (
        "[Running jobs](../jobs.md#jobyaml) says how the file is found, and how flags change it.\n"
        "Times are seconds, or like `90s`, `15m`, `1h30m` and `2d`."
    )
    yield from ("## The job", _settings(native.NativeJob, JobSpec))
    yield from ("## A role", "At the top level, these are defaults for all roles.", _settings(native.Role, RoleSpec))
    yield from ("## A variable", _settings(native.Variable))
    yield from ("## A pod template", *_pod_template())


def _as_written(value: object) -> str:
    return value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)


def _resource_fields(struct: type[ApiStruct], prefix: str = "") -> Iterator[tuple[str, str, str]]:
    for field in declarations(struct):
        if not field.schema.description:
            continue
        default = (
            "required" if field.required else "" if field.default in (None, [], {}) else _as_written(field.default)
        )
        setting = (
            f" In job.yaml it is `{to_camel(field.setting.name)}`." if field.setting and field.setting.name else ""
        )
        yield f"`{prefix}{field.key}`", default, _linked(field.schema.description) + setting
        inner = crd.without_none(field.type)
        step = {list: "[].", dict: ".*."}.get(get_origin(inner), ".")
        inner = (get_args(inner) or [inner])[-1]
        if inspect.isclass(inner) and issubclass(inner, ApiStruct):
            yield from _resource_fields(inner, prefix + field.key + step)


def training_job() -> Blocks:
    yield "# The TrainingJob's fields"
    yield "[The TrainingJob resource](../training-job.md) shows them in use."
    yield from ("## spec", _table(("Field", "Default", "Meaning"), _resource_fields(JobSpec)))
    yield "## status"
    yield _table(("Field", "Meaning"), ((field, meaning) for field, _, meaning in _resource_fields(JobStatus)))
    yield "A field that is not listed is the scheduler's own, and may change."


def _defaults(role: Path) -> dict[str, str]:
    """A download address is left to the role's file, so that the manual names no outside host."""
    file = role / "defaults/main.yml"
    link = f"[upstream's](../../{file.relative_to(PROJECT)})"
    values = {name: _as_written(value) for name, value in yaml.safe_load(file.read_text()).items()}
    return {name: link if value.startswith("https://") else f"`{value}`" for name, value in values.items()}


def _variables(options: Mapping[str, Any], defaults: Mapping[str, str], prefix: str = "") -> Iterator[tuple[str, ...]]:
    for name, option in options.items():
        meaning = _described(option.get("description"), prefix + name, "one in its role's meta/argument_specs.yml")
        is_list, choices = option["type"] == "list", _code(map(_as_written, option.get("choices", [])))
        kind = f"list of {choices or option.get('elements', 'raw')}" if is_list else choices or option["type"]
        default = defaults.get(name, "required" if option.get("required") else "")
        yield f"`{prefix}{name}`", kind, default, _linked(meaning)
        yield from _variables(option.get("options", {}), {}, f"{prefix}{name}{'[]' if is_list else ''}.")


def role_variables() -> Blocks:
    yield "# Role variables"
    yield (
        "Set them in the inventory, as in `group_vars/all/main.yml`. [The roles](../roles.md) says what runs where.\n"
        "A name that starts with `__` is a value that the roles work out, and no setting."
    )
    for role in sorted((PROJECT / "roles").iterdir()):
        defaults = _defaults(role)
        (entry,) = yaml.safe_load((role / "meta/argument_specs.yml").read_text())["argument_specs"].values()
        yield from (f"## {role.name}", f"{entry['short_description']}.")
        options = {name: {} for name in defaults} | entry["options"]  # an undeclared default is undescribed too
        yield _table(("Variable", "Type", "Default", "Meaning"), _variables(options, defaults))


PAGES: dict[str, Callable[[], Blocks]] = {
    "cli.md": cli,
    "job-file.md": job_file,
    "training-job.md": training_job,
    "role-variables.md": role_variables,
}


def render(page: str) -> str:
    return "\n\n".join([f"<!-- Written by `{COMMAND}`. Edit the source, and run that. -->", *PAGES[page]()]) + "\n"


def render_crd() -> str:
    return f"# Written by `{COMMAND}` from jobkit/model. Edit that, and run this command.\n{crd.template()}"


if __name__ == "__main__":
    CRD.write_text(render_crd())
    FOLDER.mkdir(exist_ok=True)
    for page in PAGES:
        (FOLDER / page).write_text(render(page))
