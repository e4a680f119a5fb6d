"""Jobs whose tasks all use the machine's first GPU."""

import os
from contextlib import contextmanager

from tests.support import eventually
from tests.trainers.jobs import Job

# DeepSpeed and torch.compile look for compilers, and some hosts keep the driver's libraries in a place of their own.
INHERITED = ("CUDA_HOME", "LD_LIBRARY_PATH", "LIBRARY_PATH")


class GpuJob(Job):
    def _own_variables(self, index, tasks):
        # NCCL refuses two ranks on one card of one host. With this it takes each for a host, and joins them by TCP.
        ranks = {"RANK": index, "NODE_RANK": index, "WORLD_SIZE": tasks, "LOCAL_RANK": 0, "LOCAL_WORLD_SIZE": 1}
        return {"JOBKIT_INDEX": index, "NCCL_HOSTID": f"task-{index}", **ranks}

    def _variables(self, tasks):
        return super()._variables(tasks) | {
            **{name: os.environ[name] for name in INHERITED if name in os.environ},
            "PATH": f"{self.python.parent}:{os.environ['PATH']}",
            "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
            "CUDA_VISIBLE_DEVICES": "0",
            "NCCL_SOCKET_IFNAME": "lo",
            "NCCL_IB_DISABLE": "1",
        }

    @contextmanager
    def running(self, tasks=1):
        """Yields the tasks' process ids, once each has said that it is ready."""
        log, shared = self.folder / "log", self._variables(tasks)
        with log.open("ab") as output:
            processes = [self._start(output, shared, index, tasks) for index in range(tasks)]
        try:
            eventually(lambda: log.read_text().count("ready\n") == tasks or any(it.poll() for it in processes))
            assert not any(it.poll() for it in processes), log.read_text()
            yield [it.pid for it in processes]
        finally:
            for process in processes:
                process.kill()
                process.wait()
