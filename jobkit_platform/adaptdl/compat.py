"""All that AdaptDL 0.2.11, of 2022, needs to run today. Its pins are in the bundle's pins.toml."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from operator import or_
from pathlib import Path
from typing import Any

# This file is copied into the trainer image by itself, so it cannot import the job model.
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
        if (seconds := float(os.environ.get(AUTOSAVE_VARIABLE, AUTOSAVE_SECONDS))) and adaptdl.env.checkpoint_path():
            _save_every(seconds)

    adaptdl.collective.initialize = initialize_with_autosave


def _save_every(seconds: float) -> None:
    """Upstream saves only when it is told to stop, so a crash or a lost host would lose all since the last start."""
    from adaptdl import checkpoint, collective
    from adaptdl.torch.data import AdaptiveDataLoaderHelper

    def next_number() -> int:
        folders = Path(checkpoint.checkpoint_path()).glob(f"{checkpoint.CKPT_DIR_PREFIX}*")
        return 1 + max((int(it.name.removeprefix(checkpoint.CKPT_DIR_PREFIX)) for it in folders), default=-1)

    profile, due, agreed = AdaptiveDataLoaderHelper.profile, time.monotonic() + seconds, None

    @contextmanager
    def profile_after_saving(loader: object, commit: bool) -> Iterator[None]:
        nonlocal due, agreed
        # All replicas must save at the same step. They agree on it one step ahead, so that none waits for the network.
        if agreed and agreed.result():
            checkpoint.save_all_states()
            due = time.monotonic() + seconds
        agreed = collective.allreduce_async(time.monotonic() > due, or_)
        with profile(loader, commit):
            yield

    # Upstream names a checkpoint after the job's restarts, and cannot write a second one of that name.
    checkpoint.num_restarts = next_number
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
