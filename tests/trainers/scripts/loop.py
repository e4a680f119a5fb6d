"""A loop written by hand, with the two lines of the manual. The argument is JSON, and says how the ranks share work."""

import json
import os
import sys

import torch
import torch.distributed as dist
from probe import fingerprint, reached
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer

import jobkit_task

options = json.loads(sys.argv[1])
device, sharing = options["device"], options["sharing"]
rank, ranks = int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1"))
dist.init_process_group("nccl" if device == "cuda" else "gloo", rank=rank, world_size=ranks)
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 16), nn.BatchNorm1d(16), nn.Dropout(0.2), nn.Linear(16, 3)).to(device)
if sharing == "fsdp2":
    fully_shard(model, mesh=init_device_mesh(device, (ranks,)))
elif sharing == "fsdp1":
    model = FullyShardedDataParallel(model, device_id=model[0].weight.device, use_orig_params=True)
elif sharing != "apart":
    model = nn.parallel.DistributedDataParallel(model)
if sharing == "zero":
    optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.Adam, lr=0.01)
else:
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.99)
scaler = torch.amp.GradScaler(device, growth_interval=7, enabled=options.get("amp", False))
torch.manual_seed(rank)

checkpoint = jobkit_task.Checkpoint(model=model, optimizer=optimizer, scheduler=scheduler, scaler=scaler)
for step in checkpoint.steps(200):
    points = torch.randn(8, 4, device=device)
    optimizer.zero_grad()
    with torch.autocast(device, enabled=scaler.is_enabled()):
        loss = nn.functional.mse_loss(model(points), points[:, :3])
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    scheduler.step()
    reached(f"step {step}", rank)
with torch.no_grad():
    answer = model.eval()(torch.ones(1, 4, device=device)).tolist()
reached(f"result: {fingerprint(model), answer}", rank)
dist.destroy_process_group()
