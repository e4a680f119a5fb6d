"""All that AdaptDL 0.2.11, of 2022, needs to run today. Its pins are in the bundle's pins.toml."""

import os
from functools import partial
from pathlib import Path


def fix_trainer() -> None:
    """The trainer image calls this when `adaptdl` is imported."""
    import numpy

    # Its batch size search uses aliases that NumPy 1.24 removed.
    vars(numpy).update(int=int, float=float)
    # Its checkpoints hold more than tensors, which torch.load refuses since PyTorch 2.6.
    os.environ.setdefault("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")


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
