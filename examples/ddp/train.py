"""Distributed training that halts and resumes without losing or repeating a step.

Runs as `python train.py` or under `torchrun`. A teacher network labels random points, so nothing is downloaded.
"""

import argparse
import hashlib
import os
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, TensorDataset

import jobkit_task

FEATURES, CLASSES, SAMPLES, BATCH = 32, 10, 8192, 64


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--log-every", type=int, default=25)
    parser.add_argument("--save-every", type=int, default=200, help="in case a host dies without warning")
    parser.add_argument("--step-seconds", type=float, default=0.03, help="a pause, which leaves time to halt")
    return parser.parse_args()


def make_dataset() -> TensorDataset:
    generator = torch.Generator().manual_seed(0)
    points = torch.randn(SAMPLES, FEATURES, generator=generator)
    teacher = torch.randn(FEATURES, CLASSES, generator=generator)
    return TensorDataset(points, (points.tanh() @ teacher).argmax(dim=1))


def batch_for(step: int) -> list[int]:
    """A batch depends on nothing but the step and the rank, so a resumed run sees the same data."""
    generator = torch.Generator().manual_seed(step * dist.get_world_size() + dist.get_rank())
    return list(torch.randint(SAMPLES, (BATCH,), generator=generator).tolist())


def fingerprint(model: nn.Module) -> str:
    weights = torch.cat([parameter.detach().flatten() for parameter in model.parameters()])
    return hashlib.sha256(weights.cpu().numpy().tobytes()).hexdigest()[:16]


def main() -> None:
    arguments = parse_arguments()
    on_gpu = torch.cuda.is_available()
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0))) if on_gpu else torch.device("cpu")
    if on_gpu:
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if on_gpu else "gloo")

    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(FEATURES, 128), nn.ReLU(), nn.Linear(128, CLASSES)).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
    checkpoint = jobkit_task.Checkpoint(model=model, optimizer=optimizer)
    print(f"starting after step {checkpoint.step}")

    parallel = DistributedDataParallel(model)
    batches = map(batch_for, range(checkpoint.step + 1, arguments.steps + 1))
    loader = DataLoader(make_dataset(), batch_sampler=batches, num_workers=1)
    # On a halt, all ranks save after the same step and exit from this loop.
    steps = checkpoint.steps(
        arguments.steps, arguments.save_every, on_halt=lambda step: print(f"saved step {step}, stopping")
    )
    for step, (points, labels) in zip(steps, loader, strict=True):
        loss = nn.functional.cross_entropy(parallel(points.to(device)), labels.to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % arguments.log_every == 0:
            print(f"step {step} loss {loss.item():.4f}")
        time.sleep(arguments.step_seconds)

    if dist.get_rank() == 0:
        torch.save(model.state_dict(), Path(os.environ.get("JOBKIT_OUTPUT_DIR", "."), "model.pt"))
    print(f"finished {arguments.steps} steps, weights {fingerprint(model)}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
