"""Reads a file of named steps. Each becomes a job that comes `after` others, so the cluster runs them by itself."""

from graphlib import CycleError, TopologicalSorter
from typing import Annotated

from pydantic import AfterValidator, Field
from pydantic.alias_generators import to_camel

from jobkit.errors import InvalidJob
from jobkit.model import STEP_LABEL, Json, input_variable
from jobkit.model.job import to_name
from jobkit.model.submission import Submission
from jobkit.text import suggestion
from jobkit_formats import job_yaml, native, services
from jobkit_formats.documents import Location
from jobkit_formats.native import NativeJob, Role
from jobkit_formats.overlay import Request
from jobkit_formats.schema import Section, Source, one_of
from jobkit_formats.uploads import apply_code_flags, to_submission

MAX_STEPS, MAX_STEP_NAME, MAX_NAME = 100, 20, 27
# A step that serves takes only these from the settings at the top.
QUEUE_SETTINGS = ("vc", "priority", "preempt")
SERVER_SETTINGS = {*QUEUE_SETTINGS, "after", "image", "replicas", "gpus", "cpus", "memory", "sku", "env", "grace"}


class Serve(Section):
    model: Annotated[str, AfterValidator(native.inner_path)]
    """A step, or STEP/PATH in its output."""
    format: Annotated[str, one_of("pytorch", "tensorflow")] = "pytorch"
    public: bool = False


class Step(NativeJob):
    serve: Serve | None = None


class Pipeline(NativeJob):
    """The settings at the top are every step's defaults."""

    steps: Annotated[dict[str, Step], Field(min_length=1, max_length=MAX_STEPS)]


def load(source: Source, request: Request) -> Submission:
    pipeline, flags = source.parse(Pipeline), request.flags
    if flags.command or flags.replicas or flags.archives:
        raise InvalidJob("A pipeline's steps have commands, replicas and archives of their own. Set them in the file.")
    if any(each.given("ttl") is not None for each in (flags, pipeline, *pipeline.steps.values())):
        raise InvalidJob("A pipeline can have no ttl: a step that had gone would hide how the whole ended. Remove it.")
    for field in ("after", "roles", "template"):
        if getattr(pipeline, field):
            raise source.error((field,), f"`{field}` belongs in a step.")
    name = flags.name or to_name(pipeline.name or request.folder.resolve().name, MAX_NAME)
    if len(name) > MAX_NAME:
        raise InvalidJob(f"A pipeline's name has at most {MAX_NAME} characters, since its steps' names follow it.")
    steps, ancestors = [], _ancestors(source, pipeline.steps)
    for step_name in ancestors:
        step = pipeline.steps[step_name]
        try:
            submission = _step(source, request, pipeline, step_name, ancestors[step_name])
        except InvalidJob as error:
            located = str(error).startswith(source.describe((), "").partition(":")[0])
            raise error if located else source.error(("steps", step_name), f"step {step_name}: {error}") from None
        resource = submission.resource
        resource["metadata"]["name"] = step_name
        resource["metadata"].setdefault("labels", {})[STEP_LABEL] = step_name
        resource["spec"].pop("displayName", None)
        resource["spec"]["after"] = (
            [f"-{earlier}" for earlier in step.given("after") or []] or flags.given("after") or []
        )
        steps.append(submission)
    listed: Json = {"apiVersion": "v1", "kind": "List", "metadata": {"name": name}}
    whole = Submission(listed, exact_name=flags.name is not None, remarks=source.remarks, steps=tuple(steps))
    listed["items"] = [step.resource for step in whole.steps_as(name)]
    return whole


def _ancestors(source: Source, steps: dict[str, Step]) -> dict[str, set[str]]:
    """Return each step with all the steps that it comes after, in an order in which they can run."""
    after = {name: step.given("after") or [] for name, step in steps.items()}
    for name in steps:
        at: Location = ("steps", name)
        if name != to_name(name, MAX_STEP_NAME):
            raise source.error(at, f"{name[:60]!r} cannot be a step's name. Use {to_name(name, MAX_STEP_NAME)!r}.")
        for earlier in after[name]:
            if earlier not in steps:
                raise source.error(
                    (*at, "after"), f"there is no step {earlier!r}. {suggestion(earlier, steps, 'steps')}"
                )
            if steps[earlier].serve:
                raise source.error((*at, "after"), f"{earlier} serves and never ends, so nothing can come after it.")
    try:
        order = list(TopologicalSorter(after).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise source.error(("steps", cycle[0], "after"), f"this is a cycle: {' after '.join(cycle)}.") from None
    found: dict[str, set[str]] = {}
    for name in order:
        found[name] = {each for earlier in after[name] for each in (earlier, *found[earlier])}
    return found


def _step(source: Source, request: Request, top: Pipeline, name: str, ancestors: set[str]) -> Submission:
    step, flags = top.steps[name], request.flags.model_copy(update={"name": name, "after": None})
    own = {field: value for field in NativeJob.model_fields if (value := getattr(step, field)) is not None}
    inherited = QUEUE_SETTINGS if step.serve else NativeJob.model_fields
    defaults = {field: value for field in inherited if (value := getattr(top, field)) is not None}
    settings: Json = {field: own[field] for field in own.keys() - Role.model_fields.keys()}
    for field in defaults.keys() & own.keys() & {"secrets", "files", "archives"}:
        settings[field] = defaults[field] | own[field]
    if "hf" in defaults.keys() & own.keys():
        settings["hf"] = defaults["hf"] + own["hf"]
    settings = defaults | settings | {"name": name, "after": None}
    job = native.over(NativeJob.model_construct(**settings), step).model_copy(deep=True)
    if not step.serve:
        job = job_yaml.resolve(source, job, request, flags, ("steps", name))
        apply_code_flags(job, request, source)
        return to_submission(job, True, source.remarks)
    producer, _, path = step.serve.model.partition("/")
    if producer not in ancestors:
        raise source.error(("steps", name, "serve", "model"), "model must name a step that it comes after.")
    if others := own.keys() - SERVER_SETTINGS:
        field = to_camel(min(others))
        raise source.error(("steps", name, field), f"{field} is not for a step that serves. Remove it.")
    job = job.model_copy(update={field: it for field in QUEUE_SETTINGS if (it := getattr(flags, field)) is not None})
    model = f"${{{input_variable(producer)}}}/{path}".rstrip("/")
    server = services.model_server(model, job, step.serve.format == "tensorflow", step.serve.public)
    source.remarks.obstacles += [it for it in server.remarks.obstacles if it not in source.remarks.obstacles]
    return server
