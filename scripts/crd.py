"""Makes the TrainingJob's CustomResourceDefinition from its types. scripts/references.py writes the result."""

from enum import StrEnum
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import yaml

from jobkit.model import API_VERSION, FILE_SERVICE, KIND, Json
from jobkit.model.fields import ApiStruct, Declaration, Schema, declarations
from jobkit.model.spec import MAX_INDEX, MAX_NAME_LENGTH, NAME_PATTERN, JobSpec
from jobkit.model.status import JobStatus

OPEN = {"x-kubernetes-preserve-unknown-fields": True}
KINDS = {bool: "boolean", int: "integer", str: "string", list: "array", dict: "object"}
LENGTHS = {"string": "Length", "array": "Items", "object": "Properties"}
# A pod template is Kubernetes' own type. The chart has the parts of it that placement and admission read.
POD_TEMPLATE = "POD_TEMPLATE"
INCLUDE = '{{- include "scheduler.podTemplateSchema" . | nindent %d }}'
COLUMNS = {
    "Phase": ("string", ".status.phase"),
    "Reason": ("string", ".status.reason"),
    "Attempt": ("integer", ".status.attempt"),
    "Age": ("date", ".metadata.creationTimestamp"),
}
NAME_RULES = (
    (f"self.metadata.name != '{FILE_SERVICE}'", f"the name {FILE_SERVICE} is reserved"),
    (
        f"size(self.metadata.name) <= {MAX_NAME_LENGTH} || has(self.spec.element)",
        f"a name may not be more than {MAX_NAME_LENGTH} characters long",
    ),
)


def without_none(annotation: Any) -> Any:
    if get_origin(annotation) in (UnionType, Union):
        (annotation,) = set(get_args(annotation)) - {NoneType}
    return annotation


def _rules(rules: tuple[tuple[str, str], ...]) -> Json:
    return {"x-kubernetes-validations": [{"rule": rule, "message": message} for rule, message in rules] or None}


def _present(schema: Json) -> Json:
    return {key: value for key, value in schema.items() if value not in (None, "", [], {})}


def _of_type(annotation: Any, declared: Schema) -> Json:
    if get_origin(annotation := without_none(annotation)) is Annotated:
        return _of_type(*get_args(annotation))
    kind, result = get_origin(annotation) or annotation, _present({"description": declared.description})
    if issubclass(kind, ApiStruct):
        return result | _of_struct(kind)
    result |= {"type": KINDS[kind], "minimum": declared.minimum, "maximum": declared.maximum}
    result |= {"pattern": declared.pattern, "enum": list(declared.choices), **_rules(declared.rules)}
    if length := LENGTHS.get(KINDS[kind]):
        result |= {f"min{length}": declared.min_length, f"max{length}": declared.max_length}
    if kind in (list, dict):
        result["items" if kind is list else "additionalProperties"] = _of_type(get_args(annotation)[-1], Schema())
    return _present(result)


def _of_field(field: Declaration) -> Json | str:
    if field.type == Json:
        return POD_TEMPLATE
    return _of_type(field.type, field.schema) | _present({"default": field.default})


def _of_struct(struct: type[ApiStruct]) -> Json:
    fields = list(declarations(struct))
    required = [field.key for field in fields if field.required]
    properties = {field.key: _of_field(field) for field in fields}
    return _present({"type": "object", "required": required, **_rules(struct.rules), "properties": properties})


def _of_status_field(field: Declaration) -> Json:
    """Only the scheduler writes the status, so the API server is spared from checking each of thousands of tasks."""
    kind = get_origin(field.type) if get_origin(field.type) in (list, dict) else without_none(field.type)
    described = {"description": field.schema.description}
    if issubclass(kind, StrEnum):
        return described | {"type": "string", "enum": [member.value for member in kind]}
    return described | ({"type": KINDS[kind]} if kind in (bool, int, str) else OPEN)


def definition() -> Json:
    group, version = API_VERSION.split("/")
    name = {"type": "string", "maxLength": MAX_NAME_LENGTH + len(f"--{MAX_INDEX}"), "pattern": NAME_PATTERN}
    status = {field.key: _of_status_field(field) for field in declarations(JobStatus) if field.schema.description}
    schema = {
        "type": "object",
        "required": ["spec"],
        **_rules(NAME_RULES),
        "properties": {
            "metadata": {"type": "object", "properties": {"name": name}},
            "spec": _of_struct(JobSpec),
            "status": {"description": "Only the scheduler writes it.", "type": "object", **OPEN, "properties": status},
        },
    }
    columns = [{"name": name, "type": kind, "jsonPath": path} for name, (kind, path) in COLUMNS.items()]
    served = {"name": version, "served": True, "storage": True, "subresources": {"status": {}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        # Helm must keep the definition, because removing it would delete every job.
        "metadata": {"name": f"trainingjobs.{group}", "annotations": {"helm.sh/resource-policy": "keep"}},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": KIND, "plural": "trainingjobs", "singular": "trainingjob", "shortNames": ["tj"]},
            "versions": [served | {"additionalPrinterColumns": columns, "schema": {"openAPIV3Schema": schema}}],
        },
    }


def template() -> str:
    """Return the definition as a Helm template."""
    text = yaml.safe_dump(definition(), sort_keys=False, width=120)
    before, after = text.split(f" {POD_TEMPLATE}")
    indent = len(before.rpartition("\n")[2]) - len("template:") + 2
    return f"{before}\n{' ' * indent}{INCLUDE % indent}{after}"
