"""All that AdaptDL 0.2.11, of 2022, needs to run today. Its pins are in the bundle's pins.toml."""

import math
import os
import re
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from operator import or_
from pathlib import Path
from typing import Any

# `jobkit submit --autosave` sets this. The file is copied into the trainer image alone, so it cannot import the model.
AUTOSAVE_VARIABLE, AUTOSAVE_SECONDS = "ADAPTDL_AUTOSAVE_SECONDS", 600


def fix_trainer() -> None:
    """The trainer image calls this when `adaptdl` is imported."""
    import adaptdl.collective
    import numpy

    # Its batch size search uses aliases that NumPy 1.24 removed.
    vars(numpy).update(int=int, float=float)
    # Its checkpoints hold more than tensors, which torch.load refuses since PyTorch 2.6.
    os.environ.setdefault("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    initialize = adaptdl.collective.initialize

    def initialize_with_autosave(*arguments: Any, **options: Any) -> None:
        initialize(*arguments, **options)
        if adaptdl.env.checkpoint_path():
            _save_safely_every(int(os.environ.get(AUTOSAVE_VARIABLE, AUTOSAVE_SECONDS)) or math.inf)

    adaptdl.collective.initialize = initialize_with_autosave


def _checkpoints() -> dict[int, Path]:
    from adaptdl import checkpoint

    folders = Path(checkpoint.checkpoint_path()).iterdir()
    return {
        int(found[1]): it for it in folders if (found := re.fullmatch(rf"{checkpoint.CKPT_DIR_PREFIX}(\d+)", it.name))
    }


def _next_number() -> int:
    return 1 + max(_checkpoints(), default=-1)


def _save_all_states() -> None:
    """Upstream's own can save only once between restarts, and deletes the user's folders whose names are like its."""
    from adaptdl import checkpoint, env

    states, top = checkpoint._STATES_TO_NAMES, Path(checkpoint.checkpoint_path())
    # Every replica must take part in every sync, also when the writing then fails.
    for state in states:
        state.sync()
    if env.replica_rank() != 0:
        return
    earlier = [folder for folder in _checkpoints().values() if any((folder / it).is_file() for it in states.values())]
    draft = Path(checkpoint._get_tmp_ckpt_dir(str(top)))
    try:
        for state in states:
            checkpoint.save_state(state, str(top), sync=False)
        draft.rename(top / f"{checkpoint.CKPT_DIR_PREFIX}{_next_number()}")
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    for folder in earlier:
        shutil.rmtree(folder)


def _save_safely_every(seconds: float) -> None:
    """Upstream saves only when it is told to stop, so a crash or a lost host would lose all since the last start."""
    from adaptdl import checkpoint, collective
    from adaptdl.torch.data import AdaptiveDataLoaderHelper

    profile, due, agreed = AdaptiveDataLoaderHelper.profile, time.monotonic() + seconds, None

    @contextmanager
    def profile_after_saving(loader: object, commit: bool) -> Iterator[None]:
        nonlocal due, agreed
        # All replicas must save at the same step. They agree on it one step ahead, so that none waits for the network.
        if agreed and agreed.result():
            try:
                _save_all_states()
            except Exception as error:  # A state's `save` is the user's own code, and may raise anything.
                print(f"jobkit: a periodic save failed, and training goes on: {error!r}", file=sys.stderr)
            due = time.monotonic() + seconds
        agreed = collective.allreduce_async(time.monotonic() > due, or_)
        with profile(loader, commit):
            yield

    checkpoint.save_all_states, checkpoint.num_restarts = _save_all_states, _next_number
    AdaptiveDataLoaderHelper.profile = profile_after_saving


async def connect_scheduler() -> None:
    from kubernetes_asyncio import client, config

    if "KUBECONFIG" in os.environ:
        await config.load_kube_config(os.environ["KUBECONFIG"])
    else:
        config.load_incluster_config()
        # It reads the pod's token once, and tokens expire since Kubernetes 1.22.
        token = Path(config.incluster_config.SERVICE_TOKEN_FILENAME)
        client.Configuration.get_api_key_with_prefix = lambda *_: f"Bearer {token.read_text()}"
    # Its client is for Kubernetes 1.13, and would refuse to read objects without fields that were required then.
    for model in vars(client.models).values():
        for name, field in list(vars(model).items()) if hasattr(model, "attribute_map") else []:
            if isinstance(field, property):
                setattr(model, name, field.setter(partial(_store, f"_{name}")))


def _store(name: str, model: object, value: object) -> None:
    setattr(model, name, value)
