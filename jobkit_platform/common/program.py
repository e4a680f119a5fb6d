"""Starts and stops one of the platform's controllers."""

import asyncio
import gc
import logging
import os
import signal
from collections.abc import Awaitable, Callable
from functools import partial

from kubernetes.aio import config
from kubernetes.aio.client import Configuration

from jobkit_platform.common.kube import AsyncApi, Credentials


def serve(program: Callable[[AsyncApi], Awaitable[None]]) -> None:
    """Run a controller until SIGTERM, with the pod's credentials or those in KUBECONFIG."""

    async def main() -> None:
        configuration = Configuration()
        if "KUBECONFIG" in os.environ:
            await config.load_kube_config(os.environ["KUBECONFIG"], client_configuration=configuration)
        else:
            config.load_incluster_config(client_configuration=configuration)
        token = partial(configuration.get_api_key_with_prefix, "BearerToken", alias="authorization")
        files = configuration.ssl_ca_cert, configuration.cert_file, configuration.key_file
        await program(AsyncApi(Credentials(configuration.host, *files, token)))

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    # There is nothing to save: a controller may be stopped at any line.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    # The informers hold millions of objects and next to no cycles.
    gc.set_threshold(50_000, 20, 20)
    asyncio.run(main())
