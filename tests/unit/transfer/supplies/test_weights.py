"""From --hf to a task that loads the model, with the real huggingface_hub and a hub on loopback."""

import json
import re
import sys
from http.server import ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from huggingface_hub import constants

from jobkit.errors import Forbidden, NotFound, Unavailable
from jobkit_transfer.supplies.hub import worth_sending
from jobkit_transfer.supplies.weights import send_weights
from tests.local_services import Replies, serving, sha256

TOKEN = "hf_only-at-home"
FIRST, SECOND, THIRD = "1" * 40, "2" * 40, "3" * 40
MODEL, GATED = "google-bert/tiny", "firm/gated"
FILES = {
    FIRST: {"config.json": b"first", "model.safetensors": b"weights", "tf_model.h5": b"for TensorFlow"},
    SECOND: {"config.json": b"second", "model.safetensors": b"weights", "pooling/config.json": b"pooling"},
    THIRD: {"config.json": b"third", "model.safetensors": b"weights"},
}
NOBODY_LISTENS = "http://127.0.0.1:1"


class Hub(Replies):
    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        asked = re.fullmatch(r"(?:/api/models)?/(.+?)/(?:revision|resolve)/([^/]+)(?:/(.+))?", path)
        name, revision, file = {"tiny": MODEL}.get(asked[1], asked[1]), asked[2], asked[3]
        commit = self.server.refs.get(revision, revision)
        if name not in (MODEL, GATED):
            return self.reply(404, X_Error_Code="RepoNotFound")
        if commit not in FILES:
            return self.reply(404, X_Error_Code="RevisionNotFound")
        if not file:
            siblings = [{"rfilename": path, **self._large(path, data)} for path, data in FILES[commit].items()]
            return self.reply(200, json.dumps({"id": name, "sha": commit, "siblings": siblings}).encode())
        if name == GATED and self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.reply(401, X_Error_Code="GatedRepo")
        self.server.asked_for.add(file)
        return self.reply(200, data := FILES[commit][file], ETag=f'"{sha256(data)}"', X_Repo_Commit=commit)

    def _large(self, path, data):
        return {} if path.endswith(".json") else {"lfs": {"size": len(data), "sha256": sha256(data), "pointerSize": 1}}


@pytest.fixture
def point_at(monkeypatch, home):
    """The library has read its variables by now."""

    def point_at(endpoint):
        template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        settings = {"ENDPOINT": endpoint, "HUGGINGFACE_CO_URL_TEMPLATE": template, "HF_HUB_OFFLINE": False}
        places = {"HF_HOME": str(home), "HF_HUB_CACHE": str(home / "hub"), "HF_TOKEN_PATH": str(home / "token")}
        for name, value in (settings | places | {"HF_HUB_DISABLE_TELEMETRY": True}).items():
            monkeypatch.setattr(constants, name, value)

    return point_at


@pytest.fixture
def hub(point_at):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.refs, server.asked_for = {"main": SECOND, "v1": FIRST}, set()
    with serving(server) as address:
        point_at(f"http://{address}")
        yield server


@pytest.fixture
def send(cluster, hub):
    return lambda *models: send_weights(cluster.volume, cluster.notes, models)


def loaded(cluster, weights, *wanted, **variables):
    """The config.json that a task gets for each name and revision."""
    program = (
        "import sys; from huggingface_hub import hf_hub_download as get\n"
        "for it in sys.argv[1:]: print(open(get(it.split('@')[0], 'config.json', revision=it.split('@')[1])).read())"
    )
    variables |= {"PATH": Path(sys.executable).parent, "HF_ENDPOINT": NOBODY_LISTENS}
    task = cluster.task(f'python -c "{program}" {" ".join(wanted)}', variables, weights=weights, ownsPython=False)
    return task.stdout.split()


