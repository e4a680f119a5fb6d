"""python -m jobkit_platform.quota MIB"""

import sys

from jobkit_platform.common.kube import serve
from jobkit_platform.quota.meter import Meter
from jobkit_platform.scheduler.lifecycle.limits import MIB

serve(lambda api: Meter(api, int(sys.argv[1]) * MIB).run())
