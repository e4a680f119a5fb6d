"""Turns `--hf NAME[@REVISION]` into the checksum in spec.weights.

The checksum names a listing of a Hugging Face cache, whose files are blobs on the volume. The token is never sent.
"""

import json
import re
from collections.abc import Iterable

from jobkit.errors import InvalidJob, Unavailable
from jobkit.model import Json
from jobkit.progress import Progress
from jobkit_transfer import project
from jobkit_transfer.volume import Volume

FORMAT, MAIN = 1, "main"
COMMIT = re.compile(r"[0-9a-f]{40}")
# The Hub moved the models that had no owner into these accounts, and scripts still call them by the short names.
HEIRS_OF_SHORT_NAMES = {
    *("albert", "almanach", "distilbert", "FacebookAI", "google-bert", "google-t5", "openai-community"),
    *("transfo-xl", "xlnet"),
}


def send_weights(volume: Volume, progress: Progress, models: Iterable[str], beside: str | None = None) -> str:
    """`beside` is the checksum of the models that a stored job has already."""
    files: Json = {}
    refs: dict[str, str] = {}
    aliases: dict[str, str] = {}
    for wanted in dict.fromkeys(models):
        name, _, revision = wanted.partition("@")
        model = _send(volume, progress, name, revision or MAIN)
        folder, commit = _folder(model["id"]), model["commit"]
        files |= {f"{folder}/snapshots/{commit}/{path}": {"sha256": it} for path, it in model["files"].items()}
        # A script that names no revision gets the first one that was given, unless main is given too.
        refs.setdefault(f"{folder}/refs/{MAIN}", commit)
        refs[f"{folder}/refs/{revision or MAIN}"] = commit
        owner, _, short_name = model["id"].rpartition("/")
        for other in {name, *([short_name] if owner in HEIRS_OF_SHORT_NAMES else [])} - {model["id"]}:
            aliases[_folder(other)] = folder
    listing: Json = {"format": FORMAT, "files": files, "refs": refs, "aliases": aliases}
    if beside:
        earlier = volume.read_listing(beside)
        listing |= {part: earlier[part] | listing[part] for part in ("files", "refs", "aliases")}
    return volume.upload_snapshot(project.Snapshot(json.dumps(listing, sort_keys=True).encode(), {}))


def _folder(name: str) -> str:
    return "--".join(["models", *name.split("/")])


def _send(volume: Volume, progress: Progress, name: str, revision: str) -> Json:
    """Return the model's `id`, its `commit`, and the checksums of its `files`, which the volume then has."""
    key = ("model", FORMAT, name, revision)
    known = volume.recall(*key)
    if known and COMMIT.fullmatch(revision):
        return known
    try:
        from jobkit_transfer.supplies import hub
    except ImportError as error:
        if known:
            return known
        raise InvalidJob(
            f"Cannot fetch {name}: this jobkit has no huggingface_hub, as in a notebook. Submit a job with the same "
            "--hf once from your own machine, and submits from here will use its files."
        ) from error
    try:
        model = hub.look_up(name, revision)
    except Unavailable:
        if known:
            progress.note(f"Hugging Face cannot be reached, so {name} is as you last sent it.")
            return known
        if not (cached := hub.in_cache(name, revision)):
            raise
        progress.note(f"Hugging Face cannot be reached, so {name} is what this machine's cache has of it.")
        model = cached
    if known and known["commit"] == model.commit and known["files"].keys() == model.files.keys():
        return known
    # The Hub gives the checksums of large files, so those that the volume has are not even fetched.
    checksums = {path: checksum for path, checksum in model.files.items() if checksum}
    missing = set(volume.missing_blobs(checksums.values()))
    needed = [path for path in model.files if path not in checksums or checksums[path] in missing]
    progress.note(f"Fetching {len(needed)} files of {name}")  # The library shows its own progress.
    fetched = hub.fetch(model, needed)
    checksums |= {path: project.checksum_of(file) for path, file in fetched.items() if path not in checksums}
    volume.upload_blobs({checksums[path]: file for path, file in fetched.items()}, f"files of {name}")
    sent = {"id": model.id, "commit": model.commit, "files": checksums, "blobs": sorted(checksums.values())}
    volume.remember(sent, *key)
    return sent
