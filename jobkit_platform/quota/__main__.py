"""python -m jobkit_platform.quota MIB"""

import sys

from jobkit_platform.common.etcd import MIB
from jobkit_platform.common.program import serve
from jobkit_platform.quota.meter import QuotaMeter

serve(lambda api: QuotaMeter(api, int(sys.argv[1]) * MIB).run())
