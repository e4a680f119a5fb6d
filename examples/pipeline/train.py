"""Trains on the prepared points, with a loss curve for TensorBoard, and exports the model for serving."""

import os
import time
from contextlib import nullcontext
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.tensorboard import SummaryWriter

import jobkit_task

STEPS, STEP_SECONDS = 600, float(os.environ.get("STEP_SECONDS", 0))
OUTPUT = Path(os.environ["JOBKIT_OUTPUT_DIR"])


def main() -> None:
    dist.init_process_group("gloo")
    rank, ranks = dist.get_rank(), dist.get_world_size()
    points, arms = (part[rank::ranks] for part in torch.load(f"{os.environ['JOBKIT_INPUT_PREPARE']}/train.pt"))
    model = nn.Sequential(nn.Linear(2, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 3))
    optimizer = torch.optim.Adam(model.parameters(), 0.003)
    checkpoint = jobkit_task.Checkpoint(model=model, optimizer=optimizer)
    together = nn.parallel.DistributedDataParallel(model)

    with SummaryWriter(OUTPUT / "curves", flush_secs=5) if rank == 0 else nullcontext() as curve:
        for step in checkpoint.steps(STEPS):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(together(points), arms)
            loss.backward()
            optimizer.step()
            if curve:
                curve.add_scalar("loss", loss.item(), step)
            if step % 50 == 0:
                print(f"step {step}: loss {loss.item():.3f}")
            time.sleep(STEP_SECONDS)

    if rank == 0:
        any_batch = ({0: torch.export.Dim("batch")},)
        example = (points[:4].clone(),)
        torch.export.save(torch.export.export(model.eval(), example, dynamic_shapes=any_batch), OUTPUT / "model.pt2")
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
