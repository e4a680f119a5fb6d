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
CHECKPOINT = "state.pt"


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


def all_agree_to_stop(device: torch.device) -> bool:
    """Ranks hear the signal at different moments. If any has heard it, all stop after this same step."""
    wish = torch.tensor(int(jobkit_task.should_stop()), device=device)
    dist.all_reduce(wish, op=dist.ReduceOp.MAX)
    return bool(wish.item())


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
    done = 0
    if (saved := jobkit_task.checkpoint_dir() / CHECKPOINT).exists():
        state = torch.load(saved, map_location=device)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        done = state["step"]
    print(f"starting after step {done}")

    def save(step: int) -> None:
        if dist.get_rank() == 0:
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
            jobkit_task.atomic_save(CHECKPOINT, lambda path: torch.save(state, path))
        dist.barrier()

    parallel = DistributedDataParallel(model)
    steps = range(done + 1, arguments.steps + 1)
    loader = DataLoader(make_dataset(), batch_sampler=map(batch_for, steps), num_workers=1)
    for step, (points, labels) in zip(steps, loader, strict=True):
        loss = nn.functional.cross_entropy(parallel(points.to(device)), labels.to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        stopping = all_agree_to_stop(device)
        if step % arguments.log_every == 0:
            print(f"step {step} loss {loss.item():.4f}")
        if stopping or step % arguments.save_every == 0:
            save(step)
        if stopping:
            print(f"saved step {step}, stopping")
            break
        time.sleep(arguments.step_seconds)
    else:
        if dist.get_rank() == 0:
            torch.save(model.state_dict(), Path(os.environ.get("JOBKIT_OUTPUT_DIR", "."), "model.pt"))
        print(f"finished {arguments.steps} steps, weights {fingerprint(model)}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
