"""Runs KServe's model server, with a token and TensorFlow Serving's request forms."""

import asyncio
import base64
import hmac
import logging
import os
import shutil
from pathlib import Path
from typing import Any

import kserve
import numpy
from kserve.errors import InvalidInput
from kserve.utils.numpy_codec import from_np_dtype
from starlette.responses import JSONResponse

from jobkit_task import nfs
from jobkit_workbench import models

PORT = 8080
READINESS_PATH = "/v2/health/ready"
CURL_DEFAULT = b"application/x-www-form-urlencoded"
NAME, VERSION = os.environ["JOBKIT_JOB"], os.environ["JOBKIT_MODEL_VERSION"]


def _deleted(_: str, names: list[str]) -> list[str]:
    return list(filter(nfs.SILLY_NAME.fullmatch, names))


def own_copy() -> Path:
    """Copy the model once for each version, so that a replica can restart after the source has changed or gone."""
    versions = Path(os.environ["JOBKIT_CHECKPOINT_DIR"]).with_name("versions")
    source, scratch = Path(os.path.expandvars(os.environ["JOBKIT_MODEL"])), versions / f".partial-{VERSION}"
    nfs.make_folders(versions)
    with nfs.locked(versions / ".lock"):
        if not nfs.exists(versions / VERSION):
            if not nfs.exists(source):
                raise SystemExit(f"There is no model at {source}.")
            shutil.rmtree(scratch, ignore_errors=True)
            nfs.make_folders(scratch)
            if source.is_dir():
                shutil.copytree(source, scratch / source.name, ignore=_deleted, dirs_exist_ok=True)
            else:
                shutil.copyfile(source, scratch / source.name)
            nfs.flush_tree(scratch)
            scratch.rename(versions / VERSION)
    return versions / VERSION


def _plain(value: Any, name: str) -> Any:
    """As TensorFlow Serving has it, an output whose name ends in _bytes is binary."""
    if isinstance(value, list):
        return [_plain(item, name) for item in value]
    if isinstance(value, bytes):
        return {"b64": base64.b64encode(value).decode()} if name.endswith("_bytes") else value.decode(errors="replace")
    return value


class Model(kserve.Model):  # type: ignore[misc]
    def __init__(self, signatures: dict[str, models.Signature]) -> None:
        super().__init__(NAME)
        self._signatures, self.ready = signatures, True

    async def predict(self, payload: Any, headers: object = None, response_headers: object = None) -> Any:
        try:
            answer = self._infer if isinstance(payload, kserve.InferRequest) else self._predict
            return await asyncio.to_thread(answer, payload)
        except (ValueError, TypeError, KeyError) as error:
            raise InvalidInput(f"The model cannot take that: {error}") from error

    def _run(self, signature_name: str | None, inputs: Any) -> models.Arrays:
        if not (signature := self._signatures.get(signature_name or models.DEFAULT_SIGNATURE)):
            raise ValueError(f"its signatures are {', '.join(self._signatures)}")
        if len(signature.inputs) == 1 and not (isinstance(inputs, dict) and "b64" not in inputs):
            inputs = {signature.inputs[0]: inputs}
        if not isinstance(inputs, dict) or inputs.keys() != set(signature.inputs):
            raise ValueError(f"its inputs are {', '.join(signature.inputs)}")
        return signature.run(inputs)

    def _predict(self, request: Any) -> dict[str, Any]:
        if not isinstance(request, dict) or ("instances" in request) == ("inputs" in request):
            raise ValueError("send a JSON object with either instances or inputs")
        rows = inputs = request.get("instances", request.get("inputs"))
        if "instances" in request and rows and isinstance(rows[0], dict) and "b64" not in rows[0]:
            inputs = {name: [row[name] for row in rows] for name in rows[0]}
        arrays = self._run(request.get("signature_name"), inputs)
        outputs = {name: _plain(numpy.asarray(array).tolist(), name) for name, array in arrays.items()}
        if len(outputs) == 1:
            return {"predictions" if "instances" in request else "outputs": next(iter(outputs.values()))}
        if "inputs" in request:
            return {"outputs": outputs}
        return {"predictions": [dict(zip(outputs, row, strict=True)) for row in zip(*outputs.values(), strict=True)]}

    def _infer(self, request: Any) -> Any:
        outputs = []
        for name, array in self._run(None, {it.name: it.as_numpy().tolist() for it in request.inputs}).items():
            outputs.append(kserve.InferOutput(name, list(array.shape), from_np_dtype(array.dtype)))
            outputs[-1].set_data_from_numpy(array, binary_data=False)
        return kserve.InferResponse(request.id or "", NAME, outputs, model_version=VERSION)


class AccessMiddleware:
    """The token is checked here, not at the gateway, since other users' pods can reach this port too."""

    def __init__(self, app: Any) -> None:
        self._app, self._wanted = app, f"Bearer {os.environ['MODEL_TOKEN']}".encode()
        self._public = os.environ["JOBKIT_MODEL_PUBLIC"] == "True"

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        app = self._app
        if scope["type"] != "lifespan":
            headers = dict(scope["headers"])
            given = headers.get(b"authorization", b"")
            if headers.get(b"content-type", CURL_DEFAULT) == CURL_DEFAULT:  # TensorFlow Serving needs no type either.
                scope["headers"] = list((headers | {b"content-type": b"application/json"}).items())
            path = scope["path"] = scope["path"].replace(f"/{NAME}/versions/{VERSION}", f"/{NAME}")
            if not (self._public or path == READINESS_PATH or hmac.compare_digest(given, self._wanted)):
                refusal = {"error": "Send the model's token as `Authorization: Bearer TOKEN`."}
                app = JSONResponse(refusal, 401, {"WWW-Authenticate": "Bearer"})
            elif path.startswith("/v2/repository"):  # Any caller could otherwise unload the model.
                app = JSONResponse({"error": "Change the model with `jobkit serve`."}, 404)
            elif path == f"/v1/models/{NAME}":  # This answers in the words of both protocols.
                state = {"version": VERSION, "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
                app = JSONResponse({"name": NAME, "ready": True, "model_version_status": [state]})
        await app(scope, receive, send)


if __name__ == "__main__":
    model = Model(models.load(own_copy()))
    # The log is kept, and the probe comes every second.
    logging.getLogger("kserve.trace").addFilter(lambda _: False)
    logging.getLogger("uvicorn.access").addFilter(lambda record: READINESS_PATH not in record.getMessage())
    kserve.model_server.app.add_middleware(AccessMiddleware)
    kserve.ModelServer(http_port=PORT, enable_grpc=False, enable_latency_logging=False).start([model])
