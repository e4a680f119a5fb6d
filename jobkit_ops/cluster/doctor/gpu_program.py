"""Runs in the image of GPU jobs, from its text. The arguments are `sum` or `all-reduce`, and `cuda` or `cpu`."""

import json
import os
import sys
import time
from datetime import timedelta

NUMBERS, ROUNDS = 1 << 24, 5


def report(**facts: object) -> None:
    """One write keeps the line whole among those of NCCL and of other ranks."""
    os.write(1, f"\njobkit-doctor {json.dumps(facts)}\n".encode())


def add_up(kind: str) -> None:
    try:
        import torch
    except ImportError:
        return report(unfit="has no PyTorch")
    if kind == "cuda" and not torch.version.cuda:
        return report(unfit="has a PyTorch without CUDA")
    if kind == "cuda":
        torch.cuda.init()  # Counting alone would hide why there are none.
    for index in range(torch.cuda.device_count() if kind == "cuda" else 1):
        name = f"number {index}"
        try:
            if kind == "cuda":
                name = f"GPU-{getattr(torch.cuda.get_device_properties(index), 'uuid', index)}"
            total = torch.arange(NUMBERS, device=torch.device(kind, index)).sum().item()
            report(device=name, error="" if total == NUMBERS * (NUMBERS - 1) // 2 else f"the sum was wrong: {total}")
        except RuntimeError as error:
            report(device=name, error=str(error).partition("\n")[0])
    return None


def all_reduce(kind: str) -> None:
    import torch
    import torch.distributed as group

    device = torch.device(kind, int(os.environ["LOCAL_RANK"]))
    if kind == "cuda":
        torch.cuda.set_device(device)
    group.init_process_group("nccl" if kind == "cuda" else "gloo", timeout=timedelta(minutes=3))
    rank, ranks = group.get_rank(), group.get_world_size()
    numbers = torch.full([NUMBERS], rank + 1, dtype=torch.float64, device=device)
    # This round also opens the connections, so it is not timed.
    group.all_reduce(numbers)
    if not numbers.eq(ranks * (ranks + 1) // 2).all().item():
        raise SystemExit(f"The all-reduce gave rank {rank} a wrong sum.")
    began = time.perf_counter()
    for _ in range(ROUNDS):
        group.all_reduce(numbers)
    numbers[0].item()  # This waits for the GPU.
    seconds = (time.perf_counter() - began) / ROUNDS
    # This is the "bus bandwidth" of NVIDIA's nccl-tests, which can be compared with the speed of a link.
    report(rank=rank, bytes_per_second=NUMBERS * numbers.element_size() * 2 * (ranks - 1) / ranks / seconds)
    group.destroy_process_group()


if __name__ == "__main__":
    {"sum": add_up, "all-reduce": all_reduce}[sys.argv[1]](sys.argv[2])