def test_a_task_loads_models_by_name_and_revision_with_no_hub_and_no_token(cluster, hub, send, monkeypatch, home):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    weights = send(f"{MODEL}@v1", MODEL, f"{GATED}@{FIRST}")
    assert "tf_model.h5" not in hub.asked_for
    (own := home / f"own/hub/models--my--own/snapshots/{THIRD}").mkdir(parents=True)
    (own / "config.json").write_text("own")
    wanted = (f"{MODEL}@main", "tiny@main", "tiny@v1", f"{MODEL}@{FIRST}", f"{GATED}@main", f"my/own@{THIRD}")
    assert loaded(cluster, weights, *wanted, HF_HOME=home / "own") == [
        "second",
        "second",
        "first",
        "first",
        "first",
        "own",
    ]
    assert TOKEN.encode() not in cluster.everything()
    files = [path for path in cluster.root.rglob("*") if path.is_file() and not path.is_symlink()]
    assert [path.read_bytes() for path in files].count(b"weights") == 1
    assert not list(cluster.root.glob("job/.huggingface/*/models--gated"))


def test_only_what_the_volume_lacks_is_fetched_when_a_branch_moves(cluster, hub, send):
    before = send("tiny")
    hub.asked_for.clear()
    assert (send("tiny"), hub.asked_for) == (before, set())
    hub.refs["main"] = THIRD
    assert send("tiny") != before
    assert hub.asked_for == {"config.json"}


def test_without_the_hub_a_model_is_what_was_sent_or_cached(cluster, send, point_at, home):
    before = send(MODEL)
    point_at(NOBODY_LISTENS)
    assert send(MODEL) == before
    assert "as you last sent it" in cluster.notes
    assert cluster.listing(send(f"{MODEL}@{SECOND}"))["files"] == cluster.listing(before)["files"]
    assert "this machine's cache" in cluster.notes
    with pytest.raises(Unavailable, match="Check your network"):
        send("firm/other")


@pytest.mark.parametrize(
    ("model", "kind", "said"),
    [
        (GATED, Forbidden, "is gated. Accept its terms at .*/firm/gated, then .*HF_TOKEN"),
        ("google-bert/tinny", NotFound, "no model google-bert/tinny. Check its spelling"),
        (f"{MODEL}@v9", NotFound, "no revision 'v9'"),
    ],
)
def test_a_model_that_cannot_be_had_is_refused_with_the_reason(send, model, kind, said):
    with pytest.raises(kind, match=said):
        send(model)


@pytest.mark.parametrize(
    ("kept", "left_out"),
    [
        (
            "config.json model.safetensors training_args.bin 2_Dense/pytorch_model.bin",
            "pytorch_model.bin tf_model.h5 flax_model.msgpack rust_model.ot onnx/model.onnx onnx/config.json",
        ),
        (
            "model-00001-of-00002.safetensors model.safetensors.index.json",
            "pytorch_model-00001-of-00003.bin pytorch_model.bin.index.json original/a.pth consolidated.safetensors",
        ),
        ("unet/diffusion_pytorch_model.safetensors v1-5.safetensors", "unet/diffusion_pytorch_model.bin v1-5.ckpt"),
        ("pytorch_model.bin adapter_model.safetensors", "tf_model.h5"),
        ("config.json onnx/model.onnx tf_model.h5", ""),
    ],
)
def test_other_formats_are_left_out_unless_they_are_all_there_is(kept, left_out):
    assert worth_sending([*kept.split(), *left_out.split()]) == kept.split()


def test_a_model_that_is_added_later_joins_those_that_the_job_has(cluster, hub):
    first = send_weights(cluster.volume, cluster.notes, [f"{MODEL}@v1"])
    both = cluster.volume.read_listing(send_weights(cluster.volume, cluster.notes, [MODEL], beside=first))
    assert {name.rpartition("/")[2]: commit for name, commit in both["refs"].items()} == {"v1": FIRST, "main": SECOND}
    assert {name.split("/")[2] for name in both["files"]} == {FIRST, SECOND}
