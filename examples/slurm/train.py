"""Fits a line on several ranks. It saves in its working directory on SIGTERM, as programs for Slurm often do."""

import argparse
import os
import signal
import threading
import time

import torch
import torch.distributed as dist

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=100)
steps = parser.parse_args().steps
stop = threading.Event()
signal.signal(signal.SIGTERM, lambda *_: stop.set())

dist.init_process_group("gloo")
rank, ranks = dist.get_rank(), dist.get_world_size()
line, first, path = torch.nn.Linear(1, 1), 0, f"line-{os.environ['SLURM_JOB_ID']}.pt"
if os.path.exists(path):
    first, weights = torch.load(path)
    line.load_state_dict(weights)
model = torch.nn.parallel.DistributedDataParallel(line)
optimizer = torch.optim.SGD(model.parameters(), lr=0.3)
x = torch.linspace(-1, 1, ranks)[rank].reshape(1, 1)
for step in range(first, steps):
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(model(x), 3 * x + 1).backward()
    optimizer.step()
    print(f"rank {rank} of {ranks} step {step};", flush=True)
    time.sleep(0.1)
    dist.all_reduce(stopping := torch.tensor(int(stop.is_set())))
    if stopping:
        if rank == 0:
            torch.save((step + 1, line.state_dict()), path)
        break
else:
    print(f"found y = {line.weight.item():.2f}x + {line.bias.item():.2f}")
dist.barrier()
dist.destroy_process_group()
