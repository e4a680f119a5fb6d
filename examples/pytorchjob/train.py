"""Fits a line with DistributedDataParallel. torchrun takes all its settings from the job's PET_* variables."""

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
rank, ranks = dist.get_rank(), dist.get_world_size()
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.3)
# Each rank sees a single point, so only together can they find y = 3x + 1.
x = torch.linspace(-1, 1, ranks)[rank].reshape(1, 1)
for _ in range(60):
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(model(x), 3 * x + 1).backward()
    optimizer.step()
slope, offset = (parameter.item() for parameter in model.parameters())
print(f"rank {rank} of {ranks} found y = {slope:.2f}x + {offset:.2f}")
dist.barrier()
dist.destroy_process_group()
