"""python -m jobkit_platform.portal SETTINGS"""

import sys
from pathlib import Path

import msgspec

from jobkit_platform.common.program import serve
from jobkit_platform.portal.server import run
from jobkit_platform.portal.settings import Settings

settings = msgspec.json.decode(Path(sys.argv[1]).read_bytes(), type=Settings)
serve(lambda api: run(api, settings))
