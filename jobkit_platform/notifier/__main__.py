"""python -m jobkit_platform.notifier SETTINGS"""

import json
import sys
from pathlib import Path

from jobkit_platform.common.program import serve
from jobkit_platform.notifier.service import Notifier

settings = json.loads(Path(sys.argv[1]).read_text())
serve(lambda api: Notifier(api, settings).run())
