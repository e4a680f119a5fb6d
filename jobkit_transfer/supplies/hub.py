"""Fetches from the Hugging Face Hub, with the user's own token, cache and settings."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

from huggingface_hub import HfApi, constants, errors, hf_hub_download, snapshot_download

from jobkit.errors import Forbidden, InvalidJob, JobkitError, NotFound, Unavailable

ANSWER_SECONDS = 10
PYTORCH_WEIGHTS = re.compile(r"(.*/)?([^/]*\.safetensors|[^/]*pytorch_model[^/]*\.bin|adapter_model\.bin)")
FOR_OTHER_FRAMEWORKS = re.compile(
    r"(.*/)?(onnx|openvino|coreml|original|metal)/.*|(.*/)?openvino_[^/]*"
    r"|.*\.(h5|msgpack|ot|onnx|onnx[._]data|tflite|gguf|mlmodel|nemo)(\.index\.json)?"
)
PICKLED = re.compile(r"\.(bin|pt|pth|ckpt|bin\.index.*\.json)$")


@dataclass(frozen=True)
class Model:
    name: str
    """This is the name as the user wrote it, which is how their cache knows it."""
    id: str
    """This is its name at the Hub today."""
    commit: str
    files: dict[str, str | None]
    """Each file that is worth sending is here, with its checksum if the Hub gives one."""


def worth_sending(paths: Collection[str]) -> list[str]:
    """Leave out the weights that are the same again in another format, unless there are none for PyTorch."""
    own = [path for path in paths if not FOR_OTHER_FRAMEWORKS.fullmatch(path)]
    if not any(map(PYTORCH_WEIGHTS.fullmatch, own)):
        return list(paths)
    safe = {_weights_name(path) for path in own if path.endswith(".safetensors")}
    # Mistral publishes its weights in a layout of its own as well.
    own = [path for path in own if not (path.startswith("consolidated.") and "model" in safe)]
    return [path for path in own if not (PICKLED.search(path) and _weights_name(path) in safe)]


def _weights_name(path: str) -> str:
    """Return a name that is the same for every shard and format of one set of weights."""
    return re.sub(r"-\d+-of-\d+|\.(bin|pt|pth|ckpt|safetensors|index|json)\b|pytorch_", "", path)


def look_up(name: str, revision: str) -> Model:
    with _explained(name, revision):
        info = HfApi().model_info(name, revision=revision, files_metadata=True, timeout=ANSWER_SECONDS)
    files = {file.rfilename: file.lfs.sha256 if file.lfs else None for file in info.siblings or []}
    return Model(name, info.id, str(info.sha), {path: files[path] for path in worth_sending(files)})


def in_cache(name: str, revision: str) -> Model | None:
    try:
        folder = Path(str(snapshot_download(name, revision=revision, local_files_only=True, allow_patterns=[])))
    except errors.LocalEntryNotFoundError:
        return None
    paths = [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]
    return Model(name, name, folder.name, dict.fromkeys(worth_sending(paths)))


def fetch(model: Model, paths: list[str]) -> dict[str, Path]:
    """Return where each file is in the user's cache."""
    with _explained(model.name, model.commit):
        return {path: Path(hf_hub_download(model.name, path, revision=model.commit)) for path in paths}


@contextmanager
def _explained(name: str, revision: str) -> Iterator[None]:
    log_in = "run `hf auth login` or set HF_TOKEN"
    try:
        yield
    except errors.HFValidationError as error:
        raise InvalidJob(f"--hf {name[:100]!r} is not a model's name. Write OWNER/MODEL[@REVISION].") from error
    except errors.GatedRepoError as error:
        raise Forbidden(f"{name} is gated. Accept its terms at {constants.ENDPOINT}/{name}, then {log_in}.") from error
    except errors.RevisionNotFoundError as error:
        raise NotFound(f"{name} has no revision {revision!r}. Name a branch, a tag or a commit.") from error
    except errors.RepositoryNotFoundError as error:
        raise NotFound(f"Hugging Face has no model {name}. Check its spelling. If it is private, {log_in}.") from error
    except Exception as error:  # The library passes on the errors of whichever HTTP client its version uses.
        response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
        status = getattr(response, "status_code", None)
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
            raise Forbidden(
                f"{constants.ENDPOINT} refuses {name} ({status}). Check its spelling. If it needs a token, {log_in}."
            ) from error
        if isinstance(error, OSError) and error.filename:
            raise JobkitError(f"Cannot keep {name} in {constants.HF_HUB_CACHE}: {error.strerror}.") from error
        cause = str(error).partition("\n")[0][:200].rstrip(".") or type(error).__name__
        raise Unavailable(f"Cannot fetch {name} from {constants.ENDPOINT}: {cause}. Check your network.") from error
