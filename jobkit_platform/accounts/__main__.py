"""python -m jobkit_platform.accounts CHART PASSWORDS_FOLDER RECORD_FOLDER"""

import sys
from pathlib import Path

from jobkit_platform.accounts.controller import Controller
from jobkit_platform.accounts.host import ControlHost
from jobkit_platform.common.program import serve

chart, passwords, record = map(Path, sys.argv[1:])
serve(lambda api: Controller(api, chart, ControlHost(passwords, record)).run())
