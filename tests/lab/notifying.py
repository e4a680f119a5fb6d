"""A real mail server and a webhook receiver, on a lab host's network."""

import subprocess
import sys
from contextlib import contextmanager

from jobkit_ops.lab.layout import ALL_HOSTS
from tests import receivers
from tests.lab.operating import in_network_of

HOST, MAIL_PORT, WEB_PORT = ALL_HOSTS["worker2"], 2525, 8025
HOOKS = f"http://{HOST.address}:{WEB_PORT}/hooks"


@contextmanager
def receiving(folder):
    program = [sys.executable, receivers.__file__, HOST.address, str(MAIL_PORT), str(WEB_PORT), folder]
    with subprocess.Popen([*in_network_of(HOST), *program], stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout.readline()
            yield
        finally:
            server.kill()


@contextmanager
def allowed(lab):
    mail_server = f"mailto://{HOST.address}:{MAIL_PORT}?from=cluster@lab.test&mode=insecure"
    lab.site(
        "--tags", "scheduler", scheduler_notify_allowed=[HOOKS, "@lab.test"], scheduler_notify_mail_server=mail_server
    )
    try:
        yield
    finally:
        lab.jobkit("notify", "--off")
        lab.site("--tags", "scheduler")
