"""python -m jobkit_platform.adaptdl {controller,allocator,supervisor,validator}"""

import argparse
import asyncio
import logging
import os
import signal
import ssl

from jobkit_platform.adaptdl import compat

parser = argparse.ArgumentParser(prog="python -m jobkit_platform.adaptdl")
parser.add_argument("part", choices=["controller", "allocator", "supervisor", "validator"])
parser.add_argument("--host", default="0.0.0.0")
parser.add_argument("--port", type=int, default=8080)
parser.add_argument("--tls", metavar="FOLDER", help="of the validator's tls.crt and tls.key")
parser.add_argument("--interval", type=float, default=60, help="seconds between the allocator's passes")
given = parser.parse_args()

logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
logging.getLogger("aiohttp.access").setLevel(logging.WARNING)
signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
loop = asyncio.new_event_loop()
asyncio.set_event_loop(loop)
loop.run_until_complete(compat.connect_scheduler())

# Each part imports only its own: the allocator's libraries take seconds and 150 MB.
match given.part:
    case "controller":
        import prometheus_client

        from jobkit_platform.adaptdl.controller import Controller

        prometheus_client.start_http_server(given.port, given.host)
        loop.run_until_complete(Controller().run())
    case "allocator":
        from jobkit_platform.adaptdl.allocator import Allocator

        loop.run_until_complete(Allocator(given.interval).run())
    case "supervisor":
        from jobkit_platform.adaptdl.hints import Supervisor

        Supervisor(given.port, given.host).run()
    case "validator":
        from jobkit_platform.adaptdl.validator import Validator

        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(f"{given.tls}/tls.crt", f"{given.tls}/tls.key")
        Validator().run(given.host, given.port, tls)
