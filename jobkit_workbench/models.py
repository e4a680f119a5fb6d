"""Loads a saved model as a function from named arrays to named arrays."""

import base64
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Arrays = dict[str, Any]
DEFAULT_SIGNATURE = "serving_default"


@dataclass(frozen=True)
class Signature:
    inputs: list[str]
    run: Callable[[Arrays], Arrays]


def load(folder: Path) -> dict[str, Signature]:
    # TensorFlow Serving keeps versions in numbered folders, and the highest is the one to serve.
    saved = sorted((path.parent for path in folder.rglob("saved_model.pb")), key=lambda it: (len(it.name), it.name))
    if saved:
        return _tensorflow(saved[-1])
    exported = sorted(folder.rglob("*.pt2"))
    if len(exported) != 1:
        found = ", ".join(path.name for path in exported or sorted(folder.iterdir())[:8]) or "nothing"
        raise SystemExit(f"The model must be a SavedModel, or one .pt2 file from torch.export.save. It has {found}.")
    return {DEFAULT_SIGNATURE: _pytorch(exported[0])}


def _decoded(value: Any) -> Any:
    if isinstance(value, list):
        return [_decoded(item) for item in value]
    return base64.b64decode(value["b64"]) if isinstance(value, dict) and "b64" in value else value


def _tensorflow(folder: Path) -> dict[str, Signature]:
    import tensorflow as tf

    model = tf.saved_model.load(str(folder))

    def signature(name: str) -> Signature:
        specs = model.signatures[name].structured_input_signature[1]

        def run(inputs: Arrays) -> Arrays:
            try:
                tensors = {key: tf.constant(_decoded(inputs[key]), spec.dtype) for key, spec in specs.items()}
                return {key: tensor.numpy() for key, tensor in model.signatures[name](**tensors).items()}
            except tf.errors.InvalidArgumentError as error:
                raise ValueError(error.message) from error

        return Signature(sorted(specs), run)

    if not model.signatures:
        raise SystemExit("The SavedModel has no signature. Export it with one.")
    return {name: signature(name) for name in model.signatures}


def _pytorch(file: Path) -> Signature:
    import torch
    from torch.export.passes import move_to_device_pass

    device = "cuda" if torch.cuda.is_available() else "cpu"
    program = move_to_device_pass(torch.export.load(file), device)
    module, names = program.module(), list(program.graph_signature.user_inputs)
    types = {node.name: node.meta["val"].dtype for node in program.graph.nodes if node.name in names}

    def run(inputs: Arrays) -> Arrays:
        tensors = [torch.tensor(inputs[name], dtype=types[name], device=device) for name in names]
        arguments, keywords = program.call_spec.in_spec.unflatten(tensors)
        try:
            with torch.inference_mode():
                result = module(*arguments, **keywords)
        except (AssertionError, IndexError, RuntimeError) as error:  # An exported program refuses a shape so.
            raise ValueError(str(error)) from error
        if not isinstance(result, dict):
            result = {f"output_{n}": it for n, it in enumerate([result] if torch.is_tensor(result) else result)}
        return {name: tensor.cpu().numpy() for name, tensor in result.items()}

    return Signature(names, run)
