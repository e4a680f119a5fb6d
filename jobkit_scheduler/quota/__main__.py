"""python -m jobkit_scheduler.quota MIB"""

import sys

from jobkit_scheduler.kube import serve
from jobkit_scheduler.lifecycle.limits import MIB
from jobkit_scheduler.quota.meter import Meter

serve(lambda api: Meter(api, int(sys.argv[1]) * MIB).run())
